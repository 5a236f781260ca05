/* Requests. Most MPI_Requests are an onward_request, cast: the front keeps nothing for them. Those
 * that need more are a struct om_request, and have their lowest bit set. */
#ifndef OM_REQUEST_H
#define OM_REQUEST_H

#include "mpi/core/error.h"

#include <string.h>

static inline MPI_Request om_request_plain(onward_request *request)
{
    return (MPI_Request)request;
}

/* Makes a plain request that is complete already. */
int om_request_done(const struct onward_result *result, onward_request **request);

/* An error inside a callback. A blocking call asks before it starts anything. */
int om_check_may_block(void);

/* Waits for a request that the program never saw, and returns its error. The request is gone
 * afterwards, whatever happened. */
int om_request_wait(onward_request *request, MPI_Status *status);

/* MPI_Wait for a request that is known to be complete, raising its error in the name of `call`. */
int om_conclude(const char *call, MPI_Request *request, MPI_Status *status);

/* An error unless MPI is running and these are `count` requests, null or not. */
int om_check_requests(int count, const MPI_Request *requests);

struct om_request {
    const struct om_request_kind *kind;
    onward_request *inner; /* NULL while a persistent request is inactive */
    MPI_Comm comm;
    MPI_File file; /* if not NULL, its handler gets the errors */
};

enum om_attention { OM_TEST_BEGINS, OM_TEST_ENDS, OM_WAIT_BEGINS, OM_WAIT_ENDS };

struct om_request_kind {
    /* Only for persistent requests: sets `inner`. */
    int (*start)(struct om_request *request);
    /* Optional: `inner` is complete, with this error and status. Returns the error to report. */
    int (*query)(struct om_request *request, int error, MPI_Status *status);
    /* Optional, in place of onward_cancel(). */
    int (*cancel)(struct om_request *request);
    /* The handle is gone. If the program freed it early, `inner` is still there. */
    int (*free)(struct om_request *request);
    /* Optional, and only for persistent requests: brackets each test and wait, and may replace
     * `inner` at the beginning. */
    int (*attend)(struct om_request *request, enum om_attention attention);
};

static inline MPI_Request om_request_handle(struct om_request *request)
{
    return (MPI_Request)((uintptr_t)request | 1);
}

static inline bool om_request_is_plain(MPI_Request handle)
{
    return om_is_object(handle) && !((uintptr_t)handle & 1);
}

/* NULL unless the handle is one of the front's own. */
static inline struct om_request *om_request_peek(MPI_Request handle)
{
    return om_is_object(handle) && ((uintptr_t)handle & 1)
               ? (struct om_request *)((uintptr_t)handle - 1)
               : NULL;
}

/* NULL for a request that is null or inactive. */
static inline onward_request *om_request_inner(MPI_Request handle)
{
    if (OM_LIKELY(om_request_is_plain(handle)))
        return (onward_request *)handle;
    const struct om_request *own = om_request_peek(handle);
    return own ? own->inner : NULL;
}

static inline bool om_request_is_attended(MPI_Request handle)
{
    const struct om_request *own = om_request_peek(handle);
    return own && own->kind->attend;
}

static inline int om_request_attend(MPI_Request handle, enum om_attention attention)
{
    struct om_request *own = om_request_peek(handle);
    return own && own->kind->attend ? own->kind->attend(own, attention) : 0;
}

#define OM_EMPTY_RESULT \
    (&(const struct onward_result){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG})

/* Leaves MPI_ERROR alone, as the standard asks. `status` may be MPI_STATUS_IGNORE. */
static inline void om_status_set(MPI_Status *status, const struct onward_result *result)
{
    if (!status)
        return;
    status->MPI_SOURCE = result->source;
    status->MPI_TAG = result->tag;
    om_status_set_length(status, result->length);
    status->MPI_internal[OM_STATUS_CANCELLED] = result->status == ONWARD_ERR_CANCELLED;
}

#endif
