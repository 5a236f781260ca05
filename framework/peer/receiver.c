/* The receiving side of a rendezvous: from the RTS, which a protocol keeps or accepts, to the last
 * byte. The peer's later fragments name the send, so a table says what became of each RTS. */
#include "peer/transfer.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 8, BOUNCE_BYTES = 8 << 10 };

void ow_receive_bytes(struct ow_transfer *receive, const void *data, size_t length)
{
    int status = ow_set_length(receive, length);
    ow_store(&receive->buffer, 0, data, receive->request.result.length);
    ow_transfer_finish(receive, status);
}

static OW_NOINLINE void copy_between_layouts(const struct onward_buffer *from,
                                             const struct onward_buffer *to, size_t length)
{
    _Alignas(64) char piece[BOUNCE_BYTES];
    for (size_t offset = 0; offset < length; offset += sizeof piece) {
        ow_load(from, offset, piece, OW_MIN(sizeof piece, length - offset));
        ow_store(to, offset, piece, OW_MIN(sizeof piece, length - offset));
    }
}

void ow_receive_buffer(struct ow_transfer *receive, const struct onward_buffer *from)
{
    const struct onward_buffer *to = &receive->buffer;
    int status = ow_set_length(receive, from->length);
    size_t length = receive->request.result.length;
    if (!from->layout && !to->layout && length > ONWARD_COPY_SHORT) {
        memmove(to->data, from->data, length); /* no other core is involved */
    } else if (!from->layout) {
        ow_store(to, 0, from->data, length);
    } else if (!to->layout) {
        ow_load(from, 0, to->data, length);
    } else {
        copy_between_layouts(from, to, length);
    }
    ow_transfer_finish(receive, status);
}

/* NULL if the RTS of this id is over and done with. */
static struct ow_rts_slot *find_slot(const struct ow_peer *peer, uint64_t id)
{
    struct ow_rts_slot *slot =
        (uint32_t)id < peer->arrival_count ? &peer->arrivals[(uint32_t)id] : NULL;
    return slot && slot->state != OW_SLOT_FREE && slot->uses == id >> 32 ? slot : NULL;
}

static void free_slot(struct ow_peer *peer, struct ow_rts_slot *slot)
{
    if (!slot)
        return;
    peer->starved_here -= slot->state == OW_SLOT_KEPT && slot->starved;
    slot->state = OW_SLOT_FREE;
}

/* The array's room is the next power of two. */
static bool add_slot(struct ow_peer *peer)
{
    uint32_t count = peer->arrival_count;
    if (count == 0 || (count >= FIRST_SLOTS && (count & (count - 1)) == 0)) {
        struct ow_rts_slot *slots =
            realloc(peer->arrivals, OW_MAX(2 * (size_t)count, FIRST_SLOTS) * sizeof *slots);
        if (!slots)
            return false;
        peer->arrivals = slots;
    }
    peer->arrivals[peer->arrival_count++].state = OW_SLOT_FREE;
    return true;
}

bool ow_rts_read(struct ow_peer *peer, const void *payload, size_t length, struct ow_rts *rts)
{
    const struct onward_btl *transport = &peer->route.transport->ops;
    if (length < sizeof *rts)
        return !ow_malformed(peer);
    memcpy(rts, payload, sizeof *rts);
    uint32_t slot = (uint32_t)rts->id;
    if (slot == peer->arrival_count && !add_slot(peer)) {
        ow_cannot_keep(peer);
        return false;
    }
    if (slot >= peer->arrival_count || peer->arrivals[slot].state != OW_SLOT_FREE ||
        (rts->where == OW_STARVED && rts->length > OW_EAGER_LIMIT) ||
        (ow_is_pipelined(rts->where) &&
         (rts->length == 0 || rts->length > ONWARD_BTL_PIPELINE_MAX)) ||
        (rts->where == OW_BULK_FOLLOWS && !(transport->pipeline && transport->bulk_receive)))
        return !ow_malformed(peer);
    peer->arrivals[slot].uses = (uint32_t)(rts->id >> 32);
    peer->arrivals[slot].starved = rts->where == OW_STARVED;
    return true;
}

void ow_rts_keep(struct ow_peer *peer, const struct ow_rts *rts, enum ow_protocol_id keeper,
                 uintptr_t token)
{
    struct ow_rts_slot *slot = &peer->arrivals[(uint32_t)rts->id];
    slot->state = OW_SLOT_KEPT;
    slot->keeper = keeper;
    slot->token = token;
    if (slot->starved)
        ow_note_starved(peer);
}

void ow_rts_acknowledge(struct ow_peer *peer, uint64_t id)
{
    free_slot(peer, find_slot(peer, id));
    ow_reply(peer, ow_header(OW_ACK, 0, id));
}

static void leave_lists(struct ow_transfer *receive)
{
    onward_list_remove(&receive->queued.node);
    receive->peer->peers->transfers_ended++;
    if (!(receive->flags & OW_BY_BULK))
        free_slot(receive->peer, find_slot(receive->peer, receive->id));
}

static void end_receive(struct ow_transfer *receive)
{
    leave_lists(receive);
    ow_transfer_finish(receive, ow_set_length(receive, receive->length));
}

static void drop(struct ow_queued *item, int status)
{
    leave_lists(ow_transfer_of(item));
    ow_transfer_finish(ow_transfer_of(item), status);
}

static bool emit_cts(struct ow_queued *item)
{
    struct ow_transfer *receive = ow_transfer_of(item);
    struct ow_cts cts = {.length = receive->to_move};
    bool by_bulk = receive->flags & OW_BY_BULK;
    if (by_bulk) {
        cts.address = receive->buffer.layout ? OW_CTS_UNPACKS : (uintptr_t)receive->buffer.data;
        cts.bulk_id = receive->bulk.bulk.id;
        cts.key = receive->bulk.bulk.key;
    }
    if (ow_emit(receive->peer, ow_header(OW_CTS, 0, receive->id), &cts, sizeof cts, 0) ==
        ONWARD_AGAIN)
        return false;
    /* A transport that can read the sender's memory may have finished already. */
    if (by_bulk && receive->moved == receive->to_move)
        end_receive(receive);
    else
        ow_move(receive, &receive->peer->open, OW_RECV_FILLING);
    return true;
}

const struct ow_queued_kind ow_receive_kind = {emit_cts, drop};

static void on_bulk_done(struct ow_bulk *bulk)
{
    struct ow_transfer *receive = ONWARD_CONTAINER(bulk, struct ow_transfer, bulk);
    receive->moved = receive->to_move;
    if (receive->state == OW_RECV_FILLING)
        end_receive(receive);
}

static bool suits_bulk(const struct ow_transfer *receive, uint64_t remote)
{
    const struct ow_peer *peer = receive->peer;
    const struct onward_btl *transport = &peer->route.transport->ops;
    return ow_is_address(remote) && transport->bulk_receive && peer->health == OW_ALIVE &&
           (!receive->buffer.layout || transport->traits & ONWARD_BTL_UNPACKS) &&
           receive->to_move > peer->route.max_payload;
}

static bool start_bulk(struct ow_transfer *receive, uint64_t id, uint64_t remote)
{
    struct ow_peer *peer = receive->peer;
    receive->bulk =
        (struct ow_bulk){{receive->buffer.data, receive->to_move, id, remote}, on_bulk_done};
    receive->bulk.bulk.unpack_to = receive->buffer.layout ? &receive->buffer : NULL;
    int status = peer->route.transport->ops.bulk_receive(peer->route.link, &receive->bulk.bulk);
    if (status < ONWARD_AGAIN)
        ow_peer_lost(peer->peers, peer->rank, onward_last_error());
    receive->flags |= status == ONWARD_OK ? OW_BY_BULK : 0;
    return status == ONWARD_OK;
}

static void await_fragments(struct ow_transfer *receive)
{
    struct ow_rts_slot *slot = &receive->peer->arrivals[(uint32_t)receive->id];
    slot->state = OW_SLOT_MATCHED;
    slot->receive = receive;
}

static void begin_receive(struct ow_peer *peer, const struct ow_rts *rts,
                          struct ow_transfer *receive)
{
    receive->peer = peer;
    receive->state = OW_RECV_CLEARING;
    receive->length = rts->length;
    receive->queued.kind = &ow_receive_kind;
    onward_list_init(&receive->queued.node);
    receive->id = rts->id;
    receive->moved = 0;
    receive->to_move = OW_MIN(rts->length, receive->buffer.length);
}

void ow_rts_accept(struct ow_peer *peer, const struct ow_rts *rts, struct ow_transfer *receive)
{
    free_slot(peer, &peer->arrivals[(uint32_t)rts->id]);
    begin_receive(peer, rts, receive);
    if (ow_is_self(peer) && ow_send_take(peer, rts->id, receive))
        return;
    if (!suits_bulk(receive, rts->where) ||
        !start_bulk(receive, ow_new_bulk_id(peer->peers), rts->where))
        await_fragments(receive);
    ow_enqueue(peer, &receive->queued);
}

void ow_follow_rts(struct ow_peer *peer, const struct ow_rts *rts, struct ow_transfer *receive)
{
    begin_receive(peer, rts, receive);
    ow_move(receive, &peer->open, OW_RECV_FILLING);
    if (rts->where == OW_FRAGMENTS_FOLLOW)
        await_fragments(receive);
    else if (!start_bulk(receive, ow_pipeline_id(rts->id), 0))
        ow_peer_lost(peer->peers, peer->rank, "its transport refused a pipelined message");
}

void ow_take_over(struct ow_transfer *receive, struct ow_transfer *successor)
{
    end_receive(receive);
    ow_follow_rts(receive->peer,
                  &(struct ow_rts){receive->id, receive->length, OW_FRAGMENTS_FOLLOW}, successor);
    successor->moved = receive->moved;
}

static bool on_data(void *state, struct ow_peer *peer, struct onward_header header,
                    const void *payload, size_t length)
{
    const struct ow_rts_slot *slot = find_slot(peer, header.words[1]);
    struct ow_transfer *receive = slot && slot->state == OW_SLOT_MATCHED ? slot->receive : NULL;
    (void)state;
    if (!receive || receive->state != OW_RECV_FILLING ||
        length > receive->to_move - receive->moved || receive->moved % ONWARD_PIECE_ALIGNMENT != 0)
        return ow_malformed(peer);
    ow_store(&receive->buffer, receive->moved, payload, length);
    receive->moved += length;
    if (receive->moved < receive->to_move)
        return true;
    bool awaited = receive->flags & OW_BLOCKING;
    end_receive(receive);
    return !awaited;
}

/* It may cross the CTS of a receive that has matched meanwhile. */
static bool on_push(void *state, struct ow_peer *peer, struct onward_header header,
                    const void *payload, size_t length)
{
    struct ow_rts_slot *slot = find_slot(peer, header.words[1]);
    struct ow_peers *peers = state;
    if (!slot || !slot->starved)
        return ow_malformed(peer);
    if (slot->state == OW_SLOT_KEPT) {
        free_slot(peer, slot);
        return peers->protocols[slot->keeper].functions->pushed(
                   peers->protocols[slot->keeper].state, slot->token, payload, length) ||
               ow_malformed(peer);
    }
    struct ow_transfer *receive = slot->receive;
    if (length != receive->length || receive->moved > 0)
        return ow_malformed(peer);
    ow_store(&receive->buffer, 0, payload, receive->to_move);
    end_receive(receive);
    ow_free_credit(peer, length);
    return true;
}

bool ow_rts_withdraw(struct ow_peer *peer, uint64_t id)
{
    struct ow_rts_slot *slot = find_slot(peer, id);
    const struct ow_peers *peers = peer->peers;
    if (!slot || slot->state != OW_SLOT_KEPT ||
        !peers->protocols[slot->keeper].functions->withdraw(peers->protocols[slot->keeper].state,
                                                            slot->token))
        return false;
    free_slot(peer, slot);
    return true;
}

/* If it is too late, the sender will get its CTS or ACK instead. */
static bool on_cancel(void *state, struct ow_peer *peer, struct onward_header header,
                      const void *payload, size_t length)
{
    (void)state, (void)payload, (void)length;
    if (ow_rts_withdraw(peer, header.words[1]))
        ow_reply(peer, ow_header(OW_CANCEL_ACK, 0, header.words[1]));
    return true;
}

void ow_receives_init(struct ow_peers *peers)
{
    ow_handle(peers, OW_DATA, on_data, NULL);
    ow_handle(peers, OW_PUSH, on_push, peers);
    ow_handle(peers, OW_CANCEL, on_cancel, NULL);
}
