/* The ranks find out together that none of them can go on.
 *
 * Rank 0 sends waves down a binomial tree, whose edges finalize uses too. A rank holds a wave until
 * it has been blocked for a while, so a job with a busy rank sends nothing more. It then takes a
 * snapshot of itself and passes the wave on. When its children have answered, it tells its parent
 * whether any of those snapshots differs from the one before. If so, rank 0 starts over.
 *
 *   PROBE     Nothing else. It spares a job that is merely slow the next two.
 *   FLUSH     Each rank sends a marker to every peer that it has met, and answers once all are
 *             back. Fragments keep their order, so whatever it had sent has arrived.
 *   CONFIRM   Each rank sends up an account of what it waits for.
 *
 * If CONFIRM finds no change, every rank was blocked and silent from its FLUSH snapshot to its
 * CONFIRM snapshot. Between those two waves lies a moment at which all were blocked and nothing was
 * in flight, and each has looked at its waits since. So time decides only when to ask, never the
 * answer, and messages need no counting. test/framework/hang/waves.pml is a model. */
#include "hang/hang.h"
#include "progress/blocked.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As multiples of the delay: how often a rank looks at itself, and how long one with a doubt must
 * have been blocked. */
enum { LOOKS_PER_DELAY = 4, DELAYS_IN_DOUBT = 3 };

struct ow_hang_params ow_hang_params;

const struct onward_framework_spec ow_hang_framework = {
    .name = "hang",
    .help = "Finding deadlocks",
    .params =
        (const struct onward_param[]){
            {"action", ONWARD_PARAM_CHOICE, &ow_hang_params.action, "abort",
             .choices = "abort,wait,ignore", .level = 1,
             .help = "What follows the report of a deadlock: the job ends, or waits for a "
                     "debugger; ignore does not look for one"},
            {"delay", ONWARD_PARAM_DURATION, &ow_hang_params.delay, "2s", .min = ONWARD_MILLISECOND,
             .max = 1000000 * ONWARD_SECOND, .level = 3,
             .help = "How long every rank must be blocked before they look for a deadlock"},
            {0},
        },
    .no_components = true,
};

/* The rest of word 0 of a fragment. Word 1 has a wave's stage, or whether an answer is "changed".
 */
enum verb { WAVE, WAVE_WITHOUT_DOUBT, ANSWER, MARKER, MARKER_BACK, ACCOUNT };
enum stage { PROBE, FLUSH, CONFIRM };

struct detector {
    struct ow_peers *peers;
    void (*end)(const char *words);
    onward_event *timer;
    uint64_t activity; /* as last seen, */
    int64_t quiet_since;
    struct ow_snapshot snapshot; /* of the last wave */

    /* The wave. */
    enum { ABSENT, HELD, PASSED_ON } state;
    enum stage stage;
    bool without_doubt; /* a doubtful hang has been reported, and a rank with a doubt holds it */
    bool changed;
    int64_t arrived;
    size_t due;                   /* answers and markers */
    struct ow_account **accounts; /* rank 0's, by rank */
    int account_count;
};

static int parent_of(int rank)
{
    return rank & (rank - 1);
}

/* Its ranks follow the first, with no gap. */
static int subtree_size(const struct ow_peers *peers, int rank)
{
    return rank ? OW_MIN(rank & -rank, peers->size - rank) : peers->size;
}

/* With a rank lost, the tree is broken. With all in finalize, each will get to its end. */
static bool is_over(const struct ow_peers *peers)
{
    return peers->failed_count > 0 || peers->phase >= OW_CANCELLING;
}

/* Sending */

struct letter {
    struct ow_queued queued;
    struct ow_peer *peer;
    struct onward_header header;
    size_t length;
    char payload[];
};

static void drop_letter(struct ow_queued *item, int status)
{
    (void)status;
    onward_list_remove(&item->node);
    free(item);
}

static bool emit_letter(struct ow_queued *item)
{
    struct letter *letter = (struct letter *)item;
    if (ow_emit_aside(letter->peer, letter->header, letter->payload, letter->length) ==
        ONWARD_AGAIN)
        return false;
    drop_letter(item, ONWARD_OK);
    return true;
}

/* Without memory the wave never ends, and the job is left to itself. */
static void tell(struct ow_peer *peer, enum verb verb, uint64_t word,
                 const struct ow_account *account)
{
    static const struct ow_queued_kind kind = {emit_letter, drop_letter};
    size_t length = account ? ow_account_size(account) : 0;
    struct letter *letter = malloc(sizeof *letter + length);
    if (!letter)
        return;
    *letter = (struct letter){{.kind = &kind}, peer, ow_header(OW_HANG, verb, word), length};
    if (account)
        memcpy(letter->payload, account, length);
    onward_list_init(&letter->queued.node);
    ow_enqueue(peer, &letter->queued);
}

/* Rank 0 */

static void hold(struct detector *self, enum stage stage, int64_t delay)
{
    self->state = HELD;
    self->stage = stage;
    self->arrived = onward_now();
    onward_timer_set(self->timer, delay);
}

static void free_accounts(struct detector *self)
{
    for (int rank = 0; self->accounts && rank < self->peers->size; rank++)
        free(self->accounts[rank]);
    free(self->accounts);
    self->accounts = NULL;
    self->account_count = 0;
}

static void keep_account(struct detector *self, const struct ow_account *account)
{
    if (!self->accounts)
        self->accounts = calloc((size_t)self->peers->size, sizeof(struct ow_account *));
    struct ow_account **place = self->accounts ? &self->accounts[account->rank] : NULL;
    if (!place || *place || !(*place = malloc(ow_account_size(account))))
        return;
    memcpy(*place, account, ow_account_size(account));
    self->account_count++;
}

/* Returns whether the search goes on. */
static bool report(struct detector *self)
{
    bool ends = ow_hang_params.action == OW_HANG_ABORT;
    bool certain =
        ow_report_hang((const struct ow_account *const *)self->accounts, self->peers->size, !ends);
    if (certain && ends)
        self->end("it found that no rank can go on; to attach a debugger instead, run with "
                  "ONWARD_MCA_hang_base_action=wait");
    self->without_doubt = true;
    return !certain;
}

static void end_wave(struct detector *self)
{
    bool proceeds = !self->changed && self->stage < CONFIRM;
    bool found = !self->changed && self->account_count == self->peers->size;
    if (proceeds)
        hold(self, self->stage + 1, 0);
    else if (!found || report(self))
        hold(self, PROBE, ow_hang_params.delay / LOOKS_PER_DELAY);
    free_accounts(self);
}

/* Every rank */

static void send_up(struct detector *self, const struct ow_account *account)
{
    struct ow_peers *peers = self->peers;
    if (peers->rank == 0)
        keep_account(self, account);
    else
        tell(ow_peer(peers, parent_of(peers->rank)), ACCOUNT, 0, account);
}

static void answer_if_due(struct detector *self)
{
    struct ow_peers *peers = self->peers;
    if (self->due > 0)
        return;
    self->state = ABSENT;
    if (peers->rank == 0)
        end_wave(self);
    else
        tell(ow_peer(peers, parent_of(peers->rank)), ANSWER, self->changed, NULL);
}

static void send_markers(struct detector *self)
{
    ONWARD_LIST_EACH (node, &self->peers->met) {
        if (ow_is_self(ow_met_peer(node)))
            continue;
        tell(ow_met_peer(node), MARKER, 0, NULL);
        self->due++;
    }
}

static void give_account(struct detector *self)
{
    struct ow_account account;
    ow_flush_if_free(stdout); /* what a rank printed last may be the clue */
    ow_account_write(self->peers, self->snapshot.doubt, &account);
    send_up(self, &account);
}

static void pass_on(struct detector *self, const struct ow_snapshot *snapshot)
{
    struct ow_peers *peers = self->peers;
    self->changed = memcmp(snapshot, &self->snapshot, sizeof *snapshot) != 0;
    self->snapshot = *snapshot;
    self->state = PASSED_ON;
    if (self->stage == FLUSH && !self->changed)
        send_markers(self);
    if (self->stage == CONFIRM && !self->changed)
        give_account(self);
    for (int step = 1; step < subtree_size(peers, peers->rank); step *= 2, self->due++)
        tell(ow_peer(peers, peers->rank + step), self->without_doubt ? WAVE_WITHOUT_DOUBT : WAVE,
             self->stage, NULL);
    answer_if_due(self);
}

static bool may_pass_on(struct detector *self, int64_t quiet_for, struct ow_snapshot *snapshot)
{
    struct ow_peers *peers = self->peers;
    if (quiet_for < ow_hang_params.delay || !ow_rank_is_blocked(peers, snapshot))
        return false;
    if (snapshot->doubt &&
        (self->without_doubt || quiet_for < DELAYS_IN_DOUBT * ow_hang_params.delay))
        return false;
    /* A job that is stuck for buffering will be given more. */
    return self->stage != CONFIRM ||
           (ow_budget_is_settled(peers, self->arrived) && ow_find_call_sites(peers->context));
}

/* Every rank keeps its own time, or each level of the tree would add a delay. */
static int on_timer(onward_event *timer, unsigned ready, void *argument)
{
    struct detector *self = argument;
    struct ow_peers *peers = self->peers;
    int64_t now = onward_now(), gap = ow_hang_params.delay / LOOKS_PER_DELAY;
    (void)ready;
    if (is_over(peers))
        return 0;
    if (onward_list_empty(ow_waiters(peers->context))) {
        ow_set_at_next_wait(peers->context, timer, gap);
        return 0;
    }
    if (ow_rank_activity(peers) != self->activity)
        self->quiet_since = now;
    self->activity = ow_rank_activity(peers);
    int64_t quiet_for = now - self->quiet_since;
    gap = OW_MIN(OW_MAX(gap, quiet_for / LOOKS_PER_DELAY), ow_hang_params.delay);
    if (self->state == HELD && quiet_for >= ow_hang_params.delay)
        gap = OW_MIN(gap, (now - self->arrived) / 2 + ONWARD_MILLISECOND);
    onward_timer_set(timer, gap);
    struct ow_snapshot snapshot;
    if (self->state == HELD && may_pass_on(self, quiet_for, &snapshot))
        pass_on(self, &snapshot);
    return 0;
}

/* Returns whether it made sense. */
static bool take(struct detector *self, struct ow_peer *peer, uint64_t verb, uint64_t word,
                 const void *payload, size_t length)
{
    const struct ow_peers *peers = self->peers;
    struct ow_account account;
    switch (verb) {
    case WAVE:
    case WAVE_WITHOUT_DOUBT:
        if (peers->rank == 0 || self->state != ABSENT || word > CONFIRM)
            return false;
        self->without_doubt = verb == WAVE_WITHOUT_DOUBT;
        if (ow_hang_params.action != OW_HANG_IGNORE)
            hold(self, (enum stage)word, 0);
        return true;
    case MARKER:
        tell(peer, MARKER_BACK, 0, NULL);
        return true;
    case ANSWER:
    case MARKER_BACK:
        if (self->state != PASSED_ON)
            return false;
        self->changed |= word != 0;
        self->due--;
        answer_if_due(self);
        return true;
    case ACCOUNT:
        if (self->state != PASSED_ON || self->stage != CONFIRM ||
            !ow_account_read(peers->size, payload, length, &account))
            return false;
        send_up(self, &account);
        return true;
    default:
        return false;
    }
}

static bool on_fragment(void *state, struct ow_peer *peer, struct onward_header header,
                        const void *payload, size_t length)
{
    return is_over(peer->peers) ||
           take(state, peer, header.words[0] >> 8, header.words[1], payload, length) ||
           ow_malformed(peer);
}

static void destroy(void *state)
{
    free_accounts(state);
    free(state);
}

int ow_detector_create(struct ow_peers *peers, void (*end)(const char *words))
{
    static const struct ow_protocol protocol = {.destroy = destroy};
    struct detector *self = malloc(sizeof *self);
    if (!self)
        return onward_fail_errno("cannot look for deadlocks");
    *self = (struct detector){peers, end, .state = peers->rank == 0 ? HELD : ABSENT};
    ow_add_protocol(peers, OW_PROTOCOL_HANG, &protocol, self);
    ow_handle(peers, OW_HANG, on_fragment, self);
    int status = onward_timer_add(peers->context, ONWARD_PASSIVE, on_timer, self, &self->timer);
    if (status == ONWARD_OK && ow_hang_params.action != OW_HANG_IGNORE)
        ow_set_at_next_wait(peers->context, self->timer, ow_hang_params.delay / LOOKS_PER_DELAY);
    return status;
}
