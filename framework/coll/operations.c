/* The predefined reductions: plain loops, which the compiler turns into vector code. */
#include <onward/coll.h>

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" /* long double has no vectors */
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#endif

/* The loader picks a version for the processor, earlier than ThreadSanitizer can bear. No
 * version may fuse a multiply with an add, so that all give the same bits; AVX-512 could, so it is
 * not for complex products. */
#if defined __x86_64__ && defined __GLIBC__ && !defined __SANITIZE_THREAD__ && !defined __clang__
#define VERSIONS(...) __attribute__((target_clones(__VA_ARGS__, "default")))
#else
#define VERSIONS(...)
#endif
#define VERSIONED VERSIONS("avx512f", "avx2")

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define KERNEL(name, type, expression) \
    VERSIONED static void name(const void *left, const void *right, void *out, size_t count, \
                               void *state) \
    { \
        typedef type loose __attribute__((aligned(1), may_alias)); \
        (void)state; \
        INDEPENDENT \
        for (size_t i = 0; i < count; i++) { \
            type a = ((const loose *)left)[i], b = ((const loose *)right)[i]; \
            ((loose *)out)[i] = (type)(expression); \
        } \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define ARITHMETIC(suffix, type) \
    KERNEL(sum_##suffix, type, a + b) KERNEL(product_##suffix, type, a *b)
#define ORDER(suffix, type) \
    KERNEL(min_##suffix, type, a < b ? a : b) KERNEL(max_##suffix, type, a > b ? a : b)

/* Signed integers share these with unsigned ones, whose overflow is defined. */
#define INTEGERS(bits) \
    KERNEL(sum_##bits, uint##bits##_t, a + b) \
    KERNEL(product_##bits, uint##bits##_t, 1U * a * b) \
    KERNEL(and_##bits, uint##bits##_t, (a != 0) & (b != 0)) \
    KERNEL(or_##bits, uint##bits##_t, (a | b) != 0) \
    KERNEL(xor_##bits, uint##bits##_t, !a != !b) \
    KERNEL(bit_and_##bits, uint##bits##_t, a &b) \
    KERNEL(bit_or_##bits, uint##bits##_t, a | b) \
    KERNEL(bit_xor_##bits, uint##bits##_t, a ^ b) \
    ORDER(int##bits, int##bits##_t) ORDER(uint##bits, uint##bits##_t)

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
ARITHMETIC(float, float)
ARITHMETIC(double, double)
ARITHMETIC(long_double, long double)
ORDER(float, float)
ORDER(double, double)
ORDER(long_double, long double)
#undef VERSIONED
#define VERSIONED VERSIONS("avx2")
ARITHMETIC(float_complex, float _Complex)
ARITHMETIC(double_complex, double _Complex)
ARITHMETIC(long_double_complex, long double _Complex)

#define ENTRY(op, kernel, size) [op] = {kernel, size, .commutative = true, .unaligned = true}
#define ARITHMETIC_ENTRIES(suffix, size) \
    ENTRY(ONWARD_SUM, sum_##suffix, size), ENTRY(ONWARD_PRODUCT, product_##suffix, size)
#define ORDER_ENTRIES(suffix, size) \
    ENTRY(ONWARD_MIN, min_##suffix, size), ENTRY(ONWARD_MAX, max_##suffix, size)
#define REAL_ENTRIES(suffix, size) ARITHMETIC_ENTRIES(suffix, size), ORDER_ENTRIES(suffix, size)
#define INTEGER_ENTRIES(sign, bits) \
    ARITHMETIC_ENTRIES(bits, (bits) / 8), ORDER_ENTRIES(sign##bits, (bits) / 8), \
        ENTRY(ONWARD_AND, and_##bits, (bits) / 8), ENTRY(ONWARD_OR, or_##bits, (bits) / 8), \
        ENTRY(ONWARD_XOR, xor_##bits, (bits) / 8), \
        ENTRY(ONWARD_BIT_AND, bit_and_##bits, (bits) / 8), \
        ENTRY(ONWARD_BIT_OR, bit_or_##bits, (bits) / 8), \
        ENTRY(ONWARD_BIT_XOR, bit_xor_##bits, (bits) / 8)

static const struct onward_reduction reductions[ONWARD_TYPES][ONWARD_OPS] = {
    [ONWARD_INT8] = {INTEGER_ENTRIES(int, 8)},
    [ONWARD_INT16] = {INTEGER_ENTRIES(int, 16)},
    [ONWARD_INT32] = {INTEGER_ENTRIES(int, 32)},
    [ONWARD_INT64] = {INTEGER_ENTRIES(int, 64)},
    [ONWARD_UINT8] = {INTEGER_ENTRIES(uint, 8)},
    [ONWARD_UINT16] = {INTEGER_ENTRIES(uint, 16)},
    [ONWARD_UINT32] = {INTEGER_ENTRIES(uint, 32)},
    [ONWARD_UINT64] = {INTEGER_ENTRIES(uint, 64)},
    [ONWARD_FLOAT] = {REAL_ENTRIES(float, sizeof(float))},
    [ONWARD_DOUBLE] = {REAL_ENTRIES(double, sizeof(double))},
    [ONWARD_LONG_DOUBLE] = {REAL_ENTRIES(long_double, sizeof(long double))},
    [ONWARD_FLOAT_COMPLEX] = {ARITHMETIC_ENTRIES(float_complex, 2 * sizeof(float))},
    [ONWARD_DOUBLE_COMPLEX] = {ARITHMETIC_ENTRIES(double_complex, 2 * sizeof(double))},
    [ONWARD_LONG_DOUBLE_COMPLEX] = {ARITHMETIC_ENTRIES(long_double_complex,
                                                       2 * sizeof(long double))},
};

const struct onward_reduction *onward_reduction_of(enum onward_type type, enum onward_op op)
{
    if ((unsigned)type >= ONWARD_TYPES || (unsigned)op >= ONWARD_OPS ||
        !reductions[type][op].combine)
        return NULL;
    return &reductions[type][op];
}
