/* A strategy for programs made of fibers: a blocking call blocks only its own fiber, and the thread
 * runs the others meanwhile. Threads without fibers wait as usual. */
#include "fiber.h"

#include <onward/component.h>

static int attach(onward_context *context, enum onward_threads threads,
                  const struct onward_placement *placement, struct onward_plan *plan)
{
    (void)threads, (void)placement;
    *plan = (struct onward_plan){
        .locking = ONWARD_LOCK_CONTEXT, .driver = ONWARD_DRIVER_APPLICATION, .state = context};
    onward_context_set_yield(context, true); /* a fiber that polls lets the others run too */
    return ONWARD_OK;
}

static void yield(void *context)
{
    if (!fiber_self() || !fiber_yield())
        onward_thread_yield(context);
}

/* A follower's `owner` is the fiber that sleeps for it, or the waiter itself once unblock() has
 * begun. Both use sequentially consistent operations on it, so one of them sees the other. */
static bool change_owner(struct onward_waiter *waiter, void *from, void *to)
{
    return __atomic_compare_exchange_n(&waiter->owner, &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

static bool block(void *context, struct onward_waiter *waiter)
{
    (void)context;
    struct fiber *self = fiber_self();
    if (self && change_owner(waiter, NULL, self)) {
        fiber_sleep(waiter->fd, waiter->deadline);
        if (change_owner(waiter, self, NULL))
            return false;
    }
    /* A fiber gets here only when unblock() has begun, and waits just for its last step. */
    return onward_thread_block(waiter);
}

static void unblock(void *context, struct onward_waiter *waiter)
{
    (void)context;
    struct fiber *sleeper = __atomic_exchange_n(&waiter->owner, waiter, __ATOMIC_SEQ_CST);
    if (sleeper)
        fiber_wake(sleeper);
    onward_thread_unblock(waiter);
}

static int spawn(void *context, void (*function)(void *argument), void *argument)
{
    (void)context;
    return fiber_spawn(function, argument) ? ONWARD_OK : onward_fail_errno("cannot start a fiber");
}

static const struct onward_strategy operations = {
    .size = sizeof operations,
    .attach = attach,
    .yield = yield,
    .block = block,
    .unblock = unblock,
    .spawn = spawn,
};

ONWARD_COMPONENT(progress, fiber) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "progress",
    .name = "fiber",
    .version = "1.0",
    .summary = "A wait blocks only its own fiber",
    .priority = 1,
    .ops = &operations,
};
