/* A group's life, and what may be asked about it. */
#include "group/group.h"
#include "progress/context.h"

#include <stdlib.h>
#include <string.h>

void ow_group_set_id(struct ow_group *group, uint64_t id)
{
    group->base.id = id;
    group->whole.id = id | UINT64_C(1) << (OW_GROUP_ID_BITS - 1);
}

uint64_t ow_group_new_id(struct ow_group *parent)
{
    struct ow_groups *groups = parent->groups;
    ow_enter(parent->base.context);
    uint64_t made = groups->ids_made++;
    ow_unlock(parent->base.context);
    return OW_FIRST_FREE_ID + made * (uint64_t)groups->size + (uint64_t)groups->rank;
}

struct ow_group *ow_group_allocate(int room)
{
    struct ow_group *group = malloc(sizeof *group + (size_t)room * sizeof(int));
    if (!group) {
        onward_fail_errno("cannot make a group of %d ranks", room);
        return NULL;
    }
    *group = (struct ow_group){.whole.peers = room ? group->job_ranks : NULL, .references = 1};
    return group;
}

void ow_group_arrange(struct ow_group *group, int rank, int boundary, int total)
{
    group->whole.rank = rank;
    group->whole.peer_count = total;
    group->first = rank < boundary ? 0 : boundary;
    group->size = rank < boundary ? boundary : total - boundary;
    group->base.rank = rank - group->first;
    group->base.peer_count = boundary == total ? total : total - group->size;
    group->base.peers = group->whole.peers ? group->whole.peers + ow_group_first_peer(group) : NULL;
}

static bool is_on_one_host(const struct ow_group *group)
{
    const struct ow_groups *groups = group->groups;
    for (int rank = 0; rank < group->whole.peer_count; rank++)
        if (groups->hosts[ow_group_job_rank(group, rank)] != groups->hosts[groups->rank])
            return false;
    return true;
}

onward_group *ow_group_publish(struct ow_group *group, const struct ow_group *parent, uint64_t id)
{
    group->base.context = group->whole.context = parent->base.context;
    group->base.messenger = group->whole.messenger = parent->base.messenger;
    group->groups = parent->groups;
    group->on_one_host = is_on_one_host(group);
    ow_group_set_id(group, id);
    ow_enter(group->base.context);
    onward_list_append(&group->groups->all, &group->link);
    ow_unlock(group->base.context);
    return &group->base;
}

struct ow_group *ow_group_copy(const struct ow_group *group, int boundary, uint64_t id)
{
    int total = group->whole.peer_count;
    struct ow_group *copy = ow_group_allocate(group->whole.peers ? total : 0);
    if (!copy)
        return NULL;
    if (group->whole.peers)
        memcpy(copy->job_ranks, group->whole.peers, (size_t)total * sizeof(int));
    ow_group_arrange(copy, group->whole.rank, boundary, total);
    ow_group_publish(copy, group, id);
    return copy;
}

int ow_groups_init(struct ow_groups *groups, onward_context *context,
                   struct ow_messenger *messenger, onward_group **world)
{
    const struct ow_group job = {.base = {.context = context, .messenger = messenger},
                                 .whole = {.rank = groups->rank, .peer_count = groups->size},
                                 .groups = groups};
    struct ow_group *made = ow_group_copy(&job, groups->size, OW_WORLD_ID);
    if (!made)
        return ONWARD_ERR_MEMORY;
    *world = &made->base;
    return ONWARD_OK;
}

static void destroy(struct ow_group *group)
{
    onward_list_remove(&group->link);
    free(group->neighbours);
    free(group);
}

void ow_groups_destroy(struct ow_groups *groups)
{
    ONWARD_LIST_EACH (node, &groups->all)
        destroy(ONWARD_CONTAINER(node, struct ow_group, link));
}

void ow_group_release(struct ow_group *group)
{
    if (--group->references > 0)
        return;
    if (group->selection)
        group->groups->detach(group);
    if (group->united)
        ow_group_release(group->united);
    for (int i = 0; i < ONWARD_SHADOWS; i++)
        if (group->shadows[i])
            ow_group_release(group->shadows[i]);
    if (group->base.messenger)
        ow_forget_group(&group->base);
    destroy(group);
}

int onward_group_shadow(onward_group *group, unsigned index, onward_group **shadow)
{
    struct ow_group *self = ow_group_of(group);
    if (index >= ONWARD_SHADOWS || group->id != ow_group_serial(self))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a group that the program made has %d shadows",
                           ONWARD_SHADOWS);
    uint64_t path = (1U << OW_PATH_BITS) - 1 - index;
    ow_enter(group->context);
    if (!self->shadows[index])
        self->shadows[index] =
            ow_group_copy(self, ow_group_boundary(self), group->id + (path << OW_SERIAL_BITS));
    struct ow_group *made = self->shadows[index];
    ow_unlock(group->context);
    if (made)
        *shadow = &made->base;
    return made ? ONWARD_OK : ONWARD_ERR_MEMORY;
}

void onward_group_free(onward_group *group)
{
    if (!group)
        return;
    onward_context *context = group->context;
    ow_enter(context);
    if (group->id != OW_WORLD_ID)
        ow_group_release(ow_group_of(group));
    ow_unlock(context);
}

int onward_group_rank(const onward_group *group)
{
    return group->rank;
}

int onward_group_size(const onward_group *group)
{
    return ow_group_of(group)->size;
}

int onward_group_remote_size(const onward_group *group)
{
    return ow_group_of(group)->whole.peer_count - ow_group_of(group)->size;
}

uint64_t onward_group_id(const onward_group *group)
{
    return group->id;
}

onward_context *onward_group_context(const onward_group *group)
{
    return group->context;
}

int ow_check_group_rank(int rank, int size)
{
    if (rank < 0 || rank >= size)
        return onward_fail(ONWARD_ERR_RANK, "there is no rank %d in a group of %d", rank, size);
    return ONWARD_OK;
}

int onward_group_job_rank(const onward_group *group, int rank)
{
    const struct ow_group *self = ow_group_of(group);
    int status = ow_check_group_rank(rank, self->size);
    return status == ONWARD_OK ? ow_group_job_rank(self, self->first + rank) : status;
}

int onward_group_remote_job_rank(const onward_group *group, int rank)
{
    int status = ow_check_group_rank(rank, onward_group_remote_size(group));
    return status == ONWARD_OK ? group->peers[rank] : status;
}

int onward_group_host(const onward_group *group, int rank)
{
    int job_rank = onward_group_job_rank(group, rank);
    return job_rank < 0 ? job_rank : ow_group_of(group)->groups->hosts[job_rank];
}
