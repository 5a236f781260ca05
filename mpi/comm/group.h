/* MPI's groups, which are only lists of ranks of the job. */
#ifndef OM_GROUP_H
#define OM_GROUP_H

#include "mpi/comm/comm.h"

struct om_ranks {
    int magic;
    int size;
    MPI_Session session; /* NULL in the world model */
    int job_ranks[];
};

/* MPI_ERR_GROUP if there is no such group. The pointer is borrowed from the handle. */
int om_ranks_get(MPI_Group handle, const struct om_ranks **ranks);

/* The ranks of a communicator, or of its remote side. free() it. NULL if memory ran out. */
struct om_ranks *om_ranks_of(const struct om_comm *comm, bool remote);

/* For each rank of the job, its index in the list or MPI_UNDEFINED. free() it. NULL likewise. */
int *om_ranks_index(const struct om_ranks *ranks);

/* This process's index in the list, or MPI_UNDEFINED. */
int om_ranks_own(const struct om_ranks *ranks);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. MPI_ERR_NO_MEM. */
int om_ranks_compare(const struct om_ranks *a, const struct om_ranks *b, int *result);

#endif
