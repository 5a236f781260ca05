/* Waiting beside a busy process, which a slow sched_yield() stands for. */
#include "support/engine.h"

#include <sched.h>

#define SLICE (2 * ONWARD_MILLISECOND)

static _Thread_local long yields;

__attribute__((visibility("default"))) int sched_yield(void)
{
    yields++;
    pause_for(SLICE);
    return 0;
}

static void slow_yields_stay_a_small_part_of_the_time(onward_context *context)
{
    atomic_long rings = 0;
    onward_event *timer;
    assert_ok(onward_timer_add(context, 0, count_event, &rings, &timer));
    onward_context_set_yield(context, true);
    yields = 0;
    int64_t start = onward_now();
    for (long round = 1; round <= 100; round++) {
        assert_ok(onward_timer_set(timer, SLICE / 10));
        assert_ok(wait_for_count(context, &rings, round, ONWARD_FOREVER));
        assert_int_equal(onward_progress(context), 0);
    }
    assert_in_range(yields, 1, 1 + (onward_now() - start) / (16 * SLICE));
}

int main(int argc, char **argv)
{
    static const struct engine_test tests[] = {
        {SCENARIO(slow_yields_stay_a_small_part_of_the_time), PAUSED},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
