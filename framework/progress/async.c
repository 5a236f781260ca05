/* The framework's half of asynchronous progress: when a helper is wanted, and what it does on a
 * visit. The threads are the strategy's. */
#include "progress/pass.h"

static atomic_int helped_contexts;

static bool needs_helper(onward_context *context)
{
    /* Even where helpers alone drive, a waiter from before the resume must give up the role first:
     * a helper that armed meanwhile would take the wake-up that was meant for it. */
    if (!atomic_load_explicit(&context->helped, memory_order_relaxed) || context->embedded ||
        context->poller)
        return false;
    return context->helpers_only || context->work > 0 || !onward_list_empty(&context->tasks) ||
           atomic_load_explicit(&context->posted, memory_order_relaxed);
}

/* A helper that keeps finding the application here stays `watched`, so that a program that
 * communicates all the time makes no system call for it. */
void ow_summon_if_needed(onward_context *context)
{
    if (context->watched || !needs_helper(context))
        return;
    context->watched = true;
    context->passes_seen = context->passes;
    context->strategy.summon(context->plan.state);
}

static enum onward_help visit(onward_context *context, int passes, bool arm)
{
    bool application_polls = context->passes != context->passes_seen;
    context->program_polled = application_polls;
    if (!needs_helper(context))
        return application_polls && !context->asleep && context->helped ? ONWARD_HELP_LATER
                                                                        : ONWARD_HELP_PARKED;
    int events = 0;
    bool wanted = false;
    context->loop_due = true;
    for (int pass = 0; pass < passes && !wanted && context->helped; pass++) {
        if (ow_pass(context)) {
            events++;
            context->stirred = true;
            ow_release_finished(context);
        }
        wanted = ow_lock_wanted(context->lock) || context->to_wake;
    }
    if (wanted)
        return context->helpers_only ? ONWARD_HELP_AGAIN : ONWARD_HELP_LATER;
    if (!needs_helper(context))
        return ONWARD_HELP_PARKED;
    if (events)
        return ONWARD_HELP_AGAIN;
    if (application_polls)
        return ONWARD_HELP_LATER;
    if (!arm)
        return ONWARD_HELP_UNARMED;
    return ow_arm(context, ONWARD_FOREVER) == ONWARD_OK ? ONWARD_HELP_ARMED : ONWARD_HELP_AGAIN;
}

enum onward_help onward_context_help(onward_context *context, int passes, bool arm)
{
    if (!ow_lock_try(context->lock))
        return context->plan.driver == ONWARD_DRIVER_HELPERS ? ONWARD_HELP_AGAIN
                                                             : ONWARD_HELP_LATER;
    context->watched = context->helping = true;
    enum onward_help next = visit(context, passes, arm);
    context->helping = false;
    context->watched = next != ONWARD_HELP_ARMED && next != ONWARD_HELP_PARKED;
    context->passes_seen = context->passes;
    ow_release_lock(context);
    return next;
}

void ow_set_helped(onward_context *context, bool helped)
{
    if (context->helped == helped)
        return;
    context->helped = helped;
    context->helpers_only = helped && context->plan.driver == ONWARD_DRIVER_HELPERS;
    helped_contexts += helped ? 1 : -1;
    if (context->observer) {
        bool nested = ow_dispatch_begin(context);
        context->observer(helped, context->observer_argument);
        ow_dispatch_end(context, nested);
    }
}

static int switch_helpers(onward_context *context, bool on)
{
    if (context->plan.driver == ONWARD_DRIVER_APPLICATION)
        return onward_fail(ONWARD_ERR_UNSUPPORTED,
                           "this context has no helper to %s; run with --mca progress async",
                           on ? "resume" : "pause");
    ow_enter(context);
    ow_set_helped(context, on && context->driven);
    ow_leave(context);
    return ONWARD_OK;
}

int onward_async_pause(onward_context *context)
{
    return switch_helpers(context, false);
}

int onward_async_resume(onward_context *context)
{
    return switch_helpers(context, true);
}

void onward_async_observe(onward_context *context, void (*changed)(bool active, void *argument),
                          void *argument)
{
    ow_enter(context);
    context->observer = changed;
    context->observer_argument = argument;
    ow_unlock(context);
}

int onward_async_count(void)
{
    return helped_contexts;
}
