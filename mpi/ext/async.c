/* The way to the native interface, and MPICH's poll functions, each of which is a callback. */
#include "mpi/ext/async.h"

#include "mpi/comm/comm.h"
#include "mpi/core/hang.h"
#include "mpi/message/request.h"

#include <mpi-ext.h>
#include <stdlib.h>

struct MPIX_Async_thing_ {
    MPIX_Async_poll_function *poll;
    void *state;
};

static long unfinished; /* under the context's lock */

int PMPIX_Comm_get_onward(MPI_Comm comm, struct onward_group **group)
{
    struct om_comm *own;
    int error = om_comm_get(comm, &own);
    if (!error && !(error = OM_CHECK_POINTER(group)))
        *group = own->group;
    om_admits_threads = true; /* any thread may post to a context */
    return om_raise(comm, __func__, error);
}

static int poll_thing(onward_callback *self, void *argument)
{
    MPIX_Async_thing thing = argument;
    if (thing->poll(thing) != MPIX_ASYNC_DONE)
        return 0;
    unfinished--;
    onward_callback_remove(self);
    return 1;
}

static int start(MPIX_Async_poll_function *poll_fn, void *state)
{
    int error = om_check_running();
    if (error || (error = OM_CHECK_POINTER(poll_fn)))
        return error;
    MPIX_Async_thing thing = malloc(sizeof *thing);
    if (!thing)
        return om_no_memory();
    *thing = (struct MPIX_Async_thing_){poll_fn, state};
    struct onward_callback_spec spec = {.poll = poll_thing, .release = free, .argument = thing};
    onward_context_lock(om_context);
    error = onward_callback_add(om_context, &spec, NULL);
    unfinished += !error;
    onward_context_unlock(om_context);
    if (error)
        free(thing);
    return error;
}

int PMPIX_Async_start(MPIX_Async_poll_function *poll_fn, void *extra_state, MPIX_Stream stream)
{
    (void)stream;
    return om_raise(MPI_COMM_NULL, __func__, start(poll_fn, extra_state));
}

int PMPIX_Async_spawn(MPIX_Async_thing thing, MPIX_Async_poll_function *poll_fn, void *extra_state,
                      MPIX_Stream stream)
{
    (void)thing, (void)stream;
    return om_raise(MPI_COMM_NULL, __func__, start(poll_fn, extra_state));
}

void *PMPIX_Async_get_state(MPIX_Async_thing thing)
{
    return thing->state;
}

static bool all_finished(void *unused)
{
    (void)unused;
    return unfinished == 0;
}

int om_async_finish(void)
{
    /* With none, a callback's error is left for finalizing to report. */
    onward_context_lock(om_context);
    int error = unfinished ? onward_wait_until(om_context, all_finished, NULL, ONWARD_FOREVER) : 0;
    onward_context_unlock(om_context);
    return error;
}

int PMPIX_Stream_progress(MPIX_Stream stream)
{
    (void)stream;
    int error = om_check_running(), events = error ? 0 : onward_progress(om_context);
    return om_raise(MPI_COMM_NULL, __func__, events < 0 ? events : error);
}

int PMPIX_Request_is_complete(MPI_Request request)
{
    return onward_request_peek(om_request_inner(request), NULL);
}
