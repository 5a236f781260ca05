/* Groups, as the coll layer and the runtime see them. */
#ifndef OW_COLL_GROUP_H
#define OW_COLL_GROUP_H

#include "message/group.h"

#include <onward/list.h>

struct ow_group {
    struct onward_group base;
    /* Every rank, of both sides, in a second match space that no program's message can enter. */
    struct onward_group whole;
    int size;          /* of this side */
    int first;         /* where this side starts in `whole` */
    int references;    /* the program's, and one for each running schedule; under the lock */
    uint64_t ids_made; /* the world's alone; under the lock */
    bool crowded;      /* the world's alone */
    struct ow_group *world;
    struct onward_list link; /* the world's is the head */
    int job_ranks[];
};

static inline struct ow_group *ow_group_of(const onward_group *group)
{
    return ONWARD_CONTAINER(group, struct ow_group, base);
}

static inline bool ow_group_is_inter(const struct ow_group *group)
{
    return group->size != group->whole.peer_count;
}

/* Where the group's collectives send their messages. */
static inline onward_group *ow_group_channel(struct ow_group *group)
{
    return ow_group_is_inter(group) ? &group->whole : &group->base;
}

/* Drops a reference, with the context locked. */
void ow_group_release(struct ow_group *group);

/* Makes the group of all the job's ranks on one context. `crowded` says that the ranks take turns
 * on one host's CPUs, and must be the same on all of them. */
int ow_world_create(onward_context *context, struct ow_messenger *messenger, int rank, int size,
                    bool crowded, onward_group **world);

/* A barrier that no collective of the program's can match, even one that some rank has skipped. */
int ow_start_finalize_barrier(onward_group *world, onward_request **request);

/* Frees it, and any group made from it that the program has not freed. The context is gone. */
void ow_world_destroy(onward_group *world);

#endif
