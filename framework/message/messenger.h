/* One context's messages. Everything here needs the context locked, unless it says otherwise. */
#ifndef OW_MESSENGER_H
#define OW_MESSENGER_H

#include "btl/routes.h"
#include "message/group.h"
#include "message/match.h"
#include "message/wire.h"
#include "request/request.h"

#include <onward/copy.h>

/* Beside each state is the list that holds an operation in it. */
enum ow_state {
    OW_SEND_QUEUED,      /* peer->queue */
    OW_SEND_OFFERED,     /* peer->open */
    OW_SEND_WITHDRAWING, /* peer->queue, and then OFFERED again */
    OW_SEND_STREAMING,   /* peer->streams */
    OW_SEND_BULK,        /* peer->open */
    OW_SEND_FLUSHING,    /* peer->flushing: the transport has all of it */
    OW_RECV_POSTED,      /* the matcher */
    OW_RECV_RIDING,      /* none: its message is being fetched into the budget */
    OW_RECV_ACCEPTING,   /* peer->queue */
    OW_RECV_FILLING,     /* peer->open */
    OW_REPLY_WITHDRAWN,  /* peer->queue */
};

/* A send or receive that could not finish at once. */
struct ow_op {
    onward_request request; /* its result has the source and tag from the start */
    struct ow_posted posted;
    struct onward_buffer buffer;
    enum ow_state state;
    int peer;      /* in the job; ONWARD_ANY_SOURCE until it is known */
    bool blocking; /* its caller is waiting for it */
    bool synchronous, by_bulk;
    size_t length; /* of the whole message */
    struct ow_messenger *messenger;
    /* The rest is not touched by a receive of an eager message. */
    struct onward_list node;
    struct ow_key key;
    uint64_t id, their_id;
    size_t moved, to_move;
    uint64_t fragment; /* flushing: the count of queued fragments that includes its last */
    struct onward_bulk bulk;
};

/* A message that came before its receive. */
struct onward_message {
    struct ow_waiting waiting;
    struct ow_messenger *messenger;
    int peer;
    bool offered, fetching;      /* offered: the data is still the sender's */
    struct ow_offer offer;       /* its length holds for every message */
    int64_t charge;              /* against the sender's credit */
    char *data;                  /* `small`, or from malloc */
    struct onward_list starving; /* in its peer's list, while offer.starved */
    struct ow_op *rider;         /* the receive that matched it while it was being fetched */
    char small[64];
};

struct ow_peer {
    int64_t credit;             /* bytes that this rank may still send it unasked */
    int64_t owed, window;       /* its credit that is used and free again; all its credit */
    struct onward_list starved; /* its waiting messages that came without credit */
    struct onward_list queue;   /* fragments that must leave in order */
    enum { OW_ALIVE, OW_DYING, OW_LOST } health;
    bool deaf;             /* nothing more from it counts: it is lost, or a fragment was */
    bool refused;          /* the transport had no room for the latest fragment of the backlog */
    uint32_t quiet_ticks;  /* of the budget's timer, since one of its messages was taken */
    int64_t kept;          /* the charges of its messages that are here */
    uint64_t queued, sent; /* fragments that the transport answered with ONWARD_BTL_QUEUED */
    struct onward_list streams, open, flushing, active;
    struct onward_list busy; /* among the peers that the backlog hook serves */
    char *epitaph;
};

/* A probe in progress, for hang reports. */
struct ow_probing {
    struct onward_list node;
    struct ow_key key;
};

struct ow_handler {
    onward_handler *function;
    void *argument;
};

struct ow_messenger {
    onward_context *context;
    struct ow_peer *peers;
    onward_request *finished;
    struct ow_pool ops, messages;
    int lost_count, last_lost;
    bool survive;
    bool leaving; /* every rank is in finalize, so a peer that goes has only been quicker */
    struct ow_routes routes;
    struct ow_matcher matcher;
    struct ow_attachment attachment;
    struct onward_list busy;
    onward_callback *backlog;
    struct onward_list probing;
    struct onward_list probed; /* messages taken out of matching */

    /* Operations that the peer knows by id. */
    struct ow_id *ids;
    uint32_t id_count, free_id;

    /* The piece last packed, kept in case the transport had no room for it. */
    char *staging;
    size_t staging_size, staged_offset;
    const struct ow_op *staged;

    onward_event *budget_timer;
    int64_t budget;
    bool budget_ticking, told_of_growth, told_of_limit;

    onward_group active_group;
    struct onward_list orphans; /* active messages that have no handler */
    struct ow_task adopt;
    struct ow_handler handlers[ONWARD_HANDLERS];
};

/* What a waiting message costs besides its bytes. */
enum { OW_OVERHEAD = 352 };
_Static_assert(sizeof(struct onward_message) <= OW_OVERHEAD, "the budget counts too little");

static inline int64_t ow_charge(size_t length)
{
    return (int64_t)(length + OW_OVERHEAD);
}

enum { OW_ACTIVE_SPACE = OW_ACTIVE_ID << 1 };

extern const struct onward_framework_spec ow_message_framework;
extern const struct ow_request_kind ow_op_kind;

/* messenger.c. The first two are called unlocked. `setup` needs no owner or functions. The context
 * owns the messenger, after an error too. */
int ow_messenger_create(const struct onward_btl_setup *setup, bool survive,
                        struct ow_messenger **made);
struct ow_messenger *ow_messenger_of(onward_context *context);
/* Whether nothing that this rank has started is waiting to leave. */
bool ow_messenger_drained(const struct ow_messenger *messenger);
void ow_lose_peer(void *owner, int rank, const char *why);
void ow_bury_peer(struct ow_messenger *messenger, int rank);
/* Loses a peer over an error of this thread's, and raises that error. */
void ow_give_up_on(struct ow_messenger *messenger, int rank, int status);
/* Whether a receive from this rank of the job, or ONWARD_ANY_SOURCE, has nothing to hope for. */
bool ow_hopeless(const struct ow_messenger *messenger, int peer);
int ow_explain_loss(const struct ow_messenger *messenger, int peer);
void ow_fail_lost(struct ow_op *op);

/* outbound.c */
int ow_backlog_add(struct ow_messenger *messenger);
void ow_mark_busy(struct ow_messenger *messenger, int rank);
void ow_enqueue(struct ow_op *op, enum ow_state state);
/* Sends as much of the queue as there is room for, and returns how much that was. */
int ow_emit_queue(struct ow_peer *peer);
void ow_stream(struct ow_op *op);
void ow_return_credit(struct ow_messenger *messenger, int rank);
void ow_on_sent(void *messenger, int rank, size_t count);
/* Ends a send whose last fragment the transport answered with `answer`. */
void ow_handed_over(struct ow_op *op, int answer);

/* rendezvous.c */
bool ow_assign_id(struct ow_op *op);
/* Ends an operation that is in one of its peer's lists, and may have an id. */
void ow_retire(struct ow_op *op, int status);
void ow_accept(struct ow_op *op, const struct ow_offer *offer);
/* Returns false for a fragment that makes no sense. */
bool ow_on_control(struct ow_messenger *messenger, int rank, struct onward_header header,
                   const void *payload, size_t length);
void ow_on_bulk_done(void *messenger, struct onward_bulk *bulk);

/* send.c */
int ow_refuse_rank(const onward_group *group, int rank);

/* receive.c */
bool ow_on_fragment(void *messenger, int rank, struct onward_header header, const void *payload,
                    size_t length);
void ow_free_message(onward_message *message);
void ow_unfile_message(onward_message *message);
/* Brings in the data of an offered message, and then calls `then` with it. */
int ow_fetch(onward_message *message, onward_continuation *then);
void ow_on_fetched(const struct onward_result *result, void *argument);

/* budget.c */
int ow_budget_init(struct ow_messenger *messenger);
void ow_note_starved(onward_message *message);
/* Fetches starved messages while little of their sender's is kept. Returns how many. */
int ow_feed_starved(struct ow_peer *peer);

/* active.c */
void ow_active_init(struct ow_messenger *messenger);
/* Runs its handler in place, if that keeps the order. */
bool ow_active_run_now(struct ow_messenger *messenger, int rank, struct ow_key key,
                       const void *data, size_t length);
void ow_active_queue(onward_message *message);

/* report.c */
void ow_report_messages(struct ow_attachment *attachment);
void ow_describe_op(const onward_request *request, const char *prefix);
void ow_explain_op(const onward_request *request);

static inline struct ow_op *ow_op_of(struct ow_posted *posted)
{
    return posted ? ONWARD_CONTAINER(posted, struct ow_op, posted) : NULL;
}

static inline int ow_job_rank(const onward_group *group, int rank)
{
    return OW_UNLIKELY(group->peers) && rank >= 0 ? group->peers[rank] : rank;
}

OW_INLINE int ow_check_buffer(const struct onward_buffer *buffer)
{
    if (OW_UNLIKELY(!buffer->data) && !buffer->layout && buffer->length > 0)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a buffer of %zu bytes cannot be NULL",
                           buffer->length);
    return ONWARD_OK;
}

OW_INLINE void ow_op_init(struct ow_op *op, struct ow_messenger *messenger,
                          struct onward_buffer buffer, int peer)
{
    ow_request_init(&op->request, messenger->context, &ow_op_kind);
    /* Field by field: a wide copy of what was just stored narrowly would stall. */
    op->buffer.data = buffer.data;
    op->buffer.length = buffer.length;
    op->buffer.layout = buffer.layout;
    op->buffer.state = buffer.state;
    op->peer = peer;
    op->blocking = op->synchronous = op->by_bulk = false;
    op->messenger = messenger;
    op->request.context->work++;
}

/* NULL sets errno. */
OW_INLINE struct ow_op *ow_op_new(struct ow_messenger *messenger, struct onward_buffer buffer,
                                  int peer)
{
    struct ow_op *op = ow_pool_get(&messenger->ops);
    if (OW_LIKELY(op))
        ow_op_init(op, messenger, buffer, peer);
    return op;
}

OW_INLINE void ow_release_buffer(const struct onward_buffer *buffer)
{
    if (OW_UNLIKELY(buffer->layout) && buffer->layout->release)
        buffer->layout->release(buffer);
}

/* Ends an operation that is in no list. */
static inline void ow_op_finish(struct ow_op *op, int status)
{
    op->request.context->work--;
    ow_release_buffer(&op->buffer);
    ow_request_complete(&op->request, status);
}

/* The status of a receive whose buffer has all that it can hold. */
static inline int ow_received(struct ow_op *op)
{
    op->request.result.length = OW_MIN(op->length, op->buffer.length);
    return OW_LIKELY(op->length <= op->buffer.length) ? ONWARD_OK : ONWARD_ERR_TRUNCATED;
}

static inline void ow_store(const struct onward_buffer *buffer, size_t offset, const void *piece,
                            size_t length)
{
    if (length == 0)
        return;
    if (OW_UNLIKELY(buffer->layout))
        buffer->layout->unpack(buffer, offset, piece, length);
    else
        onward_copy((char *)buffer->data + offset, piece, length);
}

/* A message of this peer's has been taken, which frees `charge` bytes of its credit. */
static inline void ow_taken(struct ow_messenger *messenger, int rank, int64_t charge)
{
    struct ow_peer *peer = &messenger->peers[rank];
    peer->owed += charge;
    if (OW_UNLIKELY(!onward_list_empty(&peer->starved)) && peer->health == OW_ALIVE) {
        peer->quiet_ticks = 0;
        ow_mark_busy(messenger, rank);
    }
    if (OW_UNLIKELY(peer->owed >= peer->window / 4))
        ow_return_credit(messenger, rank);
}

#endif
