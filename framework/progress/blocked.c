#include "progress/blocked.h"

#include "progress/event.h"

#include <onward/hang.h>

void onward_callback_vouch(onward_callback *callback,
                           bool (*is_stalled)(void *argument, struct onward_stall *stall))
{
    ow_enter(callback->context);
    callback->is_stalled = is_stalled;
    ow_unlock_unchanged(callback->context);
}

static onward_callback *callback_at(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, onward_callback, node);
}

/* Returns whether all are stalled. */
static bool visit_vouched(onward_context *context,
                          void (*visit)(const struct onward_stall *stall, void *argument),
                          void *argument)
{
    bool all = true;
    for (int tier = ONWARD_TIER_HIGH; tier <= ONWARD_TIER_LOW; tier++) {
        ONWARD_LIST_EACH (node, &context->tiers[tier]) {
            const onward_callback *callback = callback_at(node);
            struct onward_stall stall = {0};
            if (!callback->is_stalled)
                continue;
            all &= callback->is_stalled(callback->spec.argument, &stall);
            visit(&stall, argument);
        }
    }
    return all;
}

void ow_each_stall(onward_context *context,
                   void (*visit)(const struct onward_stall *stall, void *argument), void *argument)
{
    visit_vouched(context, visit, argument);
}

static void add_steps(const struct onward_stall *stall, void *sum)
{
    *(uint64_t *)sum += stall->steps;
}

bool ow_context_is_blocked(onward_context *context, uint64_t *steps)
{
    ONWARD_LIST_EACH (node, &context->waiters)
        if (ow_waiter_at(node)->timed || ow_waiter_is_due(context, ow_waiter_at(node)))
            return false;
    *steps = 0;
    return !onward_list_empty(&context->waiters) && onward_list_empty(&context->tasks) &&
           onward_list_empty(&context->program_tasks) && !context->program_tasks_running &&
           !context->posted && visit_vouched(context, add_steps, steps);
}

/* What is passive and the library's serves a transport or the launcher. A program's may do
 * anything, whatever its flags. */
static const char *doubt_of_events(onward_context *context)
{
    onward_event_fn *cleared = NULL; /* each connection has a watch, with the same function */
    ONWARD_LIST_EACH (node, &context->loop.all) {
        const onward_event *event = ONWARD_CONTAINER(node, onward_event, node);
        if (!event->served)
            continue;
        if (!(event->flags & ONWARD_PASSIVE) ||
            (event->function != cleared && !ow_is_library_code((uintptr_t)event->function)))
            return event->fd < 0 ? "has set a timer" : "watches a descriptor";
        cleared = event->function;
    }
    return NULL;
}

const char *ow_context_doubt(onward_context *context)
{
    if (context->strategy.block || context->strategy.yield)
        return "has a strategy that may run other tasks";
    if (onward_async_count() > context->helped)
        return "has another context that a helper drives";
    for (int tier = ONWARD_TIER_HIGH; tier <= ONWARD_TIER_LOW; tier++) {
        ONWARD_LIST_EACH (node, &context->tiers[tier]) {
            const onward_callback *callback = callback_at(node);
            if (!callback->is_stalled &&
                !(callback->spec.passive && ow_is_library_code((uintptr_t)callback->spec.poll)))
                return "has a poll function";
        }
    }
    return doubt_of_events(context);
}

bool ow_find_call_sites(onward_context *context)
{
    bool all = true;
    ONWARD_LIST_EACH (node, &context->waiters) {
        struct ow_waiter *waiter = ow_waiter_at(node);
        waiter->site_wanted = !waiter->site;
        all &= !waiter->site_wanted;
    }
    return all;
}
