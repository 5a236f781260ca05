/* Matching in MPI's order, at a cost that does not grow with the queues.
 *
 * A receive's key may have a wildcard for its source, its tag or both, which makes four classes.
 * An arrival looks up its key in each class that has receives, and the oldest wins. A waiting
 * message is filed under its exact key, and under a wildcard class's key once a receive of that
 * class has asked; so a receive makes one look-up. Nothing here can fail. */
#ifndef OW_MATCH_H
#define OW_MATCH_H

#include "util/util.h"

#include <onward/message.h>

enum { OW_WILD_SOURCE = 1, OW_WILD_TAG = 2, OW_CLASSES = 4, OW_FIRST_BUCKETS = 64 };

struct ow_key {
    uint64_t space, who; /* who: the source above the tag */
};

/* The oldest entry of each key is in its bucket's chain, and the others queue behind it. */
struct ow_entry {
    struct ow_key key;
    struct ow_entry *chain; /* itself, for one that queues */
    struct onward_list same;
};

struct ow_table {
    struct ow_entry **buckets;
    size_t keys, capacity;
    unsigned shift;
    struct ow_entry *first_buckets[OW_FIRST_BUCKETS];
};

struct ow_posted {
    struct ow_entry entry;
    uint64_t order;
};

struct ow_waiting {
    struct onward_list node;
    struct ow_entry entries[OW_CLASSES];
};

struct ow_matcher {
    uint64_t next_order;
    size_t wildcards, posted_in[OW_CLASSES];
    struct onward_list arrivals;
    unsigned filed; /* a bit for each wildcard class that waiting messages are filed in */
    struct ow_table posted, waiting;
};

void ow_matcher_init(struct ow_matcher *matcher);
void ow_matcher_destroy(struct ow_matcher *matcher);
void ow_table_grow(struct ow_table *table);

/* Calls `visit` on each posted receive, which it may unpost. */
void ow_each_posted(struct ow_matcher *matcher, void (*visit)(struct ow_posted *, void *),
                    void *argument);
struct ow_posted *ow_find_posted_wild(struct ow_matcher *matcher, struct ow_key key);

/* The caller has set the key of entries[0]. */
void ow_add_waiting(struct ow_matcher *matcher, struct ow_waiting *waiting);
void ow_remove_waiting(struct ow_matcher *matcher, struct ow_waiting *waiting);
struct ow_waiting *ow_find_waiting(struct ow_matcher *matcher, struct ow_key key);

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

/* The link that points to a key's oldest entry, or the NULL that ends its bucket. */
static inline struct ow_entry **ow_table_find(struct ow_table *table, struct ow_key key)
{
    /* Programs count their tags, so a run of eight gets one cache line of buckets. */
    uint64_t hash = (key.who / 8 + key.space * 0x6659fd93U) * 0x9e3779b97f4a7c15U;
    struct ow_entry **link = &table->buckets[(hash >> table->shift) ^ (key.who % 8)];
    while (*link && OW_UNLIKELY((*link)->key.who != key.who || (*link)->key.space != key.space))
        link = &(*link)->chain;
    return link;
}

static inline bool ow_table_has_room(const struct ow_table *table)
{
    return table->keys < table->capacity;
}

OW_INLINE void ow_table_put(struct ow_table *table, struct ow_entry *entry, struct ow_key key)
{
    struct ow_entry **link = ow_table_find(table, key);
    entry->key = key;
    struct ow_entry *oldest = *link;
    if (oldest) {
        entry->chain = entry;
        onward_list_append(&oldest->same, &entry->same);
        return;
    }
    entry->chain = NULL;
    onward_list_init(&entry->same);
    *link = entry;
    table->keys++;
}

static inline void ow_table_add(struct ow_table *table, struct ow_entry *entry, struct ow_key key)
{
    if (OW_UNLIKELY(!ow_table_has_room(table)))
        ow_table_grow(table);
    ow_table_put(table, entry, key);
}

static inline void ow_table_pop(struct ow_table *table, struct ow_entry **link)
{
    struct ow_entry *entry = *link;
    OW_ASSUME(entry);
    if (onward_list_empty(&entry->same)) {
        *link = entry->chain;
        table->keys--;
        return;
    }
    *link = ONWARD_CONTAINER(entry->same.next, struct ow_entry, same);
    (*link)->chain = entry->chain;
    onward_list_remove(&entry->same);
}

static inline void ow_table_remove(struct ow_table *table, struct ow_entry *entry)
{
    if (entry->chain == entry)
        onward_list_remove(&entry->same);
    else
        ow_table_pop(table, ow_table_find(table, entry->key));
}

/* For a key with no wildcard, and a table that has room. */
OW_INLINE void ow_post_exact(struct ow_matcher *matcher, struct ow_posted *posted,
                             struct ow_key key)
{
    posted->order = matcher->next_order++;
    ow_table_put(&matcher->posted, &posted->entry, key);
}

static inline void ow_post(struct ow_matcher *matcher, struct ow_posted *posted, struct ow_key key)
{
    unsigned class = ow_key_class(key);
    if (OW_UNLIKELY(class)) {
        matcher->wildcards++;
        matcher->posted_in[class]++;
    }
    posted->order = matcher->next_order++;
    ow_table_add(&matcher->posted, &posted->entry, key);
}

static inline void ow_unpost(struct ow_matcher *matcher, struct ow_posted *posted)
{
    unsigned class = ow_key_class(posted->entry.key);
    if (class) {
        matcher->wildcards--;
        matcher->posted_in[class]--;
    }
    ow_table_remove(&matcher->posted, &posted->entry);
}

/* Removes and returns the receive that an arrival matches, if any. Its key has no wildcard. */
static inline struct ow_posted *ow_take_posted(struct ow_matcher *matcher, struct ow_key key)
{
    if (OW_UNLIKELY(matcher->wildcards)) {
        struct ow_posted *oldest = ow_find_posted_wild(matcher, key);
        if (oldest)
            ow_unpost(matcher, oldest);
        return oldest;
    }
    struct ow_entry **link = ow_table_find(&matcher->posted, key), *entry = *link;
    if (entry)
        ow_table_pop(&matcher->posted, link);
    return (struct ow_posted *)entry;
}

#endif
