/* Making and freeing a context, and choosing its strategy. */
#include "progress/wait.h"

#include <stdlib.h>
#include <string.h>

struct ow_progress_params ow_progress_params;
static struct ow_lock global_lock;
static pthread_mutex_t contexts_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct onward_list contexts = {&contexts, &contexts};

static const struct onward_param params[] = {
    {"spin", ONWARD_PARAM_DURATION, &ow_progress_params.spin, "10us", .level = 4,
     .help = "How long a wait polls before it starts to yield the CPU"},
    {"sleep_after", ONWARD_PARAM_DURATION, &ow_progress_params.sleep_after, "500us", .level = 3,
     .help = "How long a wait finds nothing before it sleeps; a tenth of this under a CPU quota "
             "that the ranks exceed"},
    {"yield_when_idle", ONWARD_PARAM_BOOL, &ow_progress_params.yield_when_idle, "false", .level = 3,
     .help = "Yield the CPU after each pass that finds nothing, even when ranks do not outnumber "
             "their CPUs"},
    {"stall", ONWARD_PARAM_DURATION, &ow_progress_params.stall, "0s", .level = 2,
     .help = "A wait that lasts this long reports what the rank waits for; 0 is never"},
    {"nap", ONWARD_PARAM_DURATION, &ow_progress_params.nap, "1ms", .min = ONWARD_MICROSECOND,
     .level = 5, .help = "The longest sleep while a callback that cannot arm is active"},
    {"tick", ONWARD_PARAM_DURATION, &ow_progress_params.tick, "10ms", .level = 5,
     .help = "How often passes run an event loop that has no users"},
    {"low_period", ONWARD_PARAM_INT, &ow_progress_params.low_period, "8", .min = 1, .max = 65536,
     .level = 6, .help = "The low tier runs in one of this many passes"},
    {"post", ONWARD_PARAM_BOOL, &ow_progress_params.post, "true", .level = 6,
     .help = "Hand posted functions to whoever drives the context, instead of calling them"},
    {0},
};

const struct onward_framework_spec onward_progress_framework = {
    .name = "progress",
    .help = "Who runs passes, and which locks exist",
    .params = params,
    ONWARD_REQUIRES(ONWARD_OPERATION(onward_strategy, attach)),
};

int ow_context_new(enum onward_threads threads, onward_context **context)
{
    if ((unsigned)threads > ONWARD_THREAD_MULTIPLE)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a thread level is ONWARD_THREAD_SINGLE or ONWARD_THREAD_MULTIPLE");
    onward_framework *framework;
    int status = onward_framework_open(&onward_progress_framework, &framework);
    if (status != ONWARD_OK)
        return status;
    onward_context *made = ow_alloc_lines(sizeof *made);
    if (!made) {
        status = onward_fail_errno("cannot make a context");
        onward_framework_close(framework);
        return status;
    }
    made->framework = framework;
    made->threads = threads;
    made->driver = ow_this_thread();
    made->lock = &made->own_lock;
    made->countdown = made->low_period = (unsigned)ow_progress_params.low_period;
    made->yield_when_idle = true; /* until the placement is known */
    struct onward_list *lists[] = {&made->tiers[0],      &made->tiers[1], &made->inactive,
                                   &made->tasks,         &made->errors,   &made->followers,
                                   &made->program_tasks, &made->waiters};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        onward_list_init(lists[i]);
    pthread_mutex_lock(&contexts_mutex);
    onward_list_append(&contexts, &made->node);
    pthread_mutex_unlock(&contexts_mutex);
    status = ow_loop_init(&made->loop);
    if (status == ONWARD_OK)
        *context = made;
    else
        onward_context_destroy(made);
    return status;
}

/* A thread-local flag would answer sooner, but every pass would pay for it. */
bool ow_in_any_callback(void)
{
    bool inside = ow_lock_dispatches_here(&global_lock);
    pthread_mutex_lock(&contexts_mutex);
    ONWARD_LIST_EACH (node, &contexts)
        inside |= ow_lock_dispatches_here(&ONWARD_CONTAINER(node, onward_context, node)->own_lock);
    pthread_mutex_unlock(&contexts_mutex);
    return inside;
}

bool ow_over_quota(int ranks)
{
    double quota = onward_cpu_quota();
    return quota > 0 && ranks > quota;
}

static const char *flaw_of_plan(const onward_context *context, const struct onward_plan *plan)
{
    bool helpers = plan->driver != ONWARD_DRIVER_APPLICATION;
    if (plan->locking == ONWARD_LOCK_NONE && (helpers || context->threads != ONWARD_THREAD_SINGLE))
        return "asks for no lock, though several threads will use the context";
    if (!context->strategy.block != !context->strategy.unblock)
        return "has only one of block() and unblock()";
    if (plan->locking == ONWARD_LOCK_NONE && (context->strategy.block || context->strategy.yield))
        return "asks for no lock, though its yield() or block() may let other waiters in";
    return helpers && !context->strategy.summon ? "has helpers, but no summon()" : NULL;
}

int ow_context_drive(onward_context *context, const struct onward_placement *placement)
{
    const struct onward_component *component =
        onward_framework_candidate(context->framework, 0)->component;
    const struct onward_strategy *strategy = component->ops;
    memcpy(&context->strategy, strategy, OW_MIN(strategy->size, sizeof *strategy));
    context->yield_when_idle = placement->crowded || ow_progress_params.yield_when_idle;
    context->sleep_after = ow_progress_params.sleep_after;
    if (placement->crowded && ow_over_quota(placement->sharing_count))
        context->sleep_after /= 10; /* yielding spends the quota too */

    int64_t spin = context->strategy.idle || context->strategy.block
                       ? 0
                       : OW_MIN(context->sleep_after, ow_progress_params.spin);
    context->brief_passes = (unsigned)OW_MIN(spin / OW_BRIEF_PASS_NANOSECONDS, OW_BRIEF_PASSES);

    struct onward_plan plan = {0};
    int status = strategy->attach(context, context->threads, placement, &plan);
    if (status != ONWARD_OK)
        return status;
    context->driven = true;
    context->plan = plan;
    const char *flaw = flaw_of_plan(context, &plan);
    if (flaw)
        return onward_fail(ONWARD_ERR_STATE, "the strategy \"%s\" %s", component->name, flaw);
    if (plan.locking == ONWARD_LOCK_GLOBAL)
        context->lock = &global_lock;
    context->locking = plan.locking != ONWARD_LOCK_NONE;
    if (onward_framework_verbosity(context->framework) > 0)
        onward_log("progress: %s drives a context with %s; idle passes %s", component->name,
                   context->locking ? "a lock" : "no lock",
                   context->yield_when_idle ? "yield" : "do not yield");
    ow_enter(context);
    ow_set_helped(context, plan.driver != ONWARD_DRIVER_APPLICATION);
    ow_unlock(context);
    return ONWARD_OK;
}

int ow_context_share(onward_context *context, const struct onward_placement *placement)
{
    ow_enter(context);
    context->threads = ONWARD_THREAD_MULTIPLE;
    ow_unlock(context);
    if (context->locking)
        return ONWARD_OK;
    ow_context_stop(context);
    return ow_context_drive(context, placement);
}

int onward_context_create(enum onward_threads threads, onward_context **context)
{
    struct onward_placement alone = {.sharing_count = 1};
    int status = onward_cpus_get(&alone.mine);
    if (status != ONWARD_OK)
        return status;
    alone.taken = alone.allowed = alone.mine;
    alone.crowded = ow_over_quota(1);
    onward_context *made = NULL;
    status = ow_context_new(threads, &made);
    if (!made)
        return status;
    status = ow_context_drive(made, &alone);
    if (status == ONWARD_OK)
        *context = made;
    else
        onward_context_destroy(made);
    return status;
}

void ow_context_stop(onward_context *context)
{
    ow_enter(context);
    bool driven = context->driven;
    context->driven = false;
    context->observer = NULL;
    context->strategy.idle = NULL; /* later waits are those of a plain thread */
    context->strategy.yield = NULL;
    context->strategy.block = NULL;
    context->strategy.unblock = NULL;
    ow_set_helped(context, false);
    ow_unlock(context);
    if (driven && context->strategy.detach)
        context->strategy.detach(context->plan.state);
}

void onward_context_destroy(onward_context *context)
{
    if (!context)
        return;
    ow_context_stop(context);
    ow_enter(context);
    bool nested = ow_dispatch_begin(context);
    while (ow_run_posted(context)) {
    }
    ow_dispatch_end(context, nested);
    ow_run_tasks(context);
    ow_run_program_tasks(context, false);
    for (int i = OW_ATTACHMENTS; i-- > 0;)
        if (context->attachments[i] && context->attachments[i]->close)
            context->attachments[i]->close(context->attachments[i]);
    ow_callbacks_destroy(context);
    ow_run_tasks(context);
    for (int i = OW_ATTACHMENTS; i-- > 0;)
        if (context->attachments[i])
            context->attachments[i]->destroy(context->attachments[i]);
    ow_unlock(context);
    while (ow_error_is_pending(context)) {
        int status = ow_take_error(context);
        onward_log("a callback failed: %s: %s", onward_status_text(status), onward_last_error());
    }
    pthread_mutex_lock(&contexts_mutex);
    onward_list_remove(&context->node);
    pthread_mutex_unlock(&contexts_mutex);
    ow_loop_destroy(&context->loop);
    onward_framework_close(context->framework);
    free(context);
}

void onward_context_lock(onward_context *context)
{
    ow_enter(context);
}

void onward_context_unlock(onward_context *context)
{
    ow_leave(context);
}

bool onward_context_set_yield(onward_context *context, bool when_idle)
{
    ow_enter(context);
    bool previous = context->yield_when_idle;
    context->yield_when_idle = when_idle;
    ow_unlock(context);
    return previous;
}

unsigned onward_context_set_low_period(onward_context *context, unsigned passes)
{
    ow_enter(context);
    unsigned previous = context->low_period;
    context->countdown = context->low_period = OW_MAX(passes, 1);
    ow_unlock(context);
    return previous;
}

void onward_context_report(onward_context *context)
{
    ow_enter(context);
    for (int i = OW_ATTACHMENTS; i-- > 0;)
        if (context->attachments[i])
            context->attachments[i]->report(context->attachments[i]);
    ow_unlock_unchanged(context);
}
