/* Scan and exscan. */
#include "algorithms.h"

/* Hillis and Steele. Each rank's sum covers twice as many ranks after each round. */
void scan_recursive_doubling(onward_coll_plan *plan)
{
    struct onward_position mine = onward_position_of(input_of(plan));
    struct onward_position out = onward_position_of(&plan->collective->out);
    size_t length = input_of(plan)->length;
    bool exclusive = plan->collective->kind == ONWARD_EXSCAN;
    struct onward_position spare = onward_coll_scratch(plan, length);
    struct onward_position sum = exclusive ? onward_coll_scratch(plan, length) : out;
    for (int distance = 1; distance < plan->size; distance *= 2) {
        if (distance < plan->size - plan->rank)
            onward_coll_send(plan, plan->rank + distance, mine, length);
        if (distance > plan->rank)
            continue;
        onward_coll_merge(plan, plan->rank - distance, spare, mine, sum, length);
        onward_coll_wait(plan);
        mine = sum;
        if (exclusive && distance == 1)
            onward_coll_copy(plan, spare, out, length);
        else if (exclusive)
            onward_coll_combine(plan, spare, out, out, length);
    }
    if (!exclusive)
        onward_coll_copy(plan, mine, out, length);
}

/* Segments flow from each rank to the next, which sends and receives every byte once. */
void scan_pipeline(onward_coll_plan *plan)
{
    struct onward_position in = onward_position_of(input_of(plan));
    struct onward_position out = onward_position_of(&plan->collective->out);
    size_t length = input_of(plan)->length;
    bool exclusive = plan->collective->kind == ONWARD_EXSCAN;
    size_t element = plan->collective->reduction->element;
    size_t segment = MIN(MAX(SCAN_SEGMENT - SCAN_SEGMENT % element, element), length);
    struct onward_position spare =
        exclusive ? onward_coll_scratch(plan, segment) : onward_coll_spare(plan, segment);
    struct onward_position carry = onward_coll_scratch(plan, exclusive ? segment : 0);
    for (size_t at = 0; at < length; at += segment) {
        size_t part = MIN(segment, length - at);
        struct onward_position mine = onward_after(in, at),
                               sum = exclusive ? carry : onward_after(out, at);
        if (plan->rank > 0)
            onward_coll_merge(plan, plan->rank - 1, spare, mine, sum, part);
        onward_coll_wait(plan);
        if (plan->rank < plan->size - 1)
            onward_coll_send(plan, plan->rank + 1, plan->rank > 0 ? sum : mine, part);
        if (plan->rank > 0 && exclusive)
            onward_coll_copy(plan, spare, onward_after(out, at), part);
        else if (plan->rank == 0 && !exclusive)
            onward_coll_copy(plan, mine, sum, part);
    }
}
