/* The posted queue: receives that no message has matched, hashed by key. An arrival looks up its
 * key in each class that has receives, and the oldest wins. Nothing here can fail. */
#ifndef OW_POSTED_H
#define OW_POSTED_H

#include "message/key.h"

enum { OW_FIRST_BUCKETS = 64 };

/* The oldest receive of each key is in its bucket's chain, and the others queue behind it. */
struct ow_posted {
    struct ow_key key;
    struct ow_posted *chain; /* itself, for one that queues */
    struct onward_list same;
    uint64_t order;
};

struct ow_posted_queue {
    struct ow_posted **buckets;
    size_t keys, capacity;
    unsigned shift;
    uint64_t next_order;
    size_t wildcards, in_class[OW_CLASSES];
    struct ow_posted *first_buckets[OW_FIRST_BUCKETS];
};

void ow_posted_init(struct ow_posted_queue *queue);
void ow_posted_destroy(struct ow_posted_queue *queue);
void ow_posted_grow(struct ow_posted_queue *queue);
void ow_unpost(struct ow_posted_queue *queue, struct ow_posted *posted);
/* Removes and returns the receive that an arrival matches, if any. Its key has no wildcard. */
struct ow_posted *ow_take_posted(struct ow_posted_queue *queue, struct ow_key key);
/* Calls `visit` on each receive, which it may unpost. */
void ow_each_posted(struct ow_posted_queue *queue, void (*visit)(struct ow_posted *, void *),
                    void *argument);

/* The link that points to a key's oldest receive, or the NULL that ends its bucket. */
static inline struct ow_posted **ow_posted_find(struct ow_posted_queue *queue, struct ow_key key)
{
    struct ow_posted **link = &queue->buckets[ow_key_bucket(key, queue->shift)];
    while (*link && OW_UNLIKELY(!ow_key_equal((*link)->key, key)))
        link = &(*link)->chain;
    return link;
}

static inline void ow_posted_pop(struct ow_posted_queue *queue, struct ow_posted **link)
{
    struct ow_posted *posted = *link;
    OW_ASSUME(posted);
    if (onward_list_empty(&posted->same)) {
        *link = posted->chain;
        queue->keys--;
        return;
    }
    *link = ONWARD_CONTAINER(posted->same.next, struct ow_posted, same);
    (*link)->chain = posted->chain;
    onward_list_remove(&posted->same);
}

static inline bool ow_posted_has_room(const struct ow_posted_queue *queue)
{
    return queue->keys < queue->capacity;
}

/* `plain` promises that the key has no wildcard and the queue has room. */
OW_INLINE void ow_post(struct ow_posted_queue *queue, struct ow_posted *posted, struct ow_key key,
                       bool plain)
{
    if (!plain && ow_key_class(key)) {
        queue->wildcards++;
        queue->in_class[ow_key_class(key)]++;
    }
    if (!plain && !ow_posted_has_room(queue))
        ow_posted_grow(queue);
    struct ow_posted **link = ow_posted_find(queue, key), *oldest = *link;
    posted->key = key;
    posted->order = queue->next_order++;
    if (oldest) {
        posted->chain = posted;
        onward_list_append(&oldest->same, &posted->same);
        return;
    }
    posted->chain = NULL;
    onward_list_init(&posted->same);
    *link = posted;
    queue->keys++;
}

#endif
