/* Exchanges in which each rank has a block for each other one, or for each of its neighbours. */
#include "algorithms.h"

enum { PEERS_AT_ONCE = 16 }; /* more would only fill the transports' queues */

static struct onward_coll_blocks outputs_of(const onward_coll_plan *plan)
{
    return onward_blocks_of(plan->collective->outs, &plan->collective->out, plan->size);
}

static struct onward_coll_blocks inputs_of(const onward_coll_plan *plan)
{
    return plan->collective->in_place
               ? outputs_of(plan)
               : onward_blocks_of(plan->collective->ins, &plan->collective->in, plan->size);
}

/* Bruck's, for equal blocks. Slot i holds a block with i ranks to travel; in each round, the slots
 * whose number has one bit set move on by that much. */
void alltoall_bruck(onward_coll_plan *plan)
{
    struct onward_coll_blocks out = outputs_of(plan), in = inputs_of(plan);
    if (out.each == 0)
        return;
    size_t each = out.each, total = each * (size_t)plan->size, before = each * (size_t)plan->rank;
    struct onward_position slots = onward_coll_scratch(plan, 2 * total),
                           leaving = onward_after(slots, total);
    struct onward_position arriving = onward_after(leaving, total / 2);
    onward_coll_copy(plan, onward_after(in.all, before), slots, total - before);
    onward_coll_copy(plan, in.all, onward_after(slots, total - before), before);
    for (int bit = 1; bit < plan->size; bit *= 2) {
        size_t run = each * (size_t)bit, length = 0;
        for (size_t at = run; at < total; length += MIN(run, total - at), at += 2 * run)
            onward_coll_copy(plan, onward_after(slots, at), onward_after(leaving, length),
                             MIN(run, total - at));
        onward_coll_send(plan, ring_rank(plan, bit), leaving, length);
        onward_coll_receive(plan, ring_rank(plan, -bit), arriving, length);
        onward_coll_wait(plan);
        for (size_t at = run, from = 0; at < total; at += 2 * run, from += run)
            onward_coll_copy(plan, onward_after(arriving, from), onward_after(slots, at),
                             MIN(run, total - at));
    }
    for (int i = 0; i < plan->size; i++)
        onward_coll_copy(plan, onward_after(slots, each * (size_t)i),
                         onward_block_at(&out, ring_rank(plan, -i)), each);
}

/* In each round, pairs of ranks swap their blocks. So in place, one spare block is enough. */
void alltoall_pairwise(onward_coll_plan *plan)
{
    struct onward_coll_blocks out = outputs_of(plan), in = inputs_of(plan);
    bool in_place = plan->collective->in_place;
    size_t longest = 0;
    for (int peer = 0; in_place && peer < plan->size; peer++)
        longest = MAX(longest, peer == plan->rank ? 0 : onward_block_length(&out, peer));
    struct onward_position spare = onward_coll_scratch(plan, longest);
    for (int sum = 0; sum < plan->size; sum++) {
        int peer = (sum + plan->size - plan->rank) % plan->size;
        struct onward_position to = onward_block_at(&out, peer), landing = in_place ? spare : to;
        if (peer == plan->rank) {
            onward_coll_copy(plan, onward_block_at(&in, peer), to, onward_block_length(&in, peer));
            continue;
        }
        send_block(plan, peer, &in, peer);
        onward_coll_receive(plan, peer, landing, onward_block_length(&out, peer));
        onward_coll_wait(plan);
        onward_coll_copy(plan, landing, to, onward_block_length(&out, peer));
    }
}

/* Each block goes straight to its rank, with many under way at once. Not in place. */
void alltoall_linear(onward_coll_plan *plan)
{
    struct onward_coll_blocks out = outputs_of(plan), in = inputs_of(plan);
    for (int distance = 1; distance < plan->size; distance++) {
        int to = ring_rank(plan, distance), from = ring_rank(plan, -distance);
        send_block(plan, to, &in, to);
        receive_block(plan, from, &out, from);
        if (distance % PEERS_AT_ONCE == 0)
            onward_coll_wait(plan);
    }
    onward_coll_wait(plan);
    onward_coll_copy(plan, onward_block_at(&in, plan->rank), onward_block_at(&out, plan->rank),
                     onward_block_length(&in, plan->rank));
}

/* One round, however many neighbours there are: a rank cannot know in what order they would wait.
 * On a grid the two blocks of an axis leave in the opposite order, in case one rank gets both. */
void neighbours_linear(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    const struct onward_neighbours *neighbours = onward_group_neighbours(plan->group);
    bool gathers = collective->kind <= ONWARD_NEIGHBOUR_ALLGATHERV;
    struct onward_coll_blocks out =
        onward_blocks_of(collective->outs, &collective->out, neighbours->source_count);
    struct onward_coll_blocks in = onward_blocks_of(collective->ins, &collective->in,
                                                    gathers ? 1 : neighbours->destination_count);
    for (int turn = 0; turn < neighbours->destination_count; turn++) {
        int i = turn ^ neighbours->grid;
        if (neighbours->destinations[i] != ONWARD_NO_RANK)
            send_block(plan, neighbours->destinations[i], &in, gathers ? 0 : i);
    }
    for (int i = 0; i < neighbours->source_count; i++)
        if (neighbours->sources[i] != ONWARD_NO_RANK)
            receive_block(plan, neighbours->sources[i], &out, i);
}
