/* Error codes and handlers. */
#include "mpi/core/error.h"

#include "mpi/comm/comm.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HANDLER_MAGIC = 0x45727268 };

struct handler {
    int magic;
    atomic_long references;
    MPI_Comm_errhandler_function *function;
};

/* Under ow_lock(). */
static bool self_has_handler;

/* The error that this thread last returned, so that MPI_Error_string can give its cause. */
static _Thread_local struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} latest;

int ow_error_code(int error)
{
    switch (error) {
    case ONWARD_ERR_ARGUMENT:
        return MPI_ERR_ARG;
    case ONWARD_ERR_RANK:
        return MPI_ERR_RANK;
    case ONWARD_ERR_MEMORY:
        return MPI_ERR_NO_MEM;
    case ONWARD_ERR_UNSUPPORTED:
        return MPI_ERR_UNSUPPORTED_OPERATION;
    case ONWARD_ERR_TRUNCATED:
        return MPI_ERR_TRUNCATE;
    case ONWARD_ERR_PEER_LOST:
        return MPI_ERR_PROC_ABORTED;
    case ONWARD_ERR_PROTOCOL:
        return MPI_ERR_INTERN;
    default:
        return error < 0 ? MPI_ERR_OTHER : error;
    }
}

void ow_errhandler_hold(MPI_Errhandler handler)
{
    if (ow_is_object(handler))
        ((struct handler *)handler)->references++;
}

void ow_errhandler_release(MPI_Errhandler handler)
{
    struct handler *own = (struct handler *)handler;
    if (ow_is_object(handler) && --own->references == 0) {
        *(volatile int *)&own->magic = 0; /* or the compiler drops a store before free() */
        free(own);
    }
}

static MPI_Errhandler hold_handler_of(const struct ow_comm *comm)
{
    ow_lock();
    MPI_Errhandler handler = comm->errhandler;
    ow_errhandler_hold(handler);
    ow_unlock();
    return handler;
}

/* An error that has no communicator goes to MPI_COMM_SELF. Before MPI 4 it went to MPI_COMM_WORLD,
 * and programs still count on that, so it does until MPI_COMM_SELF is given a handler. */
static struct ow_comm *comm_to_tell(MPI_Comm handle)
{
    struct ow_comm *comm = ow_comm_peek(handle);
    if (comm)
        return comm;
    ow_lock();
    handle = self_has_handler ? MPI_COMM_SELF : MPI_COMM_WORLD;
    ow_unlock();
    return ow_comm_peek(handle);
}

int ow_raise_error(MPI_Comm comm, const char *call, int error)
{
    int code = ow_error_code(error);
    call += call[0] == 'P';
    struct ow_comm *told = comm_to_tell(comm);
    MPI_Errhandler handler = told ? hold_handler_of(told) : MPI_ERRORS_ARE_FATAL;
    if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT)
        onward_abort(ow_error_class(code), "%s: %s (%s)", call, onward_last_error(),
                     ow_error_name(code));

    latest.code = code;
    snprintf(latest.text, sizeof latest.text, "%s: %s", call, onward_last_error());
    if (handler != MPI_ERRORS_RETURN) {
        int given = code;
        comm = told->handle;
        ((struct handler *)handler)->function(&comm, &given);
        ow_errhandler_release(handler);
    }
    return code;
}

int ow_unsupported(MPI_Comm comm, const char *call)
{
    return ow_raise(comm, call,
                    OW_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                            "Onward does not offer this function; its mpi.md lists what works"));
}

int PMPI_Error_string(int errorcode, char *string, int *resultlen)
{
    int error = OW_CHECK_POINTER(string);
    if (!error && !(error = OW_CHECK_POINTER(resultlen)))
        error = ow_error_text(errorcode, string);
    if (error)
        return ow_raise(MPI_COMM_NULL, __func__, error);
    size_t length = strlen(string);
    if (errorcode == latest.code && errorcode != MPI_SUCCESS && errorcode < MPI_ERR_LASTCODE) {
        length +=
            (size_t)ow_copy_text(string + length, MPI_MAX_ERROR_STRING - length, "; last in ");
        ow_copy_text(string + length, MPI_MAX_ERROR_STRING - length, latest.text);
    }
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

static int check_handler(MPI_Errhandler handler)
{
    if (ow_is_object(handler) ? ((struct handler *)handler)->magic == HANDLER_MAGIC
                              : handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT ||
                                    handler == MPI_ERRORS_RETURN)
        return 0;
    return OW_FAIL(MPI_ERR_ERRHANDLER, "the error handler is null, freed, or was never made");
}

int PMPI_Comm_create_errhandler(MPI_Comm_errhandler_function *comm_errhandler_fn,
                                MPI_Errhandler *errhandler)
{
    int error = OW_CHECK_POINTER(comm_errhandler_fn);
    if (error || (error = OW_CHECK_POINTER(errhandler)))
        return ow_raise(MPI_COMM_NULL, __func__, error);
    struct handler *handler = malloc(sizeof *handler);
    if (!handler)
        return ow_raise(MPI_COMM_NULL, __func__, ow_no_memory());
    *handler = (struct handler){HANDLER_MAGIC, 1, comm_errhandler_fn};
    *errhandler = (MPI_Errhandler)handler;
    return MPI_SUCCESS;
}

int PMPI_Errhandler_free(MPI_Errhandler *errhandler)
{
    int error = OW_CHECK_POINTER(errhandler);
    if (error || (error = check_handler(*errhandler)))
        return ow_raise(MPI_COMM_NULL, __func__, error);
    ow_errhandler_release(*errhandler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

int PMPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    struct ow_comm *self;
    int error = ow_comm_get(comm, &self);
    if (error || (error = check_handler(errhandler)))
        return ow_raise(comm, __func__, error);
    ow_errhandler_hold(errhandler);
    ow_lock();
    MPI_Errhandler previous = self->errhandler;
    self->errhandler = errhandler;
    self_has_handler |= comm == MPI_COMM_SELF;
    ow_unlock();
    ow_errhandler_release(previous);
    return MPI_SUCCESS;
}

int PMPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    struct ow_comm *self;
    int error = ow_comm_get(comm, &self);
    if (!error && !(error = OW_CHECK_POINTER(errhandler)))
        *errhandler = hold_handler_of(self);
    return ow_raise(comm, __func__, error);
}

int PMPI_Comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    struct ow_comm *self;
    char text[MPI_MAX_ERROR_STRING] = "";
    int error = ow_comm_get(comm, &self);
    if (error)
        return ow_raise(comm, __func__, error);
    ow_error_text(errorcode, text);
    onward_fail(errorcode, "the program raised error %d: %s", errorcode, text);
    ow_raise_error(comm, __func__, errorcode);
    return MPI_SUCCESS;
}
