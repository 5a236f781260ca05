/* Descriptors and timers. libevent dispatches the descriptors, without blocking and under the
 * lock. It exposes neither a descriptor nor its next deadline, so the timers are kept here, and an
 * epoll descriptor mirrors both: that is what threads and programs sleep on. */
#include "progress/event.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { DIRECTIONS = ONWARD_READABLE | ONWARD_WRITABLE, ROUNDS_PER_RUN = 64 };

static int mirror(struct ow_loop *loop, int operation, int fd, unsigned flags)
{
    struct epoll_event event = {.events = (flags & ONWARD_READABLE ? EPOLLIN : 0U) |
                                          (flags & ONWARD_WRITABLE ? EPOLLOUT : 0U)};
    return epoll_ctl(loop->epoll_fd, operation, fd, &event);
}

/* libevent ends the process if it cannot have its three descriptors. */
static bool descriptors_to_spare(int any)
{
    int spares[3], count = 0;
    while (count < 3 && (spares[count] = fcntl(any, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(spares[i]);
    return count == 3;
}

static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

int ow_loop_init(struct ow_loop *loop)
{
    *loop = (struct ow_loop){.epoll_fd = -1,
                             .wake_fd = -1,
                             .alarm_fd = -1,
                             .alarm = ONWARD_FOREVER,
                             .tick = ow_progress_params.tick,
                             .flags = ONWARD_LOOP_NONBLOCK | ONWARD_LOOP_ONCE};
    onward_list_init(&loop->all);
    if ((loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (loop->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0 ||
        mirror(loop, EPOLL_CTL_ADD, loop->wake_fd, ONWARD_READABLE) != 0 ||
        mirror(loop, EPOLL_CTL_ADD, loop->alarm_fd, ONWARD_READABLE) != 0 ||
        !descriptors_to_spare(loop->wake_fd) || !(loop->base = new_base()))
        return onward_fail_errno("cannot make an event loop");
    return ONWARD_OK;
}

void ow_loop_destroy(struct ow_loop *loop)
{
    ONWARD_LIST_EACH (node, &loop->all)
        onward_event_remove(ONWARD_CONTAINER(node, onward_event, node));
    free(loop->timers.heap);
    if (loop->base)
        event_base_free(loop->base);
    int fds[] = {loop->epoll_fd, loop->wake_fd, loop->alarm_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

static void count_as_work(onward_event *event, bool pending)
{
    bool counted = pending && !(event->flags & ONWARD_PASSIVE);
    event->context->work += (size_t)counted - (size_t)event->counted;
    event->counted = counted;
}

static void fire(onward_event *event, unsigned ready)
{
    onward_context *context = event->context;
    int reported;
    OW_CALL_OUT(reported = event->function(event, ready, event->argument));
    context->loop.events += ow_events(context, reported);
    context->loop.fired++;
}

static void on_ready(evutil_socket_t fd, short what, void *event)
{
    (void)fd;
    fire(event, (what & EV_READ ? ONWARD_READABLE : 0U) | (what & EV_WRITE ? ONWARD_WRITABLE : 0U));
}

/* A loop that is off still serves what messages may depend on. */
static bool is_served(const onward_context *context, unsigned flags)
{
    return context->loop.flags || flags & (ONWARD_PASSIVE | ONWARD_WRITABLE);
}

static int set_interest(onward_event *watch, unsigned flags)
{
    struct ow_loop *loop = &watch->context->loop;
    unsigned had = watch->served, wants = is_served(watch->context, flags) ? flags & DIRECTIONS : 0;
    int status = ONWARD_OK;
    if (had && had != wants) {
        event_del(&watch->watch);
        mirror(loop, EPOLL_CTL_DEL, watch->fd, 0);
    }
    if (wants && had != wants) {
        int what =
            (flags & ONWARD_READABLE ? EV_READ : 0) | (flags & ONWARD_WRITABLE ? EV_WRITE : 0);
        event_assign(&watch->watch, loop->base, watch->fd, (short)(what | EV_PERSIST), on_ready,
                     watch);
        if (mirror(loop, EPOLL_CTL_ADD, watch->fd, flags) != 0) {
            status = onward_fail_errno("cannot watch descriptor %d", watch->fd);
        } else if (event_add(&watch->watch, NULL) != 0) {
            status = onward_fail_errno("cannot watch descriptor %d", watch->fd);
            mirror(loop, EPOLL_CTL_DEL, watch->fd, 0);
        }
    }
    watch->flags = status == ONWARD_OK ? flags : 0;
    watch->served = status == ONWARD_OK ? wants : 0;
    count_as_work(watch, watch->served);
    return status;
}

static onward_event *new_event(onward_context *context, int fd, onward_event_fn *function,
                               void *argument)
{
    onward_event *event = malloc(sizeof *event);
    if (event)
        *event = (onward_event){.context = context,
                                .function = function,
                                .argument = argument,
                                .fd = fd,
                                .deadline = ONWARD_FOREVER};
    return event;
}

int onward_watch_add(onward_context *context, int fd, unsigned flags, onward_event_fn *function,
                     void *argument, onward_event **watch)
{
    if (fd < 0)
        return onward_fail(ONWARD_ERR_SYSTEM, "cannot watch descriptor %d: it is not open", fd);
    onward_event *event = new_event(context, fd, function, argument);
    if (!event)
        return onward_fail_errno("cannot watch descriptor %d", fd);
    ow_enter(context);
    int status = set_interest(event, flags);
    if (status == ONWARD_OK) {
        onward_list_append(&context->loop.all, &event->node);
        context->loop.watches++;
        *watch = event;
    } else {
        free(event);
    }
    ow_unlock(context);
    return status;
}

int onward_watch_change(onward_event *watch, unsigned flags)
{
    onward_context *context = watch->context;
    ow_enter(context);
    int status = set_interest(watch, flags);
    ow_unlock(context);
    return status;
}

int onward_timer_add(onward_context *context, unsigned flags, onward_event_fn *function,
                     void *argument, onward_event **timer)
{
    onward_event *event = new_event(context, -1, function, argument);
    if (!event)
        return onward_fail_errno("cannot add a timer");
    event->flags = flags & ONWARD_PASSIVE;
    ow_enter(context);
    int status = ow_timers_reserve(&context->loop.timers);
    if (status == ONWARD_OK) {
        onward_list_append(&context->loop.all, &event->node);
        *timer = event;
    } else {
        free(event);
    }
    ow_unlock(context);
    return status;
}

static void set_deadline(onward_event *timer, int64_t deadline)
{
    struct ow_timers *timers = &timer->context->loop.timers;
    if (timer->served)
        ow_timers_remove(timers, timer);
    timer->deadline = deadline;
    timer->served = deadline != ONWARD_FOREVER && is_served(timer->context, timer->flags);
    if (timer->served)
        ow_timers_insert(timers, timer);
    count_as_work(timer, timer->served);
}

int onward_timer_set(onward_event *timer, int64_t delay)
{
    onward_context *context = timer->context;
    ow_enter(context);
    set_deadline(timer, ow_deadline(OW_MAX(delay, 0)));
    ow_unlock(context);
    return ONWARD_OK;
}

void onward_event_remove(onward_event *event)
{
    if (!event)
        return;
    onward_context *context = event->context;
    ow_enter(context);
    if (event->fd < 0) {
        set_deadline(event, ONWARD_FOREVER);
        context->loop.timers.existing--;
    } else {
        set_interest(event, 0);
        context->loop.watches--;
    }
    onward_list_remove(&event->node);
    free(event);
    ow_unlock(context);
}

static int64_t next_deadline(struct ow_loop *loop)
{
    return loop->timers.count ? loop->timers.heap[0]->deadline : ONWARD_FOREVER;
}

void ow_loop_set_alarm(struct ow_loop *loop, int64_t deadline)
{
    deadline = OW_MIN(deadline, next_deadline(loop));
    if (deadline == loop->alarm)
        return;
    loop->alarm = deadline;
    struct itimerspec when = {0};
    if (deadline != ONWARD_FOREVER)
        when.it_value = (struct timespec){deadline / ONWARD_SECOND, deadline % ONWARD_SECOND};
    timerfd_settime(loop->alarm_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

void ow_loop_wake(struct ow_loop *loop)
{
    eventfd_write(loop->wake_fd, 1);
}

int ow_loop_run(onward_context *context)
{
    struct ow_loop *loop = &context->loop;
    loop->events = 0;
    /* The rounds are bounded, so that a descriptor that stays ready cannot hold the pass. */
    int rounds = loop->flags == ONWARD_LOOP_NONBLOCK ? ROUNDS_PER_RUN : 1;
    for (loop->fired = 1; loop->watches && loop->fired && rounds > 0; rounds--) {
        loop->fired = 0;
        event_base_loop(loop->base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    }
    /* The clock is read once, so neither can a timer that sets itself again. */
    for (int64_t now = loop->timers.count ? onward_now() : 0; next_deadline(loop) < now;) {
        onward_event *timer = loop->timers.heap[0];
        set_deadline(timer, ONWARD_FOREVER);
        fire(timer, 0);
    }
    return loop->events;
}

bool ow_loop_ticked(struct ow_loop *loop)
{
    /* The coarse clock is several times cheaper, and good to a few milliseconds. */
    struct timespec coarse;
    clock_gettime(loop->tick < 10 * ONWARD_MILLISECOND ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE,
                  &coarse);
    int64_t now = coarse.tv_sec * ONWARD_SECOND + coarse.tv_nsec;
    loop->clock_stood = now == loop->last_look;
    loop->last_look = now;
    if (now - loop->last_tick < loop->tick)
        return false;
    loop->last_tick = now;
    return true;
}

int64_t onward_loop_set_tick(onward_context *context, int64_t tick)
{
    ow_enter(context);
    int64_t previous = context->loop.tick;
    context->loop.tick = tick;
    ow_unlock(context);
    return previous;
}

static void set_mode(onward_context *context, unsigned flags, int users)
{
    struct ow_loop *loop = &context->loop;
    bool switched = !flags != !loop->flags;
    loop->flags = flags;
    loop->users = users;
    context->loop_always = users > 0 || ow_loop_blocks(loop);
    if (!switched)
        return;
    ONWARD_LIST_EACH (node, &loop->all) {
        onward_event *event = ONWARD_CONTAINER(node, onward_event, node);
        if (event->fd < 0)
            set_deadline(event, event->deadline);
        else
            ow_events(context, set_interest(event, event->flags));
    }
}

unsigned onward_loop_set_flags(onward_context *context, unsigned flags)
{
    ow_enter(context);
    unsigned previous = context->loop.flags;
    set_mode(context, flags, context->loop.users);
    ow_unlock(context);
    return previous;
}

int onward_loop_add_users(onward_context *context, int change)
{
    ow_enter(context);
    int previous = context->loop.users;
    set_mode(context, context->loop.flags, OW_MAX(previous + change, 0));
    ow_unlock(context);
    return previous;
}

int onward_context_fd(const onward_context *context)
{
    return context->loop.epoll_fd;
}
