/* The component, and its choice of an algorithm for each collective. A choice rests on what all
 * ranks know, so that all choose alike. */
#include "algorithms.h"

#include <stdlib.h>

enum {
    FEW_RANKS = 8,         /* up to here, a root is quickest talking to each rank itself */
    SMALL_BLOCK = 1024,    /* up to here, fewer messages are worth forwarding blocks for */
    TINY_BLOCK = 256,      /* the same when every block would be forwarded several times */
    LARGE_SHARE = 16384,   /* from this many bytes a rank, a broadcast is bound by bandwidth */
    LARGE_SUM = 16384,     /* from here, a reduction's less data is worth twice the rounds */
    LARGE_BLOCK = 4096,    /* from this much a rank, less data is worth a round for each rank */
    CACHED_SUMS = 1 << 20, /* up to here, the data of all ranks stays in one core's cache */
    ROUND_BYTES = 1 << 16, /* about what a network carries in the time that a round takes */
    DIRECT_MAX = 4 << 20,  /* beyond here, rounds do not count, and memory for sums does */
};

/* What the user asked for: 0 for auto, or else the position in the parameter's choices. */
static struct {
    int barrier, bcast, gather, scatter, allgather, alltoall;
    int reduce, allreduce, reduce_scatter, scan, exscan;
} asked;

#define ALGORITHM(collective, names, help) \
    { \
#collective "_algorithm", ONWARD_PARAM_CHOICE, &asked.collective, "auto", \
            .choices = "auto," names, 5, help \
    }

static const struct onward_param params[] = {
    ALGORITHM(barrier, "direct,dissemination,linear", "How a barrier is done"),
    ALGORITHM(bcast, "binomial,direct_blocks,linear,scatter_allgather", "How a broadcast is done"),
    ALGORITHM(gather, "binomial,linear", "How a gather is done; a gatherv is always linear"),
    ALGORITHM(scatter, "binomial,linear", "How a scatter is done; a scatterv is always linear"),
    ALGORITHM(allgather, "bruck,direct,linear,ring", "How an allgather or allgatherv is done"),
    ALGORITHM(alltoall, "bruck,linear,pairwise",
              "How an alltoall or alltoallv is done; bruck is for equal blocks, and linear is not "
              "for one in place"),
    ALGORITHM(reduce, "binomial,linear,rabenseifner", "How a reduce is done"),
    ALGORITHM(allreduce, "direct,direct_blocks,linear,rabenseifner,recursive_doubling,ring",
              "How an allreduce is done; ring is for operations that commute"),
    ALGORITHM(reduce_scatter, "direct,linear,pairwise,recursive_doubling,recursive_halving",
              "How a reduce-scatter is done; recursive_halving is for operations that commute"),
    ALGORITHM(scan, "pipeline,recursive_doubling", "How a scan is done"),
    ALGORITHM(exscan, "pipeline,recursive_doubling", "How an exclusive scan is done"),
    {0},
};

/* The algorithm that was asked for, from a list in the order of the parameter's choices; or NULL.
 */
#define ASKED(choice, ...) ((choice) ? ((algorithm *const[]){__VA_ARGS__})[(choice)-1] : NULL)

/* Where ranks take turns on the CPUs, a linear algorithm gives each one turn, and not one a round.
 */
static bool prefers_linear(const onward_coll_plan *plan)
{
    return plan->oversubscribed && plan->size > 2;
}

/* Among a few such ranks, what counts is the work of all together, and not the longest path. */
static bool prefers_least_work(const onward_coll_plan *plan)
{
    return prefers_linear(plan) && plan->size <= 2 * FEW_RANKS;
}

/* Whether a few ranks each have a host of their own. A round then costs far more than a message, so
 * each rank talks to all the others at once. */
static bool prefers_direct(const onward_coll_plan *plan)
{
    if (plan->size < 2 || plan->size > FEW_RANKS)
        return false;
    for (int rank = 1; rank < plan->size; rank++)
        for (int other = 0; other < rank; other++)
            if (onward_group_host(plan->group, rank) == onward_group_host(plan->group, other))
                return false;
    return true;
}

/* Whether it takes less than a round to send this much to each further rank. */
static bool can_repeat(const onward_coll_plan *plan, size_t length)
{
    return length * (size_t)(plan->size - 2) <= ROUND_BYTES;
}

static bool commutes(const onward_coll_plan *plan)
{
    return plan->collective->reduction->commutative;
}

/* Whether a reduction is long enough to give each rank one block to reduce. */
static bool is_long_sum(const onward_coll_plan *plan)
{
    size_t length = input_of(plan)->length;
    return length >= LARGE_SUM && (commutes(plan) || length >= LARGE_BLOCK * (size_t)plan->size);
}

/* Whether rank 0 should do all the sums, for which it holds the data of every rank. */
static bool prefers_linear_sum(const onward_coll_plan *plan)
{
    size_t length = input_of(plan)->length;
    return (prefers_linear(plan) && length < LARGE_SUM) ||
           (prefers_least_work(plan) && length <= CACHED_SUMS / (size_t)plan->size);
}

static algorithm *choose_barrier(const onward_coll_plan *plan)
{
    if (asked.barrier)
        return ASKED(asked.barrier, barrier_direct, barrier_dissemination, barrier_linear);
    if (prefers_direct(plan))
        return barrier_direct;
    return prefers_linear(plan) ? barrier_linear : barrier_dissemination;
}

static algorithm *choose_bcast(const onward_coll_plan *plan)
{
    if (asked.bcast)
        return ASKED(asked.bcast, bcast_binomial, bcast_direct_blocks, bcast_linear,
                     bcast_scatter_allgather);
    /* Only the root repeats itself, while in blocks all would send. */
    if (prefers_direct(plan))
        return can_repeat(plan, plan->collective->out.length / 4) ? bcast_linear
                                                                  : bcast_direct_blocks;
    /* With four ranks, a tree's root sends no more than it would in blocks. */
    if (plan->size > 4 && !prefers_least_work(plan) &&
        plan->collective->out.length >= LARGE_SHARE * (size_t)MIN(plan->size, 64))
        return bcast_scatter_allgather;
    return plan->size > 3 ? bcast_binomial : bcast_linear;
}

/* For a gather or scatter, in which the root has `all` and any other rank has `one`. */
static bool prefers_tree(const onward_coll_plan *plan, const struct onward_buffer *one,
                         const struct onward_buffer *all)
{
    return plan->size > FEW_RANKS &&
           (plan->rank == plan->collective->root ? all->length <= SMALL_BLOCK * (size_t)plan->size
                                                 : one->length <= SMALL_BLOCK);
}

static algorithm *choose_gather(const onward_coll_plan *plan)
{
    if (asked.gather)
        return ASKED(asked.gather, gather_binomial, gather_linear);
    return prefers_tree(plan, &plan->collective->in, &plan->collective->out) ? gather_binomial
                                                                             : gather_linear;
}

static algorithm *choose_scatter(const onward_coll_plan *plan)
{
    if (asked.scatter)
        return ASKED(asked.scatter, scatter_binomial, scatter_linear);
    return prefers_tree(plan, &plan->collective->out, &plan->collective->in) ? scatter_binomial
                                                                             : scatter_linear;
}

static algorithm *choose_allgather(const onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    if (asked.allgather)
        return ASKED(asked.allgather, allgather_bruck, allgather_direct, allgather_linear,
                     allgather_ring);
    if (prefers_direct(plan))
        return allgather_direct;
    return prefers_linear(plan) && collective->kind == ONWARD_ALLGATHER &&
                   collective->out.length <= SMALL_BLOCK * (size_t)plan->size
               ? allgather_linear
               : allgather_bruck;
}

static algorithm *choose_alltoall(const onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    bool equal = collective->kind == ONWARD_ALLTOALL;
    algorithm *wanted = ASKED(asked.alltoall, equal ? alltoall_bruck : NULL,
                              collective->in_place ? NULL : alltoall_linear, alltoall_pairwise);
    if (wanted)
        return wanted;
    /* Exchanging directly takes one round for a few ranks, but in place one for each peer. */
    int few = collective->in_place ? 3 : 2 * FEW_RANKS;
    if (equal && plan->size > few && collective->out.length <= TINY_BLOCK * (size_t)plan->size)
        return alltoall_bruck;
    return collective->in_place ? alltoall_pairwise : alltoall_linear;
}

static algorithm *choose_reduce(const onward_coll_plan *plan)
{
    if (asked.reduce)
        return ASKED(asked.reduce, reduce_binomial, reduce_linear, reduce_rabenseifner);
    if (plan->size > 2 && can_repeat(plan, input_of(plan)->length) && prefers_direct(plan))
        return reduce_linear;
    /* By blocks a root takes in twice the data, as it does from a tree of four ranks. */
    return plan->size > 4 && !prefers_least_work(plan) && is_long_sum(plan) ? reduce_rabenseifner
                                                                            : reduce_binomial;
}

static algorithm *choose_allreduce(const onward_coll_plan *plan)
{
    algorithm *wanted = ASKED(asked.allreduce, allreduce_direct, allreduce_direct_blocks,
                              allreduce_linear, allreduce_rabenseifner,
                              allreduce_recursive_doubling, commutes(plan) ? allreduce_ring : NULL);
    if (wanted)
        return wanted;
    size_t length = input_of(plan)->length;
    if (length <= DIRECT_MAX && prefers_direct(plan))
        return can_repeat(plan, length) ? allreduce_direct : allreduce_direct_blocks;
    if (prefers_linear_sum(plan))
        return allreduce_linear;
    return is_long_sum(plan) ? allreduce_rabenseifner : allreduce_recursive_doubling;
}

static algorithm *choose_reduce_scatter(const onward_coll_plan *plan)
{
    algorithm *halving = commutes(plan) ? reduce_scatter_recursive_halving : NULL;
    algorithm *wanted = ASKED(asked.reduce_scatter, reduce_scatter_direct, reduce_scatter_linear,
                              reduce_scatter_pairwise, reduce_scatter_recursive_doubling, halving);
    if (wanted)
        return wanted;
    if (input_of(plan)->length <= DIRECT_MAX && prefers_direct(plan))
        return reduce_scatter_direct;
    if (prefers_linear(plan) && input_of(plan)->length < LARGE_SUM)
        return reduce_scatter_linear;
    if (halving)
        return halving;
    return is_long_sum(plan) ? reduce_scatter_pairwise : reduce_scatter_recursive_doubling;
}

static algorithm *choose_scan(const onward_coll_plan *plan)
{
    int choice = plan->collective->kind == ONWARD_SCAN ? asked.scan : asked.exscan;
    if (choice)
        return ASKED(choice, scan_pipeline, scan_recursive_doubling);
    /* A pipeline needs enough segments to fill it. */
    return prefers_least_work(plan) ||
                   input_of(plan)->length >= SCAN_SEGMENT / 2 * (size_t)plan->size
               ? scan_pipeline
               : scan_recursive_doubling;
}

static algorithm *choose(const onward_coll_plan *plan)
{
    switch (plan->collective->kind) {
    case ONWARD_BARRIER:
        return choose_barrier(plan);
    case ONWARD_BROADCAST:
        return choose_bcast(plan);
    case ONWARD_GATHER:
        return choose_gather(plan);
    case ONWARD_GATHERV:
        return gather_linear;
    case ONWARD_SCATTER:
        return choose_scatter(plan);
    case ONWARD_SCATTERV:
        return scatter_linear;
    case ONWARD_ALLGATHER:
    case ONWARD_ALLGATHERV:
        return choose_allgather(plan);
    case ONWARD_ALLTOALL:
    case ONWARD_ALLTOALLV:
        return choose_alltoall(plan);
    case ONWARD_REDUCE:
        return choose_reduce(plan);
    case ONWARD_ALLREDUCE:
        return choose_allreduce(plan);
    case ONWARD_REDUCE_SCATTER:
        return choose_reduce_scatter(plan);
    case ONWARD_SCAN:
    case ONWARD_EXSCAN:
        return choose_scan(plan);
    default:
        return neighbours_linear;
    }
}

/* Only an inter-group has a state: its own side, as a group. */
static int attach(onward_group *group, struct onward_coll_module *module)
{
    module->kinds = (1U << ONWARD_COLLECTIVE_KINDS) - 1;
    module->across = true;
    if (onward_group_remote_size(group) == 0)
        return ONWARD_OK;
    int size = onward_group_size(group), *ranks = malloc((size_t)size * sizeof *ranks);
    if (!ranks)
        return onward_fail_errno("cannot list the ranks of a side");
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    onward_group *side = NULL;
    int status = onward_coll_subgroup(group, size, ranks, &side);
    module->state = side;
    free(ranks);
    return status;
}

static void detach(void *side)
{
    onward_group_free(side);
}

static bool write_plan(void *side, onward_coll_plan *plan)
{
    if (side)
        inter_plan(plan, side);
    else
        choose(plan)(plan);
    return true;
}

static const struct onward_coll operations = {
    .size = sizeof operations, .attach = attach, .plan = write_plan, .detach = detach};

ONWARD_COMPONENT(coll, basic) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "coll",
    .name = "basic",
    .version = PACKAGE_VERSION,
    .summary = "The classic algorithms, on messages",
    .priority = 10,
    .params = params,
    .ops = &operations,
};
