/* A coll component with a fault to order. Without one it is sound, and uses what a component for
 * shared memory or for hosts would: a late set-up, subgroups, nested collectives, steps and run().
 * Its allreduce goes by way of the leaders of pairs of ranks. */
#include <fcntl.h>
#include <onward.h>
#include <onward/component.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum fault {
    NONE,
    EVEN,
    OVERWRITES,
    UNORDERED,
    FLAT,
    BLOCKING_ONLY,
    STALE,
    SHARED,
    HASTY,
    FICKLE,
    LOCKED,
    SILENT,
    LEAK,
    CRASH,
};

static int fault;

static const struct onward_param params[] = {
    {"fault", ONWARD_PARAM_CHOICE, &fault, "none",
     .choices = "none,even,overwrites,unordered,flat,blocking-only,stale,shared,hasty,fickle,"
                "locked,silent,leak,crash",
     .level = 9, .help = "What to get wrong"},
    {0},
};

struct state {
    onward_group *group, *pair, *leaders;
    int ready, turns;
};

static int attach(onward_group *group, struct onward_coll_module *module)
{
    if (onward_group_size(group) < 3)
        return ONWARD_ERR_UNSUPPORTED;
    struct state *state = calloc(1, sizeof *state);
    if (!state)
        return onward_fail_errno("cannot attach");
    state->group = group;
    *module = (struct onward_coll_module){state, 1U << ONWARD_ALLREDUCE | 1U << ONWARD_BARRIER,
                                          .set_up_after = 2};
    return ONWARD_OK;
}

static void detach(void *argument)
{
    struct state *state = argument;
    onward_group_free(state->pair);
    onward_group_free(state->leaders);
    free(state);
}

static void set_up(void *argument, onward_coll_plan *plan)
{
    struct state *state = argument;
    int first = plan->rank & ~1, leaders[64], count = 0;
    for (int rank = 0; rank + (fault == EVEN) < plan->size; rank += 2)
        leaders[count++] = rank;
    if (fault == UNORDERED && plan->size == 5) {
        leaders[0] = 2;
        leaders[1] = 0;
    }
    state->ready = onward_coll_subgroup(plan->group, MIN(plan->size - first, 2),
                                        (int[]){first, first + 1}, &state->pair) == ONWARD_OK &&
                   onward_coll_subgroup(plan->group, count, leaders, &state->leaders) == ONWARD_OK;
    if (fault == LEAK)
        open("/dev/null", O_RDONLY | O_CLOEXEC);
    onward_coll_nest(
        plan, plan->group,
        &(struct onward_collective){ONWARD_ALLREDUCE, .in_place = true,
                                    .out = {&state->ready, sizeof state->ready},
                                    .reduction = onward_reduction_of(ONWARD_INT32, ONWARD_MIN)});
}

/* A step that takes time, and does nothing else. */

static void end_pause(void *request)
{
    onward_request_complete(request, NULL);
}

static int start_pause(void *argument, onward_request **request)
{
    onward_context *context = onward_group_context(((struct state *)argument)->group);
    int status = onward_request_create(context, NULL, NULL, request);
    return status == ONWARD_OK ? onward_post(context, end_pause, *request) : status;
}

static int combine_in_step(void *argument, onward_request **request)
{
    (void)request;
    onward_coll_plan *plan = argument;
    static uint64_t word;
    struct onward_position here = onward_position_at(&word);
    onward_coll_combine_now(plan, here, here, here, sizeof word);
    return ONWARD_OK;
}

/* Rank 2 sends rank 0 a message, and nothing if it gives up. */
static int tell_rank_0(void *argument, onward_request **request)
{
    onward_group *group = ((struct state *)argument)->group;
    return onward_group_rank(group) == 0 ? onward_irecv(group, NULL, 0, 2, 7, request)
                                         : onward_isend(group, NULL, 0, 0, 7, request);
}

static void nest(onward_coll_plan *plan, onward_group *group, struct onward_collective collective)
{
    onward_coll_nest(plan, group, &collective);
    onward_coll_wait(plan);
}

static void plan_allreduce(struct state *state, onward_coll_plan *plan)
{
    static const struct onward_coll_step pause = {start_pause}, locked = {combine_in_step};
    static const struct onward_coll_step silent = {tell_rank_0};
    static char zeros[1 << 20];
    const struct onward_collective *collective = plan->collective;
    const struct onward_buffer *out = &collective->out;
    struct onward_position in = onward_position_of(collective->in_place ? out : &collective->in);
    struct onward_position sum =
        fault == SHARED ? onward_position_at(zeros) : onward_coll_scratch(plan, out->length);
    struct onward_collective part = {ONWARD_REDUCE, .in_place = onward_group_rank(state->pair) == 0,
                                     .reduction = collective->reduction};
    *(part.in_place ? &part.out : &part.in) = onward_buffer_at(sum, out->length);

    if (fault == OVERWRITES)
        onward_coll_copy(plan, onward_position_at(zeros), onward_position_of(out), out->length);
    if (fault == LOCKED && plan->unlocked)
        onward_coll_add_step(plan, &locked, plan);
    if (fault == STALE)
        onward_position_copy(in, sum, out->length);
    else
        onward_coll_copy(plan, in, sum, out->length);
    onward_coll_add_step(plan, &pause, state);
    nest(plan, state->pair, part);
    part.kind = ONWARD_ALLREDUCE;
    if (fault == SILENT && plan->rank == 0)
        onward_coll_add_step(plan, &silent, state);
    if (state->leaders)
        nest(plan, state->leaders, part);
    if (fault == SILENT && plan->rank == 2)
        onward_coll_add_step(plan, &silent, state);
    nest(plan, state->pair,
         (struct onward_collective){ONWARD_BROADCAST, .out = onward_buffer_at(sum, out->length)});
    onward_coll_copy(plan, sum,
                     fault == FLAT ? onward_position_at(out->data) : onward_position_of(out),
                     out->length);
}

static bool write_plan(void *argument, onward_coll_plan *plan)
{
    struct state *state = argument;
    if (fault == CRASH)
        raise(SIGUSR1);
    if (plan->collective->kind == ONWARD_BARRIER)
        return fault == HASTY && state->ready;
    if (!state->ready || (fault == FICKLE && state->turns++ % 2))
        return false;
    plan_allreduce(state, plan);
    return true;
}

/* A rank that does not block never hears this barrier. */
static int run(void *argument, const struct onward_collective *collective)
{
    const struct state *state = argument;
    if (fault != BLOCKING_ONLY || collective->kind != ONWARD_BARRIER || !state->ready)
        return ONWARD_AGAIN;
    return onward_broadcast(state->pair, &(char){0}, 1, 0);
}

static const struct onward_coll operations = {.size = sizeof operations,
                                              .attach = attach,
                                              .plan = write_plan,
                                              .detach = detach,
                                              .set_up = set_up,
                                              .run = run};

ONWARD_COMPONENT(coll, broken) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "coll",
    .name = "broken",
    .version = "1",
    .summary = "Collectives with a fault to order",
    .priority = 1,
    .params = params,
    .ops = &operations,
};
