#include "support/support.h"
#include <onward/launch.h>

void check_launch_bounds(const uint8_t *data, size_t size);

static const struct {
    struct onward_launch_header gathered, first;
    char data[8];
    struct onward_launch_header second;
} sample = {{ONWARD_LAUNCH_GATHERED, 2, 40},
            {ONWARD_LAUNCH_BLOB, 0, 8},
            "address",
            {ONWARD_LAUNCH_BLOB, 0, 0}};

static void a_frame_is_whole_or_awaited(void **state)
{
    (void)state;
    struct onward_launch_frame frame = {0};
    struct onward_blob all[3] = {0};
    for (size_t length = 0; length < sizeof sample; length++)
        assert_int_equal(onward_launch_decode((const char *)&sample, length, &frame), ONWARD_AGAIN);
    assert_int_equal(onward_launch_decode((const char *)&sample, sizeof sample, &frame), ONWARD_OK);
    assert_int_equal(frame.extent, sizeof sample);
    assert_false(onward_launch_split(frame.data, frame.length, all, 1));
    assert_false(onward_launch_split(frame.data, frame.length, all, 3));
    assert_true(onward_launch_split(frame.data, frame.length, all, 2));
    assert_string_equal(all[0].data, "address");
    assert_int_equal(all[1].length, 0);
}

static void bad_headers_are_refused_at_once(void **state)
{
    (void)state;
    static const struct onward_launch_header bad[] = {
        {0, 0, 0},
        {ONWARD_LAUNCH_REPORT + 1, 0, 0},
        {ONWARD_LAUNCH_BLOB, 0, ONWARD_LAUNCH_BLOB_MAX + 1},
        {ONWARD_LAUNCH_GATHERED, 0, UINT64_MAX - 8}};
    struct onward_launch_frame frame;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(onward_launch_decode((const char *)&bad[i], sizeof *bad, &frame),
                         ONWARD_ERR_PROTOCOL);
}

static void the_variable(void **state)
{
    (void)state;
    uint64_t contact[ONWARD_CONTACT_FIELDS] = {0};
    assert_true(onward_launch_parse_contact("2:a:2:3:ffffffffffffffff:", contact));
    assert_int_equal(contact[ONWARD_CONTACT_DESCRIPTOR], 10);
    assert_int_equal(contact[ONWARD_CONTACT_SECRET], UINT64_MAX);
    for (const char *const *bad = WORDS("", "2:a:2:3:", "1:a:2:3:4:", "2:-1:2:3:4:", "2::2:3:4:");
         *bad; bad++)
        assert_false(onward_launch_parse_contact(*bad, contact));
}

static void damaged_frames_stay_in_bounds(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 200000; round++) {
        uint8_t bytes[sizeof sample];
        memcpy(bytes, &sample, sizeof bytes);
        for (int hits = round % 4; hits > 0; hits--)
            bytes[random_next(&seed) % sizeof bytes] = (uint8_t)random_next(&seed);
        check_launch_bounds(bytes, sizeof bytes - (round % 5 ? 0 : random_next(&seed) % 50));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_whole_or_awaited),
        cmocka_unit_test(bad_headers_are_refused_at_once),
        cmocka_unit_test(the_variable),
        cmocka_unit_test(damaged_frames_stay_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
