/* The four forms of each collective that combines data. */
#include "mpi/coll/call.h"

int PMPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                int root, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_REDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            root, comm, OM_BLOCKING);
}

int PMPI_Reduce_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                  MPI_Op op, int root, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_REDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            root, comm, OM_BLOCKING);
}

int PMPI_Ireduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                 int root, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_REDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            root, comm, request);
}

int PMPI_Ireduce_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                   MPI_Op op, int root, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_REDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            root, comm, request);
}

int PMPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_ALLREDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype),
                            op, 0, comm, OM_BLOCKING);
}

int PMPI_Allreduce_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                     MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_ALLREDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype),
                            op, 0, comm, OM_BLOCKING);
}

int PMPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                    MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_ALLREDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype),
                            op, 0, comm, request);
}

int PMPI_Iallreduce_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                      MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_ALLREDUCE, sendbuf, OM_SIDE(recvbuf, count, datatype),
                            op, 0, comm, request);
}

int PMPI_Reduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                              MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            OM_SIDE(recvbuf, recvcount, datatype), op, 0, comm, OM_BLOCKING);
}

int PMPI_Reduce_scatter_block_c(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            OM_SIDE(recvbuf, recvcount, datatype), op, 0, comm, OM_BLOCKING);
}

int PMPI_Ireduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                               MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                               MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            OM_SIDE(recvbuf, recvcount, datatype), op, 0, comm, request);
}

int PMPI_Ireduce_scatter_block_c(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                 MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                                 MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            OM_SIDE(recvbuf, recvcount, datatype), op, 0, comm, request);
}

int PMPI_Reduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            &(struct om_side){recvbuf, 0, datatype, OM_NUMBERS(recvcounts)}, op, 0,
                            comm, OM_BLOCKING);
}

int PMPI_Reduce_scatter_c(const void *sendbuf, void *recvbuf, const MPI_Count recvcounts[],
                          MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            &(struct om_side){recvbuf, 0, datatype, OM_NUMBERS(recvcounts)}, op, 0,
                            comm, OM_BLOCKING);
}

int PMPI_Ireduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                         MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            &(struct om_side){recvbuf, 0, datatype, OM_NUMBERS(recvcounts)}, op, 0,
                            comm, request);
}

int PMPI_Ireduce_scatter_c(const void *sendbuf, void *recvbuf, const MPI_Count recvcounts[],
                           MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_REDUCE_SCATTER, sendbuf,
                            &(struct om_side){recvbuf, 0, datatype, OM_NUMBERS(recvcounts)}, op, 0,
                            comm, request);
}

int PMPI_Scan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
              MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_SCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, OM_BLOCKING);
}

int PMPI_Scan_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_SCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, OM_BLOCKING);
}

int PMPI_Iscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_SCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, request);
}

int PMPI_Iscan_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                 MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_SCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, request);
}

int PMPI_Exscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_EXSCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, OM_BLOCKING);
}

int PMPI_Exscan_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                  MPI_Op op, MPI_Comm comm)
{
    return om_call_reducing(__func__, ONWARD_EXSCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, OM_BLOCKING);
}

int PMPI_Iexscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                 MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_EXSCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, request);
}

int PMPI_Iexscan_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                   MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return om_call_reducing(__func__, ONWARD_EXSCAN, sendbuf, OM_SIDE(recvbuf, count, datatype), op,
                            0, comm, request);
}
