/* Wire-up. The ranks exchange what they offer, and so both ends of each pair rank the same
 * transports in the same order. Then they exchange addresses and refusals, and each pair that
 * either end refused moves down its list, until a round has no refusal. A transport that then
 * fails its proof (proof.c) is refused in the next round. */
#include "btl/routes.h"
#include "progress/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 64 };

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
                    ONWARD_OPERATION(onward_btl, close)),
};

struct offer {
    char name[NAME_SIZE];
    int32_t priority;
    uint32_t distances; /* a bit for each that it reaches */
};

/* Followed by `length` bytes. */
struct address {
    char name[NAME_SIZE];
    uint32_t length;
};

/* Followed by `count` ranks, and then by the text of a fatal error, if any. */
struct refusals {
    uint32_t count;
    uint16_t needs_proof; /* it has a route whose transport has prove() */
    uint16_t has_notice;
};

struct choice {
    uint8_t order[OW_TRANSPORTS_MAX], count, tried;
};

struct wireup {
    struct ow_routes *routes;
    const struct onward_boot *boot;
    struct offer offers[OW_TRANSPORTS_MAX];
    struct choice *choices;
    struct onward_blob *all;
    char *out; /* this rank's blob */
    char last_refusal[OW_ERROR_MAX / 2];
    /* Why this rank cannot use a fabric that it has. The lowest rank with a notice gives it. */
    char notice[OW_ERROR_MAX / 2];
    int notifier;     /* or -1 */
    bool needs_proof; /* by any rank's account */
};

static const char *name_of(const struct ow_transport *transport)
{
    return transport->candidate->component->name;
}

static enum onward_distance distance_to(const struct onward_btl_setup *setup, int peer)
{
    if (peer == setup->rank)
        return ONWARD_SAME_PROCESS;
    return setup->hosts[peer] == setup->hosts[setup->rank] ? ONWARD_SAME_HOST : ONWARD_OTHER_HOST;
}

static bool find_offer(struct onward_blob blob, const char *name, struct offer *offer)
{
    for (size_t at = 0; at + sizeof *offer <= blob.length; at += sizeof *offer) {
        memcpy(offer, (const char *)blob.data + at, sizeof *offer);
        if (strncmp(offer->name, name, NAME_SIZE) == 0)
            return true;
    }
    return false;
}

static void rank_transports(struct wireup *wireup, int peer)
{
    const struct ow_routes *routes = wireup->routes;
    struct choice *choice = &wireup->choices[peer];
    int64_t scores[OW_TRANSPORTS_MAX];
    for (size_t i = 0; i < routes->count; i++) {
        const struct offer *mine = &wireup->offers[i];
        struct offer theirs;
        bool shared = find_offer(wireup->all[peer], mine->name, &theirs);
        if (!shared ||
            !(mine->distances & theirs.distances & 1U << distance_to(&routes->setup, peer))) {
            if (routes->setup.verbose)
                onward_log("btl: not %s to rank %d: %s", mine->name, peer,
                           shared ? "it does not serve that distance" : "that rank lacks it");
            continue;
        }
        scores[i] = (int64_t)mine->priority + theirs.priority;
        size_t at = choice->count++;
        for (; at > 0; at--) {
            size_t other = choice->order[at - 1];
            if (scores[other] > scores[i] ||
                (scores[other] == scores[i] && strcmp(wireup->offers[other].name, mine->name) < 0))
                break;
            choice->order[at] = (uint8_t)other;
        }
        choice->order[at] = (uint8_t)i;
    }
}

static int exchange_offers(struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes;
    for (size_t i = 0; i < routes->count; i++) {
        const struct ow_transport *transport = &routes->transports[i];
        struct offer *offer = &wireup->offers[i];
        snprintf(offer->name, sizeof offer->name, "%s", name_of(transport));
        offer->priority = transport->candidate->priority;
        for (unsigned distance = 0; distance <= ONWARD_OTHER_HOST; distance++)
            if (transport->ops.reaches(distance, transport->candidate->named))
                offer->distances |= 1U << distance;
    }
    struct onward_blob mine = {wireup->offers, routes->count * sizeof *wireup->offers};
    int status = wireup->boot->exchange(mine, wireup->all);
    for (int peer = 0; status == ONWARD_OK && peer < routes->setup.size; peer++)
        rank_transports(wireup, peer);
    return status;
}

/* The transport to try for a peer that has no route yet; NULL if it has one, or none is left. */
static struct ow_transport *on_trial(const struct wireup *wireup, int peer)
{
    const struct choice *choice = &wireup->choices[peer];
    if (wireup->routes->to[peer].transport || choice->tried == choice->count)
        return NULL;
    return &wireup->routes->transports[choice->order[choice->tried]];
}

static void open_transport(struct ow_transport *transport)
{
    struct onward_btl_endpoint *endpoint = &transport->endpoint;
    int status =
        transport->ops.open(&transport->routes->setup, transport->candidate->named, endpoint);
    if (status == ONWARD_OK && (endpoint->max_payload < ONWARD_BTL_FRAGMENT_MIN ||
                                endpoint->address_length > ONWARD_BTL_ADDRESS_MAX)) {
        transport->ops.close(endpoint->state);
        status = onward_fail(ONWARD_ERR_STATE, "its max_payload or address_length is out of range");
    }
    transport->state = status == ONWARD_OK ? OW_OPEN : OW_FAILED;
    transport->absent = status == ONWARD_ERR_UNSUPPORTED;
    if (status != ONWARD_OK)
        transport->failure = strdup(onward_last_error());
}

static int exchange_addresses(struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes;
    for (int peer = 0; peer < routes->setup.size; peer++) {
        struct ow_transport *transport = on_trial(wireup, peer);
        if (transport && transport->state == OW_CLOSED)
            open_transport(transport);
    }
    size_t length = 0;
    for (size_t i = 0; i < routes->count; i++) {
        const struct ow_transport *transport = &routes->transports[i];
        if (transport->state != OW_OPEN)
            continue;
        struct address address = {.length = (uint32_t)transport->endpoint.address_length};
        memcpy(address.name, wireup->offers[i].name, NAME_SIZE);
        memcpy(wireup->out + length, &address, sizeof address);
        memcpy(wireup->out + length + sizeof address, transport->endpoint.address, address.length);
        length += sizeof address + address.length;
    }
    return wireup->boot->exchange((struct onward_blob){wireup->out, length}, wireup->all);
}

static bool find_address(struct onward_blob blob, const char *name, struct onward_blob *found)
{
    struct address address;
    for (size_t at = 0; at + sizeof address <= blob.length; at += address.length) {
        memcpy(&address, (const char *)blob.data + at, sizeof address);
        at += sizeof address;
        if (address.length <= blob.length - at && strncmp(address.name, name, NAME_SIZE) == 0) {
            *found = (struct onward_blob){(const char *)blob.data + at, address.length};
            return true;
        }
    }
    return false;
}

/* Returns false if this end refuses. When it is the other end that lacks it, that end refuses. */
static bool try_route(struct wireup *wireup, struct ow_transport *transport, int peer)
{
    struct onward_blob address;
    void *link = NULL;
    const char *failure = NULL;
    if (transport->state != OW_OPEN)
        failure = transport->failure ? transport->failure : "out of memory";
    else if (!find_address(wireup->all[peer], name_of(transport), &address))
        return true;
    else if (transport->ops.connect(transport->endpoint.state, peer, address, &link) != ONWARD_OK)
        failure = onward_last_error();
    if (failure) {
        snprintf(wireup->last_refusal, sizeof wireup->last_refusal, "%s: %.900s",
                 name_of(transport), failure);
        if (transport->ops.prove && !transport->absent && !*wireup->notice)
            memcpy(wireup->notice, wireup->last_refusal, sizeof wireup->notice);
        if (wireup->routes->setup.verbose)
            onward_log("btl: not %s to rank %d: %s", name_of(transport), peer, failure);
        return false;
    }
    wireup->routes->to[peer] =
        (struct ow_route){transport->ops.send, link,
                          OW_MIN(transport->endpoint.max_payload, OW_FRAGMENT_MAX), transport};
    return true;
}

static size_t describe_dead_end(const struct wireup *wireup, int peer, const char *refusal,
                                char *text)
{
    static const char *const places[] = {"itself", "on the same host", "on another host"};
    const struct ow_routes *routes = wireup->routes;
    char names[OW_TRANSPORTS_MAX * (NAME_SIZE + 1)] = "", *end = names;
    for (size_t i = 0; i < routes->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), wireup->offers[i].name);
    snprintf(
        text, OW_ERROR_MAX,
        "no route from rank %d to rank %d (%s) with btl=%.200s: %s. Allow a transport that "
        "reaches it, as with --mca btl self,sm,tcp; --mca btl_base_verbose 1 shows each choice",
        routes->setup.rank, peer, places[distance_to(&routes->setup, peer)], names, refusal);
    return strlen(text);
}

static size_t describe_named_failure(const struct wireup *wireup,
                                     const struct ow_transport *transport, char *text)
{
    snprintf(text, OW_ERROR_MAX,
             "the btl parameter asks for %s, which rank %d cannot open: %s. Mend that, or take it "
             "off the list",
             name_of(transport), wireup->routes->setup.rank,
             transport->failure ? transport->failure : "out of memory");
    return strlen(text);
}

static int exchange_refusals(struct wireup *wireup)
{
    struct refusals refusals = {0};
    char fatal[OW_ERROR_MAX];
    size_t fatal_length = 0;
    for (int32_t peer = 0; peer < wireup->routes->setup.size && !fatal_length; peer++) {
        const struct choice *choice = &wireup->choices[peer];
        struct ow_transport *transport = on_trial(wireup, peer);
        if (choice->count == 0)
            fatal_length = describe_dead_end(wireup, peer,
                                             "no transport that both have reaches that far", fatal);
        if (!transport || try_route(wireup, transport, peer))
            continue;
        if (transport->state != OW_OPEN && transport->candidate->named)
            fatal_length = describe_named_failure(wireup, transport, fatal);
        else if (choice->tried + 1 == choice->count)
            fatal_length = describe_dead_end(wireup, peer, wireup->last_refusal, fatal);
        memcpy(wireup->out + sizeof refusals + refusals.count++ * sizeof peer, &peer, sizeof peer);
    }
    for (int peer = 0; peer < wireup->routes->setup.size; peer++) {
        const struct ow_transport *transport = wireup->routes->to[peer].transport;
        refusals.needs_proof |= transport && transport->ops.prove;
    }
    refusals.has_notice = *wireup->notice != '\0';
    size_t length = sizeof refusals + refusals.count * sizeof(int32_t);
    memcpy(wireup->out, &refusals, sizeof refusals);
    memcpy(wireup->out + length, fatal, fatal_length);
    return wireup->boot->exchange((struct onward_blob){wireup->out, length + fatal_length},
                                  wireup->all);
}

/* Whether a blob of refusals names `rank`. */
static bool refuses(struct onward_blob blob, int32_t rank)
{
    for (size_t at = sizeof(struct refusals); at + sizeof rank <= blob.length; at += sizeof rank)
        if (memcmp((const char *)blob.data + at, &rank, sizeof rank) == 0)
            return true;
    return false;
}

/* Returns ONWARD_AGAIN if any pair in the job needs another round. */
static int apply_refusals(struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes;
    int rank = routes->setup.rank, status = ONWARD_OK;
    wireup->notifier = -1;
    wireup->needs_proof = false;
    for (int peer = 0; peer < routes->setup.size; peer++) {
        struct onward_blob blob = wireup->all[peer];
        struct refusals refusals = {0};
        memcpy(&refusals, blob.data, OW_MIN(blob.length, sizeof refusals));
        size_t end = sizeof refusals + refusals.count * sizeof(int32_t);
        if (end < blob.length)
            return onward_fail(ONWARD_ERR_UNREACHABLE, "%.*s",
                               (int)OW_MIN(blob.length - end, OW_ERROR_MAX),
                               (const char *)blob.data + end);
        if (refusals.count > 0)
            status = ONWARD_AGAIN;
        wireup->needs_proof |= refusals.needs_proof;
        if (refusals.has_notice && wireup->notifier < 0)
            wireup->notifier = peer;
    }
    for (int peer = 0; status == ONWARD_AGAIN && peer < routes->setup.size; peer++) {
        struct ow_route *route = &routes->to[peer];
        if (route->transport && !refuses(wireup->all[peer], rank))
            continue;
        if (route->transport && route->transport->ops.disconnect)
            route->transport->ops.disconnect(route->link);
        *route = (struct ow_route){0};
        struct ow_transport *transport = on_trial(wireup, peer);
        if (transport && routes->setup.verbose && refuses(wireup->all[peer], rank))
            onward_log("btl: not %s to rank %d: that rank cannot use it", name_of(transport), peer);
        if (transport)
            wireup->choices[peer].tried++;
    }
    return status;
}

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

static int start_polling(struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes;
    bool used[OW_TRANSPORTS_MAX] = {false}, shared[OW_TRANSPORTS_MAX] = {false};
    for (int peer = 0; peer < routes->setup.size; peer++) {
        const struct choice *choice = &wireup->choices[peer];
        if (!routes->to[peer].transport)
            return onward_fail(ONWARD_ERR_PROTOCOL, "rank %d agreed on no transport", peer);
        used[choice->order[choice->tried]] = true;
        shared[choice->order[choice->tried]] |= peer != routes->setup.rank;
        if (!routes->setup.verbose)
            continue;
        onward_log("btl: using %s to rank %d", name_of(routes->to[peer].transport), peer);
        for (size_t i = choice->tried + 1U; i < choice->count; i++)
            onward_log("btl: not %s to rank %d: its priority is lower",
                       wireup->offers[choice->order[i]].name, peer);
    }
    struct ow_routes *first = routes->first ? routes->first : routes;
    if (wireup->notifier == routes->setup.rank && !first->notice_given)
        onward_log("using a slower transport in place of %s", wireup->notice);
    first->notice_given |= wireup->notifier >= 0;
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

/* A proof that fails takes seconds, so a job waits for that only once. */
static void learn_from_first(struct ow_routes *routes)
{
    const struct ow_routes *first = routes->first;
    routes->setup.cautious = first->setup.cautious;
    for (size_t i = 0; i < first->count; i++) {
        const struct ow_transport *earlier = &first->transports[i];
        if (earlier->disproved) {
            routes->transports[i].state = OW_FAILED;
            routes->transports[i].failure = earlier->failure ? strdup(earlier->failure) : NULL;
        }
    }
}

static int agree(struct wireup *wireup)
{
    if (wireup->routes->first)
        learn_from_first(wireup->routes);
    int status = exchange_offers(wireup);
    while (status == ONWARD_OK) {
        status = exchange_addresses(wireup);
        if (status == ONWARD_OK)
            status = exchange_refusals(wireup);
        if (status == ONWARD_OK)
            status = apply_refusals(wireup);
        if (status == ONWARD_OK && wireup->needs_proof)
            status = ow_routes_prove(wireup->routes, wireup->boot, wireup->all);
        if (status == ONWARD_OK)
            return start_polling(wireup);
        if (status == ONWARD_AGAIN)
            status = ONWARD_OK;
    }
    return status;
}

int ow_routes_open(struct ow_routes *routes, onward_framework *btl, const struct onward_boot *boot)
{
    size_t size = (size_t)routes->setup.size, count = 0;
    while (onward_framework_candidate(btl, count))
        count++;
    if (count == 0 || count > OW_TRANSPORTS_MAX)
        return onward_fail(
            ONWARD_ERR_PARAM,
            "%zu transports are loaded, and the limit is %d: choose some with --mca btl", count,
            OW_TRANSPORTS_MAX);
    routes->setup.verbose = onward_framework_verbosity(btl) > 0;
    routes->to = calloc(size, sizeof *routes->to);
    routes->transports = calloc(count, sizeof *routes->transports);
    struct wireup wireup = {
        .routes = routes,
        .boot = boot,
        .choices = calloc(size, sizeof *wireup.choices),
        .all = calloc(size, sizeof *wireup.all),
        .out = malloc(count * (sizeof(struct address) + ONWARD_BTL_ADDRESS_MAX) +
                      sizeof(struct refusals) + size * sizeof(int32_t) + OW_ERROR_MAX),
    };
    int status;
    if (routes->to && routes->transports && wireup.choices && wireup.all && wireup.out) {
        for (routes->count = 0; routes->count < count; routes->count++) {
            struct ow_transport *transport = &routes->transports[routes->count];
            transport->routes = routes;
            transport->candidate = onward_framework_candidate(btl, routes->count);
            const struct onward_btl *ops = transport->candidate->component->ops;
            memcpy(&transport->ops, ops, OW_MIN(ops->size, sizeof *ops));
        }
        status = agree(&wireup);
    } else {
        status = onward_fail(ONWARD_ERR_MEMORY, "cannot choose routes: out of memory");
    }
    free(wireup.out);
    free(wireup.all);
    free(wireup.choices);
    return status;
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
    free(routes->to);
}
