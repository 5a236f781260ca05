/* One pass, inlined where the library polls; and what the progress layer's files share. */
#ifndef OW_PASS_H
#define OW_PASS_H

#include "progress/context.h"

struct onward_callback {
    struct onward_list node; /* in its tier, or among the inactive */
    uint64_t since;          /* the pass in which it was activated */
    struct onward_callback_spec spec;
    onward_context *context;
    bool active;
};

/* A brief wait's passes, the looks at the gates between two of them, and the time both take. */
enum { OW_BRIEF_PASSES = 32, OW_LOOKS_PER_PASS = 32, OW_BRIEF_PASS_NANOSECONDS = 150 };

/* callback.c */
void ow_callback_release(onward_callback *callback);
void ow_callbacks_destroy(onward_context *context);
/* ONWARD_AGAIN, or ONWARD_OK with *deadline lowered to the end of the longest safe sleep. */
int ow_callbacks_arm(onward_context *context, int64_t *deadline);

/* loop.c */
int ow_loop_init(struct ow_loop *loop);
void ow_loop_destroy(struct ow_loop *loop);
int ow_loop_run(onward_context *context, bool idle);
bool ow_loop_ticked(struct ow_loop *loop);
void ow_loop_set_alarm(struct ow_loop *loop, int64_t deadline);
void ow_loop_sleep(struct ow_loop *loop);
void ow_loop_wake(struct ow_loop *loop);

/* pass.c */
int ow_pass_rest(onward_context *context, int events);
int ow_run_posted(onward_context *context);

/* wait.c */
/* What follows a brief wait. Not from a callback. */
int ow_wait_at_length(onward_context *context, bool (*done)(void *), void *argument,
                      int64_t timeout);
/* Arms every source and looks once more. Unless it returns ONWARD_AGAIN, the context's descriptor
 * will be readable when there is work, or at the deadline. */
int ow_arm(onward_context *context, int64_t deadline);
void ow_release_finished(onward_context *context);
void ow_release_lock(onward_context *context);
void ow_end_embedding(onward_context *context);
void ow_yield_after_pass(onward_context *context);

/* async.c */
void ow_set_helped(onward_context *context, bool helped);
void ow_summon_if_needed(onward_context *context);

OW_INLINE bool ow_gate_is_shut(struct onward_list *node)
{
    const struct onward_gate *gate = ONWARD_CONTAINER(node, onward_callback, node)->spec.gate;
    return __atomic_load_n(gate->word, __ATOMIC_RELAXED) == gate->shut;
}

/* This orders no data. Left alone, the processor starts many looks ahead, and must undo them all
 * when the gate opens. `pause` prevents that too, but is slow to end. */
OW_INLINE void ow_finish_look(void)
{
#ifdef __x86_64__
    __builtin_ia32_lfence();
#endif
}

/* It is laid out for a tier of one, as a job on one host has. */
OW_INLINE bool ow_high_tier_is_shut(onward_context *context)
{
    struct onward_list *tier = &context->tiers[ONWARD_TIER_HIGH], *node = tier->next;
    if (OW_UNLIKELY(node == tier))
        return true;
    do {
        if (OW_UNLIKELY(!ow_gate_is_shut(node)))
            return false;
        node = node->next;
    } while (OW_UNLIKELY(node != tier));
    return true;
}

OW_INLINE int ow_run_tier(onward_context *context, struct onward_list *tier)
{
    int events = 0;
    for (struct onward_list *node = tier->next; node != tier; node = context->cursor) {
        onward_callback *callback = ONWARD_CONTAINER(node, onward_callback, node);
        /* Those activated during this pass are at the end, and wait for the next. */
        if (OW_UNLIKELY(callback->since == context->passes))
            break;
        context->cursor = node->next;
        if (ow_gate_is_shut(node))
            continue;
        context->running = callback;
        events += ow_events(context, callback->spec.poll(callback, callback->spec.argument));
        if (OW_UNLIKELY(!context->running))
            ow_callback_release(callback); /* it removed itself */
    }
    context->running = NULL;
    return events;
}

/* Not from a callback. Returns the number of events; errors are kept in the context. */
OW_INLINE int ow_pass(onward_context *context)
{
    context->passes++;
    context->lock->dispatching = true;
    int events = ow_run_tier(context, &context->tiers[ONWARD_TIER_HIGH]);
    if (OW_UNLIKELY(--context->countdown == 0 || context->loop_users || context->loop_due ||
                    atomic_load_explicit(&context->posted, memory_order_relaxed)))
        events = ow_pass_rest(context, events);
    context->lock->dispatching = false;
    if (OW_UNLIKELY(!onward_list_empty(&context->tasks))) {
        ow_run_tasks(context);
        events++;
    }
    return events;
}

/* Counts a pass as run, with no call, if it needs no lock and would find and do nothing. */
OW_INLINE bool ow_skip_pass(onward_context *context)
{
    /* Alone, or the compiler reads the flags beside it in the same load, without their lock. */
    if (context->locking)
        return false;
    if (context->asleep || context->loop_due || context->yield_when_idle || context->loop_users ||
        context->countdown == 1 || context->own_lock.dispatching ||
        atomic_load_explicit(&context->posted, memory_order_relaxed) ||
        !onward_list_empty(&context->errors) || !ow_high_tier_is_shut(context))
        return false;
    context->countdown--;
    return true;
}

/* Most waits end within microseconds, so any waiter first polls for itself, with nothing to set up
 * or take down. Returns whether that was enough. */
OW_INLINE bool ow_wait_briefly(onward_context *context, bool (*done)(void *), void *argument)
{
    if (context->yield_when_idle || context->helpers_only || context->asleep ||
        ow_in_callback(context))
        return false;
    for (unsigned passes = context->brief_passes; passes > 0; passes--) {
        for (int looks = 0; looks < OW_LOOKS_PER_PASS && ow_high_tier_is_shut(context); looks++)
            ow_finish_look();
        int events = ow_pass(context);
        context->stirred |= events > 0;
        if (OW_UNLIKELY(!onward_list_empty(&context->errors)))
            return false;
        if (done(argument))
            return true;
        if (context->locking && events && !onward_list_empty(&context->followers))
            ow_release_finished(context);
        if (context->locking && (ow_lock_wanted(context->lock) || context->to_wake))
            return false;
    }
    return false;
}

/* The pass of an application thread that will not wait: events, or an error. */
OW_INLINE int ow_poll(onward_context *context)
{
    if (OW_UNLIKELY(ow_in_callback(context)))
        return 0;
    if (OW_UNLIKELY(context->embedded))
        ow_end_embedding(context);
    int events = OW_UNLIKELY(context->helpers_only) ? 0 : ow_pass(context);
    if (OW_UNLIKELY(!onward_list_empty(&context->errors)))
        return ow_take_error(context);
    if (events)
        context->stirred = true;
    else if (OW_UNLIKELY(context->yield_when_idle | context->helpers_only))
        ow_yield_after_pass(context);
    return events;
}

#endif
