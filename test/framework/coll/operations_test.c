/* The predefined reductions, against the same arithmetic done one element at a time. */
#include "support/support.h"

#include <complex.h>
#include <string.h>

enum { ELEMENTS = 131, WIDEST = 32 };

static uint64_t load(const char *bytes, size_t size, bool is_signed)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } value;
    memcpy(&value, bytes, size);
    uint64_t bits = size == 1   ? value.u8
                    : size == 2 ? value.u16
                    : size == 4 ? value.u32
                                : value.u64;
    uint64_t sign = is_signed ? UINT64_C(1) << (8 * size - 1) : 0;
    return (bits ^ sign) - sign;
}

static uint64_t model(enum onward_op op, uint64_t a, uint64_t b, bool is_signed)
{
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    uint64_t results[ONWARD_OPS] = {
        [ONWARD_SUM] = a + b,        [ONWARD_PRODUCT] = a * b, [ONWARD_MIN] = less ? a : b,
        [ONWARD_MAX] = less ? b : a, [ONWARD_AND] = a && b,    [ONWARD_OR] = a || b,
        [ONWARD_XOR] = !a != !b,     [ONWARD_BIT_AND] = a & b, [ONWARD_BIT_OR] = a | b,
        [ONWARD_BIT_XOR] = a ^ b,
    };
    return results[op];
}

/* At odd addresses, and with the output apart, on the left and on the right. */
static void check_integers(enum onward_type type, enum onward_op op, size_t size, bool is_signed)
{
    const struct onward_reduction *reduction = onward_reduction_of(type, op);
    assert_int_equal(reduction->element, size);
    for (size_t target = 0; target < 3; target++) {
        char before[3][ELEMENTS * 8 + 3], after[3][sizeof *before];
        paint(before, sizeof before, type * 100 + op);
        for (size_t i = 0; i < ELEMENTS; i++)
            memset(&before[i % 2][1 + i / 3 * 2 * size], 0, size);
        memcpy(after, before, sizeof after);
        reduction->combine(after[0] + 1, after[1] + 1, after[target] + 1, ELEMENTS, NULL);
        for (size_t at = 1; at < 1 + ELEMENTS * size; at += size) {
            uint64_t wanted = model(op, load(before[0] + at, size, is_signed),
                                    load(before[1] + at, size, is_signed), is_signed);
            assert_int_equal(load(after[target] + at, size, false),
                             wanted & UINT64_MAX >> (64 - 8 * size));
        }
        assert_int_equal(after[target][1 + ELEMENTS * size], before[target][1 + ELEMENTS * size]);
    }
}

static void integers(void **state)
{
    (void)state;
    for (enum onward_op op = 0; op < ONWARD_OPS; op++) {
        for (unsigned i = 0; i < 4; i++) {
            check_integers(ONWARD_INT8 + i, op, 1U << i, true);
            check_integers(ONWARD_UINT8 + i, op, 1U << i, false);
        }
    }
}

/* The left operand lies at an odd address, as it may in a transport's memory. */
// NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type
#define CHECK(type, name, op, unit, expression) \
    do { \
        type left[ELEMENTS], right[ELEMENTS], out[ELEMENTS]; \
        char odd[ELEMENTS * WIDEST + 1]; \
        for (int i = 0; i < ELEMENTS; i++) { \
            left[i] = (type)(i % 17 - 8 + (unit) * (i % 5)); \
            right[i] = (type)(i % 11 - 4 - (unit) * (i % 3)); \
        } \
        assert_int_equal(onward_reduction_of(name, op)->element, sizeof(type)); \
        memcpy(odd + 1, left, sizeof left); \
        onward_reduction_of(name, op)->combine(odd + 1, right, out, ELEMENTS, NULL); \
        for (int i = 0; i < ELEMENTS; i++) { \
            type a = left[i], b = right[i]; \
            assert_true(out[i] == (expression)); \
        } \
    } while (0)

#define CHECK_REAL_AND_COMPLEX(type, name) \
    CHECK(type, name, ONWARD_SUM, 0.25, a + b); \
    CHECK(type, name, ONWARD_PRODUCT, 0.25, (a) * (b)); \
    CHECK(type, name, ONWARD_MIN, 0.25, b < a ? b : a); \
    CHECK(type, name, ONWARD_MAX, 0.25, b > a ? b : a); \
    CHECK(type _Complex, name##_COMPLEX, ONWARD_SUM, (double _Complex)I, a + b); \
    CHECK(type _Complex, name##_COMPLEX, ONWARD_PRODUCT, (double _Complex)I, (a) * (b))
// NOLINTEND(bugprone-macro-parentheses)

static void floating_point(void **state)
{
    (void)state;
    CHECK_REAL_AND_COMPLEX(float, ONWARD_FLOAT);
    CHECK_REAL_AND_COMPLEX(double, ONWARD_DOUBLE);
    CHECK_REAL_AND_COMPLEX(long double, ONWARD_LONG_DOUBLE);
}

static void some_pairs_have_no_meaning(void **state)
{
    (void)state;
    assert_null(onward_reduction_of(ONWARD_DOUBLE, ONWARD_BIT_OR));
    assert_null(onward_reduction_of(ONWARD_FLOAT_COMPLEX, ONWARD_MAX));
    assert_null(onward_reduction_of(ONWARD_TYPES, ONWARD_SUM));
    assert_null(onward_reduction_of(ONWARD_INT8, ONWARD_OPS));
}

static void combining_needs_no_job(void **state)
{
    (void)state;
    const struct onward_reduction *sum = onward_reduction_of(ONWARD_INT32, ONWARD_SUM);
    int32_t a[] = {1, 2}, b[] = {10, 20};
    struct onward_buffer left = {a, sizeof a}, right = {b, sizeof b};
    assert_ok(onward_combine(sum, &left, &right));
    assert_memory_equal(b, ((int32_t[]){11, 22}), sizeof b);
    right.length = 4;
    assert_int_equal(onward_combine(sum, &left, &right), ONWARD_ERR_ARGUMENT);
    left.length = right.length = 7;
    assert_int_equal(onward_combine(sum, &left, &right), ONWARD_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers),
        cmocka_unit_test(floating_point),
        cmocka_unit_test(some_pairs_have_no_meaning),
        cmocka_unit_test(combining_needs_no_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
