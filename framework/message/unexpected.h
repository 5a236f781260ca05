/* The unexpected queue: the envelopes of messages that came before their receives. There may be
 * millions, so they are small and lie in one array, named by their positions; 0 is none.
 *
 * A receive first looks at the few oldest. Only if that fails is a hash index built, for the
 * receive's class, and it is kept until the queue is empty. */
#ifndef OW_UNEXPECTED_H
#define OW_UNEXPECTED_H

#include "message/key.h"

enum ow_whereabouts {
    OW_DATA_HERE,
    OW_DATA_ENCLOSED, /* here, and its sender waits to hear of the match */
    OW_DATA_REMOTE,
    OW_DATA_PIPELINED,
};

struct ow_envelope {
    struct ow_key key;
    uint32_t older, newer; /* in order of arrival; itself, once it is taken */
    unsigned peer : 30;
    enum ow_whereabouts state : 2;
    uint32_t slot; /* of its send, unless OW_DATA_HERE */
    uint64_t length;
    union {
        char small[8];
        char *data;     /* from malloc(), if it is longer */
        uint64_t where; /* as in its RTS */
        struct ow_early *early;
    };
};

/* The oldest envelope of each key is in its bucket's chain, and all of that key are in a ring. */
struct ow_index_links {
    uint32_t chain, older, newer;
};

struct ow_unexpected {
    uint32_t count; /* in the queue */
    uint32_t held;  /* those, and the ones that are taken and not yet freed */
    uint32_t used, capacity, free;
    unsigned indexed; /* a bit for each class whose index is in use */
    unsigned shift;
    struct ow_envelope *at; /* at[0] heads the order of arrival */
    struct {
        uint32_t *buckets;
        struct ow_index_links *links;
    } indexes[OW_CLASSES];
};

/* A queue starts as all zero. */
void ow_unexpected_destroy(struct ow_unexpected *queue);

/* Appends an envelope, which moves the others; the caller fills in all but its key. 0 sets errno.
 */
uint32_t ow_unexpected_add(struct ow_unexpected *queue, struct ow_key key);
/* The oldest that a receive's key matches. */
uint32_t ow_unexpected_find(struct ow_unexpected *queue, struct ow_key key);
/* The first takes an envelope out of matching, and the second then frees its position. */
void ow_unexpected_take(struct ow_unexpected *queue, uint32_t position);
void ow_unexpected_free(struct ow_unexpected *queue, uint32_t position);

static inline bool ow_is_taken(const struct ow_unexpected *queue, uint32_t position)
{
    return queue->at[position].older == position;
}

#endif
