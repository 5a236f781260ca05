/* Persistent requests. */
#include "mpi/message/transfer.h"

#include <stdlib.h>

struct persistent {
    struct om_request request;
    struct om_transfer transfer; /* holds its type and communicator */
};

static int persistent_start(struct om_request *request)
{
    return om_transfer_start(&((struct persistent *)request)->transfer, &request->inner);
}

static int persistent_free(struct om_request *request)
{
    struct persistent *persistent = (struct persistent *)request;
    if (request->inner)
        onward_request_free(request->inner);
    om_type_release(persistent->transfer.type);
    om_comm_release(persistent->transfer.comm);
    free(persistent);
    return 0;
}

static int prepare(enum om_mode mode, const void *data, MPI_Count count, MPI_Datatype datatype,
                   int rank, int tag, MPI_Comm comm, MPI_Request *request)
{
    static const struct om_request_kind kind = {.start = persistent_start, .free = persistent_free};
    struct om_transfer transfer;
    int error = OM_CHECK_POINTER(request);
    if (error ||
        (error = om_transfer_make(mode, data, count, datatype, rank, tag, comm, &transfer)))
        return error;
    struct persistent *persistent = malloc(sizeof *persistent);
    if (!persistent)
        return om_no_memory();
    *persistent = (struct persistent){{.kind = &kind, .comm = comm}, transfer};
    om_type_hold(transfer.type);
    om_comm_hold(transfer.comm);
    *request = om_request_handle(&persistent->request);
    return 0;
}

static int start_all(const char *call, int count, const MPI_Request *requests)
{
    int error = om_check_requests(count, requests);
    if (error)
        return om_raise(MPI_COMM_NULL, call, error);
    for (int i = 0; i < count; i++) {
        struct om_request *request = om_request_peek(requests[i]);
        if (!request || !request->kind->start)
            return om_raise(MPI_COMM_NULL, call,
                            OM_FAIL(MPI_ERR_REQUEST, "the request is not a persistent one"));
        error = request->inner
                    ? OM_FAIL(MPI_ERR_REQUEST, "the request is active; wait for it first")
                    : request->kind->start(request);
        if (error)
            return om_raise(request->comm, call, error);
    }
    return MPI_SUCCESS;
}

int PMPI_Start(MPI_Request *request)
{
    return start_all(__func__, 1, request);
}

int PMPI_Startall(int count, MPI_Request array_of_requests[])
{
    return start_all(__func__, count, array_of_requests);
}

int PMPI_Send_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                   MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Send_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                     MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Rsend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Rsend_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Ssend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Ssend_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Bsend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_BUFFERED, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Bsend_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_BUFFERED, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Recv_init(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                   MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_RECEIVE, buf, count, datatype, source, tag, comm, request));
}

int PMPI_Recv_init_c(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                     MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    prepare(OM_RECEIVE, buf, count, datatype, source, tag, comm, request));
}
