/* Operations. */
#ifndef OM_OP_H
#define OM_OP_H

#include "mpi/datatype/datatype.h"

/* The reduction that applies `op` to the stream of `count` elements of `type`. It needs nothing
 * more of either handle. Give it to one operation, which releases it. MPI_ERR_OP, MPI_ERR_NO_MEM.
 */
int om_reduction_make(MPI_Op op, struct om_type *type, MPI_Count count,
                      const struct onward_reduction **reduction);

/* For MPI_MINLOC or MPI_MAXLOC. NULL if the type is not one of their pairs. */
const struct onward_reduction *om_pair_reduction(MPI_Op op, MPI_Datatype pair);

/* For Fortran's sized types that C11 has no type for. NULL if it is none, or `op` is not for it. */
const struct onward_reduction *om_sized_reduction(enum onward_op op, MPI_Datatype type);

#endif
