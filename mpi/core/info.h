/* Info objects. For anything else, the front calls PMPI_Info_*. */
#ifndef OM_INFO_H
#define OM_INFO_H

#include "mpi/core/front.h"

/* MPI_ERR_INFO unless this is an info object or MPI_INFO_NULL. */
int om_info_check(MPI_Info info);

/* The value of a key, valid until the object changes; NULL if there is none, or no object. */
const char *om_info_value(MPI_Info info, const char *key);

/* Makes a copy of `model`, which may be MPI_INFO_NULL, and sets `pairs` in it: key, value, and so
 * on up to a NULL key. */
int om_info_make(MPI_Info model, const char *const *pairs, MPI_Info *info);

#endif
