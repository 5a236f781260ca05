/* Whether a context is blocked, for the search for deadlocks. All but the first are for the
 * function of a timer. */
#ifndef OW_BLOCKED_H
#define OW_BLOCKED_H

#include "progress/wait.h"

struct onward_stall;

/* The next wait that is not brief sets the timer, once. */
static inline void ow_set_at_next_wait(onward_context *context, onward_event *timer, int64_t delay)
{
    context->wait_timer = timer;
    context->wait_timer_delay = delay;
}

/* The waits that are not brief, oldest first. */
static inline struct onward_list *ow_waiters(onward_context *context)
{
    return &context->waiters;
}

static inline struct ow_waiter *ow_waiter_at(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct ow_waiter, among_all);
}

/* It grows when such a wait begins or ends, or a request completes. */
static inline uint64_t ow_context_activity(const onward_context *context)
{
    return context->wait_changes + context->completions;
}

/* Whether there are waiters, none of them timed or due, and no task or vouched callback could get
 * on. *steps is the sum of those callbacks' steps. */
bool ow_context_is_blocked(onward_context *context, uint64_t *steps);
void ow_each_stall(onward_context *context,
                   void (*visit)(const struct onward_stall *stall, void *argument), void *argument);

/* NULL, or static words for what could end a wait of a blocked context, other than a thread or a
 * transport. */
const char *ow_context_doubt(onward_context *context);

/* Has each waiter fill in its `site`, which takes its own thread. Returns whether all have. */
bool ow_find_call_sites(onward_context *context);

#endif
