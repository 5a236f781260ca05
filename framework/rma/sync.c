/* Flushes, notices and the fence. */
#include "rma/window.h"
#include "trace/trace.h"

#if defined __SANITIZE_THREAD__ && !defined __clang__ && __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wtsan" /* the fences here are for other processes */
#endif

/* Within a host these calls have nothing to wait for, but a program may loop on them. */
enum { SYNCS_PER_PASS = 64, OVERSUBSCRIBED_SYNCS_PER_PASS = 8 };

int ow_poll_now_and_then(onward_window *window)
{
    unsigned left = atomic_load_explicit(&window->idle_syncs, memory_order_relaxed);
    unsigned period = window->rma->oversubscribed ? OVERSUBSCRIBED_SYNCS_PER_PASS : SYNCS_PER_PASS;
    atomic_store_explicit(&window->idle_syncs, left ? left - 1 : period, memory_order_relaxed);
    int events = OW_LIKELY(left) ? 0 : onward_progress(window->context);
    return OW_MIN(events, ONWARD_OK);
}

/* Flushes */

/* The transfers that must have been sent, answered, and done by the transport. */
struct goal {
    const struct ow_channel *channel;
    uint64_t sent, answered, direct;
};

static bool is_reached(void *argument)
{
    const struct goal *goal = argument;
    const struct ow_channel *channel = goal->channel;
    /* What is answered has arrived. */
    return ow_is_lost(channel->member) ||
           (channel->sent >= goal->sent && channel->answered >= goal->answered &&
            ow_direct_is_done(channel, goal->direct) &&
            (channel->answered >= goal->sent ||
             (channel->batched == 0 && channel->peer->sent >= channel->peer->queued)));
}

static int ask_for_answer(struct ow_channel *channel)
{
    if (channel->last_write <= channel->last_asked)
        return ONWARD_OK;
    return ow_signal(channel->window, channel->member, OW_FLUSH, 0);
}

static int await_channel(struct ow_channel *channel, enum ow_flush how)
{
    onward_window *window = channel->window;
    struct goal goal = {channel, how == OW_FLUSH_FETCHES ? 0 : channel->started,
                        how == OW_FLUSH_REMOTE ? channel->last_asked : channel->last_fetch,
                        channel->started};
    channel->expects_flush = how == OW_FLUSH_REMOTE;
    if (!is_reached(&goal))
        ow_channel_push(channel);
    if (!is_reached(&goal))
        ow_window_wait(window, channel->member, is_reached, &goal);
    int status = channel->unreported;
    channel->unreported = ONWARD_OK;
    if (status != ONWARD_ERR_RANGE)
        return status == ONWARD_OK ? status : ow_member_lost(window, channel->member);
    return onward_fail(ONWARD_ERR_RANGE,
                       "rank %d refused an access to memory that is not attached to the window",
                       ow_rank_of(window, channel->member));
}

int ow_flush(onward_window *window, int rank, enum ow_flush how)
{
    int status = ONWARD_OK;
    if (rank != ONWARD_ALL_RANKS) {
        struct ow_member *member = &window->members[rank];
        if (member->channel && how == OW_FLUSH_REMOTE)
            status = ask_for_answer(member->channel);
        if (member->channel)
            status = ow_first_error(status, await_channel(member->channel, how));
        return ow_is_lost(member) ? ow_member_lost(window, member) : status;
    }
    if (how == OW_FLUSH_REMOTE)
        ONWARD_LIST_EACH (node, &window->channels) {
            struct ow_channel *channel = ONWARD_CONTAINER(node, struct ow_channel, node);
            if (!ow_is_lost(channel->member))
                status = ow_first_error(status, ask_for_answer(channel));
        }
    ONWARD_LIST_EACH (node, &window->channels)
        status = ow_first_error(
            status, await_channel(ONWARD_CONTAINER(node, struct ow_channel, node), how));
    return status;
}

static OW_NOINLINE int flush_channels(onward_window *window, int rank, enum ow_flush how)
{
    if (rank != ONWARD_ALL_RANKS && !ow_is_member(window, rank))
        return ow_refuse_member(window, rank);
    ow_enter(window->context);
    int status = ow_in_callback(window->context) ? ow_refuse_wait() : ow_flush(window, rank, how);
    ow_leave(window->context);
    return status;
}

OW_INLINE int flush(onward_window *window, int rank, enum ow_flush how)
{
    /* Orders a put's stores before later loads, and otherwise only a get's loads; each pairs with
     * the first on other ranks. Where there may be other threads, the mark is theirs too. */
    if (how == OW_FLUSH_REMOTE && atomic_load_explicit(&window->unfenced, memory_order_relaxed)) {
        atomic_thread_fence(memory_order_seq_cst);
        if (ow_is_unshared(window->context))
            atomic_store_explicit(&window->unfenced, false, memory_order_relaxed);
    } else {
        atomic_thread_fence(memory_order_acquire);
    }
    int status = ONWARD_OK;
    if (OW_UNLIKELY(atomic_load_explicit(&window->needs_flush, memory_order_relaxed)) ||
        (rank != ONWARD_ALL_RANKS &&
         (!ow_is_member(window, rank) || ow_is_lost(&window->members[rank]))))
        status = flush_channels(window, rank, how);
    return status == ONWARD_OK ? ow_poll_now_and_then(window) : status;
}

int onward_flush(onward_window *window, int rank)
{
    return flush(window, rank, OW_FLUSH_REMOTE);
}

int onward_flush_local(onward_window *window, int rank)
{
    return flush(window, rank, OW_FLUSH_LOCAL);
}

int onward_window_sync(onward_window *window)
{
    atomic_thread_fence(
        memory_order_seq_cst); /* pairs with that of a flush, or with a stripe's release */
    return ow_poll_now_and_then(window);
}

/* Notices */

static int check_notice(const onward_window *window, int rank, unsigned tag)
{
    if (tag >= ONWARD_NOTICE_TAGS)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a notice's tag is 0 to %d, not %u",
                           ONWARD_NOTICE_TAGS - 1, tag);
    return ow_is_member(window, rank) ? ONWARD_OK : ow_refuse_member(window, rank);
}

int onward_notify(onward_window *window, int rank, unsigned tag)
{
    int status = check_notice(window, rank, tag);
    if (status != ONWARD_OK)
        return status;
    ow_enter(window->context);
    status = ow_signal(window, &window->members[rank], OW_NOTICE, tag);
    ow_leave(window->context);
    return status;
}

int onward_put_notify(onward_window *window, const void *data, size_t length, int rank,
                      uint64_t offset, unsigned tag)
{
    int status = check_notice(window, rank, tag);
    if (status == ONWARD_OK)
        status = onward_put(window, data, length, rank, offset);
    return status == ONWARD_OK ? onward_notify(window, rank, tag) : status;
}

struct listener {
    const onward_window *window;
    const uint32_t *count;
    const struct ow_member *source; /* NULL if the loss of any member ends the wait */
};

static bool has_heard(void *argument)
{
    const struct listener *listener = argument;
    return *listener->count > 0 ||
           (listener->source ? ow_is_lost(listener->source) : listener->window->lost_count > 0);
}

static void take_notice(onward_window *window, int rank, unsigned tag)
{
    window->members[rank].notices[tag]--;
    window->notices[tag]--;
}

static int next_source(onward_window *window, unsigned tag)
{
    do
        window->last_source = (window->last_source + 1) % window->size;
    while (window->members[window->last_source].notices[tag] == 0);
    return window->last_source;
}

int onward_notice_wait(onward_window *window, int rank, unsigned tag, int64_t timeout, int *source)
{
    bool any = rank == ONWARD_ANY_SOURCE;
    int status = check_notice(window, any ? 0 : rank, tag);
    if (status != ONWARD_OK)
        return status;
    const struct ow_member *from = any ? NULL : &window->members[rank];
    struct listener listener = {window, any ? &window->notices[tag] : &from->notices[tag], from};
    ow_enter(window->context);
    window->rma->awaited = any ? ONWARD_ANY_SOURCE : from->job_rank;
    window->rma->waiting++;
    status = ow_wait(window->context, has_heard, &listener, timeout);
    window->rma->waiting--;
    if (status == ONWARD_OK && *listener.count == 0)
        status = ow_member_lost(window, any ? &window->members[window->last_lost] : from);
    if (status == ONWARD_OK) {
        rank = any ? next_source(window, tag) : rank;
        take_notice(window, rank, tag);
        if (source)
            *source = rank;
    }
    ow_leave(window->context);
    return status == ONWARD_ERR_TIMEOUT ? ow_timed_out() : status;
}

/* The fence: a flush, and then a dissemination barrier. */

enum { FENCE_PASSES = 256 }; /* before it asks to be rung */

static void await(onward_window *window, const struct ow_member *member, bool (*done)(void *),
                  void *argument)
{
    if (ow_is_traced(window->context))
        ow_trace_await(member->job_rank);
    ow_window_wait(window, member, done, argument);
}

static int meet_by_notices(onward_window *window, struct ow_member *to, struct ow_member *from)
{
    struct listener listener = {window, &from->notices[OW_FENCE_TAG]};
    int status = ow_signal(window, to, OW_NOTICE, OW_FENCE_TAG);
    if (status != ONWARD_OK)
        return status;
    await(window, from, has_heard, &listener);
    if (*listener.count == 0)
        return ow_member_lost(window, &window->members[window->last_lost]);
    take_notice(window, ow_rank_of(window, from), OW_FENCE_TAG);
    return ONWARD_OK;
}

struct round {
    const onward_window *window;
    const struct ow_control *from;
    uint64_t number;
};

static bool has_begun(const struct round *round)
{
    return round->from->rounds >= round->number;
}

static bool is_over(void *argument)
{
    const struct round *round = argument;
    return has_begun(round) || round->window->lost_count > 0;
}

/* Each rank stores to its count and then loads `wants_ring`, or the other way round. All of these
 * are sequentially consistent, so a waiter either sees the count or is rung. */
static int meet_in_memory(onward_window *window, struct ow_member *to, const struct ow_member *from)
{
    struct ow_control *own = window->self->control;
    struct round round = {window, from->control, ++window->rounds};
    own->rounds = round.number;
    if (to->control->wants_ring)
        ow_tell(window, to, OW_RING);
    for (int passes = 0; !window->rma->oversubscribed && passes < FENCE_PASSES; passes++) {
        if (has_begun(&round))
            return ONWARD_OK;
        ow_pass_in_passing(window->context);
    }
    own->wants_ring = true;
    await(window, from, is_over, &round);
    own->wants_ring = false;
    return has_begun(&round) ? ONWARD_OK
                             : ow_member_lost(window, &window->members[window->last_lost]);
}

static int barrier(onward_window *window)
{
    int status = ONWARD_OK, rank = window->rank, size = window->size;
    for (int distance = 1; distance < size && status == ONWARD_OK; distance *= 2) {
        struct ow_member *to =
            &window->members[rank + distance - (rank + distance < size ? 0 : size)];
        struct ow_member *from = &window->members[rank - distance + (rank < distance ? size : 0)];
        status = window->fences_in_memory ? meet_in_memory(window, to, from)
                                          : meet_by_notices(window, to, from);
    }
    return status;
}

static int flush_all(onward_window *window, enum ow_flush how)
{
    return atomic_load_explicit(&window->needs_flush, memory_order_relaxed)
               ? ow_flush(window, ONWARD_ALL_RANKS, how)
               : ONWARD_OK;
}

int onward_window_fence(onward_window *window)
{
    /* Between two ranks, the barrier's notice follows the accesses, so they need no answer. */
    bool follows = window->size == 2 && !window->dynamic && !window->fences_in_memory;
    ow_enter(window->context);
    int status = ow_in_callback(window->context) ? ow_refuse_wait() : ONWARD_OK;
    if (status == ONWARD_OK) {
        status = flush_all(window, follows ? OW_FLUSH_FETCHES : OW_FLUSH_REMOTE);
        status = ow_first_error(status, barrier(window));
        status = ow_first_error(status, flush_all(window, OW_FLUSH_LOCAL));
    }
    ow_leave(window->context);
    return status;
}
