/* Memory for the converted arguments of one call: the stack, and beyond that the heap. */
#ifndef OM_SCRATCH_H
#define OM_SCRATCH_H

#include "mpi/core/shared.h"

#include <limits.h>
#include <stdlib.h>

/* A converted result starts as this, or a handle as NULL, so that what the standard call leaves
 * alone is left alone in the program too. */
enum { UNSET = INT_MIN };

struct scratch {
    size_t used; /* words of `stack` */
    struct scratch_block {
        struct scratch_block *next;
        uint64_t words[];
    } * heap;
    uint64_t stack[512];
};

static inline void scratch_init(struct scratch *scratch)
{
    scratch->used = 0;
    scratch->heap = NULL;
}

/* Room for `count` elements. A negative count gets none, and the standard call reports it. */
static inline void *scratch_take(struct scratch *scratch, MPI_Count count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count < 0 ? 0 : count, size, &bytes) || bytes > PTRDIFF_MAX)
        om_out_of_memory(SIZE_MAX);
    size_t words = bytes / sizeof(uint64_t) + 1;
    if (OM_LIKELY(words <= sizeof scratch->stack / sizeof(uint64_t) - scratch->used)) {
        scratch->used += words;
        return &scratch->stack[scratch->used - words];
    }
    struct scratch_block *block = malloc(sizeof *block + bytes);
    if (!block)
        om_out_of_memory(bytes);
    block->next = scratch->heap;
    scratch->heap = block;
    return block->words;
}

static inline void scratch_fini(struct scratch *scratch)
{
    for (struct scratch_block *block; (block = scratch->heap); free(block))
        scratch->heap = block->next;
}

#endif
