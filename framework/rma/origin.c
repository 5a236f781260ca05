/* The origin's end of a channel: transfers leave in order, a piece in each fragment, and wait for
 * their answers in the same order. */
#include "rma/window.h"

enum {
    UNFINISHED_MAX = 16384,
    BYTES_DUE_MAX = 1 << 20, /* bounds the replies that the target may have to keep */
};

/* An access, or a fragment that has only a word. */
struct transfer {
    onward_request request;
    struct onward_list node;
    struct onward_list direct; /* in the channel's list of those, if it is one */
    struct ow_rma *rma;
    struct ow_channel *channel;
    uint64_t number;
    unsigned verb;
    bool asks;   /* for an answer */
    bool urgent; /* a flush is likely to follow, so it waits for no batch */
    uint64_t word;
    size_t length, checked, sent, received;
    struct onward_access access;
    bool tries_direct;
    struct ow_bulk bulk;
};

static struct transfer *transfer_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct transfer, node);
}

static bool has_out(const struct transfer *transfer)
{
    return transfer->length > 0 && transfer->access.out.length > 0;
}

static void go_on(onward_request *request)
{
    (void)request;
}

static void recycle(onward_request *request)
{
    ow_pool_put(&((struct transfer *)request)->rma->transfers, request);
}

static void explain(const onward_request *request)
{
    int status = request->result.status;
    onward_fail(status, "an access to rank %d of a window failed: %s", request->result.source,
                onward_status_text(status));
}

static const struct ow_request_kind kind = {
    .cancel = go_on, .recycle = recycle, .explain = explain};

void ow_transfers_init(struct ow_pool *pool)
{
    ow_pool_init(pool, sizeof(struct transfer));
}

static void finish(struct ow_channel *channel, struct transfer *transfer, int status)
{
    onward_list_remove(&transfer->node);
    onward_list_remove(&transfer->direct);
    channel->unfinished--;
    ow_work_end(channel->window->context);
    if (transfer->length > 0)
        ow_release_access(&transfer->access);
    ow_request_complete(&transfer->request, status);
}

void ow_end_transfers(struct ow_channel *channel, int status)
{
    channel->unsent = &channel->transfers;
    while (!onward_list_empty(&channel->transfers))
        finish(channel, transfer_of(channel->transfers.next), status);
    while (!onward_list_empty(&channel->direct))
        finish(channel, ONWARD_CONTAINER(channel->direct.next, struct transfer, direct), status);
}

/* By the transport's put() or get() */

bool ow_direct_is_done(const struct ow_channel *channel, uint64_t number)
{
    return onward_list_empty(&channel->direct) ||
           ONWARD_CONTAINER(channel->direct.next, struct transfer, direct)->number > number;
}

static bool suits_transport(const struct ow_channel *channel, const struct onward_access *access)
{
    unsigned trait = access->verb == ONWARD_PUT ? ONWARD_BTL_PUTS : ONWARD_BTL_GETS;
    return channel->member->keyed && access->verb <= ONWARD_GET && !access->shape &&
           !access->in.layout && !access->out.layout &&
           channel->peer->route.transport->ops.traits & trait;
}

static void on_direct_done(struct ow_bulk *bulk)
{
    struct transfer *transfer = ONWARD_CONTAINER(bulk, struct transfer, bulk);
    struct ow_channel *channel = transfer->channel;
    finish(channel, transfer, ONWARD_OK);
    ow_channel_resume(channel);
}

/* False if it is to go as fragments after all. */
static bool start_direct(struct ow_channel *channel, struct transfer *transfer)
{
    const struct onward_access *access = &transfer->access;
    const struct ow_route *route = &channel->peer->route;
    bool put = access->verb == ONWARD_PUT;
    transfer->tries_direct = false;
    transfer->bulk = (struct ow_bulk){{.data = put ? access->in.data : access->out.data,
                                       .length = transfer->length,
                                       .remote = channel->member->remote + access->offset,
                                       .key = channel->member->key},
                                      on_direct_done};
    int status = (put ? route->transport->ops.put
                      : route->transport->ops.get)(route->link, &transfer->bulk.bulk);
    if (status < ONWARD_AGAIN)
        ow_peer_lost(channel->peer->peers, channel->peer->rank, onward_last_error());
    return status == ONWARD_OK;
}

/* Sending */

const void *ow_frame_piece(const struct ow_channel *channel, const struct ow_piece *piece,
                           struct ow_rma_header *header, size_t *length)
{
    size_t data = !piece->in ? 0 : piece->length * (piece->verb == ONWARD_COMPARE_SWAP ? 2 : 1);
    if (data > 0 && ow_is_one_run(piece)) {
        header->word = piece->extents->offset;
        *length = data;
        return piece->in;
    }
    char *staging = channel->window->rma->staging;
    size_t listed = piece->count * sizeof *piece->extents;
    memcpy(staging, piece->extents, listed);
    if (data > 0 && piece->in != staging + listed)
        memcpy(staging + listed, piece->in, data);
    header->flags |= OW_LISTED;
    header->word = piece->count;
    *length = listed + data;
    return staging;
}

static size_t extents_in(size_t payload)
{
    return OW_MIN(OW_EXTENTS_MAX, payload / 4 / sizeof(struct onward_extent));
}

static bool send_check(struct ow_channel *channel, struct transfer *transfer)
{
    struct onward_extent extents[OW_EXTENTS_MAX];
    struct ow_piece piece = {OW_CHECK};
    struct ow_rma_header header = {OW_CHECK};
    size_t length;
    ow_cut_piece(&transfer->access, transfer->checked, SIZE_MAX, extents,
                 extents_in(ow_channel_payload(channel)), &piece);
    const void *payload = ow_frame_piece(channel, &piece, &header, &length);
    if (!ow_channel_send(channel, header, payload, length, true))
        return false;
    transfer->checked += piece.length;
    return true;
}

static bool send_piece(struct ow_channel *channel, struct transfer *transfer)
{
    const struct onward_access *access = &transfer->access;
    bool fetches = has_out(transfer);

    /* The target streams a contiguous get from its memory. Any other piece, and its old data, must
     * fit in one fragment. */
    size_t most = ow_channel_payload(channel), capacity = extents_in(most), length;
    if (access->shape)
        most -= capacity * sizeof(struct onward_extent);
    else if (access->verb == ONWARD_GET)
        most = SIZE_MAX;
    struct onward_extent extents[OW_EXTENTS_MAX];
    struct ow_piece piece = {access->verb};
    ow_cut_piece(access, transfer->sent, most, extents, capacity, &piece);
    if (access->in.length > 0) {
        char *room =
            transfer->rma->staging + (ow_is_one_run(&piece) ? 0 : piece.count * sizeof *extents);
        piece.in = ow_piece_in(access, transfer->sent, piece.length, room);
    }

    bool last = transfer->sent + piece.length == transfer->length;
    bool asks = fetches || (last && transfer->asks);
    struct ow_rma_header header = {
        access->verb, (asks ? OW_ANSWER : 0) | (fetches ? OW_FETCHES : 0) | (last ? OW_LAST : 0),
        access->verb == ONWARD_COMBINE ? access->operation : 0};
    const void *payload = ow_frame_piece(channel, &piece, &header, &length);
    if (!ow_channel_send(channel, header, payload, length, !(last && transfer->urgent)))
        return false;
    transfer->sent += piece.length;
    channel->bytes_due += fetches ? piece.length : 0;
    return true;
}

static bool send_fragment(struct ow_channel *channel, struct transfer *transfer)
{
    if (transfer->length > 0)
        return transfer->checked < transfer->length ? send_check(channel, transfer)
                                                    : send_piece(channel, transfer);
    struct ow_rma_header header = {transfer->verb, transfer->asks ? OW_ANSWER : 0,
                                   .word = transfer->word};
    if (!ow_channel_send(channel, header, NULL, 0, false))
        return false;
    channel->awaits_grant = transfer->verb == OW_LOCK;
    return true;
}

/* The transport's puts and gets are in no order with fragments, so a notice or unlock waits. */
bool ow_transfer_is_ready(const struct ow_channel *channel)
{
    if (channel->unsent == &channel->transfers || channel->awaits_grant)
        return false;
    const struct transfer *transfer = transfer_of(channel->unsent);
    return transfer->length == 0 ? ow_direct_is_done(channel, transfer->number)
                                 : channel->bytes_due < BYTES_DUE_MAX || !has_out(transfer);
}

bool ow_send_transfer(struct ow_channel *channel)
{
    struct transfer *transfer = transfer_of(channel->unsent);
    bool direct = transfer->tries_direct && start_direct(channel, transfer);
    if (!direct && !send_fragment(channel, transfer))
        return false;
    if (direct || transfer->sent == transfer->length) {
        channel->unsent = transfer->node.next;
        channel->sent = transfer->number;
        if (direct)
            onward_list_remove(&transfer->node);
        else if (!transfer->asks)
            finish(channel, transfer, ONWARD_OK);
    }
    return true;
}

/* Starting */

static struct transfer *append(onward_window *window, struct ow_member *member, unsigned verb)
{
    if (ow_is_lost(member)) {
        ow_member_lost(window, member);
        return NULL;
    }
    struct ow_channel *channel = ow_channel_to(window, member);
    struct transfer *transfer = channel ? ow_pool_get(&window->rma->transfers) : NULL;
    if (!transfer) {
        onward_fail(ONWARD_ERR_MEMORY, "cannot start an access to a window: out of memory");
        return NULL;
    }
    ow_request_init(&transfer->request, window->context, &kind);
    transfer->request.flags = OW_FREED;
    transfer->request.result = (struct onward_result){.source = ow_rank_of(window, member)};
    transfer->rma = window->rma;
    transfer->channel = channel;
    transfer->tries_direct = false;
    onward_list_init(&transfer->direct);
    transfer->number = ++channel->started;
    transfer->verb = verb;
    transfer->length = transfer->checked = transfer->sent = transfer->received = 0;
    onward_list_append(&channel->transfers, &transfer->node);
    if (channel->unsent == &channel->transfers)
        channel->unsent = &transfer->node;
    channel->unfinished++;
    ow_work_begin(window->context);
    return transfer;
}

static int not_appended(const struct ow_member *member)
{
    return ow_is_lost(member) ? ONWARD_ERR_PEER_LOST : ONWARD_ERR_MEMORY;
}

static void submit(struct ow_channel *channel, struct transfer *transfer, bool asks)
{
    transfer->asks = asks;
    if (asks && !transfer->tries_direct)
        channel->last_asked = transfer->number;
    ow_channel_resume(channel);
    if (ow_takes_fragments(channel->member) || channel->unfinished > 0 || channel->batched > 0 ||
        channel->peer->sent < channel->peer->queued)
        atomic_store_explicit(&channel->window->needs_flush, true, memory_order_relaxed);
}

int ow_signal(onward_window *window, struct ow_member *member, enum ow_verb verb, uint64_t word)
{
    struct transfer *transfer = append(window, member, verb);
    if (!transfer)
        return not_appended(member);
    transfer->word = word;
    if (verb == OW_UNLOCK)
        member->channel->last_write = transfer->number;
    submit(member->channel, transfer, verb == OW_FLUSH || verb == OW_UNLOCK);
    return ONWARD_OK;
}

static bool has_room(void *channel)
{
    return ((struct ow_channel *)channel)->unfinished < UNFINISHED_MAX;
}

int ow_transfer_start(onward_window *window, struct ow_member *member,
                      const struct onward_access *access, onward_request **request)
{
    int status = ONWARD_OK;
    if (member->channel && !has_room(member->channel) && !ow_in_callback(window->context))
        ow_window_wait(window, member, has_room, member->channel);
    if (member->hold == OW_LOCK_DEFERRED &&
        (status = ow_signal(window, member, OW_LOCK, ONWARD_LOCK_SHARED)) == ONWARD_OK)
        member->hold = OW_LOCKED;
    struct transfer *transfer = status == ONWARD_OK ? append(window, member, access->verb) : NULL;
    if (!transfer) {
        ow_release_access(access);
        return not_appended(member);
    }

    struct ow_channel *channel = member->channel;
    bool writes = ow_verb_writes(access->verb), fetches = access->out.length > 0;
    transfer->access = *access;
    transfer->length = ow_access_length(access);
    bool one_fragment = !access->shape && transfer->length <= ow_channel_payload(channel) / 2;
    transfer->checked = window->dynamic && writes && !one_fragment ? 0 : transfer->length;
    if (request) {
        transfer->request.flags = 0;
        *request = &transfer->request;
    }
    transfer->urgent = channel->expects_flush;
    transfer->tries_direct = suits_transport(channel, access);
    if (transfer->tries_direct) {
        onward_list_append(&channel->direct, &transfer->direct);
        submit(channel, transfer, true);
        return ONWARD_OK;
    }
    channel->last_write = writes ? transfer->number : channel->last_write;
    channel->last_fetch = fetches ? transfer->number : channel->last_fetch;

    /* An answer that is asked for now saves the flush a fragment. A request must not wait for it.
     */
    bool asks = fetches || (channel->expects_flush && !request);
    channel->expects_flush = false;
    submit(channel, transfer, asks);
    return ONWARD_OK;
}

/* Answers */

bool ow_take_reply(struct ow_channel *channel, struct ow_rma_header header, const void *payload,
                   size_t length)
{
    if (onward_list_empty(&channel->transfers))
        return false;
    struct transfer *transfer = transfer_of(channel->transfers.next);
    bool fetches = has_out(transfer);
    bool all_sent = channel->unsent != &transfer->node;
    if (fetches ? header.word == 0 || header.word > transfer->sent - transfer->received ||
                      (length != header.word && length != 0)
                : !all_sent || header.word != 0 || length != 0)
        return false;

    if (header.flags & OW_REFUSED)
        channel->unreported = ONWARD_ERR_RANGE;
    if (length > 0)
        ow_piece_out(&transfer->access, transfer->received, payload, length);
    else if (fetches)
        transfer->request.result.status = ONWARD_ERR_RANGE;
    transfer->received += header.word;
    if (!fetches || transfer->received == transfer->length) {
        channel->answered = transfer->number;
        finish(channel, transfer, transfer->request.result.status);
    }
    channel->bytes_due -= header.word;
    ow_channel_resume(channel);
    return true;
}
