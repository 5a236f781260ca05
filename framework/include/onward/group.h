/* Groups: ordered sets of ranks, each with a match space of its own. <onward.h> gives the rules
 * for all calls.
 *
 * A call that makes a group is a collective, with the rules and errors of <onward/coll.h>. The new
 * group is on its parent's context, and is the caller's until it is freed or the job ends.
 *
 * An inter-group has two sides. Its rank and size are those of the caller's side, while messages
 * name ranks of the other. A collective on it spans both sides, as one group in which the side
 * whose rank 0 is lower in the job comes first, unless it is ONWARD_ACROSS. */
#ifndef ONWARD_GROUP_H
#define ONWARD_GROUP_H

#include <onward/message.h>

/* Any thread may ask these. They cannot fail. Only an inter-group has a remote size above 0. */
ONWARD_API int onward_group_rank(const onward_group *group);
ONWARD_API int onward_group_size(const onward_group *group);
ONWARD_API int onward_group_remote_size(const onward_group *group);
ONWARD_API uint64_t onward_group_id(const onward_group *group);
ONWARD_API onward_context *onward_group_context(const onward_group *group);

/* The rank in the job of a rank of the group, or of an inter-group's other side. Any thread may
 * ask. ONWARD_ERR_RANK. */
ONWARD_API int onward_group_job_rank(const onward_group *group, int rank);
ONWARD_API int onward_group_remote_job_rank(const onward_group *group, int rank);

/* The lowest rank of the job on the host of a rank of the group. Any thread may ask.
 * ONWARD_ERR_RANK. */
ONWARD_API int onward_group_host(const onward_group *group, int rank);

/* Neighbours: the ranks that this one hears from, and talks to, in a neighbourhood collective. A
 * rank may be listed several times, and its blocks then match in order. The block of
 * ONWARD_NO_RANK is skipped. */
enum { ONWARD_NO_RANK = -3 };

struct onward_neighbours {
    int source_count, destination_count;
    const int *sources, *destinations;
    /* Entries 2i and 2i + 1 are the two ways along an axis of a grid, and what is sent one way
     * comes from the other. That matters where both are the same rank. */
    bool grid;
};

/* Gives this rank its neighbours, once, while no other thread uses the group. It copies the lists
 * and sends nothing. ONWARD_ERR_RANK, _ARGUMENT, _STATE, _MEMORY. */
ONWARD_API int onward_group_set_neighbours(onward_group *group,
                                           const struct onward_neighbours *neighbours);

/* They last as long as the group; NULL if it has none. Any thread may ask. */
ONWARD_API const struct onward_neighbours *onward_group_neighbours(const onward_group *group);

/* Blocks. Makes a group of the same ranks, with the same neighbours. */
ONWARD_API int onward_group_dup(onward_group *group, onward_group **copy);

/* The same without blocking. The copy may be used once that has succeeded, and freed at any time.
 */
ONWARD_API int onward_group_idup(onward_group *group, onward_group **copy,
                                 onward_request **request);

/* Blocks. Makes a group for each colour, ordered by key and then by old rank. A negative colour
 * gives NULL. An inter-group splits into inter-groups, and a colour on one side only gives NULL. */
ONWARD_API int onward_group_split(onward_group *group, int colour, int key, onward_group **part);

/* Blocks. Makes a group of the listed ranks of `parent`, in that order. Only they take part; any
 * other caller gets NULL at once. Calls that overlap in time need different tags, which are apart
 * from those of messages. ONWARD_ERR_RANK; ONWARD_ERR_ARGUMENT for an inter-group, or a rank that
 * is listed twice. */
ONWARD_API int onward_group_create(onward_group *parent, int count, const int *ranks, int tag,
                                   onward_group **group);

/* Blocks. Makes an inter-group of two groups that share no rank, each of which calls it. Their
 * leaders meet in `bridge`, under a tag as above; only they need give those three arguments.
 * ONWARD_ERR_RANK, ONWARD_ERR_ARGUMENT. */
ONWARD_API int onward_group_connect(onward_group *side, int leader, onward_group *bridge,
                                    int remote_leader, int tag, onward_group **inter);

/* Blocks. Makes one group of an inter-group's sides. A side that alone says `last` comes last.
 * ONWARD_ERR_ARGUMENT for any other group. */
ONWARD_API int onward_group_merge(onward_group *inter, bool last, onward_group **merged);

/* A shadow has the ranks of its group and a match space of its own, for a layer that sends beside
 * the program: MPI's partitioned calls use both. Getting one sends nothing. It belongs to the
 * group, and is for messages only. ONWARD_ERR_ARGUMENT, ONWARD_ERR_MEMORY. */
enum { ONWARD_SHADOWS = 2 };
ONWARD_API int onward_group_shadow(onward_group *group, unsigned index, onward_group **shadow);

/* Gives up a group, without waiting for other ranks. What is running on it goes on. NULL and the
 * groups that belong to the library are ignored. */
ONWARD_API void onward_group_free(onward_group *group);

#endif
