/* The beginning and end of a context's peers, and the table from fragment kind to handler. */
#include "peer/trace.h"

#include <onward/runtime.h>
#include <stdlib.h>

static struct ow_peers *peers_in(struct ow_attachment *attachment)
{
    return ONWARD_CONTAINER(attachment, struct ow_peers, attachment);
}

struct ow_peers *ow_peers_of(const onward_context *context)
{
    struct ow_attachment *attachment = ow_attachment_of(context, OW_ATTACH_PEERS);
    return attachment ? peers_in(attachment) : NULL;
}

void ow_meet_unconnected(struct ow_peers *peers, int rank)
{
    struct ow_peer *peer = &peers->of[rank];
    struct onward_list *lists[] = {&peer->queue,   &peer->streams,  &peer->open,
                                   &peer->starved, &peer->flushing, &peer->backlogged};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        onward_list_init(lists[i]);
    onward_list_append(&peers->met, &peer->met);
    peer->peers = peers;
    peer->rank = rank;
    if (peers->routes.closed) {
        peer->health = OW_FAILED_PEER;
        return;
    }
    peer->health = OW_ALIVE;
    peer->heard = true;
    peer->route = ow_route_to(&peers->routes, rank);
    peer->limit = peer->window = peers->budget.first_window;
    /* The first grant comes early, in case the peer was given a smaller budget. */
    peer->grant_at = OW_SMALLEST_WINDOW / 4;
    bool direct = !ow_is_self(peer) && !ow_is_traced(peers->context);
    peer->direct_below = direct ? (uint32_t)ow_eager_limit(peer) + 1 : 0;
    peer->whole_below = peer->direct_below;
    if (peer->route.transport->ops.pipeline)
        peer->whole_below = OW_MIN(peer->direct_below, ONWARD_BTL_PIPELINE_MIN);
}

static const struct ow_transport *transport_to(onward_context *context, int rank)
{
    const struct ow_peers *peers = ow_peers_of(context);
    return peers && rank >= 0 && rank < peers->size ? ow_transport_to(&peers->routes, rank) : NULL;
}

const char *onward_route_name(onward_context *context, int rank)
{
    const struct ow_transport *transport = transport_to(context, rank);
    return transport ? transport->candidate->component->name : NULL;
}

bool onward_route_shares_memory(onward_context *context, int rank)
{
    const struct ow_transport *transport = transport_to(context, rank);
    return transport && transport->ops.traits & ONWARD_BTL_SHARES_MEMORY;
}

void ow_meet(struct ow_peers *peers, int rank)
{
    int status = peers->routes.closed ? ONWARD_OK : ow_route_connect(&peers->routes, rank);
    ow_meet_unconnected(peers, rank);
    if (status != ONWARD_OK)
        ow_peer_lost(peers, rank, onward_last_error());
}

OW_INLINE bool dispatch(struct ow_peers *peers, struct ow_peer *peer, struct onward_header header,
                        const void *payload, size_t length)
{
    unsigned kind = header.words[0] & 0xff;
    if (OW_UNLIKELY(kind >= OW_KINDS))
        return ow_malformed(peer);
    return peers->handlers[kind].function(peers->handlers[kind].state, peer, header, payload,
                                          length);
}

/* From a new peer, from one that is no longer heard, from this rank, or on a traced context. */
static OW_NOINLINE bool deliver_rarely(struct ow_peers *peers, int rank,
                                       struct onward_header header, const void *payload,
                                       size_t length)
{
    struct ow_peer *peer = ow_peer(peers, rank);
    if (!peer->route.send) /* it was reported lost before these, its last words, connected it */
        peer->route = ow_route_to(&peers->routes, rank);
    peers->to_self -= ow_is_self(peer) && peers->to_self > 0;
    if (ow_is_traced(peers->context))
        ow_trace_arrival(peer, header);
    return !peer->heard || dispatch(peers, peer, header, payload, length);
}

bool ow_deliver(void *owner, int rank, struct onward_header header, const void *payload,
                size_t length)
{
    struct ow_peers *peers = owner;
    struct ow_peer *peer = &peers->of[rank];
    /* It is 0 for a peer that is unmet, failing, traced or this rank. */
    if (OW_UNLIKELY(!peer->direct_below))
        return deliver_rarely(peers, rank, header, payload, length);
    return dispatch(peers, peer, header, payload, length);
}

static bool on_unclaimed_kind(void *state, struct ow_peer *peer, struct onward_header header,
                              const void *payload, size_t length)
{
    (void)state, (void)header, (void)payload, (void)length;
    return ow_malformed(peer);
}

static void on_bulk_done(void *peers, struct onward_bulk *bulk)
{
    struct ow_bulk *own = ONWARD_CONTAINER(bulk, struct ow_bulk, bulk);
    (void)peers;
    own->done(own);
}

static void report(struct ow_attachment *attachment)
{
    struct ow_peers *peers = peers_in(attachment);
    for (int id = OW_PROTOCOLS; id-- > 0;)
        if (peers->protocols[id].functions && peers->protocols[id].functions->report)
            peers->protocols[id].functions->report(peers->protocols[id].state);
}

/* Continuations may run after this, and whatever they start fails at once. */
static void close_peers(struct ow_attachment *attachment)
{
    struct ow_peers *peers = peers_in(attachment);
    ONWARD_LIST_EACH (node, &peers->met) {
        ow_met_peer(node)->health = OW_FAILED_PEER;
        ow_met_peer(node)->direct_below = ow_met_peer(node)->whole_below = 0;
    }
    peers->wary = true;
    peers->failed_count = peers->size;
    peers->phase = OW_LEAVING;
    bool nested = ow_dispatch_begin(peers->context);
    ow_routes_close(&peers->routes);
    ow_dispatch_end(peers->context, nested);
    ONWARD_LIST_EACH (node, &peers->met)
        ow_drop_all(ow_met_peer(node), ONWARD_ERR_CANCELLED);
    for (int id = OW_PROTOCOLS; id-- > 0;)
        if (peers->protocols[id].functions && peers->protocols[id].functions->close)
            peers->protocols[id].functions->close(peers->protocols[id].state);
}

static size_t table_size(int ranks)
{
    return (size_t)ranks * sizeof(struct ow_peer);
}

static void destroy_peers(struct ow_attachment *attachment)
{
    struct ow_peers *peers = peers_in(attachment);
    for (int id = OW_PROTOCOLS; id-- > 0;)
        if (peers->protocols[id].functions && peers->protocols[id].functions->destroy)
            peers->protocols[id].functions->destroy(peers->protocols[id].state);
    ONWARD_LIST_EACH (node, &peers->met) {
        free(ow_met_peer(node)->why_failed);
        free(ow_met_peer(node)->sends);
        free(ow_met_peer(node)->arrivals);
    }
    ow_routes_free(&peers->routes);
    ow_pool_destroy(&peers->send_pool);
    free(peers->staging);
    ow_sparse_free(peers->of, table_size(peers->size));
    free(peers);
}

int ow_peers_create(const struct onward_btl_setup *setup, bool survive, struct ow_peers **made)
{
    struct ow_requests *requests = ow_requests_of(setup->context);
    struct ow_peers *peers = requests ? ow_alloc_lines(sizeof *peers) : NULL;
    if (!peers || !(peers->of = ow_sparse_alloc(table_size(setup->size)))) {
        free(peers);
        return onward_fail(ONWARD_ERR_MEMORY, "cannot set up messages: out of memory");
    }
    peers->context = setup->context;
    peers->finished = &requests->finished;
    peers->rank = setup->rank;
    peers->size = setup->size;
    peers->survive = survive;
    peers->wary = ow_is_traced(setup->context);
    struct onward_btl_setup *own = &peers->routes.setup;
    *own = *setup;
    own->owner = peers;
    own->deliver = ow_deliver;
    own->sent = ow_on_sent;
    own->bulk_done = on_bulk_done;
    own->lost = ow_peer_lost;
    onward_list_init(&peers->met);
    onward_list_init(&peers->backlogged);
    for (enum ow_kind kind = 0; kind < OW_KINDS; kind++)
        ow_handle(peers, kind, on_unclaimed_kind, NULL);
    ow_sends_init(peers);
    ow_receives_init(peers);
    peers->attachment =
        (struct ow_attachment){.report = report, .close = close_peers, .destroy = destroy_peers};
    ow_attach(peers->context, OW_ATTACH_PEERS, &peers->attachment);
    *made = peers;
    int status = ow_credit_init(peers);
    return status == ONWARD_OK ? ow_backlog_init(peers) : status;
}
