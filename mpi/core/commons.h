/* Fortran's special arguments, such as MPI_IN_PLACE, are common blocks, known by their addresses.
 * Each Fortran program and library defines them too, and the loader binds all to one copy. */
#ifndef OM_COMMONS_H
#define OM_COMMONS_H

#pragma GCC visibility push(default)
extern int onward_mpi_status_[8], onward_mpi_statuses_[8];
extern struct om_sentinels {
    int bottom, in_place, automatic, unweighted, weights_empty, errcodes_ignore;
} onward_mpi_sentinels_;
#pragma GCC visibility pop

#endif
