/* What the blocking, non-blocking and large-count forms of the collectives share: each hands its
 * arguments to one of two functions, which check them and describe the collective to Onward. */
#ifndef OM_CALL_H
#define OM_CALL_H

#include "mpi/core/error.h"

/* An array of int, MPI_Aint or MPI_Count. */
struct om_numbers {
    const void *values;
    size_t width;
};

#define OM_NUMBERS(array) ((struct om_numbers){(array), sizeof *(array)})

/* The arguments that describe what a rank sends, or what it receives. */
struct om_side {
    const void *data;
    MPI_Count count;
    MPI_Datatype type;
    struct om_numbers counts, displacements;
    const MPI_Datatype *types; /* with these, displacements are in bytes */
    bool typed;
};

#define OM_SIDE(data, count, type) (&(struct om_side){(data), (count), (type)})
#define OM_SIDE_V(data, counts, displacements, type) \
    (&(struct om_side){(data), 0, (type), OM_NUMBERS(counts), OM_NUMBERS(displacements)})
#define OM_SIDE_W(data, counts, displacements, types) \
    (&(struct om_side){(data), 0, MPI_DATATYPE_NULL, OM_NUMBERS(counts), \
                       OM_NUMBERS(displacements), (types), true})

/* A blocking form gives this as its `request`. */
extern MPI_Request om_blocking;
#define OM_BLOCKING (&om_blocking)

/* Both raise their errors, as `call`. A collective without a root gives 0. */
int om_call_moving(const char *call, enum onward_collective_kind kind, const struct om_side *in,
                   const struct om_side *out, int root, MPI_Comm handle, MPI_Request *request);
int om_call_reducing(const char *call, enum onward_collective_kind kind, const void *in,
                     const struct om_side *out, MPI_Op op, int root, MPI_Comm handle,
                     MPI_Request *request);

#endif
