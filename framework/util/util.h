/* Small things that every layer uses. */
#ifndef OW_UTIL_H
#define OW_UTIL_H

#include <onward/list.h>
#include <onward/status.h>
#include <stdio.h>

#define OW_ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define OW_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define OW_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OW_INLINE static inline __attribute__((always_inline))
#define OW_NOINLINE __attribute__((noinline)) /* a general case, kept out of a fast path */
#define OW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OW_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Two lines, since processors fetch them in pairs. */
enum { OW_CACHE_LINE = 128, OW_ERROR_MAX = 2048 };

/* Zeroed memory that shares no cache line with anything else. NULL sets errno. */
void *ow_alloc_lines(size_t size);

/* The same for a table with an entry for each rank, where only the pages in use take memory. It is
 * freed with its size; NULL is ignored. */
void *ow_sparse_alloc(size_t size);
void ow_sparse_free(void *table, size_t size);

/* FNV-1a, which is the same on every host. Another seed gives another function. */
static inline uint64_t ow_hash_text(uint64_t seed, const char *text)
{
    uint64_t hash = seed ^ 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

/* onward_fail() for static text, cheap enough for a polling loop. */
int ow_fail_plainly(int status, const char *text);

/* Flushes a stream, unless another thread holds it. */
void ow_flush_if_free(FILE *stream);

/* From here on, logged lines name this rank. */
void ow_log_set_rank(int rank);

/* `delay` from now, without overflow. */
int64_t ow_deadline(int64_t delay);

#endif
