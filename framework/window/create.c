/* Making a window, which is the one part of remote memory access that needs collectives.
 *
 * Each rank chooses a leader: the first rank that it shares memory with. A leader makes one
 * segment, with the controls of those who chose it and then their allocated parts. A rank that is
 * alone, or cannot map that segment, has the same in private memory and is reached by fragments. */
#include "rma/window.h"

#include <onward/runtime.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* What a rank tells the others first. */
struct description {
    uint64_t length, unit;
    uint32_t id;
    int32_t leader;
    uint8_t kind, padded;
    int32_t spare_sharers;
    struct onward_segment_name spare;
    struct onward_segment_name allocation; /* of onward_alloc(), if its part lies in one, */
    uint64_t offset;                       /* and where */
};

/* What it tells them once it has its memory. */
struct outcome {
    uint64_t base;
    int32_t segment_of; /* the leader whose segment it has, or -1 */
    int32_t keyed;      /* its transport has exposed its part, with these */
    uint64_t remote, key;
};

struct maker {
    onward_group *group;
    const struct onward_window_spec *spec;
    onward_window *window;
    bool allocates, padded;
    struct ow_host_memory spare; /* taken from the context, so that no other thread offers it */
    struct description *descriptions;
    struct onward_segment_name *names;
    struct outcome *outcomes;
};

static const struct onward_reduction *find_predefined(unsigned operation)
{
    return onward_reduction_of(operation >> 8, operation & 255);
}

/* Fails on every rank if it has on one. *any becomes true if it was so on some rank. */
static int agree(onward_group *group, int status, bool *any)
{
    int32_t votes[] = {-status, status != ONWARD_OK ? onward_group_rank(group) : -1, any && *any};
    int shared = onward_allreduce(group, votes, votes, 3, ONWARD_INT32, ONWARD_MAX);
    if (status != ONWARD_OK || shared != ONWARD_OK)
        return ow_first_error(status, shared);
    if (any)
        *any = votes[2];
    return votes[0] == 0
               ? ONWARD_OK
               : onward_fail(-votes[0], "rank %d could not make its part of the window: %s",
                             votes[1], onward_status_text(-votes[0]));
}

static int prepare(struct maker *maker)
{
    const struct onward_window_spec *spec = maker->spec;
    int size = onward_group_size(maker->group);
    if ((unsigned)spec->kind > ONWARD_WINDOW_DYNAMIC)
        return onward_fail(ONWARD_ERR_ARGUMENT, "%d is not a kind of window", (int)spec->kind);
    if (spec->kind == ONWARD_WINDOW_EXPOSED && !spec->base && spec->length > 0)
        return onward_fail(ONWARD_ERR_ARGUMENT, "%zu bytes of a window cannot be at NULL",
                           spec->length);
    maker->descriptions = calloc((size_t)size, sizeof *maker->descriptions);
    maker->names = calloc((size_t)size, sizeof *maker->names);
    maker->outcomes = calloc((size_t)size, sizeof *maker->outcomes);
    if (!maker->descriptions || !maker->names || !maker->outcomes)
        return onward_fail_errno("cannot make a window");
    int status = ow_window_new(onward_group_context(maker->group), onward_group_rank(maker->group),
                               size, &maker->window);
    onward_window *window = maker->window;
    if (!window)
        return status;
    window->dynamic = spec->kind == ONWARD_WINDOW_DYNAMIC;
    window->find_operation = spec->find_operation ? spec->find_operation : find_predefined;
    for (int rank = 0; rank < size; rank++)
        window->members[rank].job_rank = onward_group_job_rank(maker->group, rank);
    return ow_window_index(window);
}

/* A job that was told to use a network within its hosts does so here too, where it can. */
static int choose_leader(const struct maker *maker)
{
    const onward_window *window = maker->window;
    for (int rank = 0; rank < window->rank; rank++) {
        int job_rank = window->members[rank].job_rank;
        if (onward_shares_memory(job_rank) &&
            (maker->spec->kind == ONWARD_WINDOW_SHARED ||
             onward_route_shares_memory(window->context, job_rank)))
            return rank;
    }
    return window->rank;
}

static int describe(struct maker *maker)
{
    const struct onward_window_spec *spec = maker->spec;
    onward_window *window = maker->window;
    struct description own;
    size_t offset = 0;
    memset(&own, 0, sizeof own);
    own.length = window->dynamic ? 0 : spec->length;
    own.unit = spec->unit;
    own.id = window->id;
    own.leader = choose_leader(maker);
    own.kind = (uint8_t)spec->kind;
    maker->spare = window->rma->spare;
    window->rma->spare = (struct ow_host_memory){0};
    own.spare = maker->spare.segment.name;
    own.spare_sharers = maker->spare.sharers;
    own.padded = spec->padded || spec->kind != ONWARD_WINDOW_SHARED;
    if (spec->kind == ONWARD_WINDOW_EXPOSED && own.length > 0 &&
        onward_segment_find(spec->base, own.length, &own.allocation, &offset))
        own.offset = offset;
    int status = onward_allgather(maker->group, &own, maker->descriptions, sizeof own);

    maker->allocates = spec->kind == ONWARD_WINDOW_ALLOCATED || spec->kind == ONWARD_WINDOW_SHARED;
    maker->padded = true;
    for (int rank = 0; status == ONWARD_OK && rank < window->size; rank++) {
        const struct description *theirs = &maker->descriptions[rank];
        window->members[rank].length = theirs->length;
        window->members[rank].unit = theirs->unit;
        window->members[rank].id = theirs->id;
        maker->padded &= theirs->padded;
        if (theirs->kind != own.kind)
            status =
                onward_fail(ONWARD_ERR_ARGUMENT, "rank %d asked for another kind of window", rank);
    }
    return status;
}

/* Memory */

/* Whether the rank has a place in the memory of `leader`, or with -1 in this rank's private one. */
static bool has_place(const struct maker *maker, int rank, int leader)
{
    return leader < 0 ? rank == maker->window->rank : maker->descriptions[rank].leader == leader;
}

/* Returns the size of that memory, or SIZE_MAX if it overflows. If `memory` is given, the members
 * in it get their addresses. */
static size_t lay_out(const struct maker *maker, int leader, char *memory)
{
    onward_window *window = maker->window;
    size_t page = (size_t)sysconf(_SC_PAGESIZE), end = 0;
    for (int rank = 0; rank < window->size; rank++) {
        if (memory && has_place(maker, rank, leader))
            window->members[rank].control = (struct ow_control *)(memory + end);
        end += has_place(maker, rank, leader) ? ow_control_size(window->size) : 0;
    }
    bool first = true;
    for (int rank = 0; maker->allocates && rank < window->size; rank++) {
        struct ow_member *member = &window->members[rank];
        if (!has_place(maker, rank, leader))
            continue;
        if (first || maker->padded)
            end += -end % page;
        first = false;
        if (memory && (member->length > 0 || !maker->padded))
            member->mapped = (uintptr_t)memory + end;
        if (__builtin_add_overflow(end, member->length, &end) || end > SIZE_MAX / 2)
            return SIZE_MAX;
    }
    return end;
}

static int count_sharers(const struct maker *maker, int leader)
{
    int count = 0;
    for (int rank = 0; rank < maker->window->size; rank++)
        count += has_place(maker, rank, leader);
    return count;
}

/* Only if all that ever used it offer it, for then none is still in its last fence. */
static bool spare_will_do(const struct maker *maker, int leader)
{
    const struct description *first = &maker->descriptions[leader];
    for (int rank = 0; rank < maker->window->size; rank++)
        if (has_place(maker, rank, leader) &&
            memcmp(&maker->descriptions[rank].spare, &first->spare, sizeof first->spare) != 0)
            return false;
    return first->spare_sharers == count_sharers(maker, leader) &&
           lay_out(maker, leader, NULL) <= first->spare.length;
}

static int use_private_memory(const struct maker *maker)
{
    onward_window *window = maker->window;
    size_t length = lay_out(maker, -1, NULL);
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return onward_fail_errno("cannot allocate %zu bytes for a window", maker->spec->length);
    window->private_memory = memory;
    window->private_length = length;
    lay_out(maker, -1, memory);
    return ONWARD_OK;
}

/* One key must do for all peers, so a rank that has two such transports uses neither. */
static void expose_to_network(onward_window *window, struct outcome *outcome)
{
    const struct ow_routes *routes = &window->rma->peers->routes;
    int count = 0;
    for (const struct ow_transport *t = routes->transports; t < routes->transports + routes->count;
         t++) {
        if (t->state == OW_OPEN && t->ops.traits & (ONWARD_BTL_PUTS | ONWARD_BTL_GETS)) {
            window->transport = t;
            count++;
        }
    }
    outcome->keyed = count == 1 && window->self->length > 0 &&
                     window->transport->ops.expose(window->transport->endpoint.state,
                                                   (void *)window->self->mapped,
                                                   window->self->length, &outcome->remote,
                                                   &outcome->key, &window->region) == ONWARD_OK;
}

/* Returns the error of a collective. One that is this rank's alone goes to *own. */
static int place(struct maker *maker, int *own)
{
    onward_window *window = maker->window;
    struct ow_member *self = window->self;
    int leader = maker->descriptions[window->rank].leader;
    int shared = ONWARD_OK, sharers = count_sharers(maker, leader);
    bool reuses = spare_will_do(maker, leader);
    if (reuses) {
        window->host = maker->spare;
        maker->spare = (struct ow_host_memory){0};
    } else if (leader == window->rank && sharers > 1) {
        shared = onward_segment_create(lay_out(maker, leader, NULL), &window->host.segment);
    }
    window->host.sharers = sharers;
    int status = onward_allgather(maker->group, &window->host.segment.name, maker->names,
                                  sizeof *maker->names);
    if (status != ONWARD_OK)
        return status;
    if (!reuses && leader != window->rank && maker->names[leader].file &&
        maker->descriptions[leader].leader == leader)
        shared = onward_segment_map(&maker->names[leader], &window->host.segment);

    if (window->host.segment.base)
        lay_out(maker, leader, window->host.segment.base);
    else if (shared == ONWARD_ERR_MEMORY)
        *own = shared;
    else
        *own = use_private_memory(maker);
    if (*own == ONWARD_OK)
        ow_control_init(self->control, window->size);
    if (reuses && self->mapped)
        memset((void *)self->mapped, 0, self->length);
    if (maker->spec->kind == ONWARD_WINDOW_EXPOSED)
        self->mapped = (uintptr_t)maker->spec->base;
    struct outcome outcome = {self->mapped, window->host.segment.base ? leader : -1};
    if (*own == ONWARD_OK && window->host.sharers < window->size)
        expose_to_network(window, &outcome);
    return onward_allgather(maker->group, &outcome, maker->outcomes, sizeof outcome);
}

static enum ow_path choose_path(const struct maker *maker, int rank)
{
    struct ow_member *member = &maker->window->members[rank];
    const struct description *description = &maker->descriptions[rank];
    if (!member->control)
        return OW_BY_FRAGMENTS;
    if (member == maker->window->self || maker->allocates ||
        (member->length == 0 && !maker->window->dynamic))
        return OW_BY_MAPPING;
    if (description->allocation.file &&
        onward_segment_map(&description->allocation, &member->segment) == ONWARD_OK) {
        member->mapped = (uintptr_t)member->segment.base + description->offset;
        return OW_BY_MAPPING;
    }
    return onward_kernel_reaches(member->job_rank) ? OW_BY_KERNEL : OW_BY_FRAGMENTS;
}

/* Also says whether this rank sends fragments to any member. */
static int choose_paths(const struct maker *maker, bool *sends)
{
    onward_window *window = maker->window;
    int32_t segment_of = maker->outcomes[window->rank].segment_of;
    for (int rank = 0; rank < window->size; rank++) {
        struct ow_member *member = &window->members[rank];
        if (member != window->self && maker->outcomes[rank].segment_of != segment_of)
            member->control = NULL;
        member->base = maker->outcomes[rank].base;
        member->keyed = maker->outcomes[rank].keyed;
        member->remote = maker->outcomes[rank].remote;
        member->key = maker->outcomes[rank].key;
        member->path = choose_path(maker, rank);
        *sends |= member->path == OW_BY_FRAGMENTS;
        if (maker->spec->kind == ONWARD_WINDOW_SHARED && member->path != OW_BY_MAPPING)
            return onward_fail(ONWARD_ERR_UNREACHABLE,
                               "rank %d shares no memory with this one: make a shared window on "
                               "the ranks of one host",
                               rank);
    }
    return ONWARD_OK;
}

/* The last round keeps every access back until all ranks are ready to serve it. */
static int make(struct maker *maker)
{
    int own = prepare(maker), status = agree(maker->group, own, NULL);
    OW_ASSUME(status != ONWARD_OK || maker->window);
    if (status != ONWARD_OK || (status = describe(maker)) != ONWARD_OK ||
        (status = place(maker, &own)) != ONWARD_OK)
        return status;
    bool served = false;
    status = agree(maker->group, own == ONWARD_OK ? choose_paths(maker, &served) : own, &served);
    maker->window->fences_in_memory = !served;
    if (served)
        ow_window_set_served(maker->window);
    return status;
}

int onward_window_create(onward_group *group, const struct onward_window_spec *spec,
                         onward_window **window)
{
    if (onward_group_remote_size(group) > 0)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "an inter-group cannot have a window: merge it first");
    onward_context *context = onward_group_context(group);
    struct maker maker = {group, spec};
    ow_enter(context);
    int status = make(&maker);
    if (status == ONWARD_OK)
        *window = maker.window;
    else if (maker.window)
        ow_window_destroy(maker.window);
    ow_leave(context);
    onward_segment_unmap(&maker.spare.segment);
    free(maker.outcomes);
    free(maker.names);
    free(maker.descriptions);
    return status;
}

int onward_window_expose(onward_group *group, void *base, size_t length, onward_window **window)
{
    struct onward_window_spec spec = {ONWARD_WINDOW_EXPOSED, base, length, 1};
    return onward_window_create(group, &spec, window);
}

int onward_window_allocate(onward_group *group, size_t length, void **base, onward_window **window)
{
    struct onward_window_spec spec = {ONWARD_WINDOW_ALLOCATED, NULL, length, 1};
    int status = onward_window_create(group, &spec, window);
    if (status == ONWARD_OK)
        *base = (void *)(*window)->self->mapped;
    return status;
}
