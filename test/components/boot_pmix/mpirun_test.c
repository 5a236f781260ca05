/* boot_pmix on one host, under Open MPI's mpirun. test/cluster has several hosts, and Slurm. */
#include "support/support.h"

#include <string.h>

#define JOB build_path("test/components/boot_pmix/job")
#define MPIRUN(ranks, ...) \
    WORDS("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", \
          "--mca", "odls_base_sigkill_timeout", "0", "-n", ranks, __VA_ARGS__)

enum { ANY_FAILURE = -1 };

static void expect(const char *const *command, int status, const char *words)
{
    struct outcome outcome = run_command(WORDS("sh", "-c", "command -v \"$0\"", command[0]));
    bool installed = outcome.status == 0;
    outcome_free(&outcome);
    if (!installed)
        skip();
    outcome = run_command(command);
    if (status == ANY_FAILURE ? outcome.status == 0 : outcome.status != status)
        fail_msg("exit status %d:\n%s%s", outcome.status, outcome.out, outcome.err);
    assert_contains(status ? outcome.err : outcome.out, words);
    outcome_free(&outcome);
}

static void ranks_find_each_other(void **state)
{
    (void)state;
    expect(MPIRUN("3", JOB, "mixed", "none"), 0, "done with 3 ranks");
    expect(MPIRUN("1", JOB, "mixed", "none"), 0, "done with 1 ranks");
}

static void each_program_has_its_number(void **state)
{
    (void)state;
    expect(MPIRUN("1", JOB, "app", ":", "-n", "2", JOB, "app"), 0, "2:1\n");
}

static void the_fence_keeps_progressing(void **state)
{
    (void)state;
    expect(MPIRUN("2", "-x", "ONWARD_MCA_btl=tcp", JOB, "late"), 0, "done with 2 ranks");
}

static void abort_ends_the_job_with_its_status_and_words(void **state)
{
    (void)state;
    expect(MPIRUN("2", JOB, "aborted"), 7, "rank 1 gives up");
}

static void leaving_without_finalize_fails_the_job(void **state)
{
    (void)state;
    expect(MPIRUN("2", JOB, "unfinished"), ANY_FAILURE, "");
}

static void news_of_a_death_fails_what_waits(void **state)
{
    (void)state;
    expect(MPIRUN("2", JOB, "mourned"), 3, "the launcher says that it died");
}

static void libpmix_is_loaded_only_when_used(void **state)
{
    (void)state;
    expect(WORDS(build_path("tools/onward-run"), "-n", "2", JOB, "manners"), 0, "is absent");
    expect(MPIRUN("1", JOB, "manners"), 0, "is loaded");
}

static void the_nearer_launcher_wins(void **state)
{
    (void)state;
    expect(MPIRUN("1", build_path("tools/onward-run"), "-n", "3", JOB, "mixed", "none"), 0,
           "done with 3 ranks");
}

static void a_namespace_without_a_server_is_an_error(void **state)
{
    (void)state;
    expect(WORDS("env", "PMIX_NAMESPACE=gone", "PMIX_RANK=0", JOB, "manners"), ANY_FAILURE,
           "unset PMIX_NAMESPACE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_find_each_other),
        cmocka_unit_test(each_program_has_its_number),
        cmocka_unit_test(the_fence_keeps_progressing),
        cmocka_unit_test(abort_ends_the_job_with_its_status_and_words),
        cmocka_unit_test(leaving_without_finalize_fails_the_job),
        cmocka_unit_test(news_of_a_death_fails_what_waits),
        cmocka_unit_test(libpmix_is_loaded_only_when_used),
        cmocka_unit_test(the_nearer_launcher_wins),
        cmocka_unit_test(a_namespace_without_a_server_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
