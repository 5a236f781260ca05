/* Runs the Fortran programs of this folder. Each stops with the number of the check that failed. */
#include "support/support.h"

static void run(void **state)
{
    struct outcome outcome =
        run_command(WORDS(build_path("tools/onward-run"), "-n", "3", build_path(*state)));
    if (outcome.status != 0)
        fail_msg("%s", outcome.err);
    assert_contains(outcome.out, "all checks passed");
    outcome_free(&outcome);
}

static void tracers_see_its_calls(void **state)
{
    struct outcome outcome =
        run_command(WORDS(build_path("tools/onward-run"), "-n", "3", "--stats-csv", "/dev/stdout",
                          build_path("test/mpi/fortran/f08")));
    (void)state;
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, ",call,MPI_Irecv,");
    assert_contains(outcome.out, "\n2,call,MPI_Finalize,");
    outcome_free(&outcome);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"mpif.h", run, .initial_state = (void *)"test/mpi/fortran/header"},
        {"use mpi", run, .initial_state = (void *)"test/mpi/fortran/module"},
        {"use mpi_f08", run, .initial_state = (void *)"test/mpi/fortran/f08"},
        cmocka_unit_test(tracers_see_its_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
