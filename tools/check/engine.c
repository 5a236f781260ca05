#include "engine.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

void enter(struct engine *engine)
{
    if (atomic_exchange(&engine->inside, true))
        fail("two threads were inside one context at once; the plan needs a lock");
}

void leave(struct engine *engine)
{
    engine->inside = false;
}

int count_event(struct engine *engine)
{
    enter(engine);
    leave(engine);
    engine->events++;
    headway();
    return 1;
}

static int on_bell(onward_event *self, unsigned ready, void *argument)
{
    (void)self, (void)ready;
    struct engine *engine = argument;
    eventfd_t rings;
    return eventfd_read(engine->bell, &rings) == 0 ? count_event(engine) : 0;
}

static int on_timer(onward_event *self, unsigned ready, void *engine)
{
    (void)self, (void)ready;
    return count_event(engine);
}

static int on_hook(onward_callback *self, void *argument)
{
    struct engine *engine = argument;
    int status = engine->hook_status;
    onward_callback_activate(self, false);
    count_event(engine);
    return status < 0 ? onward_fail(status, "onward-check's callback fails on purpose") : 1;
}

void on_post(void *engine)
{
    count_event(engine);
}

struct engine *engine_start(enum onward_threads threads)
{
    struct engine *engine = allocate(sizeof *engine);
    doing("making a context");
    must(onward_context_create(threads, &engine->context), "making a context");
    engine->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    struct onward_callback_spec hook = {.poll = on_hook, .argument = engine, .hook = true};
    must(onward_callback_add(engine->context, &hook, &engine->hook), "adding a hook");
    must(onward_timer_add(engine->context, 0, on_timer, engine, &engine->timer), "adding a timer");
    return engine;
}

void engine_listen(struct engine *engine)
{
    must(onward_watch_add(engine->context, engine->bell, ONWARD_READABLE, on_bell, engine,
                          &engine->watch),
         "adding a watch");
}

void engine_stop(struct engine *engine)
{
    doing("destroying a context, which calls detach()");
    onward_context_destroy(engine->context);
    enter(engine);
    close(engine->bell);
    free(engine);
}

struct onward_plan attach_again(struct engine *engine, enum onward_threads threads)
{
    struct onward_placement placement = {.sharing_count = 1};
    must(onward_cpus_get(&placement.mine), "reading the CPU mask");
    placement.taken = placement.allowed = placement.mine;
    struct onward_plan plan = {0};
    doing("calling attach()");
    must(strategy->attach(engine->context, threads, &placement, &plan), "attach()");
    return plan;
}

void detach_and_stop(struct engine *engine, const struct onward_plan *plan)
{
    doing("calling detach()");
    if (strategy->detach)
        strategy->detach(plan->state);
    engine_stop(engine);
}

bool reached(void *argument)
{
    const struct goal *goal = argument;
    return goal->engine->events >= goal->events;
}

void wait_for(struct engine *engine, long events)
{
    must(
        onward_wait_until(engine->context, reached, &(struct goal){engine, events}, ONWARD_FOREVER),
        "a wait");
}

void watch_for(struct engine *engine, long events)
{
    while (engine->events < events)
        nap(NAP);
}
