/* MPI_MINLOC and MPI_MAXLOC. The loops have no branch, so that the compiler turns them into vector
 * code where a value and its index are equally wide. */
#include "mpi/coll/op.h"

#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#endif

/* In a stream, a pair has no padding. Of equal values, the lower index wins. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and operators
#define LOCATE(name, pair, beats) \
    static void name(const void *left, const void *right, void *out, size_t count, void *state) \
    { \
        (void)state; \
        INDEPENDENT \
        for (size_t i = 0; i < count; i++) { \
            struct pair a = ((const struct pair *)left)[i], b = ((const struct pair *)right)[i]; \
            bool first = (a.value beats b.value) | ((a.value == b.value) & (a.index < b.index)); \
            ((struct pair *)out)[i].value = first ? a.value : b.value; \
            ((struct pair *)out)[i].index = first ? a.index : b.index; \
        } \
    }
#define PAIR(pair, value_type, index_type) \
    struct __attribute__((packed, may_alias)) pair { \
        value_type value; \
        index_type index; \
    }; \
    LOCATE(min_##pair, pair, <) LOCATE(max_##pair, pair, >)
// NOLINTEND(bugprone-macro-parentheses)

PAIR(double_int, double, int)
PAIR(float_int, float, int)
PAIR(long_double_int, long double, int)
PAIR(long_int, long, int)
PAIR(int_int, int, int)
PAIR(short_int, short, int)
PAIR(float_float, float, float)
PAIR(double_double, double, double)

#define LOCATOR(function, pair) \
    { \
        function, sizeof(struct pair), .commutative = true, .unaligned = true \
    }
#define LOCATORS(pair) LOCATOR(min_##pair, pair), LOCATOR(max_##pair, pair)

static const struct {
    MPI_Datatype handle;
    struct onward_reduction min, max;
} pairs[] = {
    {MPI_DOUBLE_INT, LOCATORS(double_int)},
    {MPI_FLOAT_INT, LOCATORS(float_int)},
    {MPI_LONG_DOUBLE_INT, LOCATORS(long_double_int)},
    {MPI_LONG_INT, LOCATORS(long_int)},
    {MPI_2INT, LOCATORS(int_int)},
    {MPI_SHORT_INT, LOCATORS(short_int)},
    {MPI_2INTEGER, LOCATORS(int_int)},
    {MPI_2REAL, LOCATORS(float_float)},
    {MPI_2DOUBLE_PRECISION, LOCATORS(double_double)},
};

const struct onward_reduction *om_pair_reduction(MPI_Op op, MPI_Datatype pair)
{
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (pairs[i].handle == pair)
            return op == MPI_MINLOC ? &pairs[i].min : &pairs[i].max;
    return NULL;
}
