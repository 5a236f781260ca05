/* Wire-up. The ranks publish what they offer, and so both ends of a pair rank the same transports
 * in the same order. Then they publish addresses and refusals, and each pair that either end
 * refused moves down its list, until a round has no refusal. A transport that then fails its proof
 * (proof.c) is refused in the next round.
 *
 * In a large job, only ranks of one host negotiate so. For the other hosts, each rank opens its
 * best transport and votes with that one's fingerprint. If all agree, no pair could refuse, and
 * connections wait for their first use. If not, every pair negotiates after all. */
#include "btl/routes.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct offer {
    uint64_t id;
    int32_t priority;
    uint32_t distances; /* a bit for each that it reaches */
};

/* The flags of a vote. After it come the text of a fatal error, or else the ranks refused. */
enum { FATAL, REFUSES, NEEDS_PROOF, HAS_NOTICE };

struct choice {
    uint8_t order[OW_TRANSPORTS_MAX], count, tried;
};

struct wireup {
    struct ow_routes *routes;
    struct ow_store *store;
    struct offer offers[OW_TRANSPORTS_MAX];
    struct ow_round offered, voted;
    struct choice *choices; /* by rank, and sparse */

    /* While `remote_rank` is not -1, it stands for all ranks of other hosts. */
    int remote_rank;
    struct choice remote_choice;
    struct ow_transport *remote; /* this rank's best for them; NULL if none is left */

    struct ow_vote vote;
    struct ow_tally tally;
    char *ballot; /* room for the vote, and what comes after it */
    char fatal[OW_ERROR_MAX], last_refusal[OW_ERROR_MAX / 2];
    /* Why this rank cannot use a fabric that it has. The lowest rank with a notice gives it. */
    char notice[OW_ERROR_MAX / 2];
};

static bool negotiates_with(const struct wireup *wireup, int peer)
{
    return wireup->remote_rank < 0 || ow_distance_to(wireup->routes, peer) != ONWARD_OTHER_HOST;
}

/* Offers */

static struct onward_blob own_offers(const struct wireup *wireup)
{
    return (struct onward_blob){wireup->offers, wireup->routes->count * sizeof *wireup->offers};
}

static bool find_offer(struct onward_blob blob, uint64_t id, struct offer *offer)
{
    for (size_t at = 0; at + sizeof *offer <= blob.length; at += sizeof *offer) {
        memcpy(offer, (const char *)blob.data + at, sizeof *offer);
        if (offer->id == id)
            return true;
    }
    return false;
}

static struct choice rank_transports(const struct wireup *wireup, int peer,
                                     struct onward_blob offers)
{
    const struct ow_routes *routes = wireup->routes;
    struct choice choice = {0};
    int64_t scores[OW_TRANSPORTS_MAX];
    for (size_t i = 0; i < routes->count; i++) {
        const char *name = ow_transport_name(&routes->transports[i]);
        const struct offer *mine = &wireup->offers[i];
        struct offer theirs;
        bool shared = find_offer(offers, mine->id, &theirs);
        if (!shared || !(mine->distances & theirs.distances & 1U << ow_distance_to(routes, peer))) {
            if (routes->setup.verbose)
                onward_log("btl: not %s to rank %d: %s", name, peer,
                           shared ? "it does not serve that distance" : "that rank lacks it");
            continue;
        }
        scores[i] = (int64_t)mine->priority + theirs.priority;
        size_t at = choice.count++;
        for (; at > 0; at--) {
            size_t other = choice.order[at - 1];
            if (scores[other] > scores[i] ||
                (scores[other] == scores[i] &&
                 strcmp(ow_transport_name(&routes->transports[other]), name) < 0))
                break;
            choice.order[at] = (uint8_t)other;
        }
        choice.order[at] = (uint8_t)i;
    }
    return choice;
}

/* Of the peers that this rank negotiates with, and has not yet read. */
static int read_offers(struct wireup *wireup)
{
    for (int peer = 0; peer < wireup->routes->setup.size; peer++) {
        if (!negotiates_with(wireup, peer) || wireup->choices[peer].count > 0)
            continue;
        struct onward_blob offers;
        int status = ow_round_fetch(&wireup->offered, peer, &offers);
        if (status != ONWARD_OK)
            return status;
        wireup->choices[peer] = rank_transports(wireup, peer, offers);
    }
    return ONWARD_OK;
}

static int exchange_offers(struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes;
    for (size_t i = 0; i < routes->count; i++) {
        const struct ow_transport *transport = &routes->transports[i];
        struct offer *offer = &wireup->offers[i];
        *offer = (struct offer){transport->id, transport->candidate->priority};
        for (unsigned distance = 0; distance <= ONWARD_OTHER_HOST; distance++)
            if (transport->ops.reaches(distance, transport->candidate->named))
                offer->distances |= 1U << distance;
    }
    for (int peer = routes->setup.size; wireup->store->large && peer-- > 0;)
        if (ow_distance_to(routes, peer) == ONWARD_OTHER_HOST)
            wireup->remote_rank = peer;
    if (wireup->remote_rank >= 0)
        wireup->remote_choice = rank_transports(wireup, wireup->remote_rank, own_offers(wireup));
    int status = ow_round_publish(wireup->store, own_offers(wireup), &wireup->offered);
    return status == ONWARD_OK ? read_offers(wireup) : status;
}

/* Refusals and errors */

static const char *failure_of(const struct ow_transport *transport)
{
    return transport->failure ? transport->failure : "out of memory";
}

static void describe_dead_end(struct wireup *wireup, int peer, const struct choice *choice)
{
    static const char *const places[] = {"itself", "on the same host", "on another host"};
    const struct ow_routes *routes = wireup->routes;
    char names[200] = "";
    for (size_t i = 0, at = 0; i < routes->count; i++, at = strlen(names))
        snprintf(names + at, sizeof names - at, "%s%s", i ? "," : "",
                 ow_transport_name(&routes->transports[i]));
    snprintf(
        wireup->fatal, sizeof wireup->fatal,
        "no route from rank %d to rank %d (%s) with btl=%s: %s. Allow a transport that "
        "reaches it, as with --mca btl self,sm,tcp; --mca btl_base_verbose 1 shows each choice",
        routes->setup.rank, peer, places[ow_distance_to(routes, peer)], names,
        choice->count ? wireup->last_refusal : "no transport that both have reaches that far");
}

/* This rank cannot use the transport that `choice` is trying. */
static void refuse(struct wireup *wireup, int peer, const struct choice *choice, const char *why)
{
    const struct ow_routes *routes = wireup->routes;
    const struct ow_transport *transport = &routes->transports[choice->order[choice->tried]];
    const char *name = ow_transport_name(transport);
    snprintf(wireup->last_refusal, sizeof wireup->last_refusal, "%s: %.900s", name, why);
    if (transport->ops.prove && !transport->absent && !*wireup->notice)
        memcpy(wireup->notice, wireup->last_refusal, sizeof wireup->notice);
    if (routes->setup.verbose)
        onward_log("btl: not %s to rank %d: %s", name, peer, why);
    if (transport->state != OW_OPEN && transport->candidate->named)
        snprintf(wireup->fatal, sizeof wireup->fatal,
                 "the btl parameter asks for %s, which rank %d cannot open: %s. Mend that, or take "
                 "it off the list",
                 name, routes->setup.rank, failure_of(transport));
    else if (choice->tried + 1 == choice->count)
        describe_dead_end(wireup, peer, choice);
}

/* Addresses */

/* The transport to try for a peer that has no route yet; NULL if it has one, or none is left. */
static struct ow_transport *on_trial(const struct wireup *wireup, int peer)
{
    const struct choice *choice = &wireup->choices[peer];
    if (!negotiates_with(wireup, peer) || wireup->routes->to[peer].transport ||
        choice->tried == choice->count)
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

static struct ow_transport *open_for_other_hosts(struct wireup *wireup)
{
    struct choice *choice = &wireup->remote_choice;
    if (choice->count == 0)
        describe_dead_end(wireup, wireup->remote_rank, choice);
    for (; !*wireup->fatal; choice->tried++) {
        struct ow_transport *transport = &wireup->routes->transports[choice->order[choice->tried]];
        if (transport->state == OW_CLOSED)
            open_transport(transport);
        if (transport->state == OW_OPEN)
            return transport;
        refuse(wireup, wireup->remote_rank, choice, failure_of(transport));
    }
    return NULL;
}

static int exchange_addresses(struct wireup *wireup)
{
    for (int peer = 0; peer < wireup->routes->setup.size; peer++) {
        struct ow_transport *transport = on_trial(wireup, peer);
        if (transport && transport->state == OW_CLOSED)
            open_transport(transport);
    }
    wireup->remote = wireup->remote_rank < 0 ? NULL : open_for_other_hosts(wireup);
    return ow_routes_publish(wireup->routes, wireup->store);
}

/* Votes */

/* When it is the other end that lacks the transport, that end refuses. */
static int try_route(struct wireup *wireup, int peer, bool *refused)
{
    const struct choice *choice = &wireup->choices[peer];
    struct ow_transport *transport = on_trial(wireup, peer);
    struct onward_blob addresses;
    if (choice->count == 0)
        describe_dead_end(wireup, peer, choice);
    int status = transport ? ow_round_fetch(&wireup->routes->addresses, peer, &addresses) : 0;
    if (!transport || status != ONWARD_OK)
        return status;
    bool open = transport->state == OW_OPEN;
    *refused = !open || ow_route_make(transport, peer, addresses) == ONWARD_ERR_UNREACHABLE;
    if (*refused)
        refuse(wireup, peer, choice, open ? onward_last_error() : failure_of(transport));
    return ONWARD_OK;
}

/* 0 unless the transport can connect on demand. */
static uint64_t fingerprint_of(const struct ow_transport *transport)
{
    char text[ONWARD_BTL_FINGERPRINT_MAX] = "";
    if (!transport || !transport->ops.fingerprint ||
        !transport->ops.fingerprint(transport->endpoint.state, text))
        return 0;
    return ow_hash_text(transport->id, text) | 1;
}

static bool has_proof(const struct ow_transport *transport)
{
    return transport && transport->ops.prove;
}

static int exchange_votes(struct wireup *wireup)
{
    struct ow_vote *vote = &wireup->vote;
    *vote = (struct ow_vote){fingerprint_of(wireup->remote),
                             {[NEEDS_PROOF] = has_proof(wireup->remote)}};
    char *remark = wireup->ballot + sizeof *vote, *end = remark;
    for (int32_t peer = 0; peer < wireup->routes->setup.size && !*wireup->fatal; peer++) {
        if (!negotiates_with(wireup, peer))
            continue;
        bool refused = false;
        int status = try_route(wireup, peer, &refused);
        if (status != ONWARD_OK)
            return status;
        if (refused)
            end = mempcpy(end, &peer, sizeof peer);
        vote->flags[NEEDS_PROOF] |= has_proof(wireup->routes->to[peer].transport);
    }
    vote->flags[REFUSES] = end > remark;
    vote->flags[HAS_NOTICE] = *wireup->notice != '\0';
    vote->flags[FATAL] = *wireup->fatal != '\0';
    if (*wireup->fatal)
        end = stpcpy(remark, wireup->fatal);
    memcpy(wireup->ballot, vote, sizeof *vote);
    struct onward_blob mine = {wireup->ballot, (size_t)(end - wireup->ballot)};
    return ow_round_vote(wireup->store, mine, &wireup->voted, &wireup->tally);
}

static bool lists(struct onward_blob ranks, int32_t rank)
{
    for (size_t at = 0; at + sizeof rank <= ranks.length; at += sizeof rank)
        if (memcmp((const char *)ranks.data + at, &rank, sizeof rank) == 0)
            return true;
    return false;
}

/* Each pair that has not agreed moves down its list. */
static int apply_refusals(struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes;
    for (int peer = 0; peer < routes->setup.size; peer++) {
        if (!negotiates_with(wireup, peer))
            continue;
        struct onward_blob ranks;
        int status = ow_round_fetch_remark(&wireup->voted, peer, &ranks);
        if (status != ONWARD_OK)
            return status;
        bool refused = lists(ranks, routes->setup.rank);
        struct ow_route *route = &routes->to[peer];
        if (refused && route->transport && route->transport->ops.disconnect)
            route->transport->ops.disconnect(route->link);
        if (refused)
            *route = (struct ow_route){0};
        struct ow_transport *transport = on_trial(wireup, peer);
        if (transport && refused && routes->setup.verbose)
            onward_log("btl: not %s to rank %d: that rank cannot use it",
                       ow_transport_name(transport), peer);
        if (transport)
            wireup->choices[peer].tried++;
    }
    return ONWARD_OK;
}

static int fail_in_words_of(struct wireup *wireup, int rank)
{
    struct onward_blob text;
    int status = ow_round_fetch_remark(&wireup->voted, rank, &text);
    if (status != ONWARD_OK)
        return status;
    return onward_fail(ONWARD_ERR_UNREACHABLE, "%.*s", (int)OW_MIN(text.length, OW_ERROR_MAX),
                       (const char *)text.data);
}

static int negotiate_with_all(struct wireup *wireup)
{
    if (wireup->routes->setup.verbose)
        onward_log("btl: connecting to every rank now: %s",
                   wireup->tally.unanimous ? "the transport between hosts cannot wait for first use"
                                           : "the ranks differ in their networks");
    wireup->remote_rank = -1;
    wireup->routes->on_demand = NULL;
    return read_offers(wireup);
}

static int connect_now(void *routes, int peer)
{
    return ow_route_connect(routes, peer);
}

/* Returns ONWARD_AGAIN if any pair in the job needs another round. */
static int apply_votes(struct wireup *wireup)
{
    const struct ow_tally *tally = &wireup->tally;
    if (tally->first[FATAL] >= 0)
        return fail_in_words_of(wireup, tally->first[FATAL]);
    bool refusals = tally->first[REFUSES] >= 0,
         discord = wireup->remote_rank >= 0 && !(tally->unanimous && wireup->vote.value);
    int status = refusals ? apply_refusals(wireup) : ONWARD_OK;
    if (status == ONWARD_OK && discord)
        status = negotiate_with_all(wireup);
    if (status != ONWARD_OK || refusals || discord)
        return status == ONWARD_OK ? ONWARD_AGAIN : status;
    struct ow_transport *remote = wireup->routes->on_demand = wireup->remote;
    if (remote)
        remote->ops.connect_later(remote->endpoint.state, connect_now, wireup->routes);
    return ONWARD_OK;
}

/* Start and end */

static void explain_choice(const struct ow_routes *routes, const struct choice *choice, int peer)
{
    for (size_t i = choice->tried; i < choice->count; i++) {
        const char *name = ow_transport_name(&routes->transports[choice->order[i]]);
        if (i == choice->tried)
            onward_log("btl: using %s to rank %d", name, peer);
        else
            onward_log("btl: not %s to rank %d: its priority is lower", name, peer);
    }
}

static void tell_user(const struct wireup *wireup)
{
    struct ow_routes *routes = wireup->routes, *first = routes->first ? routes->first : routes;
    for (int peer = 0; routes->setup.verbose && peer < routes->setup.size; peer++)
        explain_choice(routes, &wireup->choices[peer], peer);
    if (routes->setup.verbose && routes->on_demand) {
        explain_choice(routes, &wireup->remote_choice, wireup->remote_rank);
        onward_log("btl: likewise to all ranks of other hosts, which are connected on first use");
    }
    int notifier = wireup->tally.first[HAS_NOTICE];
    if (notifier == routes->setup.rank && !first->notice_given)
        onward_log("using a slower transport in place of %s", wireup->notice);
    first->notice_given |= notifier >= 0;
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

static int try_to_agree(struct wireup *wireup)
{
    int status = exchange_addresses(wireup);
    if (status == ONWARD_OK)
        status = exchange_votes(wireup);
    if (status == ONWARD_OK)
        status = apply_votes(wireup);
    if (status == ONWARD_OK && wireup->tally.first[NEEDS_PROOF] >= 0)
        status = ow_routes_prove(wireup->routes, wireup->store);
    return status;
}

static int agree(struct wireup *wireup)
{
    if (wireup->routes->first)
        learn_from_first(wireup->routes);
    int status = exchange_offers(wireup);
    if (status != ONWARD_OK)
        return status;
    do
        status = try_to_agree(wireup);
    while (status == ONWARD_AGAIN);
    if (status == ONWARD_OK)
        tell_user(wireup);
    return status;
}

int ow_wire_up(struct ow_routes *routes, struct ow_store *store)
{
    size_t size = (size_t)routes->setup.size;
    struct wireup wireup = {
        .routes = routes,
        .store = store,
        .remote_rank = -1,
        .choices = ow_sparse_alloc(size * sizeof *wireup.choices),
        .ballot = malloc(sizeof(struct ow_vote) + size * sizeof(int32_t) + OW_ERROR_MAX),
    };
    int status = wireup.choices && wireup.ballot
                     ? agree(&wireup)
                     : onward_fail(ONWARD_ERR_MEMORY, "cannot choose routes: out of memory");
    ow_round_free(&wireup.offered);
    ow_round_free(&wireup.voted);
    free(wireup.ballot);
    ow_sparse_free(wireup.choices, size * sizeof *wireup.choices);
    return status;
}
