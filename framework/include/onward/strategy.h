/* The `progress` framework. A strategy decides who runs passes and which locks exist. */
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

/* Only attach() is required. Calls for different contexts may come at the same time. */
struct onward_strategy {
    size_t size;
    /* Fills in the plan for a new context. Helpers leave it alone until the first summon(). */
    int (*attach)(onward_context *context, enum onward_threads threads,
                  const struct onward_placement *placement, struct onward_plan *plan);
    /* After this, nothing of the strategy's touches the context. It is called unlocked. */
    void (*detach)(void *state);
    /* Has a helper call onward_context_help() soon. From any thread; it must not block. */
    void (*summon)(void *state);
    /* Replaces the usual spin, yield and sleep: what a wait does after finding nothing for
     * `idle` nanoseconds. A sleep is armed, so that work ends it early. */
    int64_t (*idle)(void *state, int64_t idle);
};

/* What a helper owes a context after a visit. */
enum onward_help {
    ONWARD_HELP_AGAIN,   /* work is moving: come back at once */
    ONWARD_HELP_LATER,   /* the application is here: come back after a pause */
    ONWARD_HELP_ARMED,   /* come back when onward_context_fd() is readable, or summoned */
    ONWARD_HELP_UNARMED, /* work is pending and arming was not asked for: come back by the clock */
    ONWARD_HELP_PARKED,  /* nothing to do until summoned */
};

/* A helper's visit: tries the lock and runs at most `passes`. It never blocks. An error that a
 * callback reports is kept for the application's next pass or wait. One helper serves a context. */
ONWARD_API enum onward_help onward_context_help(onward_context *context, int passes, bool arm);

ONWARD_API const struct onward_framework_spec onward_progress_framework;

#endif
