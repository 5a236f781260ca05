/* Moving one message's data to a peer, eagerly or by rendezvous. Protocols decide which receive a
 * message is for; all the rest is here. docs/architecture.md has the diagram of the states. */
#ifndef OW_TRANSFER_H
#define OW_TRANSFER_H

#include "peer/peer.h"

#include <onward/copy.h>

/* Beside each state is the peer's list that holds a transfer in it. */
enum ow_state {
    OW_SEND_QUEUED,     /* queue: its eager fragment or RTS has not left */
    OW_SEND_ANNOUNCED,  /* open: it waits for a CTS or ACK */
    OW_SEND_STARVED,    /* starved: it waits for a CTS or credit */
    OW_SEND_CANCELLING, /* queue: its CANCEL has not left; then ANNOUNCED */
    OW_SEND_STREAMING,  /* streams */
    OW_SEND_BULK,       /* open */
    OW_SEND_FLUSHING,   /* flushing: the transport has a copy of all that is left */
    OW_RECV_POSTED,     /* none: it is its protocol's */
    OW_RECV_CLEARING,   /* queue: its CTS has not left */
    OW_RECV_FILLING,    /* open */
};

enum ow_transfer_flags {
    OW_TOLD_START = 0x40, /* to the tracers */
    OW_TOLD_MATCH = 0x80,
    OW_SYNCHRONOUS = ONWARD_SYNCHRONOUS,
    OW_BLOCKING = 0x100,     /* its caller is waiting for it */
    OW_RENDEZVOUS = 0x200,   /* a send that is never eager */
    OW_MAY_PIPELINE = 0x400, /* a send whose protocol can keep an early one */
    OW_BY_BULK = 0x800,
};

/* A receive, or a send that could not finish at once. */
struct ow_transfer {
    onward_request request;
    struct onward_buffer buffer;
    struct ow_peer *peer; /* of a receive, once it is matched */
    size_t length;        /* of the whole message */
    enum ow_state state;
    unsigned flags;
    /* The rest is not touched by the receive of an eager message. */
    struct ow_queued queued;
    uint64_t id;     /* the send's; 0 until it has one */
    uint64_t number; /* if it is traced: see trace.c */
    size_t moved, to_move;
    void *owned; /* of a send: memory to free at its end */
    union {
        struct {
            struct onward_header header; /* of its eager fragment */
            const void *prefix;          /* goes before the data, or behind the RTS */
            size_t prefix_length;
        };
        struct ow_bulk bulk;
        size_t piece;           /* streaming: the data in each fragment */
        uint64_t last_fragment; /* flushing: its place among the peer's `queued` */
    };
};

struct ow_send_slot {
    struct ow_transfer *send;
    uint32_t uses, next_free;
};

/* What became of the RTS that named one of a peer's send slots. */
struct ow_rts_slot {
    union {
        uintptr_t token;
        struct ow_transfer *receive;
    };
    uint32_t uses;
    enum { OW_SLOT_FREE, OW_SLOT_KEPT, OW_SLOT_MATCHED } state : 8;
    enum ow_protocol_id keeper : 8;
    bool starved;
};

/* Buffers */

OW_INLINE int ow_check_buffer(const struct onward_buffer *buffer)
{
    if (OW_UNLIKELY(!buffer->data) && !buffer->layout && buffer->length > 0)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a buffer of %zu bytes cannot be NULL",
                           buffer->length);
    return ONWARD_OK;
}

OW_INLINE void ow_release_buffer(const struct onward_buffer *buffer)
{
    if (OW_UNLIKELY(buffer->layout) && buffer->layout->release)
        buffer->layout->release(buffer);
}

OW_INLINE void ow_store(const struct onward_buffer *to, size_t offset, const void *piece,
                        size_t length)
{
    if (OW_LIKELY(!to->layout))
        onward_copy_to_program(offset ? (char *)to->data + offset : to->data, piece, length);
    else if (length > 0)
        to->layout->unpack(to, offset, piece, length);
}

static inline void ow_load(const struct onward_buffer *from, size_t offset, void *piece,
                           size_t length)
{
    if (length > 0 && from->layout)
        from->layout->pack(from, offset, piece, length);
    else if (length > 0)
        onward_copy(piece, (const char *)from->data + offset, length);
}

/* Any transfer */

OW_INLINE void ow_transfer_init(struct ow_transfer *transfer, onward_context *context,
                                const struct ow_request_kind *kind, struct onward_buffer buffer,
                                enum ow_state state, unsigned flags)
{
    ow_request_init(&transfer->request, context, kind);
    /* Field by field: a wide copy of what was just stored narrowly would stall. */
    transfer->buffer.data = buffer.data;
    transfer->buffer.length = buffer.length;
    transfer->buffer.layout = buffer.layout;
    transfer->buffer.state = buffer.state;
    transfer->state = state;
    transfer->flags = flags;
    ow_work_begin(context);
}

void ow_trace_end(struct ow_transfer *transfer, int status); /* trace.c */

/* Ends a transfer that is in no list. */
OW_INLINE void ow_transfer_finish(struct ow_transfer *transfer, int status)
{
    if (OW_UNLIKELY(transfer->request.flags & OW_TRACED))
        ow_trace_end(transfer, status);
    ow_work_end(transfer->request.context);
    ow_release_buffer(&transfer->buffer);
    ow_request_complete(&transfer->request, status);
}

static inline struct ow_transfer *ow_transfer_of(struct ow_queued *item)
{
    return ONWARD_CONTAINER(item, struct ow_transfer, queued);
}

static inline void ow_move(struct ow_transfer *transfer, struct onward_list *list,
                           enum ow_state state)
{
    onward_list_remove(&transfer->queued.node);
    onward_list_append(list, &transfer->queued.node);
    transfer->state = state;
}

/* Sends: sender.c */

/* The longest payload of an eager fragment. Half a window, so that credit for it always returns. */
enum { OW_EAGER_LIMIT = OW_SMALLEST_WINDOW / 2 };
static inline size_t ow_eager_limit(const struct ow_peer *peer)
{
    return OW_MIN(peer->route.max_payload, OW_EAGER_LIMIT);
}

/* A send's flags, as a transport is told them. */
OW_INLINE unsigned ow_hints(unsigned flags)
{
    return flags & OW_BLOCKING ? 0 : ONWARD_BTL_MAY_GATHER;
}

/* Notes a transport's answer, and returns it as ow_emit() does. */
int ow_take_answer(struct ow_peer *peer, int answer);

/* Sends an eager fragment that is short enough, if there is credit and room. Returns as ow_emit().
 * `direct` says that it is plain bytes, shorter than peer->direct_below. */
OW_INLINE int ow_send_eager(struct ow_peer *peer, struct onward_header header,
                            const struct ow_parts *parts, unsigned flags, bool direct)
{
    size_t length = parts->prefix_length + parts->length;
    unsigned hints = ow_hints(flags);
    if (OW_UNLIKELY(!ow_has_credit(peer, length)))
        return ONWARD_AGAIN;
    int answer =
        direct ? peer->route.send(peer->route.link, header, parts->buffer->data, length, hints)
               : ow_emit_parts(peer, header, parts, hints);
    if (direct && OW_UNLIKELY(answer != ONWARD_OK))
        answer = ow_take_answer(peer, answer);
    if (OW_LIKELY(answer != ONWARD_AGAIN))
        peer->spent += ow_charge(length);
    return answer;
}

/* Whether a new message may try that at once. The spare transfer is in case it gets queued. */
OW_INLINE bool ow_is_clear_to(const struct ow_peers *peers, const struct ow_peer *peer)
{
    return OW_LIKELY(onward_list_empty(&peer->queue)) &&
           OW_LIKELY(onward_list_empty(&peer->starved)) && OW_LIKELY(peers->send_pool.free);
}

/* Before a send that did not leave at once: a rank that only sends must still hear of credit and
 * matches. It may run passes. */
void ow_catch_up(struct ow_peer *peer, size_t length);

/* Makes a send, to which the caller gives its result and any prefix. `kind` has the two functions
 * below. On NULL, errno is set and the buffer is not released. */
struct ow_transfer *ow_send_new(struct ow_peer *peer, const struct ow_request_kind *kind,
                                struct onward_header header, const struct onward_buffer *buffer,
                                unsigned flags);
void ow_send_cancel(onward_request *request);
void ow_send_recycle(onward_request *request);
/* `answer` is that of an ow_send_eager() that was already tried, or ONWARD_AGAIN. */
void ow_send_start(struct ow_transfer *send, int answer);

void ow_sends_init(struct ow_peers *peers);
/* The transports' sent(). */
void ow_on_sent(void *peers, int rank, size_t count);
/* Pushes the data of starved sends while there is credit. Returns how many. */
int ow_push_starved(struct ow_peer *peer);
bool ow_can_push(const struct ow_peer *peer);
/* Cancels every send that awaits a match; from OW_CANCELLING on, so does each later RTS. */
void ow_cancel_unmatched(struct ow_peers *peers);
/* Completes a send of this rank's to itself straight into a receive, if it still awaits a match. */
bool ow_send_take(struct ow_peer *self, uint64_t id, struct ow_transfer *receive);

/* Receives: receiver.c */

/* Gives a receive the length of its message, and returns the status that it will end with. */
OW_INLINE int ow_set_length(struct ow_transfer *receive, size_t length)
{
    bool fits = OW_LIKELY(length <= receive->buffer.length);
    receive->length = length;
    receive->request.result.length = fits ? length : receive->buffer.length;
    return fits ? ONWARD_OK : ONWARD_ERR_TRUNCATED;
}

/* Completes a receive that is in no list with a whole message. */
void ow_receive_bytes(struct ow_transfer *receive, const void *data, size_t length);
void ow_receive_buffer(struct ow_transfer *receive, const struct onward_buffer *from);

/* Reads the start of an RTS's payload, and makes room to note it. On false the peer has been given
 * up on. The caller then calls one of the next two. */
bool ow_rts_read(struct ow_peer *peer, const void *payload, size_t length, struct ow_rts *rts);
/* No receive wants it yet. The keeper may hear of `token` through pushed() and withdraw(). */
void ow_rts_keep(struct ow_peer *peer, const struct ow_rts *rts, enum ow_protocol_id keeper,
                 uintptr_t token);
/* Clears the sender to fill a receive. For one that enclosed its data, just tells it of the match.
 */
void ow_rts_accept(struct ow_peer *peer, const struct ow_rts *rts, struct ow_transfer *receive);
void ow_rts_acknowledge(struct ow_peer *peer, uint64_t id);
/* Forgets one that is kept. False if it has not arrived, or if it is too late. */
bool ow_rts_withdraw(struct ow_peer *peer, uint64_t id);

/* A keeper need store only the low half of an id. */
static inline uint64_t ow_rts_id(const struct ow_peer *peer, uint32_t slot)
{
    return (uint64_t)peer->arrivals[slot].uses << 32 | slot;
}

/* For early.c. The first has a receive that is long enough take the data of a pipelined RTS. The
 * second gives the rest of its fragments to another, and ends it. */
void ow_follow_rts(struct ow_peer *peer, const struct ow_rts *rts, struct ow_transfer *receive);
void ow_take_over(struct ow_transfer *receive, struct ow_transfer *successor);

void ow_receives_init(struct ow_peers *peers);

/* Pipelined messages: early.c. For their RTSs these replace ow_rts_accept() and ow_rts_keep(). On
 * false or NULL errno is set, and the caller gives up on the peer. */

struct ow_early;
bool ow_pipeline_accept(struct ow_peer *peer, const struct ow_rts *rts,
                        struct ow_transfer *receive);
struct ow_early *ow_early_start(struct ow_peer *peer, const struct ow_rts *rts);
/* Gives the message to a receive, now or when it is whole; or with NULL, to nobody. */
void ow_early_end(struct ow_early *early, struct ow_transfer *receive);

/* report.c */

/* Logs a transfer for a hang report. `what` is as "send to rank 1, tag 0". */
void ow_describe_transfer(const struct ow_transfer *transfer, const char *prefix, const char *what);
/* Sets this thread's error text for one that failed. */
void ow_explain_transfer(const struct ow_transfer *transfer, const char *what);
/* Visits those in the peers' lists. */
void ow_each_transfer(struct ow_peers *peers, ow_request_visitor *visit, void *argument);
extern const struct ow_queued_kind ow_send_kind, ow_receive_kind;

#endif
