/* Long copies between cores. On x86-64 there are three ways, and no flag says which is fastest, so
 * the copies are timed.
 *
 * Some processors' `rep movsb` overwrites a line without first fetching it from the core that last
 * read it, which is several times faster; on others vectors win. Streaming stores go round the
 * caches. They take twice as long between cores that share one, and half as long between cores that
 * do not, so that choice is made for each peer. */
#include <onward/copy.h>

#include <stdatomic.h>

/* A sanitizer's runtime has these, if the program was built with one. */
#define WEAK extern __attribute__((weak, visibility("default")))
WEAK void *__asan_region_is_poisoned(void *bytes, size_t length);
WEAK void __sanitizer_print_stack_trace(void);

bool onward_sanitized;

bool onward_is_poisoned(void *bytes, size_t length)
{
    return __asan_region_is_poisoned && __asan_region_is_poisoned(bytes, length);
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

enum { LINE = 64, STRIDE = 4 * sizeof(__m256i), AHEAD = 1024 };

/* Outside these lengths, memcpy() knows best. */
enum { SHORTEST = 1024, LONGEST = 1 << 20 };

/* Now and then, a few copies that are long enough make a trial: the way in use has the first half,
 * and a challenger the second. A win must be repeated at once. The pauses between trials start
 * short, since the first ones meet page faults, and double a few times. */
enum { PAIRS = ONWARD_COPIER_PAIRS, WINS = 2, FIRST_PAUSE = 32, DOUBLINGS = 5 };
enum { STREAMED_LENGTH = 4 << 10 };

enum way { BY_VECTORS, BY_MOVSB, BY_MEMCPY, BY_STREAMING };
static _Atomic enum way best = BY_MEMCPY; /* of those that go through the caches */

static void guess_best(void)
{
    enum { ENHANCED_MOVSB = 1 << 9 };
    unsigned a, b = 0, c, d;
    __builtin_cpu_init();
    __get_cpuid_count(7, 0, &a, &b, &c, &d);
    if (!onward_sanitized && __builtin_cpu_supports("avx2"))
        best = b & ENHANCED_MOVSB ? BY_MOVSB : BY_VECTORS;
}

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

/* Only whole cache lines are streamed. */
__attribute__((target("avx2"))) static void copy_by_streaming(char *to, const char *from,
                                                              size_t length)
{
    size_t at = -(uintptr_t)to % LINE;
    memcpy(to, from, at);
    for (; at + LINE <= length; at += LINE) {
        const __m256i_u *in = (const __m256i_u *)(from + at);
        __m256i *out = (__m256i *)(void *)(to + at);
        _mm256_stream_si256(out, in[0]);
        _mm256_stream_si256(out + 1, in[1]);
    }
    memcpy(to + at, from + at, length - at);
    /* A release store does not order streaming ones. With this, it pairs with the peer's acquire as
     * after any other copy. */
    _mm_sfence();
}

static void copy_by(enum way way, void *to, const void *from, size_t length)
{
    if (way == BY_MEMCPY || length < SHORTEST || length > LONGEST)
        memcpy(to, from, length);
    else if (way == BY_STREAMING)
        copy_by_streaming(to, from, length);
    else if (way == BY_MOVSB && !onward_copy_clashes(to, from))
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
    else
        copy_by_vectors(to, from, length);
}

static enum way best_cached(void)
{
    return atomic_load_explicit(&best, memory_order_relaxed);
}

void onward_copy_long(void *to, const void *from, size_t length)
{
    copy_by(best_cached(), to, from, length);
}

/* Distances change as the system moves ranks, and the processor does not. */
static enum way challenger_of(const struct onward_copier *copier, enum way cached)
{
    if (copier->streams)
        return cached;
    if (copier->trials % 4 < 3)
        return BY_STREAMING;
    return cached == BY_MOVSB ? BY_VECTORS : BY_MOVSB;
}

/* The part of the holder's time that a challenger must stay under. Streaming has a handicap, since
 * the peer then reads from memory, which the writer's time does not show. */
static float margin_for(const struct onward_copier *copier, enum way challenger)
{
    return challenger == BY_STREAMING ? 0.7F : copier->streams ? 1.1F : 0.85F;
}

/* Nearly every pair must agree. A single copy can be quick by luck, as when the peer's cache no
 * longer holds its lines. */
static void end_trial(struct onward_copier *copier, enum way challenger)
{
    copier->wins = copier->faster >= PAIRS - 2 ? copier->wins + 1 : 0;
    copier->turn = copier->faster = 0;
    if (copier->wins > 0 && copier->wins < WINS)
        return;
    if (copier->wins > 0 && (copier->streams || challenger == BY_STREAMING))
        copier->streams = !copier->streams;
    else if (copier->wins > 0)
        atomic_store_explicit(&best, challenger, memory_order_relaxed);
    copier->wins = 0;
    copier->pause = (unsigned)FIRST_PAUSE
                    << (copier->trials < DOUBLINGS ? copier->trials : DOUBLINGS);
    copier->trials++;
}

static bool is_timed(size_t length)
{
    return length >= STREAMED_LENGTH && best_cached() != BY_MEMCPY;
}

void onward_copy_to_peer(struct onward_copier *copier, void *to, const void *from, size_t length)
{
    enum way cached = best_cached(), holder = copier->streams ? BY_STREAMING : cached;
    if (!is_timed(length)) {
        copy_by(cached, to, from, length);
        return;
    }
    if (copier->pause > 0) {
        copier->pause--;
        copy_by(holder, to, from, length);
        return;
    }
    unsigned turn = copier->turn++;
    enum way challenger = challenger_of(copier, cached);
    int64_t start = onward_now();
    copy_by(turn < PAIRS ? holder : challenger, to, from, length);
    _mm_mfence(); /* so that the time includes the stores */
    float cost = (float)(onward_now() - start) / (float)length;
    if (turn < PAIRS)
        copier->costs[turn] = cost;
    else
        copier->faster += cost < margin_for(copier, challenger) * copier->costs[turn - PAIRS];
    if (copier->turn == 2 * PAIRS)
        end_trial(copier, challenger);
}

bool onward_copier_wants(struct onward_copier *copier, size_t length)
{
    if (!is_timed(length))
        return false;
    if (copier->streams || copier->pause == 0)
        return true;
    copier->pause--; /* the caller's own stores also bring the next trial nearer */
    return false;
}

bool onward_copy_beats_stores(size_t length)
{
    return length >= SHORTEST && best_cached() == BY_MOVSB;
}

#else

static void guess_best(void)
{
}

void onward_copy_long(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
}

void onward_copy_to_peer(struct onward_copier *copier, void *to, const void *from, size_t length)
{
    (void)copier;
    memcpy(to, from, length);
}

bool onward_copier_wants(struct onward_copier *copier, size_t length)
{
    (void)copier;
    (void)length;
    return false;
}

bool onward_copy_beats_stores(size_t length)
{
    (void)length;
    return false;
}

#endif

__attribute__((constructor)) static void prepare(void)
{
    onward_sanitized = __sanitizer_print_stack_trace != NULL;
    guess_best();
}
