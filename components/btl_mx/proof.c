/* A port can be up and lead nowhere, and providers then retry for ever. So each rank sends a probe
 * to a few peers at the start, when all are sure to be polling, and needs an answer from each. */
#include "engine.h"

#include <stdio.h>

/* More than this between two calls is this rank's own absence, and is not counted. */
#define LONGEST_GAP (100 * ONWARD_MILLISECOND)

static bool is_served(const struct engine *engine, int rank)
{
    return engine->links[rank] ? !engine->links[rank]->lost : link_is_due(engine, rank);
}

/* A connection to every peer would cost too much. Counting links on from its own rank, each rank
 * takes four in a row and a far one. Ranks of one host start at different places, which spreads the
 * load, and pairs each NIC of a host with others than its counterpart on the next. */
static void choose_peers(struct engine *engine)
{
    int size = engine->setup->size, count = 0, place = 0;
    for (int rank = 0; rank < size; rank++)
        count += is_served(engine, rank);
    struct proof *proof = &engine->proof;
    for (int step = 1; step < size && place < count; step++) {
        int rank = (engine->setup->rank + step) % size;
        if (!is_served(engine, rank))
            continue;
        int offset = (place++ + count - engine->local_rank % count) % count;
        struct link *link =
            offset < PROOF_PEERS - 1 || offset == count / 2 ? link_of(engine, rank) : NULL;
        if (link)
            proof->links[proof->count++] = link;
    }
}

/* Returns a peer that has yet to answer, or NULL. */
static const struct link *probe(struct proof *proof)
{
    const struct link *silent = NULL;
    for (int i = 0; i < proof->count; i++) {
        struct link *link = proof->links[i];
        if (!proof->probed[i] && !link->lost)
            proof->probed[i] = cells_signal(link, WIRE_PROBE);
        if (!link->acknowledged && !silent)
            silent = link;
    }
    return silent;
}

int proof_step(void *state)
{
    struct engine *engine = state;
    struct proof *proof = &engine->proof;
    int64_t now = onward_now(), gap = now - proof->last_call;
    proof->running = true;
    if (!proof->last_call)
        choose_peers(engine);
    else
        proof->waited += gap < LONGEST_GAP ? gap : LONGEST_GAP;
    proof->last_call = now;

    int status = cells_poll(engine, ONWARD_POLL_RECEIVE);
    const struct link *silent = probe(proof);
    proof->running = false;
    if (status < 0)
        return status;
    if (silent && !*proof->failure && proof->waited >= settings.proof_timeout)
        snprintf(proof->failure, sizeof proof->failure,
                 "rank %d: no answer within btl_mx_proof_timeout", silent->peer);
    if (*proof->failure)
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "rank %d, with %s on %s, cannot reach %s; set btl_mx_domain to a device "
                           "that does, or skip the fabric with --mca btl ^mx",
                           engine->setup->rank, engine->nic->name, engine->nic->device,
                           proof->failure);
    return silent ? ONWARD_AGAIN : ONWARD_OK;
}
