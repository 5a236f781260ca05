/* Onward's extensions to MPI. docs/extensions.md describes them. Errors are raised as MPI's own
 * are, and the thread level of MPI holds for these calls too. */
#ifndef ONWARD_MPI_EXT_H
#define ONWARD_MPI_EXT_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The native interface */

/* The group that carries a communicator's messages, for the calls of <onward.h>. It is borrowed
 * until the communicator is freed, and shares its tags and its order of collectives. */
struct onward_group;
int MPIX_Comm_get_onward(MPI_Comm comm, struct onward_group **group);
int PMPIX_Comm_get_onward(MPI_Comm comm, struct onward_group **group);

/* Functions that progress polls, as in MPICH */

enum { MPIX_ASYNC_NOPROGRESS, MPIX_ASYNC_DONE };
typedef struct MPIX_Async_thing_ *MPIX_Async_thing;
typedef int MPIX_Async_poll_function(MPIX_Async_thing thing);

/* There is one stream. */
typedef struct MPIX_Stream_ *MPIX_Stream;
#define MPIX_STREAM_NULL ((MPIX_Stream)0)

/* Calls `poll_fn` in every pass until it returns MPIX_ASYNC_DONE; finalizing waits for that. It is
 * a callback: it may start, test and free requests but not block, and a helper may run it. */
int MPIX_Async_start(MPIX_Async_poll_function *poll_fn, void *extra_state, MPIX_Stream stream);
int PMPIX_Async_start(MPIX_Async_poll_function *poll_fn, void *extra_state, MPIX_Stream stream);

/* For a poll function: its `extra_state`, and a way to start another. */
void *MPIX_Async_get_state(MPIX_Async_thing thing);
void *PMPIX_Async_get_state(MPIX_Async_thing thing);
int MPIX_Async_spawn(MPIX_Async_thing thing, MPIX_Async_poll_function *poll_fn, void *extra_state,
                     MPIX_Stream stream);
int PMPIX_Async_spawn(MPIX_Async_thing thing, MPIX_Async_poll_function *poll_fn, void *extra_state,
                      MPIX_Stream stream);

/* Runs one pass. */
int MPIX_Stream_progress(MPIX_Stream stream);
int PMPIX_Stream_progress(MPIX_Stream stream);

/* Returns 1 if a wait for the request would not block, and else 0. It runs no pass. */
int MPIX_Request_is_complete(MPI_Request request);
int PMPIX_Request_is_complete(MPI_Request request);

/* Continuations, as proposed to the MPI Forum */

#define OMPI_HAVE_MPI_EXT_CONTINUE 1 /* what their users test for */

/* For MPIX_Continue_init: callbacks run only while the continuation request is tested or waited
 * for, and a test runs at most `max_poll`, if that is above 0. */
#define MPIX_CONT_POLL_ONLY 4
/* For MPIX_Continue: the handles are given up at once, so their memory may go. */
#define MPIX_CONT_REQUESTS_FREE 2
#define MPIX_CONT_REQBUF_VOLATILE MPIX_CONT_REQUESTS_FREE
/* For MPIX_Continue: the callback does not run within that call, even if it could. */
#define MPIX_CONT_DEFER_COMPLETE 8
/* For MPIX_Continue: the callback runs even if an operation failed, and gets the error code. */
#define MPIX_CONT_INVOKE_FAILED 16

/* Returns MPI_SUCCESS, or a code that marks the continuation as failed. It runs with no lock held,
 * on one of the program's threads unless that has MPI_THREAD_MULTIPLE, and may make any call. */
typedef int MPIX_Continue_cb_function(int error_code, void *cb_data);

/* Makes a persistent request for a set of continuations. They run only while it is active, and it
 * is complete when none is left. After MPI_Request_free, those that are left still run. */
int MPIX_Continue_init(int flags, int max_poll, MPI_Info info, MPI_Request *cont_req);
int PMPIX_Continue_init(int flags, int max_poll, MPI_Info info, MPI_Request *cont_req);

/* Calls `cb` once, when the requests are complete. Before that, their handles and statuses are set
 * as by a wait, so both must stay in place; until then the program may only cancel them. */
int MPIX_Continue(MPI_Request *request, MPIX_Continue_cb_function *cb, void *cb_data, int flags,
                  MPI_Status *status, MPI_Request cont_req);
int PMPIX_Continue(MPI_Request *request, MPIX_Continue_cb_function *cb, void *cb_data, int flags,
                   MPI_Status *status, MPI_Request cont_req);
int MPIX_Continueall(int count, MPI_Request array_of_requests[], MPIX_Continue_cb_function *cb,
                     void *cb_data, int flags, MPI_Status *array_of_statuses, MPI_Request cont_req);
int PMPIX_Continueall(int count, MPI_Request array_of_requests[], MPIX_Continue_cb_function *cb,
                      void *cb_data, int flags, MPI_Status *array_of_statuses,
                      MPI_Request cont_req);

/* Takes the `cb_data` of at most *count continuations that failed, and sets *count. */
int MPIX_Continue_get_failed(MPI_Request cont_req, int *count, void **cb_data);
int PMPIX_Continue_get_failed(MPI_Request cont_req, int *count, void **cb_data);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
