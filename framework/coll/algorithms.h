/* The algorithms, and the shapes that they share. Each writes this rank's plan for a collective.
 * They choose by what all ranks know, such as the data's length, so that all ranks choose alike. */
#ifndef OW_COLL_ALGORITHMS_H
#define OW_COLL_ALGORITHMS_H

#include "coll/plan.h"

typedef void ow_algorithm(struct ow_plan *plan, const struct onward_collective *collective);

ow_algorithm ow_barrier, ow_broadcast, ow_gather, ow_scatter, ow_allgather, ow_alltoall;
ow_algorithm ow_reduce, ow_allreduce, ow_reduce_scatter, ow_scan;

/* How a stream is cut into one block for each rank. */
struct ow_cut {
    size_t each, total;   /* the last blocks may be short, or empty */
    const size_t *starts; /* for unequal blocks, in place of `each` */
};

/* Into blocks of whole units that are as even as can be. */
struct ow_cut ow_cut_evenly(size_t total, size_t unit, int blocks);

static inline size_t ow_cut_start(const struct ow_cut *cut, int block)
{
    return cut->starts ? cut->starts[block] : OW_MIN(cut->each * (size_t)block, cut->total);
}

struct ow_span {
    size_t start, length;
};

/* The blocks from `first` up to `end`. */
static inline struct ow_span ow_cut_span(const struct ow_cut *cut, int first, int end)
{
    size_t start = ow_cut_start(cut, first);
    return (struct ow_span){start, ow_cut_start(cut, end) - start};
}

/* The rank that is `distance` on from this one, around the ring; the distance may be negative. */
static inline int ow_ring(const struct ow_plan *plan, int distance)
{
    int rank = plan->rank + distance;
    return rank < 0 ? rank + plan->size : rank >= plan->size ? rank - plan->size : rank;
}

/* `count` blocks, from that of ow_ring(distance) on. The second span is what wraps around. */
void ow_cut_arc(const struct ow_plan *plan, const struct ow_cut *cut, int distance, int count,
                struct ow_span spans[2]);

/* This rank's part of a binomial tree in which, whatever the root, every subtree is a run of
 * consecutive ranks. So blocks travel in one piece, and reductions keep their order. */
struct ow_tree {
    struct ow_branch {
        int peer, first, end; /* the ranks from `first` up to `end` lie below this link */
    } up, down[31];           /* the root's `up.peer` is itself; the smallest child comes first */
    int children;
};

void ow_tree_init(struct ow_tree *tree, const struct ow_plan *plan, int root);

/* A star has every rank talk to rank 0 alone. Where ranks take turns on the CPUs, each then needs
 * one turn, and not one for every round. */
static inline bool ow_star_is_best(const struct ow_plan *plan)
{
    return plan->crowded && plan->size > 2;
}

/* Rank 0 gets each other rank's data, at `stride` times that rank from `all`; and the way back. */
void ow_star_in(struct ow_plan *plan, struct ow_place mine, struct ow_place all, size_t stride,
                size_t length);
void ow_star_out(struct ow_plan *plan, struct ow_place data, size_t length);

/* Moves blocks to the root, or to every rank. Each rank has `all`, with its own block filled in. */
void ow_gather_blocks(struct ow_plan *plan, const struct ow_tree *tree, const struct ow_cut *cut,
                      struct ow_place all);
void ow_allgather_blocks(struct ow_plan *plan, const struct ow_cut *cut, struct ow_place all);

#endif
