/* Stands for the other ranks of a simulated job when a group is duplicated or split: all of them
 * say what this one does. It sends nothing. */
#include <onward/component.h>
#include <string.h>

static int attach(onward_group *group, struct onward_coll_module *module)
{
    (void)group;
    module->kinds = 1U << ONWARD_BROADCAST | 1U << ONWARD_ALLGATHER;
    return ONWARD_OK;
}

static bool write_plan(void *state, onward_coll_plan *plan)
{
    const struct onward_collective *call = plan->collective;
    (void)state;
    for (size_t rank = 0; call->kind == ONWARD_ALLGATHER && rank < (size_t)plan->size; rank++)
        memcpy((char *)call->out.data + rank * call->in.length, call->in.data, call->in.length);
    return true;
}

static const struct onward_coll operations = {
    .size = sizeof operations, .attach = attach, .plan = write_plan};

ONWARD_COMPONENT(coll, simulated) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "coll",
    .name = "simulated",
    .version = "1",
    .summary = "Answers for the other ranks of a simulated job",
    .priority = 100,
    .ops = &operations,
};
