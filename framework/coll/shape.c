/* What each kind of collective reads and writes, and the checks that follow from that. */
#include "coll/shape.h"
#include "util/util.h"

#define NONE ONWARD_BLOCKS_NONE
#define ONE ONWARD_BLOCKS_ONE
#define ALL ONWARD_BLOCKS_ALL
#define LIST ONWARD_BLOCKS_LIST

enum pattern {
    EVERYONE,
    FROM_ROOT,  /* only the root has an input */
    TO_ROOT,    /* only the root has an output */
    ROOT_FIRST, /* the root's output is filled in already */
    PREFIX,     /* of the ranks in their order */
    NEIGHBOURS,
};

static const struct kind {
    const char *name;
    uint8_t in, out, pattern;
    bool reduces, short_blocks;
} kinds[ONWARD_COLLECTIVE_KINDS] = {
    [ONWARD_BARRIER] = {"barrier"},
    [ONWARD_BROADCAST] = {"broadcast", NONE, ONE, ROOT_FIRST},
    [ONWARD_GATHER] = {"gather", ONE, ALL, TO_ROOT},
    [ONWARD_GATHERV] = {"gatherv", ONE, LIST, TO_ROOT, .short_blocks = true},
    [ONWARD_SCATTER] = {"scatter", ALL, ONE, FROM_ROOT},
    [ONWARD_SCATTERV] = {"scatterv", LIST, ONE, FROM_ROOT, .short_blocks = true},
    [ONWARD_ALLGATHER] = {"allgather", ONE, ALL},
    [ONWARD_ALLGATHERV] = {"allgatherv", ONE, LIST},
    [ONWARD_ALLTOALL] = {"alltoall", ALL, ALL},
    [ONWARD_ALLTOALLV] = {"alltoallv", LIST, LIST, .short_blocks = true},
    [ONWARD_REDUCE] = {"reduce", ONE, ONE, TO_ROOT, true},
    [ONWARD_ALLREDUCE] = {"allreduce", ONE, ONE, EVERYONE, true},
    [ONWARD_REDUCE_SCATTER] = {"reduce-scatter", ALL, ONE, EVERYONE, true},
    [ONWARD_SCAN] = {"scan", ONE, ONE, PREFIX, true},
    [ONWARD_EXSCAN] = {"exscan", ONE, ONE, PREFIX, true},
    [ONWARD_NEIGHBOUR_ALLGATHER] = {"neighbour allgather", ONE, ALL, NEIGHBOURS, false, true},
    [ONWARD_NEIGHBOUR_ALLGATHERV] = {"neighbour allgatherv", ONE, LIST, NEIGHBOURS, false, true},
    [ONWARD_NEIGHBOUR_ALLTOALL] = {"neighbour alltoall", ALL, ALL, NEIGHBOURS, false, true},
    [ONWARD_NEIGHBOUR_ALLTOALLV] = {"neighbour alltoallv", LIST, LIST, NEIGHBOURS, false, true},
};

OW_INLINE const struct kind *row_of(enum onward_collective_kind kind)
{
    unsigned index = kind & ~(unsigned)OW_KIND_FLAGS;
    return OW_LIKELY(index < ONWARD_COLLECTIVE_KINDS) ? &kinds[index] : NULL;
}

const char *onward_collective_name(enum onward_collective_kind kind)
{
    return row_of(kind) ? row_of(kind)->name : NULL;
}

bool ow_has_root(enum onward_collective_kind kind)
{
    const struct kind *row = row_of(kind);
    return row &&
           (row->pattern == TO_ROOT || row->pattern == FROM_ROOT || row->pattern == ROOT_FIRST);
}

bool ow_takes_short_blocks(enum onward_collective_kind kind)
{
    return kinds[kind].short_blocks;
}

OW_INLINE struct ow_list_lengths count_blocks(const struct ow_group *group,
                                              enum onward_collective_kind kind)
{
    const struct onward_neighbours *neighbours = group->neighbours;
    if (OW_UNLIKELY(row_of(kind) && row_of(kind)->pattern == NEIGHBOURS))
        return neighbours ? (struct ow_list_lengths){neighbours->destination_count,
                                                     neighbours->source_count}
                          : (struct ow_list_lengths){0};
    int ranks = kind & ONWARD_ACROSS ? group->base.peer_count : group->whole.peer_count;
    return (struct ow_list_lengths){ranks, ranks};
}

struct ow_list_lengths ow_list_lengths(const struct ow_group *group,
                                       enum onward_collective_kind kind)
{
    return count_blocks(group, kind);
}

void ow_lists_release(const struct ow_group *group, enum onward_collective_kind kind,
                      const struct onward_collective *collective)
{
    struct ow_list_lengths lengths = count_blocks(group, kind);
    for (int i = 0; collective->ins && i < lengths.ins; i++)
        ow_buffer_release(&collective->ins[i]);
    for (int i = 0; collective->outs && i < lengths.outs; i++)
        ow_buffer_release(&collective->outs[i]);
}

static OW_NOINLINE int check_fits_group(const struct ow_group *group, const struct kind *row,
                                        bool across)
{
    if (across && (!ow_group_is_inter(group) || row->pattern >= PREFIX))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "this %s cannot go across: that needs an inter-group, and is not for "
                           "scans or neighbours",
                           row->name);
    if (row->pattern == NEIGHBOURS && !group->neighbours)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a %s needs neighbours: see onward_group_set_neighbours()", row->name);
    return ONWARD_OK;
}

OW_INLINE int find_shape(const struct ow_group *group, enum onward_collective_kind kind, int root,
                         struct onward_collective_shape *shape)
{
    const struct kind *row = row_of(kind);
    if (OW_UNLIKELY(!row))
        return onward_fail(ONWARD_ERR_ARGUMENT, "%d is no kind of collective", kind);
    bool across = kind & ONWARD_ACROSS;
    if (OW_UNLIKELY(across || row->pattern == NEIGHBOURS) &&
        check_fits_group(group, row, across) != ONWARD_OK)
        return ONWARD_ERR_ARGUMENT;

    struct ow_list_lengths counts = count_blocks(group, kind);
    enum onward_blocks in = row->in, out = row->out;
    if (row->pattern >= FROM_ROOT && row->pattern <= ROOT_FIRST) {
        bool is_root = root == (across ? ONWARD_ROOT : group->whole.rank);
        bool is_leaf = (unsigned)root < (unsigned)counts.ins;
        if (OW_UNLIKELY(!is_leaf && !(across && (is_root || root == ONWARD_NO_RANK))))
            return onward_fail(ONWARD_ERR_RANK,
                               "the root of this %s is %d, but the ranks are 0 to %d", row->name,
                               root, counts.ins - 1);
        if (!(row->pattern == FROM_ROOT ? is_root : is_leaf))
            in = NONE;
        if (!(row->pattern == TO_ROOT ? is_root : is_leaf || (is_root && row->in == NONE)))
            out = NONE;
    }
    if (OW_UNLIKELY(across) && row == &kinds[ONWARD_REDUCE_SCATTER])
        counts.ins = group->size;
    *shape = (struct onward_collective_shape){{in, counts.ins}, {out, counts.outs}};
    return ONWARD_OK;
}

int onward_collective_shape(const onward_group *group, enum onward_collective_kind kind, int root,
                            struct onward_collective_shape *shape)
{
    return find_shape(ow_group_of(group), kind, root, shape);
}

static bool has_data(const struct onward_buffer *buffer)
{
    return buffer->data || buffer->layout || buffer->length == 0;
}

/* Sets *own to the length of the block of `rank`, if there is one. */
OW_INLINE int check_side(const char *name, struct onward_side_shape side, int rank,
                         const struct onward_buffer *buffer, const struct onward_buffer *list,
                         size_t *own)
{
    size_t count = (size_t)side.count;
    if (side.blocks == NONE)
        return ONWARD_OK;
    bool present = side.blocks == LIST ? list || count == 0 : has_data(buffer);
    for (size_t i = 0; side.blocks == LIST && present && i < count; i++)
        present = has_data(&list[i]);
    if (OW_UNLIKELY(!present))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a buffer that this %s needs is NULL", name);
    if (side.blocks == ALL && count > 0 && OW_UNLIKELY(buffer->length % count != 0))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "this %s needs %zu equal blocks, which %zu bytes do not make", name,
                           count, buffer->length);
    if (side.blocks == ONE)
        *own = buffer->length;
    else if (count > 0 && rank < side.count)
        *own = side.blocks == LIST ? list[rank].length : buffer->length / count;
    return ONWARD_OK;
}

OW_INLINE int check_elements(const struct onward_reduction *reduction, size_t length)
{
    if (OW_UNLIKELY(!reduction || !reduction->combine || reduction->element == 0))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a reduction needs a function and an element's size; a predefined one "
                           "needs a type that its operation is for");
    if (length != reduction->element && OW_UNLIKELY(length % reduction->element != 0))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "%zu bytes are no whole number of %zu-byte elements", length,
                           reduction->element);
    return ONWARD_OK;
}

int ow_check_buffer_pair(const struct onward_reduction *reduction, const struct onward_buffer *left,
                         const struct onward_buffer *right)
{
    if (!has_data(left) || !has_data(right) || left->length != right->length)
        return onward_fail(ONWARD_ERR_ARGUMENT, "combining needs two buffers of one length");
    return check_elements(reduction, left->length);
}

/* Its blocks may differ, and in place its `out` has the shape of its `in`. */
static int check_reduce_scatter(const struct onward_collective *collective, int rank, int blocks)
{
    const struct onward_buffer *all = collective->in_place ? &collective->out : &collective->in;
    size_t each = all->length / (size_t)blocks, total = 0, own = 0;
    for (int i = 0; i < blocks; i++) {
        size_t length = collective->lengths ? collective->lengths[i] : each;
        int status = check_elements(collective->reduction, length);
        if (status != ONWARD_OK)
            return status;
        own = i == rank ? length : own;
        total += length;
    }
    if (!has_data(all) || !has_data(&collective->out) || total != all->length ||
        (!collective->in_place && own != collective->out.length))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "the blocks of this reduce-scatter need an input of %zu bytes and an "
                           "output of %zu",
                           total, own);
    return ONWARD_OK;
}

OW_INLINE int check(const struct ow_group *group, const struct onward_collective *collective,
                    enum onward_collective_kind kind)
{
    struct onward_collective_shape shape = {0};
    int status = find_shape(group, kind, collective->root, &shape);
    if (OW_UNLIKELY(status != ONWARD_OK))
        return status;
    const struct kind *row = row_of(kind);
    bool across = kind & ONWARD_ACROSS;
    bool has_own_block = !across && row->pattern != NEIGHBOURS;
    int rank = across ? group->base.rank : group->whole.rank;
    if (collective->in_place && row->in != NONE) {
        if (OW_UNLIKELY(!has_own_block || shape.in.blocks == NONE || shape.out.blocks == NONE))
            return onward_fail(ONWARD_ERR_ARGUMENT,
                               has_own_block ? "only the root of a %s can work in place"
                                             : "this %s cannot work in place",
                               row->name);
        *(row->pattern == FROM_ROOT ? &shape.out.blocks : &shape.in.blocks) = NONE;
    } else if (row == &kinds[ONWARD_EXSCAN] && rank == 0) {
        shape.out.blocks = NONE; /* it has no result */
    }
    if (row == &kinds[ONWARD_REDUCE_SCATTER])
        return check_reduce_scatter(collective, rank,
                                    across ? group->size : group->whole.peer_count);

    bool reads = shape.in.blocks != NONE, writes = shape.out.blocks != NONE;
    size_t in = 0, out = 0;
    status = check_side(row->name, shape.in, rank, &collective->in, collective->ins, &in);
    if (status == ONWARD_OK)
        status = check_side(row->name, shape.out, rank, &collective->out, collective->outs, &out);
    if (row->reduces && (reads || writes) && status == ONWARD_OK)
        status = check_elements(collective->reduction, reads ? in : out);
    if (OW_UNLIKELY(reads && writes && in != out) && status == ONWARD_OK &&
        (has_own_block || row->reduces) && (in > out || !row->short_blocks))
        return onward_fail(ONWARD_ERR_TRUNCATED,
                           "in this %s, the rank gives itself %zu bytes but expects %zu: give "
                           "every rank lengths that agree",
                           row->name, in, out);
    return status;
}

/* For the kinds that programs call most, the compiler folds the table into the checks. */
int ow_collective_check(const struct ow_group *group, const struct onward_collective *collective)
{
    switch (collective->kind) {
    case ONWARD_BARRIER:
        return check(group, collective, ONWARD_BARRIER);
    case ONWARD_BROADCAST:
        return check(group, collective, ONWARD_BROADCAST);
    case ONWARD_REDUCE:
        return check(group, collective, ONWARD_REDUCE);
    case ONWARD_ALLREDUCE:
        return check(group, collective, ONWARD_ALLREDUCE);
    default:
        return check(group, collective, collective->kind);
    }
}
