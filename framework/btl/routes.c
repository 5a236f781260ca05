/* The life of a context's transports and routes. wireup.c chooses them. */
#include "btl/routes.h"
#include "progress/context.h"

#include <stdlib.h>
#include <string.h>

const struct onward_framework_spec onward_btl_framework = {
    .name = "btl",
    .help = "Transports, which move fragments between ranks",
    .ops_size = offsetof(struct onward_btl, poll) + sizeof(void *),
    .always = "self",
    ONWARD_REQUIRES(ONWARD_OPERATION(onward_btl, reaches), ONWARD_OPERATION(onward_btl, open),
                    ONWARD_OPERATION(onward_btl, connect), ONWARD_OPERATION(onward_btl, send),
                    ONWARD_OPERATION_WITH(onward_btl, bulk_send, bulk_receive),
                    ONWARD_OPERATION_WITH(onward_btl, bulk_receive, bulk_send),
                    ONWARD_OPERATION_WITH(onward_btl, disconnect, bulk_send),
                    ONWARD_OPERATION_WITH(onward_btl, connect_later, fingerprint),
                    ONWARD_OPERATION(onward_btl, close)),
};

/* Addresses and connections */

/* A rank's blob has one for each open transport, followed by `length` bytes. */
struct address {
    uint64_t id, length;
};

int ow_routes_publish(struct ow_routes *routes, struct ow_store *store)
{
    char blob[OW_TRANSPORTS_MAX * (sizeof(struct address) + ONWARD_BTL_ADDRESS_MAX)], *end = blob;
    for (size_t i = 0; i < routes->count; i++) {
        const struct ow_transport *transport = &routes->transports[i];
        if (transport->state != OW_OPEN)
            continue;
        struct address address = {transport->id, transport->endpoint.address_length};
        end = mempcpy(end, &address, sizeof address);
        end = mempcpy(end, transport->endpoint.address, address.length);
    }
    return ow_round_publish(store, (struct onward_blob){blob, (size_t)(end - blob)},
                            &routes->addresses);
}

static bool find_address(struct onward_blob blob, uint64_t id, struct onward_blob *found)
{
    struct address address;
    for (size_t at = 0; at + sizeof address <= blob.length; at += address.length) {
        memcpy(&address, (const char *)blob.data + at, sizeof address);
        at += sizeof address;
        if (address.length > blob.length - at)
            return false;
        *found = (struct onward_blob){(const char *)blob.data + at, address.length};
        if (address.id == id)
            return true;
    }
    return false;
}

static struct ow_route unconnected(struct ow_transport *transport)
{
    return (struct ow_route){.max_payload =
                                 OW_MIN(transport->endpoint.max_payload, OW_FRAGMENT_MAX),
                             .transport = transport};
}

int ow_route_make(struct ow_transport *transport, int rank, struct onward_blob addresses)
{
    struct onward_blob address;
    struct ow_route route = unconnected(transport);
    if (!find_address(addresses, transport->id, &address))
        return ONWARD_AGAIN;
    if (transport->ops.connect(transport->endpoint.state, rank, address, &route.link) != ONWARD_OK)
        return ONWARD_ERR_UNREACHABLE;
    route.send = transport->ops.send;
    transport->routes->to[rank] = route;
    return ONWARD_OK;
}

struct ow_route ow_route_to(const struct ow_routes *routes, int rank)
{
    return routes->to[rank].transport ? routes->to[rank] : unconnected(routes->on_demand);
}

int ow_route_connect(struct ow_routes *routes, int rank)
{
    if (routes->to[rank].send)
        return ONWARD_OK;
    if (routes->to[rank].transport)
        return onward_fail(ONWARD_ERR_PEER_LOST, "rank %d is lost", rank);
    struct onward_blob addresses;
    int status = ow_round_fetch(&routes->addresses, rank, &addresses);
    if (status == ONWARD_OK)
        status = ow_route_make(routes->on_demand, rank, addresses);
    if (status == ONWARD_AGAIN)
        status = onward_fail(ONWARD_ERR_PROTOCOL, "it published no address");
    if (status != ONWARD_OK)
        return onward_fail(status, "cannot connect to rank %d over %s: %s", rank,
                           ow_transport_name(routes->on_demand), onward_last_error());
    return ONWARD_OK;
}

bool ow_route_disconnect(struct ow_routes *routes, int rank)
{
    struct ow_route route = routes->to[rank] = ow_route_to(routes, rank);
    if (!route.send || !route.transport->ops.disconnect)
        return true;
    if (route.transport->ops.let_go && route.transport->ops.let_go(route.link) == ONWARD_AGAIN)
        return false;
    route.transport->ops.disconnect(route.link);
    return true;
}

/* Polling */

static int poll_transport(onward_callback *self, void *argument)
{
    struct ow_transport *transport = argument;
    (void)self;
    bool sending = ow_wait_is_for_send(transport->routes->setup.context);
    return transport->ops.poll(transport->endpoint.state,
                               sending ? ONWARD_POLL_SEND : ONWARD_POLL_RECEIVE);
}

static int poll_nothing(onward_callback *self, void *argument)
{
    (void)self;
    (void)argument;
    return 0;
}

static int arm_transport(void *argument)
{
    struct ow_transport *transport = argument;
    return transport->ops.arm(transport->endpoint.state);
}

static void close_transport(struct ow_transport *transport)
{
    onward_callback_remove(transport->poller);
    if (transport->state == OW_OPEN)
        transport->ops.close(transport->endpoint.state);
    transport->state = OW_CLOSED;
    transport->poller = NULL;
}

static int start_polling(struct ow_routes *routes)
{
    bool used[OW_TRANSPORTS_MAX] = {false}, shared[OW_TRANSPORTS_MAX] = {false};
    for (int rank = 0; rank < routes->setup.size; rank++) {
        const struct ow_transport *transport = ow_transport_to(routes, rank);
        if (!transport)
            return onward_fail(ONWARD_ERR_PROTOCOL, "rank %d agreed on no transport", rank);
        used[transport - routes->transports] = true;
        shared[transport - routes->transports] |= rank != routes->setup.rank;
    }
    int status = ONWARD_OK;
    for (size_t i = 0; i < routes->count && status == ONWARD_OK; i++) {
        struct ow_transport *transport = &routes->transports[i];
        struct onward_callback_spec spec = {.poll =
                                                transport->ops.poll ? poll_transport : poll_nothing,
                                            .arm = transport->ops.arm ? arm_transport : NULL,
                                            .argument = transport,
                                            .gate = transport->endpoint.gate,
                                            .passive = true};
        /* The peer layer polls one that serves only this rank, while it holds something. */
        if (!used[i])
            close_transport(transport);
        else if (shared[i] && (transport->ops.poll || transport->ops.arm))
            status = onward_callback_add(routes->setup.context, &spec, &transport->poller);
    }
    return status;
}

/* Start and end */

int ow_routes_open(struct ow_routes *routes, onward_framework *btl, struct ow_store *store)
{
    size_t count = 0;
    while (onward_framework_candidate(btl, count))
        count++;
    if (count == 0 || count > OW_TRANSPORTS_MAX)
        return onward_fail(
            ONWARD_ERR_PARAM,
            "%zu transports are loaded, and the limit is %d: choose some with --mca btl", count,
            OW_TRANSPORTS_MAX);
    routes->setup.verbose = onward_framework_verbosity(btl) > 0;
    routes->to = ow_sparse_alloc((size_t)routes->setup.size * sizeof *routes->to);
    routes->transports = calloc(count, sizeof *routes->transports);
    if (!routes->to || !routes->transports)
        return onward_fail(ONWARD_ERR_MEMORY, "cannot choose routes: out of memory");
    for (routes->count = 0; routes->count < count; routes->count++) {
        struct ow_transport *transport = &routes->transports[routes->count];
        transport->routes = routes;
        transport->candidate = onward_framework_candidate(btl, routes->count);
        transport->id = ow_hash_text(0, ow_transport_name(transport));
        const struct onward_btl *ops = transport->candidate->component->ops;
        memcpy(&transport->ops, ops, OW_MIN(ops->size, sizeof *ops));
    }
    int status = ow_wire_up(routes, store);
    if (!routes->on_demand)
        ow_round_free(&routes->addresses);
    return status == ONWARD_OK ? start_polling(routes) : status;
}

void ow_routes_close(struct ow_routes *routes)
{
    routes->closed = true;
    for (size_t i = 0; i < routes->count; i++)
        close_transport(&routes->transports[i]);
}

void ow_routes_free(struct ow_routes *routes)
{
    for (size_t i = 0; i < routes->count; i++)
        free(routes->transports[i].failure);
    free(routes->transports);
    ow_round_free(&routes->addresses);
    ow_sparse_free(routes->to, (size_t)routes->setup.size * sizeof *routes->to);
}
