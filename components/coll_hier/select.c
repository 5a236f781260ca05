/* The component, and which collectives it takes. */
#include "coll_hier.h"

struct hier_params hier_params;

/* With more, a tree of ranks is quicker than a root that talks to each host. */
enum { DIRECT_HOSTS_MAX = 32 };

static const struct kind {
    composition *write;
    bool bundles; /* each block would cross once anyway, so it only saves messages */
} kinds[ONWARD_COLLECTIVE_KINDS] = {
    [ONWARD_BARRIER] = {hier_barrier},
    [ONWARD_BROADCAST] = {hier_bcast},
    [ONWARD_REDUCE] = {hier_reduce},
    [ONWARD_ALLREDUCE] = {hier_allreduce},
    [ONWARD_ALLGATHER] = {hier_allgather},
    [ONWARD_ALLGATHERV] = {hier_allgather},
    [ONWARD_REDUCE_SCATTER] = {hier_reduce_scatter},
    [ONWARD_GATHER] = {hier_gather, true},
    [ONWARD_SCATTER] = {hier_scatter, true},
    [ONWARD_ALLTOALL] = {hier_alltoall, true},
};

static int attach(onward_group *group, struct onward_coll_module *module)
{
    struct map *map;
    int status = map_create(group, &map);
    if (status != ONWARD_OK)
        return status;
    for (enum onward_collective_kind kind = 0; kind < ONWARD_COLLECTIVE_KINDS; kind++)
        if (kinds[kind].write)
            module->kinds |= 1U << kind;
    if (!hosts_are_alike(map))
        module->kinds &= ~(1U << ONWARD_ALLTOALL);
    if (!hosts_are_alike(map) && map->hosts > DIRECT_HOSTS_MAX)
        module->kinds &= ~(1U << ONWARD_GATHER | 1U << ONWARD_SCATTER);
    module->state = map;
    return ONWARD_OK;
}

static void detach(void *map)
{
    map_destroy(map);
}

/* Of a gather, scatter or alltoall. */
static size_t block_length(const onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    bool scatters = collective->kind == ONWARD_SCATTER;
    if (collective->kind == ONWARD_ALLTOALL || plan->rank == collective->root)
        return (scatters ? collective->in : collective->out).length / (size_t)plan->size;
    return (scatters ? collective->out : collective->in).length;
}

static bool write_plan(void *state, onward_coll_plan *plan)
{
    const struct map *map = state;
    const struct onward_collective *collective = plan->collective;
    const struct kind *kind = &kinds[collective->kind];
    /* Summing host by host keeps the order of ranks only if those of a host are consecutive. */
    if (collective->kind >= ONWARD_REDUCE && !collective->reduction->commutative && map->ranks)
        return false;
    if (kind->bundles && block_length(plan) > (size_t)hier_params.block_limit)
        return false;
    kind->write(plan, map);
    return true;
}

static const struct onward_param params[] = {
    {"lane_work", ONWARD_PARAM_SIZE, &hier_params.lane_work, "1MiB", .min = 64, .level = 5,
     .help =
         "For each so many bytes that a host copies or sums, one more of its ranks takes a share"},
    {"block_limit", ONWARD_PARAM_SIZE, &hier_params.block_limit, "2KiB", .level = 5,
     .help = "A longer block of a gather, scatter or alltoall goes straight to its rank"},
    {0},
};

static const struct onward_coll ops = {
    .size = sizeof ops, .attach = attach, .plan = write_plan, .detach = detach};

ONWARD_COMPONENT(coll, hier) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "coll",
    .name = "hier",
    .version = PACKAGE_VERSION,
    .summary = "Collectives across hosts, with a step within each and one between them",
    .priority = 30,
    .params = params,
    .ops = &ops,
};
