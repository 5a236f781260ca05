/* The common blocks of MPICH's mpif.h, which mpi/core/commons.h explains. */
#ifndef OM_MPICH_COMMONS_H
#define OM_MPICH_COMMONS_H

#pragma GCC visibility push(default)
extern struct om_mpipriv1 {
    int bottom, in_place, status_ignore[5];
} mpipriv1_;
extern struct om_mpipriv2 {
    int statuses_ignore[5], errcodes_ignore;
} mpipriv2_;
extern char mpiprivc_[2]; /* MPI_ARGVS_NULL and MPI_ARGV_NULL */
extern int mpifcmb5_, mpifcmb9_,
    mpifcmba_; /* MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY, MPI_BUFFER_AUTOMATIC */
#pragma GCC visibility pop

#endif
