/* Types for Fortran's kinds: by size, or by precision and range as gfortran and flang choose. */
#include "mpi/datatype/construct.h"

#include <float.h>
#include <search.h>
#include <string.h>

int PMPI_Type_match_size(int typeclass, int size, MPI_Datatype *datatype)
{
    static const MPI_Datatype candidates[][5] = {
        {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16},
        {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16},
        {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32},
    };
    int error = OM_CHECK_POINTER(datatype);
    bool known = typeclass >= MPI_TYPECLASS_INTEGER && typeclass <= MPI_TYPECLASS_COMPLEX;
    for (int i = 0; !error && known && i < 5; i++) {
        const struct om_type *type = om_type_peek(candidates[typeclass - MPI_TYPECLASS_INTEGER][i]);
        if (type && type->size == (size_t)size) {
            *datatype = type->handle;
            return MPI_SUCCESS;
        }
    }
    return om_raise(
        MPI_COMM_NULL, __func__,
        error ? error : OM_FAIL(MPI_ERR_ARG, "class %d has no type of %d bytes", typeclass, size));
}

/* A kind holds this many decimal digits, and exponents up to `range`. The narrowest comes first. */
struct kind {
    int precision, range;
    MPI_Datatype type, complex;
};

static const struct kind integers[] = {
    {0, 2, MPI_INTEGER1},  {0, 4, MPI_INTEGER2},   {0, 9, MPI_INTEGER4},
    {0, 18, MPI_INTEGER8}, {0, 38, MPI_INTEGER16}, {0},
};
static const struct kind reals[] = {
    {6, 37, MPI_REAL4, MPI_COMPLEX8},
    {15, 307, MPI_REAL8, MPI_COMPLEX16},
    {LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
    {33, 4931, MPI_REAL16, MPI_COMPLEX32},
    {0},
};

/* The types made so far, by their arguments; under om_lock(). They count as predefined. */
static void *made;

static int compare(const void *a, const void *b)
{
    const struct om_recipe *left = ((const struct om_type *)a)->recipe;
    const struct om_recipe *right = ((const struct om_type *)b)->recipe;
    if (left->combiner != right->combiner)
        return left->combiner - right->combiner;
    return memcmp(left->integers, right->integers, left->integer_count * sizeof(int));
}

static int create(int combiner, int precision, int range, MPI_Datatype *newtype)
{
    bool whole = combiner == MPI_COMBINER_F90_INTEGER;
    const struct kind *kind = whole ? integers : reals;
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return OM_FAIL(MPI_ERR_ARG, "a Fortran kind needs a precision or a range");
    while (kind->range && (kind->precision < precision || kind->range < range))
        kind++;
    if (!kind->range)
        return OM_FAIL(MPI_ERR_ARG, "no Fortran kind has more than %d digits or a range above %d",
                       whole ? kind[-1].range : kind[-1].precision, kind[-1].range);

    const struct om_argument arguments[] = {
        {OM_INTEGER, &precision, 1}, {OM_INTEGER, &range, 1}, {OM_END}};
    int error =
        om_construct(combiner, arguments + whole,
                     combiner == MPI_COMBINER_F90_COMPLEX ? &kind->complex : &kind->type, newtype);
    if (error)
        return error;
    struct om_type *type = (struct om_type *)*newtype;
    type->recipe->type_count = 0; /* its one type is predefined, so nothing was held */
    type->committed = type->plain = type->permanent = true;
    om_lock();
    struct om_type **found = tsearch(type, &made, compare), *kept = found ? *found : NULL;
    om_unlock();
    if (kept != type)
        om_type_release(type);
    *newtype = kept ? kept->handle : MPI_DATATYPE_NULL;
    return kept ? 0 : om_no_memory();
}

int PMPI_Type_create_f90_integer(int r, MPI_Datatype *newtype)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    create(MPI_COMBINER_F90_INTEGER, MPI_UNDEFINED, r, newtype));
}

int PMPI_Type_create_f90_real(int p, int r, MPI_Datatype *newtype)
{
    return om_raise(MPI_COMM_NULL, __func__, create(MPI_COMBINER_F90_REAL, p, r, newtype));
}

int PMPI_Type_create_f90_complex(int p, int r, MPI_Datatype *newtype)
{
    return om_raise(MPI_COMM_NULL, __func__, create(MPI_COMBINER_F90_COMPLEX, p, r, newtype));
}
