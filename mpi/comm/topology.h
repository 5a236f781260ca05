/* What the three kinds of topology share. Ranks keep their order in all of them. */
#ifndef OM_TOPOLOGY_H
#define OM_TOPOLOGY_H

#include "mpi/comm/comm.h"

/* The first member of each kind's own struct, which is one block with no pointer in it. */
struct om_topology {
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    size_t size;
};

/* A zeroed block of `size` bytes that starts with one, for free(). NULL if memory ran out. */
void *om_topology_new(int kind, size_t size);

/* MPI_ERR_TOPOLOGY unless the communicator has one of this kind. */
int om_topology_get(MPI_Comm handle, int kind, struct om_comm **comm);

/* Splits `parent` by colour, and gives this rank's part the topology and these neighbours, which
 * are ranks of the part. It takes over `topology`, which is NULL if memory ran out: other ranks
 * still need this one to split. */
int om_topology_create(const struct om_comm *parent, int colour, struct om_topology *topology,
                       const struct onward_neighbours *neighbours, MPI_Comm *made);

#endif
