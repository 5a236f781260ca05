#include "message/posted.h"

#include <stdlib.h>

/* At most one key for every two buckets. */
static void set_buckets(struct ow_posted_queue *queue, struct ow_posted **buckets, size_t count)
{
    queue->buckets = buckets;
    queue->capacity = count / 2;
    queue->shift = 64U - (unsigned)__builtin_ctzll(count);
}

static size_t bucket_count(const struct ow_posted_queue *queue)
{
    return (size_t)1 << (64U - queue->shift);
}

static void free_buckets(struct ow_posted_queue *queue, struct ow_posted **buckets)
{
    if (buckets != queue->first_buckets)
        free(buckets);
}

void ow_posted_init(struct ow_posted_queue *queue)
{
    *queue = (struct ow_posted_queue){0};
    set_buckets(queue, queue->first_buckets, OW_FIRST_BUCKETS);
}

void ow_posted_destroy(struct ow_posted_queue *queue)
{
    free_buckets(queue, queue->buckets);
}

void ow_posted_grow(struct ow_posted_queue *queue)
{
    size_t count = bucket_count(queue);
    struct ow_posted **old = queue->buckets,
                     **buckets = calloc(4 * count, sizeof(struct ow_posted *));
    if (!buckets) {
        queue->capacity *= 2; /* longer chains are slower, and still right */
        return;
    }
    set_buckets(queue, buckets, 4 * count);
    for (size_t i = 0; i < count; i++) {
        for (struct ow_posted *posted = old[i], *next; posted; posted = next) {
            next = posted->chain;
            posted->chain = NULL;
            *ow_posted_find(queue, posted->key) = posted;
        }
    }
    free_buckets(queue, old);
}

static void uncount(struct ow_posted_queue *queue, unsigned class)
{
    if (class) {
        queue->wildcards--;
        queue->in_class[class]--;
    }
}

void ow_unpost(struct ow_posted_queue *queue, struct ow_posted *posted)
{
    uncount(queue, ow_key_class(posted->key));
    if (posted->chain == posted)
        onward_list_remove(&posted->same);
    else
        ow_posted_pop(queue, ow_posted_find(queue, posted->key));
}

struct ow_posted *ow_take_posted(struct ow_posted_queue *queue, struct ow_key key)
{
    struct ow_posted **link = ow_posted_find(queue, key);
    unsigned oldest_class = 0;
    for (unsigned class = 1; OW_UNLIKELY(queue->wildcards) && class < OW_CLASSES; class ++) {
        struct ow_posted **other =
            queue->in_class[class] ? ow_posted_find(queue, ow_key_widen(key, class)) : link;
        if (*other && (!*link || (*other)->order < (*link)->order)) {
            link = other;
            oldest_class = class;
        }
    }
    struct ow_posted *oldest = *link;
    if (oldest) {
        uncount(queue, oldest_class);
        ow_posted_pop(queue, link);
    }
    return oldest;
}

void ow_each_posted(struct ow_posted_queue *queue, void (*visit)(struct ow_posted *, void *),
                    void *argument)
{
    for (size_t i = 0; queue->keys > 0 && i < bucket_count(queue); i++) {
        for (struct ow_posted *oldest = queue->buckets[i], *next; oldest; oldest = next) {
            next = oldest->chain;
            ONWARD_LIST_EACH (node, &oldest->same)
                visit(ONWARD_CONTAINER(node, struct ow_posted, same), argument);
            visit(oldest, argument);
        }
    }
}
