/* The algorithms. Each writes this rank's plan for a group of any size; select.c chooses. The
 * papers are:
 *
 *   Bruck, Ho, Kipnis, Upfal and Weathersby: Efficient algorithms for all-to-all communications in
 *     multiport message-passing systems. IEEE TPDS 8(11), 1997.
 *   Hensgen, Finkel and Manber: Two algorithms for barrier synchronization. IJPP 17(1), 1988.
 *   Hillis and Steele: Data parallel algorithms. CACM 29(12), 1986.
 *   Patarasuk and Yuan: Bandwidth optimal all-reduce algorithms for clusters of workstations.
 *     JPDC 69(2), 2009.
 *   Thakur, Rabenseifner and Gropp: Optimization of collective communication operations in MPICH.
 *     IJHPCA 19(1), 2005. It also has van de Geijn's broadcast and Rabenseifner's reductions.
 *   Traeff: Optimal, non-pipelined reduce-scatter and allreduce algorithms. arXiv, 2024. */
#ifndef COLL_BASIC_ALGORITHMS_H
#define COLL_BASIC_ALGORITHMS_H

#include "blocks.h"

typedef void algorithm(onward_coll_plan *plan);

/* rooted.c */
algorithm barrier_dissemination, barrier_direct, barrier_linear;
algorithm bcast_binomial, bcast_linear, bcast_scatter_allgather, bcast_direct_blocks;
algorithm gather_binomial, gather_linear, scatter_binomial, scatter_linear;
/* allgather.c */
algorithm allgather_bruck, allgather_direct, allgather_ring, allgather_linear;
/* alltoall.c */
algorithm alltoall_bruck, alltoall_linear, alltoall_pairwise, neighbours_linear;
/* reduce.c */
algorithm reduce_linear, reduce_binomial, reduce_rabenseifner;
algorithm allreduce_recursive_doubling, allreduce_linear, allreduce_rabenseifner, allreduce_ring;
algorithm allreduce_direct, allreduce_direct_blocks;
algorithm reduce_scatter_linear, reduce_scatter_recursive_halving, reduce_scatter_pairwise,
    reduce_scatter_recursive_doubling, reduce_scatter_direct;
/* scan.c */
algorithm scan_recursive_doubling, scan_pipeline;
/* inter.c: `side` is this side of the inter-group, as a group. */
void inter_plan(onward_coll_plan *plan, onward_group *side);

enum { SCAN_SEGMENT = 128 * 1024 }; /* what scan_pipeline() passes on at a time */

/* The phases that several of them share */

/* This rank's part of a binomial tree in which, whatever the root, every subtree is a run of
 * consecutive ranks. So blocks travel in one piece, and reductions keep their order. */
struct tree {
    struct branch {
        int peer, first, end; /* the ranks from `first` up to `end` lie below this link */
    } up, down[31];           /* the root's `up.peer` is itself; the smallest child comes first */
    int children;
};

void tree_init(struct tree *tree, const onward_coll_plan *plan);

/* Moves blocks up the tree. Each rank has room in `all` for its subtree, and its own block there.
 */
void gather_up_tree(onward_coll_plan *plan, const struct tree *tree,
                    const struct partition *partition, struct onward_position all);

/* The root gets each other rank's data, at `stride` times that rank from `all`. */
void fan_in(onward_coll_plan *plan, int root, struct onward_position mine,
            struct onward_position all, size_t stride, size_t length);
void fan_out(onward_coll_plan *plan, int root, struct onward_position data, size_t length);

/* Each rank's block, which is at `own`, gets to every rank's `all`. Rank `full` has them all
 * already, and is sent none; it may be ONWARD_NO_RANK. */
void allgather_blocks_bruck(onward_coll_plan *plan, const struct partition *partition,
                            struct onward_position own, struct onward_position all, int full);
/* The same with no such rank. */
void allgather_blocks_direct(onward_coll_plan *plan, const struct partition *partition,
                             struct onward_position own, struct onward_position all);
/* The same with each block in `all` from the start. */
void allgather_blocks_ring(onward_coll_plan *plan, const struct partition *partition,
                           struct onward_position all);

#endif
