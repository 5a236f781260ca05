/* A request's life apart from waiting, and the requests that programs complete themselves. */
#include "request/request.h"

#include <stdlib.h>

struct user_request {
    onward_request request;
    void (*cancel)(onward_request *request, void *argument);
    void *argument;
};

static struct ow_requests *requests_in(struct ow_attachment *attachment)
{
    return ONWARD_CONTAINER(attachment, struct ow_requests, attachment);
}

static void keep(onward_request *request)
{
    (void)request;
}

static const struct ow_request_kind finished_kind = {.recycle = keep};

static void destroy_requests(struct ow_attachment *attachment)
{
    struct ow_requests *requests = requests_in(attachment);
    ow_pool_destroy(&requests->user_requests);
    ow_schedules_destroy(requests);
    free(requests);
}

struct ow_requests *ow_requests_of(onward_context *context)
{
    if (OW_LIKELY(ow_attachment_of(context, OW_ATTACH_REQUESTS)))
        return requests_in(ow_attachment_of(context, OW_ATTACH_REQUESTS));
    struct ow_requests *requests = ow_alloc_lines(sizeof *requests);
    if (!requests)
        return NULL;
    requests->attachment =
        (struct ow_attachment){.report = ow_schedules_report, .destroy = destroy_requests};
    ow_pool_init(&requests->user_requests, sizeof(struct user_request));
    ow_schedules_init(requests);
    ow_request_init(&requests->finished, context, &finished_kind);
    requests->finished.flags = OW_DONE;
    ow_attach(context, OW_ATTACH_REQUESTS, &requests->attachment);
    return requests;
}

int ow_request_explain(const onward_request *request)
{
    int status = request->result.status;
    if (status == ONWARD_OK)
        return status;
    if (request->kind->explain)
        request->kind->explain(request);
    else
        onward_fail(status, "the request ended with status %d: %s", status,
                    onward_status_text(status));
    return status;
}

bool onward_request_peek(const onward_request *request, struct onward_result *result)
{
    if (!request) {
        if (result)
            *result = (struct onward_result){0};
        return true;
    }
    ow_enter(request->context);
    bool done = request->flags & OW_DONE;
    if (done && result) {
        *result = request->result;
        ow_request_explain(request);
    }
    ow_unlock_unchanged(request->context);
    return done;
}

void ow_request_cancel(onward_request *request)
{
    if (request->flags & (OW_DONE | OW_CANCELLED))
        return;
    request->flags |= OW_CANCELLED;
    request->kind->cancel(request);
}

void onward_cancel(onward_request *request)
{
    if (!request)
        return;
    onward_context *context = request->context;
    ow_enter(context);
    ow_request_cancel(request);
    ow_leave(context);
}

int onward_request_free(onward_request *request)
{
    if (!request)
        return ONWARD_OK;
    onward_context *context = request->context;
    int status = ONWARD_OK;
    ow_enter(context);
    if (request->kind->must_finish && !(request->flags & (OW_DONE | OW_UNSTARTED))) {
        status =
            onward_fail(ONWARD_ERR_STATE, "a running schedule cannot be freed, as its buffers "
                                          "are in use: wait for it, after a cancel if you like");
    } else {
        if (request->flags & OW_UNSTARTED)
            ow_request_cancel(request);
        ow_request_release(request);
    }
    ow_leave(context);
    return status;
}

static void run_continuation(struct ow_task *task)
{
    onward_request *request = ONWARD_CONTAINER(task, onward_request, task);
    ow_request_explain(request);
    request->continuation(&request->result, request->argument);
    request->flags &= ~(unsigned)OW_CONTINUES;
    if (request->flags & OW_FREED)
        request->kind->recycle(request);
}

void ow_request_continue(onward_request *request, onward_continuation *function, void *argument)
{
    request->continuation = function;
    request->argument = argument;
    request->task.run = run_continuation;
    request->flags |= OW_CONTINUES | OW_CONTINUED;
    if (request->flags & OW_DONE)
        ow_defer(request->context, &request->task);
}

static void cancel_user_request(onward_request *request)
{
    struct user_request *user = (struct user_request *)request;
    onward_context *context = request->context;
    if (user->cancel) {
        bool nested = ow_dispatch_begin(context);
        OW_CALL_OUT(user->cancel(request, user->argument));
        ow_dispatch_end(context, nested);
    }
}

static void recycle_user_request(onward_request *request)
{
    ow_pool_put(&ow_requests_of(request->context)->user_requests, request);
}

static const struct ow_request_kind user_kind = {.cancel = cancel_user_request,
                                                 .recycle = recycle_user_request};

int onward_request_create(onward_context *context,
                          void (*cancel)(onward_request *request, void *argument), void *argument,
                          onward_request **request)
{
    ow_enter(context);
    struct ow_requests *requests = ow_requests_of(context);
    struct user_request *user = requests ? ow_pool_get(&requests->user_requests) : NULL;
    int status = user ? ONWARD_OK : onward_fail_errno("cannot make a request");
    if (user) {
        *user = (struct user_request){.cancel = cancel, .argument = argument};
        ow_request_init(&user->request, context, &user_kind);
        *request = &user->request;
    }
    ow_unlock(context);
    return status;
}

int onward_request_complete(onward_request *request, const struct onward_result *result)
{
    onward_context *context = request->context;
    int status = ONWARD_OK;
    ow_enter(context);
    if (request->kind != &user_kind || request->flags & OW_DONE) {
        status = onward_fail(ONWARD_ERR_STATE,
                             "only a request from onward_request_create() can be completed, once");
    } else {
        if (result)
            request->result = *result;
        ow_note_event(context);
        ow_request_complete(request, request->result.status);
    }
    ow_leave(context);
    return status;
}

int onward_request_then(onward_request *request, onward_continuation *function, void *argument)
{
    if (!request || !function)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a continuation needs a request and a function");
    onward_context *context = request->context;
    int status = ONWARD_OK;
    ow_enter(context);
    /* The shared handle can carry nothing, so a stand-in does. */
    if (request->kind == &finished_kind &&
        (status = onward_request_create(context, NULL, NULL, &request)) == ONWARD_OK)
        request->flags = OW_DONE | OW_FREED;
    if (request->flags & OW_CONTINUED)
        status = onward_fail(ONWARD_ERR_STATE, "the request already has a continuation");
    if (status == ONWARD_OK)
        ow_request_continue(request, function, argument);
    ow_leave(context);
    return status;
}
