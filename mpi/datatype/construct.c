/* Keeps a constructor's arguments as a recipe, and builds the type from them. */
#include "mpi/datatype/construct.h"

#include <stdlib.h>
#include <string.h>

static int check_length(MPI_Count length)
{
    if (length < 0)
        return OM_FAIL(MPI_ERR_COUNT, "a count or length is negative: %jd", (intmax_t)length);
    return 0;
}

static void recipe_free(struct om_recipe *recipe)
{
    for (size_t i = 0; i < recipe->type_count; i++)
        om_type_release(recipe->types[i]);
    free(recipe);
}

/* Copies the arguments, each behind the earlier ones of its kind. */
static void recipe_fill(struct om_recipe *recipe, const struct om_argument *arguments)
{
    static const size_t sizes[] = {0, sizeof(int), sizeof(MPI_Aint), sizeof(MPI_Count)};
    char *ends[] = {NULL, (char *)recipe->integers, (char *)recipe->addresses,
                    (char *)recipe->larges};
    struct om_argument *kept = recipe->arguments;
    for (const struct om_argument *each = arguments; each->kind != OM_END; each++) {
        size_t length = (size_t)each->count * sizes[each->kind];
        if (length)
            memcpy(ends[each->kind], each->values, length);
        *kept++ = (struct om_argument){each->kind, ends[each->kind], each->count};
        ends[each->kind] += length;
    }
    kept->kind = OM_END;
}

static int recipe_make(int combiner, const struct om_argument *arguments, const MPI_Datatype *types,
                       MPI_Count type_count, struct om_recipe **result)
{
    size_t counts[OM_LARGE + 1] = {0}, listed = 1;
    for (const struct om_argument *each = arguments; each->kind != OM_END; each++, listed++) {
        if (each->count < 0 || each->count > PTRDIFF_MAX / 256)
            return OM_FAIL(MPI_ERR_COUNT, "no array can have a count of %jd",
                           (intmax_t)each->count);
        if (each->count && (!each->values || (type_count && !types)))
            return OM_FAIL(MPI_ERR_ARG, "an array is NULL");
        counts[each->kind] += (size_t)each->count;
    }
    struct om_recipe *recipe =
        malloc(sizeof *recipe + listed * sizeof *arguments + counts[OM_LARGE] * sizeof(MPI_Count) +
               counts[OM_ADDRESS] * sizeof(MPI_Aint) + (size_t)type_count * sizeof(void *) +
               counts[OM_INTEGER] * sizeof(int));
    if (!recipe)
        return om_no_memory();
    *recipe = (struct om_recipe){combiner, counts[OM_INTEGER], counts[OM_ADDRESS], counts[OM_LARGE],
                                 .arguments = (struct om_argument *)(recipe + 1)};
    recipe->larges = (MPI_Count *)(recipe->arguments + listed);
    recipe->addresses = (MPI_Aint *)(recipe->larges + recipe->large_count);
    recipe->types = (struct om_type **)(recipe->addresses + recipe->address_count);
    recipe->integers = (int *)(recipe->types + type_count);
    recipe_fill(recipe, arguments);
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
    int error = check_length(count);
    if (error || (error = check_length(length)) || (error = om_build_begin(builder, 1)))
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

/* The arguments are the count, the lengths and the displacements, which are in `unit` bytes. There
 * is one type, or with `mixed` one for each block. */
static int build_indexed(struct om_builder *builder, const struct om_argument *arguments,
                         MPI_Aint unit, struct om_type *const *types, bool mixed)
{
    MPI_Count count = om_at(arguments[0], 0);
    int error = check_length(count);
    for (MPI_Count i = 0; i < arguments[1].count && !error; i++)
        error = check_length(om_at(arguments[1], i));
    if (error || (error = om_build_begin(builder, (size_t)count)))
        return error;
    if (count == 0 && !mixed) /* the recipe holds the type, so it counts for the depth */
        om_build_add(builder, 0, 0, types[0]);
    for (MPI_Count i = 0; i < count; i++)
        om_build_add(builder, om_build_product(builder, om_at(arguments[2], i), unit),
                     om_at(arguments[1], i), types[mixed ? i : 0]);
    return 0;
}

static int build(struct om_builder *builder, int combiner, const struct om_argument *arguments,
                 struct om_type *const *types)
{
    if (combiner == MPI_COMBINER_STRUCT)
        return build_indexed(builder, arguments, 1, types, true);
    struct om_type *old = types[0];
    switch (combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return build_vector(builder, 1, om_at(arguments[0], 0), 0, old);
    case MPI_COMBINER_VECTOR:
        return build_vector(builder, om_at(arguments[0], 0), om_at(arguments[1], 0),
                            om_build_product(builder, om_at(arguments[2], 0), old->extent), old);
    case MPI_COMBINER_HVECTOR:
        return build_vector(builder, om_at(arguments[0], 0), om_at(arguments[1], 0),
                            om_at(arguments[2], 0), old);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return build_indexed(builder, arguments, old->extent, types, false);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return build_indexed(builder, arguments, 1, types, false);
    case MPI_COMBINER_SUBARRAY:
        return om_build_subarray(builder, arguments, old);
    case MPI_COMBINER_DARRAY:
        return om_build_darray(builder, arguments, old);
    case MPI_COMBINER_RESIZED:
        return build_resized(builder, om_at(arguments[0], 0), om_at(arguments[1], 0), old);
    default:
        return build_vector(builder, 1, 1, 0, old);
    }
}

int om_construct_bare(int combiner, const struct om_argument *arguments,
                      struct om_type *const *types, struct om_type **type)
{
    struct om_builder builder;
    builder.overflow = false;
    int error = build(&builder, combiner, arguments, types);
    if (error)
        return error;
    if (combiner == MPI_COMBINER_STRUCT)
        om_build_pad(&builder);
    return om_build_end(&builder, type);
}

int om_construct(int combiner, const struct om_argument *arguments, const MPI_Datatype *types,
                 MPI_Datatype *newtype)
{
    struct om_recipe *recipe = NULL;
    struct om_type *type;
    MPI_Count type_count = combiner == MPI_COMBINER_STRUCT ? om_at(arguments[0], 0) : 1;
    int error = OM_CHECK_POINTER(newtype);
    if (error || (error = recipe_make(combiner, arguments, types, type_count, &recipe)))
        return error;
    if ((error = om_construct_bare(combiner, arguments, recipe->types, &type))) {
        recipe_free(recipe);
        return error;
    }
    type->recipe = recipe;
    atomic_init(&type->handles, 1);
    *newtype = type->handle;
    return 0;
}
