/* What C knows of Fortran. */
#ifndef OM_FORTRAN_H
#define OM_FORTRAN_H

#include "mpi/core/error.h"

/* Fortran's MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE are these common blocks. */
OM_SHARED extern MPI_Status onward_mpi_status_, onward_mpi_statuses_;

/* A status has one layout in C and in Fortran. MPI_ERR_ARG unless both are real ones. */
int om_status_copy(const void *from, void *to);

#endif
