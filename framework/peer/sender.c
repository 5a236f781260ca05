/* The sending side of a transfer. The peer names a send by its id, which is checked before use. */
#include "peer/trace.h"

#include <stdlib.h>

/* With this many sends to a peer unfinished, a further one first runs up to that many passes. */
enum { SENDS_BEHIND = 64, CATCH_UP_PASSES = 64 };

/* Slots are used densely, so that the peer can keep an array of them too. */
static bool assign_id(struct ow_transfer *send)
{
    struct ow_peer *peer = send->peer;
    if (peer->free_send == peer->send_count) {
        uint32_t count = OW_MAX(2 * peer->send_count, 8);
        struct ow_send_slot *slots = realloc(peer->sends, count * sizeof *slots);
        if (!slots)
            return false;
        for (uint32_t i = peer->send_count; i < count; i++)
            slots[i] = (struct ow_send_slot){.next_free = i + 1};
        peer->sends = slots;
        peer->send_count = count;
    }
    struct ow_send_slot *slot = &peer->sends[peer->free_send];
    slot->send = send;
    slot->uses = slot->uses % UINT32_MAX + 1; /* never 0, so that no id is */
    send->id = (uint64_t)slot->uses << 32 | peer->free_send;
    peer->free_send = slot->next_free;
    return true;
}

static void release_id(struct ow_transfer *send)
{
    struct ow_peer *peer = send->peer;
    if (!send->id)
        return;
    peer->sends[(uint32_t)send->id].send = NULL;
    peer->sends[(uint32_t)send->id].next_free = peer->free_send;
    peer->free_send = (uint32_t)send->id;
    send->id = 0;
}

/* The send of this id, if it awaits a match. A CTS may come for one that has pushed and ended. */
static struct ow_transfer *find_unmatched(const struct ow_peer *peer, uint64_t id)
{
    struct ow_transfer *send =
        (uint32_t)id < peer->send_count ? peer->sends[(uint32_t)id].send : NULL;
    return send && send->id == id && send->state >= OW_SEND_ANNOUNCED &&
                   send->state <= OW_SEND_CANCELLING
               ? send
               : NULL;
}

static void end_send(struct ow_transfer *send, int status)
{
    struct ow_peer *peer = send->peer;
    onward_list_remove(&send->queued.node);
    release_id(send);
    peer->unfinished_sends--;
    peer->peers->transfers_ended++;
    ow_forget_piece(peer->peers, &send->buffer);
    free(send->owned);
    ow_transfer_finish(send, status);
}

/* Follows the transport's answer to a send's last fragment. Returns whether that was taken. */
static bool hand_over(struct ow_transfer *send, int answer)
{
    if (answer == ONWARD_OK) {
        end_send(send, ONWARD_OK);
    } else if (answer == ONWARD_BTL_QUEUED) {
        send->last_fragment = send->peer->queued;
        ow_move(send, &send->peer->flushing, OW_SEND_FLUSHING);
    }
    return answer != ONWARD_AGAIN;
}

static struct ow_transfer *first_of(const struct onward_list *list)
{
    return ONWARD_CONTAINER(list->next, struct ow_transfer, queued.node);
}

void ow_on_sent(void *peers, int rank, size_t count)
{
    struct ow_peer *peer = ow_peer(peers, rank);
    peer->sent += count;
    while (!onward_list_empty(&peer->flushing) &&
           first_of(&peer->flushing)->last_fragment <= peer->sent)
        end_send(first_of(&peer->flushing), ONWARD_OK);
}

static void on_bulk_done(struct ow_bulk *bulk)
{
    end_send(ONWARD_CONTAINER(bulk, struct ow_transfer, bulk), ONWARD_OK);
}

/* Starts the data on its way, as a CTS asks. */
static void move_data(struct ow_transfer *send, struct ow_cts cts, size_t piece)
{
    struct ow_peer *peer = send->peer;
    if (OW_UNLIKELY(send->request.flags & OW_TRACED))
        ow_trace_match(send);
    send->moved = 0;
    send->to_move = cts.length;
    if (!cts.address) {
        send->state = OW_SEND_STREAMING;
        send->piece = OW_MIN(piece, peer->route.max_payload) / ONWARD_PIECE_ALIGNMENT *
                      ONWARD_PIECE_ALIGNMENT;
        ow_stream(peer, &send->queued);
        return;
    }
    ow_move(send, &peer->open, OW_SEND_BULK);
    send->bulk = (struct ow_bulk){
        {send->buffer.data, cts.length, cts.bulk_id, cts.address, cts.key}, on_bulk_done};
    if (peer->health == OW_ALIVE &&
        peer->route.transport->ops.bulk_send(peer->route.link, &send->bulk.bulk) != ONWARD_OK)
        ow_peer_lost(peer->peers, peer->rank, onward_last_error());
}

/* `piece` is for a pipelined message. */
static bool emit_rts(struct ow_transfer *send, uint64_t where, size_t piece)
{
    struct ow_peer *peer = send->peer;
    if (!assign_id(send)) {
        end_send(send, ONWARD_ERR_MEMORY);
        return true;
    }
    char prefix[OW_PREFIX_MAX];
    memcpy(prefix, &(struct ow_rts){send->id, send->length, where}, sizeof(struct ow_rts));
    onward_copy(prefix + sizeof(struct ow_rts), send->prefix, send->prefix_length);
    struct ow_parts parts = {prefix, sizeof(struct ow_rts) + send->prefix_length, &send->buffer, 0,
                             where == OW_ENCLOSED ? send->length : 0};
    if (ow_emit_parts(peer, ow_rts_header(send->header), &parts, piece ? ONWARD_BTL_MORE : 0) ==
        ONWARD_AGAIN) {
        release_id(send); /* it may go eagerly after all, and the peer must miss no slot */
        return false;
    }
    peer->spent += where == OW_ENCLOSED || piece ? ow_charge(send->length) : 0;
    if (piece) {
        struct ow_cts implied = {send->length, where == OW_BULK_FOLLOWS, ow_pipeline_id(send->id)};
        move_data(send, implied, piece);
        return true;
    }
    if (where == OW_STARVED)
        ow_move(send, &peer->starved, OW_SEND_STARVED);
    else
        ow_move(send, &peer->open, OW_SEND_ANNOUNCED);
    if (peer->peers->phase >= OW_CANCELLING)
        ow_request_cancel(&send->request);
    return true;
}

/* The length of the pieces in which to pipeline a message, or 0. A message that is too long to be
 * eager leaves credit for one that is not. None queues behind a stream, which may be of any length.
 */
static size_t pipeline_piece(const struct ow_transfer *send)
{
    struct ow_peer *peer = send->peer;
    size_t length = send->length, spare = length > ow_eager_limit(peer) ? OW_EAGER_LIMIT : 0;
    if (length < ONWARD_BTL_PIPELINE_MIN || length > ONWARD_BTL_PIPELINE_MAX ||
        (send->flags & (OW_MAY_PIPELINE | OW_SYNCHRONOUS)) != OW_MAY_PIPELINE ||
        !peer->route.transport->ops.pipeline || peer->health != OW_ALIVE ||
        !onward_list_empty(&peer->starved) || !onward_list_empty(&peer->streams) ||
        !ow_has_credit(peer, length + spare))
        return 0;
    return peer->route.transport->ops.pipeline(peer->route.link, length, ow_hints(send->flags));
}

/* Chooses how the message goes, by its length and by the credit that there is now. */
static bool emit_envelope(struct ow_transfer *send)
{
    struct ow_peer *peer = send->peer;
    size_t length = send->prefix_length + send->length, piece = pipeline_piece(send);
    bool contiguous = !send->buffer.layout && ow_is_address((uintptr_t)send->buffer.data);
    if (piece)
        return emit_rts(send,
                        contiguous && piece > peer->route.max_payload ? OW_BULK_FOLLOWS
                                                                      : OW_FRAGMENTS_FOLLOW,
                        piece);
    if (length <= ow_eager_limit(peer) && !(send->flags & (OW_SYNCHRONOUS | OW_RENDEZVOUS))) {
        struct ow_parts parts = {send->prefix, send->prefix_length, &send->buffer, 0, send->length};
        ow_push_starved(peer);
        if (ow_can_push(peer))
            return false; /* the transport is full */
        return ow_has_credit(peer, length) && onward_list_empty(&peer->starved)
                   ? hand_over(send, ow_send_eager(peer, send->header, &parts, send->flags, false))
                   : emit_rts(send, OW_STARVED, 0);
    }
    /* To this rank itself, a match copies straight from the buffer. */
    if (send->flags & OW_SYNCHRONOUS && sizeof(struct ow_rts) + length <= ow_eager_limit(peer) &&
        ow_has_credit(peer, length) && !ow_is_self(peer))
        return emit_rts(send, OW_ENCLOSED, 0);
    return emit_rts(send, contiguous ? (uintptr_t)send->buffer.data : OW_SCATTERED, 0);
}

/* Emits one long fragment, or several short ones. Even an empty message has one DATA fragment,
 * which is what completes its receive. */
static bool emit_data(struct ow_transfer *send)
{
    for (size_t until = send->moved + send->peer->route.max_payload / 2; send->moved <= until;) {
        struct ow_parts parts = {.buffer = &send->buffer,
                                 .offset = send->moved,
                                 .length = OW_MIN(send->piece, send->to_move - send->moved)};
        int answer = ow_emit_parts(send->peer, ow_header(OW_DATA, 0, send->id), &parts, 0);
        if (answer == ONWARD_AGAIN)
            return false;
        send->moved += parts.length;
        if (send->moved == send->to_move)
            return hand_over(send, answer);
    }
    return true;
}

static bool emit(struct ow_queued *item)
{
    struct ow_transfer *send = ow_transfer_of(item);
    if (send->state == OW_SEND_QUEUED) {
        if (ow_is_traced(send->request.context))
            ow_trace_send(send);
        return emit_envelope(send);
    }
    if (send->state == OW_SEND_STREAMING)
        return emit_data(send);
    if (ow_emit(send->peer, ow_header(OW_CANCEL, 0, send->id), NULL, 0, 0) == ONWARD_AGAIN)
        return false;
    ow_move(send, &send->peer->open, OW_SEND_ANNOUNCED);
    return true;
}

static void drop(struct ow_queued *item, int status)
{
    end_send(ow_transfer_of(item), status);
}

const struct ow_queued_kind ow_send_kind = {emit, drop};

bool ow_can_push(const struct ow_peer *peer)
{
    return !onward_list_empty(&peer->starved) &&
           ow_has_credit(peer, first_of(&peer->starved)->length);
}

int ow_push_starved(struct ow_peer *peer)
{
    int pushed = 0;
    for (; ow_can_push(peer); pushed++) {
        struct ow_transfer *send = first_of(&peer->starved);
        struct ow_parts parts = {.buffer = &send->buffer, .length = send->length};
        if (!hand_over(send, ow_send_eager(peer, ow_header(OW_PUSH, 0, send->id), &parts,
                                           send->flags, false)))
            break;
    }
    return pushed;
}

/* There may be credit for the shorter ones behind it. */
static void leave_starved(struct ow_transfer *send)
{
    onward_list_remove(&send->queued.node);
    if (ow_can_push(send->peer))
        ow_note_backlog(send->peer);
}

static bool on_cts(void *state, struct ow_peer *peer, struct onward_header header,
                   const void *payload, size_t length)
{
    struct ow_transfer *send = find_unmatched(peer, header.words[1]);
    const struct onward_btl *transport = &peer->route.transport->ops;
    struct ow_cts cts;
    (void)state;
    if (length != sizeof cts)
        return ow_malformed(peer);
    if (!send)
        return true;
    memcpy(&cts, payload, sizeof cts);
    if (cts.length > send->length ||
        (cts.address && (send->buffer.layout || cts.length == 0 || !transport->bulk_send)))
        return ow_malformed(peer);
    leave_starved(send);
    move_data(send, cts, peer->route.max_payload);
    return true;
}

/* An ACK or a CANCEL_ACK. */
static bool on_ack(void *state, struct ow_peer *peer, struct onward_header header,
                   const void *payload, size_t length)
{
    struct ow_transfer *send = find_unmatched(peer, header.words[1]);
    bool cancelled = (header.words[0] & 0xff) == OW_CANCEL_ACK;
    (void)state, (void)payload, (void)length;
    if (!send || (cancelled && !(send->request.flags & OW_CANCELLED)))
        return ow_malformed(peer);
    end_send(send, cancelled ? ONWARD_ERR_CANCELLED : ONWARD_OK);
    return true;
}

bool ow_send_take(struct ow_peer *self, uint64_t id, struct ow_transfer *receive)
{
    struct ow_transfer *send = find_unmatched(self, id);
    if (send) {
        leave_starved(send);
        ow_receive_buffer(receive, &send->buffer);
        end_send(send, ONWARD_OK);
    }
    return send != NULL;
}

/* This rank need not ask itself, unless a callback may be looking at the message. */
static bool withdraw_from_self(const struct ow_transfer *send)
{
    return ow_is_self(send->peer) && !ow_in_callback(send->request.context) &&
           ow_rts_withdraw(send->peer, send->id);
}

void ow_send_cancel(onward_request *request)
{
    struct ow_transfer *send = (struct ow_transfer *)request;
    bool unmatched = send->state == OW_SEND_ANNOUNCED || send->state == OW_SEND_STARVED;
    if (send->state == OW_SEND_QUEUED) {
        end_send(send, ONWARD_ERR_CANCELLED);
    } else if (unmatched && withdraw_from_self(send)) {
        leave_starved(send);
        end_send(send, ONWARD_ERR_CANCELLED);
    } else if (unmatched) {
        ow_move(send, &send->peer->queue, OW_SEND_CANCELLING);
        ow_note_backlog(send->peer);
    }
}

void ow_cancel_unmatched(struct ow_peers *peers)
{
    ONWARD_LIST_EACH (node, &peers->met) {
        const struct ow_peer *peer = ow_met_peer(node);
        for (uint32_t slot = 0; slot < peer->send_count; slot++)
            if (peer->sends[slot].send && peer->sends[slot].send->state != OW_SEND_QUEUED)
                ow_request_cancel(&peer->sends[slot].send->request);
    }
}

void ow_send_recycle(onward_request *request)
{
    ow_pool_put(&((struct ow_transfer *)request)->peer->peers->send_pool, request);
}

void ow_catch_up(struct ow_peer *peer, size_t length)
{
    /* Or one refusal would hold back all the rest of a burst, until the program's next pass. */
    ow_emit_queue(peer);
    for (int pass = 0; pass < CATCH_UP_PASSES; pass++) {
        bool starved = length <= ow_eager_limit(peer) && !ow_has_credit(peer, length);
        if ((!starved && peer->unfinished_sends < SENDS_BEHIND) ||
            ow_pass_in_passing(peer->peers->context) == 0)
            break;
    }
}

struct ow_transfer *ow_send_new(struct ow_peer *peer, const struct ow_request_kind *kind,
                                struct onward_header header, const struct onward_buffer *buffer,
                                unsigned flags)
{
    struct ow_transfer *send = ow_pool_get(&peer->peers->send_pool);
    if (!send)
        return NULL;
    ow_transfer_init(send, peer->peers->context, kind, *buffer, OW_SEND_QUEUED, flags);
    send->peer = peer;
    send->length = buffer->length;
    send->queued.kind = &ow_send_kind;
    onward_list_init(&send->queued.node);
    send->id = 0;
    send->header = header;
    send->prefix = send->owned = NULL;
    send->prefix_length = 0;
    peer->unfinished_sends++;
    return send;
}

void ow_send_start(struct ow_transfer *send, int answer)
{
    if (!hand_over(send, answer))
        ow_enqueue(send->peer, &send->queued);
}

void ow_sends_init(struct ow_peers *peers)
{
    ow_pool_init(&peers->send_pool, sizeof(struct ow_transfer));
    ow_handle(peers, OW_CTS, on_cts, NULL);
    ow_handle(peers, OW_ACK, on_ack, NULL);
    ow_handle(peers, OW_CANCEL_ACK, on_ack, NULL);
}
