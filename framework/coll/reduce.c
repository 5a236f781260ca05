/* Collectives that combine data. Which operands meet depends only on the group's size and the
 * data's length, never on timing, so every run gives the same bits. */
#include "coll/algorithms.h"

enum {
    LARGE = 16384,       /* from here, less data is worth twice the rounds */
    LARGE_BLOCK = 4096,  /* from this much a rank, less data is worth a round for each rank */
    SEGMENT = 128 * 1024 /* of a pipeline */
};

static const struct onward_buffer *input_of(const struct onward_collective *collective)
{
    return collective->in_place ? &collective->out : &collective->in;
}

/* Whether to give each rank one block to reduce. */
static bool worth_cutting(const struct ow_plan *plan, size_t length)
{
    return plan->size > 1 && length >= LARGE &&
           (plan->collective->reduction->commutative || length >= LARGE_BLOCK * (size_t)plan->size);
}

static int power_of_two_in(int size)
{
    return 1 << (31 - __builtin_clz((unsigned)size));
}

/* Recursive doubling: both ranks of a pair do the same sum. The ranks beyond a power of two first
 * hand their data to a neighbour, and later get the result from it. */
static void allreduce_by_doubling(struct ow_plan *plan, struct ow_place mine, struct ow_place out,
                                  size_t length)
{
    int rank = plan->rank, power = power_of_two_in(plan->size), extra = plan->size - power;
    bool paired = rank < 2 * extra;
    if (paired && rank % 2 == 1) {
        ow_plan_send(plan, rank - 1, mine, length);
        ow_plan_wait(plan);
        ow_plan_receive(plan, rank - 1, out, length);
        return;
    }
    if (plan->size == 1) {
        ow_plan_copy(plan, mine, out, length);
        return;
    }
    struct ow_place spare = ow_plan_scratch(plan, length);
    if (paired) {
        ow_plan_merge(plan, rank + 1, spare, mine, out, length);
        ow_plan_wait(plan);
        mine = out;
    }
    int position = paired ? rank / 2 : rank - extra;
    for (int bit = 1; bit < power; bit *= 2) {
        int other = position ^ bit, peer = other < extra ? 2 * other : other + extra;
        ow_plan_send(plan, peer, mine, length);
        ow_plan_merge(plan, peer, spare, mine, out, length);
        ow_plan_wait(plan);
        mine = out;
    }
    if (paired)
        ow_plan_send(plan, rank + 1, out, length);
}

/* Rank 0 does the very sums that doubling would, so that the bits do not depend on the machine. */
static void allreduce_by_star(struct ow_plan *plan, struct ow_place mine, struct ow_place out,
                              size_t length)
{
    size_t size = plan->rank == 0 ? (size_t)plan->size : 0;
    size_t power = size ? (size_t)power_of_two_in(plan->size) : 0, extra = size - power;
    struct ow_place all = ow_plan_scratch(plan, size * length);
    ow_plan_copy(plan, mine, all, size ? length : 0);
    ow_star_in(plan, mine, all, length, length);
    /* Each sum takes the place of its right operand, so a run's sum lies at its last rank. */
    for (size_t i = 0; i < extra; i++) {
        struct ow_place right = ow_after(all, (2 * i + 1) * length);
        ow_plan_combine(plan, ow_after(all, 2 * i * length), right, right, length);
    }
    for (size_t bit = 1; bit < power; bit *= 2) {
        for (size_t i = bit - 1; i < power; i += 2 * bit) {
            struct ow_place left = ow_after(all, (i + OW_MIN(i + 1, extra)) * length);
            struct ow_place right = ow_after(all, (i + bit + OW_MIN(i + bit + 1, extra)) * length);
            ow_plan_combine(plan, left, right, 2 * bit == power ? out : right, length);
        }
    }
    ow_star_out(plan, out, length);
}

/* Each rank holds partial results for the blocks from its own on, and in each round passes the
 * further half to the rank that it starts at. For any size of group, that takes the fewest rounds
 * and the least data (Traeff's circulant algorithm). It does not keep the order of ranks. */
static void reduce_blocks_by_halving(struct ow_plan *plan, const struct ow_cut *cut,
                                     struct ow_place in, struct ow_place all, struct ow_place own)
{
    struct ow_place spare = ow_plan_spare(plan, cut->total);
    struct ow_span out[2], kept[2];
    for (int held = plan->size; held > 1; in = all) {
        int passed = held / 2;
        held -= passed;
        ow_cut_arc(plan, cut, held, passed, out);
        ow_cut_arc(plan, cut, 0, passed, kept);
        for (int i = 0; i < 2; i++) {
            size_t at = kept[i].start;
            ow_plan_send(plan, ow_ring(plan, held), ow_after(in, out[i].start), out[i].length);
            ow_plan_merge(plan, ow_ring(plan, -held), ow_after(spare, at), ow_after(in, at),
                          held == 1 ? own : ow_after(all, at), kept[i].length);
        }
        ow_plan_wait(plan);
        /* Of an odd number, the middle block sat the round out. */
        ow_cut_arc(plan, cut, passed, held - passed, kept);
        ow_plan_copy(plan, ow_after(in, kept[0].start), ow_after(all, kept[0].start),
                     kept[0].length);
    }
}

/* Each rank gets its block from one rank after another, downwards: first the lower ranks, and then
 * from the top the higher ones, which are summed apart so as to keep the order. */
static void reduce_blocks_in_order(struct ow_plan *plan, const struct ow_cut *cut,
                                   struct ow_place in, struct ow_place own)
{
    struct ow_span span = ow_cut_span(cut, plan->rank, plan->rank + 1);
    struct ow_place mine = ow_after(in, span.start), higher = ow_plan_scratch(plan, span.length);
    struct ow_place spare = ow_plan_scratch(plan, span.length);
    for (int distance = 1; distance < plan->size; distance++) {
        int to = ow_ring(plan, distance), from = ow_ring(plan, -distance);
        struct ow_span theirs = ow_cut_span(cut, to, to + 1);
        bool top = from == plan->size - 1;
        ow_plan_send(plan, to, ow_after(in, theirs.start), theirs.length);
        ow_plan_receive(plan, from, top ? higher : spare, span.length);
        ow_plan_wait(plan);
        if (from < plan->rank) {
            ow_plan_combine(plan, spare, mine, own, span.length);
            mine = own;
        } else if (!top) {
            ow_plan_combine(plan, spare, higher, higher, span.length);
        }
    }
    if (plan->rank < plan->size - 1)
        ow_plan_combine(plan, mine, higher, own, span.length);
}

/* Leaves this rank's block of the result at `own`. `all` is room for every block; it may be `in`,
 * and `own` may be its block of either. */
static void reduce_blocks(struct ow_plan *plan, const struct ow_cut *cut, struct ow_place in,
                          struct ow_place all, struct ow_place own)
{
    if (plan->collective->reduction->commutative)
        reduce_blocks_by_halving(plan, cut, in, all, own);
    else
        reduce_blocks_in_order(plan, cut, in, own);
}

void ow_allreduce(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct ow_place in = ow_place_of(input_of(collective)), out = ow_place_of(&collective->out);
    size_t length = collective->out.length;
    if (!worth_cutting(plan, length)) {
        if (ow_star_is_best(plan) && length < LARGE)
            allreduce_by_star(plan, in, out, length);
        else
            allreduce_by_doubling(plan, in, out, length);
        return;
    }
    struct ow_cut cut = ow_cut_evenly(length, collective->reduction->element, plan->size);
    reduce_blocks(plan, &cut, in, out, ow_after(out, ow_cut_start(&cut, plan->rank)));
    ow_allgather_blocks(plan, &cut, out);
}

void ow_reduce(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct ow_place mine = ow_place_of(input_of(collective));
    size_t length = input_of(collective)->length;
    bool root = plan->rank == collective->root;
    struct ow_tree tree;
    ow_tree_init(&tree, plan, collective->root);

    /* By blocks a root takes in twice the data, as it does from a tree of four ranks. */
    bool cutting = plan->size > 4 && worth_cutting(plan, length);
    struct ow_place sum = root                       ? ow_place_of(&collective->out)
                          : cutting || tree.children ? ow_plan_scratch(plan, length)
                                                     : mine;
    if (cutting) {
        struct ow_cut cut = ow_cut_evenly(length, collective->reduction->element, plan->size);
        reduce_blocks(plan, &cut, mine, sum, ow_after(sum, ow_cut_start(&cut, plan->rank)));
        ow_gather_blocks(plan, &tree, &cut, sum);
        return;
    }
    struct ow_place spare = ow_plan_spare(plan, tree.children ? length : 0);
    for (int i = 0; i < tree.children; i++, mine = sum) {
        ow_plan_merge(plan, tree.down[i].peer, spare, mine, sum, length);
        ow_plan_wait(plan);
    }
    if (root)
        ow_plan_copy(plan, mine, sum, length);
    else
        ow_plan_send(plan, tree.up.peer, mine, length);
}

void ow_reduce_scatter(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct ow_place in = ow_place_of(input_of(collective)), out = ow_place_of(&collective->out);
    size_t total = input_of(collective)->length;
    struct ow_cut cut = {total / (size_t)plan->size, total};
    if (collective->lengths) {
        size_t *starts =
            (size_t *)ow_plan_scratch(plan, ((size_t)plan->size + 1) * sizeof total).at;
        for (int i = 0; starts && i <= plan->size; i++)
            starts[i] = i == 0 ? 0 : starts[i - 1] + collective->lengths[i - 1];
        cut.starts = starts;
    }
    struct ow_span mine = ow_cut_span(&cut, plan->rank, plan->rank + 1);
    bool commutative = collective->reduction->commutative;

    if (plan->size == 1 || (!commutative && !worth_cutting(plan, total))) {
        struct ow_place all = plan->size == 1 ? out : ow_plan_scratch(plan, total);
        allreduce_by_doubling(plan, in, all, total);
        ow_plan_wait(plan);
        ow_plan_copy(plan, ow_after(all, mine.start), out, mine.length);
        return;
    }
    /* In place, the result would overwrite blocks that have yet to be sent. */
    struct ow_place own = collective->in_place ? ow_plan_scratch(plan, mine.length) : out;
    bool partial_results = commutative && plan->size > 2;
    reduce_blocks(plan, &cut, in, ow_plan_scratch(plan, partial_results ? total : 0), own);
    ow_plan_copy(plan, own, out, mine.length);
}

/* Each rank's sum covers twice as many ranks after each round. */
static void scan_by_doubling(struct ow_plan *plan, struct ow_place mine, struct ow_place out,
                             size_t length, bool exclusive)
{
    struct ow_place spare = ow_plan_scratch(plan, length);
    struct ow_place sum = exclusive ? ow_plan_scratch(plan, length) : out;
    for (int distance = 1; distance < plan->size; distance *= 2) {
        if (distance < plan->size - plan->rank)
            ow_plan_send(plan, plan->rank + distance, mine, length);
        if (distance > plan->rank)
            continue;
        ow_plan_merge(plan, plan->rank - distance, spare, mine, sum, length);
        ow_plan_wait(plan);
        mine = sum;
        if (exclusive && distance == 1)
            ow_plan_copy(plan, spare, out, length);
        else if (exclusive)
            ow_plan_combine(plan, spare, out, out, length);
    }
    if (!exclusive)
        ow_plan_copy(plan, mine, out, length);
}

/* Segments flow from each rank to the next, which sends and receives every byte once. */
static void scan_by_pipeline(struct ow_plan *plan, struct ow_place in, struct ow_place out,
                             size_t length, bool exclusive)
{
    size_t element = plan->collective->reduction->element;
    size_t segment = OW_MAX(SEGMENT - SEGMENT % element, element);
    struct ow_place spare =
        exclusive ? ow_plan_scratch(plan, segment) : ow_plan_spare(plan, segment);
    struct ow_place carry = ow_plan_scratch(plan, exclusive ? segment : 0);
    for (size_t at = 0; at < length; at += segment) {
        size_t part = OW_MIN(segment, length - at);
        struct ow_place mine = ow_after(in, at), sum = exclusive ? carry : ow_after(out, at);
        if (plan->rank > 0)
            ow_plan_merge(plan, plan->rank - 1, spare, mine, sum, part);
        ow_plan_wait(plan);
        if (plan->rank < plan->size - 1)
            ow_plan_send(plan, plan->rank + 1, plan->rank > 0 ? sum : mine, part);
        if (plan->rank > 0 && exclusive)
            ow_plan_copy(plan, spare, ow_after(out, at), part);
        else if (plan->rank == 0 && !exclusive)
            ow_plan_copy(plan, mine, sum, part);
    }
}

void ow_scan(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct ow_place in = ow_place_of(input_of(collective)), out = ow_place_of(&collective->out);
    size_t length = input_of(collective)->length;
    bool exclusive = collective->kind == ONWARD_EXSCAN;
    /* A pipeline needs enough segments to fill it. */
    if (length >= SEGMENT / 2 * (size_t)plan->size)
        scan_by_pipeline(plan, in, out, length, exclusive);
    else
        scan_by_doubling(plan, in, out, length, exclusive);
}
