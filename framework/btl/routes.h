/* One context's transports, and the route to each peer. */
#ifndef OW_ROUTES_H
#define OW_ROUTES_H

#include "boot/store.h"

#include <onward/btl.h>

enum { OW_TRANSPORTS_MAX = 16, OW_FRAGMENT_MAX = 1 << 20 };

struct ow_transport {
    struct onward_btl ops;
    struct ow_routes *routes;
    const struct onward_candidate *candidate;
    uint64_t id; /* a hash of its name, by which ranks speak of it */
    enum { OW_CLOSED, OW_OPEN, OW_FAILED } state;
    char *failure;
    bool disproved; /* it failed its proof, which later contexts do not repeat */
    bool absent;    /* it failed for lack of its network, which is worth no notice */
    onward_callback *poller;
    struct onward_btl_endpoint endpoint;
};

struct ow_route {
    /* NULL if the peer was lost before it was connected. */
    int (*send)(void *link, struct onward_header header, const void *payload, size_t length,
                unsigned flags);
    void *link;
    size_t max_payload;
    struct ow_transport *transport;
};

struct ow_routes {
    struct ow_route *to; /* by rank, and sparse: all zero until the peer is connected */
    /* If it is set, it serves all other hosts, and connects their ranks on first use. */
    struct ow_transport *on_demand;
    struct ow_round addresses; /* kept for that */
    bool closed;
    struct ow_routes *first; /* those of context 0; NULL in them */
    bool notice_given;       /* in the first: some rank has told the user of a fallback */
    struct onward_btl_setup setup;
    size_t count;
    struct ow_transport *transports;
};

static inline const char *ow_transport_name(const struct ow_transport *transport)
{
    return transport->candidate->component->name;
}

static inline enum onward_distance ow_distance_to(const struct ow_routes *routes, int rank)
{
    const struct onward_btl_setup *setup = &routes->setup;
    if (rank == setup->rank)
        return ONWARD_SAME_PROCESS;
    return setup->hosts[rank] == setup->hosts[setup->rank] ? ONWARD_SAME_HOST : ONWARD_OTHER_HOST;
}

/* routes.c */

/* Settles every peer's transport. Collective; the caller has filled in `setup` and `first`. After
 * an error too, the routes need closing and freeing. */
int ow_routes_open(struct ow_routes *routes, onward_framework *btl, struct ow_store *store);
void ow_routes_close(struct ow_routes *routes);
void ow_routes_free(struct ow_routes *routes);

/* The transport of any rank of the job, connected or not. It needs no lock. */
static inline struct ow_transport *ow_transport_to(const struct ow_routes *routes, int rank)
{
    bool later = routes->on_demand && ow_distance_to(routes, rank) == ONWARD_OTHER_HOST;
    return later ? routes->on_demand : routes->to[rank].transport;
}

/* The route as it stands, which has no send() unless the peer is connected. */
struct ow_route ow_route_to(const struct ow_routes *routes, int rank);
/* Connects a peer unless that is done, which may take a round trip to the launcher. */
int ow_route_connect(struct ow_routes *routes, int rank);
/* The peer is lost, connected or not. False until its transport has let go of its buffers. */
bool ow_route_disconnect(struct ow_routes *routes, int rank);

/* For wire-up. Collective: publishes the addresses of the open transports. */
int ow_routes_publish(struct ow_routes *routes, struct ow_store *store);
/* Makes a route from the peer's blob of those. ONWARD_AGAIN if it has none for that transport. */
int ow_route_make(struct ow_transport *transport, int rank, struct onward_blob addresses);

/* wireup.c. Collective: opens transports, and sets `to` and `on_demand`. */
int ow_wire_up(struct ow_routes *routes, struct ow_store *store);

/* proof.c. Collective: has every open transport prove itself, if it can. ONWARD_AGAIN if one
 * failed: every rank has then closed it, and its peers have no route. */
int ow_routes_prove(struct ow_routes *routes, struct ow_store *store);

#endif
