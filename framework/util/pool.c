#include "util/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLAB_OBJECTS = 64, OBJECT_ALIGNMENT = 16, SMALLEST_SPARSE = 16 << 10 };

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

void *ow_alloc_lines(size_t size)
{
    size = round_up(size, OW_CACHE_LINE);
    void *memory = aligned_alloc(OW_CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *ow_sparse_alloc(size_t size)
{
    if (size < SMALLEST_SPARSE)
        return ow_alloc_lines(size);
    void *table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return NULL;
    madvise(table, size, MADV_NOHUGEPAGE);
    return table;
}

void ow_sparse_free(void *table, size_t size)
{
    if (size < SMALLEST_SPARSE)
        free(table);
    else if (table)
        munmap(table, size);
}

void ow_pool_init(struct ow_pool *pool, size_t size)
{
    *pool = (struct ow_pool){.size = round_up(size, OBJECT_ALIGNMENT)};
}

bool ow_pool_grow(struct ow_pool *pool)
{
    struct ow_pool_link *slab = ow_alloc_lines(OW_CACHE_LINE + SLAB_OBJECTS * pool->size);
    if (!slab)
        return false;
    slab->next = pool->slabs;
    pool->slabs = slab;
    for (size_t i = SLAB_OBJECTS; i-- > 0;)
        ow_pool_put(pool, (char *)slab + OW_CACHE_LINE + i * pool->size);
    return true;
}

void ow_pool_destroy(struct ow_pool *pool)
{
    while (pool->slabs) {
        struct ow_pool_link *slab = pool->slabs;
        pool->slabs = slab->next;
        free(slab);
    }
    pool->free = NULL;
}
