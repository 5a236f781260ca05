/* The `progress` framework. A strategy decides who runs passes, which locks exist, and what a
 * waiter does while it waits. */
#ifndef ONWARD_STRATEGY_H
#define ONWARD_STRATEGY_H

#include <onward/mca.h>
#include <onward/progress.h>
#include <onward/topology.h>

enum onward_locking {
    ONWARD_LOCK_NONE, /* only for ONWARD_THREAD_SINGLE, without helpers */
    ONWARD_LOCK_CONTEXT,
    ONWARD_LOCK_GLOBAL, /* one lock, shared by every context that asks for it */
};

enum onward_driver {
    ONWARD_DRIVER_APPLICATION,
    ONWARD_DRIVER_BOTH,    /* helpers too, while the application is away */
    ONWARD_DRIVER_HELPERS, /* helpers alone, unless paused */
};

/* How one context is driven. */
struct onward_plan {
    enum onward_locking locking;
    enum onward_driver driver;
    void *state; /* the strategy's own, passed to its other operations */
};

/* Where this process runs among the ranks of its host. */
struct onward_placement {
    struct onward_cpus mine, taken, allowed; /* by this rank, by any rank, to the job */
    int sharing_index;                       /* how many ranks of this host come before it */
    int sharing_count;
    bool crowded; /* ranks outnumber the CPUs that they may use */
};

/* What idle() may answer, besides the longest time to sleep. */
enum { ONWARD_IDLE_SPIN = -2, ONWARD_IDLE_YIELD = -1 };

/* A waiter that blocks. The one that polls for all sleeps on a descriptor; the others follow, and
 * sleep until they are unblocked. */
struct onward_waiter {
    onward_context *context;
    int fd;           /* the context's descriptor, or -1 for a follower */
    int64_t deadline; /* a follower's, by onward_now(); or ONWARD_FOREVER */
    /* The strategy's own. They are zero at first, and kept if a follower blocks again for the same
     * unblock(). */
    void *owner;
    uint32_t word;
};

/* Only attach() is required. Calls for different contexts may come at the same time. */
struct onward_strategy {
    size_t size;
    /* Fills in the plan for a new context. Helpers leave it alone until the first summon(). */
    int (*attach)(onward_context *context, enum onward_threads threads,
                  const struct onward_placement *placement, struct onward_plan *plan);
    /* After this, nothing of the strategy's touches the context. It is called unlocked. */
    void (*detach)(void *state);
    /* Has a helper visit soon. From any thread; it must not block. */
    void (*summon)(void *state);
    /* Replaces the usual spin, yield and sleep: what a wait does after finding nothing for
     * `idle` nanoseconds. A sleep is armed, so that work ends it early. It is called with the
     * context locked, and only answers: it neither blocks nor switches to another task. */
    int64_t (*idle)(void *state, int64_t idle);

    /* The next three replace onward_thread_yield(), _block() and _unblock(). They are called with
     * the lock released, and the first two may run other tasks that use the context, so the plan
     * needs a lock. */

    /* Lets others run, and returns when there is a turn to spare. */
    void (*yield)(void *state);
    /* Returns true once unblock() has been called for this waiter, and will touch it no more.
     * Otherwise it returns false: when `fd` is readable, at the deadline, or sooner. */
    bool (*block)(void *state, struct onward_waiter *waiter);
    /* Comes at most once for a follower, from any thread, perhaps before its block(). It must not
     * block. */
    void (*unblock)(void *state, struct onward_waiter *waiter);
    /* For a strategy that runs several tasks on a thread: starts one on this thread, to run when
     * its caller waits. onward-check uses it to put many tasks in a wait. */
    int (*spawn)(void *state, void (*function)(void *argument), void *argument);
};

/* How a plain thread waits. A follower yields for progress_base_sleep_after, and then sleeps. These
 * use a waiter's `word`, and leave `owner` alone. */
ONWARD_API void onward_thread_yield(onward_context *context);
ONWARD_API bool onward_thread_block(struct onward_waiter *waiter);
ONWARD_API void onward_thread_unblock(struct onward_waiter *waiter);

/* What a helper owes a context after a visit. */
enum onward_help {
    ONWARD_HELP_AGAIN,   /* work is moving: come back at once */
    ONWARD_HELP_LATER,   /* the application is here: come back after a pause */
    ONWARD_HELP_ARMED,   /* come back when onward_context_fd() is readable, or summoned */
    ONWARD_HELP_UNARMED, /* work is pending and arming was not asked for: come back by the clock */
    ONWARD_HELP_PARKED,  /* nothing to do until summoned */
};

/* What a helper knows during a visit. */
struct onward_visit {
    bool needed;        /* there is work that it could advance, and nobody else drives it */
    bool contended;     /* another thread wants the lock */
    bool program_polls; /* the program has run passes since the last visit */
};

/* A helper's visit, step by step. None blocks, and one helper serves a context. An error that a
 * callback reports is kept for the program's next pass or wait.
 *
 * begin  Tries the lock; if it returns false, the visit is over.
 * pass   Runs one pass if the helper is needed, updates `visit`, and returns the events.
 * end    Unlocks. `next` is what the helper would like to owe, and the result is what it does owe:
 *        ONWARD_HELP_ARMED arms the sources, or parks a helper that is not needed; it and
 *        ONWARD_HELP_PARKED become ONWARD_HELP_AGAIN if there is work. */
ONWARD_API bool onward_visit_begin(onward_context *context, struct onward_visit *visit);
ONWARD_API int onward_visit_pass(onward_context *context, struct onward_visit *visit);
ONWARD_API enum onward_help onward_visit_end(onward_context *context, enum onward_help next);

/* A whole visit of at most `passes`, for a helper that needs no policy of its own. */
ONWARD_API enum onward_help onward_context_help(onward_context *context, int passes, bool arm);

ONWARD_API const struct onward_framework_spec onward_progress_framework;

#endif
