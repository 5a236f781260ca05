/* The collectives in which every rank has one vector of the same length. A lane carries a slice. */
#include "coll_hier.h"

/* Into slices of whole units that are as even as can be. */
static struct spread slice(onward_coll_plan *plan, const struct map *map, size_t total, size_t unit,
                           int index)
{
    struct spread spread = spread_begin(plan, map, total, index);
    size_t units = total / unit, lanes = (size_t)spread.count;
    for (size_t lane = 0; spread.lengths && lane < lanes; lane++)
        spread.lengths[lane] = (units / lanes + (lane < units % lanes)) * unit;
    spread_finish(&spread);
    return spread;
}

static void nest_in_lane(onward_coll_plan *plan, const struct spread *spread,
                         const struct onward_collective *collective)
{
    if (spread->carries)
        onward_coll_nest(plan, spread->map->lane, collective);
    onward_coll_wait(plan);
}

/* A host's ranks report by reducing a byte, so that each waits only once. */
void hier_barrier(onward_coll_plan *plan, const struct map *map)
{
    struct onward_position token = onward_position_at(scratch_list(plan, 1, 1));
    struct spread spread = slice(plan, map, 1, 1, 0);
    reduce_into_lanes(plan, &spread, onward_reduction_of(ONWARD_UINT8, ONWARD_BIT_OR), token,
                      token);
    nest_in_lane(plan, &spread, &(struct onward_collective){ONWARD_BARRIER});
    gather_from_lanes(plan, &spread, token);
}

void hier_bcast(onward_coll_plan *plan, const struct map *map)
{
    const struct onward_buffer *data = &plan->collective->out;
    struct onward_position all = onward_position_of(data);
    struct place root = place_of(map, plan->collective->root);
    struct spread spread = slice(plan, map, data->length, 1, root.index);
    struct onward_collective within = {ONWARD_BROADCAST, root.index, .out = *data};
    struct onward_collective between = {
        ONWARD_BROADCAST, root.host,
        .out = onward_buffer_at(onward_after(all, spread.start), spread.length)};
    if (map->own.host != root.host) {
        nest_in_lane(plan, &spread, &between);
        gather_from_lanes(plan, &spread, all);
    } else if (map->own.index != root.index) {
        onward_coll_nest(plan, map->before, &within);
        onward_coll_wait(plan);
        nest_in_lane(plan, &spread, &between);
    } else {
        if (spread.carries)
            onward_coll_nest(plan, map->lane, &between);
        onward_coll_nest(plan, map->before, &within);
    }
}

/* Leaves this rank's share of its host's sum in its place in `out`, if this rank has a result and
 * that would spoil no input; otherwise in scratch memory. Returns where. */
static struct onward_position sum_host(onward_coll_plan *plan, const struct spread *spread,
                                       bool has_result)
{
    const struct onward_collective *collective = plan->collective;
    struct onward_position share =
        has_result && !(collective->in_place && spread->count > 1)
            ? onward_after(onward_position_of(&collective->out), spread->start)
            : onward_coll_scratch(plan, spread->length);
    reduce_into_lanes(plan, spread, collective->reduction, onward_position_of(input_of(plan)),
                      share);
    return share;
}

void hier_allreduce(onward_coll_plan *plan, const struct map *map)
{
    const struct onward_reduction *reduction = plan->collective->reduction;
    struct onward_position all = onward_position_of(&plan->collective->out);
    struct spread spread = slice(plan, map, input_of(plan)->length, reduction->element, 0);
    struct onward_position share = sum_host(plan, &spread, true);
    struct onward_position result = onward_after(all, spread.start);
    nest_in_lane(plan, &spread,
                 &(struct onward_collective){
                     ONWARD_ALLREDUCE, .in_place = onward_same_position(share, result),
                     .in = onward_buffer_at(share, spread.length),
                     .out = onward_buffer_at(result, spread.length), .reduction = reduction});
    gather_from_lanes(plan, &spread, all);
}

void hier_reduce(onward_coll_plan *plan, const struct map *map)
{
    const struct onward_collective *collective = plan->collective;
    struct place root = place_of(map, collective->root);
    bool is_root = plan->rank == collective->root, at_home = map->own.host == root.host;
    struct spread spread =
        slice(plan, map, input_of(plan)->length, collective->reduction->element, root.index);
    struct onward_position share = sum_host(plan, &spread, is_root);
    struct onward_buffer sums = onward_buffer_at(share, spread.length);
    nest_in_lane(plan, &spread,
                 &(struct onward_collective){ONWARD_REDUCE, root.host, at_home, sums, sums,
                                             .reduction = collective->reduction});
    if (at_home && !is_root)
        onward_coll_send(plan, collective->root, share, spread.length);
    struct onward_position to = onward_position_of(&collective->out);
    for (int lane = spread.first; is_root && lane < spread.first + spread.count; lane++) {
        size_t length = spread.lengths ? spread.lengths[lane] : spread.total;
        if (lane == root.index)
            onward_coll_copy(plan, share, to, length);
        else
            onward_coll_receive(plan, rank_at(map, root.host, lane), to, length);
        to = onward_after(to, length);
    }
}
