/* Descriptors and timers. libevent dispatches the descriptors, without blocking and under the
 * lock. It exposes neither a descriptor nor its next deadline, so the timers are kept here, and an
 * epoll descriptor mirrors both: that is what threads and programs sleep on. */
#include "progress/pass.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct onward_event {
    struct onward_list node;
    onward_context *context;
    onward_event_fn *function;
    void *argument;
    unsigned flags;
    bool counted; /* as the context's work */
    int fd;       /* -1 for a timer */
    int64_t deadline;
    struct event watch;
};

static onward_event *event_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, onward_event, node);
}

static int mirror(struct ow_loop *loop, int operation, int fd, unsigned flags)
{
    struct epoll_event event = {.events = (flags & ONWARD_READABLE ? EPOLLIN : 0U) |
                                          (flags & ONWARD_WRITABLE ? EPOLLOUT : 0U)};
    /* A loop that is off serves no descriptor, so none may keep ending a sleep. */
    if (!loop->flags)
        event.events = EPOLLONESHOT;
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
    onward_list_init(&loop->watches);
    onward_list_init(&loop->timers);
    onward_list_init(&loop->unset_timers);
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
    struct onward_list *lists[] = {&loop->watches, &loop->timers, &loop->unset_timers};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        ONWARD_LIST_EACH (node, lists[i])
            onward_event_remove(event_of(node));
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
    context->loop.events += ow_events(context, event->function(event, ready, event->argument));
}

static void on_ready(evutil_socket_t fd, short what, void *event)
{
    (void)fd;
    fire(event, (what & EV_READ ? ONWARD_READABLE : 0U) | (what & EV_WRITE ? ONWARD_WRITABLE : 0U));
}

static int set_interest(onward_event *watch, unsigned flags)
{
    const unsigned directions = ONWARD_READABLE | ONWARD_WRITABLE;
    struct ow_loop *loop = &watch->context->loop;
    unsigned had = watch->flags & directions, wants = flags & directions;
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
    count_as_work(watch, watch->flags & directions);
    return status;
}

static onward_event *new_event(onward_context *context, int fd, onward_event_fn *function,
                               void *argument)
{
    onward_event *event = malloc(sizeof *event);
    if (event)
        *event = (onward_event){
            .context = context, .function = function, .argument = argument, .fd = fd};
    return event;
}

int onward_watch_add(onward_context *context, int fd, unsigned flags, onward_event_fn *function,
                     void *argument, onward_event **watch)
{
    onward_event *event = new_event(context, fd, function, argument);
    if (!event)
        return onward_fail_errno("cannot watch descriptor %d", fd);
    ow_enter(context);
    int status = set_interest(event, flags);
    if (status == ONWARD_OK) {
        onward_list_append(&context->loop.watches, &event->node);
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
    onward_list_append(&context->loop.unset_timers, &event->node);
    *timer = event;
    ow_unlock(context);
    return ONWARD_OK;
}

static void set_deadline(onward_event *timer, int64_t deadline)
{
    struct ow_loop *loop = &timer->context->loop;
    onward_list_remove(&timer->node);
    timer->deadline = deadline;
    struct onward_list *before = &loop->unset_timers;
    if (deadline != ONWARD_FOREVER) {
        /* From the end, where a new timer usually belongs. */
        before = &loop->timers;
        while (before->prev != &loop->timers && event_of(before->prev)->deadline > deadline)
            before = before->prev;
    }
    onward_list_append(before, &timer->node);
    count_as_work(timer, deadline != ONWARD_FOREVER);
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
    set_interest(event, 0);
    onward_list_remove(&event->node);
    free(event);
    ow_unlock(context);
}

static int64_t next_deadline(struct ow_loop *loop)
{
    bool none = onward_list_empty(&loop->timers) || !loop->flags;
    return none ? ONWARD_FOREVER : event_of(loop->timers.next)->deadline;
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

void ow_loop_sleep(struct ow_loop *loop)
{
    struct epoll_event event;
    epoll_wait(loop->epoll_fd, &event, 1, -1);
}

void ow_loop_wake(struct ow_loop *loop)
{
    eventfd_write(loop->wake_fd, 1);
}

int ow_loop_run(onward_context *context, bool idle)
{
    struct ow_loop *loop = &context->loop;
    if (!loop->flags)
        return 0;
    if (!(loop->flags & ONWARD_LOOP_NONBLOCK) && idle && !context->helping) {
        /* As in ow_arm(), a post that the load misses wakes it after the read. */
        eventfd_t kicks;
        eventfd_read(loop->wake_fd, &kicks);
        context->kicked = false;
        ow_loop_set_alarm(loop, ONWARD_FOREVER);
        if (!context->posted)
            ow_loop_sleep(loop);
    }
    loop->events = 0;
    if (!onward_list_empty(&loop->watches))
        event_base_loop(loop->base,
                        EVLOOP_NONBLOCK | (loop->flags & ONWARD_LOOP_ONCE ? EVLOOP_ONCE : 0));
    /* The clock is read once, so a timer that sets itself again cannot hold the pass. */
    for (int64_t now = onward_list_empty(&loop->timers) ? 0 : onward_now();
         next_deadline(loop) < now;) {
        onward_event *timer = event_of(loop->timers.next);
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

unsigned onward_loop_set_flags(onward_context *context, unsigned flags)
{
    ow_enter(context);
    unsigned previous = context->loop.flags;
    context->loop.flags = flags;
    if (!previous != !flags)
        ONWARD_LIST_EACH (node, &context->loop.watches)
            mirror(&context->loop, EPOLL_CTL_MOD, event_of(node)->fd, event_of(node)->flags);
    ow_unlock(context);
    return previous;
}

int onward_loop_add_users(onward_context *context, int change)
{
    ow_enter(context);
    int previous = context->loop_users;
    context->loop_users = OW_MAX(previous + change, 0);
    ow_unlock(context);
    return previous;
}

int onward_context_fd(const onward_context *context)
{
    return context->loop.epoll_fd;
}
