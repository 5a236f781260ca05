/* Collective operations. <onward.h> gives the rules for all calls.
 *
 * Every rank of a group starts the same collectives in the same order, with the same root and with
 * lengths that agree. Any number may be running at once. A reduction gives the same bits on every
 * rank, and in every run with the same ranks, placement and parameters. Whichever thread does its
 * sums, they are rounded as the thread that started it would.
 *
 * ONWARD_ERR_ARGUMENT, _RANK and _IN_CALLBACK mean that nothing was started. A rank that fails
 * later (ONWARD_ERR_PEER_LOST, _TRUNCATED, _MEMORY, _CANCELLED) tells those that depend on it,
 * which end with ONWARD_ERR_PEER_LOST: none is left waiting, though some may succeed. After an
 * error the output is undefined. ONWARD_ERR_TRUNCATED means that lengths did not agree.
 *
 * A callback's error does not disturb a collective. It is kept for the program's next pass, test,
 * wait or finalize. */
#ifndef ONWARD_COLL_H
#define ONWARD_COLL_H

#include <onward/group.h>

/* Reductions */

enum onward_type {
    ONWARD_INT8,
    ONWARD_INT16,
    ONWARD_INT32,
    ONWARD_INT64,
    ONWARD_UINT8,
    ONWARD_UINT16,
    ONWARD_UINT32,
    ONWARD_UINT64,
    ONWARD_FLOAT,
    ONWARD_DOUBLE,
    ONWARD_LONG_DOUBLE,
    ONWARD_FLOAT_COMPLEX,
    ONWARD_DOUBLE_COMPLEX,
    ONWARD_LONG_DOUBLE_COMPLEX,
    ONWARD_TYPES
};

enum onward_op {
    ONWARD_SUM, /* for every type; integers wrap around */
    ONWARD_PRODUCT,
    ONWARD_MIN, /* not for complex numbers */
    ONWARD_MAX,
    ONWARD_AND, /* the rest are for integers; these three give 0 or 1 */
    ONWARD_OR,
    ONWARD_XOR,
    ONWARD_BIT_AND,
    ONWARD_BIT_OR,
    ONWARD_BIT_XOR,
    ONWARD_OPS
};

/* An associative operation. Its functions run with the context locked, and make no call on it. */
struct onward_reduction {
    /* Sets out[i] to left[i] with right[i], for `count` elements. `out` may be either of them. */
    void (*combine)(const void *left, const void *right, void *out, size_t count, void *state);
    size_t element;   /* its size in bytes */
    bool commutative; /* otherwise `left` always stands for lower ranks than `right` */
    bool unaligned;   /* combine() takes any address, so it can read a transport's own memory */
    void *state;
    void (*release)(void *state); /* optional: the collective has ended, or failed to start */
};

/* A predefined reduction, which is static; NULL if `op` is not for `type`. Any thread may ask. */
ONWARD_API const struct onward_reduction *onward_reduction_of(enum onward_type type,
                                                              enum onward_op op);

/* Sets `right` to `left` with `right`, on this rank alone, and releases all three. Any thread may
 * call it. ONWARD_ERR_ARGUMENT, ONWARD_ERR_MEMORY. */
ONWARD_API int onward_combine(const struct onward_reduction *reduction,
                              const struct onward_buffer *left, const struct onward_buffer *right);

/* The common cases. These block. `length` is the bytes from or for one rank, `count` is elements,
 * and a reduction's `in` may be its `out`. What only the root uses may be NULL elsewhere. */

ONWARD_API int onward_barrier(onward_group *group);
ONWARD_API int onward_broadcast(onward_group *group, void *data, size_t length, int root);
ONWARD_API int onward_gather(onward_group *group, const void *in, void *out, size_t length,
                             int root);
ONWARD_API int onward_scatter(onward_group *group, const void *in, void *out, size_t length,
                              int root);
ONWARD_API int onward_allgather(onward_group *group, const void *in, void *out, size_t length);
ONWARD_API int onward_alltoall(onward_group *group, const void *in, void *out, size_t length);
ONWARD_API int onward_reduce(onward_group *group, const void *in, void *out, size_t count,
                             enum onward_type type, enum onward_op op, int root);
ONWARD_API int onward_allreduce(onward_group *group, const void *in, void *out, size_t count,
                                enum onward_type type, enum onward_op op);

/* These return at once, with a request that is the caller's, and cannot be freed while it runs. */
ONWARD_API int onward_ibarrier(onward_group *group, onward_request **request);
ONWARD_API int onward_ibroadcast(onward_group *group, void *data, size_t length, int root,
                                 onward_request **request);
ONWARD_API int onward_iallreduce(onward_group *group, const void *in, void *out, size_t count,
                                 enum onward_type type, enum onward_op op,
                                 onward_request **request);

/* The general form */

/* Beside each kind is what it reads and writes. "All" is one equal block for each rank, end to
 * end. In place, a rank's own data starts in `out` or `outs`, where its result will be, and `in`
 * and `ins` are unused; but a scatter's root leaves its block where it is, and has no `out`. */
enum onward_collective_kind {
    ONWARD_BARRIER,
    ONWARD_BROADCAST,      /* the root's `out` to every `out` */
    ONWARD_GATHER,         /* `in` to all of the root's `out` */
    ONWARD_GATHERV,        /* `in` to the root's `outs` */
    ONWARD_SCATTER,        /* all of the root's `in` to `out` */
    ONWARD_SCATTERV,       /* the root's `ins` to `out` */
    ONWARD_ALLGATHER,      /* `in` to all of `out` */
    ONWARD_ALLGATHERV,     /* `in` to `outs` */
    ONWARD_ALLTOALL,       /* all of `in` to all of `out` */
    ONWARD_ALLTOALLV,      /* `ins` to `outs` */
    ONWARD_REDUCE,         /* `in` to the root's `out` */
    ONWARD_ALLREDUCE,      /* `in` to `out` */
    ONWARD_REDUCE_SCATTER, /* all of `in` to `out`; in place, `out` starts with all of it */
    ONWARD_SCAN,           /* `in` of the ranks up to this one, to `out` */
    ONWARD_EXSCAN,         /* `in` of the ranks before this one, to `out`; rank 0's is untouched */
    /* With the group's neighbours: a block for each destination, or from each source. */
    ONWARD_NEIGHBOUR_ALLGATHER,  /* `in` to all of `out` */
    ONWARD_NEIGHBOUR_ALLGATHERV, /* `in` to `outs` */
    ONWARD_NEIGHBOUR_ALLTOALL,   /* all of `in` to all of `out` */
    ONWARD_NEIGHBOUR_ALLTOALLV,  /* `ins` to `outs` */
    ONWARD_COLLECTIVE_KINDS,

    /* Flags, which all ranks add to a kind alike. */

    /* On an inter-group, data goes from each side to the other, as in MPI. Blocks are for the ranks
     * of the other side, but those of a reduce-scatter for this one's. The root gives ONWARD_ROOT,
     * the rest of its side ONWARD_NO_RANK, and the other side the root's rank. Not in place, nor
     * for a scan or with neighbours. */
    ONWARD_ACROSS = 0x100,
    /* combine() runs with no lock of the library's held, and on a helper only if the context is
     * ONWARD_THREAD_MULTIPLE. So the collective may wait for the program's next call. */
    ONWARD_UNLOCKED = 0x200,
};

enum { ONWARD_ROOT = -4 };

/* What a rank does not use stays zero. A layout must take pieces at any offset, and more than once.
 * Each buffer, and the reduction, is released once, however the call ends. */
struct onward_collective {
    enum onward_collective_kind kind;
    int root;
    bool in_place;
    struct onward_buffer in, out;
    const struct onward_buffer *ins, *outs; /* one for each block */
    const struct onward_reduction *reduction;
    const size_t *lengths; /* for a reduce-scatter into unequal blocks: the bytes of each */
};

/* The first blocks; the second gives a request, and copies the description with its arrays and
 * reduction. The group may be freed meanwhile. */
ONWARD_API int onward_collective_run(onward_group *group,
                                     const struct onward_collective *collective);
ONWARD_API int onward_collective_start(onward_group *group,
                                       const struct onward_collective *collective,
                                       onward_request **request);

/* Persistent collectives */

typedef struct onward_coll_plan onward_coll_plan;

/* Plans a collective once, to be run any number of times. It takes its turn among the group's
 * collectives, and does not block. The description is copied, and released with the plan, which is
 * the caller's. */
ONWARD_API int onward_collective_init(onward_group *group,
                                      const struct onward_collective *collective,
                                      onward_coll_plan **plan);

/* Runs it on what its buffers hold now. Ranks may start different plans in different orders.
 * ONWARD_ERR_STATE while it is running; ONWARD_ERR_MEMORY. */
ONWARD_API int onward_coll_plan_start(onward_coll_plan *plan, onward_request **request);

/* Gives up the plan. A run that has started goes on. NULL is ignored. */
ONWARD_API void onward_coll_plan_free(onward_coll_plan *plan);

/* What one rank fills in of a description, for a front that takes its arguments in another form */

enum onward_blocks {
    ONWARD_BLOCKS_NONE,
    ONWARD_BLOCKS_ONE,  /* `in` or `out` */
    ONWARD_BLOCKS_ALL,  /* the same, with `count` equal blocks */
    ONWARD_BLOCKS_LIST, /* `ins` or `outs`, with `count` buffers */
};

struct onward_collective_shape {
    struct onward_side_shape {
        enum onward_blocks blocks;
        int count;
    } in, out; /* when not in place */
};

/* Any thread may ask. ONWARD_ERR_RANK for the root; ONWARD_ERR_ARGUMENT for a kind that is not for
 * this group. */
ONWARD_API int onward_collective_shape(const onward_group *group, enum onward_collective_kind kind,
                                       int root, struct onward_collective_shape *shape);

/* Static text, such as "reduce-scatter"; NULL for what is no kind. Any thread may ask. */
ONWARD_API const char *onward_collective_name(enum onward_collective_kind kind);

#endif
