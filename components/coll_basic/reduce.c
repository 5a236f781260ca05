/* Reduce, allreduce and reduce-scatter. Which operands meet never depends on timing, so every run
 * gives the same bits. */
#include "algorithms.h"

static int power_of_two_in(int size)
{
    return 1 << (31 - __builtin_clz((unsigned)size));
}

/* Recursive doubling: both ranks of a pair do the same sum. The ranks beyond a power of two first
 * hand their data to a neighbour, and later get the result from it. */
static void double_sums(onward_coll_plan *plan, struct onward_position mine,
                        struct onward_position out, size_t length)
{
    int rank = plan->rank, power = power_of_two_in(plan->size), extra = plan->size - power;
    bool paired = rank < 2 * extra;
    if (paired && rank % 2 == 1) {
        onward_coll_send(plan, rank - 1, mine, length);
        onward_coll_wait(plan);
        onward_coll_receive(plan, rank - 1, out, length);
        return;
    }
    if (plan->size == 1) {
        onward_coll_copy(plan, mine, out, length);
        return;
    }
    struct onward_position spare = onward_coll_scratch(plan, length);
    if (paired) {
        onward_coll_merge(plan, rank + 1, spare, mine, out, length);
        onward_coll_wait(plan);
        mine = out;
    }
    int position = paired ? rank / 2 : rank - extra;
    for (int bit = 1; bit < power; bit *= 2) {
        int other = position ^ bit, peer = other < extra ? 2 * other : other + extra;
        onward_coll_send(plan, peer, mine, length);
        onward_coll_merge(plan, peer, spare, mine, out, length);
        onward_coll_wait(plan);
        mine = out;
    }
    if (paired)
        onward_coll_send(plan, rank + 1, out, length);
}

void allreduce_recursive_doubling(onward_coll_plan *plan)
{
    double_sums(plan, onward_position_of(input_of(plan)),
                onward_position_of(&plan->collective->out), plan->collective->out.length);
}

/* Does the very sums that doubling would, so that the bits do not depend on the machine. `all` has
 * the data of every rank, and is spoiled. */
static void sum_in_order(onward_coll_plan *plan, struct onward_position all,
                         struct onward_position out, size_t length)
{
    size_t power = (size_t)power_of_two_in(plan->size), extra = (size_t)plan->size - power;
    if (plan->size == 1)
        onward_coll_copy(plan, all, out, length);
    /* Each sum takes the place of its right operand, so a run's sum lies at its last rank. */
    for (size_t i = 0; i < extra; i++) {
        struct onward_position right = onward_after(all, (2 * i + 1) * length);
        onward_coll_combine(plan, onward_after(all, 2 * i * length), right, right, length);
    }
    for (size_t bit = 1; bit < power; bit *= 2) {
        for (size_t i = bit - 1; i < power; i += 2 * bit) {
            struct onward_position left = onward_after(all, (i + MIN(i + 1, extra)) * length);
            struct onward_position right =
                onward_after(all, (i + bit + MIN(i + bit + 1, extra)) * length);
            onward_coll_combine(plan, left, right, 2 * bit == power ? out : right, length);
        }
    }
}

static void sum_on_root(onward_coll_plan *plan, int root, struct onward_position mine,
                        struct onward_position out, size_t length)
{
    size_t kept = plan->rank == root ? length : 0;
    struct onward_position all = onward_coll_scratch(plan, kept * (size_t)plan->size);
    onward_coll_copy(plan, mine, onward_after(all, kept * (size_t)root), kept);
    fan_in(plan, root, mine, all, length, length);
    if (plan->rank == root)
        sum_in_order(plan, all, out, length);
}

static void sum_on_rank_0(onward_coll_plan *plan, struct onward_position mine,
                          struct onward_position out, size_t length)
{
    sum_on_root(plan, 0, mine, out, length);
    fan_out(plan, 0, out, length);
}

/* Every rank gets the data of every other, in one round. */
void allreduce_direct(onward_coll_plan *plan)
{
    size_t length = plan->collective->out.length;
    struct partition partition = {length, length * (size_t)plan->size};
    struct onward_position all = onward_coll_scratch(plan, partition.total);
    allgather_blocks_direct(plan, &partition, onward_position_of(input_of(plan)), all);
    sum_in_order(plan, all, onward_position_of(&plan->collective->out), length);
}

void allreduce_linear(onward_coll_plan *plan)
{
    sum_on_rank_0(plan, onward_position_of(input_of(plan)),
                  onward_position_of(&plan->collective->out), plan->collective->out.length);
}

/* The first phase of the algorithms for long data. Each leaves this rank's block of the result at
 * `own`. `all` is room for every block; it may be `in`, and `own` may be its block of either. */

/* Each rank holds partial results for the blocks from its own on, and in each round passes the
 * further half to the rank that it starts at. For any size of group, that takes the fewest rounds
 * and the least data (Traeff's form of recursive halving). It does not keep the order of ranks. */
static void halve_blocks(onward_coll_plan *plan, const struct partition *partition,
                         struct onward_position in, struct onward_position all,
                         struct onward_position own)
{
    struct onward_position spare = onward_coll_spare(plan, partition->total);
    struct span out[2], kept[2];
    for (int held = plan->size; held > 1; in = all) {
        int passed = held / 2;
        held -= passed;
        ring_spans(plan, partition, held, passed, out);
        ring_spans(plan, partition, 0, passed, kept);
        for (int i = 0; i < 2; i++) {
            size_t at = kept[i].start;
            onward_coll_send(plan, ring_rank(plan, held), onward_after(in, out[i].start),
                             out[i].length);
            onward_coll_merge(plan, ring_rank(plan, -held), onward_after(spare, at),
                              onward_after(in, at), held == 1 ? own : onward_after(all, at),
                              kept[i].length);
        }
        onward_coll_wait(plan);
        /* Of an odd number, the middle block sat the round out. */
        ring_spans(plan, partition, passed, held - passed, kept);
        onward_coll_copy(plan, onward_after(in, kept[0].start), onward_after(all, kept[0].start),
                         kept[0].length);
    }
}

/* Each rank gets its block from one rank after another, downwards: first the lower ranks, and then
 * from the top the higher ones, which are summed apart so as to keep the order. */
static void exchange_blocks_in_order(onward_coll_plan *plan, const struct partition *partition,
                                     struct onward_position in, struct onward_position own)
{
    struct span span = span_of(partition, plan->rank, plan->rank + 1);
    struct onward_position mine = onward_after(in, span.start),
                           higher = onward_coll_scratch(plan, span.length);
    struct onward_position spare = onward_coll_scratch(plan, span.length);
    for (int distance = 1; distance < plan->size; distance++) {
        int to = ring_rank(plan, distance), from = ring_rank(plan, -distance);
        struct span theirs = span_of(partition, to, to + 1);
        bool top = from == plan->size - 1;
        onward_coll_send(plan, to, onward_after(in, theirs.start), theirs.length);
        onward_coll_receive(plan, from, top ? higher : spare, span.length);
        onward_coll_wait(plan);
        if (from < plan->rank) {
            onward_coll_combine(plan, spare, mine, own, span.length);
            mine = own;
        } else if (!top) {
            onward_coll_combine(plan, spare, higher, higher, span.length);
        }
    }
    if (plan->rank < plan->size - 1)
        onward_coll_combine(plan, mine, higher, own, span.length);
}

/* Each rank gets its block from all others in one round. */
static void exchange_blocks_at_once(onward_coll_plan *plan, const struct partition *partition,
                                    struct onward_position in, struct onward_position own)
{
    struct span mine = ring_span(plan, partition, 0);
    struct onward_position terms = onward_coll_scratch(plan, mine.length * (size_t)plan->size);
    for (int distance = 1; distance < plan->size; distance++) {
        struct span theirs = ring_span(plan, partition, distance);
        int from = ring_rank(plan, -distance);
        onward_coll_send(plan, ring_rank(plan, distance), onward_after(in, theirs.start),
                         theirs.length);
        onward_coll_receive(plan, from, onward_after(terms, mine.length * (size_t)from),
                            mine.length);
    }
    onward_coll_copy(plan, onward_after(in, mine.start),
                     onward_after(terms, mine.length * (size_t)plan->rank), mine.length);
    onward_coll_wait(plan);
    sum_in_order(plan, terms, own, mine.length);
}

static void reduce_blocks(onward_coll_plan *plan, const struct partition *partition,
                          struct onward_position in, struct onward_position all)
{
    struct onward_position own = onward_after(all, start_of(partition, plan->rank));
    if (plan->size == 1)
        onward_coll_copy(plan, in, own, partition->total);
    else if (plan->collective->reduction->commutative)
        halve_blocks(plan, partition, in, all, own);
    else
        exchange_blocks_in_order(plan, partition, in, own);
}

static struct partition partition_input(const onward_coll_plan *plan)
{
    return partition_evenly(input_of(plan)->length, plan->collective->reduction->element,
                            plan->size);
}

/* Rabenseifner's: a reduce-scatter, and then an allgather. */
void allreduce_rabenseifner(onward_coll_plan *plan)
{
    struct onward_position out = onward_position_of(&plan->collective->out);
    struct partition partition = partition_input(plan);
    reduce_blocks(plan, &partition, onward_position_of(input_of(plan)), out);
    allgather_blocks_bruck(plan, &partition, onward_after(out, start_of(&partition, plan->rank)),
                           out, ONWARD_NO_RANK);
}

/* The same with one round for each phase. */
void allreduce_direct_blocks(onward_coll_plan *plan)
{
    struct onward_position out = onward_position_of(&plan->collective->out);
    struct partition partition = partition_input(plan);
    struct onward_position own = onward_after(out, start_of(&partition, plan->rank));
    exchange_blocks_at_once(plan, &partition, onward_position_of(input_of(plan)), own);
    allgather_blocks_direct(plan, &partition, own, out);
}

/* Patarasuk and Yuan: both phases go round the ring. It does not keep the order of ranks. */
void allreduce_ring(onward_coll_plan *plan)
{
    struct onward_position in = onward_position_of(input_of(plan));
    struct onward_position out = onward_position_of(&plan->collective->out);
    struct partition partition = partition_input(plan);
    struct onward_position spare = onward_coll_spare(plan, partition.each);
    if (plan->size == 1)
        onward_coll_copy(plan, in, out, partition.total);
    for (int distance = 1; distance < plan->size; distance++) {
        struct span passed = ring_span(plan, &partition, -distance);
        struct span summed = ring_span(plan, &partition, -distance - 1);
        onward_coll_send(plan, ring_rank(plan, 1),
                         onward_after(distance == 1 ? in : out, passed.start), passed.length);
        onward_coll_merge(plan, ring_rank(plan, -1), spare, onward_after(in, summed.start),
                          onward_after(out, summed.start), summed.length);
        onward_coll_wait(plan);
    }
    allgather_blocks_ring(plan, &partition, out);
}

/* Where a rank of a reduce keeps `length` bytes of sums. */
static struct onward_position room_for_sums(onward_coll_plan *plan, size_t length)
{
    return plan->rank == plan->collective->root ? onward_position_of(&plan->collective->out)
                                                : onward_coll_scratch(plan, length);
}

void reduce_linear(onward_coll_plan *plan)
{
    sum_on_root(plan, plan->collective->root, onward_position_of(input_of(plan)),
                onward_position_of(&plan->collective->out), input_of(plan)->length);
}

void reduce_binomial(onward_coll_plan *plan)
{
    struct onward_position mine = onward_position_of(input_of(plan));
    size_t length = input_of(plan)->length;
    struct tree tree;
    tree_init(&tree, plan);
    struct onward_position sum = room_for_sums(plan, tree.children ? length : 0);
    struct onward_position spare = tree.children ? onward_coll_spare(plan, length) : sum;
    for (int i = 0; i < tree.children; i++, mine = sum) {
        onward_coll_merge(plan, tree.down[i].peer, spare, mine, sum, length);
        onward_coll_wait(plan);
    }
    if (tree.up.peer == plan->rank)
        onward_coll_copy(plan, mine, sum, length);
    else
        onward_coll_send(plan, tree.up.peer, mine, length);
}

/* Rabenseifner's: a reduce-scatter, and then a gather. */
void reduce_rabenseifner(onward_coll_plan *plan)
{
    struct partition partition = partition_input(plan);
    struct onward_position sums = room_for_sums(plan, partition.total);
    struct tree tree;
    tree_init(&tree, plan);
    reduce_blocks(plan, &partition, onward_position_of(input_of(plan)), sums);
    gather_up_tree(plan, &tree, &partition, sums);
}

/* Reduce-scatter */

static struct partition partition_as_asked(onward_coll_plan *plan)
{
    const size_t *lengths = plan->collective->lengths;
    size_t total = input_of(plan)->length, room = ((size_t)plan->size + 1) * sizeof total;
    size_t each = total / (size_t)plan->size;
    size_t *starts = lengths ? (size_t *)onward_coll_scratch(plan, room).at : NULL;
    for (int i = 0; starts && i <= plan->size; i++)
        starts[i] = i == 0 ? 0 : starts[i - 1] + lengths[i - 1];
    return (struct partition){each, total, starts};
}

/* An allreduce, of which each rank keeps its block. */
static void reduce_scatter_by_allreduce(onward_coll_plan *plan, bool linear)
{
    struct onward_position out = onward_position_of(&plan->collective->out);
    struct partition partition = partition_as_asked(plan);
    struct span mine = ring_span(plan, &partition, 0);
    struct onward_position all = plan->size == 1 ? out : onward_coll_scratch(plan, partition.total);
    (linear ? sum_on_rank_0 : double_sums)(plan, onward_position_of(input_of(plan)), all,
                                           partition.total);
    onward_coll_wait(plan);
    onward_coll_copy(plan, onward_after(all, mine.start), out, mine.length);
}

void reduce_scatter_linear(onward_coll_plan *plan)
{
    reduce_scatter_by_allreduce(plan, true);
}

void reduce_scatter_recursive_doubling(onward_coll_plan *plan)
{
    reduce_scatter_by_allreduce(plan, false);
}

void reduce_scatter_direct(onward_coll_plan *plan)
{
    struct partition partition = partition_as_asked(plan);
    exchange_blocks_at_once(plan, &partition, onward_position_of(input_of(plan)),
                            onward_position_of(&plan->collective->out));
}

static void reduce_scatter_by_blocks(onward_coll_plan *plan, bool halving)
{
    if (plan->size == 1) {
        reduce_scatter_recursive_doubling(plan);
        return;
    }
    struct onward_position in = onward_position_of(input_of(plan));
    struct onward_position out = onward_position_of(&plan->collective->out);
    struct partition partition = partition_as_asked(plan);
    size_t length = ring_span(plan, &partition, 0).length;
    /* In place, the result would overwrite blocks that have yet to be sent. */
    struct onward_position own =
        plan->collective->in_place ? onward_coll_scratch(plan, length) : out;
    if (halving)
        halve_blocks(plan, &partition, in,
                     onward_coll_scratch(plan, plan->size > 2 ? partition.total : 0), own);
    else
        exchange_blocks_in_order(plan, &partition, in, own);
    onward_coll_copy(plan, own, out, length);
}

void reduce_scatter_recursive_halving(onward_coll_plan *plan)
{
    reduce_scatter_by_blocks(plan, true);
}

void reduce_scatter_pairwise(onward_coll_plan *plan)
{
    reduce_scatter_by_blocks(plan, false);
}
