/* Large transfers: what bulk.c, direct.c and ways.c have in common. */
#ifndef SM_BULK_H
#define SM_BULK_H

#include "inbox.h"

enum {
    PAGE = 4096, /* the unit in which a transfer is shared out, whatever the system's pages are */
    TICKETS = 64,
    MAPPINGS = 32,
    SIZE_CLASSES = 14,
};

/* A direct copy goes from one buffer to the other: by the kernel, or plainly where the other side's
 * buffer is from onward_alloc(). */
enum way {
    BY_RING,  /* the sender copies into the receiver's ring while the receiver copies out */
    BY_SPLIT, /* each side copies half, directly */
    BY_PULL,  /* the receiver copies it all, directly */
    WAYS
};

/* Where a buffer is, if it is in a segment. */
struct location {
    struct onward_segment_name name;
    size_t offset;
};

struct ticket {
    _Atomic uint64_t claims; /* see bulk.c */
};

/* What the two sides of each open transfer share, in its receiver's home segment. */
struct tickets {
    /* Bytes that the sender has copied directly. The receiver watches these, so they lie apart from
     * the claims, which the sender writes for each chunk. */
    _Alignas(APART) _Atomic uint64_t pushed[TICKETS];
    /* The first half, which is used most, have a cache line each. */
    struct ticket lines[TICKETS / 2][LINE / sizeof(struct ticket)];
};

/* Of the buffers that are shared, by ticket. */
struct locations {
    struct location targets[TICKETS], sources[TICKETS];
};

/* What the receiver alone knows of a ticket. */
struct loan {
    struct onward_bulk *bulk; /* the open transfer that has it */
    uint8_t generation;
    bool outstanding; /* the last transfer has ended here, but its sender may still look */
};

/* What each way has lately cost, for one class of transfers. */
struct costs {
    float per_byte[WAYS];   /* 0 until it has been tried */
    uint64_t tried[WAYS];   /* in which run, last */
    uint64_t runs, samples; /* so far; and in this run */
    float least;            /* of this run's samples */
    enum way way;           /* of this run */
};

/* The receives that are open together are timed together. */
struct sample {
    struct costs *costs; /* NULL if none is being taken */
    int64_t start;
    size_t bytes;
    unsigned transfers, open;
};

/* An endpoint's transfers. */
struct transfers {
    struct onward_list sending, receiving;
    struct loan loans[TICKETS];
    struct sample sample;
    struct costs costs[2 * SIZE_CLASSES];     /* for private buffers, then for shared ones */
    struct onward_segment mappings[MAPPINGS]; /* of peers' buffers */
    unsigned next_mapping;
};

#endif
