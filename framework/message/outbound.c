/* Fragments that could not leave at once. Each peer has a queue, which keeps the order, and streams
 * of rendezvous data; a hook retries them, and is active only while there are some. */
#include "message/messenger.h"

#include <stdlib.h>

enum { STREAM_BYTES_PER_PASS = 256 << 10 };

static struct ow_op *first_of(struct onward_list *list)
{
    return ONWARD_CONTAINER(list->next, struct ow_op, node);
}

static void move_to(struct ow_op *op, struct onward_list *list, enum ow_state state)
{
    onward_list_remove(&op->node);
    onward_list_append(list, &op->node);
    op->state = state;
}

/* Returns the transport's answer, and ONWARD_AGAIN if that lost the peer. */
static int emit(struct ow_messenger *messenger, int rank, struct onward_header header,
                const void *payload, size_t length, unsigned flags)
{
    const struct ow_route *route = &messenger->routes.to[rank];
    int answer = route->send(route->link, header, payload, length, flags);
    messenger->peers[rank].queued += answer == ONWARD_BTL_QUEUED;
    messenger->peers[rank].refused = answer == ONWARD_AGAIN;
    if (answer >= ONWARD_AGAIN)
        return answer;
    ow_lose_peer(messenger, rank, onward_last_error());
    return ONWARD_AGAIN;
}

static bool stage(struct ow_op *op, size_t offset, size_t length)
{
    struct ow_messenger *messenger = op->messenger;
    if (messenger->staged == op && messenger->staged_offset == offset)
        return true;
    if (length > messenger->staging_size) {
        char *larger = realloc(messenger->staging, length);
        if (!larger)
            return false;
        messenger->staging = larger;
        messenger->staging_size = length;
    }
    op->buffer.layout->pack(&op->buffer, offset, messenger->staging, length);
    messenger->staged = op;
    messenger->staged_offset = offset;
    return true;
}

static int emit_piece(struct ow_op *op, struct onward_header header, size_t offset, size_t length,
                      unsigned flags)
{
    struct ow_messenger *messenger = op->messenger;
    const void *piece = NULL;
    if (length > 0 && !op->buffer.layout) {
        piece = (const char *)op->buffer.data + offset;
    } else if (length > 0 && stage(op, offset, length)) {
        piece = messenger->staging;
    } else if (length > 0) {
        ow_give_up_on(messenger, op->peer, onward_fail_errno("cannot pack a message"));
        return ONWARD_AGAIN;
    }
    int answer = emit(messenger, op->peer, header, piece, length, flags);
    if (answer != ONWARD_AGAIN && messenger->staged == op)
        messenger->staged = NULL;
    return answer;
}

void ow_handed_over(struct ow_op *op, int answer)
{
    struct ow_peer *peer = &op->messenger->peers[op->peer];
    if (answer == ONWARD_OK) {
        ow_retire(op, ONWARD_OK);
        return;
    }
    op->fragment = peer->queued;
    move_to(op, &peer->flushing, OW_SEND_FLUSHING);
}

void ow_on_sent(void *messenger, int rank, size_t count)
{
    struct ow_peer *peer = &((struct ow_messenger *)messenger)->peers[rank];
    peer->sent += count;
    while (!onward_list_empty(&peer->flushing) && first_of(&peer->flushing)->fragment <= peer->sent)
        ow_retire(first_of(&peer->flushing), ONWARD_OK);
}

static bool emit_envelope(struct ow_op *op, struct ow_peer *peer)
{
    struct ow_messenger *messenger = op->messenger;
    bool is_short = !op->synchronous && op->length <= messenger->routes.to[op->peer].max_payload;
    int64_t charge = ow_charge(op->length);
    if (is_short && peer->credit >= charge) {
        int answer = emit_piece(op, ow_header(OW_EAGER, op->key.space, op->key.who), 0, op->length,
                                op->blocking ? 0 : ONWARD_BTL_MAY_GATHER);
        if (answer == ONWARD_AGAIN)
            return false;
        peer->credit -= charge;
        ow_handed_over(op, answer);
        return true;
    }
    if (!op->id && !ow_assign_id(op)) {
        ow_retire(op, ONWARD_ERR_MEMORY);
        return true;
    }
    struct ow_offer offer = {.id = op->id,
                             .length = op->length,
                             .address = op->buffer.layout ? 0 : (uintptr_t)op->buffer.data,
                             .starved = is_short};
    if (emit(messenger, op->peer, ow_header(OW_OFFER, op->key.space, op->key.who), &offer,
             sizeof offer, 0) == ONWARD_AGAIN)
        return false;
    move_to(op, &peer->open, OW_SEND_OFFERED);
    return true;
}

static bool emit_accept(struct ow_op *op, struct ow_peer *peer)
{
    struct ow_accept accept = {.id = op->id, .length = op->to_move};
    if (op->by_bulk) {
        accept.address = (uintptr_t)op->buffer.data;
        accept.key = op->bulk.key;
    }
    if (emit(op->messenger, op->peer, ow_header(OW_ACCEPT, 0, op->their_id), &accept, sizeof accept,
             0) == ONWARD_AGAIN)
        return false;
    /* A transport that can read the sender's memory may have finished already. */
    if (op->by_bulk && op->moved == op->to_move)
        ow_retire(op, ow_received(op));
    else
        move_to(op, &peer->open, OW_RECV_FILLING);
    return true;
}

/* Returns whether the first operation of the queue has left it. */
static bool emit_first(struct ow_peer *peer)
{
    struct ow_op *op = first_of(&peer->queue);
    switch (op->state) {
    case OW_SEND_QUEUED:
        return emit_envelope(op, peer);
    case OW_RECV_ACCEPTING:
        return emit_accept(op, peer);
    case OW_SEND_WITHDRAWING:
        if (emit(op->messenger, op->peer, ow_header(OW_WITHDRAW, op->key.space, op->key.who),
                 &op->id, sizeof op->id, 0) == ONWARD_AGAIN)
            return false;
        move_to(op, &peer->open, OW_SEND_OFFERED);
        return true;
    default:
        if (emit(op->messenger, op->peer, ow_header(OW_WITHDRAWN, 0, op->their_id), NULL, 0, 0) ==
            ONWARD_AGAIN)
            return false;
        ow_retire(op, ONWARD_OK);
        return true;
    }
}

/* Even an empty message has one DATA fragment, which is what completes its receive. */
static int emit_streams(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    size_t piece =
        messenger->routes.to[rank].max_payload / ONWARD_PIECE_ALIGNMENT * ONWARD_PIECE_ALIGNMENT;
    int events = 0;
    for (size_t bytes = 0; bytes < STREAM_BYTES_PER_PASS && !onward_list_empty(&peer->streams);
         bytes += piece) {
        struct ow_op *op = first_of(&peer->streams);
        size_t length = OW_MIN(piece, op->to_move - op->moved);
        int answer = emit_piece(op, ow_header(OW_DATA, 0, op->their_id), op->moved, length, 0);
        if (answer == ONWARD_AGAIN)
            break;
        events++;
        op->moved += length;
        if (op->moved == op->to_move)
            ow_handed_over(op, answer);
    }
    return events;
}

static bool emit_credit(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    if (emit(messenger, rank, ow_header(OW_CREDIT, 0, (uint64_t)peer->owed), NULL, 0, 0) ==
        ONWARD_AGAIN)
        return false;
    peer->owed = 0;
    return true;
}

int ow_emit_queue(struct ow_peer *peer)
{
    int emitted = 0;
    while (peer->health == OW_ALIVE && !onward_list_empty(&peer->queue) && emit_first(peer))
        emitted++;
    return emitted;
}

static int serve(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    int events = ow_feed_starved(peer);
    if (peer->health == OW_ALIVE && peer->owed >= peer->window / 4)
        events += emit_credit(messenger, rank);
    events += ow_emit_queue(peer);
    if (peer->health == OW_ALIVE)
        events += emit_streams(messenger, rank);
    return events;
}

static int serve_backlog(onward_callback *self, void *argument)
{
    struct ow_messenger *messenger = argument;
    int events = 0;
    ONWARD_LIST_EACH (node, &messenger->busy) {
        struct ow_peer *peer = ONWARD_CONTAINER(node, struct ow_peer, busy);
        int rank = (int)(peer - messenger->peers);
        events += serve(messenger, rank);
        if (peer->health == OW_DYING) {
            ow_bury_peer(messenger, rank);
            events++;
        }
        if (peer->health == OW_LOST ||
            (onward_list_empty(&peer->queue) && onward_list_empty(&peer->streams) &&
             peer->owed < peer->window / 4))
            onward_list_remove(node);
    }
    if (onward_list_empty(&messenger->busy))
        onward_callback_activate(self, false);
    return events;
}

/* Transports are armed before this, and for room only on links that they had refused by then. So a
 * link that is refused for the first time here takes another round. */
static int arm_backlog(void *argument)
{
    struct ow_messenger *messenger = argument;
    ONWARD_LIST_EACH (node, &messenger->busy) {
        struct ow_peer *peer = ONWARD_CONTAINER(node, struct ow_peer, busy);
        bool armed = peer->refused;
        if (serve(messenger, (int)(peer - messenger->peers)) || !armed || peer->health == OW_DYING)
            return ONWARD_AGAIN;
    }
    return ONWARD_OK;
}

int ow_backlog_add(struct ow_messenger *messenger)
{
    struct onward_callback_spec spec = {
        .poll = serve_backlog, .arm = arm_backlog, .argument = messenger, .hook = true};
    return onward_callback_add(messenger->context, &spec, &messenger->backlog);
}

void ow_mark_busy(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    if (onward_list_empty(&peer->busy)) {
        onward_list_append(&messenger->busy, &peer->busy);
        onward_callback_activate(messenger->backlog, true);
    }
}

void ow_enqueue(struct ow_op *op, enum ow_state state)
{
    struct ow_messenger *messenger = op->messenger;
    int rank = op->peer;
    struct ow_peer *peer = &messenger->peers[rank];
    bool first = onward_list_empty(&peer->queue);
    move_to(op, &peer->queue, state);
    if (peer->health == OW_LOST)
        ow_retire(op, ONWARD_ERR_PEER_LOST);
    else if (!first || peer->health != OW_ALIVE || !emit_first(peer))
        ow_mark_busy(messenger, rank);
}

void ow_stream(struct ow_op *op)
{
    struct ow_messenger *messenger = op->messenger;
    int rank = op->peer;
    struct ow_peer *peer = &messenger->peers[rank];
    bool first = onward_list_empty(&peer->streams);
    move_to(op, &peer->streams, OW_SEND_STREAMING);
    if (first && peer->health == OW_ALIVE)
        emit_streams(messenger, rank);
    if (!onward_list_empty(&peer->streams))
        ow_mark_busy(messenger, rank);
}

void ow_return_credit(struct ow_messenger *messenger, int rank)
{
    const struct ow_peer *peer = &messenger->peers[rank];
    if (peer->health == OW_ALIVE && peer->owed > 0 && !emit_credit(messenger, rank))
        ow_mark_busy(messenger, rank);
}
