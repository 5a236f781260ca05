/* Large transfers: their state, shared and private. */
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

struct choice {
    enum way way;
    uint16_t unasked; /* how many more of its class may come through the ring, with no CTS */
    bool on_trial;    /* it starts a run of the ring, after another way has held */
};

/* Where a buffer is, if it is in a segment. */
struct location {
    struct onward_segment_name name;
    size_t offset;
};

struct ticket {
    _Atomic uint64_t claims; /* see ticket.h */
};

/* What the two sides of each open transfer share, in its receiver's home segment. */
struct tickets {
    /* Bytes that the sender has copied directly. The receiver watches these, so they lie apart from
     * the claims, which the sender writes for each chunk. */
    _Alignas(APART) _Atomic uint64_t written[TICKETS];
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

/* Nanoseconds a byte. The period is from one sample's start to the next one's, so it includes what
 * a way costs the program afterwards, in cache misses. */
struct cost {
    float transfer, period;
};

/* Between the ways, for one class of transfers. */
struct contest {
    enum way holder, way;                   /* the best so far; that of this run */
    struct cost run, holders_last, winning; /* the least of each run's samples */
    uint64_t runs, due[WAYS];               /* so far; when each is tried next */
    unsigned samples;                       /* of this run */
    /* The latest sample: the receives that were open together. */
    int64_t start, end;
    size_t bytes;
    unsigned transfers, open;
    bool exchanging;     /* a send was still open at its end */
    uint32_t ring_bytes; /* the inbox's count at its start */
};

/* An endpoint's transfers. */
struct transfers {
    struct onward_list sending, receiving;
    struct loan loans[TICKETS];
    struct contest contests[2 * SIZE_CLASSES]; /* for private buffers, then for shared ones */
    struct onward_segment mappings[MAPPINGS];  /* of peers' buffers */
    unsigned next_mapping;
};

#endif
