/* What a message is matched by. A receive's key may have a wildcard for its source, its tag or
 * both, which makes four classes. */
#ifndef OW_KEY_H
#define OW_KEY_H

#include "util/util.h"

#include <onward/message.h>

enum { OW_WILD_SOURCE = 1, OW_WILD_TAG = 2, OW_CLASSES = 4 };

struct ow_key {
    uint64_t space, who; /* who: the source above the tag */
};

/* Reserved tags are negative and have a space of their own, which no wildcard tag reaches. */
static inline struct ow_key ow_key(uint64_t group_id, int source, int tag)
{
    return (struct ow_key){group_id << 1 | (tag < ONWARD_ANY_TAG),
                           (uint64_t)(uint32_t)source << 32 | (uint32_t)tag};
}

static inline int ow_key_source(struct ow_key key)
{
    return (int)(key.who >> 32);
}

static inline int ow_key_tag(struct ow_key key)
{
    return (int)key.who;
}

static inline unsigned ow_key_class(struct ow_key key)
{
    return (ow_key_source(key) == ONWARD_ANY_SOURCE ? OW_WILD_SOURCE : 0U) |
           (ow_key_tag(key) == ONWARD_ANY_TAG ? OW_WILD_TAG : 0U);
}

/* The key of this class that matches a message's. */
static inline struct ow_key ow_key_widen(struct ow_key key, unsigned class)
{
    int source = class & OW_WILD_SOURCE ? ONWARD_ANY_SOURCE : ow_key_source(key);
    int tag = class & OW_WILD_TAG ? ONWARD_ANY_TAG : ow_key_tag(key);
    return (struct ow_key){key.space, ow_key(0, source, tag).who};
}

static inline bool ow_key_equal(struct ow_key a, struct ow_key b)
{
    return a.who == b.who && a.space == b.space;
}

/* Its bucket among 2^(64 - shift), which are at least eight. Programs count their tags, so a run of
 * eight gets one cache line. */
static inline size_t ow_key_bucket(struct ow_key key, unsigned shift)
{
    uint64_t hash = (key.who / 8 + key.space * 0x6659fd93U) * 0x9e3779b97f4a7c15U;
    return (size_t)((hash >> shift) ^ (key.who % 8));
}

#endif
