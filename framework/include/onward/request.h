/* Requests: operations that finish later. <onward.h> gives the rules for all calls.
 *
 * A request is its caller's until a test or wait reports it complete, which frees it and sets the
 * handle to NULL, or until onward_request_free(). A NULL request counts as complete. Operations
 * that finish at once may share one handle. Every `result` argument may be NULL. */
#ifndef ONWARD_REQUEST_H
#define ONWARD_REQUEST_H

#include <onward/progress.h>

typedef struct onward_request onward_request;

struct onward_result {
    int status;
    int source;        /* a receive's sender; with ONWARD_ERR_PEER_LOST, the lost rank */
    int tag;           /* a receive's tag */
    size_t length;     /* bytes received */
    uint64_t group_id; /* onward_group_id() of the group that a message was in, or 0 */
};

/* Runs at most one pass. Returns ONWARD_AGAIN, a callback's error, or the request's status. */
ONWARD_API int onward_test(onward_request **request, struct onward_result *result);

/* Blocks. Returns the request's status; or a callback's error, with the request still there. */
ONWARD_API int onward_wait(onward_request **request, struct onward_result *result);

/* The wait of a blocking call: blocks, and frees the request whatever happens. A callback's error
 * cancels it and is returned; if that came too late, the request's own status is returned, and the
 * error is kept for the next pass or wait. Not from a callback: see onward_in_callback(). */
ONWARD_API int onward_finish(onward_request *request, struct onward_result *result);

/* These block for at most `timeout`; 0 tests, also in a callback. The requests belong to one
 * context. On ONWARD_ERR_TIMEOUT or a callback's error, none has been freed. Otherwise they return
 * the first error among those that they report. With only NULL requests, *index is `count` and
 * *completed is 0. `results` follows `requests` for all, and `indices` for some. On a long array,
 * a wait for some goes on polling for about as long as it takes to read the array, so that draining
 * it takes linear time. */
ONWARD_API int onward_wait_all(size_t count, onward_request **requests, int64_t timeout,
                               struct onward_result *results);
ONWARD_API int onward_wait_any(size_t count, onward_request **requests, int64_t timeout,
                               size_t *index, struct onward_result *result);
ONWARD_API int onward_wait_some(size_t count, onward_request **requests, int64_t timeout,
                                size_t *completed, size_t *indices, struct onward_result *results);

/* Whether the request is complete, and if so its result. It runs no pass and frees nothing. */
ONWARD_API bool onward_request_peek(const onward_request *request, struct onward_result *result);

/* Asks for an early end. The request still completes: with ONWARD_ERR_CANCELLED, or as usual if it
 * was too late. Taking back a send needs the receiver to make progress. */
ONWARD_API void onward_cancel(onward_request *request);

/* Gives up the handle. An incomplete operation goes on, and its continuation still runs.
 * ONWARD_ERR_STATE for a schedule that is running. */
ONWARD_API int onward_request_free(onward_request *request);

/* Runs `function` once, as a callback, when the request completes; if it has, before this call
 * returns or after the current callback. The request must still be waited for or freed.
 * ONWARD_ERR_STATE if it has a continuation already; ONWARD_ERR_ARGUMENT, _MEMORY. */
typedef void onward_continuation(const struct onward_result *result, void *argument);
ONWARD_API int onward_request_then(onward_request *request, onward_continuation *function,
                                   void *argument);

/* Makes a request that the program completes. `cancel` may be NULL; it runs as a callback, on
 * the first onward_cancel(). ONWARD_ERR_MEMORY. */
ONWARD_API int onward_request_create(onward_context *context,
                                     void (*cancel)(onward_request *request, void *argument),
                                     void *argument, onward_request **request);

/* Completes such a request, also after it was freed. ONWARD_ERR_STATE for any other request, or
 * a second time. */
ONWARD_API int onward_request_complete(onward_request *request, const struct onward_result *result);

#endif
