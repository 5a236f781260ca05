/* A test program runs itself under the launcher, with `--scenario INDEX`, for each of its tests. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job {
    const struct scenario *scenario;
    size_t index;
    const char *variant;
    char name[256];
};

const char *const *every_variant(void)
{
    static const char *const variants[] = {
        "btl=self,sm progress=default",
        "btl=self,sm progress=async",
        "btl=self,tcp progress=default",
        "btl=self,tcp progress=async",
#ifdef WITH_FABRIC
        "btl=self,mx progress=default",
        "btl=self,mx progress=async",
#endif
        NULL,
    };
    return variants;
}

static void run_job(void **state)
{
    const struct job *job = *state;
    const struct scenario *scenario = job->scenario;
    char ranks[16], index[24], parameters[1024], *rest = parameters;
    snprintf(ranks, sizeof ranks, "%d", scenario->ranks);
    snprintf(index, sizeof index, "%zu", job->index);
    snprintf(parameters, sizeof parameters, "%s %s", job->variant,
             scenario->mca ? scenario->mca : "");

    const char *words[64] = {build_path("tools/onward-run"), "-n", ranks};
    size_t count = 3;
    for (char *value; (value = strtok_r(rest, " ", &rest));) {
        words[count++] = "--mca";
        words[count++] = strsep(&value, "=");
        words[count++] = value;
    }
    words[count++] = own_path();
    words[count++] = "--scenario";
    words[count] = index;

    struct outcome outcome = run_command(words);
    if (outcome.status != scenario->status)
        fprintf(stderr, "%s%s", outcome.out, outcome.err);
    assert_int_equal(outcome.status, scenario->status);
    if (scenario->judge)
        scenario->judge(outcome.err, scenario->says);
    else if (scenario->says)
        assert_contains(outcome.err, scenario->says);
    outcome_free(&outcome);
}

static int run_rank(const struct scenario *scenario)
{
    /* Outside a test, cmocka prints a failed assertion only if it is told to abort. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setvbuf(stdout, NULL, _IONBF, 0);
    onward_group *world = NULL;
    if (!scenario->own_init)
        assert_ok(onward_init(scenario->flags, &world));
    scenario->run(world);
    if (!scenario->own_init)
        assert_ok(onward_finalize());
    return 0;
}

int run_chosen(const char *program, const struct CMUnitTest *tests, size_t count)
{
    if (count == 0)
        print_error("%s: no test has that in its name\n", program);
    /* An exit status holds only the lowest byte of the number that failed. */
    return count == 0 || _cmocka_run_group_tests(program, tests, count, NULL, NULL) != 0;
}

int scenarios_main(int argc, char **argv, const struct scenario *scenarios, size_t count,
                   const char *const *variants)
{
    if (argc == 3 && strcmp(argv[1], "--scenario") == 0)
        return run_rank(&scenarios[strtoul(argv[2], NULL, 10)]);

    static struct job jobs[1024];
    static struct CMUnitTest tests[COUNT(jobs)];
    static const char *const plain[] = {"", NULL};
    size_t chosen = 0;
    for (const char *const *variant = variants ? variants : plain; *variant; variant++) {
        for (size_t i = 0; i < count; i++) {
            assert_true(chosen < COUNT(jobs));
            struct job *job = &jobs[chosen];
            *job = (struct job){.scenario = &scenarios[i], .index = i, .variant = *variant};
            snprintf(job->name, sizeof job->name, "%s -n %d %s %s", scenarios[i].name,
                     scenarios[i].ranks, *variant, scenarios[i].mca ? scenarios[i].mca : "");
            if (argc < 2 || strstr(job->name, argv[1]))
                tests[chosen++] = (struct CMUnitTest){job->name, run_job, .initial_state = job};
        }
    }
    return run_chosen(argv[0], tests, chosen);
}
