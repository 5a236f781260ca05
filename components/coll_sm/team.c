/* A group's outboxes, which it gets once it has been used a few times. */
#include "coll_sm.h"

#include <pthread.h>
#include <stdlib.h>

/* One descriptor serves all the groups of a context. */
struct shared_doorbell {
    struct onward_list node;
    onward_context *context;
    onward_doorbell *doorbell;
    uint64_t name;
    size_t users;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct onward_list doorbells = {&doorbells, &doorbells};

static struct shared_doorbell *hold_doorbell(onward_context *context)
{
    struct shared_doorbell *found = NULL;
    pthread_mutex_lock(&mutex);
    ONWARD_LIST_EACH (node, &doorbells)
        if (ONWARD_CONTAINER(node, struct shared_doorbell, node)->context == context)
            found = ONWARD_CONTAINER(node, struct shared_doorbell, node);
    if (!found && (found = calloc(1, sizeof *found))) {
        found->context = context;
        if (onward_doorbell_open(context, &found->doorbell, &found->name) == ONWARD_OK) {
            onward_list_append(&doorbells, &found->node);
        } else {
            free(found);
            found = NULL;
        }
    }
    if (found)
        found->users++;
    pthread_mutex_unlock(&mutex);
    return found;
}

static void release_doorbell(struct shared_doorbell *shared)
{
    pthread_mutex_lock(&mutex);
    if (shared && --shared->users == 0) {
        onward_list_remove(&shared->node);
        onward_doorbell_close(shared->doorbell);
        free(shared);
    }
    pthread_mutex_unlock(&mutex);
}

void sm_ring(const struct team *team, int rank)
{
    onward_doorbell_ring(team->doorbell->doorbell, team->outboxes[rank].doorbell);
}

int sm_attach(onward_group *group, struct onward_coll_module *module)
{
    int size = onward_group_size(group);
    if (size < 2 || size > sm_params.ranks)
        return ONWARD_ERR_UNSUPPORTED;
    int host = onward_host_of(onward_group_job_rank(group, 0));
    for (int rank = 1; rank < size; rank++)
        if (host < 0 || onward_host_of(onward_group_job_rank(group, rank)) != host)
            return ONWARD_ERR_UNSUPPORTED;
    struct team *team = malloc(sizeof *team);
    if (!team)
        return onward_fail_errno("cannot keep a group's state");
    *team = (struct team){.rank = onward_group_rank(group),
                          .size = size,
                          .planned = 1,
                          .next = 1,
                          .all_done = 1,
                          .group = group,
                          .context = onward_group_context(group)};
    team->traced = onward_tracing();
    onward_list_init(&team->queue);
    module->state = team;
    module->kinds = (1U << (ONWARD_EXSCAN + 1)) - 1 - (1U << ONWARD_GATHERV) -
                    (1U << ONWARD_SCATTERV) - (1U << ONWARD_ALLGATHERV) - (1U << ONWARD_ALLTOALLV);
    module->set_up_after = (unsigned)sm_params.set_up_after;
    return ONWARD_OK;
}

static void release(struct team *team)
{
    onward_callback_remove(team->hook);
    release_doorbell(team->doorbell);
    onward_segment_unmap(&team->segment);
    free(team->occupancy);
    team->hook = NULL;
    team->doorbell = NULL;
    team->occupancy = NULL;
}

/* A user who keeps messages out of shared memory keeps collectives out too. */
static bool routes_share_memory(const struct team *team)
{
    bool all = true;
    for (int rank = 0; rank < team->size && all; rank++)
        all = onward_route_shares_memory(team->context, onward_group_job_rank(team->group, rank));
    return all;
}

static int join_outboxes(void *argument, onward_request **request)
{
    struct team *team = argument;
    (void)request;
    team->usable =
        team->name.file && routes_share_memory(team) &&
        (team->rank == 0 || onward_segment_map(&team->name, &team->segment) == ONWARD_OK) &&
        (team->occupancy = calloc(1, sizeof *team->occupancy)) &&
        (team->doorbell = hold_doorbell(team->context)) && sm_add_hook(team) == ONWARD_OK;
    if (team->usable)
        ((struct outbox *)team->segment.base)[team->rank].doorbell = team->doorbell->name;
    return ONWARD_OK;
}

static int conclude(void *argument, onward_request **request)
{
    struct team *team = argument;
    (void)request;
    if (team->usable)
        team->outboxes = team->segment.base;
    else
        release(team);
    return ONWARD_OK;
}

/* If any rank lacks something, the group does without. */
void sm_set_up(void *state, onward_coll_plan *plan)
{
    static const struct onward_coll_step joining = {join_outboxes}, concluding = {conclude};
    struct team *team = state;
    team->oversubscribed = plan->oversubscribed;
    if (team->rank == 0 && routes_share_memory(team) &&
        onward_segment_create((size_t)team->size * sizeof(struct outbox), &team->segment) ==
            ONWARD_OK)
        team->name = team->segment.name;
    onward_coll_nest(
        plan, plan->group,
        &(struct onward_collective){ONWARD_BROADCAST, .out = {&team->name, sizeof team->name}});
    onward_coll_wait(plan);
    onward_coll_add_step(plan, &joining, team);
    onward_coll_nest(
        plan, plan->group,
        &(struct onward_collective){ONWARD_ALLREDUCE, .in_place = true,
                                    .out = {&team->usable, sizeof team->usable},
                                    .reduction = onward_reduction_of(ONWARD_INT32, ONWARD_MIN)});
    onward_coll_wait(plan);
    onward_coll_add_step(plan, &concluding, team);
}

void sm_detach(void *state)
{
    struct team *team = state;
    if (team->outboxes)
        sm_publish_done(team, UINT64_MAX);
    sm_drop_queue(team);
    release(team);
    free(team);
}
