/* Groups, as the library's layers see them. Those that take a collective to make are in coll/. */
#ifndef OW_GROUP_H
#define OW_GROUP_H

#include "message/group.h"

#include <onward/group.h>
#include <onward/list.h>

struct ow_group;

/* The groups of one context. */
struct ow_groups {
    struct onward_list all;
    const int *hosts; /* by rank of the job, the lowest rank on its host */
    int rank, size;   /* in the job */
    uint64_t ids_made;
    void (*detach)(struct ow_group *group); /* frees a group's `selection` */
};

struct ow_group {
    struct onward_group base;
    struct ow_selection *selection; /* the coll layer's; NULL until the first collective */
    int latest_tag, latest_root;    /* of its latest collective, for reports */
    /* Every rank, of both sides, in a second match space that no program's message can enter. */
    struct onward_group whole;
    int size;       /* of this side */
    int first;      /* where this side starts in `whole` */
    int references; /* its maker's, and one for each plan; under the lock */
    int subgroups;  /* how many have been asked for */
    bool on_one_host;
    struct ow_groups *groups;
    struct ow_group *united; /* an inter-group's `whole` as a group, once it has been needed */
    struct ow_group *shadows[ONWARD_SHADOWS]; /* likewise; they take the last paths */
    struct onward_neighbours *neighbours;     /* from malloc, with its lists */
    struct onward_list link;
    int job_ranks[];
};

/* An id is the serial number of a group that the program made, then the path from that to a
 * subgroup, and then the bit that sets `whole` apart. */
enum { OW_SUBGROUPS = 8, OW_PATH_BITS = 7, OW_SERIAL_BITS = OW_GROUP_ID_BITS - 1 - OW_PATH_BITS };

static inline struct ow_group *ow_group_of(const onward_group *group)
{
    return ONWARD_CONTAINER(group, struct ow_group, base);
}

static inline bool ow_group_is_inter(const struct ow_group *group)
{
    return group->size != group->whole.peer_count;
}

/* The id of the program's group that this one is, or is part of. */
static inline uint64_t ow_serial_of(uint64_t id)
{
    return id & ((UINT64_C(1) << OW_SERIAL_BITS) - 1);
}

static inline uint64_t ow_group_serial(const struct ow_group *group)
{
    return ow_serial_of(group->base.id);
}

/* The way from that group to this one, which is 0 for itself. */
static inline uint64_t ow_group_path(const struct ow_group *group)
{
    return (group->base.id >> OW_SERIAL_BITS) % (1U << OW_PATH_BITS);
}

static inline int ow_group_job_rank(const struct ow_group *group, int whole_rank)
{
    return group->whole.peers ? group->whole.peers[whole_rank] : whole_rank;
}

/* Where the ranks that messages name start in `whole`. */
static inline int ow_group_first_peer(const struct ow_group *group)
{
    return group->first == 0 && ow_group_is_inter(group) ? group->size : 0;
}

/* How many ranks the first side has. */
static inline int ow_group_boundary(const struct ow_group *group)
{
    return group->first ? group->first : group->size;
}

/* Making a group. These lock the context themselves. */

/* An id that no other rank makes, so one rank can pick it and tell the rest. */
uint64_t ow_group_new_id(struct ow_group *parent);
void ow_group_set_id(struct ow_group *group, uint64_t id);

/* A group with room for `room` job ranks, or for the job's own order if that is 0. Until it is
 * published, free() frees it. NULL sets the error text. */
struct ow_group *ow_group_allocate(int room);
/* Of `total` ranks this is `rank`, and the first side has `boundary`: all, but in an inter-group.
 */
void ow_group_arrange(struct ow_group *group, int rank, int boundary, int total);
/* Puts it on its parent's context. */
onward_group *ow_group_publish(struct ow_group *group, const struct ow_group *parent, uint64_t id);

/* Makes and publishes a group of the ranks of `whole`, with the sides that `boundary` gives. */
struct ow_group *ow_group_copy(const struct ow_group *group, int boundary, uint64_t id);

int ow_check_group_rank(int rank, int size);
/* Whether the ranks are below `size`, and no two the same. */
int ow_check_rank_list(const int *ranks, int count, int size);
/* Whether a blocking call may make a group of some ranks of this one. */
int ow_check_parent(const onward_group *parent);

/* Waits for a message that other ranks depend on, so a callback's error is left for later. It
 * frees the request, and passes on a `status` that is an error without touching it. */
int ow_group_await(int status, onward_request **request, struct onward_result *result);

/* The rest need the context locked. */

/* Makes the group of all ranks, for which `groups` has been filled in. */
int ow_groups_init(struct ow_groups *groups, onward_context *context,
                   struct ow_messenger *messenger, onward_group **world);
/* Frees every group that is left. Their selections are gone. */
void ow_groups_destroy(struct ow_groups *groups);

void ow_group_release(struct ow_group *group);

#endif
