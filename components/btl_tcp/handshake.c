/* The exchange on one connection: greetings, early fragments, and the lower rank's choice. */
#include "handshake.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CONNECT_WAIT_MS = 2 }; /* several round trips of a cluster's network */

struct handshake *handshake_start(struct tcp_endpoint *endpoint, int fd, unsigned flags,
                                  struct in6_addr ip, uint16_t port)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    struct handshake *shake = malloc(sizeof *shake);
    if (shake) {
        *shake = (struct handshake){
            .endpoint = endpoint, .fd = fd, .terms = {setup->secret, setup->context_id, ip, port}};
        tcp_socket_tune(fd, ip);
        if (onward_watch_add(setup->context, fd, flags | ONWARD_PASSIVE, handshake_ready, shake,
                             &shake->watch) == ONWARD_OK)
            return shake;
    }
    free(shake);
    close(fd);
    return NULL;
}

int handshake_free(struct handshake *shake)
{
    int fd = shake->fd;
    if (!shake->link)
        shake->endpoint->unverified_count--;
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

/* Each step below returns 0 or an errno, where EAGAIN means "later". */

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
    shake->terms.answer = !shake->candidate;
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
        (shake->stage == AWAITING_GREETING && !shake->candidate->trusted))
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
        if (shake->stage == CONNECTING && shake->candidate->trusted &&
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
    shake->terms.answer = shake->candidate;
    int peer = tcp_greeting_decode(&shake->greeting, &shake->terms, setup->rank, setup->size);
    if (shake->candidate)
        return peer == shake->link->peer ? 0 : EPROTO;
    if (peer < 0 || !(shake->link = tcp_link_of_caller(endpoint, peer)))
        return EPROTO;
    endpoint->unverified_count--;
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

int handshake_ready(onward_event *watch, unsigned ready, void *argument)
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
        onward_log("tcp: connected %s rank %d at %s port %d", shake->candidate ? "to" : "by",
                   link->peer, tcp_ip_text(shake->terms.ip).text, shake->terms.port);
    tcp_link_up(link, handshake_free(shake));
    return 1;
}
