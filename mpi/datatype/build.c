#include "mpi/datatype/build.h"

#include <stdlib.h>
#include <string.h>

static MPI_Aint extent_of(struct om_builder *builder, struct om_bounds bounds)
{
    MPI_Aint extent;
    builder->overflow |= __builtin_sub_overflow(bounds.high, bounds.low, &extent);
    return extent;
}

/* Makes bounds cover `count` copies of themselves, `stride` apart. */
static inline void stretch(struct om_builder *builder, struct om_bounds *bounds, MPI_Count count,
                           MPI_Count stride)
{
    MPI_Aint *end = stride < 0 ? &bounds->low : &bounds->high;
    if (bounds->set)
        *end = om_build_sum(builder, *end, om_build_product(builder, count - 1, stride));
}

/* Makes bounds cover a block, each of whose elements spans `extent` bytes from `lb`. */
static inline void cover(struct om_builder *builder, struct om_bounds *bounds,
                         const struct om_block *block, MPI_Aint lb, MPI_Aint extent)
{
    MPI_Aint low = om_build_sum(builder, block->displacement, lb);
    struct om_bounds more = {true, low, om_build_sum(builder, low, extent)};
    stretch(builder, &more, (MPI_Count)block->length, block->type->extent);
    if (!bounds->set || more.low < bounds->low)
        bounds->low = more.low;
    if (!bounds->set || more.high > bounds->high)
        bounds->high = more.high;
    bounds->set = true;
}

int om_build_begin(struct om_builder *builder, size_t blocks)
{
    struct om_type *type = malloc(sizeof *type + blocks * sizeof(struct om_block));
    if (!type)
        return om_no_memory();
    /* An initialiser this long would become a string instruction, which is slow to start. */
    explicit_bzero(type, sizeof *type);
    type->magic = OM_TYPE_MAGIC;
    type->dense = true;
    type->handle = (MPI_Datatype)type;
    type->basic = MPI_DATATYPE_NULL;
    type->alignment = type->repeats = 1;
    type->blocks = (struct om_block *)(type + 1);
    atomic_init(&type->references, 1);
    builder->type = type;
    builder->data = (struct om_bounds){0};
    builder->natural = (struct om_bounds){0};
    builder->marked = (struct om_bounds){0};
    return 0;
}

void om_build_add(struct om_builder *builder, MPI_Count displacement, MPI_Count length,
                  struct om_type *part)
{
    struct om_type *type = builder->type;
    struct om_block block = {om_build_sum(builder, displacement, 0), (size_t)length, part,
                             type->size};
    if (part->depth >= type->depth)
        type->depth = part->depth + 1;
    if (length == 0)
        return;
    if (part->resized || part->size)
        cover(builder, part->resized ? &builder->marked : &builder->natural, &block, part->lb,
              part->extent);
    if (part->size == 0)
        return;

    bool first = type->block_count == 0;
    MPI_Aint start = om_build_sum(builder, displacement, part->true_lb);
    type->dense &= (first || start == builder->data.high) && om_is_run(part, block.length);
    type->overlaps |= part->overlaps || (!first && start < builder->data.high) ||
                      (length > 1 && part->extent < part->true_extent);
    type->descends |=
        part->descends || (!first && start < builder->latest) || (length > 1 && part->extent < 0);
    builder->latest = start;
    cover(builder, &builder->data, &block, part->true_lb, part->true_extent);
    type->basic = first || type->basic == part->basic ? part->basic : MPI_DATATYPE_NULL;
    if (part->alignment > type->alignment)
        type->alignment = part->alignment;
    MPI_Aint bytes = om_build_product(builder, length, (MPI_Count)part->size);
    type->size = (size_t)om_build_sum(builder, (MPI_Count)type->size, bytes);
    type->elements += block.length * part->elements;
    if (first || part != type->blocks[type->block_count - 1].type)
        om_type_hold(part);
    type->blocks[type->block_count++] = block;
}

void om_build_repeat(struct om_builder *builder, MPI_Count repeats, MPI_Count stride)
{
    struct om_type *type = builder->type;
    if (repeats <= 1 || (type->size == 0 && !builder->marked.set))
        return;
    type->dense = type->dense && (type->size == 0 || stride == (MPI_Count)type->size);
    type->overlaps |= type->size && stride < extent_of(builder, builder->data);
    type->descends |= type->size && stride < 0;
    type->repeats = (size_t)repeats;
    type->stride = om_build_sum(builder, stride, 0);
    type->size = (size_t)om_build_product(builder, (MPI_Count)type->size, repeats);
    type->elements *= type->repeats;
    stretch(builder, &builder->data, repeats, stride);
    stretch(builder, &builder->natural, repeats, stride);
    stretch(builder, &builder->marked, repeats, stride);
}

void om_build_resize(struct om_builder *builder, MPI_Count lb, MPI_Count extent)
{
    builder->marked =
        (struct om_bounds){true, om_build_sum(builder, lb, 0), om_build_sum(builder, lb, extent)};
}

void om_build_pad(struct om_builder *builder)
{
    MPI_Aint alignment = (MPI_Aint)builder->type->alignment;
    MPI_Aint excess = extent_of(builder, builder->natural) % alignment;
    if (excess)
        builder->natural.high = om_build_sum(builder, builder->natural.high, alignment - excess);
}

int om_build_end(struct om_builder *builder, struct om_type **result)
{
    struct om_type *type = builder->type;
    struct om_bounds bounds = builder->marked.set ? builder->marked : builder->natural;
    type->resized = builder->marked.set;
    type->lb = bounds.low;
    type->extent = extent_of(builder, bounds);
    type->true_lb = builder->data.low;
    type->true_extent = extent_of(builder, builder->data);
    if (builder->overflow) {
        om_type_release(type);
        return OM_FAIL(MPI_ERR_VALUE_TOO_LARGE,
                       "the datatype's size or extent does not fit in an MPI_Aint");
    }
    if (type->depth > OM_TYPE_DEPTH) {
        om_type_release(type);
        return OM_FAIL(MPI_ERR_TYPE,
                       "datatypes may nest %d deep; join many parts with one call of "
                       "MPI_Type_create_struct",
                       OM_TYPE_DEPTH);
    }
    om_shape_compile(type);
    *result = type;
    return 0;
}
