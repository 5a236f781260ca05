/* Long copies between cores. On x86-64 there are two ways, `rep movsb` and vectors. Some
 * processors' `rep movsb` overwrites a line without first fetching it from the core that last read
 * it, which is several times faster; on others vectors win. No flag says which, so the copies are
 * timed. */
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

enum { STRIDE = 4 * sizeof(__m256i), AHEAD = 1024 };

/* Outside these lengths, memcpy() knows best. */
enum { SHORTEST = 1024, LONGEST = 1 << 20 };

/* Of every so many copies that are long enough to time, a few take turns. The first trial waits
 * until fresh pages have been faulted in. */
enum { TIMED_LENGTH = 12 << 10, PERIOD = 4096, TRIAL_START = 256, TRIAL_COPIES = 16, WINS = 3 };

enum way { BY_VECTORS, BY_MOVSB, BY_MEMCPY };
static _Atomic enum way best = BY_MEMCPY;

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

static void copy_by(enum way way, void *to, const void *from, size_t length)
{
    if (way == BY_MEMCPY || length < SHORTEST || length > LONGEST)
        memcpy(to, from, length);
    else if (way == BY_MOVSB && !onward_copy_clashes(to, from))
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
    else
        copy_by_vectors(to, from, length);
}

void onward_copy_long(void *to, const void *from, size_t length)
{
    copy_by(atomic_load_explicit(&best, memory_order_relaxed), to, from, length);
}

/* Whether the way that is not in use was clearly faster in nearly every pair of a trial's copies. A
 * single copy can be quick by luck, as when the peer's cache no longer holds its lines. */
static bool challenger_won(const float costs[TRIAL_COPIES], enum way known)
{
    enum { PAIRS = TRIAL_COPIES / 2 };
    unsigned faster = 0;
    for (size_t i = 0; i < PAIRS; i++) {
        float by_vectors = costs[i], by_movsb = costs[PAIRS + i];
        faster += known == BY_MOVSB ? by_vectors < 0.85F * by_movsb : by_movsb < 0.85F * by_vectors;
    }
    return faster >= PAIRS - 2;
}

void onward_copy_to_peer(void *to, const void *from, size_t length)
{
    static _Thread_local struct {
        unsigned copies, wins;
        float costs[TRIAL_COPIES]; /* nanoseconds a byte */
    } trial;
    enum way known = atomic_load_explicit(&best, memory_order_relaxed);
    unsigned turn = TRIAL_COPIES;
    if (length >= TIMED_LENGTH && known != BY_MEMCPY && !onward_copy_clashes(to, from))
        turn = (trial.copies++ - TRIAL_START) % PERIOD;
    if (turn >= TRIAL_COPIES) {
        copy_by(known, to, from, length);
        return;
    }
    enum way way = turn < TRIAL_COPIES / 2 ? BY_VECTORS : BY_MOVSB;
    int64_t start = onward_now();
    copy_by(way, to, from, length);
    _mm_mfence(); /* so that the time includes the stores */
    trial.costs[turn] = (float)(onward_now() - start) / (float)length;
    if (turn < TRIAL_COPIES - 1)
        return;
    trial.wins = challenger_won(trial.costs, known) ? trial.wins + 1 : 0;
    if (trial.wins == WINS)
        atomic_store_explicit(&best, known == BY_MOVSB ? BY_VECTORS : BY_MOVSB,
                              memory_order_relaxed);
    trial.wins %= WINS;
    /* A win is put to the test again soon. */
    if (trial.wins > 0)
        trial.copies = 0;
}

bool onward_copy_beats_stores(size_t length)
{
    return length >= SHORTEST && atomic_load_explicit(&best, memory_order_relaxed) == BY_MOVSB;
}

#else

static void guess_best(void)
{
}

void onward_copy_long(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
}

void onward_copy_to_peer(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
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
