/* The four forms of each collective that moves data. */
#include "mpi/coll/call.h"

int PMPI_Barrier(MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_BARRIER, NULL, NULL, 0, comm, OM_BLOCKING);
}

int PMPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_BARRIER, NULL, NULL, 0, comm, request);
}

int PMPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_BROADCAST, NULL, OM_SIDE(buffer, count, datatype), root,
                          comm, OM_BLOCKING);
}

int PMPI_Bcast_c(void *buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_BROADCAST, NULL, OM_SIDE(buffer, count, datatype), root,
                          comm, OM_BLOCKING);
}

int PMPI_Ibcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
                MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_BROADCAST, NULL, OM_SIDE(buffer, count, datatype), root,
                          comm, request);
}

int PMPI_Ibcast_c(void *buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm,
                  MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_BROADCAST, NULL, OM_SIDE(buffer, count, datatype), root,
                          comm, request);
}

int PMPI_Gather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_GATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, OM_BLOCKING);
}

int PMPI_Gather_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                  MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_GATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, OM_BLOCKING);
}

int PMPI_Igather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                 MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_GATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, request);
}

int PMPI_Igather_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                   MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                   MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_GATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, request);
}

int PMPI_Gatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                 MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_GATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), root, comm,
                          OM_BLOCKING);
}

int PMPI_Gatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                   const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
                   int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_GATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), root, comm,
                          OM_BLOCKING);
}

int PMPI_Igatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                  MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_GATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), root, comm, request);
}

int PMPI_Igatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
                    int root, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_GATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), root, comm, request);
}

int PMPI_Scatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_SCATTER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, OM_BLOCKING);
}

int PMPI_Scatter_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                   MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_SCATTER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, OM_BLOCKING);
}

int PMPI_Iscatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                  MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_SCATTER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, request);
}

int PMPI_Iscatter_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                    MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_SCATTER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, request);
}

int PMPI_Scatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                  MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                  int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_SCATTERV,
                          OM_SIDE_V(sendbuf, sendcounts, displs, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, OM_BLOCKING);
}

int PMPI_Scatterv_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
                    MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_SCATTERV,
                          OM_SIDE_V(sendbuf, sendcounts, displs, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, OM_BLOCKING);
}

int PMPI_Iscatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                   MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                   int root, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_SCATTERV,
                          OM_SIDE_V(sendbuf, sendcounts, displs, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, request);
}

int PMPI_Iscatterv_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
                     MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                     MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_SCATTERV,
                          OM_SIDE_V(sendbuf, sendcounts, displs, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), root, comm, request);
}

int PMPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLGATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Allgather_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                     MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLGATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Iallgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                    int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLGATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, request);
}

int PMPI_Iallgather_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                      void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                      MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLGATHER, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, request);
}

int PMPI_Allgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                    MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLGATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Allgatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                      void *recvbuf, const MPI_Count recvcounts[], const MPI_Aint displs[],
                      MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLGATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Iallgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                     const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                     MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLGATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), 0, comm, request);
}

int PMPI_Iallgatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                       void *recvbuf, const MPI_Count recvcounts[], const MPI_Aint displs[],
                       MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLGATHERV, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, displs, recvtype), 0, comm, request);
}

int PMPI_Alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLTOALL, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Alltoall_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLTOALL, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Ialltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLTOALL, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, request);
}

int PMPI_Ialltoall_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                     MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                     MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLTOALL, OM_SIDE(sendbuf, sendcount, sendtype),
                          OM_SIDE(recvbuf, recvcount, recvtype), 0, comm, request);
}

int PMPI_Alltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                   MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                   const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_V(sendbuf, sendcounts, sdispls, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, rdispls, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Alltoallv_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                     MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
                     const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_V(sendbuf, sendcounts, sdispls, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, rdispls, recvtype), 0, comm, OM_BLOCKING);
}

int PMPI_Ialltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                    MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                    const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_V(sendbuf, sendcounts, sdispls, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, rdispls, recvtype), 0, comm, request);
}

int PMPI_Ialltoallv_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                      MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
                      const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm,
                      MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_V(sendbuf, sendcounts, sdispls, sendtype),
                          OM_SIDE_V(recvbuf, recvcounts, rdispls, recvtype), 0, comm, request);
}

int PMPI_Alltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                   const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                   const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_W(sendbuf, sendcounts, sdispls, sendtypes),
                          OM_SIDE_W(recvbuf, recvcounts, rdispls, recvtypes), 0, comm, OM_BLOCKING);
}

int PMPI_Alltoallw_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                     const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
                     const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_W(sendbuf, sendcounts, sdispls, sendtypes),
                          OM_SIDE_W(recvbuf, recvcounts, rdispls, recvtypes), 0, comm, OM_BLOCKING);
}

int PMPI_Ialltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                    const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                    const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
                    MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_W(sendbuf, sendcounts, sdispls, sendtypes),
                          OM_SIDE_W(recvbuf, recvcounts, rdispls, recvtypes), 0, comm, request);
}

int PMPI_Ialltoallw_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                      const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
                      const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
                      MPI_Request *request)
{
    return om_call_moving(__func__, ONWARD_ALLTOALLV,
                          OM_SIDE_W(sendbuf, sendcounts, sdispls, sendtypes),
                          OM_SIDE_W(recvbuf, recvcounts, rdispls, recvtypes), 0, comm, request);
}
