/* A send and a receive as one operation. */
#include "mpi/message/transfer.h"

#include <stdlib.h>

/* One half, as the program gave it. */
struct half {
    const void *data;
    MPI_Count count;
    MPI_Datatype datatype;
    int rank, tag;
};

struct exchange {
    onward_request *send, *receive;
    void *copy; /* what is sent, when the receive replaces it */

    /* Only when it does not block. Under the context's lock. */
    onward_request *whole;
    struct onward_result result;
};

/* Takes back a receive that has lost its other half. It keeps the error's words. */
static void abandon(onward_request *receive)
{
    char words[MPI_MAX_ERROR_STRING];
    om_copy_text(words, sizeof words, onward_last_error());
    onward_cancel(receive);
    onward_finish(receive, NULL);
    onward_fail(0, "%s", words);
}

/* `replace` says that both halves have the same buffer. */
static int begin(struct half out, struct half in, bool replace, MPI_Comm comm,
                 struct exchange *exchange)
{
    struct om_transfer send, receive;
    int error = om_transfer_make(OM_STANDARD, out.data, out.count, out.datatype, out.rank, out.tag,
                                 comm, &send);
    if (error || (error = om_transfer_make(OM_RECEIVE, in.data, in.count, in.datatype, in.rank,
                                           in.tag, comm, &receive)))
        return error;
    size_t length = (size_t)send.count * send.type->size;
    if (replace && length && in.rank != MPI_PROC_NULL) {
        exchange->copy = malloc(length);
        if (!exchange->copy)
            return om_no_memory();
        om_type_pack(send.type, send.data, 0, exchange->copy, length);
        send.data = exchange->copy;
        send.count = (MPI_Count)length;
        send.type = om_type_peek(MPI_BYTE);
    }
    error = om_transfer_start(&receive, &exchange->receive);
    if (!error && (error = om_transfer_start(&send, &exchange->send)))
        abandon(exchange->receive);
    if (error)
        free(exchange->copy);
    return error;
}

static int run(struct half out, struct half in, bool replace, MPI_Comm comm, MPI_Status *status)
{
    struct exchange exchange = {0};
    int error = om_check_may_block();
    if (error || (error = begin(out, in, replace, comm, &exchange)))
        return error;
    error = om_request_wait(exchange.send, MPI_STATUS_IGNORE);
    if (error)
        abandon(exchange.receive);
    else
        error = om_request_wait(exchange.receive, status);
    free(exchange.copy);
    return error;
}

/* One lock serves the three calls. */
__attribute__((always_inline)) static inline int exchange_now(struct half out, struct half in,
                                                              MPI_Comm comm, MPI_Status *status)
{
    size_t length = 0, capacity = 0;
    onward_group *group =
        om_fast_group(false, out.data, out.count, out.datatype, out.rank, out.tag, comm, &length);
    if (!group ||
        !om_fast_group(true, in.data, in.count, in.datatype, in.rank, in.tag, comm, &capacity))
        return run(out, in, false, comm, status);
    onward_request *receive;
    onward_context_lock(om_context);
    int error = om_check_may_block();
    if (!error &&
        !(error = onward_irecv(group, (void *)in.data, capacity, in.rank, in.tag, &receive))) {
        if ((error = onward_send(group, out.data, length, out.rank, out.tag)))
            abandon(receive);
        else
            error = om_request_wait(receive, status);
    }
    onward_context_unlock(om_context);
    return error;
}

/* The whole has the receive's result, and the first error. */
static void half_done(struct exchange *exchange, onward_request **half, int status)
{
    onward_request_free(*half);
    *half = NULL;
    if (!exchange->result.status)
        exchange->result.status = status;
    if (exchange->send || exchange->receive)
        return;
    onward_request_complete(exchange->whole, &exchange->result);
    free(exchange->copy);
    free(exchange);
}

static void sent(const struct onward_result *result, void *argument)
{
    struct exchange *exchange = argument;
    half_done(exchange, &exchange->send, result->status);
}

static void received(const struct onward_result *result, void *argument)
{
    struct exchange *exchange = argument;
    int earlier = exchange->result.status;
    exchange->result = *result;
    exchange->result.status = earlier;
    half_done(exchange, &exchange->receive, result->status);
}

static void cancel(onward_request *whole, void *argument)
{
    const struct exchange *exchange = argument;
    onward_request *halves[] = {exchange->send, exchange->receive};
    (void)whole;
    for (int i = 0; i < 2; i++)
        if (halves[i])
            onward_cancel(halves[i]);
}

/* Without memory for a continuation, waiting here would risk a deadlock. */
static void follow(onward_request *half, onward_continuation *function, struct exchange *exchange)
{
    if (onward_request_then(half, function, exchange))
        onward_abort(MPI_ERR_NO_MEM, "MPI_Isendrecv: %s", onward_last_error());
}

static int start(struct half out, struct half in, bool replace, MPI_Comm comm, MPI_Request *request)
{
    int error = OM_CHECK_POINTER(request);
    if (error || (error = om_check_running()))
        return error;
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return om_no_memory();
    error = onward_request_create(om_context, cancel, exchange, &exchange->whole);
    if (!error && (error = begin(out, in, replace, comm, exchange))) {
        onward_request_complete(exchange->whole, &exchange->result);
        onward_request_free(exchange->whole);
    }
    if (error) {
        free(exchange);
        return error;
    }
    *request = om_request_plain(exchange->whole);
    onward_request *send = exchange->send, *receive = exchange->receive;
    follow(send, sent, exchange);
    follow(receive, received, exchange);
    return 0;
}

int PMPI_Sendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                  void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                  MPI_Comm comm, MPI_Status *status)
{
    struct half out = {sendbuf, sendcount, sendtype, dest, sendtag};
    struct half in = {recvbuf, recvcount, recvtype, source, recvtag};
    return om_raise(comm, __func__, exchange_now(out, in, comm, status));
}

int PMPI_Sendrecv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest,
                    int sendtag, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                    int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    struct half out = {sendbuf, sendcount, sendtype, dest, sendtag};
    struct half in = {recvbuf, recvcount, recvtype, source, recvtag};
    return om_raise(comm, __func__, exchange_now(out, in, comm, status));
}

int PMPI_Sendrecv_replace(void *buf, int count, MPI_Datatype datatype, int dest, int sendtag,
                          int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    struct half out = {buf, count, datatype, dest, sendtag};
    struct half in = {buf, count, datatype, source, recvtag};
    return om_raise(comm, __func__, run(out, in, true, comm, status));
}

int PMPI_Sendrecv_replace_c(void *buf, MPI_Count count, MPI_Datatype datatype, int dest,
                            int sendtag, int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    struct half out = {buf, count, datatype, dest, sendtag};
    struct half in = {buf, count, datatype, source, recvtag};
    return om_raise(comm, __func__, run(out, in, true, comm, status));
}

int PMPI_Isendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                   void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                   MPI_Comm comm, MPI_Request *request)
{
    struct half out = {sendbuf, sendcount, sendtype, dest, sendtag};
    struct half in = {recvbuf, recvcount, recvtype, source, recvtag};
    return om_raise(comm, __func__, start(out, in, false, comm, request));
}

int PMPI_Isendrecv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest,
                     int sendtag, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                     int source, int recvtag, MPI_Comm comm, MPI_Request *request)
{
    struct half out = {sendbuf, sendcount, sendtype, dest, sendtag};
    struct half in = {recvbuf, recvcount, recvtype, source, recvtag};
    return om_raise(comm, __func__, start(out, in, false, comm, request));
}

int PMPI_Isendrecv_replace(void *buf, int count, MPI_Datatype datatype, int dest, int sendtag,
                           int source, int recvtag, MPI_Comm comm, MPI_Request *request)
{
    struct half out = {buf, count, datatype, dest, sendtag};
    struct half in = {buf, count, datatype, source, recvtag};
    return om_raise(comm, __func__, start(out, in, true, comm, request));
}

int PMPI_Isendrecv_replace_c(void *buf, MPI_Count count, MPI_Datatype datatype, int dest,
                             int sendtag, int source, int recvtag, MPI_Comm comm,
                             MPI_Request *request)
{
    struct half out = {buf, count, datatype, dest, sendtag};
    struct half in = {buf, count, datatype, source, recvtag};
    return om_raise(comm, __func__, start(out, in, true, comm, request));
}
