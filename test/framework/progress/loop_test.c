/* The event loop, and sleeping: in a wait, and in the program's own loop. */
#include "support/engine.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define SPEC(...) (&(struct onward_callback_spec){__VA_ARGS__})
#define MS ONWARD_MILLISECOND
#define HOUR (3600 * ONWARD_SECOND)

static atomic_long never;

/* A descriptor that is always readable, and a watch that counts its runs. */
struct ready {
    int fd;
    onward_event *watch;
    atomic_long runs;
};

static void ready_start(onward_context *context, struct ready *ready)
{
    *ready = (struct ready){.fd = eventfd(1, EFD_CLOEXEC)};
    assert_ok(onward_watch_add(context, ready->fd, ONWARD_READABLE, count_event, &ready->runs,
                               &ready->watch));
}

static void ready_stop(struct ready *ready)
{
    onward_event_remove(ready->watch);
    close(ready->fd);
}

static int run_passes(onward_context *context, int count)
{
    int events = 0;
    for (int i = 0; i < count; i++)
        events += onward_progress(context);
    return events;
}

static onward_event *start_timer(onward_context *context, onward_event_fn *function, void *argument,
                                 int64_t delay)
{
    onward_event *timer;
    assert_ok(onward_timer_add(context, 0, function, argument, &timer));
    assert_ok(onward_timer_set(timer, delay));
    return timer;
}

static void users_make_the_loop_run_on_every_pass(onward_context *context)
{
    struct ready ready;
    ready_start(context, &ready);
    assert_int_equal(onward_loop_set_tick(context, ONWARD_FOREVER), 10 * MS);
    assert_int_equal(run_passes(context, 50), 0);
    assert_int_equal(onward_loop_add_users(context, 1), 0);
    assert_int_equal(onward_loop_add_users(context, 1), 1);
    assert_int_equal(run_passes(context, 50), 50);
    assert_int_equal(onward_loop_add_users(context, -1), 2);
    assert_int_equal(run_passes(context, 50), 50);
    assert_int_equal(onward_loop_add_users(context, -1), 1);
    assert_int_equal(run_passes(context, 50), 0);
    assert_int_equal(ready.runs, 100);
    ready_stop(&ready);
}

static void without_users_it_runs_once_a_tick(onward_context *context)
{
    struct ready ready;
    ready_start(context, &ready);
    onward_loop_set_tick(context, 2 * MS);
    int64_t start = onward_now();
    while (ready.runs < 6)
        run_passes(context, 1);
    assert_true(onward_now() - start >= 5 * 2 * MS);
    ready_stop(&ready);
}

static void no_flags_turn_it_off(onward_context *context)
{
    struct ready ready;
    ready_start(context, &ready);
    start_timer(context, count_event, &ready.runs, 0);
    onward_loop_add_users(context, 1);
    unsigned usual = onward_loop_set_flags(context, 0);
    assert_int_equal(usual, ONWARD_LOOP_NONBLOCK | ONWARD_LOOP_ONCE);
    assert_int_equal(wait_for_count(context, &ready.runs, 1, 3 * MS), ONWARD_ERR_TIMEOUT);
    assert_int_equal(onward_loop_set_flags(context, usual), 0);
    assert_int_equal(onward_progress(context), 2);
    ready_stop(&ready);
}

/* A transport's doorbell is passive, and its watch for room need not be. */
static void no_flag_keeps_an_arrival_from_a_wait(onward_context *context)
{
    static const unsigned kinds[] = {ONWARD_READABLE | ONWARD_PASSIVE, ONWARD_WRITABLE};
    int fd = eventfd(1, EFD_CLOEXEC);
    for (unsigned flags = 0; flags <= (ONWARD_LOOP_NONBLOCK | ONWARD_LOOP_ONCE); flags++) {
        atomic_long runs = 0;
        onward_event *event;
        onward_loop_set_flags(context, flags);
        assert_int_equal(wait_for_count(context, &runs, 1, MS), ONWARD_ERR_TIMEOUT);
        for (size_t i = 0; i < COUNT(kinds); i++) {
            assert_ok(onward_watch_add(context, fd, kinds[i], count_event, &runs, &event));
            assert_ok(wait_for_count(context, &runs, runs + 1, ONWARD_FOREVER));
            onward_event_remove(event);
        }
        assert_ok(onward_timer_add(context, ONWARD_PASSIVE, count_event, &runs, &event));
        assert_ok(onward_timer_set(event, MS));
        assert_ok(wait_for_count(context, &runs, runs + 1, ONWARD_FOREVER));
        onward_event_remove(event);
    }
    close(fd);
}

enum { MANY_TIMERS = 20000 };

/* The deadline is somewhere between two readings of the clock. */
static struct bound {
    onward_event *timer;
    int64_t earliest, latest;
} bounds[MANY_TIMERS];
static int64_t rung_until;

static int ring_in_order(onward_event *self, unsigned ready, void *argument)
{
    const struct bound *bound = argument;
    assert_true(bound->latest >= rung_until && onward_now() >= bound->earliest);
    rung_until = bound->earliest > rung_until ? bound->earliest : rung_until;
    return count_event(self, ready, &never);
}

static void many_timers_ring_in_order(onward_context *context)
{
    uint64_t seed = 1;
    for (int i = 0; i < 2 * MANY_TIMERS; i++) { /* the second time round, each is set again */
        struct bound *bound = &bounds[i % MANY_TIMERS];
        int64_t delay = (int64_t)(random_next(&seed) % (10 * MS));
        if (i < MANY_TIMERS)
            assert_ok(onward_timer_add(context, 0, ring_in_order, bound, &bound->timer));
        bound->earliest = onward_now() + delay;
        assert_ok(onward_timer_set(bound->timer, delay));
        bound->latest = onward_now() + delay;
    }
    for (int i = 0; i < MANY_TIMERS; i += 2)
        onward_event_remove(bounds[i].timer);
    assert_ok(wait_for_count(context, &never, MANY_TIMERS / 2, ONWARD_FOREVER));
    assert_int_equal(never, MANY_TIMERS / 2);
    never = 0;
}

static int take_one(onward_event *self, unsigned ready, void *fd)
{
    (void)self, (void)ready;
    eventfd_t one;
    return eventfd_read(*(int *)fd, &one) == 0;
}

static void without_once_it_runs_until_nothing_is_ready(onward_context *context)
{
    int fd = eventfd(10, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    onward_event *watch;
    assert_ok(onward_watch_add(context, fd, ONWARD_READABLE, take_one, &fd, &watch));
    onward_loop_add_users(context, 1);
    assert_int_equal(onward_progress(context), 1);
    onward_loop_set_flags(context, ONWARD_LOOP_NONBLOCK);
    assert_int_equal(onward_progress(context), 9);
    onward_event_remove(watch);
    close(fd);
}

static void without_nonblock_a_pass_blocks(onward_context *context)
{
    atomic_long runs = 0;
    onward_loop_add_users(context, 1);
    onward_loop_set_flags(context, ONWARD_LOOP_ONCE);
    for (int round = 0; round < 3; round++) {
        start_timer(context, count_event, &runs, 3 * MS);
        assert_int_equal(onward_progress(context), 1);
        /* A post wakes the loop, and must not leave it awake. */
        assert_ok(onward_post(context, count_call, &never));
        assert_ok(wait_for_count(context, &never, 1, ONWARD_FOREVER));
        never = 0;
    }
}

static int note_readiness(onward_event *self, unsigned ready, void *seen)
{
    (void)self;
    *(unsigned *)seen = ready;
    return 1;
}

static void a_watch_reports_what_is_ready(onward_context *context)
{
    int pair[2];
    unsigned seen = 0;
    onward_event *watch;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    onward_loop_add_users(context, 1);
    assert_ok(onward_watch_add(context, pair[0], ONWARD_READABLE, note_readiness, &seen, &watch));
    assert_int_equal(onward_progress(context), 0);
    assert_ok(onward_watch_change(watch, ONWARD_READABLE | ONWARD_WRITABLE));
    assert_int_equal(onward_progress(context), 1);
    assert_int_equal(seen, ONWARD_WRITABLE);
    assert_int_equal(write(pair[1], "x", 1), 1);
    assert_int_equal(onward_progress(context), 1);
    assert_int_equal(seen, ONWARD_READABLE | ONWARD_WRITABLE);
    close(pair[1]);
    assert_ok(onward_watch_change(watch, 0));
    assert_int_equal(onward_progress(context), 0);
    assert_ok(onward_watch_change(watch, ONWARD_READABLE));
    assert_int_equal(onward_progress(context), 1);
    assert_int_equal(seen, ONWARD_READABLE);
    onward_event_remove(watch);
    assert_int_equal(onward_progress(context), 0);
    close(pair[0]);
}

static void a_bad_descriptor_is_refused(onward_context *context)
{
    struct ready ready;
    ready_start(context, &ready);
    int fds[] = {-1, 1000, ready.fd};
    for (size_t i = 0; i < COUNT(fds); i++) {
        onward_event *untouched = NULL;
        assert_int_equal(
            onward_watch_add(context, fds[i], ONWARD_READABLE, count_event, &never, &untouched),
            ONWARD_ERR_SYSTEM);
        assert_null(untouched);
    }
    assert_ok(wait_for_count(context, &ready.runs, 1, ONWARD_FOREVER));
    ready_stop(&ready);
}

static int remove_all(onward_event *self, unsigned ready, void *argument)
{
    (void)self, (void)ready;
    for (onward_event **event = argument; *event; event++) {
        onward_event_remove(*event);
        *event = NULL;
    }
    return 1;
}

static void an_event_may_remove_those_that_are_due(onward_context *context)
{
    int fds[] = {eventfd(1, EFD_CLOEXEC), eventfd(1, EFD_CLOEXEC)};
    onward_loop_add_users(context, 1);
    for (size_t watches = 0; watches <= COUNT(fds); watches += COUNT(fds)) {
        onward_event *events[5] = {start_timer(context, remove_all, events, 0),
                                   start_timer(context, remove_all, events, 0)};
        for (size_t i = 0; i < watches; i++)
            assert_ok(onward_watch_add(context, fds[i], ONWARD_READABLE, remove_all, events,
                                       &events[2 + i]));
        pause_for(ONWARD_MICROSECOND);
        assert_int_equal(run_passes(context, 3), 1);
    }
    close(fds[0]);
    close(fds[1]);
}

struct alarm {
    int64_t earliest, latest; /* between which its deadline lies */
    atomic_long *runs;
    int64_t *previous;
};

static int check_alarm(onward_event *self, unsigned ready, void *argument)
{
    struct alarm *alarm = argument;
    assert_int_equal(ready, 0);
    assert_true(onward_now() >= alarm->earliest);
    assert_true(alarm->latest >= *alarm->previous);
    *alarm->previous = alarm->earliest;
    alarm->earliest = ONWARD_FOREVER; /* it runs once */
    return count_event(self, ready, alarm->runs);
}

static void timers_run_in_order_and_never_early(onward_context *context)
{
    struct alarm alarms[200];
    atomic_long runs = 0;
    int64_t previous = 0;
    uint64_t seed = 1;
    onward_context_lock(context);
    for (size_t i = 0; i < COUNT(alarms); i++) {
        int64_t delay = (int64_t)random_next(&seed) % (10 * MS);
        onward_event *timer = start_timer(context, check_alarm, &alarms[i], i % 2 ? HOUR : 0);
        alarms[i] = (struct alarm){onward_now() + delay, .runs = &runs, .previous = &previous};
        assert_ok(onward_timer_set(timer, delay));
        alarms[i].latest = onward_now() + delay;
    }
    onward_context_unlock(context);
    assert_ok(wait_for_count(context, &runs, COUNT(alarms), ONWARD_FOREVER));
}

static void a_timer_that_is_not_set_never_runs(onward_context *context)
{
    onward_event *timer;
    onward_context_lock(context);
    assert_ok(onward_timer_add(context, 0, count_event, &never, &timer));
    assert_ok(onward_timer_set(start_timer(context, count_event, &never, 0), ONWARD_FOREVER));
    start_timer(context, count_event, &never, ONWARD_FOREVER - 1);
    onward_event_remove(start_timer(context, count_event, &never, 0));
    onward_context_unlock(context);
    assert_int_equal(wait_for_count(context, &never, 1, 3 * MS), ONWARD_ERR_TIMEOUT);
}

static int set_again(onward_event *self, unsigned ready, void *runs)
{
    assert_ok(onward_timer_set(self, 0));
    return count_event(self, ready, runs);
}

static void a_timer_that_sets_itself_cannot_hold_a_pass(onward_context *context)
{
    atomic_long runs = 0;
    start_timer(context, set_again, &runs, -5);
    onward_loop_add_users(context, 1);
    while (runs < 10)
        assert_in_range(onward_progress(context), 0, 1);
}

static int fail_event(onward_event *self, unsigned ready, void *argument)
{
    (void)self, (void)ready, (void)argument;
    return onward_fail(ONWARD_ERR_PROTOCOL, "a bad timer");
}

static void an_events_error_ends_a_wait(onward_context *context)
{
    start_timer(context, fail_event, NULL, MS);
    assert_int_equal(wait_for_count(context, &never, 1, ONWARD_FOREVER - 1), ONWARD_ERR_PROTOCOL);
    assert_string_equal(onward_last_error(), "a bad timer");
}

static void on_signal(int number)
{
    (void)number;
}

static void a_timeout_is_kept_through_signals(onward_context *context)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){{0, MS}, {0, MS}}, NULL);
    int64_t start = onward_now();
    assert_int_equal(wait_for_count(context, &never, 1, 10 * MS), ONWARD_ERR_TIMEOUT);
    assert_true(onward_now() - start >= 10 * MS);
    timer_delete(timer);
}

static void a_timeout_of_zero_runs_one_pass(onward_context *context)
{
    atomic_long polls = 0;
    assert_ok(onward_callback_add(context, SPEC(count_idle_poll, .argument = &polls), NULL));
    assert_int_equal(wait_for_count(context, &polls, 2, 0), ONWARD_ERR_TIMEOUT);
    assert_int_equal(polls, 1);
    assert_ok(wait_for_count(context, &polls, 2, 0));
}

struct source {
    atomic_long polls, arms; /* the first, for count_idle_poll() */
    int answer;
};

static int arm_source(void *argument)
{
    struct source *source = argument;
    source->arms++;
    return source->answer;
}

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * ONWARD_SECOND + used.tv_nsec;
}

/* Polls are counted, since time depends on the load: a sleeper makes very few. */
static void a_wait_sleeps_with_the_tick_suspended(onward_context *context)
{
    struct source source = {.answer = ONWARD_OK};
    onward_loop_set_tick(context, MS);
    assert_ok(
        onward_callback_add(context, SPEC(count_idle_poll, arm_source, .argument = &source), NULL));
    assert_int_equal(wait_for_count(context, &never, 1, 50 * MS), ONWARD_ERR_TIMEOUT);
    assert_in_range(source.arms, 0, 3);
    assert_in_range(source.polls, 1, 200);
}

static void a_loop_that_is_off_does_not_keep_a_wait_awake(onward_context *context)
{
    struct ready ready;
    ready_start(context, &ready);
    onward_loop_set_flags(context, 0);
    a_wait_sleeps_with_the_tick_suspended(context);
    ready_stop(&ready);
}

static void a_source_bounds_the_sleep(onward_context *context)
{
    /* By its arm's answer, by having work, and by having no arm. */
    static const int answers[] = {500, ONWARD_AGAIN, ONWARD_OK};
    for (size_t i = 0; i < 2 * COUNT(answers); i++) {
        struct source source = {.answer = answers[i / 2]};
        onward_callback *callback;
        assert_ok(onward_callback_add(context,
                                      SPEC(count_idle_poll, source.answer ? arm_source : NULL,
                                           .argument = &source, .tier = i % 2),
                                      &callback));
        assert_ok(wait_for_count(context, &source.polls, 80, ONWARD_FOREVER));
        onward_callback_remove(callback);
    }
}

static void a_wait_costs_next_to_no_cpu(onward_context *context)
{
    atomic_long runs = 0;
    start_timer(context, count_event, &runs, 60 * MS);
    int64_t used = cpu_time();
    assert_ok(wait_for_count(context, &runs, 1, ONWARD_FOREVER));
    assert_in_range(cpu_time() - used, 0, 20 * MS);
}

static void wait_briefly(void *context)
{
    assert_int_equal(wait_for_count(context, &never, 1, 20 * MS), ONWARD_ERR_TIMEOUT);
}

static void a_long_wait_reports(onward_context *context)
{
    onward_request *schedule;
    assert_ok(onward_schedule_create(context, "forgotten", NULL, NULL, &schedule));
    const char *report = stderr_of(wait_briefly, context);
    assert_contains(report, "progress_base_stall");
    assert_contains(report, "\"forgotten\" was never started");
}

static bool readable(onward_context *context, int milliseconds)
{
    return poll(&(struct pollfd){onward_context_fd(context), POLLIN}, 1, milliseconds) == 1;
}

static void arm(onward_context *context)
{
    while (onward_progress(context) > 0 || onward_context_arm(context) == ONWARD_AGAIN) {
    }
}

static void the_descriptor_mirrors_watches_and_timers(onward_context *context)
{
    atomic_long runs = 0;
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    onward_event *watch;
    assert_true(fcntl(onward_context_fd(context), F_GETFD) & FD_CLOEXEC);
    onward_loop_set_tick(context, ONWARD_FOREVER);
    assert_ok(onward_watch_add(context, fd, ONWARD_READABLE, take_one, &fd, &watch));
    for (long round = 1; round <= 3; round++) {
        arm(context);
        assert_false(readable(context, 1));
        eventfd_write(fd, 1);
        assert_true(readable(context, 0));
        assert_int_equal(onward_progress(context), 1);

        start_timer(context, count_event, &runs, 2 * MS);
        for (arm(context); runs < round; arm(context))
            assert_true(readable(context, -1));
    }
    onward_event_remove(watch);
    close(fd);
}

static void work_made_after_arming_wakes_the_descriptor(onward_context *context)
{
    atomic_long runs = 0;
    onward_callback *hook;
    assert_ok(
        onward_callback_add(context, SPEC(count_once, .argument = &runs, .hook = true), &hook));
    arm(context);
    assert_false(readable(context, 0));
    onward_callback_activate(hook, true);
    assert_true(readable(context, 0));
    arm(context);
    assert_int_equal(runs, 1);
    assert_false(readable(context, 0));
}

static void arming_asks_each_active_source(onward_context *context)
{
    struct source busy = {.answer = ONWARD_AGAIN};
    onward_callback *hook;
    assert_ok(onward_callback_add(
        context, SPEC(count_idle_poll, arm_source, .argument = &busy, .hook = true), &hook));
    assert_ok(onward_context_arm(context));
    assert_int_equal(onward_progress(context), 0);
    onward_callback_activate(hook, true);
    assert_int_equal(onward_context_arm(context), ONWARD_AGAIN);
    assert_int_equal(busy.arms, 1);
}

int main(int argc, char **argv)
{
    static const char sleepy[] = "progress_base_sleep_after=0s";
    static const struct engine_test tests[] = {
        {SCENARIO(users_make_the_loop_run_on_every_pass), PAUSED},
        {SCENARIO(without_users_it_runs_once_a_tick), PAUSED},
        {SCENARIO(no_flag_keeps_an_arrival_from_a_wait)},
        {SCENARIO(many_timers_ring_in_order), SINGLE | PAUSED},
        {SCENARIO(no_flags_turn_it_off), PAUSED},
        {SCENARIO(without_once_it_runs_until_nothing_is_ready), PAUSED},
        {SCENARIO(without_nonblock_a_pass_blocks), PAUSED},
        {SCENARIO(a_watch_reports_what_is_ready), PAUSED},
        {SCENARIO(a_bad_descriptor_is_refused)},
        {SCENARIO(an_event_may_remove_those_that_are_due), PAUSED},
        {SCENARIO(timers_run_in_order_and_never_early)},
        {SCENARIO(a_timer_that_is_not_set_never_runs)},
        {SCENARIO(a_timer_that_sets_itself_cannot_hold_a_pass), PAUSED},
        {SCENARIO(an_events_error_ends_a_wait)},
        {SCENARIO(a_timeout_is_kept_through_signals)},
        {SCENARIO(a_timeout_of_zero_runs_one_pass), PAUSED},
        {SCENARIO(a_wait_sleeps_with_the_tick_suspended), PAUSED | SINGLE, sleepy},
        {SCENARIO(a_loop_that_is_off_does_not_keep_a_wait_awake), PAUSED | SINGLE, sleepy},
        {SCENARIO(a_source_bounds_the_sleep), SINGLE,
         "progress_base_sleep_after=0s progress_base_nap=100us"},
        {SCENARIO(a_wait_costs_next_to_no_cpu), SINGLE},
        {SCENARIO(a_long_wait_reports), PAUSED | SINGLE, "progress_base_stall=1ms"},
        {SCENARIO(the_descriptor_mirrors_watches_and_timers), PAUSED},
        {SCENARIO(work_made_after_arming_wakes_the_descriptor), PAUSED},
        {SCENARIO(arming_asks_each_active_source), PAUSED},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
