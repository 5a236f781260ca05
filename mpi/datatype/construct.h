/* Making a type from a constructor's arguments. */
#ifndef OM_CONSTRUCT_H
#define OM_CONSTRUCT_H

#include "mpi/datatype/build.h"

/* One argument: a number, or an array of them. A list of them ends with OM_END. */
struct om_argument {
    enum { OM_END, OM_INTEGER, OM_ADDRESS, OM_LARGE } kind;
    const void *values;
    MPI_Count count;
};

/* A single number stands for an array of equal ones. */
static inline MPI_Count om_at(struct om_argument argument, MPI_Count i)
{
    i = argument.count == 1 ? 0 : i;
    return argument.kind == OM_INTEGER   ? ((const int *)argument.values)[i]
           : argument.kind == OM_ADDRESS ? ((const MPI_Aint *)argument.values)[i]
                                         : ((const MPI_Count *)argument.values)[i];
}

/* Makes a type with one handle. The arguments are in the order of MPI_Type_get_contents. */
int om_construct(int combiner, const struct om_argument *arguments, const MPI_Datatype *types,
                 MPI_Datatype *newtype);

/* The same, without a handle or a recipe. */
int om_construct_bare(int combiner, const struct om_argument *arguments,
                      struct om_type *const *types, struct om_type **type);

/* Each of these begins a builder and fills it. */
int om_build_subarray(struct om_builder *builder, const struct om_argument *arguments,
                      struct om_type *old);
int om_build_darray(struct om_builder *builder, const struct om_argument *arguments,
                    struct om_type *old);

#endif
