/* Parts of arrays, built one dimension at a time from the one that varies fastest. */
#include "mpi/datatype/construct.h"

static int check_array(MPI_Count dimensions, MPI_Count order)
{
    if (dimensions == 0)
        return OM_FAIL(MPI_ERR_ARG, "an array needs at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return OM_FAIL(MPI_ERR_ARG, "the order must be MPI_ORDER_C or MPI_ORDER_FORTRAN");
    return 0;
}

/* Ends the builder's type, and begins one for `blocks` blocks. The caller releases *inner. */
static int nest(struct om_builder *builder, size_t blocks, struct om_type **inner)
{
    int error = om_build_end(builder, inner);
    if (!error && (error = om_build_begin(builder, blocks)))
        om_type_release(*inner);
    return error;
}

int om_build_subarray(struct om_builder *builder, const struct om_argument *arguments,
                      struct om_type *old)
{
    struct om_argument sizes = arguments[1], parts = arguments[2], starts = arguments[3];
    MPI_Count dimensions = om_at(arguments[0], 0), order = om_at(arguments[4], 0);
    int error = check_array(dimensions, order);
    for (MPI_Count d = 0; d < dimensions && !error; d++) {
        intmax_t size = om_at(sizes, d), part = om_at(parts, d), start = om_at(starts, d);
        if (part < 0 || start < 0 || part > size || start > size - part)
            error = OM_FAIL(MPI_ERR_ARG,
                            "%jd elements from %jd do not fit in dimension %jd, which has %jd",
                            part, start, (intmax_t)d, size);
    }
    if (error || (error = om_build_begin(builder, 1)))
        return error;

    MPI_Count stride = old->extent, start = 0, row = 0;
    for (MPI_Count i = 0; i < dimensions; i++) {
        MPI_Count d = order == MPI_ORDER_C ? dimensions - 1 - i : i, part = om_at(parts, d);
        bool last = i == dimensions - 1;
        start = om_build_sum(builder, start, om_build_product(builder, om_at(starts, d), stride));
        if (i == 0) {
            row = part;
            if (last)
                om_build_add(builder, start, row, old);
        } else { /* a vector, of rows or of the vectors so far */
            struct om_type *inner = old;
            if (i > 1 && (error = nest(builder, 1, &inner)))
                return error;
            om_build_add(builder, last ? start : 0, part ? row : 0, inner);
            om_build_repeat(builder, part, stride);
            if (i > 1)
                om_type_release(inner);
            row = 1;
        }
        stride = om_build_product(builder, stride, om_at(sizes, d));
    }
    om_build_resize(builder, 0, stride);
    return 0;
}

/* The arguments of MPI_Type_create_darray. */
enum { RANKS, RANK, DIMENSIONS, SIZES, DISTRIBUTIONS, BLOCKS, GRID, ORDER };

/* Every distribution deals blocks to the ranks in turn. This is their length in a dimension. */
static MPI_Count block_length(const struct om_argument *arguments, MPI_Count d)
{
    MPI_Count size = om_at(arguments[SIZES], d), how = om_at(arguments[DISTRIBUTIONS], d);
    MPI_Count given = om_at(arguments[BLOCKS], d);
    if (how != MPI_DISTRIBUTE_NONE && given != MPI_DISTRIBUTE_DFLT_DARG)
        return given == OM_DARG_19 ? 19 : given;
    return how == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / om_at(arguments[GRID], d) + 1;
}

static int check_darray(const struct om_argument *arguments)
{
    intmax_t ranks = om_at(arguments[RANKS], 0), rank = om_at(arguments[RANK], 0), product = 1;
    int error = check_array(om_at(arguments[DIMENSIONS], 0), om_at(arguments[ORDER], 0));
    if (error)
        return error;
    if (rank < 0 || rank >= ranks)
        return OM_FAIL(MPI_ERR_ARG, "there is no rank %jd among %jd", rank, ranks);
    for (intmax_t d = 0; d < om_at(arguments[DIMENSIONS], 0) && product <= ranks; d++) {
        intmax_t size = om_at(arguments[SIZES], d), how = om_at(arguments[DISTRIBUTIONS], d);
        intmax_t along = om_at(arguments[GRID], d);
        if (how != MPI_DISTRIBUTE_BLOCK && how != MPI_DISTRIBUTE_CYCLIC &&
            how != MPI_DISTRIBUTE_NONE)
            return OM_FAIL(MPI_ERR_ARG, "dimension %jd has no MPI_DISTRIBUTE_ constant", d);
        if (size < 1 || along < 1 || block_length(arguments, d) < 1)
            return OM_FAIL(MPI_ERR_ARG,
                           "the size, block length and ranks of dimension %jd must be positive", d);
        if (how == MPI_DISTRIBUTE_BLOCK && block_length(arguments, d) <= (size - 1) / along)
            return OM_FAIL(MPI_ERR_ARG,
                           "%jd blocks of %jd do not cover dimension %jd, which has %jd", along,
                           (intmax_t)block_length(arguments, d), d, size);
        product *= along;
    }
    if (product != ranks)
        return OM_FAIL(MPI_ERR_ARG, "the grid's sizes must multiply to the %jd ranks", ranks);
    return 0;
}

/* Begins a builder with a rank's share of one dimension: whole blocks, then perhaps a short one. */
static int deal(struct om_builder *builder, const struct om_argument *arguments, MPI_Count d,
                struct om_type *element)
{
    MPI_Count size = om_at(arguments[SIZES], d), along = om_at(arguments[GRID], d);
    MPI_Count length = block_length(arguments, d), place = om_at(arguments[RANK], 0);
    for (MPI_Count later = om_at(arguments[DIMENSIONS], 0) - 1; later > d; later--)
        place /= om_at(arguments[GRID], later); /* the grid is always in C's order */
    place %= along;
    MPI_Count whole = size / length, mine = whole / along + (place < whole % along);
    MPI_Count extent = om_build_product(builder, size, element->extent);
    struct om_type *blocks;
    int error = om_build_begin(builder, 1);
    if (error)
        return error;
    if (mine > 0) {
        om_build_add(builder, om_build_product(builder, place * length, element->extent), length,
                     element);
        if (mine > 1)
            om_build_repeat(builder, mine,
                            om_build_product(builder, along * length, element->extent));
    }
    if ((error = nest(builder, 2, &blocks)))
        return error;
    om_build_add(builder, 0, 1, blocks);
    om_build_add(builder, om_build_product(builder, whole * length, element->extent),
                 place == whole % along ? size % length : 0, element);
    om_build_resize(builder, 0, extent);
    om_type_release(blocks);
    return 0;
}

int om_build_darray(struct om_builder *builder, const struct om_argument *arguments,
                    struct om_type *old)
{
    MPI_Count dimensions = om_at(arguments[DIMENSIONS], 0);
    int error = check_darray(arguments);
    for (MPI_Count i = 0; i < dimensions && !error; i++) {
        MPI_Count d = om_at(arguments[ORDER], 0) == MPI_ORDER_C ? dimensions - 1 - i : i;
        struct om_type *element = old;
        if (i > 0 && (error = om_build_end(builder, &element)))
            break;
        error = deal(builder, arguments, d, element);
        if (i > 0)
            om_type_release(element);
    }
    return error;
}
