#include <onward/copy.h>

#ifdef __x86_64__
#include <immintrin.h>

enum { VECTOR = sizeof(__m256i), STRIDE = 4 * VECTOR, AHEAD = 1024, SHORTEST_BY_VECTORS = 2048 };

__attribute__((target("avx2"))) static inline void copy_stride(char *to, const char *from)
{
    const __m256i_u *in = (const __m256i_u *)from;
    __m256i_u *out = (__m256i_u *)to;
    __m256i a = in[0], b = in[1], c = in[2], d = in[3];
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
}

/* The first and last strides overlap the others, whose stores are then whole cache lines. */
__attribute__((target("avx2"))) static void copy_by_vectors(char *to, const char *from,
                                                            size_t length)
{
    copy_stride(to, from);
    for (size_t at = STRIDE - (uintptr_t)to % STRIDE; at < length - STRIDE; at += STRIDE) {
        /* The processor's own prefetcher starts afresh at each page. */
        __builtin_prefetch((const void *)((uintptr_t)from + at + AHEAD));
        __builtin_prefetch((const void *)((uintptr_t)from + at + AHEAD + STRIDE / 2));
        copy_stride(to + at, from + at);
    }
    copy_stride(to + length - STRIDE, from + length - STRIDE);
}
#endif

void onward_copy_long(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
    /* For these lengths memcpy() uses `rep movsb`, which AMD's processors run several times slower
     * when the two addresses are nearly aligned, as a ring's and one from malloc() are. */
    if (length >= SHORTEST_BY_VECTORS && __builtin_cpu_is("amd") &&
        __builtin_cpu_supports("avx2")) {
        copy_by_vectors(to, from, length);
        return;
    }
#endif
    memcpy(to, from, length);
}
