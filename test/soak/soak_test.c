/* Random traffic over every transport and strategy, watched for wrong bytes, hangs and growth.
 *
 *     soak_test [SECONDS [SEED [PART]]]
 *
 * The seconds are shared among the jobs whose names contain PART. Growth is judged in jobs of
 * ten seconds or more, which `make check-idle` runs. */
#include "soak.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* run_command() gives a job two minutes, and one that hangs must have reported by then. */
enum { LONGEST_JOB = 60, HUNG_AFTER = 45 };

static const struct transport {
    const char *ranks, *mca;
} transports[] = {
    {"2", "btl=self,sm"}, /* with a core for each rank, large transfers prefer the ring */
    {"4", "btl=self,sm message_base_budget=0"},
    {"3", "btl=self,sm btl_sm_single_copy=false btl_sm_ring_size=64KiB"},
    {"3", "btl=self,tcp"},
    {"3", "btl=self,mx btl_mx_driver=myrinet"},
#ifdef WITH_FABRIC
    {"3", "btl=self,mx btl_mx_driver=libfabric btl_mx_provider=tcp;ofi_rxm"},
#endif
};

/* Sleeping at once makes the most of each chance to lose a wake-up. */
static const struct strategy {
    const char *threads, *mca;
} strategies[] = {
    {"1", "progress=default"},
    {"2", "progress=default progress_base_sleep_after=0"},
    {"1", "progress=async"},
    {"2", "progress=async progress_async_wakeup=interrupt progress_base_sleep_after=0"},
    {"2", "progress=async progress_async_mode=locked"},
};

struct job {
    const struct transport *transport;
    const struct strategy *strategy;
    char name[256];
};

static double seconds_each;
static unsigned long seed = 1;

static void run_once(const struct job *job, double seconds)
{
    char time[32], timeout[32], seed_text[32], parameters[256], *rest = parameters;
    snprintf(time, sizeof time, "%f", seconds);
    snprintf(timeout, sizeof timeout, "%f", seconds + HUNG_AFTER);
    snprintf(seed_text, sizeof seed_text, "%lu", seed++);
    snprintf(parameters, sizeof parameters, "%s %s", job->transport->mca, job->strategy->mca);
    const char *words[32] = {build_path("tools/onward-run"), "-n", job->transport->ranks,
                             "--timeout", timeout};
    size_t count = 5;
    for (char *value; (value = strtok_r(rest, " ", &rest));) {
        words[count++] = "--mca";
        words[count++] = strsep(&value, "=");
        words[count++] = value;
    }
    for (const char *const *word =
             WORDS(own_path(), "--rank", time, job->strategy->threads, seed_text);
         *word; word++)
        words[count++] = *word;
    struct outcome outcome = run_command(words);
    printf("seed %s: %s%s", seed_text, outcome.out, outcome.err);
    assert_int_equal(outcome.status, 0);
    outcome_free(&outcome);
}

static void run_job(void **job)
{
    int runs = (int)(seconds_each / LONGEST_JOB) + 1;
    for (int run = 0; run < runs; run++)
        run_once(*job, seconds_each / runs);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    if (argc == 5 && strcmp(argv[1], "--rank") == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        soak_rank((int64_t)(strtod(argv[2], NULL) * ONWARD_SECOND), (int)strtol(argv[3], NULL, 10),
                  strtoull(argv[4], NULL, 10));
        return 0;
    }
    /* The btl_mx there has a stand-in for Myrinet Express. */
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/components/btl_mx/.libs"), 1);
    static struct job jobs[COUNT(transports) * COUNT(strategies)];
    static struct CMUnitTest tests[COUNT(jobs)];
    size_t chosen = 0;
    for (size_t i = 0; i < COUNT(jobs); i++) {
        struct job *job = &jobs[i];
        *job = (struct job){&transports[i / COUNT(strategies)], &strategies[i % COUNT(strategies)]};
        snprintf(job->name, sizeof job->name, "-n %s %s threads=%s %s", job->transport->ranks,
                 job->transport->mca, job->strategy->threads, job->strategy->mca);
        if (argc < 4 || strstr(job->name, argv[3]))
            tests[chosen++] = (struct CMUnitTest){job->name, run_job, .initial_state = job};
    }
    seconds_each = (argc > 1 ? strtod(argv[1], NULL) : 5) / (double)chosen;
    seed = argc > 2 ? strtoul(argv[2], NULL, 10) : seed;
    return run_chosen(argv[0], tests, chosen);
}
