/* Persistent requests. */
#include "mpi/message/transfer.h"

#include <stdlib.h>

struct persistent {
    struct ow_request request;
    struct ow_transfer transfer; /* holds its type and communicator */
};

static int persistent_start(struct ow_request *request)
{
    return ow_transfer_start(&((struct persistent *)request)->transfer, &request->inner);
}

static int persistent_free(struct ow_request *request)
{
    struct persistent *persistent = (struct persistent *)request;
    if (request->inner)
        onward_request_free(request->inner);
    ow_type_release(persistent->transfer.type);
    ow_comm_release(persistent->transfer.comm);
    free(persistent);
    return 0;
}

static int prepare(enum ow_mode mode, const void *data, MPI_Count count, MPI_Datatype datatype,
                   int rank, int tag, MPI_Comm comm, MPI_Request *request)
{
    static const struct ow_request_kind kind = {.start = persistent_start, .free = persistent_free};
    struct ow_transfer transfer;
    int error = OW_CHECK_POINTER(request);
    if (error ||
        (error = ow_transfer_make(mode, data, count, datatype, rank, tag, comm, &transfer)))
        return error;
    struct persistent *persistent = malloc(sizeof *persistent);
    if (!persistent)
        return ow_no_memory();
    *persistent = (struct persistent){{.kind = &kind, .comm = comm}, transfer};
    ow_type_hold(transfer.type);
    ow_comm_hold(transfer.comm);
    *request = ow_request_handle(&persistent->request);
    return 0;
}

static int start_all(const char *call, int count, const MPI_Request *requests)
{
    int error = ow_check_requests(count, requests);
    if (error)
        return ow_raise(MPI_COMM_NULL, call, error);
    for (int i = 0; i < count; i++) {
        struct ow_request *request = ow_request_peek(requests[i]);
        if (!request || !request->kind->start)
            return ow_raise(MPI_COMM_NULL, call,
                            OW_FAIL(MPI_ERR_REQUEST, "the request is not a persistent one"));
        error = request->inner
                    ? OW_FAIL(MPI_ERR_REQUEST, "the request is active; wait for it first")
                    : request->kind->start(request);
        if (error)
            return ow_raise(request->comm, call, error);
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
    return ow_raise(comm, __func__,
                    prepare(OW_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Send_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                     MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Rsend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Rsend_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_STANDARD, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Ssend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Ssend_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Bsend_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_BUFFERED, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Bsend_init_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_BUFFERED, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Recv_init(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                   MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_RECEIVE, buf, count, datatype, source, tag, comm, request));
}

int PMPI_Recv_init_c(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                     MPI_Comm comm, MPI_Request *request)
{
    return ow_raise(comm, __func__,
                    prepare(OW_RECEIVE, buf, count, datatype, source, tag, comm, request));
}
