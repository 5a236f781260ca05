/* Waiting beside a busy process, which a slow sched_yield() stands for. */
#include "support/engine.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SLICE (2 * ONWARD_MILLISECOND)

enum { ROUNDS = 100 };

static _Thread_local long yields;
static _Thread_local int64_t cpu_share = 1;

__attribute__((visibility("default"))) int sched_yield(void)
{
    yields++;
    pause_for(SLICE);
    return 0;
}

/* The thread seems to have had one part in `cpu_share` of all the time. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (clock_id != CLOCK_THREAD_CPUTIME_ID)
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    int64_t used = onward_now() / cpu_share;
    *tp = (struct timespec){used / ONWARD_SECOND, used % ONWARD_SECOND};
    return 0;
}

static void wait_and_poll(onward_context *context, int64_t share)
{
    atomic_long rings = 0;
    onward_event *timer;
    assert_ok(onward_timer_add(context, 0, count_event, &rings, &timer));
    onward_context_set_yield(context, true);
    cpu_share = share;
    yields = 0;
    for (long round = 1; round <= ROUNDS; round++) {
        assert_ok(onward_timer_set(timer, SLICE / 10));
        assert_ok(wait_for_count(context, &rings, round, ONWARD_FOREVER));
        assert_int_equal(onward_progress(context), 0);
    }
    onward_event_remove(timer);
}

static void a_thread_that_computes_keeps_yielding(onward_context *context)
{
    wait_and_poll(context, 4);
    assert_true(yields >= ROUNDS);
}

/* It loses 16 slices, and then sleeps in place of yielding for 16 times as long. */
static void slow_yields_stay_a_small_part_of_the_time(onward_context *context)
{
    int64_t start = onward_now();
    wait_and_poll(context, 1000000);
    assert_in_range(yields, 1, 16 * (1 + (onward_now() - start) / (16 * 16 * SLICE)));
}

int main(int argc, char **argv)
{
    static const struct engine_test tests[] = {
        {SCENARIO(slow_yields_stay_a_small_part_of_the_time), PAUSED},
        {SCENARIO(a_thread_that_computes_keeps_yielding), PAUSED},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
