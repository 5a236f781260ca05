#include "wire.h"

#include <string.h>

_Static_assert(sizeof(struct tcp_listing) <= ONWARD_BTL_ADDRESS_MAX, "a listing is an address");
_Static_assert(sizeof(struct tcp_greeting) == 24 && sizeof(struct tcp_frame) == 24, "no padding");

size_t tcp_listing_length(const struct tcp_listing *listing)
{
    return offsetof(struct tcp_listing, addresses) + listing->count * sizeof *listing->addresses;
}

bool tcp_listing_decode(struct onward_blob bytes, struct tcp_listing *listing)
{
    if (bytes.length <= offsetof(struct tcp_listing, addresses) || bytes.length > sizeof *listing)
        return false;
    memcpy(listing, bytes.data, bytes.length);
    return listing->version == TCP_WIRE_VERSION && listing->count <= TCP_ADDRESSES_MAX &&
           bytes.length == tcp_listing_length(listing);
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t v[4], int rounds)
{
    while (rounds-- > 0) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t tcp_keyed_hash(const uint8_t *key, const uint64_t *words, size_t count)
{
    uint64_t k[2];
    memcpy(k, key, sizeof k);
    uint64_t v[4] = {k[0] ^ 0x736f6d6570736575, k[1] ^ 0x646f72616e646f6d,
                     k[0] ^ 0x6c7967656e657261, k[1] ^ 0x7465646279746573};
    for (size_t i = 0; i <= count; i++) {
        uint64_t word = i < count ? words[i] : (uint64_t)(count * sizeof *words) << 56;
        v[3] ^= word;
        mix(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct tcp_greeting tcp_greeting_make(const struct tcp_terms *terms, int from, int to)
{
    struct tcp_greeting greeting = {
        {'o', 'n', 'w', 'a', 'r', 'd'}, TCP_WIRE_VERSION, (uint32_t)from, (uint32_t)to};
    uint64_t words[7] = {greeting.from, greeting.to, (uint64_t)terms->context_id, terms->port,
                         terms->answer};
    memcpy(&words[5], &terms->ip, sizeof terms->ip);
    greeting.proof = tcp_keyed_hash(terms->secret, words, sizeof words / sizeof *words);
    return greeting;
}

int tcp_greeting_decode(const struct tcp_greeting *greeting, const struct tcp_terms *terms, int to,
                        int size)
{
    if (greeting->from >= (uint32_t)size)
        return -1;
    struct tcp_greeting right = tcp_greeting_make(terms, (int)greeting->from, to);
    /* The proof is compared as one word, so the time taken says nothing about its parts. */
    bool proven = greeting->proof == right.proof &&
                  memcmp(greeting, &right, offsetof(struct tcp_greeting, proof)) == 0;
    return proven ? (int)greeting->from : -1;
}

int tcp_frame_decode(const void *bytes, size_t length, struct tcp_frame *frame)
{
    if (length < sizeof *frame)
        return ONWARD_AGAIN;
    memcpy(frame, bytes, sizeof *frame);
    if (frame->kind == TCP_PIECE)
        return frame->length > 0 && frame->length <= TCP_PIECE_MAX ? ONWARD_OK
                                                                   : ONWARD_ERR_PROTOCOL;
    if (frame->kind == TCP_CHOSEN)
        return frame->length == 0 ? ONWARD_OK : ONWARD_ERR_PROTOCOL;
    if ((frame->kind != TCP_FRAGMENT && frame->kind != TCP_FRAGMENT_ACK_SOON) ||
        frame->length > TCP_PAYLOAD_MAX)
        return ONWARD_ERR_PROTOCOL;
    return length - sizeof *frame < frame->length ? ONWARD_AGAIN : ONWARD_OK;
}
