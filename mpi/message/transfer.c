/* Sends and receives. With contiguous data and ordinary arguments, a call is a few inline checks
 * and one call of Onward; everything else takes the general path. */
#include "mpi/message/transfer.h"

_Static_assert(MPI_ANY_SOURCE == ONWARD_ANY_SOURCE && MPI_ANY_TAG == ONWARD_ANY_TAG,
               "wildcards pass through unchanged");

#define FAST __attribute__((always_inline)) static inline

int om_check_envelope(const struct om_comm *comm, bool receiving, int rank, int tag)
{
    if (rank != MPI_PROC_NULL && !om_rank_fits(comm, receiving, rank))
        return OM_FAIL(MPI_ERR_RANK, "there is no rank %d; the communicator has ranks 0 to %d",
                       rank, comm->peer_count - 1);
    if (!om_tag_fits(receiving, tag))
        return OM_FAIL(MPI_ERR_TAG, "the tag is %d, but must not be negative", tag);
    return 0;
}

int om_transfer_make(enum om_mode mode, const void *data, MPI_Count count, MPI_Datatype datatype,
                     int rank, int tag, MPI_Comm comm, struct om_transfer *transfer)
{
    *transfer = (struct om_transfer){mode, data, count, .rank = rank, .tag = tag};
    int error = om_comm_get(comm, &transfer->comm);
    if (error || (error = om_check_envelope(transfer->comm, mode == OM_RECEIVE, rank, tag)))
        return error;
    /* At the edge of a grid, programs pass MPI_PROC_NULL with no buffer. */
    if (rank == MPI_PROC_NULL && count > 0)
        transfer->count = 0;
    return om_check_data(data, transfer->count, datatype, &transfer->type);
}

int om_transfer_start_in(onward_group *group, const struct om_transfer *transfer,
                         onward_request **request)
{
    int rank = transfer->rank, tag = transfer->tag;
    size_t length = (size_t)transfer->count * transfer->type->size;
    if (transfer->type->plain && transfer->mode == OM_STANDARD)
        return onward_isend(group, transfer->data, length, rank, tag, request);
    if (transfer->type->plain && transfer->mode == OM_RECEIVE)
        return onward_irecv(group, (void *)transfer->data, length, rank, tag, request);
    struct onward_buffer buffer = om_buffer_of(transfer->data, transfer->count, transfer->type);
    if (transfer->mode == OM_RECEIVE)
        return onward_irecv_buffer(group, &buffer, rank, tag, request);
    return onward_isend_buffer(group, &buffer, rank, tag,
                               transfer->mode == OM_SYNCHRONOUS ? ONWARD_SYNCHRONOUS : 0, request);
}

int om_transfer_start(const struct om_transfer *transfer, onward_request **request)
{
    if (transfer->rank == MPI_PROC_NULL)
        return om_request_done(OM_FROM_NOBODY, request);
    if (transfer->mode == OM_BUFFERED) {
        int error = om_send_buffered(transfer);
        return error ? error : om_request_done(&(struct onward_result){0}, request);
    }
    return om_transfer_start_in(transfer->comm->group, transfer, request);
}

__attribute__((noinline)) static int start(enum om_mode mode, const void *data, MPI_Count count,
                                           MPI_Datatype datatype, int rank, int tag, MPI_Comm comm,
                                           MPI_Request *request)
{
    struct om_transfer transfer;
    onward_request *inner;
    int error = OM_CHECK_POINTER(request);
    if (error ||
        (error = om_transfer_make(mode, data, count, datatype, rank, tag, comm, &transfer)) ||
        (error = om_transfer_start(&transfer, &inner)))
        return error;
    *request = om_request_plain(inner);
    return 0;
}

__attribute__((noinline)) static int run(enum om_mode mode, const void *data, MPI_Count count,
                                         MPI_Datatype datatype, int rank, int tag, MPI_Comm comm,
                                         MPI_Status *status)
{
    struct om_transfer transfer;
    onward_request *request;
    int error = om_transfer_make(mode, data, count, datatype, rank, tag, comm, &transfer);
    if (error)
        return error;
    if (mode == OM_BUFFERED)
        return rank == MPI_PROC_NULL ? 0 : om_send_buffered(&transfer);
    if ((error = om_check_may_block()) || (error = om_transfer_start(&transfer, &request)))
        return error;
    return om_request_wait(request, status);
}

FAST int send_now(const void *data, MPI_Count count, MPI_Datatype datatype, int rank, int tag,
                  MPI_Comm comm)
{
    size_t length = 0;
    onward_group *group = om_fast_group(false, data, count, datatype, rank, tag, comm, &length);
    return OM_LIKELY(group) ? onward_send(group, data, length, rank, tag)
                            : run(OM_STANDARD, data, count, datatype, rank, tag, comm, NULL);
}

FAST int receive_now(void *data, MPI_Count count, MPI_Datatype datatype, int rank, int tag,
                     MPI_Comm comm, MPI_Status *status)
{
    size_t length = 0;
    onward_group *group = om_fast_group(true, data, count, datatype, rank, tag, comm, &length);
    if (!OM_LIKELY(group))
        return run(OM_RECEIVE, data, count, datatype, rank, tag, comm, status);
    if (!status)
        return onward_recv(group, data, length, rank, tag, NULL);
    struct onward_result result = {0};
    int error = onward_recv(group, data, length, rank, tag, &result);
    om_status_set(status, &result);
    return error;
}

FAST int send_later(const void *data, MPI_Count count, MPI_Datatype datatype, int rank, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    size_t length = 0;
    onward_group *group = om_fast_group(false, data, count, datatype, rank, tag, comm, &length);
    return OM_LIKELY(group && request)
               ? onward_isend(group, data, length, rank, tag, (onward_request **)request)
               : start(OM_STANDARD, data, count, datatype, rank, tag, comm, request);
}

FAST int receive_later(void *data, MPI_Count count, MPI_Datatype datatype, int rank, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    size_t length = 0;
    onward_group *group = om_fast_group(true, data, count, datatype, rank, tag, comm, &length);
    return OM_LIKELY(group && request)
               ? onward_irecv(group, data, length, rank, tag, (onward_request **)request)
               : start(OM_RECEIVE, data, count, datatype, rank, tag, comm, request);
}

int PMPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return om_raise(comm, __func__, send_now(buf, count, datatype, dest, tag, comm));
}

int PMPI_Send_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                MPI_Comm comm)
{
    return om_raise(comm, __func__, send_now(buf, count, datatype, dest, tag, comm));
}

int PMPI_Rsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return om_raise(comm, __func__, send_now(buf, count, datatype, dest, tag, comm));
}

int PMPI_Rsend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                 MPI_Comm comm)
{
    return om_raise(comm, __func__, send_now(buf, count, datatype, dest, tag, comm));
}

int PMPI_Ssend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return om_raise(comm, __func__,
                    run(OM_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, NULL));
}

int PMPI_Ssend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                 MPI_Comm comm)
{
    return om_raise(comm, __func__,
                    run(OM_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, NULL));
}

int PMPI_Bsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return om_raise(comm, __func__, run(OM_BUFFERED, buf, count, datatype, dest, tag, comm, NULL));
}

int PMPI_Bsend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                 MPI_Comm comm)
{
    return om_raise(comm, __func__, run(OM_BUFFERED, buf, count, datatype, dest, tag, comm, NULL));
}

int PMPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Status *status)
{
    return om_raise(comm, __func__, receive_now(buf, count, datatype, source, tag, comm, status));
}

int PMPI_Recv_c(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                MPI_Comm comm, MPI_Status *status)
{
    return om_raise(comm, __func__, receive_now(buf, count, datatype, source, tag, comm, status));
}

int PMPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    return om_raise(comm, __func__, send_later(buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Isend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                 MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__, send_later(buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Irsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                MPI_Request *request)
{
    return om_raise(comm, __func__, send_later(buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Irsend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                  MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__, send_later(buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Issend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                MPI_Request *request)
{
    return om_raise(comm, __func__,
                    start(OM_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Issend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                  MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    start(OM_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Ibsend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                MPI_Request *request)
{
    return om_raise(comm, __func__,
                    start(OM_BUFFERED, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Ibsend_c(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                  MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    start(OM_BUFFERED, buf, count, datatype, dest, tag, comm, request));
}

int PMPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    return om_raise(comm, __func__,
                    receive_later(buf, count, datatype, source, tag, comm, request));
}

int PMPI_Irecv_c(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                 MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__,
                    receive_later(buf, count, datatype, source, tag, comm, request));
}
