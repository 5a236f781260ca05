/* Walks any part of a type's stream by its shape, to pack it, unpack it or list its runs. Finding
 * the start takes a division at each loop and a binary search in each table. Addresses are integers
 * here, since displacements may be absolute. */
#include "mpi/datatype/copy.h"
#include "mpi/datatype/runs.h"

/* Many copies of a body of at most FEW_RUNS runs are copied one run at a time, as strided loops,
 * in tiles of at least TILE copies, which stay in the first-level cache meanwhile. */
enum { FEW_RUNS = 16, MANY_COPIES = 8, TILE = 64, CACHE_LINE = 64 };

struct cursor {
    enum { PACK, UNPACK, LIST } mode;
    uintptr_t stream;        /* advances by what has been walked */
    struct om_strided *list; /* LIST: the next entry */
    size_t room;             /* LIST: free entries, and the walk ends without any; otherwise 1 */
};

/* A part of a stream, and the address that its displacements count from. */
struct range {
    uintptr_t memory;
    size_t offset, length;
};

static inline void copy(const struct cursor *cursor, uintptr_t stream, size_t stream_stride,
                        uintptr_t memory, size_t stride, size_t length, size_t count)
{
    if (cursor->mode == PACK)
        om_copy_strided(stream, stream_stride, memory, stride, length, count);
    else
        om_copy_strided(memory, stride, stream, stream_stride, length, count);
}

static inline void visit_runs(struct cursor *cursor, uintptr_t memory, size_t stride, size_t length,
                              size_t count)
{
    if (length == 0 || count == 0 || cursor->room == 0)
        return;
    if (cursor->mode == LIST) {
        *cursor->list++ = (struct om_strided){(MPI_Aint)memory, (MPI_Aint)stride, length, count};
        cursor->room--;
    } else {
        copy(cursor, cursor->stream, length, memory, stride, length, count);
    }
    cursor->stream += length * count;
}

static inline void visit_run(struct cursor *cursor, uintptr_t memory, size_t length)
{
    visit_runs(cursor, memory, 0, length, 1);
}

/* The stream is runs of `size` bytes, `stride` apart; the range starts within the first. */
static void walk_strided(struct cursor *cursor, size_t size, size_t stride, struct range range)
{
    if (range.offset) {
        size_t head = om_smaller(size - range.offset, range.length);
        visit_run(cursor, range.memory + range.offset, head);
        range.memory += stride;
        range.length -= head;
    }
    size_t count = range.length / size;
    visit_runs(cursor, range.memory, stride, size, count);
    visit_run(cursor, range.memory + count * stride, range.length % size);
}

/* Which of `count` ascending stream offsets, `step` bytes apart, is the last not after `offset`. */
static size_t search(const size_t *offsets, size_t step, size_t count, size_t offset)
{
    size_t low = 0, high = count;
    while (offset && high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (*(const size_t *)((uintptr_t)offsets + middle * step) <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* The run of a table that holds a byte of the stream; `runs` for the end. */
static size_t run_at(const struct om_shape *shape, size_t offset)
{
    if (offset == shape->size)
        return shape->runs;
    if (shape->unit == OM_UNIT_EQUAL)
        return offset / shape->offsets[1];
    return search(shape->offsets, sizeof(size_t), shape->runs, offset);
}

/* Within one table. */
static void walk_table(struct cursor *cursor, const struct om_shape *shape, struct range range)
{
    const MPI_Aint *places = shape->places;
    const size_t *offsets = shape->offsets;
    size_t end = range.offset + range.length;
    size_t first = run_at(shape, range.offset), last = run_at(shape, end);
    if (range.offset > offsets[first]) {
        visit_run(cursor, range.memory + (uintptr_t)places[first] + range.offset - offsets[first],
                  om_smaller(offsets[first + 1], end) - range.offset);
        if (first++ == last)
            return;
    }
    if (cursor->mode == LIST) {
        for (size_t i = first; i < last && cursor->room; i++)
            visit_run(cursor, range.memory + (uintptr_t)places[i], offsets[i + 1] - offsets[i]);
    } else {
        if (shape->unit == OM_UNIT_EQUAL)
            om_copy_equal(cursor->mode == PACK, cursor->stream, range.memory, places + first,
                          offsets[1], last - first);
        else
            om_copy_varied(cursor->mode == PACK, cursor->stream, range.memory, places + first,
                           offsets + first, last - first);
        cursor->stream += offsets[last] - offsets[first];
    }
    if (end > offsets[last])
        visit_run(cursor, range.memory + (uintptr_t)places[last], end - offsets[last]);
}

static void walk_elements(struct cursor *cursor, const struct om_type *type, struct range range);

/* Within one repeat of the blocks. */
static void walk_blocks(struct cursor *cursor, const struct om_type *type, struct range range)
{
    const struct om_block *block = type->blocks;
    block += search(&block->offset, sizeof *block, type->block_count, range.offset);
    for (range.offset -= block->offset; range.length && cursor->room; block++, range.offset = 0) {
        size_t part = om_smaller(block->length * block->type->size - range.offset, range.length);
        walk_elements(
            cursor, block->type,
            (struct range){range.memory + (uintptr_t)block->displacement, range.offset, part});
        range.length -= part;
    }
}

static void walk_loop(struct cursor *cursor, const struct om_shape *shape, int level, size_t size,
                      size_t stride, struct range range);

/* Within one body: the unit inside its `level` innermost loops, which has `size` bytes. */
static inline void walk_body(struct cursor *cursor, const struct om_shape *shape, int level,
                             size_t size, struct range range)
{
    if (level > 0) {
        const struct om_loop *loop = &shape->loops[level - 1];
        walk_loop(cursor, shape, level - 1, level == 1 ? shape->size : size / loop->count,
                  (size_t)loop->stride, range);
    } else if (shape->unit == OM_UNIT_RUN) {
        visit_run(cursor, range.memory + range.offset, range.length);
    } else if (shape->unit == OM_UNIT_BLOCKS) {
        walk_blocks(cursor, shape->tree, range);
    } else {
        walk_table(cursor, shape, range);
    }
}

/* Copies `count` whole bodies of few runs. Not inlined, which keeps the list out of the frames of
 * a deep type. */
__attribute__((noinline)) static void copy_tiles(struct cursor *cursor,
                                                 const struct om_shape *shape, int level,
                                                 size_t size, size_t stride, uintptr_t memory,
                                                 size_t count)
{
    struct om_strided list[FEW_RUNS];
    struct cursor lister = {LIST, .list = list, .room = FEW_RUNS};
    walk_body(&lister, shape, level, size, (struct range){0, 0, size});
    size_t most = stride <= CACHE_LINE ? 4 * TILE : TILE;
    for (size_t tile; count; count -= tile, memory += tile * stride) {
        uintptr_t stream = cursor->stream;
        tile = om_smaller(count, most);
        for (const struct om_strided *runs = list; runs < lister.list; runs++)
            for (size_t i = 0; i < runs->count; i++, stream += runs->length)
                copy(cursor, stream, size,
                     memory + (uintptr_t)runs->displacement + i * (size_t)runs->stride, stride,
                     runs->length, tile);
        cursor->stream += tile * size;
    }
}

/* Copies `count` whole columns of a matrix: bodies of one loop that lie side by side, so that their
 * runs share cache lines. A tile of rows is read for several columns while it is in the cache. */
static void copy_columns(struct cursor *cursor, const struct om_shape *shape, size_t stride,
                         uintptr_t memory, size_t count)
{
    size_t rows = shape->loops[0].count, step = (size_t)shape->loops[0].stride, run = shape->size;
    for (size_t first = 0; first < count; first += TILE)
        for (size_t row = 0; row < rows; row += TILE)
            for (size_t column = first; column < om_smaller(first + TILE, count); column++)
                copy(cursor, cursor->stream + (column * rows + row) * run, run,
                     memory + column * stride + row * step, step, run,
                     om_smaller(rows - row, TILE));
    cursor->stream += count * rows * run;
}

/* The stream is bodies, `stride` apart. */
static void walk_loop(struct cursor *cursor, const struct om_shape *shape, int level, size_t size,
                      size_t stride, struct range range)
{
    if (range.offset >= size) {
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty type has no bytes to walk
        range.memory += range.offset / size * stride;
        range.offset %= size;
    }
    if (level == 0 && shape->unit == OM_UNIT_RUN) {
        walk_strided(cursor, size, stride, range);
        return;
    }
    bool tiled = om_shape_runs(shape, level) <= FEW_RUNS && cursor->mode != LIST;
    bool columns =
        level == 1 && shape->unit == OM_UNIT_RUN && stride < CACHE_LINE && cursor->mode != LIST;
    while (range.length && cursor->room) {
        size_t count = 1, part = om_smaller(size - range.offset, range.length);
        if (tiled && range.offset == 0 && range.length / MANY_COPIES >= size) {
            count = range.length / size;
            copy_tiles(cursor, shape, level, size, stride, range.memory, count);
        } else if (columns && range.offset == 0 && range.length >= size) {
            count = range.length / size;
            copy_columns(cursor, shape, stride, range.memory, count);
        } else {
            walk_body(cursor, shape, level, size, (struct range){range.memory, range.offset, part});
        }
        range = (struct range){range.memory + count * stride, 0, range.length - count * part};
    }
}

static void walk_elements(struct cursor *cursor, const struct om_type *type, struct range range)
{
    const struct om_shape *shape = &type->shape;
    range.memory += (uintptr_t)shape->origin;
    if (range.length == 0 || om_is_run(type, SIZE_MAX))
        visit_run(cursor, range.memory + range.offset, range.length);
    else if (range.offset == 0 && range.length == type->size && shape->unit == OM_UNIT_RUN &&
             shape->loop_count == 1)
        visit_runs(cursor, range.memory, (size_t)shape->loops[0].stride, shape->size,
                   shape->loops[0].count);
    else if (range.offset + range.length <= type->size)
        walk_body(cursor, shape, shape->loop_count, type->size, range);
    else
        walk_loop(cursor, shape, shape->loop_count, type->size, (size_t)type->extent, range);
}

void om_type_pack(const struct om_type *type, const void *data, size_t offset, void *piece,
                  size_t length)
{
    walk_elements(&(struct cursor){PACK, (uintptr_t)piece, .room = 1}, type,
                  (struct range){(uintptr_t)data, offset, length});
}

void om_type_unpack(const struct om_type *type, void *data, size_t offset, const void *piece,
                    size_t length)
{
    walk_elements(&(struct cursor){UNPACK, (uintptr_t)piece, .room = 1}, type,
                  (struct range){(uintptr_t)data, offset, length});
}

size_t om_type_list(const struct om_type *type, size_t *offset, size_t end, struct om_strided *list,
                    size_t capacity)
{
    struct cursor cursor = {LIST, *offset, list, capacity};
    walk_elements(&cursor, type, (struct range){0, *offset, end - *offset});
    *offset = cursor.stream;
    return capacity - cursor.room;
}
