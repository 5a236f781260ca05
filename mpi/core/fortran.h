/* What C knows of Fortran. */
#ifndef OM_FORTRAN_H
#define OM_FORTRAN_H

#include "mpi/core/error.h"

/* A status has one layout in C and in Fortran. MPI_ERR_ARG unless both are real ones. */
int om_status_copy(const void *from, void *to);

#endif
