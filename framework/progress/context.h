/* The context, as the library's layers see it. Functions here need it locked, unless they say.
 * Later layers use those functions, and touch no field; only the counters read some. */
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

/* Code of the program's own, such as a reduction: `run` is called with no lock held, and `then`
 * follows as an ordinary task. */
struct ow_program_task {
    struct ow_task then;
    void (*run)(struct ow_program_task *task);
};

/* What a later layer keeps in a context. All are closed, which ends their operations, before any
 * is destroyed. */
enum { OW_ATTACH_REQUESTS, OW_ATTACH_PEERS, OW_ATTACH_COLLECTIVES, OW_ATTACHMENTS };
struct ow_attachment {
    void (*report)(struct ow_attachment *self);
    void (*close)(struct ow_attachment *self);
    void (*destroy)(struct ow_attachment *self);
};

/* Who holds the polling role, which is the duty to run passes and to sleep on the descriptor for
 * everyone. Other waiters follow, and a helper visits only while the role is vacant.
 *
 *                 a wait takes it            arms and blocks          another call changes things
 *        VACANT -----------------> POLLING -----------------> ASLEEP ---------------> WOKEN
 *         |  ^  <-----------------         <----------------------------------------------
 *         |  |      the wait ends                 the descriptor is readable
 *         |  |
 *   arm() |  | the loop's next pass, wait or disarm
 *         v  |
 *      LOOP_ASLEEP ---------------> LOOP_WOKEN        (a program's own event loop, which may also
 *          another call changes things                 take the role from a POLLING waiter)
 */
enum ow_role { OW_VACANT, OW_POLLING, OW_ASLEEP, OW_WOKEN, OW_LOOP_ASLEEP, OW_LOOP_WOKEN };

enum ow_helper {
    OW_HELPER_AWAY,     /* it needs a summons, or sleeps on the descriptor */
    OW_HELPER_DUE,      /* it will come back by itself */
    OW_HELPER_VISITING, /* it holds the lock */
};

/* A binary heap, with the soonest first. It has room for every timer that exists. */
struct ow_timers {
    onward_event **heap;
    size_t count, existing, capacity;
    uint64_t settings; /* orders timers with one deadline */
};

struct ow_loop {
    struct event_base *base;
    struct onward_list all; /* watches and timers */
    struct ow_timers timers;
    size_t watches;
    int epoll_fd, wake_fd, alarm_fd;
    int64_t alarm, tick, last_tick, last_look;
    bool clock_stood; /* between the last two looks for a tick */
    unsigned flags;
    int users;
    int events, fired; /* reported, and functions called, during the current run */
};

struct onward_context {
    /* What every pass reads. */
    struct ow_lock *lock; /* always there, for `dispatcher`; taken only if `locking` */
    bool locking;         /* read unlocked, so it shares no word with the flags below */
    unsigned countdown;   /* passes until the low tier's turn */
    unsigned low_period, brief_passes;
    enum ow_role role;
    unsigned for_program; /* how many `errors` and `program_tasks` there are */
    bool loop_always;     /* every pass runs the event loop */
    bool loop_due;        /* the next pass that finds nothing else runs it */
    bool yield_when_idle;
    bool helpers_only;       /* the program's threads run no passes */
    bool sending;            /* the current pass is that of a wait for a send */
    _Atomic uint64_t passes; /* written under the lock; a thread that yields reads it without */
    uint64_t events;         /* reported by all passes, and by ow_note_event() */
    uint64_t completions;    /* of requests */
    atomic_uintptr_t driver; /* the thread that made the context, or ran its last pass */
    struct onward_list tiers[2], tasks, followers;
    struct onward_list *cursor; /* the next callback of the tier being run */
    onward_callback *running;
    _Atomic(struct ow_post *) posted;
    size_t work; /* operations and sources that a helper could advance */

    /* Waiters. */
    struct onward_list waiters; /* all but the brief */
    struct ow_waiter *poller;   /* the role's holder, unless that is the program's loop */
    struct ow_waiter *to_wake;  /* followers to unblock after the next unlock */
    int waking;                 /* followers that were unblocked and have not run */
    bool idling;                /* a waiter is inside the strategy's idle() */
    pthread_t loop_thread;      /* the one that armed */
    uint64_t events_at_arm;
    int64_t sleep_after;
    _Atomic int64_t shun_yields_until;
    struct onward_list errors, program_tasks;

    /* For blocked.h. */
    uint64_t wait_changes;
    int program_tasks_running;
    onward_event *wait_timer;
    int64_t wait_timer_delay;

    /* The helper. */
    enum ow_helper helper;
    atomic_bool helped; /* there is one, and it is not paused */
    bool polled_idly;   /* since its last visit, a test ran no pass for `helpers_only` */
    uint64_t passes_seen;
    int64_t program_seen_at; /* when a visit last found that the program had polled */
    void (*observer)(bool active, void *argument);
    void *observer_argument;

    uint64_t yields, sleeps, slept, helper_events; /* only for the counters */

    struct onward_list node; /* among all contexts */
    enum onward_threads threads;
    onward_framework *framework;
    struct onward_strategy strategy;
    struct onward_plan plan;
    bool driven; /* the strategy is attached */
    bool traced;
    struct onward_list inactive;
    struct ow_loop loop;
    struct ow_attachment *attachments[OW_ATTACHMENTS];
    struct ow_lock own_lock;
};

/* A context starts in two steps, since a job learns its placement by using one. Both unlocked. */
int ow_context_new(enum onward_threads threads, onward_context **context);
int ow_context_drive(onward_context *context, const struct onward_placement *placement);
/* Makes it ONWARD_THREAD_MULTIPLE, for the one thread that has used it so far. Unlocked. */
int ow_context_share(onward_context *context, const struct onward_placement *placement);
/* Joins the helpers. Unlocked. */
void ow_context_stop(onward_context *context);

/* Has the tracers told what happens on it. It comes before any layer is attached. */
static inline void ow_context_trace(onward_context *context)
{
    context->traced = true;
}

static inline bool ow_is_traced(const onward_context *context)
{
    return OW_UNLIKELY(context->traced);
}

/* Whether this many busy ranks would exceed the CPU quota. */
bool ow_over_quota(int ranks);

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

/* For a callback: whether the program itself waits, or has polled lately, as opposed to a helper in
 * its absence. */
bool ow_program_is_present(const onward_context *context);

/* For a callback: whether this pass is run by a wait for a send. */
static inline bool ow_wait_is_for_send(const onward_context *context)
{
    return context->sending;
}

/* Whether a callback's error has yet to reach the program. */
static inline bool ow_error_is_pending(const onward_context *context)
{
    return OW_UNLIKELY(!onward_list_empty(&context->errors));
}

/* Has a program's own event loop look at its requests again before it sleeps. */
static inline void ow_note_event(onward_context *context)
{
    context->events++;
}

/* A count that spares a wait for many requests from looking at them until one has completed. */
static inline void ow_note_completion(onward_context *context)
{
    context->completions++;
}

static inline uint64_t ow_completions(const onward_context *context)
{
    return context->completions;
}

/* Locking */

void ow_unlock_attended(onward_context *context);
void ow_run_tasks(onward_context *context);

/* Whether the sources are armed for a sleep, which any change must end. */
OW_INLINE bool ow_is_armed(const onward_context *context)
{
    return context->role >= OW_ASLEEP;
}

/* Whether ow_enter() and ow_unlock() would do nothing: there is no lock, and no sleeper to wake.
 * Unlocked. */
OW_INLINE bool ow_is_unshared(const onward_context *context)
{
    return OW_LIKELY(!context->locking) && OW_LIKELY(!ow_is_armed(context));
}

OW_INLINE void ow_enter(onward_context *context)
{
    if (context->locking)
        ow_lock_acquire(context->lock);
}

/* Undoes ow_enter() and runs no task, so it is safe in the middle of an operation. */
OW_INLINE void ow_unlock(onward_context *context)
{
    if (!ow_is_unshared(context))
        ow_unlock_attended(context);
}

/* The same, after a call that has completed nothing and so has no news for threads that wait. */
OW_INLINE void ow_unlock_quietly(onward_context *context)
{
    if (ow_is_unshared(context))
        return;
    bool no_summons = context->helper != OW_HELPER_AWAY ||
                      !atomic_load_explicit(&context->helped, memory_order_relaxed);
    if (OW_LIKELY(!ow_is_armed(context) && no_summons && context->lock->depth == 1))
        ow_lock_drop(context->lock);
    else
        ow_unlock_attended(context);
}

/* The same, after a call that only looked: a sleeper sleeps on. */
OW_INLINE void ow_unlock_unchanged(onward_context *context)
{
    if (context->locking)
        ow_lock_release(context->lock);
}

/* Undoes ow_enter() at the end of a call that may have completed something. */
OW_INLINE void ow_leave(onward_context *context)
{
    if (OW_UNLIKELY(!onward_list_empty(&context->tasks)))
        ow_run_tasks(context);
    ow_unlock(context);
}

/* Lets go of the lock for a while, however deeply it is held. Give the result to ow_resume(). Not
 * from a callback. */
unsigned ow_suspend(onward_context *context);
void ow_resume(onward_context *context, unsigned depth);

/* Calling the program */

static inline void ow_defer(onward_context *context, struct ow_task *task)
{
    onward_list_append(&context->tasks, &task->node);
}

/* One of the program's threads runs it, in its next pass or wait. A helper does so only with
 * ONWARD_THREAD_MULTIPLE. */
static inline void ow_defer_to_program(onward_context *context, struct ow_program_task *task)
{
    onward_list_append(&context->program_tasks, &task->then.node);
    context->for_program++;
}

static inline bool ow_in_callback(const onward_context *context)
{
    return atomic_load_explicit(&context->lock->dispatcher, memory_order_relaxed);
}

/* Brackets a call of the program's code. Give the first's result to the second. */
static inline bool ow_dispatch_begin(onward_context *context)
{
    bool nested = ow_in_callback(context);
    atomic_store_explicit(&context->lock->dispatcher, ow_this_thread(), memory_order_relaxed);
    return nested;
}

static inline void ow_dispatch_end(onward_context *context, bool nested)
{
    if (!nested)
        atomic_store_explicit(&context->lock->dispatcher, 0, memory_order_relaxed);
}

_Noreturn void ow_end_by_exception(void);

OW_INLINE void ow_check_returned(const bool *returned)
{
    if (!*returned)
        ow_end_by_exception();
}

/* Makes a call that runs the program's code. An exception that unwinds through it would leave the
 * context locked and half changed, so it ends the process. A call that returns pays nothing. */
#define OW_CALL_OUT(call) \
    do { \
        __attribute__((cleanup(ow_check_returned), unused)) bool returned = false; \
        call; \
        returned = true; \
    } while (0)

/* onward_post() without its shortcut. Any thread may call it, unlocked, at any thread level. */
int ow_post_later(onward_context *context, void (*function)(void *argument), void *argument);

/* Keeps a callback's error, with this thread's error text, for the program's next pass. */
void ow_raise(onward_context *context, int status);
int ow_take_error(onward_context *context);

/* A callback's return value as a count of events. */
static inline int ow_events(onward_context *context, int reported)
{
    if (OW_LIKELY(reported >= 0))
        return reported;
    if (reported != ONWARD_AGAIN)
        ow_raise(context, reported);
    return 0;
}

/* Waiting */

/* One pass for a send that cannot go on, unless this is a callback or helpers alone drive. It never
 * yields or unlocks, and leaves errors for later. Returns the events. */
int ow_pass_in_passing(onward_context *context);

int ow_refuse_wait(void);
int ow_timed_out(void);

/* As onward_wait_until(), with no text for a timeout. The second leaves errors for later. */
int ow_wait(onward_context *context, bool (*done)(void *), void *argument, int64_t timeout);
void ow_wait_regardless(onward_context *context, bool (*done)(void *), void *argument);

#endif
