#include "mpi/datatype/runs.h"

#include <stdlib.h>

/* A table may have this many runs for each block, so that it grows only with the arguments. */
enum { RUNS_PER_BLOCK = 8 };

/* Puts a loop around a shape, or lengthens the run or the loop that it continues. False if the
 * shape has no room for it. */
static bool add_loop(struct om_shape *shape, size_t count, MPI_Aint stride)
{
    struct om_loop *outer = shape->loop_count ? &shape->loops[shape->loop_count - 1] : NULL;
    if (count == 1)
        return true;
    if (!outer && shape->unit == OM_UNIT_RUN && (size_t)stride == shape->size)
        shape->size *= count;
    else if (outer && (size_t)stride == outer->count * (size_t)outer->stride)
        outer->count *= count;
    else if (shape->loop_count < OM_LOOPS)
        shape->loops[shape->loop_count++] = (struct om_loop){count, stride};
    else
        return false;
    return true;
}

static size_t runs_of_block(const struct om_block *block)
{
    const struct om_shape *shape = &block->type->shape;
    if (om_is_run(block->type, block->length))
        return 1;
    return block->length * om_shape_runs(shape, shape->loop_count);
}

struct table {
    MPI_Aint *places;
    size_t *offsets;
    size_t count;
    MPI_Aint end; /* of the last run */
};

static inline void append(struct table *table, MPI_Aint place, size_t length)
{
    size_t offset = table->offsets[table->count];
    if (table->count == 0 || place != table->end)
        table->places[table->count++] = place;
    table->offsets[table->count] = offset + length;
    table->end = place + (MPI_Aint)length;
}

static inline void append_block(struct table *table, const struct om_block *block)
{
    size_t length = block->length * block->type->size;
    struct om_runs runs;
    if (om_is_run(block->type, block->length)) {
        append(table, block->displacement + block->type->true_lb, length);
        return;
    }
    om_runs_begin(&runs, block->type, 0, length);
    for (struct om_run run; om_runs_next(&runs, SIZE_MAX, &run);)
        append(table, block->displacement + run.displacement, run.length);
}

/* Replaces the blocks by a table of their runs, or by a loop if those turn out to be regular.
 * Without memory for the table the blocks stay, which is only slower. */
static void tabulate(struct om_type *type)
{
    struct om_shape *shape = &type->shape;
    MPI_Aint *places = malloc(shape->runs * sizeof *places + (shape->runs + 1) * sizeof(size_t));
    if (!places)
        return;
    size_t *offsets = (size_t *)(places + shape->runs);
    struct table table = {places, offsets};
    places[0] = 0;
    offsets[0] = offsets[1] = 0;
    for (size_t i = 0; i < type->block_count; i++)
        append_block(&table, &type->blocks[i]);
    size_t count = table.count;
    bool equal = true, regular = true;
    for (size_t i = 1; i < count && equal; i++) {
        equal = offsets[i + 1] - offsets[i] == offsets[1];
        regular &= places[i] - places[i - 1] == places[1] - places[0];
    }
    if (equal && regular) {
        *shape = (struct om_shape){OM_UNIT_RUN, .origin = places[0], .size = offsets[1], .runs = 1};
        if (count > 1)
            add_loop(shape, count, places[1] - places[0]);
        free(places);
        return;
    }
    shape->unit = equal ? OM_UNIT_EQUAL : OM_UNIT_VARIED;
    shape->runs = count;
    shape->places = type->table = places;
    shape->offsets = offsets;
}

void om_shape_compile(struct om_type *type)
{
    struct om_shape *shape = &type->shape;
    const struct om_block *block = type->blocks;
    if (type->dense) {
        *shape =
            (struct om_shape){OM_UNIT_RUN, .origin = type->true_lb, .size = type->size, .runs = 1};
        return;
    }
    if (type->block_count == 1) {
        *shape = block->type->shape;
        shape->origin = PMPI_Aint_add(shape->origin, block->displacement);
        if (add_loop(shape, block->length, block->type->extent) &&
            add_loop(shape, type->repeats, type->stride))
            return;
    }
    *shape = (struct om_shape){OM_UNIT_BLOCKS, .size = type->size / type->repeats, .tree = type};
    for (size_t i = 0; i < type->block_count; i++)
        shape->runs += runs_of_block(&block[i]);
    if (shape->runs <= RUNS_PER_BLOCK * type->block_count)
        tabulate(type);
    add_loop(shape, type->repeats, type->stride);
}
