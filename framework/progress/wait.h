/* The one body of every blocking wait, inlined where speed matters. */
#ifndef OW_WAIT_H
#define OW_WAIT_H

#include "progress/pass.h"
#include "util/code.h"

#include <onward/spin.h>
#include <sys/types.h>

/* A brief wait's passes, the looks at the gates between two of them, and the time both take. */
enum { OW_BRIEF_PASSES = 32, OW_LOOKS_PER_PASS = 32, OW_BRIEF_PASS_NANOSECONDS = 150 };

/* A yield that takes this long gave the CPU to another thread. */
#define OW_SLOW_YIELD (500 * ONWARD_MICROSECOND)

/* What a wait is for. */
struct ow_goal {
    bool (*done)(void *argument);
    void *argument;
    const bool *sending; /* optional: whether that is a send, at the moment */
    bool regardless;     /* callbacks' errors do not end it, and are left for later */
};

/* A thread, or a strategy's fiber, that waits at length. */
struct ow_waiter {
    struct onward_list node; /* among the followers */
    struct ow_waiter *next_to_wake;
    struct ow_goal goal;
    struct onward_waiter blocked; /* what the strategy sees */

    /* For blocked.h. */
    struct onward_list among_all;
    pid_t thread;
    bool timed, site_wanted;
    const struct ow_call_site *site; /* NULL until it has been wanted */
};

/* What follows a brief wait. Not from a callback. */
int ow_wait_at_length(onward_context *context, struct ow_goal goal, int64_t timeout);

/* Whether the waiter must stop polling or following: it is done, or has an error to return, a
 * task of the program's to run, or its call site to find. */
static inline bool ow_waiter_is_due(const onward_context *context, const struct ow_waiter *waiter)
{
    if (waiter->goal.done(waiter->goal.argument) || OW_UNLIKELY(waiter->site_wanted))
        return true;
    return OW_UNLIKELY(context->for_program) &&
           (!waiter->goal.regardless || !onward_list_empty(&context->program_tasks));
}

static inline bool ow_role_is_free(const onward_context *context)
{
    return context->role == OW_VACANT && !context->helpers_only;
}

/* Whether a program's thread may run a pass of its own, with or without the role. */
OW_INLINE bool ow_may_pass(const onward_context *context)
{
    return !context->helpers_only && !ow_is_armed(context) && !ow_in_callback(context);
}

/* Most waits end within microseconds, so any waiter first polls for itself, with nothing to set up
 * or take down. Returns whether that was enough. */
OW_INLINE bool ow_wait_briefly(onward_context *context, struct ow_goal goal)
{
    if (context->yield_when_idle || !ow_may_pass(context))
        return false;
    for (unsigned passes = context->brief_passes; passes > 0; passes--) {
        for (int looks = 0; looks < OW_LOOKS_PER_PASS && ow_high_tier_is_shut(context); looks++)
            onward_finish_look();
        int events = ow_pass(context, goal.sending && *goal.sending);
        if (OW_UNLIKELY(context->for_program))
            return false;
        if (goal.done(goal.argument))
            return true;
        if (context->locking && events && !onward_list_empty(&context->followers))
            ow_release_followers(context);
        if (context->locking && (ow_lock_wanted(context->lock) || context->to_wake))
            return false;
    }
    return false;
}

/* Waits for a timeout above 0: ONWARD_OK, ONWARD_ERR_TIMEOUT with no text, or another error. */
OW_INLINE int ow_wait_for(onward_context *context, struct ow_goal goal, int64_t timeout)
{
    if (OW_UNLIKELY(ow_in_callback(context)))
        return goal.regardless && goal.done(goal.argument) ? ONWARD_OK : ow_refuse_wait();
    if (OW_LIKELY(timeout == ONWARD_FOREVER && !context->for_program) &&
        (goal.done(goal.argument) || ow_wait_briefly(context, goal)))
        return ONWARD_OK;
    return ow_wait_at_length(context, goal, timeout);
}

/* The same for any timeout: with 0, it runs at most one pass. */
int ow_wait_or_test(onward_context *context, struct ow_goal goal, int64_t timeout);

#endif
