/* Allgather and allgatherv. */
#include "algorithms.h"

/* Bruck's, with the blocks left where they belong. Each rank holds the blocks from its own on, and
 * about doubles their number in each round. For any size of group, that takes the fewest rounds
 * and moves each block to each rank once. */
void allgather_blocks_bruck(onward_coll_plan *plan, const struct partition *partition,
                            struct onward_position own, struct onward_position all, int full)
{
    int rounds = 0;
    while ((plan->size - 1) >> rounds)
        rounds++;
    struct span mine = span_of(partition, plan->rank, plan->rank + 1), out[2], in[2];
    for (int held = 1; rounds-- > 0;) {
        int more = ((plan->size - 1) >> rounds) + 1 - held;
        int to = ring_rank(plan, -held), from = ring_rank(plan, held);
        ring_spans(plan, partition, 0, more, out);
        ring_spans(plan, partition, held, more, in);
        for (int i = 0; i < 2; i++) {
            if (to != full)
                onward_coll_send(plan, to, held == 1 ? own : onward_after(all, out[i].start),
                                 out[i].length);
            if (plan->rank != full)
                onward_coll_receive(plan, from, onward_after(all, in[i].start), in[i].length);
        }
        onward_coll_wait(plan);
        if (held == 1)
            onward_coll_copy(plan, own, onward_after(all, mine.start), mine.length);
        held += more;
    }
    if (plan->size == 1)
        onward_coll_copy(plan, own, all, mine.length);
}

/* Each block goes round the ring, so a rank talks only to the two beside it. */
void allgather_blocks_ring(onward_coll_plan *plan, const struct partition *partition,
                           struct onward_position all)
{
    for (int distance = 1; distance < plan->size; distance++) {
        struct span out = ring_span(plan, partition, 1 - distance);
        struct span in = ring_span(plan, partition, -distance);
        onward_coll_send(plan, ring_rank(plan, 1), onward_after(all, out.start), out.length);
        onward_coll_receive(plan, ring_rank(plan, -1), onward_after(all, in.start), in.length);
        onward_coll_wait(plan);
    }
}

/* Every rank sends its block to every other, in one round. */
void allgather_blocks_direct(onward_coll_plan *plan, const struct partition *partition,
                             struct onward_position own, struct onward_position all)
{
    struct span mine = ring_span(plan, partition, 0);
    for (int distance = 1; distance < plan->size; distance++) {
        struct span in = ring_span(plan, partition, -distance);
        onward_coll_send(plan, ring_rank(plan, distance), own, mine.length);
        onward_coll_receive(plan, ring_rank(plan, -distance), onward_after(all, in.start),
                            in.length);
    }
    onward_coll_copy(plan, own, onward_after(all, mine.start), mine.length);
    onward_coll_wait(plan);
}

/* The result as one stream, and this rank's block of it. */
struct result {
    struct partition partition;
    struct onward_position all, own_block, input;
    size_t own_length;
};

static inline struct result result_of(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    size_t total = collective->out.length;
    struct result result = {{total / (size_t)plan->size, total},
                            onward_position_of(&collective->out)};
    if (collective->kind == ONWARD_ALLGATHERV)
        result.all = onward_coll_chain(plan, &(struct onward_coll_blocks){collective->outs}, NULL,
                                       plan->size, &result.partition.starts);
    struct span own = ring_span(plan, &result.partition, 0);
    result.own_block = onward_after(result.all, own.start);
    result.own_length = own.length;
    result.input = collective->in_place ? result.own_block : onward_position_of(&collective->in);
    return result;
}

void allgather_bruck(onward_coll_plan *plan)
{
    struct result result = result_of(plan);
    allgather_blocks_bruck(plan, &result.partition, result.input, result.all, ONWARD_NO_RANK);
}

void allgather_direct(onward_coll_plan *plan)
{
    struct result result = result_of(plan);
    allgather_blocks_direct(plan, &result.partition, result.input, result.all);
}

void allgather_ring(onward_coll_plan *plan)
{
    struct result result = result_of(plan);
    onward_coll_copy(plan, result.input, result.own_block, result.own_length);
    allgather_blocks_ring(plan, &result.partition, result.all);
}

/* Rank 0 gathers the blocks, and sends each rank the whole. */
void allgather_linear(onward_coll_plan *plan)
{
    struct result result = result_of(plan);
    if (plan->rank > 0)
        onward_coll_send(plan, 0, result.input, result.own_length);
    else
        onward_coll_copy(plan, result.input, result.own_block, result.own_length);
    for (int peer = 1; plan->rank == 0 && peer < plan->size; peer++) {
        struct span span = span_of(&result.partition, peer, peer + 1);
        onward_coll_receive(plan, peer, onward_after(result.all, span.start), span.length);
    }
    onward_coll_wait(plan);
    fan_out(plan, 0, result.all, start_of(&result.partition, plan->size));
}
