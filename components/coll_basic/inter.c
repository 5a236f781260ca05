/* Collectives that go across an inter-group. Where a side has to combine or spread data, it does so
 * in a collective of its own, and only its rank 0, the leader, talks to the other side. */
#include "algorithms.h"

static void nest(onward_coll_plan *plan, onward_group *side, struct onward_collective collective)
{
    onward_coll_nest(plan, side, &collective);
    onward_coll_wait(plan);
}

static void broadcast_in_side(onward_coll_plan *plan, onward_group *side, struct onward_buffer data)
{
    nest(plan, side, (struct onward_collective){ONWARD_BROADCAST, .out = data});
}

/* Returns where the leader then has the sum of its side. */
static struct onward_position reduce_in_side(onward_coll_plan *plan, onward_group *side)
{
    const struct onward_collective *collective = plan->collective;
    size_t length = plan->rank == 0 ? collective->in.length : 0;
    struct onward_position sum = onward_coll_scratch(plan, length);
    nest(plan, side,
         (struct onward_collective){ONWARD_REDUCE, .in = collective->in,
                                    .out = onward_buffer_at(sum, length),
                                    .reduction = collective->reduction});
    return sum;
}

static void swap_between_leaders(onward_coll_plan *plan, struct onward_position from,
                                 struct onward_position to, size_t length)
{
    if (plan->rank > 0)
        return;
    onward_coll_send(plan, 0, from, length);
    onward_coll_receive(plan, 0, to, length);
    onward_coll_wait(plan);
}

static void barrier(onward_coll_plan *plan, onward_group *side)
{
    struct onward_position heard = onward_coll_scratch(plan, 1);
    nest(plan, side, (struct onward_collective){ONWARD_BARRIER});
    swap_between_leaders(plan, onward_position_at(""), heard, 1);
    broadcast_in_side(plan, side, onward_buffer_at(heard, 1));
}

static void broadcast(onward_coll_plan *plan, onward_group *side)
{
    const struct onward_buffer *data = &plan->collective->out;
    int root = plan->collective->root;
    if (root == ONWARD_ROOT) {
        onward_coll_send(plan, 0, onward_position_of(data), data->length);
        return;
    }
    if (plan->rank == 0)
        onward_coll_receive(plan, root, onward_position_of(data), data->length);
    onward_coll_wait(plan);
    broadcast_in_side(plan, side, *data);
}

static void reduce(onward_coll_plan *plan, onward_group *side)
{
    const struct onward_collective *collective = plan->collective;
    if (collective->root == ONWARD_ROOT) {
        onward_coll_receive(plan, 0, onward_position_of(&collective->out), collective->out.length);
        return;
    }
    struct onward_position sum = reduce_in_side(plan, side);
    if (plan->rank == 0)
        onward_coll_send(plan, collective->root, sum, collective->in.length);
}

static void allreduce(onward_coll_plan *plan, onward_group *side)
{
    const struct onward_buffer *out = &plan->collective->out;
    swap_between_leaders(plan, reduce_in_side(plan, side), onward_position_of(out), out->length);
    broadcast_in_side(plan, side, *out);
}

static void reduce_scatter(onward_coll_plan *plan, onward_group *side)
{
    const struct onward_collective *collective = plan->collective;
    size_t total = collective->in.length, count = plan->rank == 0 ? (size_t)plan->size : 0;
    struct onward_position sums = onward_coll_scratch(plan, count ? total : 0);
    swap_between_leaders(plan, reduce_in_side(plan, side), sums, total);
    struct onward_buffer *blocks =
        (struct onward_buffer *)onward_coll_scratch(plan, count * sizeof *blocks).at;
    if (!blocks)
        return;
    for (size_t i = 0, at = 0; i < count; at += blocks[i++].length)
        blocks[i] = onward_buffer_at(onward_after(sums, at),
                                     collective->lengths ? collective->lengths[i] : total / count);
    nest(plan, side,
         (struct onward_collective){ONWARD_SCATTERV, .ins = count ? blocks : NULL,
                                    .out = collective->out});
}

/* The rest have a block for each pair of ranks that talk, and it goes straight from one to the
 * other. Ranks start at different peers, so that none is flooded. */
static void exchange_blocks(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    struct onward_collective_shape shape;
    onward_collective_shape(plan->group, collective->kind | ONWARD_ACROSS, collective->root,
                            &shape);
    bool sends = shape.in.blocks != ONWARD_BLOCKS_NONE;
    bool receives = shape.out.blocks != ONWARD_BLOCKS_NONE;
    bool one_in = shape.in.blocks == ONWARD_BLOCKS_ONE;
    bool one_out = shape.out.blocks == ONWARD_BLOCKS_ONE;
    bool leaf = (one_in && !receives) || (one_out && !sends);
    struct onward_coll_blocks in =
        onward_blocks_of(collective->ins, &collective->in, one_in ? 1 : shape.in.count);
    struct onward_coll_blocks out =
        onward_blocks_of(collective->outs, &collective->out, one_out ? 1 : shape.out.count);
    for (int turn = 0; turn < (leaf ? 1 : plan->remote_size); turn++) {
        int peer = leaf ? collective->root : (plan->rank + turn) % plan->remote_size;
        if (sends)
            send_block(plan, peer, &in, one_in ? 0 : peer);
        if (receives)
            receive_block(plan, peer, &out, one_out ? 0 : peer);
    }
}

void inter_plan(onward_coll_plan *plan, onward_group *side)
{
    bool takes_part = plan->collective->root != ONWARD_NO_RANK;
    switch (plan->collective->kind) {
    case ONWARD_BARRIER:
        barrier(plan, side);
        break;
    case ONWARD_BROADCAST:
        if (takes_part)
            broadcast(plan, side);
        break;
    case ONWARD_REDUCE:
        if (takes_part)
            reduce(plan, side);
        break;
    case ONWARD_ALLREDUCE:
        allreduce(plan, side);
        break;
    case ONWARD_REDUCE_SCATTER:
        reduce_scatter(plan, side);
        break;
    default:
        exchange_blocks(plan);
    }
}
