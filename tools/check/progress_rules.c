/* The rules of <onward/strategy.h>, and those of <onward/progress.h> that a strategy can break. */
#include "engine.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

enum { THREADS = 4, PARKED = 20 * ONWARD_MILLISECOND };

const struct onward_strategy *strategy;

static void in_threads(void *(*function)(void *), void *argument)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, function, argument) != 0)
            fail("onward-check cannot start a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static enum onward_driver review_plan(enum onward_threads threads)
{
    struct engine *engine = engine_start(threads);
    struct onward_plan plan = attach_again(engine, threads);

    bool helpers = plan.driver != ONWARD_DRIVER_APPLICATION;
    if (plan.locking > ONWARD_LOCK_GLOBAL || plan.driver > ONWARD_DRIVER_HELPERS)
        fail("the plan's locking or driver is not one of those listed");
    if (plan.locking == ONWARD_LOCK_NONE && (helpers || threads == ONWARD_THREAD_MULTIPLE))
        fail("the plan has no lock, but several threads");
    if (helpers && (!strategy->summon || !strategy->detach))
        fail("the plan has helpers, which need summon() and detach()");
    doing("calling idle()");
    for (int64_t idle = 0; strategy->idle && idle < 86400 * ONWARD_SECOND; idle += idle / 2 + 1)
        if (strategy->idle(plan.state, idle) < ONWARD_IDLE_SPIN)
            fail("after %jd ns, idle() gave an answer that means nothing", (intmax_t)idle);
    detach_and_stop(engine, &plan);
    return plan.driver;
}

static struct engine *start_helped(enum onward_threads threads)
{
    if (review_plan(threads) == ONWARD_DRIVER_APPLICATION)
        skip("it has no helpers");
    return engine_start(threads);
}

static void plan(void)
{
    review_plan(ONWARD_THREAD_SINGLE);
    review_plan(ONWARD_THREAD_MULTIPLE);
}

static void wait_rule(void)
{
    for (enum onward_threads threads = 0; threads <= ONWARD_THREAD_MULTIPLE; threads++) {
        struct engine *engine = engine_start(threads);
        for (long round = 0; round < 20; round++) {
            doing("waiting for a hook");
            onward_callback_activate(engine->hook, true);
            wait_for(engine, 2 * round + 1);
            doing("waiting for a timer");
            must(onward_timer_set(engine->timer, round * NAP), "setting a timer");
            wait_for(engine, 2 * round + 2);
        }
        doing("waiting with a timeout of 20 ms");
        int64_t start = onward_now();
        struct goal never = {engine, engine->events + 1};
        if (onward_wait_until(engine->context, reached, &never, PARKED) != ONWARD_ERR_TIMEOUT ||
            onward_now() - start < PARKED)
            fail("a wait for nothing did not last until its timeout");
        engine_stop(engine);
    }
}

enum { RINGS = 500 };

/* Rings once for each event counted, at a random moment. */
static void *ring(void *argument)
{
    struct engine *engine = argument;
    for (long round = 0; round < RINGS; round++) {
        watch_for(engine, round);
        if (round % 100 == 0)
            nap(PARKED);
        dither((uint64_t)round);
        eventfd_write(engine->bell, 1);
    }
    return NULL;
}

static void *wait_for_rings(void *engine)
{
    for (long round = 1; round <= RINGS; round++)
        wait_for(engine, round);
    return NULL;
}

static void answer_rings(enum onward_threads threads)
{
    struct engine *engine = engine_start(threads);
    pthread_t ringer;
    engine_listen(engine);
    doing("waiting, although a watched descriptor is ready or its event has run");
    if (pthread_create(&ringer, NULL, ring, engine) != 0)
        fail("onward-check cannot start a thread");
    if (threads == ONWARD_THREAD_MULTIPLE)
        in_threads(wait_for_rings, engine);
    else
        wait_for_rings(engine);
    pthread_join(ringer, NULL);
    engine_stop(engine);
}

static void wake(void)
{
    answer_rings(ONWARD_THREAD_SINGLE);
}

static void waiters(void)
{
    answer_rings(ONWARD_THREAD_MULTIPLE);
}

static void *contend(void *argument)
{
    struct engine *engine = argument;
    for (int round = 0; round < 200; round++) {
        onward_callback_activate(engine->hook, true);
        must(onward_progress(engine->context), "a pass");
        onward_context_lock(engine->context);
        enter(engine);
        onward_callback_activate(engine->hook, true);
        if (round % 20 == 0)
            nap(NAP);
        leave(engine);
        onward_context_unlock(engine->context);
        headway();
    }
    return NULL;
}

static void exclusion(void)
{
    struct engine *engine = engine_start(ONWARD_THREAD_SINGLE);
    doing("running passes and taking the lock");
    contend(engine);
    engine_stop(engine);
    engine = engine_start(ONWARD_THREAD_MULTIPLE);
    doing("running passes and taking the lock, on several threads");
    in_threads(contend, engine);
    engine_stop(engine);
}

struct letter {
    struct engine *engine;
    long number;
};

static void on_letter(void *argument)
{
    const struct letter *letter = argument;
    if (letter->number != letter->engine->steps++)
        fail("posted functions ran out of order");
    count_event(letter->engine);
}

static void post(void)
{
    static struct letter letters[1000];
    for (enum onward_threads threads = 0; threads <= ONWARD_THREAD_MULTIPLE; threads++) {
        struct engine *engine = engine_start(threads);
        doing("posting functions, and waiting for them");
        for (long i = 0; i < (long)COUNT(letters); i++) {
            letters[i] = (struct letter){engine, i};
            must(onward_post(engine->context, on_letter, &letters[i]), "posting");
        }
        wait_for(engine, COUNT(letters));
        engine_stop(engine);
    }
}

static void summon(void)
{
    struct engine *engine = start_helped(ONWARD_THREAD_SINGLE);
    for (long round = 0; round < 300; round++) {
        doing("making no call, with a %s for a helper to run", round % 2 ? "post" : "hook");
        if (round < 4)
            nap(PARKED);
        dither((uint64_t)round);
        if (round % 2)
            must(onward_post(engine->context, on_post, engine), "posting");
        else
            onward_callback_activate(engine->hook, true);
        watch_for(engine, round + 1);
    }
    engine_stop(engine);
}

static int on_countdown(onward_callback *self, void *argument)
{
    struct engine *engine = argument;
    if (++engine->steps % 1000 == 0)
        return 0; /* so that the helper must come back by the clock */
    if (engine->steps < 5000)
        return 1;
    onward_callback_remove(self);
    return count_event(engine);
}

static void background(void)
{
    struct engine *engine = start_helped(ONWARD_THREAD_SINGLE);
    doing("making no call, with a callback that has no arm() and needs many passes");
    struct onward_callback_spec countdown = {.poll = on_countdown, .argument = engine};
    must(onward_callback_add(engine->context, &countdown, NULL), "adding a callback");
    watch_for(engine, 1);

    doing("making no call, with a timer due");
    must(onward_timer_set(engine->timer, PARKED), "setting a timer");
    watch_for(engine, 2);

    engine_listen(engine);
    for (long round = 0; round < 60; round++) {
        doing("making no call, with a watched descriptor ready");
        if (round % 20 == 0)
            nap(PARKED);
        if (round % 2) /* the helper finds the application here, and must come back */
            onward_context_lock(engine->context);
        eventfd_write(engine->bell, 1);
        if (round % 2) {
            nap(10 * NAP);
            onward_context_unlock(engine->context);
        }
        watch_for(engine, 3 + round);
    }
    for (long round = 0; round < 5; round++) {
        doing("making no call after many passes, with a watched descriptor ready");
        for (int pass = 0; pass < 1000; pass++) /* the helper stands aside, and must come back */
            onward_progress(engine->context);
        nap(PARKED);
        eventfd_write(engine->bell, 1);
        watch_for(engine, 63 + round);
    }
    engine_stop(engine);
}

static void errors(void)
{
    struct engine *engine = start_helped(ONWARD_THREAD_SINGLE);
    engine->hook_status = ONWARD_ERR_PROTOCOL;
    doing("making no call, with a hook for a helper to run");
    onward_callback_activate(engine->hook, true);
    watch_for(engine, 1);
    doing("running passes for an error that a callback gave to a helper");
    while (onward_progress(engine->context) != ONWARD_ERR_PROTOCOL)
        nap(NAP);
    engine_stop(engine);
}

static void pause_rule(void)
{
    struct engine *engine = start_helped(ONWARD_THREAD_SINGLE);
    engine_listen(engine);
    for (long round = 0; round < 10; round++) {
        must(onward_async_pause(engine->context), "pausing");
        eventfd_write(engine->bell, 1);
        nap(PARKED / 4);
        if (engine->events != 2 * round)
            fail("a helper ran a pass while paused");
        doing("waiting while paused");
        wait_for(engine, 2 * round + 1);
        eventfd_write(engine->bell, 1);
        must(onward_async_resume(engine->context), "resuming");
        doing("making no call after a resume, with a watched descriptor ready");
        watch_for(engine, 2 * round + 2);
    }
    engine_stop(engine);
}

/* Contexts come and go with work in hand, while others are served. */
static void *churn(void *helped)
{
    enum { EACH = 3 };
    for (uint64_t round = 0; round < 10; round++) {
        struct engine *engines[EACH];
        for (size_t i = 0; i < EACH; i++) {
            engines[i] = engine_start(i % 2 ? ONWARD_THREAD_MULTIPLE : ONWARD_THREAD_SINGLE);
            engine_listen(engines[i]);
        }
        for (size_t i = 0; i < EACH; i++) {
            doing("serving many contexts, of which one has a watched descriptor ready");
            eventfd_write(engines[i]->bell, 1);
            (*(bool *)helped ? watch_for : wait_for)(engines[i], 1);
            eventfd_write(engines[i]->bell, 1000);
            dither(round + i);
            engine_stop(engines[i]);
        }
    }
    return NULL;
}

static bool has_helpers(void)
{
    return review_plan(ONWARD_THREAD_SINGLE) != ONWARD_DRIVER_APPLICATION &&
           review_plan(ONWARD_THREAD_MULTIPLE) != ONWARD_DRIVER_APPLICATION;
}

static void contexts(void)
{
    in_threads(churn, &(bool){has_helpers()});
}

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * ONWARD_SECOND + used.tv_nsec;
}

static void rest(void)
{
    struct engine *engine = start_helped(ONWARD_THREAD_SINGLE);
    doing("making no call, with a hook for a helper to run");
    onward_callback_activate(engine->hook, true);
    watch_for(engine, 1);
    nap(PARKED);
    /* Load would hide a spinning helper from the CPU clock, but not from this. */
    doing("waiting for helpers with nothing to do to sleep");
    while (other_threads_run())
        nap(NAP);
    int64_t start = onward_now(), used = cpu_time();
    nap(5 * PARKED);
    int64_t percent = 100 * (cpu_time() - used) / (onward_now() - start);
    if (percent >= 25)
        fail("with nothing to do, helpers used %jd%% of a core", (intmax_t)percent);
    engine_stop(engine);
}

static struct engine *exercise(void)
{
    struct engine *engine = engine_start(ONWARD_THREAD_MULTIPLE);
    bool helped = has_helpers();
    doing("waiting for a hook");
    onward_callback_activate(engine->hook, true);
    (helped ? watch_for : wait_for)(engine, 1);
    return engine;
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void close_rule(void)
{
    struct census before;
    in_threads(do_nothing, NULL); /* a sanitizer starts a thread of its own with the first */
    nap(PARKED);
    census_take(&before);
    engine_stop(exercise());
    if (onward_async_count() != 0)
        fail("onward_async_count() is %d with no context left", onward_async_count());
    unload();
    expect_no_leak(&before, "the strategy");
}

static void manners(void)
{
    struct census before;
    census_take(&before);
    struct engine *engine = exercise();
    expect_manners(&before, "the strategy");
    engine_stop(engine);
}

static void exec_rule(void)
{
    struct census before;
    census_take(&before);
    struct engine *engine = exercise();
    expect_close_on_exec(&before);
    engine_stop(engine);
}

static void prepare_strategy(const void *operations)
{
    static struct onward_strategy table; /* an older component's is shorter */
    size_t size = *(const size_t *)operations;
    strategy = memcpy(&table, operations, size < sizeof table ? size : sizeof table);
    if (!strategy->attach)
        fail("attach() is required");
}

const struct suite progress_suite = {
    .framework = &onward_progress_framework,
    .prepare = prepare_strategy,
    .rules =
        (const struct rule[]){
            {"load", NULL, 1, "Loading changes nothing, and the table is whole"},
            {"plan", plan, 1, "Its plans and idle() make sense at each thread level"},
            {"wait", wait_rule, 1, "A wait runs hooks and timers, and keeps its timeout"},
            {"wake", wake, 1, "A descriptor ends a wait at any moment"},
            {"waiters", waiters, 1, "So it does for several waiting threads"},
            {"block", block_rule, 1, "block() ends on unblock(), a descriptor or its deadline"},
            {"tasks", tasks_rule, 1, "Many tasks of one thread wait at once, and end in any order"},
            {"exclusion", exclusion, 1, "One thread at a time is inside a context"},
            {"post", post, 1, "Posted functions run, in order"},
            {"summon", summon, 1, "A helper comes for new work at any moment"},
            {"background", background, 1, "It comes back for polls, timers and descriptors"},
            {"errors", errors, 1, "An error in a helper's pass reaches the application"},
            {"pause", pause_rule, 1, "Helpers stop on a pause and go on after a resume"},
            {"rest", rest, 1, "Helpers with nothing to do use no CPU"},
            {"contexts", contexts, 1, "Contexts come and go on several threads at once"},
            {"close", close_rule, 1, "No descriptor, thread or mapping is left"},
            {"manners", manners, 1, "Signals and standard output are left alone"},
            {"exec", exec_rule, 1, "Its descriptors are close-on-exec"},
            {0},
        },
};
