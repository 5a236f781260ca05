/* Passes, tiers, hooks, removal, errors and the bounded spin. */
#include "support/engine.h"

#define SPEC(...) (&(struct onward_callback_spec){__VA_ARGS__})

static onward_callback *add(onward_context *context, const struct onward_callback_spec *spec)
{
    onward_callback *callback;
    assert_ok(onward_callback_add(context, spec, &callback));
    return callback;
}

static void run_idle_passes(onward_context *context, int count)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(onward_progress(context), 0);
}

static int answer(onward_callback *self, void *value)
{
    (void)self;
    return *(int *)value;
}

static void a_pass_sums_events(onward_context *context)
{
    static int answers[] = {2, 0, 5, ONWARD_AGAIN};
    run_idle_passes(context, 1);
    for (size_t i = 0; i < COUNT(answers); i++)
        assert_ok(onward_callback_add(context, SPEC(answer, .argument = &answers[i]), NULL));
    assert_int_equal(onward_progress(context), 7);
}

static void the_low_tier_sits_out_passes(onward_context *context)
{
    atomic_long high = 0, low = 0;
    add(context, SPEC(count_idle_poll, .argument = &high));
    add(context, SPEC(count_idle_poll, .argument = &low, .tier = ONWARD_TIER_LOW));
    run_idle_passes(context, 80);
    assert_int_equal(high, 80);
    assert_int_equal(low, 10);
    assert_int_equal(onward_context_set_low_period(context, 3), 8);
    run_idle_passes(context, 30);
    assert_int_equal(low, 20);
    assert_int_equal(onward_context_set_low_period(context, 0), 3);
    run_idle_passes(context, 5);
    assert_int_equal(low, 25);
}

static void parameters_set_the_first_values(onward_context *context)
{
    assert_int_equal(onward_context_set_low_period(context, 1), 5);
    assert_int_equal(onward_loop_set_tick(context, 0), 3 * ONWARD_MILLISECOND);
    assert_true(onward_context_set_yield(context, false));
    assert_false(onward_context_set_yield(context, true));
    run_idle_passes(context, 3);
}

static void a_hook_runs_only_while_active(onward_context *context)
{
    atomic_long runs = 0;
    onward_callback *hook = add(context, SPEC(count_idle_poll, .argument = &runs, .hook = true));
    run_idle_passes(context, 20);
    assert_int_equal(runs, 0);
    assert_false(onward_callback_activate(hook, true));
    assert_true(onward_callback_activate(hook, true));
    run_idle_passes(context, 20);
    assert_int_equal(runs, 20);
    assert_true(onward_callback_activate(hook, false));
    assert_false(onward_callback_activate(hook, false));
    run_idle_passes(context, 20);
    assert_int_equal(runs, 20);
}

static void bad_arguments_are_refused(onward_context *context)
{
    onward_callback *untouched = NULL;
    assert_int_equal(onward_callback_add(context, SPEC(NULL), &untouched), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_callback_add(context, SPEC(answer, .tier = 2), &untouched),
                     ONWARD_ERR_ARGUMENT);
    assert_null(untouched);
    assert_int_equal(onward_context_create(2, &context), ONWARD_ERR_ARGUMENT);
    onward_callback_remove(NULL);
    onward_event_remove(NULL);
    onward_context_destroy(NULL);
}

static void thousands_of_callbacks(onward_context *context)
{
    enum { MANY = 10000 };
    static atomic_long runs[MANY];
    static onward_callback *callbacks[MANY];
    onward_context_set_low_period(context, 1);
    for (int i = 0; i < MANY; i++) {
        runs[i] = 0;
        callbacks[i] =
            add(context, SPEC(count_idle_poll, .argument = &runs[i], .tier = i % 3 == 0));
    }
    run_idle_passes(context, 3);
    for (int i = 0; i < MANY; i += 2)
        onward_callback_remove(callbacks[i]);
    run_idle_passes(context, 2);
    for (int i = 0; i < MANY; i++)
        assert_int_equal(runs[i], i % 2 ? 5 : 3);
}

static void destroying_releases_every_callback(onward_context *unused)
{
    (void)unused;
    atomic_long released = 0;
    onward_context *context;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
    if (has_helpers())
        assert_ok(onward_async_pause(context));
    for (int i = 0; i < 4; i++)
        add(context, SPEC(count_idle_poll, .release = count_call, .argument = &released,
                          .tier = i % 2, .hook = i / 2));
    onward_context_destroy(context);
    assert_int_equal(released, 4);
}

/* The model: a callback runs once in a pass if it was active at its start and has not been
 * switched off since. It is released once, and never while it runs. */
static struct {
    onward_context *context;
    uint64_t seed;
    long runs;
    struct actor {
        onward_callback *handle;
        bool active, due, running, removed;
    } actors[40];
} model;

static int act(onward_callback *self, void *argument);

static void release_actor(void *argument)
{
    struct actor *actor = argument;
    assert_true(actor->removed);
    assert_false(actor->running);
    *actor = (struct actor){0};
}

static void meddle(struct actor *actor)
{
    uint64_t choice = random_next(&model.seed) % 8;
    if (actor->removed)
        return;
    if (!actor->handle) {
        actor->active = choice >= 2;
        actor->handle = add(model.context, SPEC(act, .release = release_actor, .argument = actor,
                                                .tier = choice % 2, .hook = !actor->active));
    } else if (choice < 2) {
        actor->removed = true;
        actor->due = false;
        onward_callback_remove(actor->handle);
        assert_int_equal(actor->handle != NULL, actor->running);
    } else {
        bool active = choice >= 4;
        assert_int_equal(onward_callback_activate(actor->handle, active), actor->active);
        actor->active = active;
        actor->due &= active;
    }
}

static struct actor *any_actor(void)
{
    return &model.actors[random_next(&model.seed) % COUNT(model.actors)];
}

static int act(onward_callback *self, void *argument)
{
    struct actor *actor = argument;
    assert_ptr_equal(self, actor->handle);
    assert_true(actor->due);
    actor->due = false;
    actor->running = true;
    while (random_next(&model.seed) % 2)
        meddle(random_next(&model.seed) % 4 ? any_actor() : actor);
    actor->running = false;
    model.runs++;
    return 1;
}

static void callbacks_meddle_with_each_other(onward_context *context)
{
    model.context = context;
    model.seed++;
    onward_context_set_low_period(context, 1);
    for (int pass = 0; pass < 3000; pass++) {
        meddle(any_actor());
        for (struct actor *actor = model.actors; actor < model.actors + COUNT(model.actors);
             actor++)
            actor->due = actor->active;
        model.runs = 0;
        int events = onward_progress(context);
        assert_int_equal(events, model.runs);
        for (size_t i = 0; i < COUNT(model.actors); i++)
            assert_false(model.actors[i].due || model.actors[i].removed);
    }
    for (size_t i = 0; i < COUNT(model.actors); i++) {
        model.actors[i].removed = model.actors[i].handle != NULL;
        onward_callback_remove(model.actors[i].handle);
        assert_null(model.actors[i].handle);
    }
}

static int fail_once(onward_callback *self, void *status)
{
    onward_callback_remove(self);
    return onward_fail(*(int *)status, "failure %d", *(int *)status);
}

static void no_error_is_dropped(onward_context *context)
{
    static int statuses[] = {ONWARD_ERR_SYSTEM, -100, ONWARD_ERR_PROTOCOL};
    static const char *const texts[] = {"failure -5", "failure -100", "failure -16"};
    atomic_long runs = 0;
    for (size_t i = 0; i < COUNT(statuses); i++)
        add(context, SPEC(fail_once, .argument = &statuses[i]));
    add(context, SPEC(count_idle_poll, .argument = &runs));
    for (size_t i = 0; i < COUNT(statuses); i++) {
        assert_int_equal(onward_progress(context), statuses[i]);
        assert_string_equal(onward_last_error(), texts[i]);
        assert_int_equal(runs, i + 1);
    }
    run_idle_passes(context, 1);
}

static void an_error_ends_a_wait_or_a_spin(onward_context *context)
{
    static int status = ONWARD_ERR_SYSTEM;
    static atomic_long never;
    add(context, SPEC(fail_once, .argument = &status, .tier = ONWARD_TIER_LOW));
    assert_int_equal(wait_for_count(context, &never, 1, ONWARD_FOREVER), status);
    assert_string_equal(onward_last_error(), "failure -5");
    add(context, SPEC(fail_once, .argument = &status));
    assert_int_equal(onward_spin(context, &(bool){false}, ~0UL), status);
}

static int arm_badly(void *argument)
{
    (void)argument;
    return onward_fail(ONWARD_ERR_SYSTEM, "cannot arm");
}

static void an_error_from_arming_ends_a_wait(onward_context *context)
{
    atomic_long polls = 0, never = 0;
    add(context, SPEC(count_idle_poll, arm_badly, .argument = &polls));
    assert_int_equal(wait_for_count(context, &never, 1, ONWARD_FOREVER), ONWARD_ERR_SYSTEM);
    assert_string_equal(onward_last_error(), "cannot arm");
}

static void destroy(void *context)
{
    onward_context_destroy(context);
}

static void an_error_nobody_collected_is_logged(onward_context *unused)
{
    static int statuses[] = {-100, -101};
    onward_context *context = unused;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
    onward_context_lock(context);
    add(context, SPEC(fail_once, .argument = &statuses[0]));
    add(context, SPEC(fail_once, .argument = &statuses[1]));
    onward_context_unlock(context);
    assert_int_equal(onward_spin(context, &(bool){false}, ~0UL), -100);
    assert_contains(stderr_of(destroy, context), "failure -101");
}

struct nesting {
    onward_context *context;
    atomic_long runs;
};

static int nest(onward_callback *self, void *argument)
{
    struct nesting *nesting = argument;
    atomic_long never = 0;
    assert_int_equal(onward_progress(nesting->context), 0);
    assert_int_equal(onward_spin(nesting->context, &(bool){false}, 5), ONWARD_AGAIN);
    assert_int_equal(wait_for_count(nesting->context, &never, 1, 0), ONWARD_ERR_TIMEOUT);
    assert_int_equal(wait_for_count(nesting->context, &never, 1, ONWARD_FOREVER),
                     ONWARD_ERR_IN_CALLBACK);
    assert_contains(onward_last_error(), "continuation");
    assert_int_equal(onward_context_arm(nesting->context), ONWARD_ERR_IN_CALLBACK);
    return count_once(self, &nesting->runs);
}

static void a_callback_cannot_nest_a_pass_or_wait(onward_context *context)
{
    struct nesting nesting = {context};
    add(context, SPEC(nest, .argument = &nesting));
    assert_ok(wait_for_count(context, &nesting.runs, 1, ONWARD_FOREVER));
    assert_int_equal(nesting.runs, 1);
}

struct countdown {
    int left;
    bool flag;
};

static int count_down(onward_callback *self, void *argument)
{
    (void)self;
    struct countdown *countdown = argument;
    countdown->flag = --countdown->left == 0;
    return 0;
}

static void a_spin_is_bounded_and_looks_once_more(onward_context *context)
{
    struct countdown countdown = {.left = 10};
    add(context, SPEC(count_down, .argument = &countdown));
    assert_int_equal(onward_spin(context, &countdown.flag, 0), ONWARD_AGAIN);
    assert_int_equal(onward_spin(context, &countdown.flag, 4), ONWARD_AGAIN);
    assert_int_equal(countdown.left, 6);
    assert_ok(onward_spin(context, &countdown.flag, 6));
    assert_ok(onward_spin(context, &countdown.flag, 100));
    assert_int_equal(countdown.left, 0);
    countdown = (struct countdown){.left = 3};
    assert_ok(onward_spin(context, &countdown.flag, 100));
    assert_int_equal(countdown.left, 0);
}

static void a_pass_drives_only_its_own_context(onward_context *context)
{
    atomic_long runs = 0;
    onward_context *other;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &other));
    add(context, SPEC(count_idle_poll, .argument = &runs));
    assert_int_equal(wait_for_count(other, &runs, 1, ONWARD_MILLISECOND), ONWARD_ERR_TIMEOUT);
    onward_context_destroy(other);
}

int main(int argc, char **argv)
{
    static const struct engine_test tests[] = {
        {SCENARIO(a_pass_sums_events), PAUSED},
        {SCENARIO(the_low_tier_sits_out_passes), PAUSED},
        {SCENARIO(parameters_set_the_first_values), PAUSED,
         "progress_base_low_period=5 progress_base_tick=3ms progress_base_yield_when_idle=yes"},
        {SCENARIO(a_hook_runs_only_while_active), PAUSED},
        {SCENARIO(bad_arguments_are_refused), PAUSED},
        {SCENARIO(thousands_of_callbacks), PAUSED},
        {SCENARIO(destroying_releases_every_callback), PAUSED},
        {SCENARIO(callbacks_meddle_with_each_other), PAUSED},
        {SCENARIO(no_error_is_dropped), PAUSED},
        {SCENARIO(an_error_ends_a_wait_or_a_spin)},
        {SCENARIO(an_error_from_arming_ends_a_wait), PAUSED},
        {SCENARIO(an_error_nobody_collected_is_logged)},
        {SCENARIO(a_callback_cannot_nest_a_pass_or_wait)},
        {SCENARIO(a_spin_is_bounded_and_looks_once_more), PAUSED},
        {SCENARIO(a_pass_drives_only_its_own_context), PAUSED},
    };
    return engine_main(argc, argv, tests, COUNT(tests));
}
