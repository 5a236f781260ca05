/* Testing and waiting for requests. */
#include "progress/wait.h"
#include "request/request.h"

#include <stdio.h>

/* A wait for some of many requests polls on: at most one pass for each BUSY_SHARE of them, and one
 * idle pass in a row for each IDLE_SHARE. */
enum { BUSY_SHARE = 4, IDLE_SHARE = 64 };

struct set {
    size_t count;
    onward_request **requests;
    size_t at; /* all: the first that is incomplete; any: the first that is complete */
    onward_context *context;
    uint64_t completions; /* the context's count at the last look that found none complete */
    bool sending;         /* all: the one at `at` is a send; any: all are */
};

static bool is_done(void *request)
{
    return ((onward_request *)request)->flags & OW_DONE;
}

OW_INLINE int wait_for_one(onward_request *request)
{
    return ow_wait_for(request->context, (struct ow_goal){is_done, request, &request->kind->sends},
                       ONWARD_FOREVER);
}

static int nothing(struct onward_result *result)
{
    if (result)
        *result = (struct onward_result){0};
    return ONWARD_OK;
}

/* Hands over a complete request. Only the first error of a call sets the error text. */
OW_INLINE int collect(onward_request **handle, struct onward_result *result, int earlier)
{
    onward_request *request = *handle;
    int status = earlier;
    if (OW_UNLIKELY(request->result.status != ONWARD_OK) && earlier == ONWARD_OK)
        status = ow_request_explain(request);
    if (result)
        *result = request->result;
    *handle = NULL;
    ow_request_release(request);
    return status;
}

static OW_NOINLINE int test(onward_request **request, struct onward_result *result)
{
    onward_context *context = (*request)->context;
    ow_enter(context);
    int status = is_done(*request) ? 0 : ow_poll(context, (*request)->kind->sends);
    if (OW_LIKELY(status >= 0))
        status = is_done(*request) ? collect(request, result, ONWARD_OK) : ONWARD_AGAIN;
    ow_unlock(context);
    return status;
}

int onward_test(onward_request **request, struct onward_result *result)
{
    if (OW_UNLIKELY(!*request))
        return nothing(result);
    onward_context *context = (*request)->context;
    if (ow_is_unshared(context) && OW_LIKELY(!is_done(*request)) &&
        OW_LIKELY(ow_skip_pass(context)))
        return ONWARD_AGAIN;
    return test(request, result);
}

int onward_wait(onward_request **request, struct onward_result *result)
{
    if (OW_UNLIKELY(!*request))
        return nothing(result);
    onward_context *context = (*request)->context;
    ow_enter(context);
    int status = wait_for_one(*request);
    if (OW_LIKELY(status == ONWARD_OK))
        status = collect(request, result, ONWARD_OK);
    ow_unlock(context);
    return status;
}

/* The caller's buffer must be free when a blocking call returns, whatever it returns. */
static int abandon(onward_request *request, int error, struct onward_result *result)
{
    char text[OW_ERROR_MAX];
    snprintf(text, sizeof text, "%s", onward_last_error());
    ow_request_cancel(request);
    ow_wait_regardless(request->context, is_done, request);
    ow_fail_plainly(error, text);
    if (!is_done(request)) { /* in a callback */
        ow_request_release(request);
        return error;
    }
    if (request->result.status == ONWARD_ERR_CANCELLED)
        return collect(&request, NULL, error);
    ow_raise(request->context, error);
    return collect(&request, result, ONWARD_OK);
}

int ow_request_finish(onward_request *request, struct onward_result *result)
{
    int status = is_done(request) ? ONWARD_OK : wait_for_one(request);
    if (OW_UNLIKELY(status != ONWARD_OK))
        return abandon(request, status, result);
    return collect(&request, result, ONWARD_OK);
}

int onward_finish(onward_request *request, struct onward_result *result)
{
    if (OW_UNLIKELY(!request))
        return nothing(result);
    onward_context *context = request->context;
    ow_enter(context);
    int status = ow_request_finish(request, result);
    ow_leave(context);
    return status;
}

static bool all_done(void *argument)
{
    struct set *set = argument;
    size_t at = set->at;
#pragma GCC unroll 4
    for (; at < set->count; at++)
        if (set->requests[at] && !is_done(set->requests[at]))
            break;
    set->at = at;
    set->sending = at < set->count && set->requests[at]->kind->sends;
    return at == set->count;
}

static bool any_done(void *argument)
{
    struct set *set = argument;
    if (set->completions == ow_completions(set->context))
        return false;
    bool sending = true;
    for (set->at = 0; set->at < set->count; set->at++) {
        onward_request *request = set->requests[set->at];
        if (request && is_done(request))
            return true;
        sending = sending && (!request || request->kind->sends);
    }
    set->completions = ow_completions(set->context);
    set->sending = sending;
    return false;
}

bool ow_each_awaited(const struct ow_goal *goal, ow_request_visitor *visit, void *argument)
{
    const struct set one = {1, &(onward_request *){goal->argument}};
    const struct set *set = goal->done == is_done ? &one : goal->argument;
    if (goal->done != is_done && goal->done != all_done && goal->done != any_done)
        return false;
    for (size_t i = 0; i < set->count; i++)
        if (set->requests[i] && !is_done(set->requests[i]))
            visit(set->requests[i], argument);
    return true;
}

/* Waits, and returns with set->context locked; that is NULL if there is no request. */
static int wait_for_set(struct set *set, bool (*done)(void *), int64_t timeout)
{
    onward_request **next = set->requests, **end = next + set->count;
    while (next < end && !*next)
        next++;
    if (next == end)
        return ONWARD_OK;
    onward_context *context = (*next)->context;
#pragma GCC unroll 4
    while (++next < end)
        if (*next && OW_UNLIKELY((*next)->context != context))
            return onward_fail(ONWARD_ERR_ARGUMENT, "a wait drives one context, and these requests "
                                                    "belong to several: wait for them separately");
    ow_enter(context);
    set->context = context;
    set->completions = ow_completions(context) - 1;
    int status = ow_wait_or_test(context, (struct ow_goal){done, set, &set->sending}, timeout);
    return status == ONWARD_ERR_TIMEOUT ? ow_timed_out() : status;
}

int onward_wait_all(size_t count, onward_request **requests, int64_t timeout,
                    struct onward_result *results)
{
    struct set set = {.count = count, .requests = requests};
    int status = wait_for_set(&set, all_done, timeout);
    struct onward_result unwanted, *result = results ? results : &unwanted;
    onward_request **end = requests + (status == ONWARD_OK ? count : 0);
    for (; requests < end; requests++, result += results != NULL) {
        if (OW_LIKELY(*requests))
            status = collect(requests, result, status);
        else
            nothing(result);
    }
    if (set.context)
        ow_unlock(set.context);
    return status;
}

int onward_wait_any(size_t count, onward_request **requests, int64_t timeout, size_t *index,
                    struct onward_result *result)
{
    struct set set = {.count = count, .requests = requests, .at = count};
    int status = wait_for_set(&set, any_done, timeout);
    if (status == ONWARD_OK) {
        *index = set.at;
        status = set.context ? collect(&requests[set.at], result, ONWARD_OK) : nothing(result);
    }
    if (set.context)
        ow_unlock(set.context);
    return status;
}

/* Each call reads the whole array. If each reported only what a pass or two bring, draining the
 * array would take quadratic time. */
static void poll_on(const struct set *set)
{
    onward_context *context = set->context;
    size_t passes = set->count / BUSY_SHARE, patience = set->count / IDLE_SHARE;
    for (size_t idle = 0; passes > 0 && idle < patience && ow_may_pass(context); passes--) {
        uint64_t before = ow_completions(context);
        ow_pass(context, set->sending);
        idle = ow_completions(context) == before ? idle + 1 : 0;
    }
}

int onward_wait_some(size_t count, onward_request **requests, int64_t timeout, size_t *completed,
                     size_t *indices, struct onward_result *results)
{
    struct set set = {.count = count, .requests = requests, .at = count};
    int status = wait_for_set(&set, any_done, timeout);
    if (status == ONWARD_OK && set.context)
        poll_on(&set);
    if (status == ONWARD_OK) {
        size_t found = 0;
        for (size_t i = 0; i < count; i++) {
            if (!requests[i] || !is_done(requests[i]))
                continue;
            status = collect(&requests[i], results ? &results[found] : NULL, status);
            indices[found++] = i;
        }
        *completed = found;
    }
    if (set.context)
        ow_unlock(set.context);
    return status;
}
