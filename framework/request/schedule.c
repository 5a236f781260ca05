/* A schedule is a queue of entries: sub-requests, and after those of each step, its function. Every
 * sub-request has a continuation that looks at the queue, so a pending schedule costs nothing. */
#include "request/request.h"

#include <onward/schedule.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    struct onward_list node;
    struct schedule *schedule;
    onward_request *request; /* NULL once it has completed, and for a function */
    onward_step_fn *function;
};

struct schedule {
    onward_request request;
    struct onward_list node; /* among the context's schedules */
    struct onward_list entries;
    struct ow_task advance;
    struct ow_requests *requests;
    const char *name;
    void *state;
    void (*release)(void *state);
    char *error_text;
    size_t strays;
};

static struct entry *entry_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct entry, node);
}

static void advance_soon(struct schedule *schedule)
{
    if (onward_list_empty(&schedule->advance.node) && !(schedule->request.flags & OW_UNSTARTED))
        ow_defer(schedule->request.context, &schedule->advance);
}

/* Keeps the first error. */
static void fail(struct schedule *schedule, struct onward_result result, const char *text)
{
    if (schedule->request.result.status != ONWARD_OK)
        return;
    schedule->request.result = result;
    schedule->error_text = strdup(text);
    ONWARD_LIST_EACH (node, &schedule->entries)
        if (entry_of(node)->request)
            ow_request_cancel(entry_of(node)->request);
}

static void release_state(struct schedule *schedule)
{
    if (schedule->release)
        schedule->release(schedule->state);
    schedule->release = NULL;
}

static void advance(struct ow_task *task)
{
    struct schedule *schedule = ONWARD_CONTAINER(task, struct schedule, advance);
    while (!onward_list_empty(&schedule->entries)) {
        struct entry *entry = entry_of(schedule->entries.next);
        if (entry->request)
            return;
        onward_step_fn *function = entry->function;
        onward_list_remove(&entry->node);
        ow_pool_put(&schedule->requests->steps, entry);
        if (function && schedule->request.result.status == ONWARD_OK) {
            int status = function(&schedule->request, schedule->state);
            if (status != ONWARD_OK)
                fail(schedule, (struct onward_result){.status = status}, onward_last_error());
        }
    }
    if (schedule->strays)
        return;
    onward_list_remove(&schedule->advance.node); /* a function may have queued it again */
    schedule->request.flags |= OW_CANCELLED;     /* too late, should release() try */
    release_state(schedule);
    ow_request_complete(&schedule->request, schedule->request.result.status);
}

static void on_sub_request(const struct onward_result *result, void *argument)
{
    struct entry *entry = argument;
    entry->request = NULL;
    if (result->status != ONWARD_OK)
        fail(entry->schedule, *result, onward_last_error());
    advance_soon(entry->schedule);
}

static void cancel_schedule(onward_request *request)
{
    struct schedule *schedule = (struct schedule *)request;
    /* The caller may be cleaning up after an error, so this thread's text stays. */
    fail(schedule, (struct onward_result){.status = ONWARD_ERR_CANCELLED}, "it was cancelled");
    request->flags &= ~(unsigned)OW_UNSTARTED;
    advance_soon(schedule);
}

static void recycle_schedule(onward_request *request)
{
    struct schedule *schedule = (struct schedule *)request;
    onward_list_remove(&schedule->node);
    free(schedule->error_text);
    ow_pool_put(&schedule->requests->schedule_pool, schedule);
}

static void explain_schedule(const onward_request *request)
{
    const struct schedule *schedule = (const struct schedule *)request;
    int status = request->result.status;
    onward_fail(status, "%s: %s", schedule->name,
                schedule->error_text ? schedule->error_text : onward_status_text(status));
}

static const struct ow_request_kind schedule_kind = {.cancel = cancel_schedule,
                                                     .recycle = recycle_schedule,
                                                     .explain = explain_schedule,
                                                     .must_finish = true};

int onward_schedule_create(onward_context *context, const char *name, void *state,
                           void (*release)(void *state), onward_request **schedule)
{
    ow_enter(context);
    struct ow_requests *requests = ow_requests_of(context);
    struct schedule *made = requests ? ow_pool_get(&requests->schedule_pool) : NULL;
    int status = made ? ONWARD_OK : onward_fail_errno("cannot make a schedule");
    if (made) {
        *made = (struct schedule){.advance.run = advance,
                                  .requests = requests,
                                  .name = name ? name : "schedule",
                                  .state = state,
                                  .release = release};
        ow_request_init(&made->request, context, &schedule_kind);
        made->request.flags = OW_UNSTARTED;
        onward_list_init(&made->entries);
        onward_list_init(&made->advance.node);
        onward_list_append(&requests->schedules, &made->node);
        *schedule = &made->request;
    } else if (release) {
        release(state);
    }
    ow_unlock(context);
    return status;
}

static bool is_pending(const onward_request *request)
{
    return request && (!(request->flags & OW_DONE) || request->result.status != ONWARD_OK);
}

static int check_step(const onward_request *schedule, size_t count, onward_request *const *requests)
{
    if (schedule->kind != &schedule_kind || schedule->flags & OW_DONE)
        return onward_fail(ONWARD_ERR_STATE,
                           "steps are appended to a schedule, before it completes");
    for (size_t i = 0; i < count; i++)
        if (requests[i] &&
            (requests[i]->flags & OW_CONTINUED || requests[i]->context != schedule->context))
            return onward_fail(ONWARD_ERR_STATE, "a sub-request must belong to its schedule's "
                                                 "context, and have no continuation");
    return ONWARD_OK;
}

static struct entry *append_entry(struct schedule *schedule)
{
    struct entry *entry = ow_pool_get(&schedule->requests->steps);
    if (!entry) {
        int status = onward_fail_errno("cannot add a step");
        fail(schedule, (struct onward_result){.status = status}, onward_last_error());
        return NULL;
    }
    *entry = (struct entry){.schedule = schedule};
    onward_list_append(&schedule->entries, &entry->node);
    return entry;
}

/* A sub-request that got no entry: the schedule has failed, but must still outlast it. */
static void on_stray(const struct onward_result *result, void *argument)
{
    struct schedule *schedule = argument;
    (void)result;
    schedule->strays--;
    advance_soon(schedule);
}

static int append_step(struct schedule *schedule, size_t count, onward_request *const *requests,
                       onward_step_fn *function)
{
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        onward_request *request = requests[i];
        if (is_pending(request)) {
            struct entry *entry = append_entry(schedule);
            if (entry) {
                entry->request = request;
                ow_request_continue(request, on_sub_request, entry);
            } else {
                whole = false;
                schedule->strays++;
                ow_request_continue(request, on_stray, schedule);
            }
            if (schedule->request.result.status != ONWARD_OK)
                ow_request_cancel(request);
        }
        if (request)
            ow_request_release(request);
    }
    struct entry *end = function ? append_entry(schedule) : NULL;
    if (end)
        end->function = function;
    return whole && (end || !function) ? ONWARD_OK : ONWARD_ERR_MEMORY;
}

int onward_schedule_append(onward_request *schedule, size_t count, onward_request *const *requests,
                           onward_step_fn *function)
{
    onward_context *context = schedule->context;
    ow_enter(context);
    int status = check_step(schedule, count, requests);
    if (status == ONWARD_OK)
        status = append_step((struct schedule *)schedule, count, requests, function);
    ow_leave(context);
    return status;
}

int onward_schedule_start(onward_request *schedule)
{
    onward_context *context = schedule->context;
    int status = ONWARD_OK;
    ow_enter(context);
    if (schedule->flags & OW_UNSTARTED) {
        schedule->flags &= ~(unsigned)OW_UNSTARTED;
        advance_soon((struct schedule *)schedule);
    } else {
        status = onward_fail(ONWARD_ERR_STATE, "only a schedule can be started, once");
    }
    ow_leave(context);
    return status;
}

void ow_schedules_init(struct ow_requests *requests)
{
    ow_pool_init(&requests->schedule_pool, sizeof(struct schedule));
    ow_pool_init(&requests->steps, sizeof(struct entry));
    onward_list_init(&requests->schedules);
}

void ow_schedules_report(struct ow_attachment *attachment)
{
    struct ow_requests *requests = ONWARD_CONTAINER(attachment, struct ow_requests, attachment);
    int lines = 0;
    ONWARD_LIST_EACH (node, &requests->schedules) {
        struct schedule *schedule = ONWARD_CONTAINER(node, struct schedule, node);
        if (schedule->request.flags & OW_DONE || ++lines > OW_REPORT_LINES)
            continue;
        onward_log("schedule \"%s\" %s", schedule->name,
                   schedule->request.flags & OW_UNSTARTED ? "was never started" : "is stuck at:");
        ONWARD_LIST_EACH (queued, &schedule->entries) {
            const onward_request *request = entry_of(queued)->request;
            if (lines++ > OW_REPORT_LINES)
                break;
            if (request && request->kind->describe)
                request->kind->describe(request, "  ");
            else if (request || entry_of(queued)->function)
                onward_log("  %s", request ? "a request of the program's" : "then its next step");
        }
    }
}

void ow_schedules_destroy(struct ow_requests *requests)
{
    ONWARD_LIST_EACH (node, &requests->schedules) {
        struct schedule *schedule = ONWARD_CONTAINER(node, struct schedule, node);
        release_state(schedule);
        free(schedule->error_text);
    }
    ow_pool_destroy(&requests->schedule_pool);
    ow_pool_destroy(&requests->steps);
}
