/* What a context keeps about each other rank: queues, credit and failure. Protocols stand side by
 * side on it, each with its own kinds of fragment. Everything here needs the context locked, unless
 * it says otherwise. */
#ifndef OW_PEER_H
#define OW_PEER_H

#include "btl/routes.h"
#include "peer/wire.h"
#include "request/request.h"

#include <onward/message.h>

struct ow_peer;
struct ow_census;

/* Takes a fragment, whose payload is borrowed and of any alignment. It checks what it reads, and
 * ends with ow_malformed() if that makes no sense. False hints that the poll should end. */
typedef bool ow_fragment_fn(void *state, struct ow_peer *peer, struct onward_header header,
                            const void *payload, size_t length);

/* A protocol's part in what happens to peers and to the context. Each function may be NULL. */
enum ow_protocol_id {
    OW_PROTOCOL_MESSAGE,
    OW_PROTOCOL_ACTIVE,
    OW_PROTOCOL_RMA,
    OW_PROTOCOL_HANG,
    OW_PROTOCOLS
};
struct ow_protocol {
    /* The peer has failed, and everything in its queues has been dropped. */
    void (*peer_failed)(void *state, struct ow_peer *peer);
    /* The data of an RTS that was kept under `token` has come. False if the length is wrong. */
    bool (*pushed)(void *state, uintptr_t token, const void *data, size_t length);
    /* Its sender asks for such an RTS back. Returns whether it was forgotten. */
    bool (*withdraw)(void *state, uintptr_t token);
    /* Names the ranks that it waits for, and returns a number that grows while it gets on. */
    uint64_t (*awaits)(void *state, struct ow_census *census);
    /* Whether finalize must wait for it. */
    bool (*is_busy)(void *state);
    /* Whether a transport is moving data for it that no peer's list shows. */
    bool (*is_moving)(void *state);
    void (*report)(void *state);
    /* As for an attachment. The transports are closed, and the queues dropped, before either. */
    void (*close)(void *state);
    void (*destroy)(void *state);
};

/* Something that waits for room in a transport. */
struct ow_queued {
    struct onward_list node;
    const struct ow_queued_kind *kind;
};

struct ow_queued_kind {
    /* Emits one fragment, and after the last takes itself off its list. False if there was no room.
     */
    bool (*emit)(struct ow_queued *self);
    /* Takes itself off its list for good: the peer has failed, or the context is closing. */
    void (*drop)(struct ow_queued *self, int status);
};

/* A transfer on a transport's bulk path. Take its id from ow_new_bulk_id(). */
struct ow_bulk {
    struct onward_bulk bulk;
    void (*done)(struct ow_bulk *self);
};

enum ow_health { OW_UNMET, OW_ALIVE, OW_FAILING, OW_FAILED_PEER };

/* All zero until ow_peer() first meets it, so that a large job pays only for the peers in use.
 * Credit is counted in bytes since the start: see ow_charge(). */
struct ow_peer {
    /* What an eager send reads. */
    _Alignas(64) struct ow_route route;
    uint32_t direct_below;      /* shorter messages may skip the general path; 0 if none may */
    uint32_t whole_below;       /* the same for a blocking send, which may be pipelined sooner */
    uint64_t spent, limit;      /* the credit that this rank has used, and has been given */
    struct onward_list queue;   /* of what must leave in order */
    struct onward_list starved; /* sends that wait for credit, and get it before any later one */

    /* What an eager arrival reads. */
    bool heard;               /* it is met, and none of its fragments has been missed */
    uint64_t freed, grant_at; /* its credit that is free again, and when to tell it so */

    struct ow_peers *peers;
    int rank; /* in the job */
    enum ow_health health;
    char *why_failed;
    bool letting_go;            /* it is failing, and its transport needs more passes */
    bool refused;               /* the transport had no room for the latest fragment */
    uint64_t queued, sent;      /* fragments that the transport answered with ONWARD_BTL_QUEUED */
    struct onward_list streams; /* of long data, which does not hold up the queue */
    struct onward_list met, backlogged;

    /* Transfers: see transfer.h. */
    struct onward_list open, flushing;
    size_t unfinished_sends;
    struct ow_send_slot *sends;
    struct ow_rts_slot *arrivals;
    uint32_t send_count, free_send, arrival_count;
    uint64_t messages_out, messages_in; /* counted only for tracers */

    /* The growth of its window: see credit.c. */
    uint64_t window;
    size_t starved_here; /* its RTSs that are kept and wait for credit */
    uint64_t freed_at_tick;
    int64_t quiet_since, patience;
    enum ow_suspicion { OW_NOT_AWAITED, OW_AWAITED, OW_AWAITED_BY_BUSY_RANKS } suspicion;
};

/* How far the job has come toward its end. Each phase implies what is said of those before it. */
enum ow_phase {
    OW_RUNNING,
    OW_FINALIZING, /* this rank is in finalize */
    OW_CANCELLING, /* so is every rank, and what is unmatched will stay so */
    OW_LEAVING,    /* nothing is under way, so a peer that goes has only been quicker */
};

struct ow_peers {
    struct ow_peer *of; /* by rank */
    onward_context *context;
    struct {
        ow_fragment_fn *function;
        void *state;
    } handlers[OW_KINDS];
    struct ow_pool send_pool;
    onward_request *finished; /* the handle of every send that finishes at once */
    bool wary;                /* no receive is plain: a peer has failed, or the context is traced */
    int rank, size;
    int failed_count;
    bool survive;
    enum ow_phase phase;
    struct {
        const struct ow_protocol *functions;
        void *state;
    } protocols[OW_PROTOCOLS];
    struct ow_routes routes;
    struct ow_attachment attachment;
    struct onward_list met, backlogged;
    onward_callback *backlog_hook;
    size_t to_self; /* fragments that this rank has sent itself, and not yet been given */
    uint64_t bulk_ids, transfers_ended;
    uint64_t emitted; /* fragments, but for some eager ones, which `spent` shows */

    /* Where a fragment is put together. The piece last packed stays, in case it found no room. */
    char *staging;
    size_t staging_size, staged_offset, staged_length;
    const struct onward_buffer *staged;

    struct ow_budget {
        uint64_t first_window, total;
        onward_event *timer;
        bool ticking, told_of_growth, told_of_limit;
        int64_t next_census;
        int64_t settled; /* when the last census began that found all stalled */
    } budget;
    uint64_t activity; /* as the last census found it */
    int64_t quiet_since;
};

/* peers.c */

/* Unlocked. `setup` needs no owner or functions. The context owns them, after an error too. */
int ow_peers_create(const struct onward_btl_setup *setup, bool survive, struct ow_peers **made);
/* NULL for a context that is no part of a job. Unlocked. */
struct ow_peers *ow_peers_of(const onward_context *context);
/* Sets a peer up. It is connected too, which in a large job may take a fetch from the launcher. */
void ow_meet(struct ow_peers *peers, int rank);
/* Only for a peer that is about to be lost. */
void ow_meet_unconnected(struct ow_peers *peers, int rank);
/* The transports' deliver(). */
bool ow_deliver(void *peers, int rank, struct onward_header header, const void *payload,
                size_t length);

static inline void ow_handle(struct ow_peers *peers, enum ow_kind kind, ow_fragment_fn *function,
                             void *state)
{
    peers->handlers[kind].function = function;
    peers->handlers[kind].state = state;
}

static inline void ow_add_protocol(struct ow_peers *peers, enum ow_protocol_id id,
                                   const struct ow_protocol *functions, void *state)
{
    peers->protocols[id].functions = functions;
    peers->protocols[id].state = state;
}

/* Once the routes are open. */
static inline struct ow_peer *ow_peer(struct ow_peers *peers, int rank)
{
    if (OW_UNLIKELY(peers->of[rank].health == OW_UNMET))
        ow_meet(peers, rank);
    return &peers->of[rank];
}

static inline struct ow_peer *ow_met_peer(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct ow_peer, met);
}

static inline bool ow_is_self(const struct ow_peer *peer)
{
    return peer->rank == peer->peers->rank;
}

static inline uint64_t ow_new_bulk_id(struct ow_peers *peers)
{
    return ++peers->bulk_ids;
}

/* queue.c */

/* Offers the transport a fragment, ahead of the queues. Returns ONWARD_OK or ONWARD_BTL_QUEUED if
 * it was taken; ONWARD_AGAIN if there is no room, or the peer has failed. */
int ow_emit(struct ow_peer *peer, struct onward_header header, const void *payload, size_t length,
            unsigned flags);

/* The same for a fragment that only asks who waits for whom, and so is no sign of activity. */
int ow_emit_aside(struct ow_peer *peer, struct onward_header header, const void *payload,
                  size_t length);

/* A payload in two parts: at most OW_PREFIX_MAX bytes, and then a piece of a buffer. */
enum { OW_PREFIX_MAX = 320 };
struct ow_parts {
    const void *prefix;
    size_t prefix_length;
    const struct onward_buffer *buffer;
    size_t offset, length;
};

/* The same for those. After ONWARD_AGAIN, offer the piece again or call ow_forget_piece(). */
int ow_emit_parts(struct ow_peer *peer, struct onward_header header, const struct ow_parts *parts,
                  unsigned flags);

static inline void ow_forget_piece(struct ow_peers *peers, const struct onward_buffer *buffer)
{
    if (peers->staged == buffer)
        peers->staged = NULL;
}

/* These append an item, whose node is initialised, and emit what they can at once; the backlog hook
 * does the rest. For a peer that has failed they drop it. */
void ow_enqueue(struct ow_peer *peer, struct ow_queued *item);
void ow_stream(struct ow_peer *peer, struct ow_queued *item);
/* Sends a fragment that is only a header, now or later. */
void ow_reply(struct ow_peer *peer, struct onward_header header);
/* Emits as much of the queue as there is room for, and returns how much that was. */
int ow_emit_queue(struct ow_peer *peer);
/* Has the backlog hook serve the peer. */
void ow_note_backlog(struct ow_peer *peer);
/* Delivers what this rank has sent itself, unless it is in a callback. */
void ow_deliver_to_self(struct ow_peers *peers);
int ow_backlog_init(struct ow_peers *peers);
/* Whether nothing is under way between this rank and a living peer. */
bool ow_peers_drained(const struct ow_peers *peers);

/* failure.c */

/* The transports' lost(). The peer is OW_FAILING until the backlog hook calls the second, which is
 * false while the transport still holds buffers. */
void ow_peer_lost(void *peers, int rank, const char *why);
bool ow_finish_failure(struct ow_peer *peer);
/* Ends everything in the peer's lists with this status. */
void ow_drop_all(struct ow_peer *peer, int status);
/* Fails a peer over this thread's latest error, and raises that error. */
void ow_give_up_on(struct ow_peer *peer, int status);
/* The same for a message of its that this rank has no memory for, as errno says. */
void ow_cannot_keep(struct ow_peer *peer);
/* The same for a fragment that makes no sense. Returns true, as a handler would. */
bool ow_malformed(struct ow_peer *peer);
/* Sets this thread's error text, and returns ONWARD_ERR_PEER_LOST. */
int ow_explain_failure(const struct ow_peers *peers, int rank);

/* Once the routes are closed, so has a peer that was never met. */
static inline bool ow_has_failed(const struct ow_peers *peers, int rank)
{
    return peers->of[rank].health == OW_FAILED_PEER || peers->routes.closed;
}

/* credit.c */

extern const struct onward_framework_spec ow_message_framework;

/* What a message costs its receiver to keep, besides its bytes. */
enum { OW_OVERHEAD = 72, OW_SMALLEST_WINDOW = 128 << 10 };

static inline uint64_t ow_charge(size_t length)
{
    return length + OW_OVERHEAD;
}

static inline bool ow_has_credit(const struct ow_peer *peer, size_t length)
{
    return peer->spent + ow_charge(length) <= peer->limit;
}

int ow_credit_init(struct ow_peers *peers);
/* Tells the peer its new limit if that is due. Returns whether it did. */
bool ow_grant(struct ow_peer *peer);
/* An RTS of the peer's is kept that waits for credit. */
void ow_note_starved(struct ow_peer *peer);
/* A census that this rank began has come back. */
void ow_on_verdict(struct ow_peers *peers, const struct ow_census *census);
/* Whether this rank holds no starved sender, or a census from after `since` has found all stalled
 * and has grown any window that it could. If not, it hurries the next. */
bool ow_budget_is_settled(struct ow_peers *peers, int64_t since);

static inline bool ow_grant_is_due(const struct ow_peer *peer, uint64_t more_freed)
{
    return OW_UNLIKELY(peer->freed + more_freed >= peer->grant_at);
}

/* This rank no longer holds a message of this length that the peer paid for. */
OW_INLINE void ow_free_credit(struct ow_peer *peer, size_t length)
{
    bool due = ow_grant_is_due(peer, ow_charge(length));
    peer->freed += ow_charge(length);
    if (due && !ow_grant(peer))
        ow_note_backlog(peer);
}

#endif
