/* Where each rank's block of the data is. */
#ifndef COLL_BASIC_BLOCKS_H
#define COLL_BASIC_BLOCKS_H

#include <onward/coll_plan.h>
#include <sys/param.h>

static inline void send_block(onward_coll_plan *plan, int peer,
                              const struct onward_coll_blocks *blocks, int index)
{
    onward_coll_send(plan, peer, onward_block_at(blocks, index),
                     onward_block_length(blocks, index));
}

static inline void receive_block(onward_coll_plan *plan, int peer,
                                 const struct onward_coll_blocks *blocks, int index)
{
    onward_coll_receive(plan, peer, onward_block_at(blocks, index),
                        onward_block_length(blocks, index));
}

/* How one stream is divided among the ranks, so that a run of blocks can travel as one message. */
struct partition {
    size_t each, total;   /* the last blocks may be short, or empty */
    const size_t *starts; /* for unequal blocks, in place of `each` */
};

/* Into blocks of whole units that are as even as can be. */
static inline struct partition partition_evenly(size_t total, size_t unit, int blocks)
{
    size_t row = unit * (size_t)blocks;
    return (struct partition){.each = (total + row - 1) / row * unit, .total = total};
}

static inline size_t start_of(const struct partition *partition, int block)
{
    return partition->starts ? partition->starts[block]
                             : MIN(partition->each * (size_t)block, partition->total);
}

struct span {
    size_t start, length;
};

/* The blocks from `first` up to `end`. */
static inline struct span span_of(const struct partition *partition, int first, int end)
{
    size_t start = start_of(partition, first);
    return (struct span){start, start_of(partition, end) - start};
}

/* The rank that is `distance` on from this one, around the ring; the distance may be negative. */
static inline int ring_rank(const onward_coll_plan *plan, int distance)
{
    int rank = plan->rank + distance;
    return rank < 0 ? rank + plan->size : rank >= plan->size ? rank - plan->size : rank;
}

/* The block of ring_rank(distance). */
static inline struct span ring_span(const onward_coll_plan *plan, const struct partition *partition,
                                    int distance)
{
    return span_of(partition, ring_rank(plan, distance), ring_rank(plan, distance) + 1);
}

/* `count` blocks from that one on. The second span is what wraps around. */
static inline void ring_spans(const onward_coll_plan *plan, const struct partition *partition,
                              int distance, int count, struct span spans[2])
{
    int first = ring_rank(plan, distance), wrapped = MAX(count - (plan->size - first), 0);
    spans[0] = span_of(partition, first, first + count - wrapped);
    spans[1] = span_of(partition, 0, wrapped);
}

/* A reduction's input. */
static inline const struct onward_buffer *input_of(const onward_coll_plan *plan)
{
    return plan->collective->in_place ? &plan->collective->out : &plan->collective->in;
}

#endif
