/* The bytes that btl_tcp exchanges, in the hosts' own byte order. These functions are pure.
 *
 * A connection begins with a greeting from the rank that dialled, and one in answer. Frames follow.
 *
 * A pair may have several connections at first. The lower rank chooses one, sends TCP_CHOSEN on it,
 * and closes the others. Fragments need not wait for that: every connection carries the same stream
 * from its start, as far as it gets, and the receiver delivers each fragment once. */
#ifndef BTL_TCP_WIRE_H
#define BTL_TCP_WIRE_H

#include <netinet/in.h>
#include <onward/btl.h>

enum {
    TCP_WIRE_VERSION = 2,
    TCP_ADDRESSES_MAX = 32,
    TCP_PAYLOAD_MAX = 64 << 10,
    TCP_PIECE_MAX = 512 << 10,
};

struct tcp_address {
    struct in6_addr ip; /* IPv4 is mapped into IPv6 */
    uint32_t speed;     /* of its interface, in Mbit/s */
};

/* What a rank publishes, cut off after the last address. The first is for ranks on the same host,
 * and the rest are for the others. */
struct tcp_listing {
    uint16_t version, port;
    uint32_t count;
    struct tcp_address addresses[TCP_ADDRESSES_MAX];
};

size_t tcp_listing_length(const struct tcp_listing *listing);
bool tcp_listing_decode(struct onward_blob bytes, struct tcp_listing *listing);

struct tcp_greeting {
    char magic[6];
    uint16_t version;
    uint32_t from, to;
    uint64_t proof;
};

/* What a proof depends on besides the two ranks. A stranger who is dialled by mistake learns one
 * proof, which opens no other address, port, pair or direction. */
struct tcp_terms {
    const uint8_t *secret;
    int context_id;
    struct in6_addr ip; /* of the listening end */
    uint16_t port;
    bool answer;
};

struct tcp_greeting tcp_greeting_make(const struct tcp_terms *terms, int from, int to);

/* The rank, below `size`, that proves itself to rank `to` with this greeting; otherwise -1. */
int tcp_greeting_decode(const struct tcp_greeting *greeting, const struct tcp_terms *terms, int to,
                        int size);

/* SipHash-2-4 of whole words, with a key of ONWARD_BTL_SECRET bytes. */
uint64_t tcp_keyed_hash(const uint8_t *key, const uint64_t *words, size_t count);

enum tcp_kind {
    TCP_FRAGMENT = 1,
    TCP_FRAGMENT_ACK_SOON, /* the sender's kernel may hold later ones until this is acknowledged */
    TCP_CHOSEN,
    TCP_PIECE, /* of a bulk transfer */
};

/* `length` bytes follow. The header of a piece holds its transfer's id and its offset there. */
struct tcp_frame {
    uint32_t kind, length;
    struct onward_header header;
};

/* Reads the frame that `bytes` begin with: ONWARD_OK, ONWARD_AGAIN until the frame and a fragment's
 * whole payload are there, or ONWARD_ERR_PROTOCOL. */
int tcp_frame_decode(const void *bytes, size_t length, struct tcp_frame *frame);

#endif
