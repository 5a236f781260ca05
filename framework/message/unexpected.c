#include "message/unexpected.h"

#include <errno.h>
#include <stdlib.h>

/* An empty queue with room for more than KEPT_CAPACITY gives its memory back. */
enum { FIRST_CAPACITY = 64, KEPT_CAPACITY = 1 << 17, LOOKS_BEFORE_INDEX = 8 };

static void drop_indexes(struct ow_unexpected *queue)
{
    for (unsigned class = 0; class < OW_CLASSES; class ++) {
        free(queue->indexes[class].buckets);
        queue->indexes[class].buckets = NULL;
    }
    queue->indexed = 0;
}

void ow_unexpected_destroy(struct ow_unexpected *queue)
{
    drop_indexes(queue);
    free(queue->at);
    *queue = (struct ow_unexpected){0};
}

static bool matches(const struct ow_unexpected *queue, uint32_t position, struct ow_key key,
                    unsigned class)
{
    return ow_key_equal(ow_key_widen(queue->at[position].key, class), key);
}

/* The link that names the oldest envelope of a key of this class, or the 0 that ends its bucket. */
static uint32_t *find_link(struct ow_unexpected *queue, struct ow_key key, unsigned class)
{
    uint32_t *link = &queue->indexes[class].buckets[ow_key_bucket(key, queue->shift)];
    while (*link && !matches(queue, *link, key, class))
        link = &queue->indexes[class].links[*link].chain;
    return link;
}

static uint32_t *link_for(struct ow_unexpected *queue, uint32_t position, unsigned class)
{
    return find_link(queue, ow_key_widen(queue->at[position].key, class), class);
}

static void index_add(struct ow_unexpected *queue, uint32_t position, unsigned class)
{
    struct ow_index_links *links = queue->indexes[class].links;
    uint32_t *link = link_for(queue, position, class), oldest = *link;
    if (!oldest) {
        links[position] = (struct ow_index_links){0, position, position};
        *link = position;
        return;
    }
    links[position] = (struct ow_index_links){0, links[oldest].older, oldest};
    links[links[oldest].older].newer = position;
    links[oldest].older = position;
}

static void index_remove(struct ow_unexpected *queue, uint32_t position, unsigned class)
{
    struct ow_index_links *links = queue->indexes[class].links, own = links[position];
    uint32_t *link = link_for(queue, position, class);
    links[own.older].newer = own.newer;
    links[own.newer].older = own.older;
    if (*link != position)
        return;
    links[own.newer].chain = own.chain;
    *link = own.newer == position ? own.chain : own.newer;
}

/* Between uses, an index's buckets are all 0. */
static bool build_index(struct ow_unexpected *queue, unsigned class)
{
    if (!queue->indexes[class].buckets) {
        uint32_t *buckets =
            calloc(queue->capacity, sizeof *buckets + sizeof(struct ow_index_links));
        if (!buckets)
            return false;
        queue->indexes[class].buckets = buckets;
        queue->indexes[class].links = (struct ow_index_links *)(buckets + queue->capacity);
    }
    for (uint32_t position = queue->at[0].newer; position; position = queue->at[position].newer)
        index_add(queue, position, class);
    queue->indexed |= 1U << class;
    return true;
}

uint32_t ow_unexpected_find(struct ow_unexpected *queue, struct ow_key key)
{
    unsigned class = ow_key_class(key);
    uint32_t position = queue->count ? queue->at[0].newer : 0;
    /* Without memory for an index, this goes on to the end. */
    for (size_t looks = 1; position && !matches(queue, position, key, class); looks++) {
        if (queue->indexed & 1U << class ||
            (looks == LOOKS_BEFORE_INDEX && build_index(queue, class)))
            return *find_link(queue, key, class);
        position = queue->at[position].newer;
    }
    return position;
}

static bool grow(struct ow_unexpected *queue)
{
    uint32_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
    errno = ENOMEM;
    struct ow_envelope *at = capacity ? realloc(queue->at, capacity * sizeof *at) : NULL;
    if (!at)
        return false;
    if (!queue->at) {
        at[0] = (struct ow_envelope){0};
        queue->used = 1;
    }
    drop_indexes(queue);
    queue->at = at;
    queue->capacity = capacity;
    queue->shift = 64U - (unsigned)__builtin_ctz(capacity);
    return true;
}

uint32_t ow_unexpected_add(struct ow_unexpected *queue, struct ow_key key)
{
    uint32_t position = queue->free;
    if (position)
        queue->free = queue->at[position].newer;
    else if (queue->used < queue->capacity || grow(queue))
        position = queue->used++;
    else
        return 0;
    struct ow_envelope *at = queue->at;
    at[position].key = key;
    at[position].older = at[0].older;
    at[position].newer = 0;
    at[at[0].older].newer = position;
    at[0].older = position;
    queue->count++;
    queue->held++;
    for (unsigned class = 0; queue->indexed >> class; class ++)
        if (queue->indexed & 1U << class)
            index_add(queue, position, class);
    return position;
}

void ow_unexpected_take(struct ow_unexpected *queue, uint32_t position)
{
    struct ow_envelope *at = queue->at;
    for (unsigned class = 0; queue->indexed >> class; class ++)
        if (queue->indexed & 1U << class)
            index_remove(queue, position, class);
    at[at[position].older].newer = at[position].newer;
    at[at[position].newer].older = at[position].older;
    at[position].older = position;
    if (--queue->count == 0)
        queue->indexed = 0;
}

void ow_unexpected_free(struct ow_unexpected *queue, uint32_t position)
{
    queue->at[position].newer = queue->free;
    queue->free = position;
    if (--queue->held > 0)
        return;
    queue->free = 0;
    queue->used = 1;
    if (queue->capacity > KEPT_CAPACITY)
        ow_unexpected_destroy(queue);
}
