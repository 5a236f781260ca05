/* What an origin and a target say to each other, in fragments of the kind OW_RMA. The first word of
 * the header is a struct ow_rma_header.
 *
 * verb             word 1                  payload
 * an access        its offset              `in`; for a compare-and-swap, then what it expects
 * the same, LISTED the number of extents   the extents, and then as above
 * CHECK            the number of extents   extents of an access that follows, up to its LAST
 * FLUSH, UNLOCK
 * NOTICE           its tag
 * LOCK             its mode
 * GRANT, RING
 * REPLY            bytes answered          those bytes, or none if they were refused
 * PULL             its offset              struct ow_range, in the origin's memory
 * BATCH                                    several of these: each a struct ow_batched and a payload
 *
 * A request with the flag ANSWER gets replies, in order: its old data if it fetches any, in any
 * number of fragments, and otherwise an empty one. */
#ifndef OW_RMA_WIRE_H
#define OW_RMA_WIRE_H

#include "peer/peer.h"

#include <onward/rma.h>

/* These continue enum onward_verb. */
enum ow_verb {
    OW_CHECK = ONWARD_COMPARE_SWAP + 1, /* so that a refused access changes nothing */
    OW_FLUSH,
    OW_NOTICE,
    OW_LOCK,
    OW_UNLOCK,
    OW_GRANT,
    OW_RING, /* a lock or a fence's count has changed in shared memory */
    OW_REPLY,
    OW_BATCH,
    OW_PULL, /* a long combine that is handed off, and whose data the target reads itself */
};

enum ow_rma_flags {
    OW_ANSWER = 1,
    OW_FETCHES = 2,
    OW_LISTED = 4,
    OW_LAST = 8,     /* of its access's fragments */
    OW_HANDED = 16,  /* see handoff.c */
    OW_REFUSED = 32, /* in a reply: this or an earlier access lay outside the window */
};

enum { OW_EXTENTS_MAX = 128 }; /* in one fragment, or other piece of an access */

/* Long enough to repay a system call, and short enough to stay in the cache and let others in. */
enum { OW_PIECE_MAX = 256 << 10 };

/* A window's id is its place in the receiver's table, under a count of that place's uses. */
enum { OW_WINDOW_PLACE_BITS = 18, OW_WINDOW_ID_BITS = 30, OW_OPERATIONS = 1 << 16 };

struct ow_range {
    uint64_t offset, length;
};

struct ow_batched {
    struct onward_header header;
    uint64_t length;
};

struct ow_rma_header {
    unsigned verb, flags, operation;
    uint32_t window;
    uint64_t word;
};

static inline struct onward_header ow_rma_encode(struct ow_rma_header header)
{
    return (struct onward_header){{OW_RMA | header.verb << 8 | header.flags << 12 |
                                       (uint64_t)header.operation << 18 |
                                       (uint64_t)header.window << 34,
                                   header.word}};
}

static inline struct ow_rma_header ow_rma_decode(struct onward_header header)
{
    uint64_t word = header.words[0];
    return (struct ow_rma_header){.verb = word >> 8 & 15,
                                  .flags = word >> 12 & 63,
                                  .operation = word >> 18 & (OW_OPERATIONS - 1),
                                  .window = (uint32_t)(word >> 34),
                                  .word = header.words[1]};
}

#endif
