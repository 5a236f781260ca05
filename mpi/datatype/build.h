/* Building a type from blocks, and working out its size and bounds. */
#ifndef OW_MPI_BUILD_H
#define OW_MPI_BUILD_H

#include "mpi/datatype/datatype.h"

struct ow_bounds {
    bool set;
    MPI_Aint low, high;
};

struct ow_builder {
    struct ow_type *type;
    bool overflow;
    struct ow_bounds data;    /* of the bytes */
    struct ow_bounds natural; /* of the parts that were never resized */
    struct ow_bounds marked;  /* of the others, which alone count if there are any */
};

/* Arithmetic that notes an overflow, for ow_build_end() to report. */
MPI_Aint ow_build_sum(struct ow_builder *builder, MPI_Count a, MPI_Count b);
MPI_Aint ow_build_product(struct ow_builder *builder, MPI_Count a, MPI_Count b);

/* A builder starts as zeros. Begin, add at most `blocks` blocks, and end. */
int ow_build_begin(struct ow_builder *builder, size_t blocks);
void ow_build_add(struct ow_builder *builder, MPI_Count displacement, MPI_Count length,
                  struct ow_type *part);

/* Each is optional, and comes after the blocks. Padding rounds the extent up as a C struct's. */
void ow_build_repeat(struct ow_builder *builder, MPI_Count repeats, MPI_Count stride);
void ow_build_resize(struct ow_builder *builder, MPI_Count lb, MPI_Count extent);
void ow_build_pad(struct ow_builder *builder);

/* Gives the type, with one reference; or frees it. */
int ow_build_end(struct ow_builder *builder, struct ow_type **result);

#endif
