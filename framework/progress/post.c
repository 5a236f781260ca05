/* Work that is run later: tasks, the program's own tasks, and functions posted from any thread. */
#include "progress/pass.h"

#include <stdlib.h>

struct ow_post {
    struct ow_post *next;
    void (*function)(void *argument);
    void *argument;
};

bool onward_in_callback(const onward_context *context)
{
    return ow_lock_dispatches_here(context->lock);
}

void ow_end_by_exception(void)
{
    onward_log("an exception left a callback, which ends the process: catch it inside the "
               "callback, and return an error");
    abort();
}

void ow_run_tasks(onward_context *context)
{
    if (ow_dispatch_begin(context))
        return;
    while (!onward_list_empty(&context->tasks)) {
        struct ow_task *task =
            ONWARD_CONTAINER(onward_list_pop(&context->tasks), struct ow_task, node);
        OW_CALL_OUT(task->run(task));
    }
    ow_dispatch_end(context, false);
}

int ow_run_program_tasks(onward_context *context, bool keep_lock)
{
    int count = 0;
    for (; !onward_list_empty(&context->program_tasks); count++) {
        struct ow_program_task *task = ONWARD_CONTAINER(onward_list_pop(&context->program_tasks),
                                                        struct ow_program_task, then.node);
        context->for_program--;
        context->program_tasks_running++;
        unsigned depth = keep_lock ? 0 : ow_suspend(context);
        OW_CALL_OUT(task->run(task));
        ow_resume(context, depth);
        context->program_tasks_running--;
        ow_defer(context, &task->then);
        ow_run_tasks(context);
        ow_note_event(context);
    }
    return count;
}

int ow_run_posted(onward_context *context)
{
    /* Acquire pairs with the push in ow_post_later(). The stack holds the newest first. */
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
        OW_CALL_OUT(post.function(post.argument));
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

static bool may_call_directly(onward_context *context)
{
    bool shared = context->threads == ONWARD_THREAD_MULTIPLE || context->helped;
    bool here = atomic_load_explicit(&context->driver, memory_order_relaxed) == ow_this_thread();
    return (shared ? !ow_progress_params.post : here) && !ow_in_any_callback();
}

int onward_post(onward_context *context, void (*function)(void *argument), void *argument)
{
    if (!may_call_directly(context))
        return ow_post_later(context, function, argument);
    ow_enter(context);
    bool nested = ow_dispatch_begin(context);
    ow_run_posted(context); /* those come first */
    OW_CALL_OUT(function(argument));
    ow_dispatch_end(context, nested);
    ow_leave(context);
    return ONWARD_OK;
}

struct unlocked_post {
    struct ow_program_task task;
    void (*function)(void *argument);
    void *argument;
};

static void call_unlocked(struct ow_program_task *task)
{
    const struct unlocked_post *post = ONWARD_CONTAINER(task, struct unlocked_post, task);
    post->function(post->argument);
}

static void free_unlocked(struct ow_task *task)
{
    free(ONWARD_CONTAINER(task, struct unlocked_post, task.then));
}

int onward_post_unlocked(onward_context *context, void (*function)(void *argument), void *argument)
{
    struct unlocked_post *post = malloc(sizeof *post);
    if (!post)
        return onward_fail_errno("cannot post a function");
    *post = (struct unlocked_post){{{.run = free_unlocked}, call_unlocked}, function, argument};
    ow_enter(context);
    ow_defer_to_program(context, &post->task);
    ow_unlock(context);
    return ONWARD_OK;
}
