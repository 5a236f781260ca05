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
    struct spread spread = spread_begin(plan, map, total, total / (size_t)map->hosts, 0);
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

/* The buffers of a gather or scatter, which takes the lane of its root. */
struct funnel {
    struct place root;
    bool carries;
    struct onward_buffer own, host,
        all; /* the blocks of this rank, of its host, and of all hosts */
};

static struct funnel funnel_of(onward_coll_plan *plan, const struct map *map,
                               const struct onward_buffer *own, const struct onward_buffer *all)
{
    struct funnel funnel = {place_of(map, plan->collective->root), .own = *own};
    if (plan->rank == plan->collective->root) {
        funnel.all = chain_of(plan, all, map->ranks);
        struct onward_coll_blocks blocks = onward_blocks_of(NULL, all, plan->size);
        if (plan->collective->in_place && plan->collective->kind == ONWARD_GATHER)
            funnel.own = onward_buffer_at(onward_block_at(&blocks, plan->rank), blocks.each);
        else if (plan->collective->in_place)
            funnel.own = scratch_buffer(plan, blocks.each);
        funnel.own.length = blocks.each;
    }
    funnel.carries = map->own.index == funnel.root.index;
    if (funnel.carries)
        funnel.host = scratch_buffer(plan, funnel.own.length * (size_t)map->lanes);
    return funnel;
}

void hier_gather(onward_coll_plan *plan, const struct map *map)
{
    struct funnel funnel = funnel_of(plan, map, &plan->collective->in, &plan->collective->out);
    onward_coll_nest(plan, map->host,
                     &(struct onward_collective){ONWARD_GATHER, funnel.root.index, .in = funnel.own,
                                                 .out = funnel.host});
    onward_coll_wait(plan);
    if (funnel.carries)
        onward_coll_nest(plan, map->lane,
                         &(struct onward_collective){ONWARD_GATHER, funnel.root.host,
                                                     .in = funnel.host, .out = funnel.all});
}

void hier_scatter(onward_coll_plan *plan, const struct map *map)
{
    struct funnel funnel = funnel_of(plan, map, &plan->collective->out, &plan->collective->in);
    if (funnel.carries)
        onward_coll_nest(plan, map->lane,
                         &(struct onward_collective){ONWARD_SCATTER, funnel.root.host,
                                                     .in = funnel.all, .out = funnel.host});
    onward_coll_wait(plan);
    onward_coll_nest(plan, map->host,
                     &(struct onward_collective){ONWARD_SCATTER, funnel.root.index,
                                                 .in = funnel.host, .out = funnel.own});
}

/* Each block goes to the lane of its receiver, and then along that. */
void hier_alltoall(onward_coll_plan *plan, const struct map *map)
{
    const struct onward_buffer *out = &plan->collective->out;
    struct onward_buffer sorted = scratch_buffer(plan, out->length);
    onward_coll_nest(plan, map->host,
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
