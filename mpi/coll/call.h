/* What all forms of the collectives share: each hands its arguments to one of two functions, which
 * check them and describe the collective to Onward. */
#ifndef OM_CALL_H
#define OM_CALL_H

#include "mpi/core/error.h"

struct om_call {
    const char *name;
    enum onward_collective_kind kind;
    int root; /* 0 for a collective that has none */
    MPI_Comm comm;
    MPI_Request *request; /* OM_BLOCKING for a form that has none */
    MPI_Info info;        /* OM_ONCE for a form that is not persistent */
};

/* Neither can be a program's argument. */
#define OM_BLOCKING ((MPI_Request *)1)
#define OM_ONCE ((MPI_Info)1)

#define OM_CALL(kind, root, request, info) \
    (&(struct om_call){__func__, (kind), (root), comm, (request), (info)})

/* An array of int, MPI_Aint or MPI_Count. */
struct om_column {
    const void *values;
    size_t width;
};

/* The arrays of a v or w form. */
struct om_lists {
    struct om_column counts, displacements;
    const MPI_Datatype *types;
    bool typed; /* it has `types`, and displacements in bytes */
};

/* The arguments that describe what a rank sends, or what it receives. */
struct om_side {
    const void *data;
    MPI_Count count;
    MPI_Datatype type;
    const struct om_lists *lists;
};

#define OM_COLUMN(array) ((struct om_column){(array), sizeof *(array)})
#define OM_SIDE(data, count, type) (&(struct om_side){(data), (count), (type)})
#define OM_SIDE_LISTS(data, type, ...) \
    (&(struct om_side){(data), 0, (type), &(struct om_lists){__VA_ARGS__}})
#define OM_SIDE_COUNTS(data, counts, type) OM_SIDE_LISTS(data, type, OM_COLUMN(counts))
#define OM_SIDE_V(data, counts, displacements, type) \
    OM_SIDE_LISTS(data, type, OM_COLUMN(counts), OM_COLUMN(displacements))
#define OM_SIDE_W(data, counts, displacements, types) \
    OM_SIDE_LISTS(data, MPI_DATATYPE_NULL, OM_COLUMN(counts), OM_COLUMN(displacements), (types), \
                  true)

/* Both raise their errors. No array of the program's is used after they return. */
int om_move(const struct om_call *call, const struct om_side *in, const struct om_side *out);
int om_reduce(const struct om_call *call, const void *in, const struct om_side *out, MPI_Op op);

int om_reduce_local(const void *in, void *inout, MPI_Count count, MPI_Datatype handle, MPI_Op op);

#endif
