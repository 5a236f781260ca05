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

struct ow_post {
    struct ow_post *next;
    void (*function)(void *argument);
    void *argument;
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
    context->stirred = true;
}

int ow_take_error(onward_context *context)
{
    struct kept_error *error =
        ONWARD_CONTAINER(onward_list_pop(&context->errors), struct kept_error, node);
    int status = onward_fail(error->status, "%s", error->text);
    free(error);
    return status;
}

void ow_run_tasks(onward_context *context)
{
    if (ow_dispatch_begin(context))
        return;
    while (!onward_list_empty(&context->tasks)) {
        struct ow_task *task =
            ONWARD_CONTAINER(onward_list_pop(&context->tasks), struct ow_task, node);
        task->run(task);
    }
    ow_dispatch_end(context, false);
}

int ow_run_posted(onward_context *context)
{
    /* Acquire pairs with the push in onward_post(). The stack holds the newest first. */
    struct ow_post *stack = atomic_exchange_explicit(&context->posted, NULL, memory_order_acquire);
    struct ow_post *queue = NULL;
    while (stack) {
        struct ow_post *post = stack;
        stack = post->next;
        post->next = queue;
        queue = post;
    }
    int count = 0;
    for (; queue; count++) {
        struct ow_post post = *queue;
        free(queue);
        post.function(post.argument);
        queue = post.next;
    }
    return count;
}

int ow_post_later(onward_context *context, void (*function)(void *argument), void *argument)
{
    struct ow_post *post = malloc(sizeof *post), *first = NULL;
    if (!post)
        return onward_fail_errno("cannot post a function");
    *post = (struct ow_post){.function = function, .argument = argument};
    while (!atomic_compare_exchange_weak(&context->posted, &first, post))
        post->next = first;
    if (!first) {
        ow_loop_wake(&context->loop);
        if (context->helped)
            context->strategy.summon(context->plan.state);
    }
    return ONWARD_OK;
}

int onward_post(onward_context *context, void (*function)(void *argument), void *argument)
{
    if (ow_progress_params.post && (context->threads != ONWARD_THREAD_SINGLE || context->helped))
        return ow_post_later(context, function, argument);
    ow_enter(context);
    bool nested = ow_dispatch_begin(context);
    if (!nested)
        ow_run_posted(context); /* left from before a pause */
    function(argument);
    ow_dispatch_end(context, nested);
    ow_leave(context);
    return ONWARD_OK;
}

int ow_pass_rest(onward_context *context, int events)
{
    bool run_loop = context->loop_users > 0;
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
        events += ow_loop_run(context, !events && onward_list_empty(&context->errors));
    }
    return events;
}

int onward_progress(onward_context *context)
{
    if (ow_skip_pass(context))
        return 0;
    if (context->locking && !ow_lock_try(context->lock)) {
        /* The holder may be a thread that was interrupted on this very CPU. */
        sched_yield();
        return 0;
    }
    int events = ow_poll(context);
    ow_unlock(context);
    return events;
}

int onward_spin(onward_context *context, const bool *flag, unsigned long passes)
{
    for (;; passes--) {
        ow_enter(context);
        bool set = *flag;
        int events = set || !passes ? 0 : ow_poll(context);
        ow_unlock(context);
        if (set || !passes)
            return set ? ONWARD_OK : ONWARD_AGAIN;
        if (events < 0)
            return events;
    }
}
