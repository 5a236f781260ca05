/* Messages whose data waits for the receive: OFFER, ACCEPT, and then DATA fragments or the
 * transport's bulk path. A peer names an operation by an id, which is checked before use. */
#include "message/messenger.h"

#include <stdlib.h>

struct ow_id {
    struct ow_op *op;
    uint32_t generation, next_free;
};

bool ow_assign_id(struct ow_op *op)
{
    struct ow_messenger *messenger = op->messenger;
    if (messenger->free_id == messenger->id_count) {
        uint32_t count = OW_MAX(2 * messenger->id_count, 64);
        struct ow_id *ids = realloc(messenger->ids, count * sizeof *ids);
        if (!ids)
            return false;
        for (uint32_t i = messenger->id_count; i < count; i++)
            ids[i] = (struct ow_id){.next_free = i + 1};
        messenger->ids = ids;
        messenger->id_count = count;
    }
    struct ow_id *slot = &messenger->ids[messenger->free_id];
    slot->op = op;
    slot->generation = slot->generation % UINT32_MAX + 1; /* never 0, so that no id is */
    op->id = (uint64_t)slot->generation << 32 | messenger->free_id;
    messenger->free_id = slot->next_free;
    return true;
}

static struct ow_op *find_op(const struct ow_messenger *messenger, int rank, uint64_t id)
{
    struct ow_op *op = (uint32_t)id < messenger->id_count ? messenger->ids[(uint32_t)id].op : NULL;
    return op && op->id == id && op->peer == rank ? op : NULL;
}

void ow_retire(struct ow_op *op, int status)
{
    struct ow_messenger *messenger = op->messenger;
    onward_list_remove(&op->node);
    if (op->id) {
        struct ow_id *slot = &messenger->ids[(uint32_t)op->id];
        slot->op = NULL;
        slot->next_free = messenger->free_id;
        messenger->free_id = (uint32_t)op->id;
    }
    if (messenger->staged == op)
        messenger->staged = NULL;
    ow_op_finish(op, status);
}

static void prepare_bulk(struct ow_op *op, uint64_t id, uint64_t remote, uint64_t key)
{
    op->bulk = (struct onward_bulk){
        .data = op->buffer.data, .length = op->to_move, .id = id, .remote = remote, .key = key};
}

void ow_accept(struct ow_op *op, const struct ow_offer *offer)
{
    struct ow_messenger *messenger = op->messenger;
    const struct ow_route *route = &messenger->routes.to[op->peer];
    onward_list_init(&op->node);
    op->state = OW_RECV_ACCEPTING;
    op->id = 0;
    op->their_id = offer->id;
    op->length = offer->length;
    op->moved = 0;
    op->to_move = OW_MIN(op->length, op->buffer.length);
    if (!ow_assign_id(op))
        ow_give_up_on(messenger, op->peer, onward_fail_errno("cannot accept a message"));
    if (offer->address && !op->buffer.layout && op->to_move > route->max_payload &&
        route->transport->ops.bulk_receive && messenger->peers[op->peer].health == OW_ALIVE) {
        prepare_bulk(op, op->id, offer->address, 0);
        int status = route->transport->ops.bulk_receive(route->link, &op->bulk);
        op->by_bulk = status == ONWARD_OK;
        if (status < ONWARD_AGAIN)
            ow_lose_peer(messenger, op->peer, onward_last_error());
    }
    ow_enqueue(op, OW_RECV_ACCEPTING);
}

void ow_on_bulk_done(void *messenger, struct onward_bulk *bulk)
{
    struct ow_op *op = ONWARD_CONTAINER(bulk, struct ow_op, bulk);
    (void)messenger;
    op->moved = op->to_move;
    if (op->state != OW_RECV_ACCEPTING)
        ow_retire(op, op->state == OW_SEND_BULK ? ONWARD_OK : ow_received(op));
}

static bool is_offered(const struct ow_op *op)
{
    return op && (op->state == OW_SEND_OFFERED || op->state == OW_SEND_WITHDRAWING);
}

static bool on_accept(struct ow_op *op, const void *payload, size_t length)
{
    struct ow_accept accept;
    if (!is_offered(op) || length != sizeof accept)
        return false;
    memcpy(&accept, payload, sizeof accept);
    struct ow_messenger *messenger = op->messenger;
    struct ow_peer *peer = &messenger->peers[op->peer];
    const struct ow_route *route = &messenger->routes.to[op->peer];
    if (accept.length > op->length)
        return false;
    op->their_id = accept.id;
    op->moved = 0;
    op->to_move = accept.length;
    if (messenger->staged == op)
        messenger->staged = NULL; /* it was packed whole, for an eager attempt */
    if (!accept.address) {
        ow_stream(op);
        return true;
    }
    if (op->buffer.layout || accept.length == 0 || !route->transport->ops.bulk_send)
        return false;
    onward_list_remove(&op->node);
    onward_list_append(&peer->open, &op->node);
    op->state = OW_SEND_BULK;
    prepare_bulk(op, accept.id, accept.address, accept.key);
    if (peer->health == OW_ALIVE &&
        route->transport->ops.bulk_send(route->link, &op->bulk) != ONWARD_OK)
        ow_lose_peer(messenger, op->peer, onward_last_error());
    return true;
}

static bool on_data(struct ow_op *op, const void *payload, size_t length)
{
    if (!op || op->state != OW_RECV_FILLING || op->by_bulk || length > op->to_move - op->moved ||
        op->moved % ONWARD_PIECE_ALIGNMENT != 0)
        return false;
    ow_store(&op->buffer, op->moved, payload, length);
    op->moved += length;
    if (op->moved == op->to_move)
        ow_retire(op, ow_received(op));
    return true;
}

static onward_message *find_offer(struct ow_messenger *messenger, int rank, struct ow_key key,
                                  uint64_t id)
{
    struct ow_waiting *oldest = ow_find_waiting(&messenger->matcher, key);
    for (struct onward_list *node = oldest ? &oldest->entries[0].same : NULL; node;) {
        onward_message *message = ONWARD_CONTAINER(node, onward_message, waiting.entries[0].same);
        if (message->offered && !message->fetching && message->peer == rank &&
            message->offer.id == id)
            return message;
        node = node->next == &oldest->entries[0].same ? NULL : node->next;
    }
    return NULL;
}

/* An offer that is no longer waiting has been matched, and the sender will get its ACCEPT. */
static bool on_withdraw(struct ow_messenger *messenger, int rank, struct ow_key key,
                        const void *payload, size_t length)
{
    uint64_t id;
    if (length != sizeof id || ow_key_class(key) != 0)
        return false;
    memcpy(&id, payload, sizeof id);
    onward_message *message = find_offer(messenger, rank, key, id);
    if (!message)
        return true;
    ow_unfile_message(message);
    ow_free_message(message);
    struct ow_op *reply = ow_op_new(messenger, (struct onward_buffer){0}, rank);
    if (!reply) {
        ow_give_up_on(messenger, rank, onward_fail_errno("cannot answer a cancel"));
        return true;
    }
    reply->request.flags = OW_FREED;
    reply->id = 0;
    reply->their_id = id;
    onward_list_init(&reply->node);
    ow_enqueue(reply, OW_REPLY_WITHDRAWN);
    return true;
}

bool ow_on_control(struct ow_messenger *messenger, int rank, struct onward_header header,
                   const void *payload, size_t length)
{
    struct ow_peer *peer = &messenger->peers[rank];
    uint64_t word = header.words[1];
    switch (header.words[0] & 0xff) {
    case OW_ACCEPT:
        return on_accept(find_op(messenger, rank, word), payload, length);
    case OW_DATA:
        return on_data(find_op(messenger, rank, word), payload, length);
    case OW_CREDIT:
        if (word > (uint64_t)(INT64_MAX - peer->credit))
            return false;
        peer->credit += peer->health == OW_ALIVE ? (int64_t)word : 0;
        return true;
    case OW_WITHDRAW:
        return on_withdraw(messenger, rank, (struct ow_key){header.words[0] >> 8, word}, payload,
                           length);
    case OW_WITHDRAWN: {
        struct ow_op *op = find_op(messenger, rank, word);
        if (!is_offered(op) || !(op->request.flags & OW_CANCELLED))
            return false;
        ow_retire(op, ONWARD_ERR_CANCELLED);
        return true;
    }
    default:
        return false;
    }
}
