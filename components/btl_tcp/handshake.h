/* A connection on its way to becoming a link's socket. wire.h describes the exchange. */
#ifndef BTL_TCP_HANDSHAKE_H
#define BTL_TCP_HANDSHAKE_H

#include "tcp.h"

enum stage { CONNECTING, AWAITING_GREETING, AWAITING_CHOICE };

struct handshake {
    struct onward_list node;
    struct tcp_endpoint *endpoint;
    struct tcp_link *link;           /* NULL for a caller that is not yet authenticated */
    struct tcp_candidate *candidate; /* NULL if the other end dialled */
    int fd;
    onward_event *watch;
    enum stage stage;
    struct tcp_terms terms;
    struct tcp_greeting greeting;
    size_t have; /* bytes so far of the greeting, or of the frame in `in` */
    struct tcp_buffer *in;
    size_t early_seen;    /* fragments read from this connection */
    size_t early_written; /* bytes of the link's output that this connection has carried */
    struct tcp_keepalive keepalive;
};

static inline struct handshake *handshake_at(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct handshake, node);
}

/* handshake.c */
/* Watches the socket for `flags`. On failure it closes the socket and returns NULL. */
struct handshake *handshake_start(struct tcp_endpoint *endpoint, int fd, unsigned flags,
                                  struct in6_addr ip, uint16_t port);
/* Returns the socket, still open. */
int handshake_free(struct handshake *shake);
/* Takes the handshake as far as it can go. It may free it, and call the framework. */
onward_event_fn handshake_ready;

/* connect.c. Frees the handshake, and dials again or loses the peer. Returns 1, for one event. */
int handshake_fail(struct handshake *shake, int error);

#endif
