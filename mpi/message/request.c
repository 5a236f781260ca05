/* Freeing and cancelling requests; generalised requests. */
#include "mpi/message/request.h"

#include "mpi/core/hang.h"

#include <stdatomic.h>
#include <stdlib.h>

int om_request_done(const struct onward_result *result, onward_request **request)
{
    int error = onward_request_create(om_context, NULL, NULL, request);
    return error ? error : onward_request_complete(*request, result);
}

static int check_not_null(const MPI_Request *request)
{
    int error = om_check_requests(1, request);
    if (!error && *request == MPI_REQUEST_NULL)
        error = OM_FAIL(MPI_ERR_REQUEST, "the request is MPI_REQUEST_NULL");
    return error;
}

int PMPI_Request_free(MPI_Request *request)
{
    int error = check_not_null(request);
    if (error)
        return om_raise(MPI_COMM_NULL, __func__, error);
    struct om_request *own = om_request_peek(*request);
    if (!own && onward_request_free((onward_request *)*request) != 0)
        return om_raise(
            MPI_COMM_NULL, __func__,
            OM_FAIL(MPI_ERR_REQUEST, "a collective's request cannot be freed; wait for it"));
    *request = MPI_REQUEST_NULL;
    return om_raise(MPI_COMM_NULL, __func__, own ? own->kind->free(own) : 0);
}

int PMPI_Cancel(MPI_Request *request)
{
    int error = check_not_null(request);
    if (error)
        return om_raise(MPI_COMM_NULL, __func__, error);
    struct om_request *own = om_request_peek(*request);
    if (!own)
        onward_cancel((onward_request *)*request);
    else if (own->kind->cancel)
        error = own->kind->cancel(own);
    else if (own->inner)
        onward_cancel(own->inner);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

struct generalised {
    struct om_request request;
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *state;
    atomic_int holders; /* the handle, and the MPI_Grequest_complete that is to come */
    atomic_bool completed;
};

static int callback_error(int code, const char *which)
{
    return code ? OM_FAIL(code < 0 ? MPI_ERR_OTHER : code,
                          "the %s function of a generalised request returned %d", which, code)
                : 0;
}

static int generalised_query(struct om_request *request, int error, MPI_Status *status)
{
    const struct generalised *own = (struct generalised *)request;
    if (error || !own->query)
        return error;
    MPI_Status filled = {MPI_ANY_SOURCE, MPI_ANY_TAG};
    error = callback_error(own->query(own->state, &filled), "query");
    if (status) {
        filled.MPI_ERROR = status->MPI_ERROR;
        *status = filled;
    }
    return error;
}

static int generalised_cancel(struct om_request *request)
{
    struct generalised *own = (struct generalised *)request;
    return own->cancel ? callback_error(own->cancel(own->state, own->completed), "cancel") : 0;
}

static int generalised_destroy(struct generalised *own)
{
    int error = own->free ? callback_error(own->free(own->state), "free") : 0;
    free(own);
    return error;
}

static int generalised_free(struct om_request *request)
{
    struct generalised *own = (struct generalised *)request;
    if (request->inner)
        onward_request_free(request->inner);
    return --own->holders == 0 ? generalised_destroy(own) : 0;
}

static const struct om_request_kind generalised_kind = {
    .query = generalised_query, .cancel = generalised_cancel, .free = generalised_free};

int PMPI_Grequest_start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                        MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                        MPI_Request *request)
{
    int error = om_check_running();
    if (error || (error = OM_CHECK_POINTER(request)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    onward_request *inner;
    struct generalised *own = malloc(sizeof *own);
    error = own ? onward_request_create(om_context, NULL, NULL, &inner) : om_no_memory();
    if (error) {
        free(own);
        return om_raise(MPI_COMM_NULL, __func__, error);
    }
    *own = (struct generalised){
        {&generalised_kind, inner, MPI_COMM_NULL}, query_fn, free_fn, cancel_fn, extra_state, 2};
    om_generalised_requests++;
    *request = om_request_handle(&own->request);
    return MPI_SUCCESS;
}

int PMPI_Grequest_complete(MPI_Request request)
{
    struct generalised *own = (struct generalised *)om_request_peek(request);
    if (!own || own->request.kind != &generalised_kind || atomic_exchange(&own->completed, true))
        return om_raise(MPI_COMM_NULL, __func__,
                        OM_FAIL(MPI_ERR_REQUEST, "this is not an incomplete generalised request"));
    /* Let go first, so that a thread that waits is the one to run the free function. */
    onward_request *inner = own->request.inner;
    bool last = --own->holders == 0;
    onward_request_complete(inner, OM_EMPTY_RESULT);
    om_generalised_requests--;
    return om_raise(MPI_COMM_NULL, __func__, last ? generalised_destroy(own) : 0);
}
