/* Objects of one size, handed out without malloc once the pool has grown. It takes no lock. */
#ifndef OW_POOL_H
#define OW_POOL_H

#include "util/util.h"

#include <sanitizer/asan_interface.h>

struct ow_pool_link {
    struct ow_pool_link *next;
};

struct ow_pool {
    struct ow_pool_link *free, *slabs;
    size_t size;
};

void ow_pool_init(struct ow_pool *pool, size_t size);
/* Frees every object, returned or not. */
void ow_pool_destroy(struct ow_pool *pool);
bool ow_pool_grow(struct ow_pool *pool);

/* From a pool that has a free object. Its contents are undefined. */
static inline void *ow_pool_take(struct ow_pool *pool)
{
    struct ow_pool_link *object = pool->free;
    ASAN_UNPOISON_MEMORY_REGION(object, pool->size);
    pool->free = object->next;
    return object;
}

/* The same from any pool. NULL sets errno. */
static inline void *ow_pool_get(struct ow_pool *pool)
{
    return OW_LIKELY(pool->free) || ow_pool_grow(pool) ? ow_pool_take(pool) : NULL;
}

static inline void ow_pool_put(struct ow_pool *pool, void *object)
{
    struct ow_pool_link *link = object;
    link->next = pool->free;
    pool->free = link;
    ASAN_POISON_MEMORY_REGION(object, pool->size);
}

#endif
