/* MPICH's ABI for Fortran's mpif.h and `use mpi`. */
#include "mpi/mpich/commons.h"
#include "mpi/mpich/dialect.h"

#define BOTTOM (&mpipriv1_.bottom)
#define IN_PLACE (&mpipriv1_.in_place)
#define AUTOMATIC (&mpifcmba_)
#define UNWEIGHTED (&mpifcmb5_)
#define WEIGHTS_EMPTY (&mpifcmb9_)
#define STATUS_IGNORE (mpipriv1_.status_ignore)
#define STATUSES_IGNORE (mpipriv2_.statuses_ignore)

#include "mpi/binding/fortran.h"
