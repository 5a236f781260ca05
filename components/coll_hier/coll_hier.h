/* Collectives for groups that span hosts. Each is made of collectives within the hosts and between
 * them, which other components plan, so that data crosses between two hosts once.
 *
 *                  host 0   host 1   host 2
 *       lane 0       0 ------ 3 ------ 5        A rank's *index* is its place on its host, and the
 *       lane 1       1 ------ 4 ------ 6        ranks of one index form a *lane*, if every host
 *                    2                 7        has one.
 *
 * Short data takes one lane. Long data is spread over several, so that no single rank does all the
 * sums and sends of its host. That adds no round, as a pipeline would. See Traeff and Hunold:
 * Decomposing MPI collectives for exploiting multi-lane communication. IEEE Cluster, 2020. */
#ifndef COLL_HIER_H
#define COLL_HIER_H

#include <onward/coll_plan.h>
#include <sys/param.h>

struct place {
    int host, index;
};

/* Where the ranks of a group are. Hosts are numbered in the order of their lowest ranks. A *slot*
 * is a rank's place in the list of all, host by host. */
struct map {
    int hosts, lanes;
    int *first_slots;   /* by host, and then the size of the group */
    int *ranks, *slots; /* by slot and by rank; NULL if each host has a run of consecutive ranks */
    struct place own;
    /* The ranks of this host by index, for the steps before and after the one between hosts. A
     * component may run a group's collectives in order, so in one group the first step of a
     * collective would wait for the network to bring the last step of the one before. */
    onward_group *before, *after;
    onward_group *lane; /* by host; NULL for a rank that is in none */
};

static inline int ranks_on(const struct map *map, int host)
{
    return map->first_slots[host + 1] - map->first_slots[host];
}

static inline int rank_at(const struct map *map, int host, int index)
{
    int slot = map->first_slots[host] + index;
    return map->ranks ? map->ranks[slot] : slot;
}

/* Whether all have as many ranks. */
static inline bool hosts_are_alike(const struct map *map)
{
    return map->lanes * map->hosts == map->first_slots[map->hosts];
}

/* map.c */

/* ONWARD_ERR_UNSUPPORTED unless there are several hosts, and one has several ranks. */
int map_create(onward_group *group, struct map **made);
void map_destroy(struct map *map);
struct place place_of(const struct map *map, int rank);

/* lanes.c */

/* How a stream is divided among the lanes that carry it between hosts. */
struct spread {
    const struct map *map;
    int first, count; /* the lanes; several begin with lane 0 */
    size_t total;
    size_t *lengths; /* with several lanes: the share of each index of this host */

    /* Set by spread_finish(). */
    bool carries;         /* this rank is in one of the lanes */
    size_t start, length; /* its share */
};

/* Takes as many lanes as `total` bytes are worth, or else that of `index` if there is one. The
 * caller then sets the `lengths` of several lanes, and finishes. */
struct spread spread_begin(onward_coll_plan *plan, const struct map *map, size_t total, int index);
void spread_finish(struct spread *spread);

/* These are for the ranks of a host, and each is a round. The first leaves each lane's share of the
 * host's sum at `share`; that may be the place of the share in `in` only if there is one lane. In
 * the second, each lane's share of `all` gets to every rank. */
void reduce_into_lanes(onward_coll_plan *plan, const struct spread *spread,
                       const struct onward_reduction *reduction, struct onward_position in,
                       struct onward_position share);
void gather_from_lanes(onward_coll_plan *plan, const struct spread *spread,
                       struct onward_position all);

/* Each is a round, for a stream in which each rank of `group` has a part of the given length. The
 * allgather is in place. */
void nest_allgather(onward_coll_plan *plan, onward_group *group, struct onward_position all,
                    const size_t *lengths);
void nest_reduce_scatter(onward_coll_plan *plan, onward_group *group, struct onward_position all,
                         const size_t *lengths, struct onward_position own);

/* Zeroed scratch memory for a list; NULL if there is none. */
void *scratch_list(onward_coll_plan *plan, int count, size_t size);

typedef void composition(onward_coll_plan *plan, const struct map *map);

/* vectors.c */
composition hier_barrier, hier_bcast, hier_reduce, hier_allreduce;
/* blocks.c. The last needs hosts that are alike. */
composition hier_allgather, hier_reduce_scatter, hier_gather, hier_scatter, hier_alltoall;

struct hier_params {
    int64_t lane_work, block_limit;
};
extern struct hier_params hier_params;

static inline const struct onward_buffer *input_of(const onward_coll_plan *plan)
{
    return plan->collective->in_place ? &plan->collective->out : &plan->collective->in;
}

#endif
