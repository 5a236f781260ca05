/* Collectives that only move data. */
#include "coll/algorithms.h"

enum {
    FEW_RANKS = 8,       /* up to here, a root is quickest talking to each rank itself */
    SMALL_BLOCK = 1024,  /* up to here, fewer messages are worth forwarding blocks for */
    TINY_BLOCK = 256,    /* the same when every block would be forwarded several times */
    LARGE_SHARE = 16384, /* from this many bytes a rank, a broadcast is bound by bandwidth */
    NOBODY = -1,
};

struct ow_cut ow_cut_evenly(size_t total, size_t unit, int blocks)
{
    size_t row = unit * (size_t)blocks;
    return (struct ow_cut){.each = (total + row - 1) / row * unit, .total = total};
}

void ow_cut_arc(const struct ow_plan *plan, const struct ow_cut *cut, int distance, int count,
                struct ow_span spans[2])
{
    int first = ow_ring(plan, distance), wrapped = OW_MAX(count - (plan->size - first), 0);
    spans[0] = ow_cut_span(cut, first, first + count - wrapped);
    spans[1] = ow_cut_span(cut, 0, wrapped);
}

/* A run of ranks is led by the root if that is among them, and otherwise by its first. */
static struct ow_branch run_of(int first, int width, int size, int root)
{
    int end = first + OW_MIN(width, size - first);
    return (struct ow_branch){first <= root && root < end ? root : first, first, end};
}

void ow_tree_init(struct ow_tree *tree, const struct ow_plan *plan, int root)
{
    tree->children = 0;
    tree->up = (struct ow_branch){plan->rank, 0, plan->size};
    for (int width = 1; width < plan->size; width *= 2) {
        int mine = plan->rank & -width, other = mine ^ width;
        if (other >= plan->size)
            continue;
        int leader = run_of(mine & other, 2 * width, plan->size, root).peer;
        if (leader != plan->rank) {
            tree->up = run_of(mine, width, plan->size, root);
            tree->up.peer = leader;
            return;
        }
        tree->down[tree->children++] = run_of(other, width, plan->size, root);
    }
}

static void send_branch(struct ow_plan *plan, const struct ow_branch *branch,
                        const struct ow_cut *cut, struct ow_place all)
{
    struct ow_span span = ow_cut_span(cut, branch->first, branch->end);
    if (branch->peer != plan->rank)
        ow_plan_send(plan, branch->peer, ow_after(all, span.start), span.length);
}

static void receive_branch(struct ow_plan *plan, const struct ow_branch *branch,
                           const struct ow_cut *cut, struct ow_place all)
{
    struct ow_span span = ow_cut_span(cut, branch->first, branch->end);
    if (branch->peer != plan->rank)
        ow_plan_receive(plan, branch->peer, ow_after(all, span.start), span.length);
}

void ow_gather_blocks(struct ow_plan *plan, const struct ow_tree *tree, const struct ow_cut *cut,
                      struct ow_place all)
{
    for (int i = 0; i < tree->children; i++)
        receive_branch(plan, &tree->down[i], cut, all);
    ow_plan_wait(plan);
    send_branch(plan, &tree->up, cut, all);
}

static void scatter_blocks(struct ow_plan *plan, const struct ow_tree *tree,
                           const struct ow_cut *cut, struct ow_place all)
{
    receive_branch(plan, &tree->up, cut, all);
    ow_plan_wait(plan);
    for (int i = tree->children; i-- > 0;)
        send_branch(plan, &tree->down[i], cut, all);
    ow_plan_wait(plan);
}

/* Each rank holds the blocks from its own on, and about doubles their number in each round. For
 * any size of group, that takes the fewest rounds and moves each block to each rank once. This
 * rank's block is at `own`. Rank `full` has them all already, and is sent none. */
static void spread_blocks(struct ow_plan *plan, const struct ow_cut *cut, struct ow_place own,
                          struct ow_place all, int full)
{
    int rounds = 0;
    while ((plan->size - 1) >> rounds)
        rounds++;
    struct ow_span mine = ow_cut_span(cut, plan->rank, plan->rank + 1), out[2], in[2];
    for (int held = 1; rounds-- > 0;) {
        int more = ((plan->size - 1) >> rounds) + 1 - held;
        int to = ow_ring(plan, -held), from = ow_ring(plan, held);
        ow_cut_arc(plan, cut, 0, more, out);
        ow_cut_arc(plan, cut, held, more, in);
        for (int i = 0; i < 2; i++) {
            if (to != full)
                ow_plan_send(plan, to, held == 1 ? own : ow_after(all, out[i].start),
                             out[i].length);
            if (plan->rank != full)
                ow_plan_receive(plan, from, ow_after(all, in[i].start), in[i].length);
        }
        ow_plan_wait(plan);
        if (held == 1)
            ow_plan_copy(plan, own, ow_after(all, mine.start), mine.length);
        held += more;
    }
    if (plan->size == 1)
        ow_plan_copy(plan, own, all, mine.length);
}

void ow_allgather_blocks(struct ow_plan *plan, const struct ow_cut *cut, struct ow_place all)
{
    spread_blocks(plan, cut, ow_after(all, ow_cut_start(cut, plan->rank)), all, NOBODY);
}

void ow_star_in(struct ow_plan *plan, struct ow_place mine, struct ow_place all, size_t stride,
                size_t length)
{
    if (plan->rank > 0)
        ow_plan_send(plan, 0, mine, length);
    for (int peer = 1; plan->rank == 0 && peer < plan->size; peer++)
        ow_plan_receive(plan, peer, ow_after(all, stride * (size_t)peer), length);
    ow_plan_wait(plan);
}

void ow_star_out(struct ow_plan *plan, struct ow_place data, size_t length)
{
    if (plan->rank > 0)
        ow_plan_receive(plan, 0, data, length);
    for (int peer = 1; plan->rank == 0 && peer < plan->size; peer++)
        ow_plan_send(plan, peer, data, length);
}

void ow_barrier(struct ow_plan *plan, const struct onward_collective *collective)
{
    (void)collective;
    static const char token;
    struct ow_place said = {.at = (uintptr_t)&token}, heard = ow_plan_scratch(plan, sizeof token);
    if (ow_star_is_best(plan)) {
        ow_star_in(plan, said, heard, 0, sizeof token);
        ow_star_out(plan, heard, sizeof token);
        return;
    }
    for (int distance = 1; distance < plan->size; distance *= 2) {
        ow_plan_send(plan, ow_ring(plan, distance), said, sizeof token);
        ow_plan_receive(plan, ow_ring(plan, -distance), heard, sizeof token);
        ow_plan_wait(plan);
    }
}

void ow_broadcast(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct ow_place data = ow_place_of(&collective->out);
    size_t length = collective->out.length;
    struct ow_tree tree;
    ow_tree_init(&tree, plan, collective->root);

    /* In blocks no rank sends more than twice the data; with four ranks, nor does a tree's root. */
    if (plan->size > 4 && length >= LARGE_SHARE * (size_t)OW_MIN(plan->size, 64)) {
        struct ow_cut cut = ow_cut_evenly(length, ONWARD_PIECE_ALIGNMENT, plan->size);
        scatter_blocks(plan, &tree, &cut, data);
        spread_blocks(plan, &cut, ow_after(data, ow_cut_start(&cut, plan->rank)), data,
                      collective->root);
        return;
    }
    if (plan->rank != collective->root) {
        ow_plan_receive(plan, tree.up.peer, data, length);
        ow_plan_wait(plan);
    }
    for (int i = tree.children; i-- > 0;)
        ow_plan_send(plan, tree.down[i].peer, data, length);
}

/* A buffer for each rank: those of a list, or else equal parts of one. */
struct blocks {
    const struct onward_buffer *list;
    struct ow_place all;
    size_t each;
};

static struct blocks blocks_of(const struct ow_plan *plan, const struct onward_buffer *list,
                               const struct onward_buffer *all)
{
    return (struct blocks){list, ow_place_of(all), all->length / (size_t)plan->size};
}

static struct ow_place block(const struct blocks *blocks, int rank)
{
    return blocks->list ? ow_place_of(&blocks->list[rank])
                        : ow_after(blocks->all, blocks->each * (size_t)rank);
}

static size_t block_length(const struct blocks *blocks, int rank)
{
    return blocks->list ? blocks->list[rank].length : blocks->each;
}

/* Where block 0 would be, for a rank that has room only for the blocks below it in the tree. */
static struct ow_place subtree_scratch(struct ow_plan *plan, const struct ow_tree *tree,
                                       const struct ow_cut *cut)
{
    struct ow_span span = ow_cut_span(cut, tree->up.first, tree->up.end);
    return ow_after(ow_plan_scratch(plan, span.length), -span.start);
}

void ow_gather(struct ow_plan *plan, const struct onward_collective *collective)
{
    bool root = plan->rank == collective->root;
    struct blocks out = blocks_of(plan, collective->outs, &collective->out);
    struct ow_place in = ow_place_of(&collective->in);
    size_t length = collective->in.length, each = root ? out.each : length;

    if (collective->kind == ONWARD_GATHER && plan->size > FEW_RANKS && each <= SMALL_BLOCK) {
        struct ow_cut cut = {.each = each, .total = each * (size_t)plan->size};
        struct ow_tree tree;
        ow_tree_init(&tree, plan, collective->root);
        struct ow_place all = root ? out.all : subtree_scratch(plan, &tree, &cut);
        if (!collective->in_place)
            ow_plan_copy(plan, in, ow_after(all, ow_cut_start(&cut, plan->rank)), length);
        ow_gather_blocks(plan, &tree, &cut, all);
    } else if (root) {
        for (int distance = 1; distance < plan->size; distance++) {
            int peer = ow_ring(plan, distance);
            ow_plan_receive(plan, peer, block(&out, peer), block_length(&out, peer));
        }
        ow_plan_wait(plan);
        if (!collective->in_place)
            ow_plan_copy(plan, in, block(&out, plan->rank), length);
    } else {
        ow_plan_send(plan, collective->root, in, length);
    }
}

void ow_scatter(struct ow_plan *plan, const struct onward_collective *collective)
{
    bool root = plan->rank == collective->root;
    struct blocks in = blocks_of(plan, collective->ins, &collective->in);
    struct ow_place out = ow_place_of(&collective->out);
    size_t each = root ? block_length(&in, plan->rank) : collective->out.length;

    if (collective->kind == ONWARD_SCATTER && plan->size > FEW_RANKS && each <= SMALL_BLOCK) {
        struct ow_cut cut = {.each = each, .total = each * (size_t)plan->size};
        struct ow_tree tree;
        ow_tree_init(&tree, plan, collective->root);
        if (!root)
            in = (struct blocks){.all = subtree_scratch(plan, &tree, &cut), .each = each};
        scatter_blocks(plan, &tree, &cut, in.all);
    } else if (root) {
        for (int distance = 1; distance < plan->size; distance++) {
            int peer = ow_ring(plan, distance);
            ow_plan_send(plan, peer, block(&in, peer), block_length(&in, peer));
        }
        ow_plan_wait(plan);
    } else {
        ow_plan_receive(plan, collective->root, out, each);
        return;
    }
    if (!collective->in_place)
        ow_plan_copy(plan, block(&in, plan->rank), out, each);
}

void ow_allgather(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct ow_place all = ow_place_of(&collective->out);
    struct ow_cut cut = {collective->out.length / (size_t)plan->size, collective->out.length};
    if (collective->kind == ONWARD_ALLGATHERV) {
        size_t room = sizeof(struct ow_chain) + ((size_t)plan->size + 1) * sizeof(size_t);
        struct ow_chain *chain = (struct ow_chain *)ow_plan_scratch(plan, room).at;
        if (chain) {
            all = ow_chain_init(chain, collective->outs, plan->size);
            cut.starts = chain->starts;
        }
    }
    if (collective->in_place)
        ow_allgather_blocks(plan, &cut, all);
    else
        spread_blocks(plan, &cut, ow_place_of(&collective->in), all, NOBODY);
}

/* Bruck's algorithm. Slot i holds a block with i ranks to travel; in each round, the slots whose
 * number has one bit set move on by that much. */
static void alltoall_by_bits(struct ow_plan *plan, const struct blocks *in,
                             const struct blocks *out)
{
    size_t each = out->each, total = each * (size_t)plan->size, before = each * (size_t)plan->rank;
    struct ow_place slots = ow_plan_scratch(plan, 2 * total), leaving = ow_after(slots, total);
    struct ow_place arriving = ow_after(leaving, total / 2);
    ow_plan_copy(plan, ow_after(in->all, before), slots, total - before);
    ow_plan_copy(plan, in->all, ow_after(slots, total - before), before);
    for (int bit = 1; bit < plan->size; bit *= 2) {
        size_t run = each * (size_t)bit, length = 0;
        for (size_t at = run; at < total; length += OW_MIN(run, total - at), at += 2 * run)
            ow_plan_copy(plan, ow_after(slots, at), ow_after(leaving, length),
                         OW_MIN(run, total - at));
        ow_plan_send(plan, ow_ring(plan, bit), leaving, length);
        ow_plan_receive(plan, ow_ring(plan, -bit), arriving, length);
        ow_plan_wait(plan);
        for (size_t at = run, from = 0; at < total; at += 2 * run, from += run)
            ow_plan_copy(plan, ow_after(arriving, from), ow_after(slots, at),
                         OW_MIN(run, total - at));
    }
    for (int i = 0; i < plan->size; i++)
        ow_plan_copy(plan, ow_after(slots, each * (size_t)i), block(out, ow_ring(plan, -i)), each);
}

/* Pairs of ranks swap their blocks, so that one spare block is enough. */
static void alltoall_in_place(struct ow_plan *plan, const struct blocks *blocks)
{
    size_t longest = 0;
    for (int peer = 0; peer < plan->size; peer++)
        longest = OW_MAX(longest, peer == plan->rank ? 0 : block_length(blocks, peer));
    struct ow_place spare = ow_plan_scratch(plan, longest);
    for (int sum = 0; sum < plan->size; sum++) {
        int peer = (sum + plan->size - plan->rank) % plan->size;
        size_t length = block_length(blocks, peer);
        if (peer == plan->rank)
            continue;
        ow_plan_send(plan, peer, block(blocks, peer), length);
        ow_plan_receive(plan, peer, spare, length);
        ow_plan_wait(plan);
        ow_plan_copy(plan, spare, block(blocks, peer), length);
    }
}

void ow_alltoall(struct ow_plan *plan, const struct onward_collective *collective)
{
    struct blocks out = blocks_of(plan, collective->outs, &collective->out);
    struct blocks in =
        collective->in_place ? out : blocks_of(plan, collective->ins, &collective->in);
    /* Exchanging directly takes one round for a few ranks, but in place one for each peer. */
    int few = collective->in_place ? 3 : 2 * FEW_RANKS;
    if (collective->kind == ONWARD_ALLTOALL && plan->size > few && out.each <= TINY_BLOCK) {
        if (out.each > 0)
            alltoall_by_bits(plan, &in, &out);
        return;
    }
    if (collective->in_place) {
        alltoall_in_place(plan, &out);
        return;
    }
    for (int distance = 1; distance < plan->size; distance++) {
        int to = ow_ring(plan, distance), from = ow_ring(plan, -distance);
        ow_plan_send(plan, to, block(&in, to), block_length(&in, to));
        ow_plan_receive(plan, from, block(&out, from), block_length(&out, from));
        if (distance % (OW_ROUND_MAX / 2) == 0)
            ow_plan_wait(plan);
    }
    ow_plan_wait(plan);
    ow_plan_copy(plan, block(&in, plan->rank), block(&out, plan->rank),
                 block_length(&in, plan->rank));
}
