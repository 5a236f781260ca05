/* Reductions on Fortran's sized types that C11 has no type for: integers and logicals of 16 bytes,
 * and IEEE 754's binary16 and binary128, also as complex numbers. */
#include "mpi/coll/op.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;
__extension__ typedef __int128 int128;

#if LDBL_MANT_DIG == 113
typedef long double binary128;
#else
__extension__ typedef __float128 binary128;
#endif

/* A binary16 is kept as its bits. A float has room enough that rounding twice changes nothing. */

static float widen(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent > 0 ? ldexpf((float)(fraction + 1024), exponent - 25)
                                : ldexpf((float)fraction, -24);
    return bits >> 15 ? -size : size;
}

static uint16_t narrow(float value)
{
    long sign = signbit(value) ? 0x8000 : 0;
    float size = fabsf(value);
    if (!(size < 65536))
        return (uint16_t)(sign | (isnan(size) ? 0x7e00 : 0x7c00));
    int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
    /* The leading one adds to the exponent, and so does a carry, up to infinity. */
    return (uint16_t)(sign |
                      (((long)(exponent + 14) << 10) + labs(lrintf(ldexpf(value, 10 - exponent)))));
}

typedef struct {
    uint16_t real, imaginary;
} complex16;

typedef struct {
    binary128 real, imaginary;
} complex128;

static complex16 multiply_complex16(complex16 a, complex16 b)
{
    float p = widen(a.real), q = widen(a.imaginary), r = widen(b.real), s = widen(b.imaginary);
    return (complex16){narrow(p * r - q * s), narrow(p * s + q * r)};
}

static complex128 multiply_complex128(complex128 a, complex128 b)
{
    return (complex128){a.real * b.real - a.imaginary * b.imaginary,
                        a.real * b.imaginary + a.imaginary * b.real};
}

#define REDUCTION(name, type, expression) \
    static void name##_loop(const void *left, const void *right, void *out, size_t count, \
                            void *state) \
    { \
        (void)state; \
        for (size_t at = 0; at < count * sizeof(type); at += sizeof(type)) { \
            type a, b; \
            memcpy(&a, (const char *)left + at, sizeof a); \
            memcpy(&b, (const char *)right + at, sizeof b); \
            a = (expression); \
            memcpy((char *)out + at, &a, sizeof a); \
        } \
    } \
    static const struct onward_reduction name = {name##_loop, sizeof(type), .commutative = true, \
                                                 .unaligned = true};

REDUCTION(sum_128, uint128, a + b)
REDUCTION(product_128, uint128, a *b)
REDUCTION(min_128, int128, a < b ? a : b)
REDUCTION(max_128, int128, a > b ? a : b)
REDUCTION(and_128, uint128, a &&b)
REDUCTION(or_128, uint128, a || b)
REDUCTION(xor_128, uint128, !a != !b)
REDUCTION(bit_and_128, uint128, a &b)
REDUCTION(bit_or_128, uint128, a | b)
REDUCTION(bit_xor_128, uint128, a ^ b)
REDUCTION(sum_half, uint16_t, narrow(widen(a) + widen(b)))
REDUCTION(product_half, uint16_t, narrow(widen(a) * widen(b)))
REDUCTION(min_half, uint16_t, widen(a) < widen(b) ? a : b)
REDUCTION(max_half, uint16_t, widen(a) > widen(b) ? a : b)
REDUCTION(product_half_complex, complex16, multiply_complex16(a, b))
REDUCTION(sum_quad, binary128, a + b)
REDUCTION(product_quad, binary128, a *b)
REDUCTION(min_quad, binary128, a < b ? a : b)
REDUCTION(max_quad, binary128, a > b ? a : b)
REDUCTION(product_quad_complex, complex128, multiply_complex128(a, b))

/* In the order of enum onward_op. Complex numbers are summed part by part. */
static const struct {
    MPI_Datatype type;
    const struct onward_reduction *reductions[ONWARD_OPS];
} sized[] = {
    {MPI_INTEGER16,
     {&sum_128, &product_128, &min_128, &max_128, &and_128, &or_128, &xor_128, &bit_and_128,
      &bit_or_128, &bit_xor_128}},
    {MPI_LOGICAL16, {[ONWARD_AND] = &and_128, &or_128, &xor_128}},
    {MPI_REAL2, {&sum_half, &product_half, &min_half, &max_half}},
    {MPI_COMPLEX4, {&sum_half, &product_half_complex}},
    {MPI_REAL16, {&sum_quad, &product_quad, &min_quad, &max_quad}},
    {MPI_COMPLEX32, {&sum_quad, &product_quad_complex}},
};

const struct onward_reduction *om_sized_reduction(enum onward_op op, MPI_Datatype type)
{
    for (size_t i = 0; i < sizeof sized / sizeof *sized; i++)
        if (sized[i].type == type)
            return sized[i].reductions[op];
    return NULL;
}
