#include "mpi/core/hang.h"

#include "mpi/comm/comm.h"

#include <inttypes.h>
#include <stdio.h>

atomic_bool om_admits_threads;
atomic_long om_generalised_requests;

static bool admits_threads(void)
{
    return om_admits_threads;
}

static const char *doubt(void)
{
    return om_generalised_requests > 0 ? "has a generalised request" : NULL;
}

static bool name_group(uint64_t id, char *name, size_t capacity)
{
    om_lock();
    const struct om_comm *comm = om_comm_find(id);
    if (comm && *comm->name)
        om_copy_text(name, capacity, comm->name);
    else if (comm)
        snprintf(name, capacity, "unnamed communicator %" PRIx64, id);
    om_unlock();
    return comm != NULL;
}

static const char *name_collective(enum onward_collective_kind kind)
{
    static const char *const names[ONWARD_COLLECTIVE_KINDS] = {
        [ONWARD_BARRIER] = "MPI_Barrier",
        [ONWARD_BROADCAST] = "MPI_Bcast",
        [ONWARD_GATHER] = "MPI_Gather",
        [ONWARD_GATHERV] = "MPI_Gatherv",
        [ONWARD_SCATTER] = "MPI_Scatter",
        [ONWARD_SCATTERV] = "MPI_Scatterv",
        [ONWARD_ALLGATHER] = "MPI_Allgather",
        [ONWARD_ALLGATHERV] = "MPI_Allgatherv",
        [ONWARD_ALLTOALL] = "MPI_Alltoall",
        [ONWARD_ALLTOALLV] = "MPI_Alltoallv",
        [ONWARD_REDUCE] = "MPI_Reduce",
        [ONWARD_ALLREDUCE] = "MPI_Allreduce",
        [ONWARD_REDUCE_SCATTER] = "MPI_Reduce_scatter",
        [ONWARD_SCAN] = "MPI_Scan",
        [ONWARD_EXSCAN] = "MPI_Exscan",
        [ONWARD_NEIGHBOUR_ALLGATHER] = "MPI_Neighbor_allgather",
        [ONWARD_NEIGHBOUR_ALLGATHERV] = "MPI_Neighbor_allgatherv",
        [ONWARD_NEIGHBOUR_ALLTOALL] = "MPI_Neighbor_alltoall",
        [ONWARD_NEIGHBOUR_ALLTOALLV] = "MPI_Neighbor_alltoallv",
    };
    return names[kind];
}

const struct onward_front om_front = {sizeof om_front, admits_threads, doubt, name_group,
                                      name_collective};
