/* The example components, each built by its own makefile against a pkg-config file for the build
 * tree, then checked and used. */
#include "support/support.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[] = "/tmp/onward-examples-XXXXXX";

static void expect(const char *const *words, int status, const char *says)
{
    struct outcome outcome = run_command(words);
    if (outcome.status != status)
        fprintf(stderr, "%s%s", outcome.out, outcome.err);
    assert_int_equal(outcome.status, status);
    assert_contains(status ? outcome.err : outcome.out, says);
    outcome_free(&outcome);
}

static void make_target(const char *example, const char *target)
{
    char makefile[PATH_MAX], sources[PATH_MAX], mpicc[PATH_MAX];
    snprintf(mpicc, sizeof mpicc, "MPICC=%s", build_path("tools/onward-mpicc"));
    snprintf(makefile, sizeof makefile, "%s/%s/Makefile", source_path("examples"), example);
    snprintf(sources, sizeof sources, "VPATH=%s/%s", source_path("examples"), example);
    expect(WORDS("make", "-s", "-C", folder, "-f", makefile, sources, mpicc, target), 0, "");
}

static void make(const char *example)
{
    make_target(example, NULL);
}

static void the_transport_conforms(void **state)
{
    (void)state;
    make("btl_unix");
    expect(WORDS(build_path("tools/onward-check"), "--timeout", "60", "btl", "unix"), 0,
           "20 passed, 0 failed, 7 skipped");
}

static void the_strategy_conforms(void **state)
{
    (void)state;
    make("progress_backoff");
    expect(WORDS(build_path("tools/onward-check"), "--timeout", "60", "progress", "backoff"), 0,
           "11 passed, 0 failed, 7 skipped");
    expect(WORDS(build_path("tools/onward-check"), "--mca", "progress_backoff_spin", "1s",
                 "progress", "backoff"),
           2, "is above progress_backoff_longest");
}

static void a_thousand_fibers_wait_on_one_thread(void **state)
{
    (void)state;
    char program[PATH_MAX];
    snprintf(program, sizeof program, "%s/thousand", folder);
    make("progress_fiber");
    make_target("progress_fiber", "thousand");
    expect(WORDS(build_path("tools/onward-check"), "--timeout", "60", "progress", "fiber"), 0,
           "13 passed, 0 failed, 5 skipped");
    static const char *const transports[] = {"self,sm", "self,tcp"};
    for (size_t i = 0; i < COUNT(transports); i++)
        expect(WORDS(build_path("tools/onward-run"), "-n", "2", "--mca", "btl", transports[i],
                     "--mca", "progress", "fiber", program),
               0, "1000 fibers have answered");
}

static void the_collective_conforms(void **state)
{
    (void)state;
    make("coll_ring");
    expect(WORDS(build_path("tools/onward-check"), "--timeout", "60", "coll", "ring"), 0,
           "10 passed, 0 failed, 6 skipped");
}

/* Each rank passes messages round a ring, from empty to far more than a socket holds. */
static int run_rank(void)
{
    static char out[4 << 20], in[sizeof out];
    onward_group *world;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    assert_ok(onward_init(0, &world));
    int rank = onward_group_rank(world), size = onward_group_size(world);
    int before = (rank + size - 1) % size;
    for (size_t length = 0; length <= sizeof out; length = length ? 4 * length : 1) {
        onward_request *requests[2];
        paint(out, length, (uint64_t)rank + length);
        assert_ok(onward_irecv(world, in, length, before, 0, &requests[0]));
        assert_ok(onward_isend(world, out, length, (rank + 1) % size, 0, &requests[1]));
        assert_ok(onward_wait_all(2, requests, ONWARD_FOREVER, NULL));
        assert_painted(in, length, (uint64_t)before + length);
    }
    printf("route %s\n", onward_route_name(onward_group_context(world), before));
    assert_ok(onward_finalize());
    return 0;
}

static void a_job_runs_over_them(void **state)
{
    (void)state;
    static const char *const strategies[] = {"backoff", "default", "async"};
    make("btl_unix");
    make("progress_backoff");
    for (size_t i = 0; i < COUNT(strategies); i++)
        expect(WORDS(build_path("tools/onward-run"), "-n", "3", "--mca", "btl", "self,unix",
                     "--mca", "progress", strategies[i], own_path(), "--rank"),
               0, "route unix");
}

static void a_program_has_a_framework_of_its_own(void **state)
{
    (void)state;
    char program[PATH_MAX];
    snprintf(program, sizeof program, "%s/checksum", folder);
    make("own_framework");
    expect(WORDS(program, "abc"), 0, "adler 024d0127 abc\n");
    expect(WORDS("env", "ONWARD_MCA_checksum_base_hex=no", program, "abc"), 0,
           "adler 38600999 abc");
    expect(WORDS("env", "ONWARD_MCA_checksum=crc", program), 1, "crc");
}

static void an_exception_that_leaves_a_callback_ends_the_process(void **state)
{
    (void)state;
    static const char program[] =
        "#include <onward.h>\n"
        "int main() {\n"
        "    onward_context *context;\n"
        "    onward_callback_spec spec = {[](onward_callback *, void *) -> int { throw 1; }};\n"
        "    onward_context_create(ONWARD_THREAD_MULTIPLE, &context);\n"
        "    onward_callback_add(context, &spec, nullptr);\n"
        "    try { onward_progress(context); } catch (int) {}\n"
        "}\n";
    static const char script[] = "cd \"$1\" && printf %s \"$2\" >throw.cc && ulimit -c 0 && "
                                 "c++ -o throw throw.cc $(pkg-config --cflags --libs onward) && "
                                 "exec ./throw";
    expect(WORDS("sh", "-c", script, "sh", folder, program), 128 + SIGABRT,
           "an exception left a callback");
}

static int make_folder(void **state)
{
    (void)state;
    unsetenv("MAKEFLAGS"); /* those of `make check` */
    return !mkdtemp(folder) || setenv("ONWARD_MCA_mca_base_component_path", folder, 1) ||
           setenv("PKG_CONFIG_PATH", build_path("test/examples"), 1);
}

static int remove_folder(void **state)
{
    (void)state;
    expect(WORDS("rm", "-r", folder), 0, "");
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--rank") == 0)
        return run_rank();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_transport_conforms),
        cmocka_unit_test(the_strategy_conforms),
        cmocka_unit_test(a_thousand_fibers_wait_on_one_thread),
        cmocka_unit_test(the_collective_conforms),
        cmocka_unit_test(a_job_runs_over_them),
        cmocka_unit_test(a_program_has_a_framework_of_its_own),
        cmocka_unit_test(an_exception_that_leaves_a_callback_ends_the_process),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
