/* The collectives with a block for each rank. With n lanes, lane k carries the blocks of the ranks
 * whose index is k, k + n, k + 2n and so on. A chain puts the blocks in the order in which they
 * travel, so that none is copied just to move it. */
#include "coll_hier.h"

/* The ranks by lane, then by host, then by index; NULL for their own order. */
static const int *order_by_lane(onward_coll_plan *plan, const struct map *map, int lanes)
{
    if (lanes == 1)
        return map->ranks;
    int *order = scratch_list(plan, plan->size, sizeof *order), *next = order;
    for (int lane = 0; order && lane < lanes; lane++)
        for (int host = 0; host < map->hosts; host++)
            for (int index = lane; index < ranks_on(map, host); index += lanes)
                *next++ = rank_at(map, host, index);
    return order;
}

/* All blocks as one stream, in that order. */
struct cargo {
    struct spread spread;
    struct onward_position all;
    size_t *parts; /* for a rank that carries: the length of each host's part of its share */
};

static struct cargo load(onward_coll_plan *plan, const struct map *map,
                         const struct onward_coll_blocks *blocks)
{
    size_t total = blocks->list ? 0 : blocks->each * (size_t)plan->size;
    for (int rank = 0; blocks->list && rank < plan->size; rank++)
        total += blocks->list[rank].length;
    struct spread spread = spread_begin(plan, map, total, 0);
    int lanes = spread.count;
    size_t *parts = map->own.index < lanes ? scratch_list(plan, map->hosts, sizeof *parts) : NULL;
    for (int host = 0; (parts || spread.lengths) && host < map->hosts; host++) {
        for (int index = 0; index < ranks_on(map, host); index++) {
            size_t length = onward_block_length(blocks, rank_at(map, host, index));
            if (spread.lengths)
                spread.lengths[index % lanes] += length;
            if (parts && index % lanes == map->own.index)
                parts[host] += length;
        }
    }
    spread_finish(&spread);
    return (struct cargo){
        spread, onward_coll_chain(plan, blocks, order_by_lane(plan, map, lanes), plan->size, NULL),
        parts};
}

/* The rank that carries this one's block. */
static int carrier_of(const struct spread *spread)
{
    return rank_at(spread->map, spread->map->own.host, spread->map->own.index % spread->count);
}

void hier_allgather(onward_coll_plan *plan, const struct map *map)
{
    const struct onward_collective *collective = plan->collective;
    struct onward_coll_blocks out =
        onward_blocks_of(collective->outs, &collective->out, plan->size);
    struct cargo cargo = load(plan, map, &out);
    struct onward_position own_block = onward_block_at(&out, plan->rank);
    struct onward_position in =
        collective->in_place ? own_block : onward_position_of(&collective->in);
    if (cargo.parts) {
        int lanes = cargo.spread.count, host = map->own.host;
        for (int index = map->own.index + lanes; index < ranks_on(map, host); index += lanes) {
            int rank = rank_at(map, host, index);
            onward_coll_receive(plan, rank, onward_block_at(&out, rank),
                                onward_block_length(&out, rank));
        }
        onward_coll_copy(plan, in, own_block, onward_block_length(&out, plan->rank));
        onward_coll_wait(plan);
        nest_allgather(plan, map->lane, onward_after(cargo.all, cargo.spread.start), cargo.parts);
    } else {
        onward_coll_send(plan, carrier_of(&cargo.spread), in,
                         onward_block_length(&out, plan->rank));
        onward_coll_wait(plan);
    }
    /* What one rank gives to all needs no special order. */
    gather_from_lanes(plan, &cargo.spread,
                      cargo.spread.count == 1 && !out.list ? out.all : cargo.all);
}

static struct onward_coll_blocks blocks_to_scatter(onward_coll_plan *plan)
{
    const size_t *lengths = plan->collective->lengths;
    struct onward_buffer *list = lengths ? scratch_list(plan, plan->size, sizeof *list) : NULL;
    struct onward_position at = onward_position_of(input_of(plan));
    for (int rank = 0; list && rank < plan->size; at = onward_after(at, lengths[rank++]))
        list[rank] = onward_buffer_at(at, lengths[rank]);
    return onward_blocks_of(list, input_of(plan), plan->size);
}

/* An allgather, backwards. */
void hier_reduce_scatter(onward_coll_plan *plan, const struct map *map)
{
    struct onward_coll_blocks in = blocks_to_scatter(plan);
    struct cargo cargo = load(plan, map, &in);
    struct onward_position out = onward_position_of(&plan->collective->out);
    struct onward_position share = onward_coll_scratch(plan, cargo.spread.length);
    reduce_into_lanes(plan, &cargo.spread, plan->collective->reduction, cargo.all, share);
    if (!cargo.parts) {
        onward_coll_receive(plan, carrier_of(&cargo.spread), out,
                            onward_block_length(&in, plan->rank));
        return;
    }
    int host = map->own.host;
    struct onward_position sums = onward_coll_scratch(plan, cargo.parts[host]);
    nest_reduce_scatter(plan, map->lane, share, cargo.parts, sums);
    for (int index = map->own.index; index < ranks_on(map, host); index += cargo.spread.count) {
        int rank = rank_at(map, host, index);
        size_t length = onward_block_length(&in, rank);
        if (rank == plan->rank)
            onward_coll_copy(plan, sums, out, length);
        else
            onward_coll_send(plan, rank, sums, length);
        sums = onward_after(sums, length);
    }
}

static struct onward_buffer chain_of(onward_coll_plan *plan, const struct onward_buffer *all,
                                     const int *order)
{
    struct onward_coll_blocks blocks = onward_blocks_of(NULL, all, plan->size);
    return onward_buffer_at(onward_coll_chain(plan, &blocks, order, plan->size, NULL), all->length);
}

static struct onward_buffer scratch_buffer(onward_coll_plan *plan, size_t length)
{
    return onward_buffer_at(onward_coll_scratch(plan, length), length);
}

/* In a gather or scatter, one rank of each host carries its blocks from or to the root. */
struct funnel {
    struct place root;
    struct onward_buffer own, host; /* the blocks of this rank, and of its host if it carries */
    struct onward_position all;     /* the root's, host by host */
};

/* The root's own index, where the host has that. */
static int carrier_on(const struct map *map, const struct funnel *funnel, int host)
{
    return funnel->root.index < ranks_on(map, host) ? funnel->root.index : 0;
}

static struct funnel funnel_of(onward_coll_plan *plan, const struct map *map,
                               const struct onward_buffer *own, const struct onward_buffer *all)
{
    struct funnel funnel = {place_of(map, plan->collective->root), .own = *own};
    if (plan->rank == plan->collective->root) {
        struct onward_coll_blocks blocks = onward_blocks_of(NULL, all, plan->size);
        funnel.all = onward_coll_chain(plan, &blocks, map->ranks, plan->size, NULL);
        if (plan->collective->in_place && plan->collective->kind == ONWARD_GATHER)
            funnel.own = onward_buffer_at(onward_block_at(&blocks, plan->rank), blocks.each);
        else if (plan->collective->in_place)
            funnel.own = scratch_buffer(plan, blocks.each);
        funnel.own.length = blocks.each;
    }
    if (map->own.index == carrier_on(map, &funnel, map->own.host))
        funnel.host =
            scratch_buffer(plan, funnel.own.length * (size_t)ranks_on(map, map->own.host));
    return funnel;
}

/* A round of the plan's kind in `group`, between each rank's `one` and the root's `all`. */
static void nest_funnel(onward_coll_plan *plan, onward_group *group, int root,
                        const struct onward_buffer *one, const struct onward_buffer *all)
{
    bool gathers = plan->collective->kind == ONWARD_GATHER;
    onward_coll_nest(plan, group,
                     &(struct onward_collective){plan->collective->kind, root,
                                                 .in = gathers ? *one : *all,
                                                 .out = gathers ? *all : *one});
    onward_coll_wait(plan);
}

/* Between the carriers and the root: along its lane if the hosts are alike, and else directly. */
static void cross(onward_coll_plan *plan, const struct map *map, const struct funnel *funnel)
{
    if (map->own.index != carrier_on(map, funnel, map->own.host))
        return;
    if (hosts_are_alike(map)) {
        struct onward_buffer all =
            onward_buffer_at(funnel->all, funnel->own.length * (size_t)plan->size);
        nest_funnel(plan, map->lane, funnel->root.host, &funnel->host, &all);
        return;
    }
    bool gathers = plan->collective->kind == ONWARD_GATHER;
    int root = plan->collective->root;
    struct onward_position mine = onward_position_at(funnel->host.data);
    if (plan->rank != root)
        (gathers ? onward_coll_send : onward_coll_receive)(plan, root, mine, funnel->host.length);
    struct onward_position part = funnel->all;
    for (int host = 0; plan->rank == root && host < map->hosts; host++) {
        size_t length = funnel->own.length * (size_t)ranks_on(map, host);
        if (host == map->own.host)
            onward_coll_copy(plan, gathers ? mine : part, gathers ? part : mine, length);
        else
            (gathers ? onward_coll_receive : onward_coll_send)(
                plan, rank_at(map, host, carrier_on(map, funnel, host)), part, length);
        part = onward_after(part, length);
    }
    onward_coll_wait(plan);
}

void hier_gather(onward_coll_plan *plan, const struct map *map)
{
    struct funnel funnel = funnel_of(plan, map, &plan->collective->in, &plan->collective->out);
    nest_funnel(plan, map->before, carrier_on(map, &funnel, map->own.host), &funnel.own,
                &funnel.host);
    cross(plan, map, &funnel);
}

void hier_scatter(onward_coll_plan *plan, const struct map *map)
{
    struct funnel funnel = funnel_of(plan, map, &plan->collective->out, &plan->collective->in);
    cross(plan, map, &funnel);
    nest_funnel(plan, map->after, carrier_on(map, &funnel, map->own.host), &funnel.own,
                &funnel.host);
}

/* Each block goes to the lane of its receiver, and then along that. */
void hier_alltoall(onward_coll_plan *plan, const struct map *map)
{
    const struct onward_buffer *out = &plan->collective->out;
    struct onward_buffer sorted = scratch_buffer(plan, out->length);
    onward_coll_nest(plan, map->before,
                     &(struct onward_collective){
                         ONWARD_ALLTOALL,
                         .in = chain_of(plan, input_of(plan), order_by_lane(plan, map, map->lanes)),
                         .out = sorted});
    onward_coll_wait(plan);
    /* They came by the index of their sender, and leave by the host of their receiver. */
    int *transposed = scratch_list(plan, plan->size, sizeof *transposed);
    for (int slot = 0; transposed && slot < plan->size; slot++)
        transposed[slot] = slot % map->lanes * map->hosts + slot / map->lanes;
    onward_coll_nest(plan, map->lane,
                     &(struct onward_collective){ONWARD_ALLTOALL,
                                                 .in = chain_of(plan, &sorted, transposed),
                                                 .out = chain_of(plan, out, map->ranks)});
}
