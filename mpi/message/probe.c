/* Probes, and receives of probed messages. An MPI_Message is an onward_message, cast. */
#include "mpi/message/transfer.h"

/* `flag` is NULL when it blocks, and `message` unless it matches. */
static int probe(int source, int tag, MPI_Comm handle, int *flag, MPI_Message *message,
                 MPI_Status *status)
{
    struct om_comm *comm;
    int error = om_comm_get(handle, &comm);
    if (error || (error = om_check_envelope(comm, true, source, tag)))
        return error;
    struct onward_result result = *OM_FROM_NOBODY;
    onward_message *matched = NULL;
    if (source != MPI_PROC_NULL)
        error = onward_probe(comm->group, source, tag, flag ? 0 : ONWARD_FOREVER, &result,
                             message ? &matched : NULL);
    if (flag)
        *flag = !error;
    if (message)
        *message = error ? MPI_MESSAGE_NULL : matched ? (MPI_Message)matched : MPI_MESSAGE_NO_PROC;
    if (!error)
        om_status_set(status, &result);
    return error == ONWARD_ERR_TIMEOUT ? 0 : error;
}

int PMPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    return om_raise(comm, __func__, probe(source, tag, comm, NULL, NULL, status));
}

int PMPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    int error = OM_CHECK_POINTER(flag);
    return om_raise(comm, __func__, error ? error : probe(source, tag, comm, flag, NULL, status));
}

int PMPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    int error = OM_CHECK_POINTER(message);
    return om_raise(comm, __func__,
                    error ? error : probe(source, tag, comm, NULL, message, status));
}

int PMPI_Improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                 MPI_Status *status)
{
    int error = OM_CHECK_POINTER(flag);
    if (!error && !(error = OM_CHECK_POINTER(message)))
        error = probe(source, tag, comm, flag, message, status);
    return om_raise(comm, __func__, error);
}

static int start(void *data, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                 MPI_Request *request)
{
    struct onward_buffer buffer;
    onward_request *inner;
    int error = om_check_running();
    if (error || (error = OM_CHECK_POINTER(message)) || (error = OM_CHECK_POINTER(request)))
        return error;
    if (*message == MPI_MESSAGE_NO_PROC)
        error = om_request_done(OM_FROM_NOBODY, &inner);
    else if (!om_is_object(*message))
        error =
            OM_FAIL(MPI_ERR_REQUEST, "the message is not one that a matched probe has just given");
    else if (!(error = om_buffer_make(data, count, datatype, &buffer)))
        error = onward_irecv_message((onward_message *)*message, &buffer, &inner);
    if (error)
        return error;
    *message = MPI_MESSAGE_NULL;
    *request = om_request_plain(inner);
    return 0;
}

static int run(const char *call, void *data, MPI_Count count, MPI_Datatype datatype,
               MPI_Message *message, MPI_Status *status)
{
    MPI_Request request;
    int error = om_check_may_block();
    if (error || (error = start(data, count, datatype, message, &request)))
        return om_raise(MPI_COMM_NULL, call, error);
    struct onward_result result = *OM_FROM_NOBODY;
    error = onward_finish((onward_request *)request, &result);
    om_status_set(status, &result);
    return error ? om_raise(om_comm_with_id(result.group_id), call, error) : MPI_SUCCESS;
}

int PMPI_Mrecv(void *buf, int count, MPI_Datatype datatype, MPI_Message *message,
               MPI_Status *status)
{
    return run(__func__, buf, count, datatype, message, status);
}

int PMPI_Mrecv_c(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                 MPI_Status *status)
{
    return run(__func__, buf, count, datatype, message, status);
}

int PMPI_Imrecv(void *buf, int count, MPI_Datatype datatype, MPI_Message *message,
                MPI_Request *request)
{
    return om_raise(MPI_COMM_NULL, __func__, start(buf, count, datatype, message, request));
}

int PMPI_Imrecv_c(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                  MPI_Request *request)
{
    return om_raise(MPI_COMM_NULL, __func__, start(buf, count, datatype, message, request));
}
