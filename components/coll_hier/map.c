/* A group's map of hosts, and its subgroups. Making it sends nothing, and takes linear time. */
#include "coll_hier.h"

#include <stdlib.h>

static int out_of_memory(void)
{
    return onward_fail_errno("cannot map the hosts of a group");
}

static bool spans_hosts(const onward_group *group)
{
    int first = onward_group_host(group, 0);
    for (int rank = onward_group_size(group); rank-- > 1;)
        if (onward_group_host(group, rank) != first)
            return true;
    return false;
}

/* Gives each rank the number of its host, and returns how many there are, or an error. */
static int number_hosts(const onward_group *group, int size, int *hosts)
{
    /* An open hash table of 1 + the lowest rank on each host. */
    size_t room = (size_t)size + (size_t)size / 2;
    int *table = calloc(room, sizeof *table), count = 0;
    if (!table)
        return out_of_memory();
    for (int rank = 0; rank < size; rank++) {
        int name = onward_group_host(group, rank);
        size_t at = (uint64_t)((uint32_t)name * UINT32_C(0x9e3779b1)) * room >> 32;
        while (table[at] && onward_group_host(group, table[at] - 1) != name)
            at = (at + 1) % room;
        if (table[at]) {
            hosts[rank] = hosts[table[at] - 1];
        } else {
            table[at] = rank + 1;
            hosts[rank] = count++;
        }
    }
    free(table);
    return count;
}

/* A counting sort by host, which `slots` holds until then. */
static int sort_ranks(struct map *map, int size)
{
    map->first_slots = calloc((size_t)map->hosts + 1, sizeof *map->first_slots);
    map->ranks = calloc((size_t)size, sizeof *map->ranks);
    if (!map->first_slots || !map->ranks)
        return out_of_memory();
    for (int rank = 0; rank < size; rank++)
        map->first_slots[map->slots[rank]]++;
    map->lanes = size;
    for (int host = 0, end = 0; host < map->hosts; host++) {
        map->lanes = MIN(map->lanes, map->first_slots[host]);
        map->first_slots[host] = end += map->first_slots[host];
    }
    map->first_slots[map->hosts] = size;
    bool consecutive = true;
    for (int rank = size; rank-- > 0;) {
        int slot = --map->first_slots[map->slots[rank]];
        map->slots[rank] = slot;
        map->ranks[slot] = rank;
        consecutive &= slot == rank;
    }
    if (consecutive) {
        free(map->ranks);
        free(map->slots);
        map->ranks = map->slots = NULL;
    }
    return ONWARD_OK;
}

struct place place_of(const struct map *map, int rank)
{
    int slot = map->slots ? map->slots[rank] : rank, host = 0;
    for (int step = 1 << (31 - __builtin_clz((unsigned)map->hosts)); step > 0; step /= 2)
        if (step < map->hosts - host && map->first_slots[host + step] <= slot)
            host += step;
    return (struct place){host, slot - map->first_slots[host]};
}

static int make_subgroups(struct map *map, onward_group *group)
{
    int neighbours = ranks_on(map, map->own.host);
    int in_lane = map->own.index < map->lanes ? map->hosts : 0;
    int *ranks = calloc((size_t)onward_group_size(group), sizeof *ranks);
    if (!ranks)
        return out_of_memory();
    for (int index = 0; index < neighbours; index++)
        ranks[index] = rank_at(map, map->own.host, index);
    int status = onward_coll_subgroup(group, neighbours, ranks, &map->before);
    if (status == ONWARD_OK)
        status = onward_coll_subgroup(group, neighbours, ranks, &map->after);
    for (int host = 0; host < in_lane; host++)
        ranks[host] = rank_at(map, host, map->own.index);
    if (status == ONWARD_OK)
        status = onward_coll_subgroup(group, in_lane, ranks, &map->lane);
    free(ranks);
    /* A group that is itself too deep a subgroup can have none, on any rank. */
    return status == ONWARD_ERR_ARGUMENT ? ONWARD_ERR_UNSUPPORTED : status;
}

static int fill(struct map *map, onward_group *group)
{
    int size = onward_group_size(group);
    if (!(map->slots = calloc((size_t)size, sizeof *map->slots)))
        return out_of_memory();
    if ((map->hosts = number_hosts(group, size, map->slots)) < 0)
        return map->hosts;
    int status = map->hosts == size ? ONWARD_ERR_UNSUPPORTED : sort_ranks(map, size);
    if (status != ONWARD_OK)
        return status;
    map->own = place_of(map, onward_group_rank(group));
    return make_subgroups(map, group);
}

int map_create(onward_group *group, struct map **made)
{
    if (onward_group_remote_size(group) > 0 || !spans_hosts(group))
        return ONWARD_ERR_UNSUPPORTED;
    struct map *map = calloc(1, sizeof *map);
    if (!map)
        return out_of_memory();
    int status = fill(map, group);
    if (status == ONWARD_OK)
        *made = map;
    else
        map_destroy(map);
    return status;
}

void map_destroy(struct map *map)
{
    onward_group_free(map->lane);
    onward_group_free(map->after);
    onward_group_free(map->before);
    free(map->slots);
    free(map->ranks);
    free(map->first_slots);
    free(map);
}
