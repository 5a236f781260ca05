/* Remote memory access. <onward.h> gives the rules for all calls.
 *
 * A window is memory that each rank of a group exposes to the others; a rank's share is its part.
 * An access names a rank of that group, the target, and an offset in bytes into its part. Within a
 * host it needs nothing of the target. Otherwise the transport may carry it out, or else the
 * target does so in a pass, which can be its helper's.
 *
 * An access borrows its buffers until its request completes or until onward_flush_local(), and has
 * taken effect at the target after onward_flush(). A short one may wait for the next pass, to share
 * a fragment with others. Puts and gets are in no order. The other accesses are atomic for each
 * element against one another, and one rank's keep their order.
 *
 * An access outside the target's part changes nothing, and fails with ONWARD_ERR_RANGE; in a
 * dynamic window that error may come from the next flush instead. Any call that takes a rank may
 * fail with ONWARD_ERR_RANK, _PEER_LOST or _MEMORY. */
#ifndef ONWARD_RMA_H
#define ONWARD_RMA_H

#include <onward/coll.h>

typedef struct onward_window onward_window;

enum { ONWARD_ALL_RANKS = -1 };

/* Windows */

/* These block, and are collectives with the rules of <onward/coll.h>; if one rank fails, all do.
 * The first exposes the caller's memory, which must outlive the window. The second allocates zeroed
 * memory, which ranks of one host reach fastest, as they do that of onward_alloc(). The window is
 * the caller's, and the group may be freed before it. */
ONWARD_API int onward_window_expose(onward_group *group, void *base, size_t length,
                                    onward_window **window);
ONWARD_API int onward_window_allocate(onward_group *group, size_t length, void **base,
                                      onward_window **window);

enum onward_window_kind {
    ONWARD_WINDOW_EXPOSED,
    ONWARD_WINDOW_ALLOCATED,
    ONWARD_WINDOW_SHARED,  /* allocated, and every rank can load from and store to every part */
    ONWARD_WINDOW_DYNAMIC, /* memory is attached later, and an offset is an address of the target */
};

struct onward_window_spec {
    enum onward_window_kind kind; /* the same on every rank */
    void *base;                   /* of an exposed part */
    size_t length;
    size_t unit; /* only passed on to onward_window_part(), such as the size of an element */
    bool padded; /* unless every rank says so, the parts of a shared window lie end to end */
    /* Optional: what an access's `operation`, below 65536, means in place of ONWARD_PREDEFINED().
     * It gives a static reduction that is `unaligned`, or NULL, and does so alike on every rank.
     * It and the reduction may be called on any thread, with or without the context's lock. */
    const struct onward_reduction *(*find_operation)(unsigned operation);
};

/* The general form. ONWARD_ERR_UNREACHABLE for a shared window among ranks that share no memory;
 * ONWARD_ERR_ARGUMENT for an inter-group. */
ONWARD_API int onward_window_create(onward_group *group, const struct onward_window_spec *spec,
                                    onward_window **window);

/* Blocks until every rank has called it, and then frees the window, even after an error. No other
 * thread may be using it. Finalize frees any that are left. */
ONWARD_API int onward_window_free(onward_window *window);

struct onward_part {
    void *address; /* where this rank can load and store it, or NULL */
    size_t length, unit;
};

/* Describes a rank's part. Any thread may ask. */
ONWARD_API int onward_window_part(const onward_window *window, int rank, struct onward_part *part);

/* Add memory to this rank's part of a dynamic window, and take it out again. ONWARD_ERR_STATE for
 * any other window; ONWARD_ERR_RANGE if it overlaps what is attached, or was not attached. */
ONWARD_API int onward_window_attach(onward_window *window, void *base, size_t length);
ONWARD_API int onward_window_detach(onward_window *window, const void *base);

/* The common accesses. These may run a pass. They wait only while 16,384 accesses to the same rank
 * are unfinished, and never in a callback. */

ONWARD_API int onward_put(onward_window *window, const void *data, size_t length, int rank,
                          uint64_t offset);
ONWARD_API int onward_get(onward_window *window, void *data, size_t length, int rank,
                          uint64_t offset);

/* Combines `count` elements into the target's. ONWARD_ERR_ARGUMENT if `op` is not for `type`. */
ONWARD_API int onward_accumulate(onward_window *window, const void *data, size_t count,
                                 enum onward_type type, enum onward_op op, int rank,
                                 uint64_t offset);

/* The same for one element, whose old value goes to `result`. */
ONWARD_API int onward_fetch_op(onward_window *window, const void *operand, void *result,
                               enum onward_type type, enum onward_op op, int rank, uint64_t offset);

/* Stores `desired` if the target's bytes, at most ONWARD_ELEMENT_MAX, equal `expected`. Either way
 * the old ones go to `result`. */
ONWARD_API int onward_compare_swap(onward_window *window, const void *expected, const void *desired,
                                   void *result, size_t length, int rank, uint64_t offset);

/* The general access */

enum onward_verb {
    ONWARD_PUT,          /* `in` to the target */
    ONWARD_GET,          /* the target to `out` */
    ONWARD_FETCH,        /* an atomic get */
    ONWARD_REPLACE,      /* an atomic put; this and the next give the old data if there is `out` */
    ONWARD_COMBINE,      /* the target with `in`, by `operation` */
    ONWARD_COMPARE_SWAP, /* one element, with no layout or shape */
};

enum { ONWARD_ELEMENT_MAX = 256 };
#define ONWARD_PREDEFINED(type, op) ((unsigned)(type) << 8 | (unsigned)(op))

/* `count` runs of `length` bytes, which start `stride` apart. Neither number is 0. */
struct onward_extent {
    uint64_t offset, length, count;
    int64_t stride;
};

/* Data that is not contiguous at the target. Its functions, and those of an access's layouts, may
 * run with or without the context's lock, and make no call on it. */
struct onward_shape {
    /* Lists where the stream lies from byte `position` on, for `length` bytes or as many as fit in
     * `capacity` extents, and returns their number. Offsets are added to the access's, and may wrap
     * around to lie before it. One element lies in at most 4 extents. */
    size_t (*list)(void *state, size_t position, size_t length, struct onward_extent *extents,
                   size_t capacity);
    void (*release)(void *state); /* optional: the access has ended, or failed to start */
};

/* What a verb does not use stays zero. If there are both buffers, they are equally long. A layout
 * must take pieces at any offset. Each buffer, and the shape, is released once. */
struct onward_access {
    enum onward_verb verb;
    int rank;
    uint64_t offset;
    struct onward_buffer in, out;
    size_t element;                   /* the bytes that a fetch or replace treats as one */
    unsigned operation;               /* see ONWARD_PREDEFINED() */
    const void *expected;             /* for a compare-and-swap */
    const struct onward_shape *shape; /* optional, with the rest */
    void *state;
    int64_t low; /* every extent lies in the `span` bytes from here */
    uint64_t span;
};

/* onward_accumulate() for any operation, and with the old data unless `result` is NULL. */
ONWARD_API int onward_accumulate_by(onward_window *window, const void *data, void *result,
                                    size_t count, unsigned operation, int rank, uint64_t offset);

/* The struct itself is copied. `request` may be NULL; else it is the caller's, and completes when
 * the buffers are free or filled. ONWARD_ERR_ARGUMENT. */
ONWARD_API int onward_access_start(onward_window *window, const struct onward_access *access,
                                   onward_request **request);

/* Completion */

/* These block until this rank's earlier accesses to `rank`, or to ONWARD_ALL_RANKS, have taken
 * effect there, or only until their buffers are free or filled. */
ONWARD_API int onward_flush(onward_window *window, int rank);
ONWARD_API int onward_flush_local(onward_window *window, int rank);

/* Blocks until every rank has called it, and all earlier accesses to this rank have taken effect.
 * Later accesses take effect after all earlier ones. One thread at a time may call it. */
ONWARD_API int onward_window_fence(onward_window *window);

/* Orders this thread's own loads and stores of the window against accesses, and may run a pass.
 * Call it in any loop that watches the window's memory. Returns a callback's error. */
ONWARD_API int onward_window_sync(onward_window *window);

/* Notices. A window counts those from each rank, under each of these tags. */
enum { ONWARD_NOTICE_TAGS = 4 };

/* Sends a notice, which arrives once this rank's earlier accesses to `rank` have changed its
 * memory. It has left after onward_flush_local(). The second is a put, and then the first. */
ONWARD_API int onward_notify(onward_window *window, int rank, unsigned tag);
ONWARD_API int onward_put_notify(onward_window *window, const void *data, size_t length, int rank,
                                 uint64_t offset, unsigned tag);

/* Blocks for at most `timeout` until there is a notice from `rank`, or ONWARD_ANY_SOURCE, and takes
 * it; 0 tests, also in a callback. `source` may be NULL. ONWARD_ERR_TIMEOUT. */
ONWARD_API int onward_notice_wait(onward_window *window, int rank, unsigned tag, int64_t timeout,
                                  int *source);

/* Locks. Each part has one, which is granted in the order asked. It belongs to a rank, not to a
 * thread, and keeps out only those who ask for it. That of a lost rank is released. */
enum onward_lock_mode { ONWARD_LOCK_SHARED = 1, ONWARD_LOCK_EXCLUSIVE };

/* Blocks until it is granted. ONWARD_ALL_RANKS takes every shared lock, but one that is reached by
 * fragments only ahead of the first access there. ONWARD_ERR_STATE if this rank holds it. */
ONWARD_API int onward_window_lock(onward_window *window, int rank, enum onward_lock_mode mode);

/* Blocks for a flush, and then releases the lock, even after an error. ONWARD_ERR_STATE unless this
 * rank holds it. */
ONWARD_API int onward_window_unlock(onward_window *window, int rank);

#endif
