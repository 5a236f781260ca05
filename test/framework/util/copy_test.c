/* Long copies, by every way that a copier's trials take. */
#include "support/support.h"

#include <onward/copy.h>

enum { LONGEST = 20000, SLACK = 200, COPIES = 4000, GUARD = 0xa5 };

/* A copier may stop streaming at any trial, so `streams` puts it back. */
static void copy_at_random(bool streams)
{
    static _Alignas(4096) unsigned char from[LONGEST + SLACK], to[LONGEST + SLACK];
    static unsigned char expected[sizeof to];
    struct onward_copier copier = {0};
    uint64_t seed = 7;
    paint(from, sizeof from, seed);
    for (int i = 0; i < COPIES; i++) {
        size_t length = random_next(&seed) % LONGEST;
        size_t in = random_next(&seed) % SLACK, out = random_next(&seed) % SLACK;
        memset(to, GUARD, sizeof to);
        memset(expected, GUARD, sizeof expected);
        memcpy(expected + out, from + in, length);
        copier.streams |= streams;
        onward_copy_to_peer(&copier, to + out, from + in, length);
        assert_int_equal(memcmp(to, expected, sizeof to), 0);
    }
}

static void any_length_and_alignment_is_copied_exactly(void **state)
{
    (void)state;
    copy_at_random(false);
}

static void the_same_when_streaming(void **state)
{
    (void)state;
    copy_at_random(true);
}

/* A caller that packs must be asked for whole trials, and seldom otherwise. */
static void a_packer_is_asked_only_for_trials(void **state)
{
    (void)state;
    static char from[LONGEST], to[LONGEST];
    struct onward_copier copier = {0};
    int asked = 0;
    for (int i = 0; i < COPIES || copier.turn > 0; i++) {
        assert_false(onward_copier_wants(&copier, 100));
        copier.streams = false;
        if (onward_copier_wants(&copier, LONGEST)) {
            onward_copy_to_peer(&copier, to, from, LONGEST);
            asked++;
        }
    }
    assert_int_equal(asked % (2 * ONWARD_COPIER_PAIRS), 0);
    assert_in_range(asked, 0, COPIES / 10);
#ifdef __x86_64__
    assert_int_equal(asked > 0, !onward_sanitized && __builtin_cpu_supports("avx2"));
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_length_and_alignment_is_copied_exactly),
        cmocka_unit_test(the_same_when_streaming),
        cmocka_unit_test(a_packer_is_asked_only_for_trials),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
