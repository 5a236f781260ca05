/* Passes run only inside the program's own calls. One thread needs no lock. */
#include <onward/strategy.h>

static int attach(onward_context *context, enum onward_threads threads,
                  const struct onward_placement *placement, struct onward_plan *plan)
{
    (void)context;
    (void)placement;
    plan->driver = ONWARD_DRIVER_APPLICATION;
    plan->locking = threads == ONWARD_THREAD_SINGLE ? ONWARD_LOCK_NONE : ONWARD_LOCK_CONTEXT;
    return ONWARD_OK;
}

static const struct onward_strategy strategy = {.size = sizeof strategy, .attach = attach};

ONWARD_COMPONENT(progress, default) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "progress",
    .name = "default",
    .version = PACKAGE_VERSION,
    .summary = "Progress inside the program's own calls",
    .priority = 50,
    .ops = &strategy,
};
