/* Spreading a stream over lanes, and the steps that take it into them and out again. */
#include "coll_hier.h"

#include <string.h>

void *scratch_list(onward_coll_plan *plan, int count, size_t size)
{
    void *list = (void *)onward_coll_scratch(plan, (size_t)count * size).at;
    return list ? memset(list, 0, (size_t)count * size) : NULL;
}

static int lanes_for(enum onward_collective_kind kind, const struct map *map, size_t total)
{
    /* A sum also reads every rank's data, at about half the cost of sending it. Beyond TERMS_MAX
     * ranks, to count that would make the shares too short for the network. */
    enum { TERMS_MAX = 16, FEW_LANES = 4 };
    int passes = kind >= ONWARD_REDUCE ? (MIN(map->lanes, TERMS_MAX) + 1) / 2 : 1;
    size_t worth = total * (size_t)passes / (size_t)hier_params.lane_work;
    /* Two or three lanes do not pay for the unequal blocks that they leave within a host. But a
     * broadcast keeps its shares long, since short ones would go down a tree. */
    if (worth > 1 && kind != ONWARD_BROADCAST)
        worth = MAX(worth, FEW_LANES);
    return (int)MIN(worth, (size_t)map->lanes);
}

struct spread spread_begin(onward_coll_plan *plan, const struct map *map, size_t total, int index)
{
    int worth = lanes_for(plan->collective->kind, map, total);
    size_t *lengths =
        worth > 1 ? scratch_list(plan, ranks_on(map, map->own.host), sizeof *lengths) : NULL;
    if (lengths)
        return (struct spread){map, 0, worth, total, lengths};
    return (struct spread){map, index < map->lanes ? index : 0, 1, total};
}

void spread_finish(struct spread *spread)
{
    int index = spread->map->own.index;
    spread->carries = index >= spread->first && index < spread->first + spread->count;
    if (spread->carries)
        spread->length = spread->lengths ? spread->lengths[index] : spread->total;
    for (int lane = 0; spread->lengths && lane < index; lane++)
        spread->start += spread->lengths[lane];
}

/* More components take equal blocks than unequal ones, so those are nested as what they are. */
static bool are_equal(const size_t *lengths, int count, size_t *total)
{
    bool equal = true;
    *total = 0;
    for (int i = 0; i < count; i++) {
        equal &= lengths[i] == lengths[0];
        *total += lengths[i];
    }
    return equal;
}

void nest_allgather(onward_coll_plan *plan, onward_group *group, struct onward_position all,
                    const size_t *lengths)
{
    int count = onward_group_size(group);
    size_t total;
    struct onward_collective allgather = {ONWARD_ALLGATHER, .in_place = true};
    if (are_equal(lengths, count, &total)) {
        allgather.out = onward_buffer_at(all, total);
    } else {
        struct onward_buffer *parts = scratch_list(plan, count, sizeof *parts);
        for (int i = 0; parts && i < count; all = onward_after(all, lengths[i++]))
            parts[i] = onward_buffer_at(all, lengths[i]);
        allgather.kind = ONWARD_ALLGATHERV;
        allgather.outs = parts;
    }
    onward_coll_nest(plan, group, &allgather);
    onward_coll_wait(plan);
}

void nest_reduce_scatter(onward_coll_plan *plan, onward_group *group, struct onward_position all,
                         const size_t *lengths, struct onward_position own)
{
    size_t total;
    bool equal = are_equal(lengths, onward_group_size(group), &total);
    onward_coll_nest(
        plan, group,
        &(struct onward_collective){ONWARD_REDUCE_SCATTER, .in = onward_buffer_at(all, total),
                                    .out = onward_buffer_at(own, lengths[onward_group_rank(group)]),
                                    .reduction = plan->collective->reduction,
                                    .lengths = equal ? NULL : lengths});
    onward_coll_wait(plan);
}

void reduce_into_lanes(onward_coll_plan *plan, const struct spread *spread,
                       const struct onward_reduction *reduction, struct onward_position in,
                       struct onward_position share)
{
    if (spread->lengths) {
        nest_reduce_scatter(plan, spread->map->before, in, spread->lengths, share);
        return;
    }
    onward_coll_nest(plan, spread->map->before,
                     &(struct onward_collective){ONWARD_REDUCE, spread->first,
                                                 spread->carries && onward_same_position(in, share),
                                                 onward_buffer_at(in, spread->total),
                                                 onward_buffer_at(share, spread->length),
                                                 .reduction = reduction});
    onward_coll_wait(plan);
}

void gather_from_lanes(onward_coll_plan *plan, const struct spread *spread,
                       struct onward_position all)
{
    if (spread->lengths) {
        nest_allgather(plan, spread->map->after, all, spread->lengths);
        return;
    }
    onward_coll_nest(plan, spread->map->after,
                     &(struct onward_collective){ONWARD_BROADCAST, spread->first,
                                                 .out = onward_buffer_at(all, spread->total)});
    onward_coll_wait(plan);
}
