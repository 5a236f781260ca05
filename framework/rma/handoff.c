/* A kernel copy takes a microsecond, and an atomic needs two. A target that is polling does a short
 * piece sooner, so the origin offers it as a fragment, waits a moment, and otherwise takes the
 * offer back and does the piece itself.
 *
 * The claim in the origin's slot at the target decides who does it. While an offer is open it has
 * an even value. The target takes the offer by adding 2, and answers in the origin's control. The
 * origin withdraws it by adding 1; the target adds another when it finds the fragment, and until
 * then gets no further offer. */
#include "rma/window.h"

#include <sched.h>

/* Nanoseconds that the origin waits: about as long as it would take to do the piece itself. */
enum { PATIENCE = 3000, PATIENCE_PER_RUN = 400, PATIENCE_PER_KIB = 100 };

enum { BACKOFF_MAX = 4096, PASSES_PER_CLOCK = 8 };
enum { MIDDLING_MAX = 64 << 10, TRIAL_PERIOD = 256, TRIALS = 4 };

/* What can be handed over in the time of a kernel copy's call, and of each further run in it. */
enum { BYTES_PER_CALL = 4096, BYTES_PER_RUN = 1024 };

static size_t runs_of(const struct ow_piece *piece)
{
    size_t runs = 0;
    for (size_t i = 0; i < piece->count; i++)
        runs += piece->extents[i].count;
    return runs;
}

bool ow_suits_fragment(const struct ow_piece *piece)
{
    size_t worth = BYTES_PER_CALL + (runs_of(piece) - 1) * BYTES_PER_RUN;
    return piece->length <= (piece->verb > ONWARD_REPLACE ? 2 * worth : worth);
}

/* The target can do this with one kernel copy, where the origin needs two. */
static bool suits_pull(const struct ow_piece *piece)
{
    return piece->verb == ONWARD_COMBINE && !piece->out && ow_is_one_run(piece);
}

static bool fits_fragment(const struct ow_piece *piece)
{
    return piece->length <= OW_HANDOFF_MAX && ow_suits_fragment(piece);
}

struct offer {
    struct ow_member *target;
    const struct ow_control *own;
    unsigned answers; /* before this one */
};

static bool is_over(void *argument)
{
    const struct offer *offer = argument;
    /* Acquire pairs with the release in ow_answer_handoff(). */
    return atomic_load_explicit(&offer->own->answer.count, memory_order_acquire) !=
               offer->answers ||
           ow_is_lost(offer->target);
}

static bool is_worth_offering(onward_window *window, struct ow_member *target)
{
    if (target->handoff.skip > 0) {
        target->handoff.skip--;
        return false;
    }
    target->handoff.withdrawn =
        target->handoff.withdrawn && target->control->slots[window->rank].claim % 2 != 0;
    return !target->handoff.withdrawn;
}

static bool send_offer(onward_window *window, struct ow_member *target,
                       const struct ow_piece *piece, unsigned operation)
{
    struct ow_channel *channel = ow_channel_to(window, target);
    size_t length = piece->count * sizeof *piece->extents +
                    piece->length * (piece->verb == ONWARD_COMPARE_SWAP ? 2 : 1);
    if (channel && suits_pull(piece) && !fits_fragment(piece)) {
        struct ow_range data = {(uintptr_t)piece->in, piece->length};
        struct ow_rma_header pull = {OW_PULL, 0, operation, .word = piece->extents->offset};
        return ow_channel_send(channel, pull, &data, sizeof data, false);
    }
    if (!channel || length > ow_channel_payload(channel))
        return false;
    struct ow_rma_header header = {piece->verb, OW_HANDED | (piece->out ? OW_FETCHES : 0),
                                   piece->verb == ONWARD_COMBINE ? operation : 0};
    const void *payload = ow_frame_piece(channel, piece, &header, &length);
    return ow_channel_send(channel, header, payload, length, false);
}

static int await_answer(onward_window *window, struct offer *offer, const struct ow_piece *piece)
{
    struct ow_member *target = offer->target;
    uint16_t open = target->handoff.claim;
    target->handoff.claim += 2;
    int64_t end = onward_now() + PATIENCE + PATIENCE_PER_RUN * (int64_t)(runs_of(piece) - 1) +
                  PATIENCE_PER_KIB * (int64_t)(piece->length >> 10);
    for (unsigned passes = 1; !is_over(offer); passes++) {
        ow_pass_in_passing(window->context); /* the target may be making offers too */
        if (passes % PASSES_PER_CLOCK != 0 || onward_now() < end)
            continue;
        if (atomic_compare_exchange_strong(&target->control->slots[window->rank].claim,
                                           &(uint16_t){open}, (uint16_t)(open + 1))) {
            target->handoff.withdrawn = true;
            target->handoff.backoff = OW_MIN(2 * target->handoff.backoff + 1, BACKOFF_MAX);
            target->handoff.skip = target->handoff.backoff;
            return ONWARD_AGAIN;
        }
        sched_yield(); /* the target is at it, and may have lost its CPU */
    }
    if (ow_is_lost(target))
        return ow_member_lost(window, target);
    target->handoff.backoff = 0;
    if (offer->own->answer.status != ONWARD_OK)
        return ONWARD_AGAIN; /* the origin's own try will say why */
    if (piece->out)
        ow_rma_copy(piece->out, offer->own->answer.data, piece->length);
    return ONWARD_OK;
}

/* ONWARD_AGAIN if the piece is still to do. */
static int hand_off(onward_window *window, struct ow_member *member, const struct ow_piece *piece,
                    unsigned operation)
{
    onward_context *context = window->context;
    int status = ONWARD_AGAIN;
    ow_enter(context);
    if (!ow_in_callback(context)) {
        const struct ow_control *own = window->self->control;
        struct offer offer = {member, own, own->answer.count};
        if (is_worth_offering(window, member) && send_offer(window, member, piece, operation))
            status = await_answer(window, &offer, piece);
        else
            ow_pass_in_passing(context);
    }
    ow_leave(context);
    return status;
}

static int hand_off_or_apply(onward_window *window, struct ow_member *member,
                             const struct ow_piece *piece, unsigned operation)
{
    int status = hand_off(window, member, piece, operation);
    return status == ONWARD_AGAIN ? ow_apply(member, piece) : status;
}

static int copy_in_fragments(onward_window *window, struct ow_member *member,
                             const struct ow_piece *whole)
{
    int status = ONWARD_OK;
    for (size_t at = 0; at < whole->length && status == ONWARD_OK; at += OW_HANDOFF_MAX) {
        struct onward_extent extent = {whole->extents->offset + at,
                                       OW_MIN(OW_HANDOFF_MAX, whole->length - at), 1};
        struct ow_piece piece = {whole->verb,
                                 NULL,
                                 &extent,
                                 1,
                                 extent.length,
                                 whole->in ? whole->in + at : NULL,
                                 whole->out ? whole->out + at : NULL};
        status = hand_off_or_apply(window, member, &piece, 0);
    }
    return status;
}

/* Which way is faster for a copy of middling length depends on how far apart the two cores are. So
 * each is timed, and the slower gets a few turns now and then. Threads may spoil a sample. */
static int copy_the_faster_way(onward_window *window, struct ow_member *member,
                               const struct ow_piece *piece)
{
    _Atomic uint32_t *costs = member->handoff.costs;
    bool trial = member->handoff.copies++ % TRIAL_PERIOD < TRIALS;
    bool in_fragments = (costs[true] < costs[false]) != trial;
    int64_t start = onward_now();
    int status = in_fragments ? copy_in_fragments(window, member, piece) : ow_apply(member, piece);
    uint64_t cost = (uint64_t)(onward_now() - start) * 1024 / piece->length;
    uint64_t before = costs[in_fragments]; /* it rises slowly, since one sample may be preempted */
    costs[in_fragments] = (uint32_t)(before ? OW_MIN(cost, before + before / 8 + 1) : cost);
    return status;
}

int ow_apply_or_hand_off(onward_window *window, struct ow_member *member,
                         const struct ow_piece *piece, unsigned operation)
{
    if (window->rma->oversubscribed)
        return ow_apply(member, piece);
    if (fits_fragment(piece) || suits_pull(piece))
        return hand_off_or_apply(window, member, piece, operation);
    return piece->verb <= ONWARD_GET && ow_is_one_run(piece) && piece->length <= MIDDLING_MAX
               ? copy_the_faster_way(window, member, piece)
               : ow_apply(member, piece);
}

bool ow_claim_handoff(onward_window *window, struct ow_member *origin)
{
    _Atomic uint16_t *claim = &window->self->control->slots[ow_rank_of(window, origin)].claim;
    uint16_t seen = *claim;
    origin->handoff.skip = 0; /* it is in the library, so it is worth an offer too */
    if (seen % 2 == 0 && atomic_compare_exchange_strong(claim, &seen, (uint16_t)(seen + 2)))
        return true;
    *claim = (uint16_t)(seen + 1);
    return false;
}

void ow_answer_handoff(const struct ow_member *origin, int status)
{
    origin->control->answer.status = status;
    /* Release pairs with the acquire in is_over(). */
    atomic_fetch_add_explicit(&origin->control->answer.count, 1, memory_order_release);
}
