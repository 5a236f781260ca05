/* What the blocking, non-blocking and large-count forms of the collectives share: each hands its
 * arguments to one of two functions, which check them and describe the collective to Onward. */
#ifndef OW_MPI_CALL_H
#define OW_MPI_CALL_H

#include "mpi/core/error.h"

/* An array of int, MPI_Aint or MPI_Count. */
struct ow_numbers {
    const void *values;
    size_t width;
};

#define OW_NUMBERS(array) ((struct ow_numbers){(array), sizeof *(array)})

/* The arguments that describe what a rank sends, or what it receives. */
struct ow_side {
    const void *data;
    MPI_Count count;
    MPI_Datatype type;
    struct ow_numbers counts, displacements;
    const MPI_Datatype *types; /* with these, displacements are in bytes */
    bool typed;
};

#define OW_SIDE(data, count, type) (&(struct ow_side){(data), (count), (type)})
#define OW_SIDE_V(data, counts, displacements, type) \
    (&(struct ow_side){(data), 0, (type), OW_NUMBERS(counts), OW_NUMBERS(displacements)})
#define OW_SIDE_W(data, counts, displacements, types) \
    (&(struct ow_side){(data), 0, MPI_DATATYPE_NULL, OW_NUMBERS(counts), \
                       OW_NUMBERS(displacements), (types), true})

/* A blocking form gives this as its `request`. */
extern MPI_Request ow_blocking;
#define OW_BLOCKING (&ow_blocking)

/* Both raise their errors, as `call`. A collective without a root gives 0. */
int ow_call_moving(const char *call, enum onward_collective_kind kind, const struct ow_side *in,
                   const struct ow_side *out, int root, MPI_Comm handle, MPI_Request *request);
int ow_call_reducing(const char *call, enum onward_collective_kind kind, const void *in,
                     const struct ow_side *out, MPI_Op op, int root, MPI_Comm handle,
                     MPI_Request *request);

#endif
