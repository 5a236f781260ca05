/* MPI continuations. Each operation gets an Onward continuation. When the last has run, the
 * program's callback is ready, and a function posted to the program runs it with no lock held.
 * Everything else here is under the context's lock. */
#include "mpi/core/info.h"
#include "mpi/message/request.h"

#include <limits.h>
#include <mpi-ext.h>
#include <onward/list.h>
#include <stdlib.h>

/* A continuation request. */
struct tracker {
    struct om_request request;
    bool poll_only, active, freed;
    int max_poll;
    int waits;            /* how many waits for it are in progress */
    bool running, posted; /* run_ready() is in progress; a call of it is on its way */
    bool asked;           /* it has been tested or waited for since its start */
    long pending;         /* continuations whose callback has not returned */
    onward_request *open; /* the inner request, while that is incomplete */
    int error;            /* the first, since it was last reported */
    struct onward_list ready, failed;
};

struct continuation {
    struct onward_list link;
    struct tracker *tracker;
    MPIX_Continue_cb_function *callback;
    void *data;
    int flags, count, incomplete;
    MPI_Request *places; /* the program's handles, or NULL if it has given them up */
    MPI_Status *statuses;
    MPI_Request requests[];
};

static struct continuation *pop(struct onward_list *list)
{
    return ONWARD_CONTAINER(onward_list_pop(list), struct continuation, link);
}

static bool may_run(const struct tracker *tracker)
{
    return tracker->freed || (tracker->active && (!tracker->poll_only || tracker->waits > 0));
}

/* Completes or frees the tracker, if it is time. */
static void settle(struct tracker *tracker)
{
    if (tracker->pending > 0)
        return;
    if (tracker->open && (tracker->asked || tracker->freed)) {
        onward_request *open = tracker->open;
        tracker->open = NULL;
        onward_request_complete(open, OM_EMPTY_RESULT);
    }
    if (!tracker->freed || tracker->running || tracker->posted)
        return;
    while (!onward_list_empty(&tracker->failed))
        free(pop(&tracker->failed));
    free(tracker);
}

/* Unlocked. Returns the code that the continuation failed with, or 0. */
static int invoke(struct continuation *continuation)
{
    int code = MPI_SUCCESS;
    for (int i = 0; i < continuation->count; i++) {
        MPI_Status *status = continuation->statuses ? &continuation->statuses[i] : NULL;
        om_request_attend(continuation->requests[i], OM_WAIT_ENDS);
        int own = om_conclude("MPIX_Continue", &continuation->requests[i], status);
        code = code ? code : own;
        if (status)
            status->MPI_ERROR = own;
        if (continuation->places)
            continuation->places[i] = continuation->requests[i];
    }
    return code && !(continuation->flags & MPIX_CONT_INVOKE_FAILED)
               ? code
               : continuation->callback(code, continuation->data);
}

/* Runs at most `most` callbacks, and lets go of the lock for each. Those of one tracker neither
 * nest nor overlap. */
static void run_ready(struct tracker *tracker, long most)
{
    if (tracker->running || onward_in_callback(om_context))
        return;
    tracker->running = true;
    for (; most > 0 && !onward_list_empty(&tracker->ready); most--) {
        struct continuation *continuation = pop(&tracker->ready);
        onward_context_unlock(om_context);
        int code = invoke(continuation);
        onward_context_lock(om_context);
        tracker->pending--;
        tracker->error = tracker->error ? tracker->error : code;
        if (code)
            onward_list_append(&tracker->failed, &continuation->link);
        else
            free(continuation);
    }
    tracker->running = false;
}

static void advance(struct tracker *tracker);

static void run_posted(void *argument)
{
    struct tracker *tracker = argument;
    onward_context_lock(om_context);
    tracker->posted = false;
    if (may_run(tracker))
        run_ready(tracker, LONG_MAX);
    advance(tracker);
    onward_context_unlock(om_context);
}

/* Follows every change. The tracker may be gone afterwards. */
static void advance(struct tracker *tracker)
{
    if (!onward_list_empty(&tracker->ready) && may_run(tracker) && !tracker->running &&
        !tracker->posted) {
        tracker->posted = true;
        if (onward_post_unlocked(om_context, run_posted, tracker))
            onward_abort(MPI_ERR_NO_MEM, "MPIX_Continue: %s", onward_last_error());
    }
    settle(tracker);
}

static int open_inner(struct tracker *tracker)
{
    onward_request *fresh;
    int error = onward_request_create(om_context, NULL, NULL, &fresh);
    if (!error) {
        onward_request_free(tracker->request.inner);
        tracker->request.inner = tracker->open = fresh;
    }
    return error;
}

static int tracker_start(struct om_request *request)
{
    struct tracker *tracker = (struct tracker *)request;
    onward_context_lock(om_context);
    int error = open_inner(tracker);
    tracker->active = !error;
    tracker->asked = false;
    advance(tracker);
    onward_context_unlock(om_context);
    return error;
}

/* Continuations may be added at any time, so whether the request is complete is decided only when
 * the program asks. */
static int tracker_attend(struct om_request *request, enum om_attention attention)
{
    struct tracker *tracker = (struct tracker *)request;
    onward_context_lock(om_context);
    int error = 0;
    tracker->waits += attention == OM_WAIT_BEGINS ? 1 : attention == OM_WAIT_ENDS ? -1 : 0;
    tracker->active = request->inner != NULL;
    if (tracker->active && (attention == OM_TEST_BEGINS || attention == OM_WAIT_BEGINS)) {
        tracker->asked = true;
        if (attention == OM_TEST_BEGINS)
            run_ready(tracker, tracker->max_poll > 0 ? tracker->max_poll : LONG_MAX);
        if (!tracker->open && tracker->pending > 0)
            error = open_inner(tracker);
        advance(tracker);
    }
    onward_context_unlock(om_context);
    return error;
}

static int tracker_query(struct om_request *request, int error, MPI_Status *status)
{
    struct tracker *tracker = (struct tracker *)request;
    (void)status;
    onward_context_lock(om_context);
    int code = tracker->error;
    tracker->error = 0;
    onward_context_unlock(om_context);
    return error || !code ? error
                          : OM_FAIL(code < 0 ? MPI_ERR_OTHER : code,
                                    "a continuation failed; MPIX_Continue_get_failed says which");
}

static int tracker_free(struct om_request *request)
{
    struct tracker *tracker = (struct tracker *)request;
    onward_context_lock(om_context);
    onward_request_free(request->inner);
    tracker->freed = true;
    advance(tracker);
    onward_context_unlock(om_context);
    return 0;
}

static const struct om_request_kind tracker_kind = {
    .start = tracker_start, .query = tracker_query, .free = tracker_free, .attend = tracker_attend};

int PMPIX_Continue_init(int flags, int max_poll, MPI_Info info, MPI_Request *cont_req)
{
    int error = om_check_running();
    if (!error && flags & ~MPIX_CONT_POLL_ONLY)
        error = OM_FAIL(MPI_ERR_ARG, "the flags are %#x; give 0 or MPIX_CONT_POLL_ONLY", flags);
    if (error || (error = om_info_check(info)) || (error = OM_CHECK_POINTER(cont_req)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    struct tracker *tracker = malloc(sizeof *tracker);
    if (!tracker)
        return om_raise(MPI_COMM_NULL, __func__, om_no_memory());
    *tracker = (struct tracker){
        {.kind = &tracker_kind, .comm = MPI_COMM_NULL}, .poll_only = flags, .max_poll = max_poll};
    onward_list_init(&tracker->ready);
    onward_list_init(&tracker->failed);
    *cont_req = om_request_handle(&tracker->request);
    return MPI_SUCCESS;
}

static int tracker_get(MPI_Request handle, struct tracker **tracker)
{
    int error = om_check_running();
    *tracker = error ? NULL : (struct tracker *)om_request_peek(handle);
    if (!error && (!*tracker || (*tracker)->request.kind != &tracker_kind))
        return OM_FAIL(MPI_ERR_REQUEST, "`cont_req` is not from MPIX_Continue_init");
    return error;
}

static bool count_down(struct continuation *continuation)
{
    if (--continuation->incomplete > 0)
        return false;
    onward_list_append(&continuation->tracker->ready, &continuation->link);
    return true;
}

static void operation_ended(const struct onward_result *result, void *argument)
{
    struct continuation *continuation = argument;
    (void)result; /* the wait in invoke() takes it */
    if (count_down(continuation))
        advance(continuation->tracker);
}

/* Once one operation has its continuation, there is no way back. */
static void follow(struct continuation *continuation, MPI_Request request)
{
    om_request_attend(request, OM_WAIT_BEGINS);
    onward_request *inner = om_request_inner(request);
    if (onward_request_peek(inner, NULL))
        return;
    onward_context_lock(om_context);
    continuation->incomplete++;
    if (onward_request_then(inner, operation_ended, continuation))
        onward_abort(MPI_ERR_REQUEST, "MPIX_Continue: %s", onward_last_error());
    onward_context_unlock(om_context);
}

static int attach(int count, MPI_Request *requests, MPIX_Continue_cb_function *cb, void *data,
                  int flags, MPI_Status *statuses, MPI_Request cont_req)
{
    struct tracker *tracker;
    int error = tracker_get(cont_req, &tracker);
    if (error || (error = om_check_requests(count, requests)) || (error = OM_CHECK_POINTER(cb)))
        return error;
    if (flags & ~(MPIX_CONT_REQUESTS_FREE | MPIX_CONT_DEFER_COMPLETE | MPIX_CONT_INVOKE_FAILED))
        return OM_FAIL(MPI_ERR_ARG, "the flags are %#x, and some are not for this call", flags);
    struct continuation *continuation =
        malloc(sizeof *continuation + (size_t)count * sizeof(MPI_Request));
    if (!continuation)
        return om_no_memory();
    bool given_up = flags & MPIX_CONT_REQUESTS_FREE;
    *continuation = (struct continuation){.tracker = tracker,
                                          .callback = cb,
                                          .data = data,
                                          .flags = flags,
                                          .count = count,
                                          .incomplete = 1, /* this call */
                                          .places = given_up ? NULL : requests,
                                          .statuses = statuses};
    for (int i = 0; i < count; i++) {
        continuation->requests[i] = requests[i];
        follow(continuation, requests[i]);
        const struct om_request *own = om_request_peek(requests[i]);
        if (given_up && !(own && own->kind->start))
            requests[i] = MPI_REQUEST_NULL;
    }
    onward_context_lock(om_context);
    tracker->pending++;
    if (count_down(continuation) && tracker->active && !tracker->poll_only &&
        !(flags & MPIX_CONT_DEFER_COMPLETE))
        run_ready(tracker, LONG_MAX);
    advance(tracker);
    onward_context_unlock(om_context);
    return 0;
}

int PMPIX_Continue(MPI_Request *request, MPIX_Continue_cb_function *cb, void *cb_data, int flags,
                   MPI_Status *status, MPI_Request cont_req)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    attach(1, request, cb, cb_data, flags, status, cont_req));
}

int PMPIX_Continueall(int count, MPI_Request array_of_requests[], MPIX_Continue_cb_function *cb,
                      void *cb_data, int flags, MPI_Status *array_of_statuses, MPI_Request cont_req)
{
    return om_raise(
        MPI_COMM_NULL, __func__,
        attach(count, array_of_requests, cb, cb_data, flags, array_of_statuses, cont_req));
}

int PMPIX_Continue_get_failed(MPI_Request cont_req, int *count, void **cb_data)
{
    struct tracker *tracker;
    int taken = 0, error = tracker_get(cont_req, &tracker);
    if (error || (error = OM_CHECK_POINTER(count)) ||
        (*count > 0 && (error = OM_CHECK_POINTER(cb_data))))
        return om_raise(MPI_COMM_NULL, __func__, error);
    onward_context_lock(om_context);
    while (taken < *count && !onward_list_empty(&tracker->failed)) {
        struct continuation *continuation = pop(&tracker->failed);
        cb_data[taken++] = continuation->data;
        free(continuation);
    }
    onward_context_unlock(om_context);
    *count = taken;
    return MPI_SUCCESS;
}
