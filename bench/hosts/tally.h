/* Counts what one rank's plan would do, in a simulated job. */
#ifndef BENCH_TALLY_H
#define BENCH_TALLY_H

#include <onward/coll_plan.h>

struct tally {
    size_t rounds;         /* that have a message to or from another host */
    size_t messages;       /* to other hosts */
    size_t sent, received; /* bytes, to and from them */
};

/* Plans nest two deep. Those of one round are counted as if they ran in turn. */
// NOLINTNEXTLINE(misc-no-recursion)
static inline void tally_plan(const onward_coll_plan *plan, struct tally *tally)
{
    struct onward_coll_action action;
    int host = onward_group_host(plan->group, plan->rank);
    bool counted = false;
    for (size_t i = 0; onward_coll_plan_read(plan, i, &action); i++) {
        if (action.verb == ONWARD_COLL_NEST)
            tally_plan(action.nested, tally);
        if (action.verb == ONWARD_COLL_WAIT)
            counted = false;
        if (action.verb > ONWARD_COLL_ABSORB || onward_group_host(plan->group, action.peer) == host)
            continue;
        tally->rounds += !counted;
        counted = true;
        tally->messages += action.verb == ONWARD_COLL_SEND;
        *(action.verb == ONWARD_COLL_SEND ? &tally->sent : &tally->received) += action.length;
    }
}

/* Plans a collective of doubles from root 0, with `length` bytes from or for each rank, and counts
 * that. The plan is the caller's. */
static inline int tally_collective(onward_group *world, enum onward_collective_kind kind,
                                   size_t length, struct tally *tally, onward_coll_plan **plan)
{
    struct onward_collective_shape shape;
    int status = onward_collective_shape(world, kind, 0, &shape);
    if (status != ONWARD_OK)
        return status;
    /* No plan runs, so these need only be two different addresses. */
    static char in, out;
    size_t all = length * (size_t)onward_group_size(world);
    struct onward_collective collective = {
        kind, .in = {&in, shape.in.blocks == ONWARD_BLOCKS_ALL ? all : length},
        .out = {&out, shape.out.blocks == ONWARD_BLOCKS_ALL ? all : length},
        .reduction = kind >= ONWARD_REDUCE ? onward_reduction_of(ONWARD_DOUBLE, ONWARD_SUM) : NULL};
    status = onward_collective_init(world, &collective, plan);
    if (status == ONWARD_OK)
        tally_plan(*plan, tally);
    return status;
}

#endif
