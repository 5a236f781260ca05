/* Testing and waiting for requests. */
#include "progress/pass.h"
#include "request/request.h"

#include <stdio.h>

struct set {
    size_t count;
    onward_request **requests;
    size_t at; /* all: the first that is incomplete; any: the first that is complete */
};

static bool is_done(void *request)
{
    return ((onward_request *)request)->flags & OW_DONE;
}

/* ow_wait(), with the brief part and its look at the request inlined. */
OW_INLINE int wait_for_one(onward_request *request)
{
    onward_context *context = request->context;
    if (OW_LIKELY(onward_list_empty(&context->errors) && !ow_in_callback(context)))
        return is_done(request) || ow_wait_briefly(context, is_done, request)
                   ? ONWARD_OK
                   : ow_wait_at_length(context, is_done, request, ONWARD_FOREVER);
    return ow_wait(context, is_done, request, ONWARD_FOREVER);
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
    int status = is_done(*request) ? 0 : ow_poll(context);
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
    if (OW_LIKELY(!context->locking) && OW_LIKELY(!is_done(*request)) &&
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

static bool all_done(void *argument)
{
    struct set *set = argument;
    size_t at = set->at;
#pragma GCC unroll 4
    for (; at < set->count; at++)
        if (set->requests[at] && !is_done(set->requests[at]))
            break;
    set->at = at;
    return at == set->count;
}

static bool any_done(void *argument)
{
    struct set *set = argument;
    for (set->at = 0; set->at < set->count; set->at++)
        if (set->requests[set->at] && is_done(set->requests[set->at]))
            return true;
    return false;
}

/* Waits, and returns with *context locked; that is NULL if there is no request. */
static int wait_for_set(struct set *set, bool (*done)(void *), int64_t timeout,
                        onward_context **context)
{
    onward_request **next = set->requests, **end = next + set->count;
    *context = NULL;
    while (next < end && !*next)
        next++;
    if (next == end)
        return ONWARD_OK;
    onward_context *common = (*next)->context;
#pragma GCC unroll 4
    while (++next < end)
        if (*next && OW_UNLIKELY((*next)->context != common))
            return onward_fail(ONWARD_ERR_ARGUMENT, "a wait drives one context, and these requests "
                                                    "belong to several: wait for them separately");
    ow_enter(*context = common);
    int status = ow_wait(common, done, set, timeout);
    return status == ONWARD_ERR_TIMEOUT ? ow_timed_out() : status;
}

int onward_wait_all(size_t count, onward_request **requests, int64_t timeout,
                    struct onward_result *results)
{
    onward_context *context;
    struct set set = {.count = count, .requests = requests};
    int status = wait_for_set(&set, all_done, timeout, &context);
    struct onward_result unwanted, *result = results ? results : &unwanted;
    onward_request **end = requests + (status == ONWARD_OK ? count : 0);
    for (; requests < end; requests++, result += results != NULL) {
        if (OW_LIKELY(*requests))
            status = collect(requests, result, status);
        else
            nothing(result);
    }
    if (context)
        ow_unlock(context);
    return status;
}

int onward_wait_any(size_t count, onward_request **requests, int64_t timeout, size_t *index,
                    struct onward_result *result)
{
    onward_context *context;
    struct set set = {.count = count, .requests = requests, .at = count};
    int status = wait_for_set(&set, any_done, timeout, &context);
    if (status == ONWARD_OK) {
        *index = set.at;
        status = context ? collect(&requests[set.at], result, ONWARD_OK) : nothing(result);
    }
    if (context)
        ow_unlock(context);
    return status;
}

int onward_wait_some(size_t count, onward_request **requests, int64_t timeout, size_t *completed,
                     size_t *indices, struct onward_result *results)
{
    onward_context *context;
    struct set set = {.count = count, .requests = requests, .at = count};
    int status = wait_for_set(&set, any_done, timeout, &context);
    if (status == ONWARD_OK) {
        size_t found = 0;
        for (size_t i = set.at; i < count; i++) {
            if (!requests[i] || !is_done(requests[i]))
                continue;
            status = collect(&requests[i], results ? &results[found] : NULL, status);
            indices[found++] = i;
        }
        *completed = found;
    }
    if (context)
        ow_unlock(context);
    return status;
}
