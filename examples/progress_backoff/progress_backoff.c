/* A strategy for machines that are shared. A wait spins only briefly, and then sleeps for as long
 * as it has been idle, so that its polls come half as often each time, down to a floor. */
#include <onward/component.h>

static int64_t spin, longest;

static int backoff_attach(onward_context *context, enum onward_threads threads,
                          const struct onward_placement *placement, struct onward_plan *plan)
{
    (void)context, (void)placement;
    *plan = (struct onward_plan){
        .locking = threads == ONWARD_THREAD_MULTIPLE ? ONWARD_LOCK_CONTEXT : ONWARD_LOCK_NONE,
        .driver = ONWARD_DRIVER_APPLICATION,
    };
    return ONWARD_OK;
}

static int64_t backoff_idle(void *state, int64_t idle)
{
    (void)state;
    if (idle <= spin)
        return ONWARD_IDLE_SPIN;
    return idle < longest ? idle : longest;
}

static int backoff_open(void)
{
    if (spin > longest)
        return onward_fail(ONWARD_ERR_PARAM, "progress_backoff_spin is above "
                                             "progress_backoff_longest; lower it");
    return ONWARD_OK;
}

static const struct onward_strategy operations = {
    .size = sizeof operations,
    .attach = backoff_attach,
    .idle = backoff_idle,
};

static const struct onward_param params[] = {
    {.name = "spin",
     .type = ONWARD_PARAM_DURATION,
     .value = &spin,
     .initial = "5us",
     .level = 4,
     .help = "How long a wait spins before its first sleep"},
    {.name = "longest",
     .type = ONWARD_PARAM_DURATION,
     .value = &longest,
     .initial = "100ms",
     .min = ONWARD_MICROSECOND,
     .level = 4,
     .help = "The longest sleep between two polls"},
    {0},
};

ONWARD_COMPONENT(progress, backoff) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "progress",
    .name = "backoff",
    .version = "1.0",
    .summary = "Waits back off, with ever longer sleeps",
    .priority = 1,
    .params = params,
    .open = backoff_open,
    .ops = &operations,
};
