#include "support/support.h"

#include <string.h>

static void expect(const char *const *command, const char *output)
{
    struct outcome outcome = run_command(command);
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, output);
    assert_null(strstr(outcome.out, " 0 sleeps"));
    outcome_free(&outcome);
}

#define JOB(ranks, example, ...) \
    WORDS(build_path("tools/onward-run"), "-n", ranks, "--mca", "progress", *state, \
          build_path("examples/" example), __VA_ARGS__)

static void ping_pong(void **state)
{
    expect(JOB("2", "ping_pong", NULL), "20000 messages");
}

static void schedule(void **state)
{
    expect(JOB("5", "schedule", NULL), "rank 4 has the sum 15");
}

static void tasks(void **state)
{
    expect(JOB("3", "tasks", NULL), "100 tasks made 3000 hops");
}

static void overlap(void **state)
{
    expect(JOB("2", "overlap", NULL), "4 steps took");
}

static void work_queue(void **state)
{
    expect(JOB("3", "work_queue", NULL), "33860 primes below 400000");
}

static void embed_loses_no_wake_up(void **state)
{
    /* On a loaded machine each wake-up takes milliseconds, and one long job would seem to hang. */
    for (int job = 0; job < 20; job++)
        expect(JOB("2", "embed", "5000"), "rank 1: 5000 messages");
}

static void without_a_launcher(void **state)
{
    (void)state;
    expect(WORDS(build_path("examples/engine")),
           "task 1 is done\ntask 2 is done\ntask 3 is done\n");
    expect(WORDS(build_path("examples/schedule")), "rank 0 has the sum 1\n");
}

int main(void)
{
    static char plain[] = "default", async[] = "async";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(ping_pong, plain),
        cmocka_unit_test_prestate(schedule, plain),
        cmocka_unit_test_prestate(schedule, async),
        cmocka_unit_test_prestate(tasks, plain),
        cmocka_unit_test_prestate(tasks, async),
        cmocka_unit_test_prestate(overlap, async),
        cmocka_unit_test_prestate(work_queue, plain),
        cmocka_unit_test_prestate(embed_loses_no_wake_up, plain),
        cmocka_unit_test_prestate(embed_loses_no_wake_up, async),
        cmocka_unit_test(without_a_launcher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
