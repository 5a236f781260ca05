/* A coll component that takes the broadcast, and leaves the rest to the others. The data flows
 * round the ring from the root in segments, so for long data every link is busy at once.
 *
 *     make install
 *     onward-check coll ring
 *     onward-run -n 4 --mca coll ring --mca coll_base_verbose 1 ./program
 */
#include <onward/component.h>

static int64_t segment;

static const struct onward_param params[] = {
    {"segment", ONWARD_PARAM_SIZE, &segment, "64k", .min = 1, .level = 4,
     .help = "How much of a broadcast a rank passes on at a time"},
    {0},
};

/* Runs on each group's first collective. Every rank must give the same answer. */
static int attach(onward_group *group, struct onward_coll_module *module)
{
    if (onward_group_size(group) < 3)
        return ONWARD_ERR_UNSUPPORTED;
    module->kinds = 1U << ONWARD_BROADCAST;
    return ONWARD_OK;
}

/* Writes down what this rank will do. The framework runs that in the blocking, non-blocking and
 * persistent forms, and sees to layouts and to failures. */
static bool write_plan(void *state, onward_coll_plan *plan)
{
    (void)state;
    int root = plan->collective->root;
    int previous = (plan->rank + plan->size - 1) % plan->size, next = (plan->rank + 1) % plan->size;
    size_t length = plan->collective->out.length, step = (size_t)segment;
    for (size_t at = 0; at < length; at += step) {
        struct onward_position data = onward_after(onward_position_of(&plan->collective->out), at);
        size_t part = length - at < step ? length - at : step;
        /* A round is the last segment on its way out, and this one on its way in. */
        if (plan->rank != root)
            onward_coll_receive(plan, previous, data, part);
        onward_coll_wait(plan);
        if (next != root)
            onward_coll_send(plan, next, data, part);
    }
    return true;
}

static const struct onward_coll operations = {
    .size = sizeof operations, .attach = attach, .plan = write_plan};

ONWARD_COMPONENT(coll, ring) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "coll",
    .name = "ring",
    .version = "1.0",
    .summary = "A pipelined broadcast round the ring",
    .priority = 20,
    .params = params,
    .ops = &operations,
};
