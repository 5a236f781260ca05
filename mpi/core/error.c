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

/* Under om_lock(). */
static bool self_has_handler;

/* The error that this thread last returned, so that MPI_Error_string can give its cause. */
static _Thread_local struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} latest;

int om_error_code(int error)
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

void om_errhandler_hold(MPI_Errhandler handler)
{
    if (om_is_object(handler))
        ((struct handler *)handler)->references++;
}

void om_errhandler_release(MPI_Errhandler handler)
{
    struct handler *own = (struct handler *)handler;
    if (om_is_object(handler) && --own->references == 0) {
        *(volatile int *)&own->magic = 0; /* or the compiler drops a store before free() */
        free(own);
    }
}

static MPI_Errhandler hold_handler_of(const struct om_comm *comm)
{
    om_lock();
    MPI_Errhandler handler = comm->errhandler;
    om_errhandler_hold(handler);
    om_unlock();
    return handler;
}

/* An error that has no communicator goes to MPI_COMM_SELF. Before MPI 4 it went to MPI_COMM_WORLD,
 * and programs still count on that, so it does until MPI_COMM_SELF is given a handler. */
static struct om_comm *comm_to_tell(MPI_Comm handle)
{
    struct om_comm *comm = om_comm_peek(handle);
    if (comm)
        return comm;
    om_lock();
    handle = self_has_handler ? MPI_COMM_SELF : MPI_COMM_WORLD;
    om_unlock();
    return om_comm_peek(handle);
}

int om_raise_error(MPI_Comm comm, const char *call, int error)
{
    int code = om_error_code(error);
    call += call[0] == 'P';
    struct om_comm *told = comm_to_tell(comm);
    MPI_Errhandler handler = told ? hold_handler_of(told) : MPI_ERRORS_ARE_FATAL;
    if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT)
        onward_abort(om_error_class(code), "%s: %s (%s)", call, onward_last_error(),
                     om_error_name(code));

    latest.code = code;
    snprintf(latest.text, sizeof latest.text, "%s: %s", call, onward_last_error());
    if (handler != MPI_ERRORS_RETURN) {
        int given = code;
        comm = told->handle;
        ((struct handler *)handler)->function(&comm, &given);
        om_errhandler_release(handler);
    }
    return code;
}

int om_unsupported(MPI_Comm comm, const char *call)
{
    return om_raise(comm, call,
                    OM_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                            "Onward does not offer this function; its mpi.md lists what works"));
}

int PMPI_Error_string(int errorcode, char *string, int *resultlen)
{
    int error = OM_CHECK_POINTER(string);
    if (!error && !(error = OM_CHECK_POINTER(resultlen)))
        error = om_error_text(errorcode, string);
    if (error)
        return om_raise(MPI_COMM_NULL, __func__, error);
    size_t length = strlen(string);
    if (errorcode == latest.code && errorcode != MPI_SUCCESS && errorcode < MPI_ERR_LASTCODE) {
        length +=
            (size_t)om_copy_text(string + length, MPI_MAX_ERROR_STRING - length, "; last in ");
        om_copy_text(string + length, MPI_MAX_ERROR_STRING - length, latest.text);
    }
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

static int check_handler(MPI_Errhandler handler)
{
    if (om_is_object(handler) ? ((struct handler *)handler)->magic == HANDLER_MAGIC
                              : handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT ||
                                    handler == MPI_ERRORS_RETURN)
        return 0;
    return OM_FAIL(MPI_ERR_ERRHANDLER, "the error handler is null, freed, or was never made");
}

int PMPI_Comm_create_errhandler(MPI_Comm_errhandler_function *comm_errhandler_fn,
                                MPI_Errhandler *errhandler)
{
    int error = OM_CHECK_POINTER(comm_errhandler_fn);
    if (error || (error = OM_CHECK_POINTER(errhandler)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    struct handler *handler = malloc(sizeof *handler);
    if (!handler)
        return om_raise(MPI_COMM_NULL, __func__, om_no_memory());
    *handler = (struct handler){HANDLER_MAGIC, 1, comm_errhandler_fn};
    *errhandler = (MPI_Errhandler)handler;
    return MPI_SUCCESS;
}

int PMPI_Errhandler_free(MPI_Errhandler *errhandler)
{
    int error = OM_CHECK_POINTER(errhandler);
    if (error || (error = check_handler(*errhandler)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    om_errhandler_release(*errhandler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

int PMPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (error || (error = check_handler(errhandler)))
        return om_raise(comm, __func__, error);
    om_errhandler_hold(errhandler);
    om_lock();
    MPI_Errhandler previous = self->errhandler;
    self->errhandler = errhandler;
    self_has_handler |= comm == MPI_COMM_SELF;
    om_unlock();
    om_errhandler_release(previous);
    return MPI_SUCCESS;
}

int PMPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(errhandler)))
        *errhandler = hold_handler_of(self);
    return om_raise(comm, __func__, error);
}

int PMPI_Comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    struct om_comm *self;
    char text[MPI_MAX_ERROR_STRING] = "";
    int error = om_comm_get(comm, &self);
    if (error)
        return om_raise(comm, __func__, error);
    om_error_text(errorcode, text);
    onward_fail(errorcode, "the program raised error %d: %s", errorcode, text);
    om_raise_error(comm, __func__, errorcode);
    return MPI_SUCCESS;
}
