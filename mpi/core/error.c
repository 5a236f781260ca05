/* Error codes and handlers. */
#include "mpi/core/error.h"

#include "mpi/comm/comm.h"
#include "mpi/core/object.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HANDLER_MAGIC = 0x45727268 };

struct handler {
    int magic;
    atomic_long references;
    enum om_kind kind;
    union handler_function {
        MPI_Comm_errhandler_function *comm;
        MPI_Win_errhandler_function *win;
        MPI_File_errhandler_function *file;
        MPI_Session_errhandler_function *session;
    } function;
    om_errhandler_caller *caller; /* NULL for the standard ABI */
};

/* Under om_lock(). */
static bool self_has_handler;
static MPI_Errhandler file_default = MPI_ERRORS_RETURN;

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

static MPI_Errhandler hold_handler_in(const MPI_Errhandler *slot)
{
    om_lock();
    MPI_Errhandler handler = *slot;
    om_errhandler_hold(handler);
    om_unlock();
    return handler;
}

/* Where an object keeps its handler; NULL if the handle is invalid. */
static MPI_Errhandler *peek_slot(enum om_kind kind, void *handle)
{
    if (kind == OM_COMM) {
        struct om_comm *comm = om_comm_peek(handle);
        return comm ? &comm->errhandler : NULL;
    }
    struct om_object *object = om_object_peek(kind, handle);
    return object                                       ? &object->errhandler
           : kind == OM_FILE && handle == MPI_FILE_NULL ? &file_default
                                                        : NULL;
}

static int get_slot(enum om_kind kind, void *handle, MPI_Errhandler **slot)
{
    if ((*slot = peek_slot(kind, handle)))
        return 0;
    if (kind != OM_COMM)
        return om_object_refuse(kind);
    om_comm_explain(handle);
    return MPI_ERR_COMM;
}

/* An error that has no object goes to MPI_COMM_SELF. Before MPI 4 it went to MPI_COMM_WORLD, and
 * programs still count on that, so it does until MPI_COMM_SELF is given a handler. */
static MPI_Comm default_comm(void)
{
    om_lock();
    MPI_Comm comm = self_has_handler ? MPI_COMM_SELF : MPI_COMM_WORLD;
    om_unlock();
    return comm;
}

void om_errhandler_set_caller(MPI_Errhandler handler, om_errhandler_caller *caller)
{
    ((struct handler *)handler)->caller = caller;
}

static void invoke(const struct handler *handler, void *handle, int code)
{
    if (handler->caller)
        handler->caller((om_callback *)handler->function.comm, handler->kind, handle, code);
    else if (handler->kind == OM_COMM)
        handler->function.comm(&(MPI_Comm){handle}, &code);
    else if (handler->kind == OM_WIN)
        handler->function.win(&(MPI_Win){handle}, &code);
    else if (handler->kind == OM_FILE)
        handler->function.file(&(MPI_File){handle}, &code);
    else
        handler->function.session(&(MPI_Session){handle}, &code);
}

int om_raise_error_on(enum om_kind kind, void *handle, const char *call, int error)
{
    int code = om_error_code(error);
    call += call[0] == 'P';
    MPI_Errhandler *slot = peek_slot(kind, handle);
    if (!slot) {
        handle = kind == OM_FILE ? (void *)MPI_FILE_NULL : default_comm();
        slot = peek_slot(kind == OM_FILE ? OM_FILE : OM_COMM, handle);
    }
    MPI_Errhandler handler = slot ? hold_handler_in(slot) : MPI_ERRORS_ARE_FATAL;
    if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT)
        onward_abort(om_error_class(code), "%s: %s (%s)", call, onward_last_error(),
                     om_error_name(code));

    latest.code = code;
    snprintf(latest.text, sizeof latest.text, "%s: %s", call, onward_last_error());
    if (handler != MPI_ERRORS_RETURN) {
        invoke((struct handler *)handler, handle, code);
        om_errhandler_release(handler);
    }
    return code;
}

int om_raise_error(MPI_Comm comm, const char *call, int error)
{
    return om_raise_error_on(OM_COMM, comm, call, error);
}

int om_unsupported(enum om_kind kind, void *handle, const char *call)
{
    return om_raise_on(kind, handle, call,
                       OM_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                               "Onward does not offer this function; its mpi.md lists what works"));
}

void om_out_of_memory(size_t bytes)
{
    onward_abort(MPI_ERR_NO_MEM, "out of memory: converting an MPI argument takes %zu bytes",
                 bytes);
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

int PMPI_Errhandler_free(MPI_Errhandler *errhandler)
{
    int error = OM_CHECK_POINTER(errhandler);
    if (error || (error = check_handler(*errhandler)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    om_errhandler_release(*errhandler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

int om_object_set_errhandler(enum om_kind kind, void *handle, MPI_Errhandler handler)
{
    MPI_Errhandler *slot;
    int error = get_slot(kind, handle, &slot);
    if (error || (error = check_handler(handler)))
        return error;
    if (om_is_object(handler) && ((struct handler *)handler)->kind != kind)
        return OM_FAIL(MPI_ERR_ERRHANDLER, "the error handler was made for a %s, not a %s",
                       om_kind_name(((struct handler *)handler)->kind), om_kind_name(kind));
    om_errhandler_hold(handler);
    om_lock();
    MPI_Errhandler previous = *slot;
    *slot = handler;
    self_has_handler |= handle == MPI_COMM_SELF;
    om_unlock();
    om_errhandler_release(previous);
    return 0;
}

static int create(enum om_kind kind, union handler_function function, MPI_Errhandler *errhandler)
{
    int error = function.comm ? OM_CHECK_POINTER(errhandler)
                              : OM_FAIL(MPI_ERR_ARG, "the error handler's function is NULL");
    if (error)
        return error;
    struct handler *handler = malloc(sizeof *handler);
    if (!handler)
        return om_no_memory();
    *handler = (struct handler){HANDLER_MAGIC, 1, kind, function};
    *errhandler = (MPI_Errhandler)handler;
    return 0;
}

static int get(enum om_kind kind, void *handle, MPI_Errhandler *errhandler)
{
    MPI_Errhandler *slot;
    int error = get_slot(kind, handle, &slot);
    if (!error && !(error = OM_CHECK_POINTER(errhandler)))
        *errhandler = hold_handler_in(slot);
    return error;
}

static int call_handler(enum om_kind kind, void *handle, const char *call, int errorcode)
{
    MPI_Errhandler *slot;
    char text[MPI_MAX_ERROR_STRING] = "";
    int error = get_slot(kind, handle, &slot);
    if (error)
        return om_raise_on(kind, handle, call, error);
    om_error_text(errorcode, text);
    onward_fail(errorcode, "the program raised error %d: %s", errorcode, text);
    om_raise_error_on(kind, handle, call, errorcode);
    return MPI_SUCCESS;
}

int PMPI_Comm_create_errhandler(MPI_Comm_errhandler_function *comm_errhandler_fn,
                                MPI_Errhandler *errhandler)
{
    union handler_function function = {.comm = comm_errhandler_fn};
    return om_raise(MPI_COMM_NULL, __func__, create(OM_COMM, function, errhandler));
}

int PMPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    return om_raise_on(OM_COMM, comm, __func__,
                       om_object_set_errhandler(OM_COMM, comm, errhandler));
}

int PMPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    return om_raise_on(OM_COMM, comm, __func__, get(OM_COMM, comm, errhandler));
}

int PMPI_Comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    return call_handler(OM_COMM, comm, __func__, errorcode);
}

int PMPI_Win_create_errhandler(MPI_Win_errhandler_function *win_errhandler_fn,
                               MPI_Errhandler *errhandler)
{
    union handler_function function = {.win = win_errhandler_fn};
    return om_raise(MPI_COMM_NULL, __func__, create(OM_WIN, function, errhandler));
}

int PMPI_Win_set_errhandler(MPI_Win win, MPI_Errhandler errhandler)
{
    return om_raise_on(OM_WIN, win, __func__, om_object_set_errhandler(OM_WIN, win, errhandler));
}

int PMPI_Win_get_errhandler(MPI_Win win, MPI_Errhandler *errhandler)
{
    return om_raise_on(OM_WIN, win, __func__, get(OM_WIN, win, errhandler));
}

int PMPI_Win_call_errhandler(MPI_Win win, int errorcode)
{
    return call_handler(OM_WIN, win, __func__, errorcode);
}

int PMPI_File_create_errhandler(MPI_File_errhandler_function *file_errhandler_fn,
                                MPI_Errhandler *errhandler)
{
    union handler_function function = {.file = file_errhandler_fn};
    return om_raise(MPI_COMM_NULL, __func__, create(OM_FILE, function, errhandler));
}

int PMPI_File_set_errhandler(MPI_File file, MPI_Errhandler errhandler)
{
    return om_raise_on(OM_FILE, file, __func__,
                       om_object_set_errhandler(OM_FILE, file, errhandler));
}

int PMPI_File_get_errhandler(MPI_File file, MPI_Errhandler *errhandler)
{
    return om_raise_on(OM_FILE, file, __func__, get(OM_FILE, file, errhandler));
}

int PMPI_File_call_errhandler(MPI_File fh, int errorcode)
{
    return call_handler(OM_FILE, fh, __func__, errorcode);
}

int PMPI_Session_create_errhandler(MPI_Session_errhandler_function *session_errhandler_fn,
                                   MPI_Errhandler *errhandler)
{
    union handler_function function = {.session = session_errhandler_fn};
    return om_raise(MPI_COMM_NULL, __func__, create(OM_SESSION, function, errhandler));
}

int PMPI_Session_set_errhandler(MPI_Session session, MPI_Errhandler errhandler)
{
    return om_raise_on(OM_SESSION, session, __func__,
                       om_object_set_errhandler(OM_SESSION, session, errhandler));
}

int PMPI_Session_get_errhandler(MPI_Session session, MPI_Errhandler *errhandler)
{
    return om_raise_on(OM_SESSION, session, __func__, get(OM_SESSION, session, errhandler));
}

int PMPI_Session_call_errhandler(MPI_Session session, int errorcode)
{
    return call_handler(OM_SESSION, session, __func__, errorcode);
}
