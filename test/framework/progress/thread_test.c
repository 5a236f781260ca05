/* Several threads on one context, and posting. */
#include "stage.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void *ring_at_random(void *argument)
{
    uint64_t seed = 1;
    for (long round = 0; round < 3L * ROUNDS; round++) {
        watch_for_count(&stage.total, round);
        dither(&seed);
        ring();
    }
    return argument;
}

static void an_event_lands_as_the_waiter_falls_asleep(onward_context *context)
{
    set_stage(context);
    hang_bell(0);
    pthread_t ringer = start_thread(ring_at_random, NULL);
    for (intptr_t round = 1; round <= 3L * ROUNDS; round++)
        wait_for_rings((void *)round);
    pthread_join(ringer, NULL);
    remove_bell();
}

/* The bell is passive, so that no helper steps in for a role that was dropped. */
static void the_polling_role_is_handed_on(onward_context *context)
{
    for (int order = 0; order < 2; order++) {
        pthread_t waiters[THREADS];
        set_stage(context);
        hang_bell(ONWARD_PASSIVE);
        for (intptr_t i = 0; i < THREADS; i++) {
            waiters[order ? THREADS - 1 - i : i] =
                start_thread(wait_for_rings, (void *)(order ? THREADS - i : i + 1));
            pause_for(MS);
        }
        for (int i = 0; i < THREADS; i++) {
            ring();
            pthread_join(waiters[i], NULL);
        }
        remove_bell();
    }
}

static void *time_out(void *argument)
{
    uint64_t seed = (uint64_t)stage.next_id++;
    atomic_long never = 0;
    for (int round = 0; round < ROUNDS / 2; round++) {
        int64_t timeout = (int64_t)random_next(&seed) % (MS / 4), start = onward_now();
        assert_int_equal(wait_for_count(stage.context, &never, 1, timeout), ONWARD_ERR_TIMEOUT);
        assert_true(onward_now() - start >= timeout);
    }
    return argument;
}

static void waiters_that_time_out_leave_the_role(onward_context *context)
{
    set_stage(context);
    hang_bell(ONWARD_PASSIVE);
    pthread_t patient = start_thread(wait_for_rings, (void *)1);
    run_threads(THREADS, time_out, NULL);
    ring();
    pthread_join(patient, NULL);
    remove_bell();
}

static void threads_wake_each_other(onward_context *context)
{
    set_stage(context);
    run_threads(THREADS, relay, NULL);
}

static void *run_passes(void *argument)
{
    atomic_long never = 0;
    for (long round = stage.next_id++; !stage.stop; round++)
        if (round % 8)
            assert_true(onward_progress(stage.context) >= 0);
        else
            wait_for_count(stage.context, &never, 1, MS / 10);
    return argument;
}

static int run_victim_event(onward_event *self, unsigned ready, void *victim)
{
    if (!ready)
        assert_ok(onward_timer_set(self, 0));
    return run_victim(NULL, victim);
}

static void removal_races_with_passes(onward_context *context)
{
    struct victim victims[ROUNDS / 2][2] = {0};
    int always = eventfd(1, EFD_CLOEXEC);
    set_stage(context);
    onward_loop_add_users(context, 1);
    pthread_t others[] = {start_thread(run_passes, NULL), start_thread(run_passes, NULL)};
    for (size_t round = 0; round < COUNT(victims); round++) {
        struct victim *of_callback = &victims[round][0], *of_event = &victims[round][1];
        onward_callback *callback;
        onward_event *event;
        assert_ok(onward_callback_add(context,
                                      SPEC(run_victim, .release = release_victim,
                                           .argument = of_callback, .tier = round % 4 == 0),
                                      &callback));
        if (round % 2) {
            assert_ok(onward_watch_add(context, always, ONWARD_READABLE, run_victim_event, of_event,
                                       &event));
        } else {
            assert_ok(onward_timer_add(context, 0, run_victim_event, of_event, &event));
            assert_ok(onward_timer_set(event, 0));
        }
        watch_for_count(&of_callback->runs, round % 3 == 0);
        onward_callback_remove(callback);
        assert_true(of_callback->gone && !of_callback->running);
        onward_event_remove(event);
        assert_false(of_event->running);
        of_event->gone = true;
    }
    stage.stop = true;
    pthread_join(others[0], NULL);
    pthread_join(others[1], NULL);
    close(always);
}

static void *hold_lock(void *argument)
{
    for (int round = 0; round < ROUNDS / 10; round++) {
        onward_context_lock(stage.context);
        onward_context_lock(stage.context);
        long before = ++stage.guarded;
        onward_context_unlock(stage.context);
        pause_for(MS / 10);
        assert_int_equal(stage.guarded, before);
        onward_context_unlock(stage.context);
        onward_progress(stage.context);
    }
    return argument;
}

static void the_lock_nests_and_keeps_others_out(onward_context *context)
{
    set_stage(context);
    assert_ok(onward_callback_add(context, SPEC(touch_guarded), NULL));
    run_threads(THREADS, hold_lock, NULL);
}

static void *count_under_lock(void *argument)
{
    onward_context_lock(stage.context);
    stage.total++;
    onward_context_unlock(stage.context);
    return argument;
}

static void a_wait_lets_others_in_and_takes_the_lock_back(onward_context *context)
{
    set_stage(context);
    onward_context_lock(context);
    onward_context_lock(context);
    pthread_t first = start_thread(count_under_lock, NULL);
    wait_for_rings((void *)1);
    pthread_t second = start_thread(count_under_lock, NULL);
    onward_context_unlock(context);
    pause_for(2 * MS);
    assert_int_equal(stage.total, 1);
    onward_context_unlock(context);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

static void an_idle_pass_keeps_the_programs_lock(onward_context *context)
{
    set_stage(context);
    onward_context_set_yield(context, true);
    onward_context_lock(context);
    pthread_t other = start_thread(count_under_lock, NULL);
    for (int round = 0; round < 20; round++) {
        pause_for(MS / 10);
        assert_int_equal(onward_progress(context), 0);
    }
    assert_int_equal(stage.total, 0);
    onward_context_unlock(context);
    pthread_join(other, NULL);
}

static void *pass_finds_it_taken(void *argument)
{
    assert_int_equal(onward_progress(stage.context), 0);
    return argument;
}

static int pass_on_another_thread(onward_callback *self, void *argument)
{
    (void)argument;
    run_threads(1, pass_finds_it_taken, NULL);
    return count_once(self, &stage.total);
}

static void a_second_pass_returns_at_once(onward_context *context)
{
    set_stage(context);
    assert_ok(onward_callback_add(context, SPEC(pass_on_another_thread), NULL));
    wait_for_rings((void *)1);
}

static void *post_letters(void *argument)
{
    for (intptr_t letter = stage.next_id++; letter < 10L * ROUNDS * THREADS; letter += THREADS)
        assert_ok(onward_post(stage.context, read_letter, (void *)letter));
    return argument;
}

static void posts_run_as_callbacks_in_order(onward_context *context)
{
    set_stage(context);
    pthread_t waiter = start_thread(wait_for_rings, (void *)(10L * ROUNDS * THREADS));
    run_threads(THREADS, post_letters, NULL);
    pthread_join(waiter, NULL);
    assert_int_equal(stage.guarded, 10 * ROUNDS * THREADS);
}

static void a_post_is_a_direct_call(onward_context *context)
{
    set_stage(context);
    assert_ok(onward_post(context, read_letter, NULL));
    assert_int_equal(stage.total, 1);
}

static void a_post_waits_for_a_pass_or_the_end(onward_context *context)
{
    atomic_long calls = 0;
    assert_ok(onward_post(context, count_call, &calls));
    assert_int_equal(calls, 0);
    assert_int_equal(onward_progress(context), 1);
    assert_ok(onward_context_create(ONWARD_THREAD_MULTIPLE, &context));
    assert_ok(onward_post(context, count_call, &calls));
    onward_context_destroy(context);
    assert_int_equal(calls, 2);
}

static long posts_left;

static void post_successor(void *context)
{
    static bool inside;
    assert_true(!inside && onward_in_callback(context));
    inside = true;
    if (--posts_left > 0)
        assert_ok(onward_post(context, post_successor, context));
    inside = false;
    stage.total++;
}

static void a_post_from_a_callback_is_queued(onward_context *context)
{
    set_stage(context);
    posts_left = ROUNDS;
    assert_ok(onward_post(context, post_successor, context));
    wait_for_rings((void *)ROUNDS);
}

static void note_runner(void *argument)
{
    (void)argument;
    stage.runner = pthread_self();
    stage.total++;
}

static void post_across(void *argument)
{
    long before = stage.total;
    assert_ok(onward_post(stage.context, note_runner, NULL));
    if (argument) /* the context's own thread is here, so it cannot have run */
        assert_int_equal(stage.total, before);
}

static void *post_from_another_context(void *same_thread)
{
    onward_context *own;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &own));
    assert_ok(onward_post(own, post_across, same_thread));
    onward_context_destroy(own);
    return NULL;
}

static void *post_from_outside(void *argument)
{
    assert_ok(onward_post(stage.context, note_runner, NULL));
    return argument;
}

static void a_post_runs_on_the_thread_that_drives(onward_context *context)
{
    void *(*const posters[])(void *) = {post_from_another_context, post_from_outside};
    set_stage(context);
    for (size_t i = 0; i < COUNT(posters); i++) {
        pthread_t poster = start_thread(posters[i], NULL);
        wait_for_rings((void *)(i + 1));
        assert_true(pthread_equal(stage.runner, stage.main));
        pthread_join(poster, NULL);
    }
    post_from_another_context(&stage);
    wait_for_rings((void *)3);
}

static void run_unlocked(void *context)
{
    assert_false(onward_in_callback(context));
    stage.runner = pthread_self();
    if (stage.guarded) /* another thread gets the lock meanwhile */
        run_threads(1, count_under_lock, NULL);
    else
        stage.total++;
}

static void the_programs_own_code_runs_unlocked_on_its_thread(onward_context *context)
{
    set_stage(context);
    assert_ok(onward_post_unlocked(context, run_unlocked, context));
    pause_for(2 * MS);
    assert_int_equal(stage.total, 0);
    wait_for_rings((void *)1);
    assert_true(pthread_equal(stage.runner, stage.main));
}

static void the_programs_own_code_lets_other_threads_in(onward_context *context)
{
    set_stage(context);
    stage.guarded = 1;
    assert_ok(onward_post_unlocked(context, run_unlocked, context));
    while (stage.total == 0)
        assert_true(onward_progress(context) >= 0);
}

static void arm(onward_context *context)
{
    while (onward_context_arm(context) != ONWARD_OK)
        assert_true(onward_progress(context) >= 0);
}

static void a_look_does_not_end_the_loops_sleep(onward_context *context)
{
    onward_request *request;
    struct pollfd descriptor = {onward_context_fd(context), POLLIN};
    assert_ok(onward_request_create(context, NULL, NULL, &request));
    arm(context);
    assert_false(onward_request_peek(request, NULL));
    assert_int_equal(poll(&descriptor, 1, 0), 0);
    assert_ok(onward_request_complete(request, NULL));
    assert_int_equal(poll(&descriptor, 1, 0), 1);
    assert_ok(onward_wait(&request, NULL));
}

static void a_loop_hands_the_context_back(onward_context *context)
{
    set_stage(context);
    hang_bell(0);
    for (intptr_t round = 1; round <= 3; round++) {
        arm(context);
        ring();
        pause_for(MS);
        assert_int_equal(stage.total, round - 1);
        onward_context_disarm(context);
        if (has_helpers())
            watch_for_count(&stage.total, round);
        else
            run_threads(1, wait_for_rings, (void *)round);
    }
    remove_bell();
}

static void *wait_for_each_ring(void *argument)
{
    for (intptr_t round = 1; round <= 3L * ROUNDS; round++)
        wait_for_rings((void *)round);
    return argument;
}

static void the_programs_own_loop_stands_in(onward_context *context)
{
    set_stage(context);
    hang_bell(0);
    pthread_t others[] = {start_thread(ring_at_random, NULL),
                          start_thread(wait_for_each_ring, NULL)};
    for (;;) {
        while (onward_progress(context) > 0) {
        }
        if (stage.total == 3L * ROUNDS)
            break;
        if (onward_context_arm(context) == ONWARD_OK)
            poll(&(struct pollfd){onward_context_fd(context), POLLIN}, 1, -1);
    }
    pthread_join(others[0], NULL);
    pthread_join(others[1], NULL);
    remove_bell();
}

int main(int argc, char **argv)
{
    static const char sleepy[] = "progress_base_sleep_after=10us progress_async_interval=200us";
    static const struct engine_test tests[] = {
        {SCENARIO(an_event_lands_as_the_waiter_falls_asleep), SINGLE, sleepy},
        {SCENARIO(the_polling_role_is_handed_on), MULTIPLE},
        {SCENARIO(waiters_that_time_out_leave_the_role), MULTIPLE, sleepy},
        {SCENARIO(threads_wake_each_other), MULTIPLE, sleepy},
        {SCENARIO(removal_races_with_passes), MULTIPLE},
        {SCENARIO(the_lock_nests_and_keeps_others_out), MULTIPLE},
        {SCENARIO(a_wait_lets_others_in_and_takes_the_lock_back), MULTIPLE},
        {SCENARIO(an_idle_pass_keeps_the_programs_lock), MULTIPLE | PAUSED},
        {SCENARIO(a_second_pass_returns_at_once), MULTIPLE},
        {SCENARIO(posts_run_as_callbacks_in_order), MULTIPLE},
        {SCENARIO(a_post_is_a_direct_call), SINGLE | PAUSED},
        {SCENARIO(a_post_is_a_direct_call), MULTIPLE, "progress_base_post=false"},
        {SCENARIO(a_post_waits_for_a_pass_or_the_end), MULTIPLE | PAUSED},
        {SCENARIO(a_post_from_a_callback_is_queued)},
        {SCENARIO(a_post_from_a_callback_is_queued), MULTIPLE, "progress_base_post=false"},
        {SCENARIO(a_post_runs_on_the_thread_that_drives), SINGLE | PAUSED},
        {SCENARIO(the_programs_own_code_runs_unlocked_on_its_thread), SINGLE},
        {SCENARIO(the_programs_own_code_lets_other_threads_in), MULTIPLE},
        {SCENARIO(a_look_does_not_end_the_loops_sleep)},
        {SCENARIO(a_loop_hands_the_context_back), MULTIPLE},
        {SCENARIO(the_programs_own_loop_stands_in), MULTIPLE, sleepy},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
