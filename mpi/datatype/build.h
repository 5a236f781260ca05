/* Building a type from blocks, and working out its size and bounds. */
#ifndef OM_BUILD_H
#define OM_BUILD_H

#include "mpi/datatype/datatype.h"

struct om_bounds {
    bool set;
    MPI_Aint low, high;
};

struct om_builder {
    struct om_type *type;
    bool overflow;
    MPI_Aint latest;          /* where the data of the last block starts */
    struct om_bounds data;    /* of the bytes */
    struct om_bounds natural; /* of the parts that were never resized */
    struct om_bounds marked;  /* of the others, which alone count if there are any */
};

/* Arithmetic that notes an overflow, for om_build_end() to report. */
static inline MPI_Aint om_build_sum(struct om_builder *builder, MPI_Count a, MPI_Count b)
{
    MPI_Aint sum;
    builder->overflow |= __builtin_add_overflow(a, b, &sum);
    return sum;
}

static inline MPI_Aint om_build_product(struct om_builder *builder, MPI_Count a, MPI_Count b)
{
    MPI_Aint product;
    builder->overflow |= __builtin_mul_overflow(a, b, &product);
    return product;
}

/* A builder starts with no overflow. Begin, add at most `blocks` blocks, and end. */
int om_build_begin(struct om_builder *builder, size_t blocks);
void om_build_add(struct om_builder *builder, MPI_Count displacement, MPI_Count length,
                  struct om_type *part);

/* Each is optional, and comes after the blocks. Padding rounds the extent up as a C struct's. */
void om_build_repeat(struct om_builder *builder, MPI_Count repeats, MPI_Count stride);
void om_build_resize(struct om_builder *builder, MPI_Count lb, MPI_Count extent);
void om_build_pad(struct om_builder *builder);

/* Gives the type, with one reference; or frees it. */
int om_build_end(struct om_builder *builder, struct om_type **result);

#endif
