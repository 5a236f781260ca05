/* Handing fragments to a transport, and the backlog of those that found no room. A hook retries
 * them, and is active only while there are some. */
#include "peer/transfer.h"

#include <stdlib.h>

enum { STREAM_BYTES_PER_PASS = 256 << 10 };

int ow_take_answer(struct ow_peer *peer, int answer)
{
    peer->refused = answer == ONWARD_AGAIN;
    if (answer < ONWARD_AGAIN) {
        ow_peer_lost(peer->peers, peer->rank, onward_last_error());
        return ONWARD_AGAIN;
    }
    peer->queued += answer == ONWARD_BTL_QUEUED;
    peer->peers->emitted += !peer->refused;
    if (ow_is_self(peer) && !peer->refused) {
        peer->peers->to_self++;
        ow_note_backlog(peer);
    }
    return answer;
}

int ow_emit(struct ow_peer *peer, struct onward_header header, const void *payload, size_t length,
            unsigned flags)
{
    if (peer->health != OW_ALIVE)
        return ONWARD_AGAIN;
    return ow_take_answer(peer, peer->route.send(peer->route.link, header, payload, length, flags));
}

int ow_emit_aside(struct ow_peer *peer, struct onward_header header, const void *payload,
                  size_t length)
{
    int answer = ow_emit(peer, header, payload, length, 0);
    peer->peers->emitted -= answer != ONWARD_AGAIN;
    return answer;
}

/* Puts the parts together, and returns where they start. NULL sets errno. */
static const char *stage(struct ow_peers *peers, const struct ow_parts *parts)
{
    if (OW_PREFIX_MAX + parts->length > peers->staging_size) {
        char *larger = realloc(peers->staging, OW_PREFIX_MAX + parts->length);
        if (!larger)
            return NULL;
        peers->staging = larger;
        peers->staging_size = OW_PREFIX_MAX + parts->length;
    }
    char *piece = peers->staging + OW_PREFIX_MAX;
    if (peers->staged != parts->buffer || peers->staged_offset != parts->offset ||
        peers->staged_length != parts->length)
        ow_load(parts->buffer, parts->offset, piece, parts->length);
    peers->staged = parts->buffer;
    peers->staged_offset = parts->offset;
    peers->staged_length = parts->length;
    onward_copy(piece - parts->prefix_length, parts->prefix, parts->prefix_length);
    return piece - parts->prefix_length;
}

/* Packs all of a struct ow_parts. */
static void join_parts(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    const struct ow_parts *parts = from->state;
    (void)offset, (void)length;
    onward_copy(piece, parts->prefix, parts->prefix_length);
    ow_load(parts->buffer, parts->offset, (char *)piece + parts->prefix_length, parts->length);
}

int ow_emit_parts(struct ow_peer *peer, struct onward_header header, const struct ow_parts *parts,
                  unsigned flags)
{
    if (parts->length == 0)
        return ow_emit(peer, header, parts->prefix, parts->prefix_length, flags);
    if (parts->prefix_length == 0 && !parts->buffer->layout)
        return ow_emit(peer, header, (const char *)parts->buffer->data + parts->offset,
                       parts->length, flags);
    const struct onward_btl *transport = &peer->route.transport->ops;
    if (peer->health != OW_ALIVE)
        return ONWARD_AGAIN;
    bool direct = transport->send_packed &&
                  !(parts->buffer->layout && onward_copy_beats_stores(parts->length));
    if (direct && parts->prefix_length == 0)
        return ow_take_answer(peer, transport->send_packed(peer->route.link, header, parts->buffer,
                                                           parts->offset, parts->length, flags));
    if (direct) {
        static const struct onward_layout joining = {.pack = join_parts};
        struct onward_buffer joined = {NULL, parts->prefix_length + parts->length, &joining,
                                       (void *)parts};
        return ow_take_answer(peer, transport->send_packed(peer->route.link, header, &joined, 0,
                                                           joined.length, flags));
    }
    const char *payload = stage(peer->peers, parts);
    if (!payload) {
        ow_give_up_on(peer, onward_fail_errno("cannot pack a message"));
        return ONWARD_AGAIN;
    }
    int answer = ow_emit(peer, header, payload, parts->prefix_length + parts->length, flags);
    if (answer != ONWARD_AGAIN)
        peer->peers->staged = NULL;
    return answer;
}

/* Emits at most `most` fragments from the front of a list. */
static int emit_from(struct ow_peer *peer, struct onward_list *list, size_t most)
{
    size_t emitted = 0;
    for (; emitted < most && peer->health == OW_ALIVE && !onward_list_empty(list); emitted++) {
        struct ow_queued *item = ONWARD_CONTAINER(list->next, struct ow_queued, node);
        if (!item->kind->emit(item))
            break;
    }
    return (int)emitted;
}

int ow_emit_queue(struct ow_peer *peer)
{
    return emit_from(peer, &peer->queue, INT32_MAX);
}

static int emit_streams(struct ow_peer *peer)
{
    return emit_from(peer, &peer->streams,
                     1 + (STREAM_BYTES_PER_PASS - 1) / peer->route.max_payload);
}

static void append(struct ow_peer *peer, struct onward_list *list, struct ow_queued *item,
                   int (*emit)(struct ow_peer *))
{
    onward_list_remove(&item->node);
    bool first = onward_list_empty(list);
    onward_list_append(list, &item->node);
    if (peer->health == OW_FAILED_PEER)
        item->kind->drop(item, ONWARD_ERR_PEER_LOST);
    else if (first)
        emit(peer);
    if (!onward_list_empty(list))
        ow_note_backlog(peer);
}

void ow_enqueue(struct ow_peer *peer, struct ow_queued *item)
{
    append(peer, &peer->queue, item, ow_emit_queue);
}

void ow_stream(struct ow_peer *peer, struct ow_queued *item)
{
    append(peer, &peer->streams, item, emit_streams);
}

struct reply {
    struct ow_queued queued;
    struct ow_peer *peer;
    struct onward_header header;
};

static void drop_reply(struct ow_queued *item, int status)
{
    (void)status;
    onward_list_remove(&item->node);
    free(item);
}

static bool emit_reply(struct ow_queued *item)
{
    const struct reply *reply = (struct reply *)item;
    if (ow_emit(reply->peer, reply->header, NULL, 0, 0) == ONWARD_AGAIN)
        return false;
    drop_reply(item, ONWARD_OK);
    return true;
}

void ow_reply(struct ow_peer *peer, struct onward_header header)
{
    static const struct ow_queued_kind reply_kind = {emit_reply, drop_reply};
    if (ow_emit(peer, header, NULL, 0, 0) != ONWARD_AGAIN || peer->health != OW_ALIVE)
        return;
    struct reply *reply = malloc(sizeof *reply);
    if (!reply) {
        ow_give_up_on(peer, onward_fail_errno("cannot answer rank %d", peer->rank));
        return;
    }
    *reply = (struct reply){.queued.kind = &reply_kind, .peer = peer, .header = header};
    onward_list_append(&peer->queue, &reply->queued.node);
    ow_note_backlog(peer);
}

/* A transport that serves only this rank is in no pass, so that it costs nothing while unused. */
static int poll_self(struct ow_peer *peer)
{
    const struct ow_transport *transport = peer->route.transport;
    if (!ow_is_self(peer) || !peer->peers->to_self || !transport->ops.poll)
        return 0;
    return ow_events(peer->peers->context,
                     transport->ops.poll(transport->endpoint.state, ONWARD_POLL_RECEIVE));
}

static int serve(struct ow_peer *peer)
{
    int events = poll_self(peer);
    events += ow_grant(peer);
    events += ow_push_starved(peer);
    events += ow_emit_queue(peer);
    return events + emit_streams(peer);
}

void ow_deliver_to_self(struct ow_peers *peers)
{
    if (ow_dispatch_begin(peers->context))
        return;
    /* Twice, for a reply. A handler may send for ever, so not until there is nothing. */
    for (int round = 0; round < 2 && peers->to_self; round++)
        serve(&peers->of[peers->rank]);
    ow_dispatch_end(peers->context, false);
}

static bool has_backlog(const struct ow_peer *peer)
{
    return peer->health != OW_FAILED_PEER &&
           (!onward_list_empty(&peer->queue) || !onward_list_empty(&peer->streams) ||
            ow_grant_is_due(peer, 0) || ow_can_push(peer) ||
            (ow_is_self(peer) && peer->peers->to_self));
}

static int serve_backlog(onward_callback *self, void *argument)
{
    struct ow_peers *peers = argument;
    int events = 0;
    ONWARD_LIST_EACH (node, &peers->backlogged) {
        struct ow_peer *peer = ONWARD_CONTAINER(node, struct ow_peer, backlogged);
        events += serve(peer);
        if (peer->health == OW_FAILING)
            events += ow_finish_failure(peer);
        if (!has_backlog(peer) && !peer->letting_go)
            onward_list_remove(node);
    }
    if (onward_list_empty(&peers->backlogged))
        onward_callback_activate(self, false);
    return events;
}

enum { LET_GO_NAP = 1000 }; /* microseconds */

/* Transports are armed before this, and for room only on links that they had refused by then. So a
 * link that is refused for the first time here takes another round. */
static int arm_backlog(void *argument)
{
    struct ow_peers *peers = argument;
    int nap = ONWARD_OK;
    ONWARD_LIST_EACH (node, &peers->backlogged) {
        struct ow_peer *peer = ONWARD_CONTAINER(node, struct ow_peer, backlogged);
        bool armed = peer->refused;
        if (peer->letting_go)
            nap = LET_GO_NAP;
        else if (serve(peer) || !armed || peer->health == OW_FAILING)
            return ONWARD_AGAIN;
    }
    return nap;
}

int ow_backlog_init(struct ow_peers *peers)
{
    struct onward_callback_spec spec = {
        .poll = serve_backlog, .arm = arm_backlog, .argument = peers, .hook = true};
    return onward_callback_add(peers->context, &spec, &peers->backlog_hook);
}

void ow_note_backlog(struct ow_peer *peer)
{
    if (onward_list_empty(&peer->backlogged) && peer->health != OW_FAILED_PEER) {
        onward_list_append(&peer->peers->backlogged, &peer->backlogged);
        onward_callback_activate(peer->peers->backlog_hook, true);
    }
}

bool ow_peers_drained(const struct ow_peers *peers)
{
    ONWARD_LIST_EACH (node, &peers->met) {
        const struct ow_peer *peer = ow_met_peer(node);
        if (peer->health != OW_FAILED_PEER &&
            (peer->unfinished_sends || peer->sent < peer->queued ||
             !onward_list_empty(&peer->queue) || !onward_list_empty(&peer->streams) ||
             !onward_list_empty(&peer->open)))
            return false;
    }
    for (int id = 0; id < OW_PROTOCOLS; id++)
        if (peers->protocols[id].functions && peers->protocols[id].functions->is_busy &&
            peers->protocols[id].functions->is_busy(peers->protocols[id].state))
            return false;
    return true;
}
