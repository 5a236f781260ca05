/* Copies between a type's memory and any part of its stream. Finding the start takes a division
 * and a binary search at each level of the tree. Addresses are integers here, since displacements
 * may be absolute. */
#include "mpi/datatype/datatype.h"

#include <string.h>

struct cursor {
    char *stream;
    bool packing;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline void move(struct cursor *cursor, uintptr_t memory, size_t length)
{
    if (cursor->packing)
        memcpy(cursor->stream, (void *)memory, length);
    else
        memcpy((void *)memory, cursor->stream, length);
    cursor->stream += length;
}

/* Inlined, so that a constant `run` turns memcpy into a load and a store. */
__attribute__((always_inline)) static inline void move_runs(struct cursor *cursor, uintptr_t memory,
                                                            size_t run, size_t stride, size_t count)
{
    char *stream = cursor->stream;
    if (cursor->packing)
        for (size_t i = 0; i < count; i++)
            memcpy(stream + i * run, (void *)(memory + i * stride), run);
    else
        for (size_t i = 0; i < count; i++)
            memcpy((void *)(memory + i * stride), stream + i * run, run);
    cursor->stream += count * run;
}

/* The stream is runs of `run` bytes, which lie `stride` apart. */
static void move_strided(struct cursor *cursor, uintptr_t memory, size_t run, size_t stride,
                         size_t offset, size_t length)
{
    memory += offset / run * stride;
    offset %= run;
    if (offset) {
        size_t head = smaller(run - offset, length);
        move(cursor, memory + offset, head);
        memory += stride;
        length -= head;
    }
    size_t count = length / run;
    if (run == 1)
        move_runs(cursor, memory, 1, stride, count);
    else if (run == 2)
        move_runs(cursor, memory, 2, stride, count);
    else if (run == 4)
        move_runs(cursor, memory, 4, stride, count);
    else if (run == 8)
        move_runs(cursor, memory, 8, stride, count);
    else if (run == 16)
        move_runs(cursor, memory, 16, stride, count);
    else
        move_runs(cursor, memory, run, stride, count);
    if (length % run)
        move(cursor, memory + count * stride, length % run);
}

static void move_elements(struct cursor *cursor, const struct om_type *type, uintptr_t memory,
                          size_t offset, size_t length);

static const struct om_block *block_at(const struct om_type *type, size_t offset)
{
    size_t low = 0, high = type->block_count;
    while (offset && high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (type->blocks[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &type->blocks[low];
}

/* Within one repeat of the blocks. */
static void move_blocks(struct cursor *cursor, const struct om_type *type, uintptr_t memory,
                        size_t offset, size_t length)
{
    const struct om_block *block = block_at(type, offset);
    for (offset -= block->offset; length; block++, offset = 0) {
        size_t part = smaller(block->length * block->type->size - offset, length);
        uintptr_t start = memory + (uintptr_t)block->displacement;
        if (om_is_run(block->type, block->length))
            move(cursor, start + (uintptr_t)block->type->true_lb + offset, part);
        else
            move_elements(cursor, block->type, start, offset, part);
        length -= part;
    }
}

/* The stream is units of `unit` bytes, which lie `stride` apart and are moved by `each`. */
static inline void move_units(struct cursor *cursor, const struct om_type *type, uintptr_t memory,
                              size_t unit, size_t stride, size_t offset, size_t length,
                              __typeof__(move_blocks) *each)
{
    memory += offset / unit * stride;
    for (offset %= unit; length; memory += stride, offset = 0) {
        size_t part = smaller(unit - offset, length);
        each(cursor, type, memory, offset, part);
        length -= part;
    }
}

/* Within one element. */
static void move_repeats(struct cursor *cursor, const struct om_type *type, uintptr_t memory,
                         size_t offset, size_t length)
{
    const struct om_block *block = type->blocks;
    if (type->repeats == 1)
        move_blocks(cursor, type, memory, offset, length);
    else if (type->block_count == 1 && om_is_run(block->type, block->length))
        move_strided(cursor, memory + (uintptr_t)(block->displacement + block->type->true_lb),
                     block->length * block->type->size, (size_t)type->stride, offset, length);
    else
        move_units(cursor, type, memory, type->size / type->repeats, (size_t)type->stride, offset,
                   length, move_blocks);
}

static void move_elements(struct cursor *cursor, const struct om_type *type, uintptr_t memory,
                          size_t offset, size_t length)
{
    if (length == 0)
        return;
    if (om_is_run(type, SIZE_MAX))
        move(cursor, memory + (uintptr_t)type->true_lb + offset, length);
    else if (type->dense)
        move_strided(cursor, memory + (uintptr_t)type->true_lb, type->size, (size_t)type->extent,
                     offset, length);
    else
        move_units(cursor, type, memory, type->size, (size_t)type->extent, offset, length,
                   move_repeats);
}

void om_type_pack(const struct om_type *type, const void *data, size_t offset, void *piece,
                  size_t length)
{
    move_elements(&(struct cursor){piece, true}, type, (uintptr_t)data, offset, length);
}

void om_type_unpack(const struct om_type *type, void *data, size_t offset, const void *piece,
                    size_t length)
{
    move_elements(&(struct cursor){(char *)piece, false}, type, (uintptr_t)data, offset, length);
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    om_type_pack(from->state, from->data, offset, piece, length);
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    om_type_unpack(to->state, to->data, offset, piece, length);
}

static void release(const struct onward_buffer *buffer)
{
    om_type_release(buffer->state);
}

struct onward_buffer om_buffer_of(const void *data, MPI_Count count, struct om_type *type)
{
    static const struct onward_layout layout = {.pack = pack, .unpack = unpack, .release = release};
    size_t length = (size_t)count * type->size;
    if (length == 0 || om_is_run(type, (size_t)count))
        return (struct onward_buffer){(void *)((uintptr_t)data + (uintptr_t)type->true_lb), length};
    om_type_hold(type);
    return (struct onward_buffer){(void *)data, length, &layout, type};
}

int om_check_data(const void *data, MPI_Count count, MPI_Datatype handle, struct om_type **type)
{
    ptrdiff_t length;
    if (count < 0)
        return OM_FAIL(MPI_ERR_COUNT, "the count is negative: %jd", (intmax_t)count);
    /* Other MPIs let no data go without a type, and programs count on it. */
    int error = om_type_get(count == 0 && handle == MPI_DATATYPE_NULL ? MPI_BYTE : handle, type);
    if (error)
        return error;
    if (!(*type)->committed)
        return OM_FAIL(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit first");
    if (__builtin_mul_overflow(count, (*type)->size, &length))
        return OM_FAIL(MPI_ERR_COUNT, "%jd elements of %zu bytes are more than memory can hold",
                       (intmax_t)count, (*type)->size);
    if (length && data == MPI_IN_PLACE)
        return OM_FAIL(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    if (length && !data && (*type)->true_lb == 0)
        return OM_FAIL(MPI_ERR_BUFFER, "the buffer is NULL, but the count is %jd", (intmax_t)count);
    return 0;
}

int om_buffer_make(const void *data, MPI_Count count, MPI_Datatype handle,
                   struct onward_buffer *buffer)
{
    struct om_type *type;
    int error = om_check_data(data, count, handle, &type);
    if (!error)
        *buffer = om_buffer_of(data, count, type);
    return error;
}
