#include "peer/census.h"

#include <string.h>

/* A rank is stalled once nothing of its own has moved for this long. */
#define STALL (50 * ONWARD_MILLISECOND)

_Static_assert(sizeof(struct ow_census) <= ONWARD_BTL_FRAGMENT_MIN, "any transport carries it");

static size_t size_of(const struct ow_census *census)
{
    return offsetof(struct ow_census, ranks) + census->count * sizeof *census->ranks;
}

bool ow_census_has(const struct ow_census *census, int rank)
{
    bool found = census->everyone;
    for (unsigned i = 0; i < census->count && !found; i++)
        found = census->ranks[i] == rank;
    return found;
}

void ow_census_add(struct ow_census *census, int rank)
{
    if (ow_census_has(census, rank))
        return;
    if (rank != ONWARD_ANY_SOURCE && census->count < OW_CENSUS_RANKS) {
        census->ranks[census->count++] = rank;
        return;
    }
    census->everyone = true;
    census->count = 1;
    census->visited = 0;
}

/* Fills in the ranks that this one waits for, and returns a number that grows while it gets on. */
static uint64_t look_at_waits(struct ow_peers *peers, struct ow_census *waits)
{
    uint64_t activity = peers->transfers_ended;
    ONWARD_LIST_EACH (node, &peers->met) {
        const struct ow_peer *peer = ow_met_peer(node);
        activity += peer->spent + peer->freed;
        if (peer->unfinished_sends || !onward_list_empty(&peer->open))
            ow_census_add(waits, peer->rank);
    }
    for (int id = 0; id < OW_PROTOCOLS; id++)
        if (peers->protocols[id].functions && peers->protocols[id].functions->awaits)
            activity += peers->protocols[id].functions->awaits(peers->protocols[id].state, waits);
    return activity;
}

static void add_own_waits(struct ow_peers *peers, struct ow_census *census)
{
    struct ow_census waits = {0};
    uint64_t activity = look_at_waits(peers, &waits);
    int64_t now = onward_now();
    if (activity != peers->activity || peers->quiet_since == 0)
        peers->quiet_since = now;
    peers->activity = activity;
    if (now - peers->quiet_since < STALL)
        census->some_busy = true;
    /* A rank with nothing pending waits for something that this layer cannot see. */
    if (waits.everyone || waits.count == 0)
        ow_census_add(census, ONWARD_ANY_SOURCE);
    for (unsigned i = 0; i < waits.count; i++)
        ow_census_add(census, waits.ranks[i]);
}

void ow_census_begin(struct ow_peers *peers, struct ow_census *census)
{
    *census = (struct ow_census){.began = onward_now(), .count = 1, .ranks = {peers->rank}};
    add_own_waits(peers, census);
}

/* The next living rank that has not had it, or the one that began it. */
static int next_rank(const struct ow_peers *peers, struct ow_census *census)
{
    uint32_t total = census->everyone ? (uint32_t)peers->size : census->count;
    while (++census->visited < total) {
        int rank = census->everyone ? (int)(((uint32_t)census->ranks[0] + census->visited) % total)
                                    : census->ranks[census->visited];
        if (rank != peers->rank && !ow_has_failed(peers, rank))
            return rank;
    }
    return census->ranks[0];
}

void ow_census_pass_on(struct ow_peers *peers, struct ow_census *census)
{
    int rank = next_rank(peers, census);
    if (rank == peers->rank)
        ow_on_verdict(peers, census);
    else
        ow_emit_aside(ow_peer(peers, rank), ow_header(OW_CENSUS, 0, 0), census, size_of(census));
}

static bool read_census(const struct ow_peers *peers, const void *payload, size_t length,
                        struct ow_census *census)
{
    memcpy(census, payload, OW_MIN(length, sizeof *census));
    bool sound = census->count > 0 && census->count <= OW_CENSUS_RANKS &&
                 length == size_of(census) && census->visited <= (uint32_t)peers->size;
    for (unsigned i = 0; sound && i < census->count; i++)
        sound = census->ranks[i] >= 0 && census->ranks[i] < peers->size;
    return sound;
}

bool ow_on_census(void *state, struct ow_peer *peer, struct onward_header header,
                  const void *payload, size_t length)
{
    struct ow_peers *peers = state;
    struct ow_census census = {0};
    (void)header;
    if (length == 0 || !read_census(peers, payload, length, &census))
        return ow_malformed(peer);
    if (census.ranks[0] == peers->rank) {
        ow_on_verdict(peers, &census);
    } else if (ow_program_is_present(peers->context)) {
        add_own_waits(peers, &census);
        ow_census_pass_on(peers, &census);
    }
    return true;
}
