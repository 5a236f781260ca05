/* A datatype's life, and what a program may ask about it. */
#include "mpi/datatype/datatype.h"

#include "mpi/core/attribute.h"

#include <stdlib.h>
#include <string.h>

int om_type_get(MPI_Datatype handle, struct om_type **type)
{
    *type = om_type_peek(handle);
    if (*type)
        return 0;
    return OM_FAIL(MPI_ERR_TYPE, "the datatype is %s",
                   handle == MPI_DATATYPE_NULL ? "MPI_DATATYPE_NULL" : "freed, or was never made");
}

void om_type_hold(struct om_type *type)
{
    if (om_is_object(type->handle))
        type->references++;
}

void om_type_release(struct om_type *type)
{
    /* Nobody can add to a reference that is the only one. */
    if (!om_is_object(type->handle) || (type->references > 1 && --type->references > 0))
        return;
    for (size_t i = 0; i < type->block_count; i++)
        if (i + 1 == type->block_count || type->blocks[i].type != type->blocks[i + 1].type)
            om_type_release(type->blocks[i].type);
    for (size_t i = 0; type->recipe && i < type->recipe->type_count; i++)
        om_type_release(type->recipe->types[i]);
    if (type->external)
        om_type_release(type->external);
    *(volatile int *)&type->magic = 0; /* or the compiler drops a store before free() */
    free(type->table);
    free(type->recipe);
    free(type);
}

MPI_Datatype om_type_give(struct om_type *type)
{
    if (!om_type_is_predefined(type)) {
        om_type_hold(type);
        type->handles++;
    }
    return type->handle;
}

int PMPI_Type_commit(MPI_Datatype *datatype)
{
    struct om_type *type;
    int error = OM_CHECK_POINTER(datatype);
    if (!error && !(error = om_type_get(*datatype, &type)) && !type->committed) {
        type->committed = true;
        type->plain = om_is_run(type, SIZE_MAX) && type->true_lb == 0;
    }
    return om_raise(MPI_COMM_NULL, __func__, error);
}

static int free_handle(MPI_Datatype *datatype)
{
    struct om_type *type;
    int error = OM_CHECK_POINTER(datatype);
    if (error || (error = om_type_get(*datatype, &type)))
        return error;
    if (om_type_is_predefined(type))
        return OM_FAIL(MPI_ERR_TYPE, "%s is predefined, and cannot be freed",
                       type->permanent ? "the type of a Fortran kind" : type->name);
    if (type->handles == 0)
        return OM_FAIL(MPI_ERR_TYPE, "the datatype has been freed already");
    if (--type->handles == 0 && (error = om_attributes_clear(&type->attributes, *datatype))) {
        type->handles++;
        return error;
    }
    om_type_release(type);
    *datatype = MPI_DATATYPE_NULL;
    return 0;
}

int PMPI_Type_free(MPI_Datatype *datatype)
{
    return om_raise(MPI_COMM_NULL, __func__, free_handle(datatype));
}

int PMPI_Type_set_name(MPI_Datatype datatype, const char *type_name)
{
    struct om_type *type;
    int error = om_type_get(datatype, &type);
    if (!error && !(error = OM_CHECK_POINTER(type_name)))
        om_copy_text(type->name, sizeof type->name, type_name);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Type_get_name(MPI_Datatype datatype, char *type_name, int *resultlen)
{
    struct om_type *type = NULL;
    int error = datatype == MPI_DATATYPE_NULL ? 0 : om_type_get(datatype, &type);
    if (!error && !(error = OM_CHECK_POINTER(type_name)) && !(error = OM_CHECK_POINTER(resultlen)))
        *resultlen =
            om_copy_text(type_name, MPI_MAX_OBJECT_NAME, type ? type->name : "MPI_DATATYPE_NULL");
    return om_raise(MPI_COMM_NULL, __func__, error);
}

static int get_recipe(MPI_Datatype datatype, bool large, const struct om_recipe **recipe)
{
    static const struct om_recipe named = {MPI_COMBINER_NAMED};
    struct om_type *type;
    int error = om_type_get(datatype, &type);
    if (error)
        return error;
    *recipe = type->recipe ? type->recipe : &named;
    if ((*recipe)->large_count && !large)
        return OM_FAIL(MPI_ERR_TYPE,
                       "a _c constructor made this datatype; use the _c form here too");
    return 0;
}

/* `larges` is NULL in the plain form. */
static int get_envelope(MPI_Datatype datatype, struct om_output integers,
                        struct om_output addresses, const struct om_output *larges,
                        struct om_output types, int *combiner)
{
    const struct om_recipe *recipe;
    int error = get_recipe(datatype, larges, &recipe);
    if (error || (error = om_output(integers, (MPI_Count)recipe->integer_count)) ||
        (error = om_output(addresses, (MPI_Count)recipe->address_count)) ||
        (larges && (error = om_output(*larges, (MPI_Count)recipe->large_count))) ||
        (error = om_output(types, (MPI_Count)recipe->type_count)))
        return error;
    return om_output(OM_OUTPUT(combiner), recipe->combiner);
}

int PMPI_Type_get_envelope(MPI_Datatype datatype, int *num_integers, int *num_addresses,
                           int *num_datatypes, int *combiner)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    get_envelope(datatype, OM_OUTPUT(num_integers), OM_OUTPUT(num_addresses), NULL,
                                 OM_OUTPUT(num_datatypes), combiner));
}

int PMPI_Type_get_envelope_c(MPI_Datatype datatype, MPI_Count *num_integers,
                             MPI_Count *num_addresses, MPI_Count *num_large_counts,
                             MPI_Count *num_datatypes, int *combiner)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    get_envelope(datatype, OM_OUTPUT(num_integers), OM_OUTPUT(num_addresses),
                                 &OM_OUTPUT(num_large_counts), OM_OUTPUT(num_datatypes), combiner));
}

/* An array of the program's. */
struct room {
    void *array;
    MPI_Count capacity;
};

static int fill(struct room room, const void *from, size_t count, size_t each)
{
    if (count && (!room.array || room.capacity < (MPI_Count)count))
        return OM_FAIL(MPI_ERR_ARG,
                       "an array is too short; MPI_Type_get_envelope gives the lengths");
    if (count && from)
        memcpy(room.array, from, count * each);
    return 0;
}

static int get_contents(MPI_Datatype datatype, struct room integers, struct room addresses,
                        const struct room *larges, struct room types)
{
    const struct om_recipe *recipe;
    int error = get_recipe(datatype, larges, &recipe);
    if (error)
        return error;
    if (recipe->combiner == MPI_COMBINER_NAMED)
        return OM_FAIL(MPI_ERR_TYPE, "a predefined datatype has no contents");
    if ((error = fill(integers, recipe->integers, recipe->integer_count, sizeof(int))) ||
        (error = fill(addresses, recipe->addresses, recipe->address_count, sizeof(MPI_Aint))) ||
        (larges &&
         (error = fill(*larges, recipe->larges, recipe->large_count, sizeof(MPI_Count)))) ||
        (error = fill(types, NULL, recipe->type_count, 0)))
        return error;
    for (size_t i = 0; i < recipe->type_count; i++)
        ((MPI_Datatype *)types.array)[i] = om_type_give(recipe->types[i]);
    return 0;
}

int PMPI_Type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses,
                           int max_datatypes, int array_of_integers[],
                           MPI_Aint array_of_addresses[], MPI_Datatype array_of_datatypes[])
{
    return om_raise(MPI_COMM_NULL, __func__,
                    get_contents(datatype, (struct room){array_of_integers, max_integers},
                                 (struct room){array_of_addresses, max_addresses}, NULL,
                                 (struct room){array_of_datatypes, max_datatypes}));
}

int PMPI_Type_get_contents_c(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                             MPI_Count max_large_counts, MPI_Count max_datatypes,
                             int array_of_integers[], MPI_Aint array_of_addresses[],
                             MPI_Count array_of_large_counts[], MPI_Datatype array_of_datatypes[])
{
    return om_raise(MPI_COMM_NULL, __func__,
                    get_contents(datatype, (struct room){array_of_integers, max_integers},
                                 (struct room){array_of_addresses, max_addresses},
                                 &(struct room){array_of_large_counts, max_large_counts},
                                 (struct room){array_of_datatypes, max_datatypes}));
}

int PMPI_Type_get_value_index(MPI_Datatype value_type, MPI_Datatype index_type,
                              MPI_Datatype *pair_type)
{
    struct om_type *unused;
    int error = OM_CHECK_POINTER(pair_type);
    if (error || (error = om_type_get(value_type, &unused)) ||
        (error = om_type_get(index_type, &unused)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    *pair_type = MPI_DATATYPE_NULL;
    for (size_t i = 0; i < OM_PREDEFINED_TYPES; i++) {
        const struct om_type *pair = om_predefined_types[i];
        if (pair && pair->block_count && pair->blocks[0].type->handle == value_type &&
            pair->blocks[1].type->handle == index_type)
            *pair_type = pair->handle;
    }
    return MPI_SUCCESS;
}

int PMPI_Get_address(const void *location, MPI_Aint *address)
{
    return om_raise(MPI_COMM_NULL, __func__, om_output(OM_OUTPUT(address), (MPI_Aint)location));
}

MPI_Aint PMPI_Aint_add(MPI_Aint base, MPI_Aint disp)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

MPI_Aint PMPI_Aint_diff(MPI_Aint addr1, MPI_Aint addr2)
{
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}
