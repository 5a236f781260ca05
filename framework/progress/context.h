/* The context, as the library's layers see it. Functions here need it locked, unless they say. */
#ifndef OW_CONTEXT_H
#define OW_CONTEXT_H

#include "progress/lock.h"

#include <onward/strategy.h>
#include <pthread.h>

struct ow_progress_params {
    int64_t spin, sleep_after, nap, tick, low_period, stall;
    bool yield_when_idle, post;
};
extern struct ow_progress_params ow_progress_params;

/* Work that waits until the current callback or call is over, so that callbacks never nest. */
struct ow_task {
    struct onward_list node;
    void (*run)(struct ow_task *task);
};

/* What a later layer keeps in a context. All are closed, which ends their operations, before any
 * is destroyed. */
enum { OW_ATTACH_REQUESTS, OW_ATTACH_MESSAGES, OW_ATTACHMENTS };
struct ow_attachment {
    void (*report)(struct ow_attachment *self);
    void (*close)(struct ow_attachment *self);
    void (*destroy)(struct ow_attachment *self);
};

struct ow_loop {
    struct event_base *base;
    struct onward_list watches, timers, unset_timers; /* timers: the soonest first */
    int epoll_fd, wake_fd, alarm_fd;
    int64_t alarm, tick, last_tick, last_look;
    bool clock_stood; /* between the last two looks for a tick */
    unsigned flags;
    int events; /* reported during the current run */
};

struct onward_context {
    /* What every pass reads. */
    struct ow_lock *lock; /* always there, for `dispatching`; taken only if `locking` */
    bool locking;         /* read unlocked, so it shares no word with the flags below */
    unsigned countdown, low_period, brief_passes;
    bool asleep;   /* the polling role's holder sleeps on the descriptor, or is about to */
    bool loop_due; /* the next pass that finds nothing else runs the event loop */
    bool yield_when_idle;
    bool helpers_only;
    int loop_users;
    uint64_t passes;
    struct onward_list tiers[2], tasks, errors, followers;
    struct onward_list *cursor; /* the next callback of the tier being run */
    onward_callback *running;
    _Atomic(struct ow_post *) posted;
    size_t work; /* operations and sources that a helper could advance */

    /* Waiting threads. */
    struct ow_waiter *poller, *to_wake;
    int waiting, waking; /* threads in a wait; those of them that were woken and have not run */
    bool kicked;         /* the sleeper has been told to look again */
    bool embedded;       /* the sleeper is the program's own loop, */
    pthread_t embedder;
    bool stirred; /* something happened since that loop last tried to arm */
    int64_t sleep_after, shun_yields_until;

    /* Helpers. */
    atomic_bool helped;
    bool watched;        /* the helper will come back without a summons */
    bool helping;        /* it is the helper that holds the lock */
    bool program_polled; /* since the helper's last visit */
    uint64_t passes_seen;
    void (*observer)(bool active, void *argument);
    void *observer_argument;

    enum onward_threads threads;
    onward_framework *framework;
    struct onward_strategy strategy;
    struct onward_plan plan;
    bool driven;
    struct onward_list inactive;
    struct ow_loop loop;
    struct ow_attachment *attachments[OW_ATTACHMENTS];
    struct ow_lock own_lock;
};

/* A context starts in two steps, since a job learns its placement by using one. Both unlocked. */
int ow_context_new(enum onward_threads threads, onward_context **context);
int ow_context_drive(onward_context *context, const struct onward_placement *placement);
/* Joins the helpers. Unlocked. */
void ow_context_stop(onward_context *context);

/* Whether this many busy ranks would exceed the CPU quota. */
bool ow_over_quota(int ranks);

void ow_unlock_attended(onward_context *context);
void ow_run_tasks(onward_context *context);

/* An operation begins or ends that a helper could advance. */
static inline void ow_work_begin(onward_context *context)
{
    context->work++;
}

static inline void ow_work_end(onward_context *context)
{
    context->work--;
}

static inline struct ow_attachment *ow_attachment_of(const onward_context *context, int which)
{
    return context->attachments[which];
}

static inline void ow_attach(onward_context *context, int which, struct ow_attachment *attachment)
{
    context->attachments[which] = attachment;
}

/* Whether ow_enter() and ow_unlock() would do nothing: there is no lock, and no sleeper to wake.
 * Unlocked. */
OW_INLINE bool ow_is_unshared(const onward_context *context)
{
    return OW_LIKELY(!context->locking) && OW_LIKELY(!context->asleep);
}

/* For a callback: whether the program itself waits or polls, and not just a helper in its absence.
 */
static inline bool ow_program_is_present(const onward_context *context)
{
    return !context->helping || context->waiting > 0 || context->program_polled;
}

/* Whether a callback's error has yet to reach the program. */
static inline bool ow_error_is_pending(const onward_context *context)
{
    return OW_UNLIKELY(!onward_list_empty(&context->errors));
}

/* Has a program's own event loop look at its requests again before it sleeps. */
static inline void ow_note_event(onward_context *context)
{
    context->stirred = true;
}

OW_INLINE void ow_enter(onward_context *context)
{
    if (context->locking)
        ow_lock_acquire(context->lock);
}

/* Undoes ow_enter() and runs no task, so it is safe in the middle of an operation. */
OW_INLINE void ow_unlock(onward_context *context)
{
    if (context->locking | context->asleep)
        ow_unlock_attended(context);
}

/* The same, after a call that has completed nothing and so has no news for threads that wait. */
OW_INLINE void ow_unlock_quietly(onward_context *context)
{
    if (!(context->locking | context->asleep))
        return;
    bool no_summons =
        context->watched || !atomic_load_explicit(&context->helped, memory_order_relaxed);
    if (OW_LIKELY(!context->asleep && no_summons && context->lock->depth == 1))
        ow_lock_drop(context->lock);
    else
        ow_unlock_attended(context);
}

/* Undoes ow_enter() at the end of a call that may have completed something. */
OW_INLINE void ow_leave(onward_context *context)
{
    if (OW_UNLIKELY(!onward_list_empty(&context->tasks)))
        ow_run_tasks(context);
    ow_unlock(context);
}

static inline void ow_defer(onward_context *context, struct ow_task *task)
{
    onward_list_append(&context->tasks, &task->node);
}

static inline bool ow_in_callback(const onward_context *context)
{
    return context->lock->dispatching;
}

/* Brackets a call of the program's code. Give the first's result to the second. */
static inline bool ow_dispatch_begin(onward_context *context)
{
    bool nested = context->lock->dispatching;
    context->lock->dispatching = true;
    return nested;
}

static inline void ow_dispatch_end(onward_context *context, bool nested)
{
    context->lock->dispatching = nested;
}

/* onward_post() without its shortcut. Any thread may call it, unlocked, at any thread level. */
int ow_post_later(onward_context *context, void (*function)(void *argument), void *argument);

/* Keeps a callback's error, with this thread's error text, for the application's next pass. */
void ow_raise(onward_context *context, int status);
int ow_take_error(onward_context *context);
int ow_refuse_wait(void);
int ow_timed_out(void);

/* A callback's return value as a count of events. */
static inline int ow_events(onward_context *context, int reported)
{
    if (OW_LIKELY(reported >= 0))
        return reported;
    if (reported != ONWARD_AGAIN)
        ow_raise(context, reported);
    return 0;
}

/* As onward_wait_until(), with no text for a timeout. The second leaves errors for later. */
int ow_wait(onward_context *context, bool (*done)(void *), void *argument, int64_t timeout);
void ow_wait_regardless(onward_context *context, bool (*done)(void *), void *argument);

#endif
