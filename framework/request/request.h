/* Requests, as the library's layers see them. Everything here needs the context locked. */
#ifndef OW_REQUEST_H
#define OW_REQUEST_H

#include "progress/context.h"
#include "util/pool.h"

#include <onward/request.h>

enum { OW_REPORT_LINES = 20 }; /* of each kind, in a hang report */

struct ow_request_kind {
    void (*cancel)(onward_request *request); /* called at most once, before completion */
    void (*recycle)(onward_request *request);
    /* Optional: sets this thread's error text for a request that failed. */
    void (*explain)(const onward_request *request);
    /* Optional: logs a pending request, for a hang report. */
    void (*describe)(const onward_request *request, const char *prefix);
    bool sends;       /* transports are told so, when it is waited for */
    bool must_finish; /* it may not be freed while it runs */
};

enum ow_request_flags {
    OW_DONE = 1,
    OW_FREED = 2,     /* nobody holds the handle */
    OW_CANCELLED = 4, /* asked to be */
    OW_CONTINUES = 8, /* its continuation has yet to run */
    OW_CONTINUED = 16,
    OW_UNSTARTED = 32,
    OW_TRACED = 64, /* a transfer whose end the tracers are to hear of */
};

/* The first member of each kind's own struct. */
struct onward_request {
    onward_context *context;
    const struct ow_request_kind *kind;
    unsigned flags;
    struct onward_result result;
    onward_continuation *continuation;
    void *argument;
    struct ow_task task;
};

typedef void ow_request_visitor(const onward_request *request, void *argument);

/* A context's requests. */
struct ow_requests {
    struct ow_attachment attachment;
    struct ow_pool user_requests, schedule_pool, steps;
    struct onward_list schedules;
    onward_request finished; /* shared by all operations that finish at once */
};

/* Makes them on first use. NULL sets errno. */
struct ow_requests *ow_requests_of(onward_context *context);

void ow_schedules_init(struct ow_requests *requests);
void ow_schedules_report(struct ow_attachment *attachment);
void ow_schedules_destroy(struct ow_requests *requests);

static inline void ow_request_init(onward_request *request, onward_context *context,
                                   const struct ow_request_kind *kind)
{
    request->context = context;
    request->kind = kind;
    request->flags = 0;
}

/* The caller has filled in the rest of the result. The request may be gone afterwards. */
static inline void ow_request_complete(onward_request *request, int status)
{
    request->result.status = status;
    request->flags |= OW_DONE;
    ow_note_completion(request->context);
    if (OW_LIKELY(!(request->flags & (OW_CONTINUES | OW_FREED))))
        return;
    if (request->flags & OW_CONTINUES)
        ow_defer(request->context, &request->task);
    else
        request->kind->recycle(request);
}

static inline void ow_request_release(onward_request *request)
{
    if (OW_LIKELY((request->flags & (OW_DONE | OW_CONTINUES)) == OW_DONE))
        request->kind->recycle(request);
    else
        request->flags |= OW_FREED;
}

void ow_request_cancel(onward_request *request);
void ow_request_continue(onward_request *request, onward_continuation *function, void *argument);

/* Returns the request's status, with this thread's error text set if that is an error. */
int ow_request_explain(const onward_request *request);

/* Visits the incomplete requests that a wait is for. False if it is no wait for requests. */
struct ow_goal;
bool ow_each_awaited(const struct ow_goal *goal, ow_request_visitor *visit, void *argument);

/* onward_finish(), with the context locked. */
int ow_request_finish(onward_request *request, struct onward_result *result);

#endif
