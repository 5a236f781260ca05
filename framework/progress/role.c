/* The polling role, whose states context.h draws, and what each unlock owes to those who wait: a
 * sleeper must look again, a helper may be needed, and followers may be due.
 * test/framework/progress/hand_off.pml models the hand-off, and sleep.pml the way into sleep. */
#include "progress/wait.h"

#include <sys/eventfd.h>

int ow_arm(onward_context *context, int64_t deadline)
{
    eventfd_t wakes;
    eventfd_read(context->loop.wake_fd, &wakes);
    context->countdown = 1;
    context->loop_due = true;
    bool nested = ow_dispatch_begin(context);
    int status = ow_callbacks_arm(context, &deadline);
    ow_dispatch_end(context, nested);
    /* A post that this load misses writes to wake_fd after the read above. */
    if (status != ONWARD_OK || context->posted || !onward_list_empty(&context->tasks))
        return ONWARD_AGAIN;
    ow_loop_set_alarm(&context->loop, deadline);
    return ONWARD_OK;
}

void ow_wake_sleeper(onward_context *context)
{
    if (context->role != OW_ASLEEP && context->role != OW_LOOP_ASLEEP)
        return;
    context->role = context->role == OW_ASLEEP ? OW_WOKEN : OW_LOOP_WOKEN;
    ow_loop_wake(&context->loop);
}

/* It is unblocked only after the unlock, or it would wake to find the lock taken. */
static void release_follower(onward_context *context, struct ow_waiter *waiter)
{
    onward_list_remove(&waiter->node);
    waiter->next_to_wake = context->to_wake;
    context->to_wake = waiter;
    context->waking++;
}

void ow_release_followers(onward_context *context)
{
    ONWARD_LIST_EACH (node, &context->followers) {
        struct ow_waiter *waiter = ONWARD_CONTAINER(node, struct ow_waiter, node);
        if (ow_waiter_is_due(context, waiter))
            release_follower(context, waiter);
    }
    /* A waiter that is waking will take a free role, or come through here as it leaves. */
    if (ow_role_is_free(context) && !context->waking && !onward_list_empty(&context->followers))
        release_follower(context,
                         ONWARD_CONTAINER(context->followers.next, struct ow_waiter, node));
}

void ow_release_lock(onward_context *context)
{
    if (OW_UNLIKELY(!onward_list_empty(&context->followers)))
        ow_release_followers(context);
    struct ow_waiter *waiter = context->to_wake;
    if (OW_LIKELY(!waiter)) {
        ow_lock_release(context->lock);
        return;
    }
    void (*unblock)(void *, struct onward_waiter *) = context->strategy.unblock;
    void *state = context->plan.state;
    context->to_wake = NULL;
    ow_lock_release(context->lock); /* a global lock may stay held, for another context */
    while (waiter) {
        struct onward_waiter *blocked = &waiter->blocked;
        waiter = waiter->next_to_wake; /* once unblocked, it may be gone */
        if (unblock)
            unblock(state, blocked);
        else
            onward_thread_unblock(blocked);
    }
}

void ow_unlock_attended(onward_context *context)
{
    if (!context->locking) {
        ow_wake_sleeper(context);
    } else if (context->lock->depth > 1 && context->plan.locking != ONWARD_LOCK_GLOBAL) {
        context->lock->depth--;
    } else {
        ow_wake_sleeper(context);
        ow_summon_if_needed(context);
        ow_release_lock(context);
    }
}

unsigned ow_suspend(onward_context *context)
{
    if (!context->locking)
        return 0;
    unsigned depth = context->lock->depth;
    context->lock->depth = 1;
    ow_unlock_attended(context);
    return depth;
}

void ow_resume(onward_context *context, unsigned depth)
{
    if (depth) {
        ow_lock_acquire(context->lock);
        context->lock->depth = depth;
    }
}

/* A program's own event loop */

static bool loop_holds_role(const onward_context *context)
{
    return context->role == OW_LOOP_ASLEEP || context->role == OW_LOOP_WOKEN;
}

void ow_end_loop_sleep(onward_context *context)
{
    if (loop_holds_role(context) && pthread_equal(context->loop_thread, pthread_self()))
        context->role = OW_VACANT;
}

int onward_context_arm(onward_context *context)
{
    ow_enter(context);
    if (ow_in_callback(context)) {
        ow_unlock(context);
        return ow_refuse_wait();
    }
    if (loop_holds_role(context))
        context->role = OW_VACANT;
    /* Another thread may have finished something since the program last looked; and a waiter that
     * sleeps on the descriptor must wake, which the unlock sees to, before it gives up the role. */
    bool look_again =
        (context->locking && context->events != context->events_at_arm) || ow_is_armed(context);
    context->events_at_arm = context->events;
    if (look_again || context->for_program || ow_arm(context, ONWARD_FOREVER) != ONWARD_OK) {
        ow_unlock(context);
        return ONWARD_AGAIN;
    }
    context->role = OW_LOOP_ASLEEP;
    context->poller = NULL;
    context->loop_thread = pthread_self();
    if (context->locking)
        ow_release_lock(context);
    return ONWARD_OK;
}

void onward_context_disarm(onward_context *context)
{
    ow_enter(context);
    if (loop_holds_role(context))
        context->role = OW_VACANT;
    ow_unlock(context);
}
