#include "pair.h"

#include <string.h>

/* Outputs of OpenSSL's SIPHASH, for a key and messages of the bytes 0, 1, 2... */
static void keyed_hash_is_siphash(void **state)
{
    (void)state;
    uint8_t bytes[56];
    uint64_t words[7];
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        skip();
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    memcpy(words, bytes, sizeof words);
    assert_int_equal(tcp_keyed_hash(bytes, words, 0), 0x726fdb47dd0e0e31);
    assert_int_equal(tcp_keyed_hash(bytes, words, 7), 0xb78dbfaf3a8d83bd);
}

static void a_greeting_opens_only_what_it_was_made_for(void **state)
{
    (void)state;
    static const uint8_t secret[ONWARD_BTL_SECRET] = {1}, other[ONWARD_BTL_SECRET] = {1, [15] = 1};
    const struct tcp_terms terms = {secret, 2, in6addr_loopback, 5000};
    struct tcp_greeting greeting = tcp_greeting_make(&terms, 3, 4);
    assert_int_equal(tcp_greeting_decode(&greeting, &terms, 4, 5), 3);
    assert_int_equal(tcp_greeting_decode(&greeting, &terms, 2, 5), -1);
    assert_int_equal(tcp_greeting_decode(&greeting, &terms, 4, 3), -1);

    const struct tcp_terms wrong[] = {
        {other, 2, in6addr_loopback, 5000},
        {secret, 1, in6addr_loopback, 5000},
        {secret, 2, in6addr_any, 5000},
        {secret, 2, in6addr_loopback, 5001},
        {secret, 2, in6addr_loopback, 5000, .answer = true},
    };
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_int_equal(tcp_greeting_decode(&greeting, &wrong[i], 4, 5), -1);
    for (size_t bit = 0; bit < 8 * sizeof greeting; bit++) {
        struct tcp_greeting changed = greeting;
        ((uint8_t *)&changed)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_int_equal(tcp_greeting_decode(&changed, &terms, 4, INT32_MAX), -1);
    }
}

static void frames_are_bounded(void **state)
{
    (void)state;
    enum { HEAD = sizeof(struct tcp_frame) };
    static const struct {
        uint32_t kind, length;
        size_t have;
        int status;
    } cases[] = {
        {TCP_FRAGMENT, 0, HEAD - 1, ONWARD_AGAIN},
        {TCP_FRAGMENT, 0, HEAD, ONWARD_OK},
        {TCP_FRAGMENT, TCP_PAYLOAD_MAX, HEAD + TCP_PAYLOAD_MAX - 1, ONWARD_AGAIN},
        {TCP_FRAGMENT, TCP_PAYLOAD_MAX, HEAD + TCP_PAYLOAD_MAX, ONWARD_OK},
        {TCP_FRAGMENT, TCP_PAYLOAD_MAX + 1, HEAD, ONWARD_ERR_PROTOCOL},
        {TCP_FRAGMENT, UINT32_MAX, HEAD, ONWARD_ERR_PROTOCOL},
        {TCP_PIECE, TCP_PIECE_MAX, HEAD, ONWARD_OK},
        {TCP_PIECE, TCP_PIECE_MAX + 1, HEAD, ONWARD_ERR_PROTOCOL},
        {TCP_PIECE, 0, HEAD, ONWARD_ERR_PROTOCOL},
        {0, 0, HEAD, ONWARD_ERR_PROTOCOL},
        {TCP_PIECE + 1, 1, HEAD, ONWARD_ERR_PROTOCOL},
    };
    static char bytes[1 + HEAD + TCP_PAYLOAD_MAX];
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct tcp_frame frame = {cases[i].kind, cases[i].length};
        memcpy(bytes + 1, &frame, sizeof frame);
        assert_int_equal(tcp_frame_decode(bytes + 1, cases[i].have, &frame), cases[i].status);
    }
}

static void a_listing_has_its_exact_length_and_version(void **state)
{
    (void)state;
    struct tcp_listing listing[2] = {{TCP_WIRE_VERSION}}, read;
    for (listing->count = 0; listing->count <= TCP_ADDRESSES_MAX + 1; listing->count++)
        for (size_t length = 0; length <= sizeof listing; length++)
            assert_int_equal(tcp_listing_decode((struct onward_blob){listing, length}, &read),
                             listing->count >= 1 && listing->count <= TCP_ADDRESSES_MAX &&
                                 length == 8 + 20 * listing->count);
    *listing = (struct tcp_listing){TCP_WIRE_VERSION + 1, .count = 1};
    assert_false(tcp_listing_decode((struct onward_blob){listing, 28}, &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keyed_hash_is_siphash),
        cmocka_unit_test(a_greeting_opens_only_what_it_was_made_for),
        cmocka_unit_test(frames_are_bounded),
        cmocka_unit_test(a_listing_has_its_exact_length_and_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
