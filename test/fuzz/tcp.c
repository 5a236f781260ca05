/* btl_tcp's handshake and frames. A real endpoint, rank 1 of three, meets the input over loopback:
 * as a caller or as the one called, with or without a true greeting first. */
#include "../../components/btl_tcp/tcp.h"
#include "fuzz.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum { RANKS = 3, BULKS = 2, PASSES = 3, STRANGERS = 40 };
enum { SHORT_BULK = 100, LONG_BULK = 100000 };

extern const struct onward_component mca_btl_tcp_component;

static const struct onward_btl *tcp;
static struct onward_btl_endpoint endpoint;
static struct onward_btl_setup setup;
static struct onward_bulk bulks[BULKS];
static bool proven;

static bool deliver(void *owner, int peer, struct onward_header header, const void *payload,
                    size_t length)
{
    (void)owner, (void)peer, (void)header;
    assert(proven && length <= endpoint.max_payload);
    touch(payload, length);
    return true;
}

static void sent(void *owner, int peer, size_t count)
{
    (void)owner, (void)peer;
    assert(proven && count == 1);
}

static void bulk_done(void *owner, struct onward_bulk *bulk)
{
    (void)owner;
    assert(proven && bulk->data);
    free(bulk->data);
    bulk->data = NULL;
}

/* Its `state` is where the bytes go, and its `length` counts them. */
static struct onward_buffer unpacked;

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    assert(offset == unpacked.length && offset % ONWARD_PIECE_ALIGNMENT == 0);
    memcpy((char *)to->state + offset, piece, length);
    unpacked.length += length;
}

static void lost(void *owner, int peer, const char *why)
{
    (void)owner, (void)peer;
    assert(*why);
}

static void run_passes(void)
{
    for (int i = 0; i < PASSES; i++) {
        onward_progress(setup.context);
        onward_context_lock(setup.context);
        tcp->poll(endpoint.state, ONWARD_POLL_RECEIVE);
        onward_context_unlock(setup.context);
    }
}

static int listener;
static struct sockaddr_in own_address = {AF_INET};

static void set_up_once(void)
{
    static const int hosts[RANKS];
    static const char *const none[] = {NULL};
    tcp = mca_btl_tcp_component.ops;
    tcp_params = (struct tcp_params){
        .include = none, .exclude = none, .port_max = UINT16_MAX, .timeout = 60 * ONWARD_SECOND};
    setup = (struct onward_btl_setup){.rank = 1,
                                      .size = RANKS,
                                      .hosts = hosts,
                                      .deliver = deliver,
                                      .sent = sent,
                                      .bulk_done = bulk_done,
                                      .lost = lost};
    assert(onward_context_create(ONWARD_THREAD_SINGLE, &setup.context) == ONWARD_OK);
    onward_loop_add_users(setup.context, 1);
    socklen_t length = sizeof own_address;
    own_address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert(bind(listener, (struct sockaddr *)&own_address, length) == 0 &&
           listen(listener, 8) == 0 &&
           getsockname(listener, (struct sockaddr *)&own_address, &length) == 0);
}

/* Returns this end of a connection that the endpoint has made, or has yet to accept. */
static int meet(void *link, bool called, uint16_t port)
{
    if (called) {
        assert(tcp->send(link, (struct onward_header){{0}}, "", 1, 0) == ONWARD_BTL_QUEUED);
        poll(&(struct pollfd){listener, POLLIN}, 1, -1);
        return accept(listener, NULL, NULL);
    }
    struct sockaddr_in address = {AF_INET, htons(port), own_address.sin_addr};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

/* With a reset, so that millions of connections use up no ports. */
static void hang_up(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
}

static void say(int fd, const void *bytes, size_t length)
{
    send(fd, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);
    run_passes();
}

/* Any length at all, but mostly one at an edge. */
static uint32_t some_length(struct input *input)
{
    static const uint32_t edges[] = {0, SHORT_BULK, TCP_PAYLOAD_MAX, LONG_BULK, TCP_PIECE_MAX};
    uint32_t length;
    take(input, &length, sizeof length);
    return length & 1 ? length >> 1 : edges[(length >> 8) % COUNT(edges)] + length / 2 % 3 - 1;
}

static struct tcp_frame some_frame(struct input *input)
{
    struct tcp_frame frame = {pick(input, TCP_PIECE + 2)};
    frame.length = some_length(input);
    frame.header.words[0] = pick(input, BULKS + 2);
    frame.header.words[1] = some_length(input);
    if (pick(input, 2))
        return frame;
    /* Chance would seldom make a transfer's next piece. */
    const struct onward_bulk *bulk = &bulks[pick(input, BULKS)];
    return (struct tcp_frame){
        TCP_PIECE, frame.length % (uint32_t)(bulk->length + 1), {{bulk->id, TCP_MOVED(bulk)}}};
}

/* Bytes, frames and floods of silent callers. Zeros stand for payloads too long to spell. */
static void say_the_rest(int fd, uint16_t port, struct input *input)
{
    static const char zeros[2 * LONG_BULK];
    int strangers[STRANGERS], stranger_count = 0;
    while (input->left > 0) {
        char bytes[256];
        unsigned form = pick(input, 256);
        if (form == 255) {
            while (stranger_count < STRANGERS)
                strangers[stranger_count++] = meet(NULL, false, port);
            run_passes();
        } else if (form % 3 == 0) {
            say(fd, bytes, take(input, bytes, pick(input, sizeof bytes)));
        } else if (form % 3 == 1) {
            say(fd, zeros, some_length(input) % sizeof zeros);
        } else {
            struct tcp_frame frame = some_frame(input);
            /* The endpoint reads it together with whatever follows. */
            send(fd, &frame, sizeof frame, MSG_NOSIGNAL | MSG_DONTWAIT);
            if (pick(input, 2))
                say(fd, zeros, frame.length % sizeof zeros);
        }
    }
    while (stranger_count > 0)
        hang_up(strangers[--stranger_count]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tcp_listing listing;
    /* Only decoded: nothing is ever dialled but this process's own listener. */
    if (tcp_listing_decode((struct onward_blob){data, size}, &listing))
        assert(listing.count >= 1 && listing.count <= TCP_ADDRESSES_MAX);
    if (!tcp)
        set_up_once();
    struct input input = {data, size};
    int peer = pick(&input, 2) ? 0 : 2;
    bool called = pick(&input, 2);
    proven = pick(&input, 4) > 0;
    /* The fuzzer watches comparisons, and would learn a proof that stayed the same. */
    assert(getentropy(setup.secret, sizeof setup.secret) == 0);

    void *link;
    assert(tcp->open(&setup, true, &endpoint) == ONWARD_OK);
    assert(tcp_listing_decode((struct onward_blob){endpoint.address, endpoint.address_length},
                              &listing));
    assert(listing.count == 1); /* loopback alone */
    uint16_t port = listing.port;
    listing.port = ntohs(own_address.sin_port);
    struct onward_blob address = {&listing, tcp_listing_length(&listing)};
    assert(tcp->connect(endpoint.state, peer, address, &link) == ONWARD_OK);
    bulks[0] = (struct onward_bulk){malloc(SHORT_BULK), SHORT_BULK, 1};
    bulks[1] = (struct onward_bulk){malloc(LONG_BULK), LONG_BULK, 2};
    static const struct onward_layout layout = {.unpack = unpack};
    struct onward_bulk *unpacking = &bulks[pick(&input, BULKS)];
    unpacked = (struct onward_buffer){NULL, 0, &layout, unpacking->data};
    unpacking->unpack_to = &unpacked;
    for (int i = 0; i < BULKS; i++)
        assert(tcp->bulk_receive(link, &bulks[i]) == ONWARD_OK);

    int fd = meet(link, called, port);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct tcp_terms terms = {setup.secret, 0, listing.addresses[0].ip,
                              called ? listing.port : port, called};
    struct tcp_greeting greeting = tcp_greeting_make(&terms, peer, setup.rank);
    if (proven)
        say(fd, &greeting, sizeof greeting);
    if (proven && peer < setup.rank && pick(&input, 4) > 0)
        say(fd, &(struct tcp_frame){TCP_CHOSEN}, sizeof(struct tcp_frame));
    say_the_rest(fd, port, &input);
    hang_up(fd);
    run_passes();
    tcp->close(endpoint.state);
    while ((fd = accept(listener, NULL, NULL)) >= 0) /* it may have called again */
        hang_up(fd);
    for (int i = 0; i < BULKS; i++)
        free(bulks[i].data);
    return 0;
}
