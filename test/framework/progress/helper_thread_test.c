/* Helpers on a context: what they run, and pausing them. */
#include "stage.h"

static void posts_keep_their_order_across_pauses(onward_context *context)
{
    set_stage(context);
    for (intptr_t letter = 0; letter < ROUNDS; letter++) {
        if (letter % 5 == 0)
            assert_ok((letter % 2 ? onward_async_resume : onward_async_pause)(context));
        assert_ok(onward_post(context, read_letter, (void *)(letter * THREADS)));
    }
    wait_for_rings((void *)ROUNDS);
}

static void helpers_run_everything_with_no_call(onward_context *context)
{
    onward_callback *poller, *hook;
    onward_event *timer;
    set_stage(context);
    assert_ok(onward_callback_add(
        context, SPEC(count_idle_poll, .argument = &stage.counts[0], .tier = ONWARD_TIER_LOW),
        &poller));
    watch_for_count(&stage.counts[0], 100);
    onward_callback_remove(poller);

    assert_ok(onward_callback_add(context, SPEC(count_once, .argument = &stage.total, .hook = true),
                                  &hook));
    assert_ok(onward_timer_add(context, 0, count_event, &stage.total, &timer));
    for (long round = 0; round < 30; round++) {
        pause_for(round < 6 ? 3 * MS : 0);
        if (round % 3 == 0)
            onward_callback_activate(hook, true);
        else if (round % 3 == 1)
            assert_ok(onward_timer_set(timer, MS / 4));
        else
            assert_ok(onward_post(context, count_call, &stage.total));
        watch_for_count(&stage.total, round + 1);
    }
    hang_bell(0);
    ring();
    watch_for_count(&stage.total, 31);
    remove_bell();
}

static void passive_sources_keep_no_helper_busy(onward_context *context)
{
    set_stage(context);
    assert_ok(onward_callback_add(
        context, SPEC(count_idle_poll, .argument = &stage.total, .passive = true), NULL));
    pause_for(10 * MS);
    if (!helpers_alone())
        assert_int_equal(stage.total, 0);
    assert_ok(onward_callback_add(context, SPEC(touch_guarded), NULL));
    watch_for_count(&stage.total, 1);
}

static void who_runs_a_waits_passes(onward_context *context)
{
    set_stage(context);
    hang_bell(ONWARD_PASSIVE);
    ring();
    wait_for_rings((void *)1);
    assert_int_equal(pthread_equal(stage.runner, stage.main) != 0, !helpers_alone());
    remove_bell();
}

static void observe(bool active, void *argument)
{
    (void)argument;
    stage.counts[active]++;
}

static void pause_and_resume_are_counted_and_observed(onward_context *context)
{
    set_stage(context);
    onward_async_observe(context, observe, NULL);
    if (!has_helpers()) {
        assert_int_equal(onward_async_pause(context), ONWARD_ERR_UNSUPPORTED);
        assert_int_equal(onward_async_resume(context), ONWARD_ERR_UNSUPPORTED);
        assert_contains(onward_last_error(), "--mca progress async");
        return;
    }
    onward_context *other;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &other));
    assert_int_equal(onward_async_count(), 2);
    for (int twice = 0; twice < 2; twice++) {
        assert_ok(onward_async_pause(context));
        assert_int_equal(onward_async_count(), 1);
        assert_true(stage.counts[false] == 1 && stage.counts[true] == 0);
    }
    for (int twice = 0; twice < 2; twice++) {
        assert_ok(onward_async_resume(context));
        assert_int_equal(onward_async_count(), 2);
        assert_true(stage.counts[false] == 1 && stage.counts[true] == 1);
    }
    onward_async_observe(context, NULL, NULL);
    assert_ok(onward_async_pause(context));
    assert_int_equal(stage.counts[false], 1);
    onward_context_destroy(other);
    assert_int_equal(onward_async_count(), 0);
}

static void no_helper_runs_after_a_pause(onward_context *context)
{
    uint64_t seed = 1;
    set_stage(context);
    assert_ok(onward_callback_add(context, SPEC(count_idle_poll, .argument = &stage.total), NULL));
    for (int round = 0; round < ROUNDS / 4; round++) {
        dither(&seed);
        assert_ok(onward_async_pause(context));
        long polls = stage.total;
        pause_for(round % 8 ? MS / 10 : 2 * MS);
        assert_int_equal(stage.total, polls);
        assert_ok(onward_async_resume(context));
        watch_for_count(&stage.total, polls + 1);
    }
}

static void *flip(void *argument)
{
    for (int round = 0; !stage.stop; round++) {
        assert_ok((round % 2 ? onward_async_resume : onward_async_pause)(stage.context));
        pause_for(MS / 20);
    }
    return argument;
}

static void pausing_races_with_waiters(onward_context *context)
{
    set_stage(context);
    pthread_t flipper = start_thread(flip, NULL);
    run_threads(THREADS, relay, NULL);
    stage.stop = true;
    pthread_join(flipper, NULL);
}

static void a_sleeping_waiter_takes_over_on_a_pause(onward_context *context)
{
    set_stage(context);
    hang_bell(0);
    for (intptr_t round = 1; round <= 4; round++) {
        pthread_t waiter = start_thread(wait_for_rings, (void *)round);
        pause_for(2 * MS);
        assert_ok((round % 2 ? onward_async_pause : onward_async_resume)(context));
        ring();
        pthread_join(waiter, NULL);
    }
    remove_bell();
}

static int fail_once(onward_callback *self, void *counter)
{
    count_once(self, counter);
    return onward_fail(ONWARD_ERR_PROTOCOL, "seen by a helper");
}

static void a_helpers_error_is_kept_with_its_words(onward_context *context)
{
    set_stage(context);
    assert_ok(onward_callback_add(context, SPEC(fail_once, .argument = &stage.total), NULL));
    watch_for_count(&stage.total, 1);
    assert_int_equal(wait_for_count(context, &stage.stop, 1, ONWARD_FOREVER), ONWARD_ERR_PROTOCOL);
    assert_string_equal(onward_last_error(), "seen by a helper");
}

static void *make_and_destroy(void *argument)
{
    uint64_t seed = (uint64_t)stage.next_id++;
    for (int round = 0; round < 10; round++) {
        struct victim victim = {0};
        onward_context *context;
        assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
        assert_ok(onward_callback_add(
            context, SPEC(run_victim, .release = release_victim, .argument = &victim), NULL));
        watch_for_count(&victim.runs, round % 2);
        dither(&seed);
        onward_context_destroy(context);
        assert_true(victim.gone);
    }
    return argument;
}

static void destruction_races_with_helpers(onward_context *context)
{
    set_stage(context);
    run_threads(THREADS, make_and_destroy, NULL);
}

int main(int argc, char **argv)
{
    static const char sleepy[] = "progress_base_sleep_after=10us progress_async_interval=200us";
    static const struct engine_test tests[] = {
        {SCENARIO(posts_keep_their_order_across_pauses), HELPED},
        {SCENARIO(helpers_run_everything_with_no_call), HELPED | SINGLE},
        {SCENARIO(passive_sources_keep_no_helper_busy), HELPED | SINGLE},
        {SCENARIO(who_runs_a_waits_passes)},
        {SCENARIO(pause_and_resume_are_counted_and_observed)},
        {SCENARIO(no_helper_runs_after_a_pause), HELPED | SINGLE},
        {SCENARIO(pausing_races_with_waiters), HELPED | MULTIPLE, sleepy},
        {SCENARIO(a_sleeping_waiter_takes_over_on_a_pause), HELPED | MULTIPLE},
        {SCENARIO(a_helpers_error_is_kept_with_its_words), HELPED | SINGLE},
        {SCENARIO(destruction_races_with_helpers), HELPED | SINGLE},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
