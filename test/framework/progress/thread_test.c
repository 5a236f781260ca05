/* Several threads on one context, posting, and helpers. */
#include "support/engine.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SPEC(...) (&(struct onward_callback_spec){__VA_ARGS__})
#define MS ONWARD_MILLISECOND

enum { THREADS = 4, ROUNDS = 100 };

/* What the threads of one test share. */
static struct stage {
    onward_context *context;
    atomic_long next_id, stop, total, counts[THREADS];
    int bell;
    onward_event *watch;
    long guarded; /* by the context's lock alone, which ThreadSanitizer checks */
    pthread_t main, runner;
} stage;

static int on_bell(onward_event *self, unsigned ready, void *argument)
{
    (void)self, (void)ready, (void)argument;
    eventfd_t ring;
    if (eventfd_read(stage.bell, &ring) != 0)
        return 0;
    stage.runner = pthread_self();
    stage.total++;
    return 1;
}

static void set_stage(onward_context *context)
{
    stage = (struct stage){.context = context, .main = pthread_self()};
}

static void hang_bell(unsigned flags)
{
    stage.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    assert_ok(onward_watch_add(stage.context, stage.bell, ONWARD_READABLE | flags, on_bell, NULL,
                               &stage.watch));
}

static void ring(void)
{
    assert_int_equal(eventfd_write(stage.bell, 1), 0);
}

static void remove_bell(void)
{
    onward_event_remove(stage.watch);
    close(stage.bell);
}

static void *wait_for_rings(void *goal)
{
    assert_ok(wait_for_count(stage.context, &stage.total, (long)(intptr_t)goal, ONWARD_FOREVER));
    return NULL;
}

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

/* Each thread waits for a token, which the one before hands on in one of four ways. */
static void *relay(void *argument)
{
    long id = stage.next_id++;
    atomic_long *next = &stage.counts[(id + 1) % THREADS];
    onward_callback *hook;
    onward_event *timer;
    assert_ok(onward_callback_add(stage.context, SPEC(count_once, .argument = next, .hook = true),
                                  &hook));
    assert_ok(onward_timer_add(stage.context, 0, count_event, next, &timer));
    for (long round = 0; round < ROUNDS / 2; round++) {
        assert_ok(
            wait_for_count(stage.context, &stage.counts[id], round + (id > 0), ONWARD_FOREVER));
        switch ((round + id) % 4) {
        case 0:
            onward_callback_activate(hook, true);
            break;
        case 1:
            assert_ok(onward_timer_set(timer, 0));
            break;
        case 2:
            assert_ok(onward_post(stage.context, count_call, next));
            break;
        default:
            onward_context_lock(stage.context);
            ++*next;
            onward_context_unlock(stage.context);
        }
    }
    assert_ok(wait_for_count(stage.context, &stage.counts[0], ROUNDS / 2, ONWARD_FOREVER));
    return argument;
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

struct victim {
    atomic_long runs;
    atomic_bool running, gone;
};

static int run_victim(onward_callback *self, void *argument)
{
    (void)self;
    struct victim *victim = argument;
    victim->running = true;
    victim->runs++;
    for (int i = 0; i < 20; i++)
        assert_false(victim->gone);
    victim->running = false;
    return 0;
}

static int run_victim_event(onward_event *self, unsigned ready, void *victim)
{
    if (!ready)
        assert_ok(onward_timer_set(self, 0));
    return run_victim(NULL, victim);
}

static void release_victim(void *victim)
{
    assert_false(atomic_exchange(&((struct victim *)victim)->gone, true));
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

static int touch_guarded(onward_callback *self, void *argument)
{
    (void)self, (void)argument;
    stage.guarded++;
    return 0;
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

static void read_letter(void *letter)
{
    long number = (long)(intptr_t)letter;
    assert_int_equal(stage.counts[number % THREADS]++, number / THREADS);
    assert_int_equal(wait_for_count(stage.context, &stage.stop, 1, ONWARD_FOREVER),
                     ONWARD_ERR_IN_CALLBACK);
    stage.guarded++;
    stage.total++;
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
        {SCENARIO(the_programs_own_loop_stands_in), MULTIPLE, sleepy},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
