/* The mechanism of asynchronous progress: when a helper is needed, and the steps of its visit. The
 * threads, and when and for how long they visit, are the strategy's. */
#include "progress/pass.h"
#include "trace/trace.h"

#define LATELY (100 * ONWARD_MILLISECOND)

static atomic_int helped_contexts;

/* Such a task may wait, and where helpers alone drive, nobody would then run passes. */
static bool helper_may_run_program_tasks(const onward_context *context)
{
    return context->threads == ONWARD_THREAD_MULTIPLE && !context->helpers_only &&
           !onward_list_empty(&context->program_tasks);
}

static bool needs_helper(onward_context *context)
{
    /* Even where helpers alone drive, a waiter from before the resume must give up the role first:
     * a helper that armed meanwhile would take the wake-up that was meant for it. */
    if (!atomic_load_explicit(&context->helped, memory_order_relaxed) || context->role != OW_VACANT)
        return false;
    return context->helpers_only || context->work > 0 || !onward_list_empty(&context->tasks) ||
           atomic_load_explicit(&context->posted, memory_order_relaxed) ||
           helper_may_run_program_tasks(context);
}

/* A helper that keeps finding the program here stays due, so that a program that communicates all
 * the time makes no system call for it. */
void ow_summon_if_needed(onward_context *context)
{
    if (context->helper != OW_HELPER_AWAY || !needs_helper(context))
        return;
    context->helper = OW_HELPER_DUE;
    context->passes_seen = ow_passes(context);
    context->strategy.summon(context->plan.state);
}

bool ow_program_is_present(const onward_context *context)
{
    return context->helper != OW_HELPER_VISITING || !onward_list_empty(&context->waiters) ||
           onward_now() - context->program_seen_at < LATELY;
}

bool onward_visit_begin(onward_context *context, struct onward_visit *visit)
{
    if (!ow_lock_try(context->lock))
        return false;
    bool polled = ow_passes(context) != context->passes_seen;
    if (polled || context->polled_idly)
        context->program_seen_at = onward_now();
    context->polled_idly = false;
    context->helper = OW_HELPER_VISITING;
    *visit = (struct onward_visit){
        .needed = needs_helper(context),
        .program_polls = polled && !ow_is_armed(context) && context->helped,
    };
    context->loop_due |= visit->needed;
    if (ow_is_traced(context) && visit->needed)
        ow_trace_visit_begin();
    return true;
}

int onward_visit_pass(onward_context *context, struct onward_visit *visit)
{
    if (!visit->needed)
        return 0;
    int events = ow_pass(context, false);
    if (helper_may_run_program_tasks(context)) {
        context->helper = OW_HELPER_DUE; /* others may take the lock meanwhile */
        events += ow_run_program_tasks(context, false);
        context->helper = OW_HELPER_VISITING;
        ow_wake_sleeper(context);
    }
    if (ow_is_traced(context))
        ow_trace_visit_pass(events);
    context->helper_events += (unsigned)events;
    if (events)
        ow_release_followers(context);
    visit->needed = needs_helper(context);
    visit->contended = ow_lock_wanted(context->lock) || context->to_wake;
    return events;
}

enum onward_help onward_visit_end(onward_context *context, enum onward_help next)
{
    if (next == ONWARD_HELP_ARMED || next == ONWARD_HELP_PARKED) {
        if (!needs_helper(context))
            next = ONWARD_HELP_PARKED;
        else if (next == ONWARD_HELP_PARKED || ow_arm(context, ONWARD_FOREVER) != ONWARD_OK)
            next = ONWARD_HELP_AGAIN;
    }
    bool away = next == ONWARD_HELP_ARMED || next == ONWARD_HELP_PARKED;
    context->helper = away ? OW_HELPER_AWAY : OW_HELPER_DUE;
    context->passes_seen = ow_passes(context);
    if (ow_is_traced(context))
        ow_trace_visit_end();
    ow_release_lock(context);
    return next;
}

enum onward_help onward_context_help(onward_context *context, int passes, bool arm)
{
    enum onward_help give_way =
        context->plan.driver == ONWARD_DRIVER_HELPERS ? ONWARD_HELP_AGAIN : ONWARD_HELP_LATER;
    struct onward_visit visit;
    if (!onward_visit_begin(context, &visit))
        return give_way;
    enum onward_help next = arm || !visit.needed ? ONWARD_HELP_ARMED : ONWARD_HELP_UNARMED;
    while (passes-- > 0 && visit.needed && !visit.contended)
        if (onward_visit_pass(context, &visit))
            next = ONWARD_HELP_AGAIN;
    return onward_visit_end(context, visit.contended || visit.program_polls ? give_way : next);
}

void ow_set_helped(onward_context *context, bool helped)
{
    if (context->helped == helped)
        return;
    context->helped = helped;
    context->helpers_only = helped && context->plan.driver == ONWARD_DRIVER_HELPERS;
    atomic_store_explicit(&context->driver, ow_this_thread(), memory_order_relaxed);
    helped_contexts += helped ? 1 : -1;
    if (context->observer) {
        bool nested = ow_dispatch_begin(context);
        OW_CALL_OUT(context->observer(helped, context->observer_argument));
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
