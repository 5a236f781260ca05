/* What a pass does only now and then, and the calls that run passes without sleeping. */
#include "progress/pass.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { ERRORS_KEPT = 64, QUICK_PASSES_PER_LOOK = 64 };

struct kept_error {
    struct onward_list node;
    int status;
    char text[];
};

void ow_raise(onward_context *context, int status)
{
    const char *text = onward_last_error();
    int kept = 0;
    ONWARD_LIST_EACH (node, &context->errors) {
        struct kept_error *error = ONWARD_CONTAINER(node, struct kept_error, node);
        if (error->status == status && strcmp(error->text, text) == 0)
            return; /* a callback that fails on every pass */
        kept++;
    }
    size_t size = strlen(text) + 1;
    struct kept_error *error = kept < ERRORS_KEPT ? malloc(sizeof *error + size) : NULL;
    if (!error) {
        onward_log("a callback failed: %s: %s", onward_status_text(status), text);
        return;
    }
    error->status = status;
    memcpy(error->text, text, size);
    onward_list_append(&context->errors, &error->node);
    context->for_program++;
}

int ow_take_error(onward_context *context)
{
    struct kept_error *error =
        ONWARD_CONTAINER(onward_list_pop(&context->errors), struct kept_error, node);
    context->for_program--;
    int status = onward_fail(error->status, "%s", error->text);
    free(error);
    return status;
}

int ow_pass_rest(onward_context *context, int events)
{
    bool run_loop = context->loop_always;
    if (context->countdown == 0) {
        context->countdown = context->low_period;
        events += ow_run_tier(context, &context->tiers[ONWARD_TIER_LOW]);
        run_loop = run_loop || ow_loop_ticked(&context->loop);
        /* With only the clock to look at, passes that outrun it need not look so often. */
        if (context->loop.clock_stood && onward_list_empty(&context->tiers[ONWARD_TIER_LOW]))
            context->countdown = OW_MAX(context->countdown, QUICK_PASSES_PER_LOOK);
    }
    if (atomic_load_explicit(&context->posted, memory_order_relaxed))
        events += ow_run_posted(context);
    /* After a sleep, what the tiers found is handed over before any system call is made. */
    if (run_loop || (context->loop_due && !events)) {
        context->loop_due = false;
        events += ow_loop_run(context);
    }
    return events;
}

int ow_pass_in_passing(onward_context *context)
{
    return context->helpers_only || ow_in_callback(context) ? 0 : ow_pass(context, true);
}

int ow_poll_rest(onward_context *context, int events)
{
    /* A pass is no wait, so a lock that the program holds stays held. */
    events += ow_run_program_tasks(context, context->lock->depth > 1);
    return ow_error_is_pending(context) ? ow_take_error(context) : events;
}

struct event_count {
    const onward_context *context;
    uint64_t before;
};

static bool count_has_grown(void *argument)
{
    const struct event_count *count = argument;
    return count->context->events != count->before;
}

static OW_NOINLINE int wait_for_events(onward_context *context)
{
    struct event_count count = {context, context->events};
    int status = ow_wait(context, count_has_grown, &count, ONWARD_FOREVER);
    return status == ONWARD_OK ? (int)(context->events - count.before) : status;
}

int onward_progress(onward_context *context)
{
    if (ow_is_unshared(context) && ow_skip_pass(context))
        return 0;
    if (context->locking && !ow_lock_try(context->lock)) {
        /* The holder may be a thread that was interrupted on this very CPU. */
        sched_yield();
        return 0;
    }
    int events = ow_poll(context, false);
    if (OW_UNLIKELY(context->loop_always) && !events && ow_loop_blocks(&context->loop) &&
        !ow_in_callback(context))
        events = wait_for_events(context);
    ow_unlock(context);
    return events;
}

int onward_spin(onward_context *context, const bool *flag, unsigned long passes)
{
    for (;; passes--) {
        ow_enter(context);
        bool set = *flag;
        int events = set || !passes ? 0 : ow_poll(context, false);
        ow_unlock(context);
        if (set || !passes)
            return set ? ONWARD_OK : ONWARD_AGAIN;
        if (events < 0)
            return events;
    }
}
