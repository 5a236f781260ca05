/* Chains: blocks that need not lie together, read and written as one stream. */
#include "coll/position.h"

struct chain {
    struct onward_buffer stream;
    struct onward_coll_blocks blocks;
    const int *order;
    int count;
    size_t starts[]; /* for a list: where each link starts in the stream, and then the end */
};

static int block_of(const int *order, int link)
{
    return order ? order[link] : link;
}

/* The link that holds a byte of the stream. */
static int link_at(const struct chain *chain, size_t offset)
{
    if (!chain->blocks.list)
        return (int)(offset / chain->blocks.each);
    int low = 0;
    for (int high = chain->count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        if (chain->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* The position of a byte of the stream. Cuts *length down to what follows it in the same block. */
static struct onward_position locate(const struct chain *chain, size_t offset, size_t *length)
{
    const struct onward_coll_blocks *blocks = &chain->blocks;
    int link = link_at(chain, offset), block = block_of(chain->order, link);
    size_t within = offset - (blocks->list ? chain->starts[link] : blocks->each * (size_t)link);
    *length = OW_MIN(*length, onward_block_length(blocks, block) - within);
    return onward_after(onward_block_at(blocks, block), within);
}

static void pack_chain(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    for (size_t done = 0, part; done < length; done += part) {
        part = length - done;
        struct onward_position position = locate(from->state, offset + done, &part);
        onward_position_copy(position, onward_position_at((char *)piece + done), part);
    }
}

static void unpack_chain(const struct onward_buffer *to, size_t offset, const void *piece,
                         size_t length)
{
    for (size_t done = 0, part; done < length; done += part) {
        part = length - done;
        struct onward_position position = locate(to->state, offset + done, &part);
        onward_position_copy(onward_position_at((const char *)piece + done), position, part);
    }
}

static const struct onward_layout chaining = {.pack = pack_chain, .unpack = unpack_chain};

struct onward_position ow_chain_narrow(struct onward_position position, size_t length)
{
    if (position.buffer->layout != &chaining)
        return position;
    size_t part = length;
    struct onward_position in_block = locate(position.buffer->state, position.at, &part);
    return part == length ? in_block : position;
}

/* Whether the blocks lie end to end, from *start on. */
static bool are_adjacent(const struct onward_coll_blocks *blocks, const int *order, int count,
                         struct onward_position *start)
{
    size_t length = 0;
    for (int link = 0; link < count; link++) {
        int block = block_of(order, link);
        if (length == 0)
            *start = onward_block_at(blocks, block);
        else if (onward_block_length(blocks, block) > 0 &&
                 !onward_same_position(onward_after(*start, length),
                                       onward_block_at(blocks, block)))
            return false;
        length += onward_block_length(blocks, block);
    }
    return true;
}

struct onward_position onward_coll_chain(onward_coll_plan *plan,
                                         const struct onward_coll_blocks *blocks, const int *order,
                                         int count, const size_t **starts)
{
    struct onward_position start = blocks->all;
    if (starts)
        *starts = NULL;
    if (!blocks->list && !order)
        return start;
    size_t room = sizeof(struct chain) + (blocks->list ? ((size_t)count + 1) * sizeof(size_t) : 0);
    struct chain *chain = (struct chain *)onward_coll_scratch(plan, room).at;
    if (!chain)
        return start;
    *chain = (struct chain){
        {NULL, blocks->each * (size_t)count, &chaining, chain}, *blocks, order, count};
    if (blocks->list) {
        chain->starts[0] = 0;
        for (int link = 0; link < count; link++)
            chain->starts[link + 1] =
                chain->starts[link] + blocks->list[block_of(order, link)].length;
        chain->stream.length = chain->starts[count];
        if (starts)
            *starts = chain->starts;
    }
    return are_adjacent(blocks, order, count, &start) ? start : onward_position_of(&chain->stream);
}
