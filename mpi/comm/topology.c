#include "mpi/comm/topology.h"

#include <stdlib.h>

void *om_topology_new(int kind, size_t size)
{
    struct om_topology *topology = calloc(1, size);
    if (topology)
        *topology = (struct om_topology){kind, size};
    return topology;
}

int om_topology_get(MPI_Comm handle, int kind, struct om_comm **comm)
{
    int error = om_comm_get(handle, comm);
    if (error || ((*comm)->topology && (*comm)->topology->kind == kind))
        return error;
    return OM_FAIL(MPI_ERR_TOPOLOGY, "the communicator has no %s makes one",
                   kind == MPI_CART    ? "Cartesian topology; MPI_Cart_create"
                   : kind == MPI_GRAPH ? "graph topology; MPI_Graph_create"
                                       : "distributed graph topology; MPI_Dist_graph_create");
}

int om_topology_create(const struct om_comm *parent, int colour, struct om_topology *topology,
                       const struct onward_neighbours *neighbours, MPI_Comm *made)
{
    onward_group *group = NULL;
    int error = onward_group_split(parent->group, colour, 0, &group);
    if (!error && !topology)
        error = om_no_memory();
    if (!error && group)
        error = onward_group_set_neighbours(group, neighbours);
    if (!error)
        return om_comm_adopt(parent, group, topology, made);
    onward_group_free(group);
    free(topology);
    return error;
}

int PMPI_Topo_test(MPI_Comm comm, int *status)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(status)))
        *status = self->topology ? self->topology->kind : MPI_UNDEFINED;
    return om_raise(comm, __func__, error);
}
