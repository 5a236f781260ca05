/* The budget for messages that come before their receives. Each sender has a window of it as
 * credit. A short message without credit is *starved*: only its RTS goes, and the data follows when
 * it is matched or credit returns. So a correct program always proceeds, in bounded memory.
 *
 * A program that relies on more buffering would hang, so a window can grow. While this rank holds a
 * sender's starved RTS and takes nothing from it, it takes a census of the ranks that it waits for:
 *
 *   the census                                    the sender's window
 *   comes home without that sender                stays: it is not what this rank is stuck for
 *   comes home with it, and all are stalled       doubles at once
 *   comes home with it, and some are busy         doubles after PATIENCE, which then doubles
 *   is lost at a late rank                        stays, unless this rank waits for the sender too:
 *                                                 then it gains its first size, as seldom */
#include "peer/census.h"
#include "peer/transfer.h"

#include <stdlib.h>

#define TICK (100 * ONWARD_MILLISECOND)
#define LONGEST_CENSUS_GAP (4 * ONWARD_SECOND)
#define PATIENCE (10 * ONWARD_SECOND)

static int64_t budget, budget_limit;

static const struct onward_param params[] = {
    {"budget", ONWARD_PARAM_SIZE, &budget, "16MiB", .max = INT64_C(1) << 50, .level = 3,
     .help = "Memory for messages that arrive before their receives, shared evenly among the "
             "senders; each gets at least 128KiB"},
    {"budget_limit", ONWARD_PARAM_SIZE, &budget_limit, "2GiB", .max = INT64_C(1) << 50, .level = 3,
     .help = "How far that budget may grow for a program that would otherwise deadlock"},
    {0},
};

const struct onward_framework_spec ow_message_framework = {
    .name = "message",
    .help = "Matching and flow control",
    .params = params,
    .no_components = true,
};

bool ow_grant(struct ow_peer *peer)
{
    if (!ow_grant_is_due(peer, 0) ||
        ow_emit(peer, ow_header(OW_CREDIT, 0, peer->freed + peer->window), NULL, 0, 0) ==
            ONWARD_AGAIN)
        return false;
    peer->grant_at = peer->freed + peer->window / 4;
    return true;
}

static bool on_credit(void *state, struct ow_peer *peer, struct onward_header header,
                      const void *payload, size_t length)
{
    (void)state, (void)payload, (void)length;
    peer->limit = OW_MAX(peer->limit, header.words[1]);
    ow_push_starved(peer);
    if (!onward_list_empty(&peer->starved))
        ow_note_backlog(peer);
    return true;
}

/* Credit is a promise to keep what comes, so the memory should be there, with some to spare. */
static bool can_allocate(uint64_t size)
{
    void *volatile trial = malloc(2 * size);
    free(trial);
    return trial != NULL;
}

static void tell_once(bool *told, const struct ow_peer *peer, const char *outcome)
{
    if (!*told)
        onward_log("the job is stuck until this rank keeps more of rank %d's messages that have no "
                   "receive, beyond %zu MiB in all; %s",
                   peer->rank, (size_t)(peer->peers->budget.total >> 20), outcome);
    *told = true;
}

static void grow(struct ow_peer *peer, uint64_t wanted)
{
    struct ow_budget *state = &peer->peers->budget;
    uint64_t left = (uint64_t)budget_limit - OW_MIN((uint64_t)budget_limit, state->total);
    uint64_t more = OW_MIN(wanted, left);
    peer->quiet_since = onward_now();
    while (more > 0 && !can_allocate(more))
        more = more > OW_SMALLEST_WINDOW ? more / 2 : 0;
    if (more == 0) {
        tell_once(&state->told_of_limit, peer,
                  left
                      ? "it is out of memory: post the receives sooner, or raise `ulimit -v`"
                      : "it may not: post the receives sooner, or raise message_base_budget_limit");
        return;
    }
    tell_once(&state->told_of_growth, peer,
              "they will be buffered: post the receives sooner, or raise message_base_budget");
    state->total += more;
    state->next_census = 0;
    peer->window += more;
    peer->grant_at = peer->freed;
    ow_note_backlog(peer);
}

static bool is_held(const struct ow_peer *peer)
{
    return peer->starved_here > 0 && peer->health == OW_ALIVE;
}

void ow_on_verdict(struct ow_peers *peers, const struct ow_census *census)
{
    bool settles = !census->some_busy;
    ONWARD_LIST_EACH (node, &peers->met) {
        struct ow_peer *peer = ow_met_peer(node);
        if (!is_held(peer) || !ow_census_has(census, peer->rank))
            continue;
        if (peer->freed != peer->freed_at_tick || peer->quiet_since >= census->began)
            settles = false;
        else if (census->some_busy)
            peer->suspicion = OW_AWAITED_BY_BUSY_RANKS;
        else
            grow(peer, peer->window);
    }
    if (settles)
        peers->budget.settled = census->began;
}

bool ow_budget_is_settled(struct ow_peers *peers, int64_t since)
{
    if (!peers->budget.ticking || peers->budget.settled > since)
        return true;
    peers->budget.next_census = 0;
    return false;
}

/* For how long this rank has been in the library and taken nothing from a sender that it holds. */
static int64_t time_held(struct ow_peer *peer, int64_t now)
{
    if (peer->freed != peer->freed_at_tick || !ow_program_is_present(peer->peers->context)) {
        peer->freed_at_tick = peer->freed;
        peer->quiet_since = now;
        peer->suspicion = OW_NOT_AWAITED;
    }
    return now - peer->quiet_since;
}

static void take_census(struct ow_peers *peers)
{
    struct ow_census census;
    ow_census_begin(peers, &census);
    ONWARD_LIST_EACH (node, &peers->met) {
        struct ow_peer *peer = ow_met_peer(node);
        if (!is_held(peer) || peer->suspicion != OW_NOT_AWAITED)
            continue;
        if (ow_census_has(&census, peer->rank))
            peer->suspicion = OW_AWAITED;
    }
    ow_census_pass_on(peers, &census);
}

static int on_tick(onward_event *timer, unsigned ready, void *argument)
{
    struct ow_peers *peers = argument;
    int64_t now = onward_now(), shortest = ONWARD_FOREVER;
    (void)ready;
    peers->budget.ticking = false;
    ONWARD_LIST_EACH (node, &peers->met) {
        struct ow_peer *peer = ow_met_peer(node);
        if (!is_held(peer))
            continue;
        peers->budget.ticking = true;
        int64_t held = time_held(peer, now);
        shortest = held > 0 ? OW_MIN(shortest, held) : shortest;
        if (held >= PATIENCE + peer->patience && peer->suspicion != OW_NOT_AWAITED) {
            peer->patience = 2 * peer->patience + PATIENCE;
            grow(peer, peer->suspicion == OW_AWAITED ? peers->budget.first_window : peer->window);
        }
    }
    if (shortest == ONWARD_FOREVER) {
        peers->budget.next_census = 0;
    } else if (now >= peers->budget.next_census) {
        peers->budget.next_census = now + OW_MIN(shortest / 4, LONGEST_CENSUS_GAP);
        take_census(peers);
    }
    if (peers->budget.ticking)
        onward_timer_set(timer, TICK);
    return 0;
}

void ow_note_starved(struct ow_peer *peer)
{
    struct ow_budget *state = &peer->peers->budget;
    if (peer->starved_here++ > 0)
        return;
    peer->freed_at_tick = peer->freed;
    peer->quiet_since = onward_now();
    peer->suspicion = OW_NOT_AWAITED;
    if (!state->ticking)
        onward_timer_set(state->timer, TICK);
    state->ticking = true;
}

int ow_credit_init(struct ow_peers *peers)
{
    peers->budget.total = (uint64_t)budget;
    peers->budget.first_window = (uint64_t)OW_MAX(budget / peers->size, OW_SMALLEST_WINDOW);
    ow_handle(peers, OW_CREDIT, on_credit, NULL);
    ow_handle(peers, OW_CENSUS, ow_on_census, peers);
    return onward_timer_add(peers->context, ONWARD_PASSIVE, on_tick, peers, &peers->budget.timer);
}
