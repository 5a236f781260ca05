/* The progress engine alone, with no job: a timer makes work, and a hook does it.
 *
 *     cc engine.c $(pkg-config --cflags --libs onward) && ./a.out */
#include <onward.h>
#include <stdio.h>

struct queue {
    onward_callback *hook;
    int made, done;
};

static void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

static int make_work(onward_event *timer, unsigned ready, void *argument)
{
    struct queue *queue = argument;
    (void)ready;
    onward_callback_activate(queue->hook, true);
    if (++queue->made < 3)
        check(onward_timer_set(timer, 10 * ONWARD_MILLISECOND));
    return 1; /* events */
}

/* An inactive hook costs nothing, so the wait sleeps between the timer's turns. */
static int do_work(onward_callback *hook, void *argument)
{
    struct queue *queue = argument;
    printf("task %d is done\n", ++queue->done);
    onward_callback_activate(hook, queue->done < queue->made);
    return 1;
}

static bool all_done(void *argument)
{
    return ((struct queue *)argument)->done == 3;
}

int main(void)
{
    onward_context *context;
    onward_event *timer;
    struct queue queue = {0};
    struct onward_callback_spec hook = {.poll = do_work, .argument = &queue, .hook = true};
    check(onward_context_create(ONWARD_THREAD_SINGLE, &context));
    check(onward_callback_add(context, &hook, &queue.hook));
    check(onward_timer_add(context, 0, make_work, &queue, &timer));
    check(onward_timer_set(timer, 0));
    check(onward_wait_until(context, all_done, &queue, ONWARD_FOREVER));
    onward_context_destroy(context);
    return 0;
}
