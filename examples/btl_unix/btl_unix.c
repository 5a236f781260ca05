/* A transport over Unix datagram sockets, which Linux keeps reliable and in order. An endpoint has
 * one socket to receive on, and one more for each peer that it sends to. */
#include <errno.h>
#include <onward/component.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { BATCH = 16 };

/* Begins each datagram. Any process may write to the socket; only the job knows the secret. */
struct envelope {
    uint8_t secret[ONWARD_BTL_SECRET];
    int64_t rank;
    struct onward_header header;
};

struct link {
    struct endpoint *endpoint;
    int socket;
    bool open;
    onward_event *room; /* watches the socket while it is full */
};

struct endpoint {
    const struct onward_btl_setup *setup;
    int socket;
    onward_event *arrivals;
    char *datagram;
    struct link links[];
};

static int64_t max_payload;

static bool unix_reaches(enum onward_distance distance, bool named)
{
    (void)named;
    return distance == ONWARD_SAME_HOST;
}

static bool from_peer(const struct endpoint *endpoint, const struct envelope *envelope)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    return memcmp(envelope->secret, setup->secret, sizeof setup->secret) == 0 &&
           envelope->rank >= 0 && envelope->rank < setup->size &&
           endpoint->links[envelope->rank].open;
}

static int unix_poll(void *state, enum onward_direction direction)
{
    (void)direction;
    struct endpoint *endpoint = state;
    const struct onward_btl_setup *setup = endpoint->setup;
    const struct envelope *envelope = (void *)endpoint->datagram;
    int count = 0;
    for (bool more = true; more && count < BATCH; count++) {
        ssize_t length =
            recv(endpoint->socket, endpoint->datagram, sizeof *envelope + (size_t)max_payload, 0);
        if (length < 0)
            return errno == EAGAIN ? count : onward_fail_errno("btl unix cannot receive");
        if ((size_t)length >= sizeof *envelope && from_peer(endpoint, envelope))
            more = setup->deliver(setup->owner, (int)envelope->rank, envelope->header, envelope + 1,
                                  (size_t)length - sizeof *envelope);
    }
    return count;
}

static int on_arrival(onward_event *self, unsigned ready, void *endpoint)
{
    (void)self, (void)ready;
    return unix_poll(endpoint, ONWARD_POLL_RECEIVE);
}

/* The watches end a sleep for as long as a socket is ready, so nothing can slip past. */
static int unix_arm(void *state)
{
    (void)state;
    return ONWARD_OK;
}

static void forget_room(struct link *link)
{
    onward_event_remove(link->room);
    link->room = NULL;
}

/* Waking is enough: the framework sends again by itself. */
static int on_room(onward_event *self, unsigned ready, void *link)
{
    (void)self, (void)ready;
    forget_room(link);
    return 1;
}

static int unix_send(void *state, struct onward_header header, const void *payload, size_t length,
                     unsigned flags)
{
    (void)flags;
    struct link *link = state;
    const struct onward_btl_setup *setup = link->endpoint->setup;
    struct envelope envelope = {.rank = setup->rank, .header = header};
    memcpy(envelope.secret, setup->secret, sizeof envelope.secret);
    struct iovec parts[] = {{&envelope, sizeof envelope}, {(void *)payload, length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (sendmsg(link->socket, &message, MSG_NOSIGNAL) >= 0)
        return ONWARD_OK;
    if (errno != EAGAIN)
        return onward_fail_errno("btl unix cannot send");
    if (link->room)
        return ONWARD_AGAIN;
    int status =
        onward_watch_add(setup->context, link->socket, ONWARD_WRITABLE, on_room, link, &link->room);
    return status == ONWARD_OK ? ONWARD_AGAIN : status;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void unix_disconnect(void *state)
{
    struct link *link = state;
    forget_room(link);
    if (link->open)
        close(link->socket);
    link->open = false;
}

static int unix_connect(void *state, int peer, struct onward_blob address, void **result)
{
    struct endpoint *endpoint = state;
    struct link *link = &endpoint->links[peer];
    struct sockaddr_un name;
    if (address.length <= sizeof name.sun_family || address.length > sizeof name)
        return onward_fail(ONWARD_ERR_PROTOCOL, "btl unix: rank %d gave a bad address", peer);
    memcpy(&name, address.data, address.length);

    link->endpoint = endpoint;
    link->socket = new_socket();
    link->open = link->socket >= 0;
    if (!link->open || connect(link->socket, (void *)&name, (socklen_t)address.length) != 0) {
        int status = onward_fail_errno("btl unix cannot reach rank %d", peer);
        unix_disconnect(link);
        return status;
    }
    *result = link;
    return ONWARD_OK;
}

static void unix_close(void *state)
{
    struct endpoint *endpoint = state;
    for (int peer = 0; peer < endpoint->setup->size; peer++)
        unix_disconnect(&endpoint->links[peer]);
    onward_event_remove(endpoint->arrivals);
    if (endpoint->socket >= 0)
        close(endpoint->socket);
    free(endpoint->datagram);
    free(endpoint);
}

static int unix_open(const struct onward_btl_setup *setup, bool named,
                     struct onward_btl_endpoint *result)
{
    (void)named;
    struct endpoint *endpoint =
        calloc(1, sizeof *endpoint + (size_t)setup->size * sizeof(struct link));
    if (!endpoint)
        return onward_fail_errno("btl unix cannot open");
    endpoint->setup = setup;
    endpoint->datagram = malloc(sizeof(struct envelope) + (size_t)max_payload);
    endpoint->socket = new_socket();

    /* Given no name, the kernel picks an abstract one, which leaves no file behind. */
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof name;
    int status;
    if (!endpoint->datagram || endpoint->socket < 0 ||
        bind(endpoint->socket, (void *)&name, sizeof name.sun_family) != 0 ||
        getsockname(endpoint->socket, (void *)&name, &length) != 0)
        status = onward_fail_errno("btl unix cannot open");
    else
        status =
            onward_watch_add(setup->context, endpoint->socket, ONWARD_READABLE | ONWARD_PASSIVE,
                             on_arrival, endpoint, &endpoint->arrivals);
    if (status != ONWARD_OK) {
        unix_close(endpoint);
        return status;
    }
    result->state = endpoint;
    result->max_payload = (size_t)max_payload;
    result->address_length = length;
    memcpy(result->address, &name, length);
    return ONWARD_OK;
}

static const struct onward_btl operations = {
    .size = sizeof operations,
    .traits = ONWARD_BTL_SEES_LOSS, /* a send to a dead peer is refused */
    .reaches = unix_reaches,
    .open = unix_open,
    .connect = unix_connect,
    .send = unix_send,
    .poll = unix_poll,
    .arm = unix_arm,
    .disconnect = unix_disconnect,
    .close = unix_close,
};

static const struct onward_param params[] = {
    {.name = "max_payload",
     .type = ONWARD_PARAM_SIZE,
     .value = &max_payload,
     .initial = "32k",
     .min = ONWARD_BTL_FRAGMENT_MIN,
     .max = 65536,
     .level = 4,
     .help = "The most data in one datagram; every rank must use the same value"},
    {0},
};

ONWARD_COMPONENT(btl, unix) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "unix",
    .version = "1.0",
    .summary = "Unix datagram sockets",
    .priority = 5,
    .params = params,
    .ops = &operations,
};
