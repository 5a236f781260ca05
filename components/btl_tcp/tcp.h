/* What the parts of btl_tcp share. A link is all that an endpoint knows of one peer.
 *
 *     component.c   endpoints, links, and which sockets a pass looks at
 *     connect.c     dialling a peer's addresses, and accepting its calls
 *     handshake.c   authenticating a connection, and choosing one for the pair
 *     send.c        a link's output
 *     receive.c     a link's input
 *     network.c     interfaces, addresses and socket options
 *     wire.c        the formats */
#ifndef BTL_TCP_H
#define BTL_TCP_H

#include "network.h"

enum {
    TCP_BUSY_MAX = 2, /* beyond this many reads, one look at the event loop is cheaper */
    TCP_BUFFER = 2 * (sizeof(struct tcp_frame) + TCP_PAYLOAD_MAX),
};

/* A link holds a buffer only while there are bytes in it, so idle peers cost none. */
struct tcp_buffer {
    struct tcp_buffer *next_free;
    size_t start, end;
    char bytes[TCP_BUFFER + sizeof(struct tcp_frame)]; /* TCP_CHOSEN always fits */
};

struct tcp_endpoint {
    const struct onward_btl_setup *setup;
    struct tcp_link **links; /* by rank */
    /* If it is set, ranks of other hosts get their links on first use. */
    int (*connect_now)(void *argument, int peer);
    void *connect_argument;
    struct tcp_buffer *free_buffers;

    struct tcp_link *busy[TCP_BUSY_MAX]; /* read in every pass */
    bool overflowed;                     /* another link was busy too */
    bool loop_user;                      /* it has asked for the event loop in this pass */
    int64_t next_loop;                   /* when to ask for it next */
    int64_t overflow_until;              /* until then, every pass asks for it */

    struct onward_list deferred; /* links with work left for the next pass */
    uint64_t pass;               /* counts polls */
    bool made_room;              /* an output buffer has emptied since the poll began */
    struct onward_list acks; /* links whose peers are gathering, and wait for an acknowledgement */
    int64_t ack_at;          /* when to send those */

    int listener;
    onward_event *listener_watch, *keepalive_timer;
    struct onward_list unverified; /* accepted and not yet authenticated, oldest first */
    int unverified_count;
    int64_t accept_failing_since; /* or 0, if the last call was accepted */
    struct tcp_network network;
};

enum tcp_state { TCP_IDLE, TCP_DIALLING, TCP_UP, TCP_LOST };

struct tcp_link {
    struct tcp_endpoint *endpoint;
    int peer, fd;
    enum tcp_state state;
    onward_event *watch;
    bool used; /* since the last pass */
    int64_t busy_until;

    struct onward_list deferred; /* in the endpoint's list */
    struct tcp_buffer *out;
    size_t queued;  /* fragments in `out` */
    size_t flushed; /* fragments written from `out`, and not yet reported as sent */
    bool blocked;   /* the socket is full, and watched for room */
    int write_error;
    bool nagle;     /* the kernel is gathering a burst, until the next pass */
    unsigned burst; /* short sends in quick succession, with no pass between them */
    uint64_t burst_pass;
    int64_t burst_until;
    struct onward_list sending;  /* bulk transfers; the first owns the piece below */
    size_t piece_written;        /* with its frame; 0 between pieces */
    struct onward_list finished; /* written, and not yet reported */

    struct tcp_buffer *in;
    struct onward_list receiving;
    struct onward_bulk *filling; /* whose piece is arriving */
    size_t piece_unread;
    unsigned expects_piece; /* for that many more fragments */
    struct onward_list ack; /* in the endpoint's `acks` */
    bool more;              /* the last read got all that it asked for */
    bool draining;          /* its peer is lost, so reading stops for nothing */

    struct tcp_keepalive keepalive;
    struct onward_list handshakes;
    size_t early_delivered; /* fragments that arrived before a connection was chosen */
    onward_event *stagger;  /* the timer that dials the next candidate */
    unsigned checks_waited; /* keepalive checks since dialling began */
    uint16_t port;
    int dialled, candidate_count;
    struct tcp_candidate candidates[]; /* the most promising first */
};

/* How many bytes of a bulk transfer have moved. */
#define TCP_MOVED(bulk) ((bulk)->scratch[0])

/* component.c */
struct tcp_buffer *tcp_buffer_take(struct tcp_endpoint *endpoint);
void tcp_buffer_return(struct tcp_endpoint *endpoint, struct tcp_buffer **buffer);
/* Whether the peer is one of those, and has none yet. */
bool tcp_link_is_due(const struct tcp_endpoint *endpoint, int peer);
/* The link of a peer that has called, or NULL. It may call the framework. */
struct tcp_link *tcp_link_of_caller(struct tcp_endpoint *endpoint, int peer);
void tcp_link_used(struct tcp_link *link);
void tcp_link_defer(struct tcp_link *link);
/* These two may call the framework. The socket becomes the link's even if that loses the peer. */
void tcp_link_up(struct tcp_link *link, int fd);
/* The cause is onward_last_error(). Returns 1, for one event. */
int tcp_link_lose(struct tcp_link *link);

/* connect.c and handshake.c */
onward_event_fn tcp_accept;
int tcp_dial(struct tcp_link *link);
/* Copies the queued fragments to the connections that are being set up. It may wait a moment. */
void tcp_send_early(struct tcp_link *link);
void tcp_dial_keepalive(struct tcp_link *link);
void tcp_handshakes_end(struct onward_list *handshakes);
void tcp_dial_end(struct tcp_link *link);

/* send.c and receive.c. The last two may call the framework, and return a count of events. */
int tcp_send(void *state, struct onward_header header, const void *payload, size_t length,
             unsigned flags);
size_t tcp_pipeline(void *state, size_t length, unsigned flags);
int tcp_bulk_send(void *state, struct onward_bulk *bulk);
int tcp_bulk_receive(void *state, struct onward_bulk *bulk);
void tcp_send_acks(struct tcp_endpoint *endpoint);
int tcp_write(struct tcp_link *link);
int tcp_read(struct tcp_link *link);

#endif
