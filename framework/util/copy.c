#include <onward/copy.h>

/* A sanitizer's runtime has these, if the program was built with one. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern __attribute__((weak, visibility("default"))) void *__asan_region_is_poisoned(void *bytes,
                                                                                    size_t length);
extern __attribute__((weak, visibility("default"))) void __sanitizer_print_stack_trace(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

bool onward_is_poisoned(void *bytes, size_t length)
{
    return __asan_region_is_poisoned && __asan_region_is_poisoned(bytes, length);
}

#ifdef __x86_64__
#include <immintrin.h>
#include <stdbool.h>

enum { LINE = 64, STRIDE = 4 * sizeof(__m256i), AHEAD = 1024, LONG = 1024, PAGE = 4096 };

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

/* From Zen 5 on, `rep movsb` overwrites a line without first fetching it from the core that last
 * read it, which is four times faster between chiplets. Before, vectors are as fast or faster. On
 * all of them it crawls when `to` is just ahead of `from` within a page, as a block from malloc()
 * is of a ring. */
static bool suits_movsb(const void *to, const void *from)
{
#if __GNUC__ >= 11 || defined __clang__ /* older ones do not know the name */
    if (__builtin_cpu_is("amdfam19h"))
        return false;
#endif
    size_t lead = ((uintptr_t)to - (uintptr_t)from) % PAGE;
    return (lead == 0 || lead >= LINE) && !__builtin_cpu_is("amdfam15h") &&
           !__builtin_cpu_is("amdfam17h");
}
#endif

void onward_copy_long(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
    /* On AMD's processors, which way memcpy() takes depends on the version of the C library. */
    if (length >= LONG && !__sanitizer_print_stack_trace && __builtin_cpu_is("amd") &&
        __builtin_cpu_supports("avx2")) {
        if (suits_movsb(to, from))
            __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
        else
            copy_by_vectors(to, from, length);
        return;
    }
#endif
    memcpy(to, from, length);
}
