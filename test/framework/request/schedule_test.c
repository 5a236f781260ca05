/* Schedules: order, growth, errors, cancel, and who frees what. */
#include "support/engine.h"

#include <string.h>

/* A schedule's state. Each step's function adds 'f' to the trace, and the release adds 'r'. */
struct plot {
    onward_context *context;
    onward_request *schedule;
    char trace[64];
    long steps_left;
    atomic_long cancels;
};

static void note(struct plot *plot, char letter)
{
    plot->trace[strlen(plot->trace)] = letter;
}

static int note_step(onward_request *schedule, void *state)
{
    struct plot *plot = state;
    assert_ptr_equal(schedule, plot->schedule);
    assert_int_equal(onward_wait(&schedule, NULL), ONWARD_ERR_IN_CALLBACK);
    note(plot, 'f');
    return ONWARD_OK;
}

static void note_release(void *plot)
{
    note(plot, 'r');
}

static void begin(struct plot *plot, onward_context *context)
{
    *plot = (struct plot){.context = context};
    assert_ok(onward_schedule_create(context, "plot", plot, note_release, &plot->schedule));
}

static void count_cancel(onward_request *request, void *plot)
{
    (void)request;
    ((struct plot *)plot)->cancels++;
}

/* A sub-request that notes a cancel, and stays incomplete. */
static onward_request *part(struct plot *plot)
{
    onward_request *request;
    assert_ok(onward_request_create(plot->context, count_cancel, plot, &request));
    return request;
}

static void append(struct plot *plot, size_t count, onward_request **parts,
                   onward_step_fn *function)
{
    assert_ok(onward_schedule_append(plot->schedule, count, parts, function));
}

static void complete(onward_request *request, int status)
{
    assert_ok(onward_request_complete(request, &(struct onward_result){status, .source = 3}));
}

static void expect_pending(struct plot *plot, const char *trace)
{
    assert_int_equal(onward_test(&plot->schedule, NULL), ONWARD_AGAIN);
    assert_string_equal(plot->trace, trace);
}

static void expect_end(struct plot *plot, int status, const char *trace)
{
    assert_int_equal(onward_wait(&plot->schedule, NULL), status);
    assert_null(plot->schedule);
    assert_string_equal(plot->trace, trace);
}

static void an_empty_schedule_completes_on_its_start(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    expect_pending(&plot, "");
    assert_ok(onward_schedule_start(plot.schedule));
    assert_true(onward_request_peek(plot.schedule, NULL));
    assert_int_equal(onward_schedule_start(plot.schedule), ONWARD_ERR_STATE);
    assert_int_equal(onward_schedule_append(plot.schedule, 0, NULL, note_step), ONWARD_ERR_STATE);
    expect_end(&plot, ONWARD_OK, "r");
}

static void steps_end_in_order(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    onward_request *parts[] = {part(&plot), NULL, part(&plot), part(&plot), part(&plot)};
    append(&plot, 0, NULL, note_step);
    append(&plot, 3, parts, note_step);
    append(&plot, 1, &parts[3], NULL);
    append(&plot, 1, &parts[4], note_step);
    complete(parts[4], ONWARD_OK);
    expect_pending(&plot, "");
    assert_ok(onward_schedule_start(plot.schedule));
    complete(parts[2], ONWARD_OK);
    expect_pending(&plot, "f");
    complete(parts[0], ONWARD_OK);
    expect_pending(&plot, "ff");
    complete(parts[3], ONWARD_OK);
    expect_end(&plot, ONWARD_OK, "fffr");
}

static int complete_on_timer(onward_event *self, unsigned ready, void *request)
{
    (void)ready;
    onward_event_remove(self);
    complete(request, ONWARD_OK);
    return 1;
}

static int grow(onward_request *schedule, void *state)
{
    struct plot *plot = state;
    onward_request *next = part(plot);
    onward_event *timer;
    if (plot->steps_left % 20000 == 0) {
        assert_ok(onward_timer_add(plot->context, 0, complete_on_timer, next, &timer));
        assert_ok(onward_timer_set(timer, 0));
    } else {
        complete(next, ONWARD_OK);
    }
    return onward_schedule_append(schedule, 1, &next, --plot->steps_left ? grow : note_step);
}

static void functions_append_steps_without_recursion(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    plot.steps_left = 100000;
    append(&plot, 0, NULL, grow);
    assert_ok(onward_schedule_start(plot.schedule));
    expect_end(&plot, ONWARD_OK, "fr");
}

static void the_first_error_wins_once_the_rest_has_drained(onward_context *context)
{
    struct plot plot;
    struct onward_result result;
    begin(&plot, context);
    onward_request *parts[] = {part(&plot), part(&plot), part(&plot)};
    for (size_t i = 0; i < 3; i++)
        append(&plot, 1, &parts[i], note_step);
    assert_ok(onward_schedule_start(plot.schedule));
    complete(parts[1], ONWARD_ERR_PEER_LOST);
    assert_int_equal(plot.cancels, 2);
    complete(parts[0], ONWARD_OK);
    onward_cancel(plot.schedule);
    expect_pending(&plot, "");
    complete(parts[2], ONWARD_ERR_TRUNCATED);
    assert_true(onward_request_peek(plot.schedule, &result));
    assert_int_equal(result.source, 3);
    expect_end(&plot, ONWARD_ERR_PEER_LOST, "r");
    assert_int_equal(plot.cancels, 2);
}

static void a_sub_request_may_have_failed_already(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    onward_request *parts[] = {part(&plot), part(&plot)};
    complete(parts[0], -50);
    append(&plot, 1, &parts[0], note_step);
    append(&plot, 1, &parts[1], note_step);
    assert_ok(onward_schedule_start(plot.schedule));
    assert_int_equal(plot.cancels, 1);
    expect_pending(&plot, "");
    complete(parts[1], ONWARD_ERR_CANCELLED);
    expect_end(&plot, -50, "r");
}

static int fail_step(onward_request *schedule, void *state)
{
    (void)schedule, (void)state;
    return onward_fail(-123, "the step's own words");
}

static void a_functions_error_is_kept_unchanged(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    onward_request *later = part(&plot);
    append(&plot, 0, NULL, fail_step);
    append(&plot, 1, &later, note_step);
    assert_ok(onward_schedule_start(plot.schedule));
    assert_int_equal(plot.cancels, 1);
    complete(later, ONWARD_ERR_CANCELLED);
    expect_end(&plot, -123, "r");
    assert_string_equal(onward_last_error(), "plot: the step's own words");
}

static void cancel_reaches_every_step_and_drains(onward_context *context)
{
    struct plot outer, inner;
    begin(&outer, context);
    begin(&inner, context);
    onward_request *parts[] = {part(&inner), part(&outer)};
    append(&inner, 1, &parts[0], note_step);
    assert_ok(onward_schedule_start(inner.schedule));
    append(&outer, 1, &inner.schedule, note_step);
    append(&outer, 1, &parts[1], note_step);
    assert_ok(onward_schedule_start(outer.schedule));

    onward_cancel(outer.schedule);
    assert_true(inner.cancels == 1 && outer.cancels == 1);
    assert_int_equal(onward_request_free(outer.schedule), ONWARD_ERR_STATE);
    complete(parts[1], ONWARD_ERR_CANCELLED);
    expect_pending(&outer, "");
    complete(parts[0], ONWARD_OK);
    expect_end(&outer, ONWARD_ERR_CANCELLED, "r");
    assert_string_equal(inner.trace, "r");
}

static int cancel_own_schedule(onward_request *schedule, void *state)
{
    (void)state;
    onward_cancel(schedule);
    return ONWARD_OK;
}

static void a_function_may_cancel_its_schedule(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    append(&plot, 0, NULL, cancel_own_schedule);
    append(&plot, 0, NULL, note_step);
    assert_ok(onward_schedule_start(plot.schedule));
    expect_end(&plot, ONWARD_ERR_CANCELLED, "r");
}

static void cancel_on_release(void *plot)
{
    onward_cancel(((struct plot *)plot)->schedule);
    note(plot, 'r');
}

static void note_continuation(const struct onward_result *result, void *plot)
{
    note(plot, result->status == ONWARD_OK ? 'c' : 'x');
}

static void a_cancel_from_the_release_is_too_late(onward_context *context)
{
    struct plot plot = {0};
    assert_ok(onward_schedule_create(context, "plot", &plot, cancel_on_release, &plot.schedule));
    assert_ok(onward_request_then(plot.schedule, note_continuation, &plot));
    assert_ok(onward_schedule_start(plot.schedule));
    expect_end(&plot, ONWARD_OK, "rc");
}

static void only_a_running_schedule_refuses_to_be_freed(onward_context *context)
{
    struct plot plot;
    for (int started = 0; started < 2; started++) {
        begin(&plot, context);
        onward_request *pending = part(&plot);
        append(&plot, 1, &pending, note_step);
        if (started) {
            assert_ok(onward_schedule_start(plot.schedule));
            assert_int_equal(onward_request_free(plot.schedule), ONWARD_ERR_STATE);
            complete(pending, ONWARD_OK);
        }
        assert_ok(onward_request_free(plot.schedule));
        if (!started) {
            assert_int_equal(plot.cancels, 1);
            complete(pending, ONWARD_ERR_CANCELLED);
        }
        assert_string_equal(plot.trace, started ? "fr" : "r");
    }
}

static void a_refused_step_takes_nothing(onward_context *context)
{
    struct plot plot;
    begin(&plot, context);
    onward_request *parts[] = {part(&plot), part(&plot)};
    assert_ok(onward_request_then(parts[1], note_continuation, &plot));
    assert_int_equal(onward_schedule_append(plot.schedule, 2, parts, note_step), ONWARD_ERR_STATE);
    assert_int_equal(onward_schedule_append(parts[0], 0, NULL, note_step), ONWARD_ERR_STATE);
    assert_int_equal(onward_schedule_start(parts[0]), ONWARD_ERR_STATE);
    assert_ok(onward_schedule_start(plot.schedule));
    expect_end(&plot, ONWARD_OK, "r");
    complete(parts[0], -9);
    assert_int_equal(onward_wait(&parts[0], NULL), -9);
}

static void destroying_a_context_releases_its_schedules(onward_context *context)
{
    struct plot plots[2];
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
    for (size_t i = 0; i < COUNT(plots); i++) {
        begin(&plots[i], context);
        append(&plots[i], 1, &(onward_request *){part(&plots[i])}, note_step);
    }
    assert_ok(onward_schedule_start(plots[0].schedule));
    onward_context_destroy(context);
    assert_string_equal(plots[0].trace, "r");
    assert_string_equal(plots[1].trace, "r");
}

static void report(void *context)
{
    onward_context_report(context);
}

static void a_report_names_what_is_stuck(onward_context *context)
{
    static struct plot plot;
    begin(&plot, context);
    append(&plot, 1, &(onward_request *){part(&plot)}, note_step);
    assert_ok(onward_schedule_start(plot.schedule));
    assert_contains(stderr_of(report, context), "schedule \"plot\" is stuck");
}

/* The model: a step's function runs as soon as it and all earlier steps are complete, unless there
 * has been an error; the schedule ends with its last sub-request. */
static void random_schedules_follow_the_model(onward_context *context)
{
    enum { STEPS = 6, WIDTH = 3 };
    for (uint64_t trial = 0; trial < 500; trial++) {
        uint64_t seed = trial;
        struct plot plot;
        onward_request *parts[STEPS][WIDTH] = {0};
        size_t open[STEPS], left = 0, ended = 0;
        begin(&plot, context);
        for (size_t step = 0; step < STEPS; step++) {
            left += open[step] = random_next(&seed) % (WIDTH + 1);
            for (size_t i = 0; i < open[step]; i++)
                parts[step][i] = part(&plot);
            append(&plot, open[step], parts[step], note_step);
        }
        assert_ok(onward_schedule_start(plot.schedule));

        int status = ONWARD_OK;
        for (size_t cancels = 0;;) {
            while (status == ONWARD_OK && ended < STEPS && open[ended] == 0)
                ended++;
            assert_int_equal(strspn(plot.trace, "f"), ended);
            assert_int_equal(plot.cancels, cancels);
            assert_int_equal(onward_request_peek(plot.schedule, NULL), left == 0);
            if (left == 0)
                break;
            size_t step = random_next(&seed) % STEPS;
            uint64_t luck = random_next(&seed) % 40;
            int outcome = luck == 0  ? ONWARD_ERR_CANCELLED
                          : luck < 3 ? -100 - (int)left
                                     : ONWARD_OK;
            if (luck == 0) {
                onward_cancel(plot.schedule);
            } else if (open[step] > 0) {
                complete(parts[step][--open[step]], outcome);
                left--;
            } else {
                continue;
            }
            if (status == ONWARD_OK && outcome != ONWARD_OK)
                status = outcome, cancels = left;
        }
        assert_string_equal(plot.trace + ended, "r");
        assert_int_equal(onward_wait(&plot.schedule, NULL), status);
    }
}

int main(int argc, char **argv)
{
    static const struct engine_test tests[] = {
        {SCENARIO(an_empty_schedule_completes_on_its_start)},
        {SCENARIO(steps_end_in_order)},
        {SCENARIO(functions_append_steps_without_recursion), SINGLE},
        {SCENARIO(the_first_error_wins_once_the_rest_has_drained)},
        {SCENARIO(a_sub_request_may_have_failed_already)},
        {SCENARIO(a_functions_error_is_kept_unchanged)},
        {SCENARIO(cancel_reaches_every_step_and_drains)},
        {SCENARIO(a_function_may_cancel_its_schedule)},
        {SCENARIO(a_cancel_from_the_release_is_too_late)},
        {SCENARIO(only_a_running_schedule_refuses_to_be_freed)},
        {SCENARIO(a_refused_step_takes_nothing)},
        {SCENARIO(destroying_a_context_releases_its_schedules)},
        {SCENARIO(a_report_names_what_is_stuck)},
        {SCENARIO(random_schedules_follow_the_model)},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
