/* The barrier, and the collectives that move data from or to a root. */
#include "algorithms.h"

/* A run of ranks is led by the root if that is among them, and otherwise by its first. */
static struct branch run_of(int first, int width, int size, int root)
{
    int end = first + MIN(width, size - first);
    return (struct branch){first <= root && root < end ? root : first, first, end};
}

void tree_init(struct tree *tree, const onward_coll_plan *plan)
{
    int root = plan->collective->root;
    tree->children = 0;
    tree->up = (struct branch){plan->rank, 0, plan->size};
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

static void send_branch(onward_coll_plan *plan, const struct branch *branch,
                        const struct partition *partition, struct onward_position all)
{
    struct span span = span_of(partition, branch->first, branch->end);
    if (branch->peer != plan->rank)
        onward_coll_send(plan, branch->peer, onward_after(all, span.start), span.length);
}

static void receive_branch(onward_coll_plan *plan, const struct branch *branch,
                           const struct partition *partition, struct onward_position all)
{
    struct span span = span_of(partition, branch->first, branch->end);
    if (branch->peer != plan->rank)
        onward_coll_receive(plan, branch->peer, onward_after(all, span.start), span.length);
}

void gather_up_tree(onward_coll_plan *plan, const struct tree *tree,
                    const struct partition *partition, struct onward_position all)
{
    for (int i = 0; i < tree->children; i++)
        receive_branch(plan, &tree->down[i], partition, all);
    onward_coll_wait(plan);
    send_branch(plan, &tree->up, partition, all);
}

static void scatter_down_tree(onward_coll_plan *plan, const struct tree *tree,
                              const struct partition *partition, struct onward_position all)
{
    receive_branch(plan, &tree->up, partition, all);
    onward_coll_wait(plan);
    for (int i = tree->children; i-- > 0;)
        send_branch(plan, &tree->down[i], partition, all);
    onward_coll_wait(plan);
}

void fan_in(onward_coll_plan *plan, int root, struct onward_position mine,
            struct onward_position all, size_t stride, size_t length)
{
    if (plan->rank != root)
        onward_coll_send(plan, root, mine, length);
    for (int distance = 1; plan->rank == root && distance < plan->size; distance++) {
        int peer = ring_rank(plan, distance);
        onward_coll_receive(plan, peer, onward_after(all, stride * (size_t)peer), length);
    }
    onward_coll_wait(plan);
}

void fan_out(onward_coll_plan *plan, int root, struct onward_position data, size_t length)
{
    if (plan->rank != root)
        onward_coll_receive(plan, root, data, length);
    for (int distance = 1; plan->rank == root && distance < plan->size; distance++)
        onward_coll_send(plan, ring_rank(plan, distance), data, length);
}

/* Barrier. No message may be empty, so each is a byte. */

static const char token;

/* Hensgen, Finkel and Manber. After each round a rank has heard of twice as many others. */
void barrier_dissemination(onward_coll_plan *plan)
{
    struct onward_position heard = onward_coll_scratch(plan, sizeof token);
    for (int distance = 1; distance < plan->size; distance *= 2) {
        onward_coll_send(plan, ring_rank(plan, distance), onward_position_at(&token), sizeof token);
        onward_coll_receive(plan, ring_rank(plan, -distance), heard, sizeof token);
        onward_coll_wait(plan);
    }
}

void barrier_direct(onward_coll_plan *plan)
{
    struct partition tokens = {sizeof token, sizeof token * (size_t)plan->size};
    allgather_blocks_direct(plan, &tokens, onward_position_at(&token),
                            onward_coll_scratch(plan, tokens.total));
}

void barrier_linear(onward_coll_plan *plan)
{
    struct onward_position heard = onward_coll_scratch(plan, sizeof token);
    fan_in(plan, 0, onward_position_at(&token), heard, 0, sizeof token);
    fan_out(plan, 0, heard, sizeof token);
}

/* Broadcast */

void bcast_linear(onward_coll_plan *plan)
{
    const struct onward_buffer *data = &plan->collective->out;
    fan_out(plan, plan->collective->root, onward_position_of(data), data->length);
}

void bcast_binomial(onward_coll_plan *plan)
{
    struct onward_position data = onward_position_of(&plan->collective->out);
    size_t length = plan->collective->out.length;
    struct tree tree;
    tree_init(&tree, plan);
    if (tree.up.peer != plan->rank) {
        onward_coll_receive(plan, tree.up.peer, data, length);
        onward_coll_wait(plan);
    }
    for (int i = tree.children; i-- > 0;)
        onward_coll_send(plan, tree.down[i].peer, data, length);
}

/* Van de Geijn's. No rank sends more than twice the data. */
void bcast_scatter_allgather(onward_coll_plan *plan)
{
    struct onward_position data = onward_position_of(&plan->collective->out);
    struct partition partition =
        partition_evenly(plan->collective->out.length, ONWARD_PIECE_ALIGNMENT, plan->size);
    struct tree tree;
    tree_init(&tree, plan);
    scatter_down_tree(plan, &tree, &partition, data);
    allgather_blocks_bruck(plan, &partition, onward_after(data, start_of(&partition, plan->rank)),
                           data, plan->collective->root);
}

/* The root sends each other rank one block, which that sends to the rest. So the data leaves the
 * root once, and there are two rounds. */
void bcast_direct_blocks(onward_coll_plan *plan)
{
    struct onward_position data = onward_position_of(&plan->collective->out);
    int root = plan->collective->root, others = plan->size - 1;
    int own = plan->rank - (plan->rank > root); /* the root has no block */
    struct partition partition =
        partition_evenly(plan->collective->out.length, ONWARD_PIECE_ALIGNMENT, MAX(others, 1));
    struct span mine = span_of(&partition, own, own + 1);
    if (plan->rank != root) {
        onward_coll_receive(plan, root, onward_after(data, mine.start), mine.length);
        onward_coll_wait(plan);
    }
    for (int distance = 1; distance < plan->size; distance++) {
        int peer = ring_rank(plan, distance), block = peer - (peer > root);
        struct span theirs = span_of(&partition, block, block + 1);
        if (plan->rank == root) {
            onward_coll_send(plan, peer, onward_after(data, theirs.start), theirs.length);
        } else if (peer != root) {
            onward_coll_send(plan, peer, onward_after(data, mine.start), mine.length);
            onward_coll_receive(plan, peer, onward_after(data, theirs.start), theirs.length);
        }
    }
}

/* Gather and scatter. Only the linear forms take lists. */

/* Where block 0 is: in the root's own buffer, or where it would be for a rank that has room only
 * for the blocks of its subtree. Sets up the tree and the partition too. */
static struct onward_position prepare_tree(onward_coll_plan *plan, const struct onward_buffer *one,
                                           const struct onward_buffer *all, struct tree *tree,
                                           struct partition *partition)
{
    bool root = plan->rank == plan->collective->root;
    size_t each = root ? all->length / (size_t)plan->size : one->length;
    *partition = (struct partition){.each = each, .total = each * (size_t)plan->size};
    tree_init(tree, plan);
    if (root)
        return onward_position_of(all);
    struct span span = span_of(partition, tree->up.first, tree->up.end);
    return onward_after(onward_coll_scratch(plan, span.length), -span.start);
}

void gather_binomial(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    struct tree tree;
    struct partition partition;
    struct onward_position all =
        prepare_tree(plan, &collective->in, &collective->out, &tree, &partition);
    if (!collective->in_place)
        onward_coll_copy(plan, onward_position_of(&collective->in),
                         onward_after(all, start_of(&partition, plan->rank)), partition.each);
    gather_up_tree(plan, &tree, &partition, all);
}

void scatter_binomial(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    struct tree tree;
    struct partition partition;
    struct onward_position all =
        prepare_tree(plan, &collective->out, &collective->in, &tree, &partition);
    scatter_down_tree(plan, &tree, &partition, all);
    if (!collective->in_place)
        onward_coll_copy(plan, onward_after(all, start_of(&partition, plan->rank)),
                         onward_position_of(&collective->out), partition.each);
}

void gather_linear(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    struct onward_position in = onward_position_of(&collective->in);
    if (plan->rank != collective->root) {
        onward_coll_send(plan, collective->root, in, collective->in.length);
        return;
    }
    struct onward_coll_blocks out =
        onward_blocks_of(collective->outs, &collective->out, plan->size);
    for (int distance = 1; distance < plan->size; distance++)
        receive_block(plan, ring_rank(plan, distance), &out, ring_rank(plan, distance));
    onward_coll_wait(plan);
    if (!collective->in_place)
        onward_coll_copy(plan, in, onward_block_at(&out, plan->rank), collective->in.length);
}

void scatter_linear(onward_coll_plan *plan)
{
    const struct onward_collective *collective = plan->collective;
    struct onward_position out = onward_position_of(&collective->out);
    if (plan->rank != collective->root) {
        onward_coll_receive(plan, collective->root, out, collective->out.length);
        return;
    }
    struct onward_coll_blocks in = onward_blocks_of(collective->ins, &collective->in, plan->size);
    for (int distance = 1; distance < plan->size; distance++)
        send_block(plan, ring_rank(plan, distance), &in, ring_rank(plan, distance));
    onward_coll_wait(plan);
    if (!collective->in_place)
        onward_coll_copy(plan, onward_block_at(&in, plan->rank), out,
                         onward_block_length(&in, plan->rank));
}
