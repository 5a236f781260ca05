/* A context's windows, as a protocol of the peer layer. */
#include "rma/window.h"

#include "peer/census.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PLACES_MAX = 1 << OW_WINDOW_PLACE_BITS, SPARE_MAX = 4 << 20 };

int ow_refuse_member(const onward_window *window, int rank)
{
    return onward_fail(ONWARD_ERR_RANK, "there is no rank %d: the window has ranks 0 to %d", rank,
                       window->size - 1);
}

int ow_member_lost(const onward_window *window, const struct ow_member *member)
{
    return ow_explain_failure(window->rma->peers, member->job_rank);
}

void ow_window_wait(onward_window *window, const struct ow_member *member, bool (*done)(void *),
                    void *argument)
{
    window->rma->awaited = member->job_rank;
    window->rma->waiting++;
    ow_wait_regardless(window->context, done, argument);
    window->rma->waiting--;
}

/* The protocol */

static int by_job_rank(const void *left, const void *right)
{
    int a = (*(struct ow_member *const *)left)->job_rank;
    int b = (*(struct ow_member *const *)right)->job_rank;
    return (a > b) - (a < b);
}

static int to_job_rank(const void *job_rank, const void *member)
{
    return *(const int *)job_rank - (*(struct ow_member *const *)member)->job_rank;
}

/* NULL if that rank of the job is none. */
static struct ow_member *find_member(onward_window *window, int job_rank)
{
    if (!window || !window->by_job_rank)
        return NULL;
    if (job_rank < window->size && window->members[job_rank].job_rank == job_rank)
        return &window->members[job_rank];
    struct ow_member **found =
        bsearch(&job_rank, window->by_job_rank, (size_t)window->size, sizeof *found, to_job_rank);
    return found ? *found : NULL;
}

static bool on_fragment(void *state, struct ow_peer *peer, struct onward_header encoded,
                        const void *payload, size_t length)
{
    struct ow_rma *rma = state;
    struct ow_rma_header header = ow_rma_decode(encoded);
    uint32_t place = header.window % PLACES_MAX;
    rma->fragments++;
    if (place >= rma->place_count)
        return ow_malformed(peer);
    /* A ring, an answer or a withdrawn offer may outlast its window. */
    onward_window *window = rma->places[place].window;
    if (!window || window->id != header.window)
        return true;
    struct ow_member *member = find_member(window, peer->rank);
    if (!member || !window->self->control)
        return ow_malformed(peer);
    if (!ow_channel_to(window, member))
        ow_give_up_on(peer, ONWARD_ERR_MEMORY);
    else if (!ow_channel_receive(member->channel, header, payload, length))
        return ow_malformed(peer);
    return header.verb != OW_NOTICE && header.verb != OW_REPLY; /* these may end a wait */
}

static void lose(onward_window *window, struct ow_member *member, int status)
{
    member->lost = true;
    window->lost_count++;
    window->last_lost = ow_rank_of(window, member);
    if (member->channel)
        ow_channel_end(member->channel, status);
}

static void on_peer_failed(void *state, struct ow_peer *peer)
{
    struct ow_rma *rma = state;
    for (uint32_t place = 0; place < rma->place_count; place++) {
        onward_window *window = rma->places[place].window;
        struct ow_member *member = find_member(window, peer->rank);
        if (member)
            lose(window, member, ONWARD_ERR_PEER_LOST);
        if (member && window->self->control)
            ow_release_locks_of(window, member);
    }
}

static uint64_t awaits(void *state, struct ow_census *census)
{
    const struct ow_rma *rma = state;
    if (rma->waiting > 0)
        ow_census_add(census, ONWARD_ANY_SOURCE);
    return rma->fragments;
}

static bool is_moving(void *state)
{
    const struct ow_rma *rma = state;
    for (const struct ow_place *p = rma->places; p && p < rma->places + rma->place_count; p++) {
        if (!p->window)
            continue;
        ONWARD_LIST_EACH (node, &p->window->channels)
            if (!onward_list_empty(&ONWARD_CONTAINER(node, struct ow_channel, node)->direct))
                return true;
    }
    return false;
}

bool ow_awaits_lock(const onward_window *window, const struct ow_member *member)
{
    const struct ow_slot *slot = member->control ? &member->control->slots[window->rank] : NULL;
    return slot ? slot->mode && slot->state == OW_SLOT_WAITING
                : member->channel && member->channel->awaits_grant;
}

static void report_member(const onward_window *window, const struct ow_member *member)
{
    const struct ow_channel *channel = member->channel;
    if (ow_awaits_lock(window, member))
        onward_log("  window %" PRIu32 " waits for the lock of its rank %d",
                   window->id % PLACES_MAX, ow_rank_of(window, member));
    else if (channel && channel->unfinished > 0)
        onward_log("  window %" PRIu32 " has %zu unfinished accesses to its rank %d",
                   window->id % PLACES_MAX, channel->unfinished, ow_rank_of(window, member));
}

static void report(void *state)
{
    const struct ow_rma *rma = state;
    if (rma->waiting > 0)
        onward_log("  a thread waits for a window's lock, flush, notice or fence");
    for (const struct ow_place *p = rma->places; p && p < rma->places + rma->place_count; p++)
        for (int rank = 0; p->window && rank < p->window->size; rank++)
            report_member(p->window, &p->window->members[rank]);
}

static void close_windows(void *state)
{
    const struct ow_rma *rma = state;
    for (const struct ow_place *p = rma->places; p && p < rma->places + rma->place_count; p++) {
        for (int rank = 0; p->window && rank < p->window->size; rank++)
            lose(p->window, &p->window->members[rank], ONWARD_ERR_CANCELLED);
        if (p->window)
            p->window->region = NULL; /* it went with its transport */
    }
}

static void destroy_windows(void *state)
{
    struct ow_rma *rma = state;
    for (uint32_t place = 0; place < rma->place_count; place++)
        if (rma->places[place].window)
            ow_window_destroy(rma->places[place].window);
    onward_segment_unmap(&rma->spare.segment);
    ow_pool_destroy(&rma->transfers);
    free(rma->places);
    free(rma->staging);
    free(rma);
}

/* Makes it with the first window, before which no peer has an id to name. */
static struct ow_rma *rma_of(struct ow_peers *peers)
{
    static const struct ow_protocol protocol = {.peer_failed = on_peer_failed,
                                                .awaits = awaits,
                                                .is_moving = is_moving,
                                                .report = report,
                                                .close = close_windows,
                                                .destroy = destroy_windows};
    struct ow_rma *rma = peers->protocols[OW_PROTOCOL_RMA].state;
    if (rma || !(rma = ow_alloc_lines(sizeof *rma)))
        return rma;
    rma->peers = peers;
    rma->oversubscribed = peers->routes.setup.crowded;
    ow_transfers_init(&rma->transfers);
    ow_add_protocol(peers, OW_PROTOCOL_RMA, &protocol, rma);
    ow_handle(peers, OW_RMA, on_fragment, rma);
    return rma;
}

/* Windows */

static struct ow_place *free_place(struct ow_rma *rma)
{
    for (uint32_t place = 0; place < rma->place_count; place++)
        if (!rma->places[place].window)
            return &rma->places[place];
    struct ow_place *places = rma->place_count < PLACES_MAX
                                  ? reallocarray(rma->places, rma->place_count + 1, sizeof *places)
                                  : NULL;
    if (!places)
        return NULL;
    rma->places = places;
    places[rma->place_count] = (struct ow_place){.id = rma->place_count};
    return &places[rma->place_count++];
}

int ow_window_new(onward_context *context, int rank, int size, onward_window **made)
{
    struct ow_rma *rma = rma_of(ow_peers_of(context));
    struct ow_place *place = rma ? free_place(rma) : NULL;
    onward_window *window =
        place ? ow_alloc_lines(sizeof *window + (size_t)size * sizeof *window->members) : NULL;
    if (!window)
        return onward_fail(ONWARD_ERR_MEMORY,
                           "cannot make a window: out of memory, or there are %d: free some",
                           PLACES_MAX);
    place->window = window;
    place->id = window->id = (place->id + PLACES_MAX) % (1U << OW_WINDOW_ID_BITS);
    window->context = context;
    window->rma = rma;
    window->rank = rank;
    window->size = size;
    window->direct_below = ow_is_traced(window->context) ? 0 : size;
    window->self = &window->members[rank];
    onward_list_init(&window->channels);
    *made = window;
    return ONWARD_OK;
}

int ow_window_index(onward_window *window)
{
    struct ow_member **sorted = calloc((size_t)window->size, sizeof *sorted);
    if (!sorted)
        return onward_fail_errno("cannot make a window");
    for (int rank = 0; rank < window->size; rank++)
        sorted[rank] = &window->members[rank];
    qsort(sorted, (size_t)window->size, sizeof *sorted, by_job_rank);
    window->by_job_rank = sorted;
    return ONWARD_OK;
}

void ow_window_set_served(onward_window *window)
{
    if (!window->served)
        ow_work_begin(window->context);
    window->served = true;
}

void ow_window_destroy(onward_window *window)
{
    if (window->region)
        window->transport->ops.withdraw(window->transport->endpoint.state, window->region);
    ONWARD_LIST_EACH (node, &window->channels) {
        struct ow_channel *channel = ONWARD_CONTAINER(node, struct ow_channel, node);
        ow_channel_end(channel, ONWARD_ERR_CANCELLED);
        free(channel->batch);
        free(channel);
    }
    for (struct ow_member *m = window->members; m < window->members + window->size; m++) {
        onward_segment_unmap(&m->segment);
        free(m->regions.list);
    }
    if (window->served)
        ow_work_end(window->context);
    window->rma->places[window->id % PLACES_MAX].window = NULL;
    onward_segment_unmap(&window->host.segment);
    if (window->private_memory)
        munmap(window->private_memory, window->private_length);
    free(window->by_job_rank);
    free(window);
}

int onward_window_free(onward_window *window)
{
    onward_context *context = window->context;
    int status = onward_window_fence(window);
    if (status == ONWARD_ERR_IN_CALLBACK)
        return status;
    ow_enter(context);
    /* Mapping and unmapping are most of what a small window costs. */
    if (status == ONWARD_OK && window->host.segment.base &&
        window->host.segment.name.length <= SPARE_MAX) {
        struct ow_host_memory older = window->rma->spare;
        window->rma->spare = window->host;
        window->host = older;
    }
    ow_window_destroy(window);
    ow_leave(context);
    return status;
}

int onward_window_part(const onward_window *window, int rank, struct onward_part *part)
{
    if (!ow_is_member(window, rank))
        return ow_refuse_member(window, rank);
    const struct ow_member *member = &window->members[rank];
    *part = (struct onward_part){member->path == OW_BY_MAPPING ? (void *)member->mapped : NULL,
                                 member->length, member->unit};
    return ONWARD_OK;
}
