/* Requests and schedules that other threads, or helpers, complete. */
#include "support/engine.h"

enum { THREADS = 4, ROUNDS = 50 };

static struct stage {
    onward_context *context;
    atomic_long next_id, total;
    onward_request *requests[THREADS][ROUNDS];
    long guarded; /* by the context's lock alone, which ThreadSanitizer checks */
} stage;

static void complete(onward_request *request, int status, int tag)
{
    assert_ok(onward_request_complete(request, &(struct onward_result){status, .tag = tag}));
}

static void set_stage(onward_context *context)
{
    stage = (struct stage){.context = context};
    for (int id = 0; id < THREADS; id++)
        for (int round = 0; round < ROUNDS; round++)
            assert_ok(onward_request_create(context, NULL, NULL, &stage.requests[id][round]));
}

static void count_continuation(const struct onward_result *result, void *argument)
{
    (void)result, (void)argument;
    stage.guarded++;
    stage.total++;
}

/* Each thread waits for its own request, in one of four ways, and completes the next thread's. */
static void *relay(void *argument)
{
    int id = (int)stage.next_id++;
    for (int round = 0; round < ROUNDS; round++) {
        onward_request *mine = stage.requests[id][round];
        struct onward_result result;
        size_t index;
        if (id == 0)
            complete(stage.requests[1][round], ONWARD_OK, round);
        assert_ok(onward_request_then(mine, count_continuation, NULL));
        switch ((id + round) % 4) {
        case 0:
            assert_ok(onward_wait(&mine, &result));
            break;
        case 1:
            assert_ok(onward_wait_any(1, &mine, ONWARD_FOREVER, &index, &result));
            break;
        case 2:
            while (onward_wait_all(1, &mine, 20 * ONWARD_MICROSECOND, &result) != ONWARD_OK) {
            }
            break;
        default:
            while (onward_test(&mine, &result) == ONWARD_AGAIN)
                pause_for(ONWARD_MICROSECOND);
        }
        assert_int_equal(result.tag, round);
        if (id != 0)
            complete(stage.requests[(id + 1) % THREADS][round], ONWARD_OK, round);
    }
    return argument;
}

static void threads_complete_each_others_requests(onward_context *context)
{
    set_stage(context);
    run_threads(THREADS, relay, NULL);
    assert_int_equal(stage.guarded, THREADS * ROUNDS);
}

static void *free_or_complete(void *argument)
{
    uint64_t id = (uint64_t)stage.next_id++, seed = id;
    for (int round = 0; round < ROUNDS; round++) {
        onward_request *request = stage.requests[id / 2][round];
        dither(&seed);
        if (id % 2) {
            assert_ok(onward_request_then(request, count_continuation, NULL));
            assert_ok(onward_request_free(request));
        } else {
            complete(request, ONWARD_OK, 0);
        }
    }
    return argument;
}

static void freeing_races_with_completion(onward_context *context)
{
    set_stage(context);
    run_threads(2 * THREADS, free_or_complete, NULL);
    assert_int_equal(stage.guarded, THREADS * ROUNDS);
}

/* A schedule whose every step waits for a timer, which a cancel cuts short. */
struct climb {
    onward_event *timer;
    onward_request *rung;
    int left;
};

static void end_rung(struct climb *climb, int status)
{
    assert_ok(onward_timer_set(climb->timer, ONWARD_FOREVER));
    complete(climb->rung, status, 0);
}

static int on_timer(onward_event *self, unsigned ready, void *climb)
{
    (void)self, (void)ready;
    end_rung(climb, ONWARD_OK);
    return 1;
}

static void on_cancel(onward_request *request, void *climb)
{
    (void)request;
    end_rung(climb, ONWARD_ERR_CANCELLED);
}

static int next_rung(onward_request *schedule, void *state)
{
    struct climb *climb = state;
    assert_ok(onward_request_create(stage.context, on_cancel, climb, &climb->rung));
    assert_ok(onward_timer_set(climb->timer, 0));
    return onward_schedule_append(schedule, 1, &climb->rung, --climb->left ? next_rung : NULL);
}

static void end_climb(void *state)
{
    struct climb *climb = state;
    onward_event_remove(climb->timer);
    climb->timer = NULL;
}

static onward_request *start_climb(struct climb *climb)
{
    onward_request *schedule;
    *climb = (struct climb){.left = 5};
    assert_ok(onward_timer_add(stage.context, 0, on_timer, climb, &climb->timer));
    assert_ok(onward_schedule_create(stage.context, "climb", climb, end_climb, &schedule));
    assert_ok(onward_schedule_append(schedule, 0, NULL, next_rung));
    assert_ok(onward_request_then(schedule, count_continuation, NULL));
    assert_ok(onward_schedule_start(schedule));
    return schedule;
}

static void a_schedule_and_its_continuation_finish_with_no_call(onward_context *context)
{
    struct climb climb;
    stage = (struct stage){.context = context};
    onward_request *schedule = start_climb(&climb);
    watch_for_count(&stage.total, 1);
    assert_int_equal(climb.left, 0);
    assert_ok(onward_test(&schedule, NULL));
}

static void *climb_and_cancel(void *argument)
{
    uint64_t seed = (uint64_t)stage.next_id++;
    for (int round = 0; round < ROUNDS / 2; round++) {
        struct climb climb;
        onward_request *schedule = start_climb(&climb);
        dither(&seed);
        if (round % 2)
            onward_cancel(schedule);
        int status = onward_wait(&schedule, NULL);
        if (status != ONWARD_ERR_CANCELLED || round % 2 == 0) {
            assert_ok(status);
            assert_int_equal(climb.left, 0);
        }
        assert_null(climb.timer);
    }
    return argument;
}

static void cancel_races_with_steps(onward_context *context)
{
    stage = (struct stage){.context = context};
    run_threads(THREADS, climb_and_cancel, NULL);
    assert_int_equal(stage.guarded, THREADS * (ROUNDS / 2));
}

int main(int argc, char **argv)
{
    static const char sleepy[] = "progress_base_sleep_after=10us progress_async_interval=200us";
    static const struct engine_test tests[] = {
        {SCENARIO(threads_complete_each_others_requests), MULTIPLE, sleepy},
        {SCENARIO(freeing_races_with_completion), MULTIPLE},
        {SCENARIO(a_schedule_and_its_continuation_finish_with_no_call), HELPED},
        {SCENARIO(cancel_races_with_steps), MULTIPLE, sleepy},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
