/* One context's transports, and the route to each peer. */
#ifndef OW_ROUTES_H
#define OW_ROUTES_H

#include <onward/btl.h>

enum { OW_TRANSPORTS_MAX = 16, OW_FRAGMENT_MAX = 1 << 20 };

struct ow_transport {
    struct onward_btl ops;
    struct ow_routes *routes;
    const struct onward_candidate *candidate;
    enum { OW_CLOSED, OW_OPEN, OW_FAILED } state;
    char *failure;
    bool disproved; /* it failed its proof, which later contexts do not repeat */
    bool absent;    /* it failed for lack of its network, which is worth no notice */
    onward_callback *poller;
    struct onward_btl_endpoint endpoint;
};

struct ow_route {
    int (*send)(void *link, struct onward_header header, const void *payload, size_t length,
                unsigned flags);
    void *link;
    size_t max_payload;
    struct ow_transport *transport;
};

struct ow_routes {
    struct ow_route *to; /* by rank */
    bool closed;
    struct ow_routes *first; /* those of context 0; NULL in them */
    bool notice_given;       /* in the first: some rank has told the user of a fallback */
    struct onward_btl_setup setup;
    size_t count;
    struct ow_transport *transports;
};

/* Has every open transport prove itself, if it can. Collective, and `all` is room for an exchange.
 * ONWARD_AGAIN if one failed: every rank has then closed it, and its peers have no route. */
int ow_routes_prove(struct ow_routes *routes, const struct onward_boot *boot,
                    struct onward_blob *all);

/* Agrees with every peer on a transport. Collective; the caller has filled in `setup` and `first`.
 * After an error too, the routes need closing and freeing. */
int ow_routes_open(struct ow_routes *routes, onward_framework *btl, const struct onward_boot *boot);
void ow_routes_close(struct ow_routes *routes);
void ow_routes_free(struct ow_routes *routes);

#endif
