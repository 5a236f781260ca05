/* One pass, inlined where the library polls; and what the progress layer's files share. */
#ifndef OW_PASS_H
#define OW_PASS_H

#include "progress/context.h"

struct onward_stall;

struct onward_callback {
    struct onward_list node; /* in its tier, or among the inactive */
    uint64_t since;          /* the pass in which it was activated */
    struct onward_callback_spec spec;
    onward_context *context;
    bool active;
    bool (*is_stalled)(void *argument, struct onward_stall *stall); /* if it is vouched for */
};

/* callback.c */
void ow_callback_release(onward_callback *callback);
void ow_callbacks_destroy(onward_context *context);
/* ONWARD_AGAIN, or ONWARD_OK with *deadline lowered to the end of the longest safe sleep. */
int ow_callbacks_arm(onward_context *context, int64_t *deadline);

/* context.c */
/* Whether this thread is inside a callback of any context. Unlocked. */
bool ow_in_any_callback(void);

/* loop.c */
int ow_loop_init(struct ow_loop *loop);
void ow_loop_destroy(struct ow_loop *loop);
int ow_loop_run(onward_context *context);
bool ow_loop_ticked(struct ow_loop *loop);
void ow_loop_set_alarm(struct ow_loop *loop, int64_t deadline);
void ow_loop_wake(struct ow_loop *loop);

/* Whether the program has asked that an idle onward_progress() block. */
static inline bool ow_loop_blocks(const struct ow_loop *loop)
{
    return loop->flags && !(loop->flags & ONWARD_LOOP_NONBLOCK);
}

/* pass.c */
int ow_pass_rest(onward_context *context, int events);
/* Ends a poll that has left tasks or errors for the program: returns events, or an error. */
int ow_poll_rest(onward_context *context, int events);

/* post.c. Each returns how many it ran. */
int ow_run_posted(onward_context *context);
int ow_run_program_tasks(onward_context *context, bool keep_lock);

/* role.c */
/* Arms every source and looks once more. Unless it returns ONWARD_AGAIN, the context's descriptor
 * will be readable when there is work, or at the deadline. */
int ow_arm(onward_context *context, int64_t deadline);
/* Has a sleeper look again. */
void ow_wake_sleeper(onward_context *context);
/* Marks for waking the followers whose wait is over, and one more if the role is vacant. */
void ow_release_followers(onward_context *context);
/* Does that, unlocks, and unblocks them. */
void ow_release_lock(onward_context *context);
/* Takes the role from the program's loop, if that is on this thread. */
void ow_end_loop_sleep(onward_context *context);

/* thread.c */
/* onward_thread_yield(), for a caller that knows the time, and wants the time after it. */
int64_t ow_thread_yield(onward_context *context, int64_t now);

/* wait.c */
void ow_yield_after_pass(onward_context *context);

/* helper.c */
void ow_set_helped(onward_context *context, bool helped);
void ow_summon_if_needed(onward_context *context);

OW_INLINE uint64_t ow_passes(const onward_context *context)
{
    return atomic_load_explicit(&context->passes, memory_order_relaxed);
}

OW_INLINE bool ow_gate_is_shut(struct onward_list *node)
{
    const struct onward_gate *gate = ONWARD_CONTAINER(node, onward_callback, node)->spec.gate;
    return __atomic_load_n(gate->word, __ATOMIC_RELAXED) == gate->shut;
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
        if (OW_UNLIKELY(callback->since == ow_passes(context)))
            break;
        context->cursor = node->next;
        if (ow_gate_is_shut(node))
            continue;
        context->running = callback;
        OW_CALL_OUT(events +=
                    ow_events(context, callback->spec.poll(callback, callback->spec.argument)));
        if (OW_UNLIKELY(!context->running))
            ow_callback_release(callback); /* it removed itself */
    }
    context->running = NULL;
    return events;
}

/* Not from a callback. Returns the number of events; errors are kept in the context. */
OW_INLINE int ow_pass(onward_context *context, bool sending)
{
    atomic_store_explicit(&context->passes, ow_passes(context) + 1, memory_order_relaxed);
    uintptr_t self = ow_this_thread();
    atomic_store_explicit(&context->driver, self, memory_order_relaxed);
    context->sending = sending;
    atomic_store_explicit(&context->lock->dispatcher, self, memory_order_relaxed);
    int events = ow_run_tier(context, &context->tiers[ONWARD_TIER_HIGH]);
    if (OW_UNLIKELY(--context->countdown == 0 || context->loop_always || context->loop_due ||
                    atomic_load_explicit(&context->posted, memory_order_relaxed)))
        events = ow_pass_rest(context, events);
    ow_dispatch_end(context, false);
    if (OW_UNLIKELY(!onward_list_empty(&context->tasks))) {
        ow_run_tasks(context);
        events++;
    }
    context->events += (unsigned)events;
    return events;
}

/* Counts a pass as run, with no call, if it would find and do nothing. Only for a context that
 * ow_is_unshared(). */
OW_INLINE bool ow_skip_pass(onward_context *context)
{
    if (context->loop_due || context->yield_when_idle || context->loop_always ||
        context->countdown == 1 ||
        OW_UNLIKELY(atomic_load_explicit(&context->own_lock.dispatcher, memory_order_relaxed)) ||
        OW_UNLIKELY(atomic_load_explicit(&context->posted, memory_order_relaxed)) ||
        OW_UNLIKELY(context->for_program) || OW_UNLIKELY(!ow_high_tier_is_shut(context)))
        return false;
    context->countdown--;
    return true;
}

/* The pass of a program's thread that will not wait: events, or an error. */
OW_INLINE int ow_poll(onward_context *context, bool sending)
{
    if (OW_UNLIKELY(ow_in_callback(context)))
        return 0;
    if (OW_UNLIKELY(ow_is_armed(context)))
        ow_end_loop_sleep(context);
    int events = OW_UNLIKELY(context->helpers_only) ? 0 : ow_pass(context, sending);
    if (OW_UNLIKELY(context->for_program))
        return ow_poll_rest(context, events);
    if (!events && OW_UNLIKELY(context->yield_when_idle | context->helpers_only))
        ow_yield_after_pass(context);
    return events;
}

#endif
