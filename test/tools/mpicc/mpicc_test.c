/* The compiler wrappers, used as programs and build systems use them, in a scratch folder. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char scratch[] = "/tmp/onward-mpicc-XXXXXX";

/* $project has the sources, and the tools of the build tree are first in the PATH. */
static void expect(const char *script, const char *part)
{
    struct outcome outcome = run_command(WORDS("sh", "-ec", script));
    if (outcome.status != 0)
        fprintf(stderr, "%s%s", outcome.out, outcome.err);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, part);
    outcome_free(&outcome);
}

static void compiles_and_links_apart(void **state)
{
    (void)state;
    expect("onward-mpicc -std=c89 -Wall -pedantic -Werror -c \"$project/ring.c\" -o 'a b.o';"
           "onward-mpicc 'a b.o' -o ring; ./ring; onward-run -n 4 ./ring",
           "sum 0\nsum 6\n");
}

static void builds_cxx(void **state)
{
    (void)state;
    expect("onward-mpicxx -Wall -Werror \"$project/ranks.cc\" -o ranks; onward-run -n 3 ./ranks",
           "sum 3\n");
}

static void shows_its_command(void **state)
{
    (void)state;
    expect("ONWARD_CC='no-such-cc -g' onward-mpicc -show", "no-such-cc -g -I");
    expect("onward-mpicc -show -c 'a b.c' | grep -v lmpi_abi", " -c 'a b.c'\n");
    expect("onward-mpicc --showme:link", " -lmpi_abi\n");
    expect("ls \"$(onward-mpicc -showme:incdirs)\"", "mpi.h");
    expect("onward-mpicxx --showme:version", "onward-mpicxx (Onward) ");
    expect("onward-mpicc -showme:help", "usage: onward-mpicc");
    expect("! onward-mpicc -showme:what 2>&1", "there is no -showme:what");
}

static void is_the_compiler_when_there_is_nothing_to_link(void **state)
{
    (void)state;
    expect("export ONWARD_CC='echo cc'; for words in '' --version --help '-v -I d -o a'; do "
           "onward-mpicc $words; done",
           "cc\ncc --version\ncc --help\ncc -v -I d -o a\n");
    expect("export ONWARD_CC=echo; echo '-c a.c' >words; for words in a.h '-x c-header a' '-r a.o' "
           "@words '-MM a.c' a.o '-x c -' -la; do onward-mpicc $words | grep -c lmpi_abi || :; "
           "done | xargs",
           "0 0 0 0 0 1 1 1\n");
}

static void builds_fortran(void **state)
{
    (void)state;
    if (access(build_path("tools/onward-mpifort"), X_OK) != 0)
        skip();
    expect("onward-mpifort \"$project/size.f90\" -o size; onward-run -n 3 ./size", "3\n3\n3\n");
}

static void a_profiler_sees_the_calls(void **state)
{
    (void)state;
    expect("onward-mpicc \"$project/ring.c\" \"$project/profiler.c\" -o profiled;"
           "onward-run -n 2 ./profiled 2>&1 | sort",
           "send to 1\nsum 1\n");
}

static void cmake_finds_it(void **state)
{
    (void)state;
    expect("export CFLAGS=\"$(onward-mpicc -showme:compile)\"; CFLAGS=${CFLAGS#*include};"
           "CXXFLAGS=$CFLAGS cmake -S \"$project\" -B cmake -DMPI_C_COMPILER=onward-mpicc "
           "-DMPI_CXX_COMPILER=onward-mpicxx;"
           "cmake --build cmake; onward-run -n 3 cmake/ring",
           "sum 3\n");
}

static void configure_accepts_it(void **state)
{
    (void)state;
    expect("cp \"$project/configure.ac\" .; autoconf; ./configure CC=onward-mpicc",
           "checking for MPI_Init... yes");
}

static int enter_scratch(void **state)
{
    char *path;
    (void)state;
    assert_true(asprintf(&path, "%s:%s", build_path("tools"), getenv("PATH")) > 0);
    setenv("PATH", path, 1);
    free(path);
    setenv("project", source_path("test/tools/mpicc/project"), 1);
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_scratch(void **state)
{
    (void)state;
    struct outcome outcome = run_command(WORDS("rm", "-r", scratch));
    outcome_free(&outcome);
    return outcome.status;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiles_and_links_apart),
        cmocka_unit_test(builds_cxx),
        cmocka_unit_test(shows_its_command),
        cmocka_unit_test(a_profiler_sees_the_calls),
        cmocka_unit_test(is_the_compiler_when_there_is_nothing_to_link),
        cmocka_unit_test(builds_fortran),
        cmocka_unit_test(cmake_finds_it),
        cmocka_unit_test(configure_accepts_it),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
