/* MPI's groups, which are only lists of ranks of the job. */
#ifndef OW_MPI_GROUP_H
#define OW_MPI_GROUP_H

#include "mpi/comm/comm.h"

struct ow_ranks {
    int magic;
    int size;
    int job_ranks[];
};

/* MPI_ERR_GROUP if there is no such group. The pointer is borrowed from the handle. */
int ow_ranks_get(MPI_Group handle, const struct ow_ranks **ranks);

/* The ranks of a communicator, or of its remote side. free() it. NULL if memory ran out. */
struct ow_ranks *ow_ranks_of(const struct ow_comm *comm, bool remote);

/* For each rank of the job, its place in the list or MPI_UNDEFINED. free() it. NULL likewise. */
int *ow_ranks_index(const struct ow_ranks *ranks);

/* This process's place in the list, or MPI_UNDEFINED. */
int ow_ranks_own(const struct ow_ranks *ranks);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. MPI_ERR_NO_MEM. */
int ow_ranks_compare(const struct ow_ranks *a, const struct ow_ranks *b, int *result);

#endif
