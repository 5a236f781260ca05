/* From "this rank wants that one" to one proven socket between them.
 *
 * A peer's addresses are dialled one after another without giving up on the earlier ones, because
 * a rank that computes and a stranger that says nothing look alike. Whichever connections prove
 * themselves, dialled from either end, the lower rank chooses the first that it sees. */
#include "tcp.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SPARE_STRANGERS = 32, /* silent connections kept, beyond one for each rank */
    ACCEPTS_PER_PASS = 64,
    CONNECT_WAIT_MS = 2, /* several round trips of a cluster's network */
    TRIES = 4, /* of one address: a listener that is crowded with strangers drops slow callers */
};
#define STAGGER (200 * ONWARD_MILLISECOND)
#define ALL_DIALLED_WITHIN (1500 * ONWARD_MILLISECOND)

enum stage { CONNECTING, AWAITING_GREETING, AWAITING_CHOICE };

struct handshake {
    struct onward_list node;
    struct tcp_endpoint *endpoint;
    struct tcp_link *link;   /* NULL for a stranger */
    struct tcp_route *route; /* NULL if the other end dialled */
    int fd;
    onward_event *watch;
    enum stage stage;
    struct tcp_terms terms;
    struct tcp_greeting greeting;
    size_t have; /* bytes so far of the greeting, or of the frame in `in` */
    struct tcp_buffer *in;
    size_t early_seen;    /* fragments read from this connection */
    size_t early_written; /* bytes of the link's output that this connection has carried */
    struct tcp_pulse pulse;
};

static onward_event_fn handshake_ready;

static struct handshake *handshake_at(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct handshake, node);
}

/* Closes the socket if it fails. */
static struct handshake *handshake_start(struct tcp_endpoint *endpoint, int fd, unsigned flags,
                                         struct in6_addr ip, uint16_t port)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    struct handshake *shake = malloc(sizeof *shake);
    if (shake) {
        *shake = (struct handshake){
            .endpoint = endpoint, .fd = fd, .terms = {setup->secret, setup->context_id, ip, port}};
        tcp_socket_tune(fd);
        if (onward_watch_add(setup->context, fd, flags | ONWARD_PASSIVE, handshake_ready, shake,
                             &shake->watch) == ONWARD_OK)
            return shake;
    }
    free(shake);
    close(fd);
    return NULL;
}

/* Returns the socket, still open. */
static int handshake_free(struct handshake *shake)
{
    int fd = shake->fd;
    if (!shake->link)
        shake->endpoint->stranger_count--;
    onward_list_remove(&shake->node);
    onward_event_remove(shake->watch);
    tcp_buffer_return(shake->endpoint, &shake->in);
    free(shake);
    return fd;
}

void tcp_handshakes_end(struct onward_list *handshakes)
{
    ONWARD_LIST_EACH (node, handshakes)
        close(handshake_free(handshake_at(node)));
}

void tcp_dial_end(struct tcp_link *link)
{
    tcp_handshakes_end(&link->handshakes);
    onward_event_remove(link->stagger);
    link->stagger = NULL;
}

/* Dialling */

static const char *outcome(int error)
{
    switch (error) {
    case 0:
        return "connected, and no greeting yet";
    case ETIMEDOUT:
        return "no answer";
    case EPROTO:
        return "something else answered";
    case ECONNRESET:
        return "closed without a greeting";
    case EMFILE:
        return "out of file descriptors; raise the limit with `ulimit -n`";
    default:
        return strerror(error);
    }
}

static int fail_with_routes(const struct tcp_link *link, const char *what)
{
    char tried[600] = "";
    for (int i = 0; i < link->dialled; i++) {
        size_t at = strlen(tried);
        snprintf(tried + at, sizeof tried - at, "%s%s (%s)", i ? ", " : "",
                 tcp_ip_text(link->routes[i].ip).text, outcome(link->routes[i].error));
    }
    return onward_fail(ONWARD_ERR_UNREACHABLE,
                       "%s rank %d at TCP port %d: tried %s. If that rank is alive, check "
                       "firewalls, btl_tcp_if_include and btl_tcp_port_min",
                       what, link->peer, link->port, tried);
}

static bool dial_route(struct tcp_link *link, struct tcp_route *route)
{
    route->tries++;
    int fd = tcp_socket_dial(route->ip, link->port);
    route->error = fd < 0 ? errno : ENOMEM;
    struct handshake *shake =
        fd < 0 ? NULL : handshake_start(link->endpoint, fd, ONWARD_WRITABLE, route->ip, link->port);
    if (!shake)
        return false;
    route->error = 0;
    shake->link = link;
    shake->route = route;
    onward_list_append(&link->handshakes, &shake->node);
    return true;
}

/* Starts on one more address. It fails once none is left and no handshake is under way. */
static int dial_next(struct tcp_link *link)
{
    while (link->dialled < link->route_count && !dial_route(link, &link->routes[link->dialled++])) {
    }
    if (onward_list_empty(&link->handshakes))
        return fail_with_routes(link, "cannot reach");
    if (link->dialled == link->route_count)
        return ONWARD_OK;
    int64_t share = ALL_DIALLED_WITHIN / link->route_count;
    return onward_timer_set(link->stagger, share < STAGGER ? share : STAGGER);
}

static int dial_next_or_lose(struct tcp_link *link)
{
    return dial_next(link) == ONWARD_OK ? 1 : tcp_link_lose(link);
}

static int stagger_over(onward_event *timer, unsigned ready, void *link)
{
    (void)timer, (void)ready;
    return dial_next_or_lose(link);
}

int tcp_dial(struct tcp_link *link)
{
    link->state = TCP_DIALLING;
    int status = onward_timer_add(link->endpoint->setup->context, ONWARD_PASSIVE, stagger_over,
                                  link, &link->stagger);
    /* A peer that has called and proven itself needs no call. */
    return status == ONWARD_OK && onward_list_empty(&link->handshakes) ? dial_next(link) : status;
}

static int handshake_fail(struct handshake *shake, int error)
{
    struct tcp_link *link = shake->link;
    struct tcp_route *route = shake->route;
    bool dropped = (error == ECONNRESET || error == EPIPE) && shake->stage != AWAITING_CHOICE;
    if (!link && shake->endpoint->setup->verbose)
        onward_log("tcp: dropped a connection from outside the job");
    close(handshake_free(shake));
    if (!link || link->state != TCP_DIALLING)
        return 1;
    if (route)
        route->error = dropped ? ECONNRESET : error;
    if (route && dropped && route->tries < TRIES && dial_route(link, route))
        return 1;
    return dial_next_or_lose(link);
}

void tcp_dial_patrol(struct tcp_link *link)
{
    ONWARD_LIST_EACH (node, &link->handshakes) {
        struct handshake *shake = handshake_at(node);
        if (tcp_socket_silent(shake->fd, &shake->pulse))
            handshake_fail(shake, ETIMEDOUT);
    }
    /* A rank that computes is silent at its best address too, so this is more likely a stranger. */
    if (link->state == TCP_DIALLING && ++link->patrols_waited == TCP_PATROLS &&
        link->routes[0].error) {
        fail_with_routes(link, "still waiting for");
        onward_log("%s", onward_last_error());
    }
}

/* The exchange. Each step returns 0 or an errno, where EAGAIN means "later". */

/* Reads until `bytes` holds `length`. */
static int receive_up_to(struct handshake *shake, void *bytes, size_t length)
{
    if (shake->have >= length)
        return 0;
    ssize_t got = recv(shake->fd, (char *)bytes + shake->have, length - shake->have, 0);
    if (got <= 0)
        return got < 0 ? errno : ECONNRESET;
    shake->have += (size_t)got;
    return shake->have < length ? EAGAIN : 0;
}

/* The socket's buffer is empty, so the greeting goes whole or not at all. */
static int greet(struct handshake *shake)
{
    shake->terms.answer = !shake->route;
    struct tcp_greeting greeting =
        tcp_greeting_make(&shake->terms, shake->endpoint->setup->rank, shake->link->peer);
    ssize_t sent = send(shake->fd, &greeting, sizeof greeting, MSG_NOSIGNAL);
    return sent < 0 ? errno : (size_t)sent == sizeof greeting ? 0 : ENOBUFS;
}

static int greet_once_connected(struct handshake *shake)
{
    int error = greet(shake);
    if (error)
        return error;
    shake->stage = AWAITING_GREETING;
    return onward_watch_change(shake->watch, ONWARD_READABLE | ONWARD_PASSIVE) == ONWARD_OK
               ? 0
               : ENOMEM;
}

/* If this fails, so will the next read, which reports it. */
static void write_early(struct handshake *shake)
{
    const struct tcp_buffer *out = shake->link->out;
    if (!out || shake->early_written == out->end || shake->stage == CONNECTING ||
        (shake->stage == AWAITING_GREETING && !shake->route->trusted))
        return;
    ssize_t sent = send(shake->fd, out->bytes + shake->early_written,
                        out->end - shake->early_written, MSG_NOSIGNAL);
    shake->early_written += sent < 0 ? 0 : (size_t)sent;
}

/* The peer's kernel completes a connection whatever its rank is doing, so the wait is short. */
void tcp_send_early(struct tcp_link *link)
{
    ONWARD_LIST_EACH (node, &link->handshakes) {
        struct handshake *shake = handshake_at(node);
        struct pollfd connected = {shake->fd, POLLOUT};
        if (shake->stage == CONNECTING && shake->route->trusted &&
            poll(&connected, 1, link->queued == 1 ? CONNECT_WAIT_MS : 0) == 1 &&
            connected.revents == POLLOUT && greet_once_connected(shake))
            shutdown(shake->fd, SHUT_RDWR);
        write_early(shake);
    }
}

static int check_greeting(struct handshake *shake)
{
    struct tcp_endpoint *endpoint = shake->endpoint;
    const struct onward_btl_setup *setup = endpoint->setup;
    shake->terms.answer = shake->route;
    int peer = tcp_greeting_decode(&shake->greeting, &shake->terms, setup->rank, setup->size);
    if (shake->route)
        return peer == shake->link->peer ? 0 : EPROTO;
    if (peer < 0 || !endpoint->links[peer])
        return EPROTO;
    shake->link = endpoint->links[peer];
    endpoint->stranger_count--;
    onward_list_remove(&shake->node);
    onward_list_append(&shake->link->handshakes, &shake->node);
    return shake->link->state <= TCP_DIALLING ? greet(shake) : EISCONN;
}

/* The lower rank's last step. */
static int choose(struct tcp_link *link)
{
    if (!link->out && !(link->out = tcp_buffer_take(link->endpoint)))
        return ENOMEM;
    struct tcp_frame chosen = {TCP_CHOSEN};
    memcpy(link->out->bytes + link->out->end, &chosen, sizeof chosen);
    link->out->end += sizeof chosen;
    return 0;
}

/* The higher rank's last step. It reads frame by frame, to leave what follows the choice unread. */
static int await_choice(struct handshake *shake)
{
    struct tcp_link *link = shake->link;
    const struct onward_btl_setup *setup = shake->endpoint->setup;
    if (!shake->in && !(shake->in = tcp_buffer_take(shake->endpoint)))
        return ENOMEM;
    for (char *bytes = shake->in->bytes;; shake->have = 0) {
        struct tcp_frame frame;
        int error = receive_up_to(shake, bytes, sizeof frame);
        if (error)
            return error;
        if (tcp_frame_decode(bytes, sizeof frame, &frame) == ONWARD_ERR_PROTOCOL ||
            (frame.kind != TCP_FRAGMENT && frame.kind != TCP_CHOSEN))
            return EPROTO;
        if (frame.kind == TCP_CHOSEN)
            return 0;
        if ((error = receive_up_to(shake, bytes, sizeof frame + frame.length)))
            return error;
        if (shake->early_seen++ == link->early_delivered) {
            link->early_delivered++;
            setup->deliver(setup->owner, link->peer, frame.header, bytes + sizeof frame,
                           frame.length);
        }
    }
}

static int advance(struct handshake *shake)
{
    int error = shake->stage == CONNECTING ? greet_once_connected(shake) : 0;
    if (!error && shake->stage == AWAITING_GREETING &&
        !(error = receive_up_to(shake, &shake->greeting, sizeof shake->greeting)) &&
        !(error = check_greeting(shake))) {
        shake->stage = AWAITING_CHOICE;
        shake->have = 0;
    }
    if (error)
        return error;
    return shake->endpoint->setup->rank < shake->link->peer ? choose(shake->link)
                                                            : await_choice(shake);
}

static int handshake_ready(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready;
    struct handshake *shake = argument;
    int error = advance(shake);
    struct tcp_link *link = shake->link;
    if (error == EAGAIN && link)
        write_early(shake);
    if (error)
        return error == EAGAIN ? 1 : handshake_fail(shake, error);
    if (link->out)
        link->out->start = shake->early_written;
    if (link->endpoint->setup->verbose)
        onward_log("tcp: connected %s rank %d at %s port %d", shake->route ? "to" : "by",
                   link->peer, tcp_ip_text(shake->terms.ip).text, shake->terms.port);
    tcp_link_up(link, handshake_free(shake));
    return 1;
}

/* Listening */

static void drop_oldest_stranger(struct tcp_endpoint *endpoint)
{
    close(handshake_free(handshake_at(onward_list_pop(&endpoint->strangers))));
}

/* Returns false, with errno set, if the process is short of something. */
static bool admit(struct tcp_endpoint *endpoint, int fd)
{
    const struct tcp_listing *listing = &endpoint->network.listing;
    struct in6_addr ip;
    if (!tcp_socket_listed(fd, listing, &ip)) {
        close(fd);
        return true;
    }
    if (endpoint->stranger_count >= endpoint->setup->size + SPARE_STRANGERS)
        drop_oldest_stranger(endpoint);
    struct handshake *shake = handshake_start(endpoint, fd, ONWARD_READABLE, ip, listing->port);
    if (!shake)
        return false; /* the caller dials again */
    shake->stage = AWAITING_GREETING;
    onward_list_append(&endpoint->strangers, &shake->node);
    endpoint->stranger_count++;
    handshake_ready(shake->watch, ONWARD_READABLE, shake);
    return true;
}

/* The program may free something when it sees the error. But a collective shows it none, and may be
 * waiting for the caller, who could be any peer that is not connected. */
static int refuse_callers(struct tcp_endpoint *endpoint, int64_t patience)
{
    int status = onward_fail_errno("cannot accept a TCP connection");
    int64_t now = onward_now();
    if (!endpoint->refusing_since)
        endpoint->refusing_since = now;
    if (now - endpoint->refusing_since <= patience)
        return status;
    for (int peer = 0; peer < endpoint->setup->size; peer++) {
        struct tcp_link *link = endpoint->links[peer];
        if (link && (link->state == TCP_IDLE || link->state == TCP_DIALLING))
            tcp_link_lose(link);
    }
    return status;
}

int tcp_accept(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready;
    struct tcp_endpoint *endpoint = argument;
    int count = 0, fd;
    while (count < ACCEPTS_PER_PASS &&
           (fd = accept4(endpoint->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
        if (!admit(endpoint, fd))
            return refuse_callers(endpoint, 0); /* a dropped caller soon gives up */
        endpoint->refusing_since = 0;
        count++;
    }
    /* Other errors belong to one connection, and have used it up. */
    if (count > 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS))
        return count;
    if (endpoint->stranger_count == 0)
        return refuse_callers(endpoint, ONWARD_SECOND);
    drop_oldest_stranger(endpoint);
    return 1;
}
