/* The rules for a strategy that blocks its waiters itself, or runs several tasks on a thread. */
#include "engine.h"

#include <pthread.h>
#include <sys/eventfd.h>

enum { BLOCKS = 200, TASKS = 200, STRIDE = 77 /* no factor in common with TASKS */ };

struct waker {
    void *state;
    struct onward_waiter waiter;
    uint64_t round;
};

static void *unblock_soon(void *argument)
{
    struct waker *waker = argument;
    dither(waker->round);
    strategy->unblock(waker->state, &waker->waiter);
    return NULL;
}

static void block_until_unblocked(struct waker *waker)
{
    while (!strategy->block(waker->state, &waker->waiter)) {
    }
}

static void check_blocking(struct engine *engine, void *state)
{
    const struct onward_waiter follower = {engine->context, -1, ONWARD_FOREVER};
    struct waker waker = {state, follower};
    doing("in block(), although unblock() came before it");
    strategy->unblock(state, &waker.waiter);
    block_until_unblocked(&waker);

    for (uint64_t round = 0; round < BLOCKS; round++) {
        waker = (struct waker){state, follower, round};
        waker.waiter.deadline = onward_now() + NAP;
        doing("in block(), past the deadline");
        if (round % 20 == 0 && strategy->block(state, &waker.waiter))
            fail("block() returned true with no unblock()");
        waker.waiter.deadline = ONWARD_FOREVER;
        pthread_t thread;
        if (pthread_create(&thread, NULL, unblock_soon, &waker) != 0)
            fail("onward-check cannot start a thread");
        doing("in block(), although another thread has called unblock()");
        block_until_unblocked(&waker);
        pthread_join(thread, NULL);
    }

    doing("in block(), although its descriptor is readable");
    eventfd_write(engine->bell, 1);
    struct onward_waiter poller = {engine->context, onward_context_fd(engine->context),
                                   ONWARD_FOREVER};
    strategy->block(state, &poller);
}

static void do_nothing(void *argument)
{
    (void)argument;
}

void block_rule(void)
{
    if (!strategy->block)
        skip("its waiters block as threads do");
    struct engine *engine = engine_start(ONWARD_THREAD_MULTIPLE);
    struct onward_plan plan = attach_again(engine, ONWARD_THREAD_MULTIPLE);
    if (plan.driver != ONWARD_DRIVER_APPLICATION) /* a helper would read the descriptor first */
        must(onward_async_pause(engine->context), "pausing");
    engine_listen(engine);
    check_blocking(engine, plan.state);
    if (strategy->spawn) { /* a thread that has tasks may block in another way */
        must(strategy->spawn(plan.state, do_nothing, NULL), "spawn()");
        check_blocking(engine, plan.state);
    }
    detach_and_stop(engine, &plan);
}

/* The tasks start in one order, and each waits for its turn in another. A timer gives the first its
 * turn, once all of them wait, and each one then sets it for the next. */
struct task {
    struct engine *engine;
    long turn;
};

static void take_turn(void *argument)
{
    const struct task *task = argument;
    struct engine *engine = task->engine;
    if (++engine->steps == TASKS)
        must(onward_timer_set(engine->timer, 0), "setting a timer");
    wait_for(engine, task->turn);
    must(onward_timer_set(engine->timer, task->turn % 50 ? 0 : ONWARD_MILLISECOND),
         "setting a timer");
}

void tasks_rule(void)
{
    static struct task tasks[TASKS];
    if (!strategy->spawn)
        skip("it runs no tasks of its own");
    for (enum onward_threads threads = 0; threads <= ONWARD_THREAD_MULTIPLE; threads++) {
        struct engine *engine = engine_start(threads);
        struct onward_plan plan = attach_again(engine, threads);
        for (long i = 0; i < TASKS; i++) {
            tasks[i] = (struct task){engine, 1 + i * STRIDE % TASKS};
            must(strategy->spawn(plan.state, take_turn, &tasks[i]), "spawn()");
        }
        doing("waiting, with %d other tasks that wait on the same thread", TASKS);
        wait_for(engine, TASKS + 1);
        detach_and_stop(engine, &plan);
    }
}
