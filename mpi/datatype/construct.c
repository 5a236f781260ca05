/* The constructors. Each lists its arguments in the order that MPI_Type_get_contents gives them;
 * one function keeps that list and builds the type from it. */
#include "mpi/core/attribute.h"
#include "mpi/datatype/build.h"

#include <stdlib.h>

/* One argument: a number, or an array of them. */
struct argument {
    enum { END, INTEGER, ADDRESS, LARGE } kind;
    const void *values;
    MPI_Count count;
};

#define INTEGERS(array, count) \
    { \
        INTEGER, array, count \
    }
#define ADDRESSES(array, count) \
    { \
        ADDRESS, array, count \
    }
#define LARGES(array, count) \
    { \
        LARGE, array, count \
    }
#define ARGUMENTS(...) ((const struct argument[]){__VA_ARGS__, {END}})

/* A single number stands for an array of equal ones. */
static MPI_Count at(struct argument argument, MPI_Count i)
{
    i = argument.count == 1 ? 0 : i;
    return argument.kind == INTEGER   ? ((const int *)argument.values)[i]
           : argument.kind == ADDRESS ? ((const MPI_Aint *)argument.values)[i]
                                      : ((const MPI_Count *)argument.values)[i];
}

static int check_lengths(struct argument lengths)
{
    for (MPI_Count i = 0; i < lengths.count; i++)
        if (at(lengths, i) < 0)
            return OM_FAIL(MPI_ERR_COUNT, "a count or length is negative: %jd",
                           (intmax_t)at(lengths, i));
    return 0;
}

static void recipe_free(struct om_recipe *recipe)
{
    for (size_t i = 0; i < recipe->type_count; i++)
        om_type_release(recipe->types[i]);
    free(recipe);
}

static void recipe_append(struct om_recipe *recipe, struct argument argument)
{
    for (MPI_Count i = 0; i < argument.count; i++) {
        if (argument.kind == INTEGER)
            recipe->integers[recipe->integer_count++] = (int)at(argument, i);
        else if (argument.kind == ADDRESS)
            recipe->addresses[recipe->address_count++] = (MPI_Aint)at(argument, i);
        else
            recipe->larges[recipe->large_count++] = at(argument, i);
    }
}

static int recipe_make(int combiner, const struct argument *arguments, const MPI_Datatype *types,
                       MPI_Count type_count, struct om_recipe **result)
{
    size_t counts[LARGE + 1] = {0};
    for (const struct argument *each = arguments; each->kind != END; each++) {
        if (each->count < 0 || each->count > PTRDIFF_MAX / 256)
            return OM_FAIL(MPI_ERR_COUNT, "no array can have a count of %jd",
                           (intmax_t)each->count);
        if (each->count && (!each->values || (type_count && !types)))
            return OM_FAIL(MPI_ERR_ARG, "an array is NULL");
        counts[each->kind] += (size_t)each->count;
    }
    struct om_recipe *recipe = malloc(
        sizeof *recipe + counts[LARGE] * sizeof(MPI_Count) + counts[ADDRESS] * sizeof(MPI_Aint) +
        (size_t)type_count * sizeof(void *) + counts[INTEGER] * sizeof(int));
    if (!recipe)
        return om_no_memory();
    *recipe = (struct om_recipe){combiner, .larges = (MPI_Count *)(recipe + 1)};
    recipe->addresses = (MPI_Aint *)(recipe->larges + counts[LARGE]);
    recipe->types = (struct om_type **)(recipe->addresses + counts[ADDRESS]);
    recipe->integers = (int *)(recipe->types + type_count);
    for (const struct argument *each = arguments; each->kind != END; each++)
        recipe_append(recipe, *each);
    for (MPI_Count i = 0; i < type_count; i++, recipe->type_count++) {
        int error = om_type_get(types[i], &recipe->types[i]);
        if (error) {
            recipe_free(recipe);
            return error;
        }
        om_type_hold(recipe->types[i]);
    }
    *result = recipe;
    return 0;
}

/* Each of these begins a builder and fills it. */

static int build_vector(struct om_builder *builder, MPI_Count count, MPI_Count length,
                        MPI_Count stride, struct om_type *old)
{
    int error = check_lengths((struct argument)LARGES(((MPI_Count[]){count, length}), 2));
    if (error || (error = om_build_begin(builder, 1)))
        return error;
    om_build_add(builder, 0, count ? length : 0, old);
    om_build_repeat(builder, count, stride);
    return 0;
}

static int build_resized(struct om_builder *builder, MPI_Count lb, MPI_Count extent,
                         struct om_type *old)
{
    int error = build_vector(builder, 1, 1, 0, old);
    if (!error)
        om_build_resize(builder, lb, extent);
    return error;
}

/* The arguments are the count, the lengths and the displacements, which are in `unit` bytes. */
static int build_indexed(struct om_builder *builder, const struct argument *arguments,
                         MPI_Aint unit, const struct om_recipe *recipe)
{
    MPI_Count count = at(arguments[0], 0);
    int error = check_lengths(arguments[1]);
    if (error || (error = om_build_begin(builder, (size_t)count)))
        return error;
    if (count == 0 && recipe->type_count) /* the recipe's type counts for the depth */
        om_build_add(builder, 0, 0, recipe->types[0]);
    for (MPI_Count i = 0; i < count; i++)
        om_build_add(builder, om_build_product(builder, at(arguments[2], i), unit),
                     at(arguments[1], i), recipe->types[recipe->type_count == 1 ? 0 : i]);
    if (recipe->combiner == MPI_COMBINER_STRUCT)
        om_build_pad(builder);
    return 0;
}

static int check_subarray(const struct argument *arguments)
{
    MPI_Count dimensions = at(arguments[0], 0), order = at(arguments[4], 0);
    if (dimensions == 0)
        return OM_FAIL(MPI_ERR_ARG, "a subarray needs at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return OM_FAIL(MPI_ERR_ARG, "the order must be MPI_ORDER_C or MPI_ORDER_FORTRAN");
    for (MPI_Count d = 0; d < dimensions; d++) {
        intmax_t size = at(arguments[1], d), part = at(arguments[2], d),
                 start = at(arguments[3], d);
        if (part < 0 || start < 0 || part > size || start > size - part)
            return OM_FAIL(MPI_ERR_ARG,
                           "%jd elements from %jd do not fit in dimension %jd, which has %jd", part,
                           start, (intmax_t)d, size);
    }
    return 0;
}

/* Vectors of vectors, from the dimension that varies fastest. */
static int build_subarray(struct om_builder *builder, const struct argument *arguments,
                          struct om_type *old)
{
    int error = check_subarray(arguments);
    MPI_Count dimensions = at(arguments[0], 0), stride = old->extent, start = 0;
    struct om_type *inner = old;
    om_type_hold(inner);
    for (MPI_Count i = 0; i < dimensions && !error; i++) {
        MPI_Count d = at(arguments[4], 0) == MPI_ORDER_C ? dimensions - 1 - i : i;
        struct om_type *outer;
        if ((error = build_vector(builder, at(arguments[2], d), 1, stride, inner)) ||
            (error = om_build_end(builder, &outer)))
            break;
        om_type_release(inner);
        inner = outer;
        start =
            om_build_sum(builder, start, om_build_product(builder, at(arguments[3], d), stride));
        stride = om_build_product(builder, stride, at(arguments[1], d));
    }
    if (!error && !(error = om_build_begin(builder, 1))) {
        om_build_add(builder, start, 1, inner);
        om_build_resize(builder, 0, stride);
    }
    om_type_release(inner);
    return error;
}

static int build(struct om_builder *builder, int combiner, const struct om_recipe *recipe,
                 const struct argument *arguments)
{
    if (combiner == MPI_COMBINER_STRUCT)
        return build_indexed(builder, arguments, 1, recipe);
    struct om_type *old = recipe->types[0];
    switch (combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return build_vector(builder, 1, at(arguments[0], 0), 0, old);
    case MPI_COMBINER_VECTOR:
        return build_vector(builder, at(arguments[0], 0), at(arguments[1], 0),
                            om_build_product(builder, at(arguments[2], 0), old->extent), old);
    case MPI_COMBINER_HVECTOR:
        return build_vector(builder, at(arguments[0], 0), at(arguments[1], 0), at(arguments[2], 0),
                            old);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return build_indexed(builder, arguments, old->extent, recipe);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return build_indexed(builder, arguments, 1, recipe);
    case MPI_COMBINER_SUBARRAY:
        return build_subarray(builder, arguments, old);
    case MPI_COMBINER_RESIZED:
        return build_resized(builder, at(arguments[0], 0), at(arguments[1], 0), old);
    default:
        return build_vector(builder, 1, 1, 0, old);
    }
}

static int construct(int combiner, const struct argument *arguments, const MPI_Datatype *types,
                     MPI_Datatype *newtype)
{
    struct om_builder builder = {0};
    struct om_recipe *recipe;
    struct om_type *type;
    MPI_Count type_count = combiner == MPI_COMBINER_STRUCT ? at(arguments[0], 0) : 1;
    int error = OM_CHECK_POINTER(newtype);
    if (error || (error = recipe_make(combiner, arguments, types, type_count, &recipe)))
        return error;
    if ((error = build(&builder, combiner, recipe, arguments)) ||
        (error = om_build_end(&builder, &type))) {
        recipe_free(recipe);
        return error;
    }
    type->recipe = recipe;
    type->handles = 1;
    *newtype = type->handle;
    return 0;
}

int PMPI_Type_dup(MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    int error = construct(MPI_COMBINER_DUP, &(struct argument){END}, &oldtype, newtype);
    if (error)
        return om_raise(MPI_COMM_NULL, __func__, error);
    struct om_type *old = om_type_peek(oldtype), *type = (struct om_type *)*newtype;
    type->committed = old->committed;
    type->plain = old->plain;
    error = om_attributes_copy(&old->attributes, oldtype, &type->attributes);
    if (error) {
        om_attributes_clear(&type->attributes, *newtype);
        om_attributes_discard(&type->attributes);
        om_type_release(type);
        *newtype = MPI_DATATYPE_NULL;
    }
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Type_contiguous(int count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(INTEGERS(&count, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_CONTIGUOUS, arguments, &oldtype, newtype));
}

int PMPI_Type_contiguous_c(MPI_Count count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(LARGES(&count, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_CONTIGUOUS, arguments, &oldtype, newtype));
}

int PMPI_Type_vector(int count, int blocklength, int stride, MPI_Datatype oldtype,
                     MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(INTEGERS(&count, 1), INTEGERS(&blocklength, 1), INTEGERS(&stride, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_VECTOR, arguments, &oldtype, newtype));
}

int PMPI_Type_vector_c(MPI_Count count, MPI_Count blocklength, MPI_Count stride,
                       MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(LARGES(&count, 1), LARGES(&blocklength, 1), LARGES(&stride, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_VECTOR, arguments, &oldtype, newtype));
}

int PMPI_Type_create_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
                             MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(INTEGERS(&count, 1), INTEGERS(&blocklength, 1), ADDRESSES(&stride, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_HVECTOR, arguments, &oldtype, newtype));
}

int PMPI_Type_create_hvector_c(MPI_Count count, MPI_Count blocklength, MPI_Count stride,
                               MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(LARGES(&count, 1), LARGES(&blocklength, 1), LARGES(&stride, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_HVECTOR, arguments, &oldtype, newtype));
}

int PMPI_Type_indexed(int count, const int array_of_blocklengths[],
                      const int array_of_displacements[], MPI_Datatype oldtype,
                      MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(INTEGERS(&count, 1), INTEGERS(array_of_blocklengths, count),
                  INTEGERS(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_INDEXED, arguments, &oldtype, newtype));
}

int PMPI_Type_indexed_c(MPI_Count count, const MPI_Count array_of_blocklengths[],
                        const MPI_Count array_of_displacements[], MPI_Datatype oldtype,
                        MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(LARGES(&count, 1), LARGES(array_of_blocklengths, count),
                  LARGES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_INDEXED, arguments, &oldtype, newtype));
}

int PMPI_Type_create_hindexed(int count, const int array_of_blocklengths[],
                              const MPI_Aint array_of_displacements[], MPI_Datatype oldtype,
                              MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(INTEGERS(&count, 1), INTEGERS(array_of_blocklengths, count),
                  ADDRESSES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_HINDEXED, arguments, &oldtype, newtype));
}

int PMPI_Type_create_hindexed_c(MPI_Count count, const MPI_Count array_of_blocklengths[],
                                const MPI_Count array_of_displacements[], MPI_Datatype oldtype,
                                MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(LARGES(&count, 1), LARGES(array_of_blocklengths, count),
                  LARGES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_HINDEXED, arguments, &oldtype, newtype));
}

int PMPI_Type_create_indexed_block(int count, int blocklength, const int array_of_displacements[],
                                   MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(INTEGERS(&count, 1), INTEGERS(&blocklength, 1),
                                                 INTEGERS(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_INDEXED_BLOCK, arguments, &oldtype, newtype));
}

int PMPI_Type_create_indexed_block_c(MPI_Count count, MPI_Count blocklength,
                                     const MPI_Count array_of_displacements[], MPI_Datatype oldtype,
                                     MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(LARGES(&count, 1), LARGES(&blocklength, 1),
                                                 LARGES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_INDEXED_BLOCK, arguments, &oldtype, newtype));
}

int PMPI_Type_create_hindexed_block(int count, int blocklength,
                                    const MPI_Aint array_of_displacements[], MPI_Datatype oldtype,
                                    MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(INTEGERS(&count, 1), INTEGERS(&blocklength, 1),
                                                 ADDRESSES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_HINDEXED_BLOCK, arguments, &oldtype, newtype));
}

int PMPI_Type_create_hindexed_block_c(MPI_Count count, MPI_Count blocklength,
                                      const MPI_Count array_of_displacements[],
                                      MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(LARGES(&count, 1), LARGES(&blocklength, 1),
                                                 LARGES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_HINDEXED_BLOCK, arguments, &oldtype, newtype));
}

int PMPI_Type_create_struct(int count, const int array_of_blocklengths[],
                            const MPI_Aint array_of_displacements[],
                            const MPI_Datatype array_of_types[], MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(INTEGERS(&count, 1), INTEGERS(array_of_blocklengths, count),
                  ADDRESSES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_STRUCT, arguments, array_of_types, newtype));
}

int PMPI_Type_create_struct_c(MPI_Count count, const MPI_Count array_of_blocklengths[],
                              const MPI_Count array_of_displacements[],
                              const MPI_Datatype array_of_types[], MPI_Datatype *newtype)
{
    const struct argument *arguments =
        ARGUMENTS(LARGES(&count, 1), LARGES(array_of_blocklengths, count),
                  LARGES(array_of_displacements, count));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_STRUCT, arguments, array_of_types, newtype));
}

int PMPI_Type_create_subarray(int ndims, const int array_of_sizes[], const int array_of_subsizes[],
                              const int array_of_starts[], int order, MPI_Datatype oldtype,
                              MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(
        INTEGERS(&ndims, 1), INTEGERS(array_of_sizes, ndims), INTEGERS(array_of_subsizes, ndims),
        INTEGERS(array_of_starts, ndims), INTEGERS(&order, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_SUBARRAY, arguments, &oldtype, newtype));
}

int PMPI_Type_create_subarray_c(int ndims, const MPI_Count array_of_sizes[],
                                const MPI_Count array_of_subsizes[],
                                const MPI_Count array_of_starts[], int order, MPI_Datatype oldtype,
                                MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(
        INTEGERS(&ndims, 1), LARGES(array_of_sizes, ndims), LARGES(array_of_subsizes, ndims),
        LARGES(array_of_starts, ndims), INTEGERS(&order, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_SUBARRAY, arguments, &oldtype, newtype));
}

int PMPI_Type_create_resized(MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent,
                             MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(ADDRESSES(&lb, 1), ADDRESSES(&extent, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_RESIZED, arguments, &oldtype, newtype));
}

int PMPI_Type_create_resized_c(MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent,
                               MPI_Datatype *newtype)
{
    const struct argument *arguments = ARGUMENTS(LARGES(&lb, 1), LARGES(&extent, 1));
    return om_raise(MPI_COMM_NULL, __func__,
                    construct(MPI_COMBINER_RESIZED, arguments, &oldtype, newtype));
}
