/* Running a plan: in the calling thread, or from continuations. Both take the same steps. */
#include "coll/plan.h"

#include <stdlib.h>
#include <string.h>

/* One run of a kept plan. */
struct ow_run {
    onward_request request;
    struct ow_collectives *collectives;
    struct onward_list link;
    struct ow_plan *plan; /* NULL once the run is over */
    const char *name;
    char *error_text; /* from malloc */
};

static onward_context *context_of(const struct ow_plan *plan)
{
    return plan->head.group->context;
}

static const char *name_of(const struct ow_plan *plan)
{
    return plan->name ? plan->name : onward_collective_name(plan->head.collective->kind);
}

/* Combining */

OW_INLINE void combine(const struct ow_plan *plan, struct onward_position left,
                       struct onward_position right, struct onward_position to, size_t length)
{
    OW_CALL_OUT(ow_position_combine(plan->head.collective->reduction, left, right, to, length,
                                    plan->workspace));
}

static void combine_as_is(const struct ow_plan *plan, const struct ow_action *action)
{
    combine(plan, action->data, action->operand, action->to, action->length);
}

static void get_float_mode(ow_float_mode *mode)
{
    memset(mode, 0, sizeof *mode); /* it has padding, and is compared */
    ow_get_float_mode(mode);
}

void onward_coll_combine_now(onward_coll_plan *plan, struct onward_position left,
                             struct onward_position right, struct onward_position to, size_t length)
{
    const struct ow_plan *self = ow_plan_of(plan);
    ow_float_mode own;
    get_float_mode(&own);
    bool differs = memcmp(&own, &self->float_mode, sizeof own) != 0;
    if (differs)
        ow_set_float_mode(&self->float_mode);
    combine(self, left, right, to, length);
    if (differs)
        ow_set_float_mode(&own);
}

/* With the starting thread's rounding, unless this is that thread in its blocking call. */
OW_INLINE void combine_locked(struct ow_plan *plan, struct onward_position left,
                              struct onward_position right, struct onward_position to,
                              size_t length)
{
    if (plan->has_float_mode)
        onward_coll_combine_now(&plan->head, left, right, to, length);
    else
        combine(plan, left, right, to, length);
}

/* For the part of a merge that starts at `offset`. */
OW_INLINE void merge(struct ow_plan *plan, const struct ow_action *action,
                     struct onward_position theirs, size_t offset, size_t length)
{
    struct onward_position mine = onward_after(action->operand, offset);
    bool mine_first = plan->head.rank < action->peer;
    combine_locked(plan, mine_first ? mine : theirs, mine_first ? theirs : mine,
                   onward_after(action->to, offset), length);
}

static void absorb(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    merge(to->state, to->data, onward_position_at(piece), offset, length);
}

/* Rounds */

static OW_NOINLINE int start_step(struct ow_plan *plan, struct ow_action *action)
{
    bool nested = ow_dispatch_begin(context_of(plan));
    action->error_text = NULL;
    int status = action->step->start(action->argument, &action->request);
    ow_dispatch_end(context_of(plan), nested);
    return status;
}

/* For the actions that may take time. */
OW_INLINE int start_action(struct ow_plan *plan, struct ow_action *action)
{
    static const struct onward_layout absorbing = {.unpack = absorb};
    onward_group *group = plan->head.group;
    onward_request **request = &action->request;
    if (OW_LIKELY(action->verb <= ONWARD_COLL_RECEIVE && !action->data.buffer))
        return action->verb == ONWARD_COLL_SEND
                   ? onward_isend(group, (const void *)action->data.at, action->length,
                                  action->peer, plan->tag, request)
                   : onward_irecv(group, (void *)action->data.at, action->length, action->peer,
                                  plan->tag, request);
    if (action->verb == ONWARD_COLL_STEP)
        return start_step(plan, action);
    if (action->verb == ONWARD_COLL_NEST)
        return ow_plan_start(action->nested, plan, request);
    struct onward_buffer buffer =
        action->verb == ONWARD_COLL_ABSORB
            ? (struct onward_buffer){action, action->length, &absorbing, plan}
            : onward_buffer_at(ow_position_narrow(action->data, action->length), action->length);
    return action->verb == ONWARD_COLL_SEND
               ? onward_isend_buffer(group, &buffer, action->peer, plan->tag, 0, request)
               : onward_irecv_buffer(group, &buffer, action->peer, plan->tag, request);
}

OW_INLINE bool succeeded(const struct ow_action *action)
{
    const struct onward_result *result = &action->request->result;
    return result->status == ONWARD_OK &&
           (action->verb == ONWARD_COLL_SEND || action->verb > ONWARD_COLL_ABSORB ||
            result->length == action->length);
}

OW_INLINE void drop_request(struct ow_action *action)
{
    onward_request *request = action->request;
    action->request = NULL;
    ow_request_release(request);
}

/* Starts an action, which joins the round unless it has simply finished. */
OW_INLINE void launch(struct ow_plan *plan, struct ow_action *action)
{
    int status = start_action(plan, action);
    if (OW_UNLIKELY(status != ONWARD_OK)) {
        plan->status = status;
        if (action->verb != ONWARD_COLL_STEP)
            ow_action_give_up(plan, action);
    }
    if (OW_UNLIKELY(!action->request))
        return;
    if (action->request->flags & OW_DONE && !action->merges && succeeded(action))
        drop_request(action);
    else if (!plan->round)
        plan->round = plan->pending = action;
}

enum pause {
    OVER,
    ROUND,   /* requests are pending */
    COMBINE, /* the action before `next` is the caller's to do, with the lock released */
};

/* Takes actions until it must pause. */
OW_INLINE enum pause proceed(struct ow_plan *plan)
{
    while (plan->next < plan->count && OW_LIKELY(plan->status == ONWARD_OK)) {
        struct ow_action *action = &plan->actions[plan->next++];
        if (action->verb <= ONWARD_COLL_STEP) {
            launch(plan, action);
        } else if (action->verb == ONWARD_COLL_WAIT) {
            if (plan->round)
                break;
        } else if (action->verb == ONWARD_COLL_COPY) {
            onward_position_copy(action->data, action->to, action->length);
        } else if (plan->head.unlocked && !ow_is_unshared(context_of(plan))) {
            return COMBINE;
        } else {
            combine_locked(plan, action->data, action->operand, action->to, action->length);
        }
    }
    return plan->round ? ROUND : OVER;
}

/* The first request of the round that is not complete, or NULL. */
OW_INLINE onward_request *first_pending(struct ow_plan *plan)
{
    for (; plan->pending < plan->actions + plan->next; plan->pending++) {
        onward_request *request = plan->pending->request;
        if (request && !(request->flags & OW_DONE))
            return request;
    }
    return NULL;
}

/* The status of an action that did not simply succeed. */
static int judge(struct ow_plan *plan, const struct ow_action *action)
{
    const struct onward_result *result = &action->request->result;
    bool arrived = result->status == ONWARD_OK;
    if (action->verb == ONWARD_COLL_STEP && action->error_text)
        return onward_fail(result->status, "%s", action->error_text);
    if (action->verb > ONWARD_COLL_ABSORB)
        return ow_request_explain(action->request);
    /* The program knows nothing of a component's subgroups. */
    const struct ow_group *group = ow_plan_group(plan);
    bool hidden = ow_group_path(group) != 0;
    int peer = hidden ? ow_group_job_rank(group, action->peer) : action->peer;
    const char *whole = hidden ? "job" : "group";
    if (result->status == ONWARD_ERR_PEER_LOST || (arrived && result->length == 0))
        plan->lost_rank = action->peer;
    if (arrived && result->length == 0)
        return onward_fail(ONWARD_ERR_PEER_LOST,
                           "rank %d of the %s gave up this %s: it lost a peer, or had an error "
                           "of its own",
                           peer, whole, name_of(plan));
    if (result->status == ONWARD_ERR_TRUNCATED ||
        (arrived && !ow_takes_short_blocks(plan->head.collective->kind)))
        return onward_fail(ONWARD_ERR_TRUNCATED,
                           "in this %s, rank %d of the %s sent %s than the %zu bytes expected: "
                           "give every rank lengths that agree",
                           name_of(plan), peer, whole, arrived ? "less" : "more", action->length);
    return ow_request_explain(action->request);
}

OW_INLINE void end_round(struct ow_plan *plan)
{
    struct ow_action *action = plan->round;
    plan->round = plan->pending = NULL;
    for (; action < plan->actions + plan->next; action++) {
        if (!action->request)
            continue;
        if (OW_UNLIKELY(!succeeded(action))) {
            if (action->request->result.status == ONWARD_ERR_CANCELLED &&
                action->verb <= ONWARD_COLL_ABSORB)
                ow_action_give_up(plan, action);
            if (plan->status == ONWARD_OK)
                plan->status = judge(plan, action);
        } else if (action->merges && plan->status == ONWARD_OK) {
            merge(plan, action, action->data, 0, action->length);
        }
        drop_request(action);
    }
}

OW_INLINE void rewind_plan(struct ow_plan *plan)
{
    plan->status = plan->flaw;
    plan->lost_rank = ONWARD_ANY_SOURCE;
    plan->round = plan->pending = NULL;
    plan->next = plan->flaw == ONWARD_OK ? 0 : plan->count;
}

/* Giving up */

static bool is_held(const struct ow_plan *plan)
{
    return !onward_list_empty(&plan->held);
}

void ow_action_give_up(const struct ow_plan *plan, const struct ow_action *action)
{
    onward_request *request = NULL;
    if (ow_collectives_of(ow_plan_group(plan))->silent)
        return;
    bool nested = ow_dispatch_begin(context_of(plan));
    if (action->verb == ONWARD_COLL_SEND)
        onward_isend(plan->head.group, NULL, 0, action->peer, plan->tag, &request);
    else if (action->verb <= ONWARD_COLL_ABSORB)
        onward_irecv(plan->head.group, NULL, 0, action->peer, plan->tag, &request);
    else if (action->verb == ONWARD_COLL_NEST)
        ow_plan_give_up(action->nested);
    else if (action->verb == ONWARD_COLL_STEP && action->step->give_up)
        action->step->give_up(action->argument);
    onward_request_free(request);
    ow_dispatch_end(context_of(plan), nested);
}

OW_INLINE void give_up_the_rest(struct ow_plan *plan)
{
    for (; OW_UNLIKELY(plan->next < plan->count); plan->next++)
        ow_action_give_up(plan, &plan->actions[plan->next]);
}

void ow_plan_give_up(struct ow_plan *plan)
{
    if (is_held(plan)) {
        plan->runs_given_up++;
        return;
    }
    rewind_plan(plan);
    give_up_the_rest(plan);
}

/* In the calling thread */

static bool round_is_over(void *plan)
{
    return !first_pending(plan);
}

void onward_coll_block(onward_context *context, bool (*done)(void *argument), void *argument)
{
    ow_wait_regardless(context, done, argument);
}

/* Other ranks depend on this one, so a callback's error waits for the program's next pass. */
int ow_plan_run(struct ow_plan *plan)
{
    onward_context *context = context_of(plan);
    rewind_plan(plan);
    if (OW_UNLIKELY(plan->has_float_mode))
        get_float_mode(&plan->float_mode);
    for (enum pause pause; (pause = proceed(plan)) != OVER;) {
        if (pause == ROUND) {
            ow_wait_regardless(context, round_is_over, plan);
            end_round(plan);
        } else {
            unsigned depth = ow_suspend(context);
            combine_as_is(plan, &plan->actions[plan->next - 1]);
            ow_resume(context, depth);
        }
    }
    give_up_the_rest(plan);
    return plan->status;
}

/* From continuations */

static void advance(struct ow_plan *plan);

/* Keeps this thread's error text, if it is the first of the run. */
static void note_error(struct ow_plan *plan)
{
    if (OW_UNLIKELY(plan->status != ONWARD_OK) && !plan->run->error_text)
        plan->run->error_text = strdup(onward_last_error());
}

static void end_run(struct ow_plan *plan)
{
    struct ow_run *run = plan->run;
    int status = plan->status;
    run->request.result = (struct onward_result){.source = plan->lost_rank,
                                                 .group_id = ow_group_serial(ow_plan_group(plan))};
    plan->run = NULL;
    run->plan = NULL;
    if (!plan->head.persistent)
        ow_plan_release_description(plan);
    ow_plan_release(plan);
    ow_request_complete(&run->request, status);
}

static void on_complete(const struct onward_result *unused, void *argument);

/* Ends the round and returns true; or has the first pending request look again. */
static bool try_to_end_round(struct ow_plan *plan)
{
    onward_request *pending = first_pending(plan);
    if (pending) {
        ow_request_continue(pending, on_complete, plan);
        return false;
    }
    end_round(plan);
    note_error(plan);
    return true;
}

static void on_complete(const struct onward_result *unused, void *argument)
{
    (void)unused;
    if (try_to_end_round(argument))
        advance(argument);
}

static void combine_unlocked(struct ow_program_task *task)
{
    const struct ow_plan *plan = ONWARD_CONTAINER(task, struct ow_plan, combining);
    combine_as_is(plan, &plan->actions[plan->next - 1]);
}

static void on_combined(struct ow_task *task)
{
    advance(ONWARD_CONTAINER(task, struct ow_plan, combining.then));
}

static void advance(struct ow_plan *plan)
{
    for (enum pause pause = ROUND; pause != OVER;) {
        pause = proceed(plan);
        note_error(plan);
        if (pause == COMBINE) {
            plan->combining = (struct ow_program_task){.then.run = on_combined, combine_unlocked};
            ow_defer_to_program(context_of(plan), &plan->combining);
            return;
        }
        if (pause == ROUND && !try_to_end_round(plan))
            return;
    }
    give_up_the_rest(plan);
    end_run(plan);
}

static void begin_run(struct ow_plan *plan)
{
    rewind_plan(plan);
    if (OW_UNLIKELY(plan->flaw != ONWARD_OK))
        plan->run->error_text = strdup(onward_status_text(plan->flaw));
    if (!is_held(plan))
        advance(plan);
}

void ow_plan_resume(struct ow_plan *plan)
{
    for (; plan->runs_given_up > 0; plan->runs_given_up--)
        ow_plan_give_up(plan);
    if (plan->run)
        begin_run(plan);
}

static void cancel_run(onward_request *request)
{
    struct ow_run *run = (struct ow_run *)request;
    struct ow_plan *plan = run->plan;
    if (plan->status == ONWARD_OK) {
        plan->status = ONWARD_ERR_CANCELLED;
        run->error_text = strdup("it was cancelled");
    }
    for (struct ow_action *action = plan->round; action && action < plan->actions + plan->next;
         action++)
        if (action->request)
            ow_request_cancel(action->request);
    if (is_held(plan)) {
        ow_plan_give_up(plan);
        end_run(plan);
    }
}

static void recycle_run(onward_request *request)
{
    struct ow_run *run = (struct ow_run *)request;
    onward_list_remove(&run->link);
    if (OW_UNLIKELY(run->error_text))
        free(run->error_text);
    ow_pool_put(&run->collectives->runs, run);
}

static void explain_run(const onward_request *request)
{
    const struct ow_run *run = (const struct ow_run *)request;
    int status = request->result.status;
    onward_fail(status, "%s: %s", run->name,
                run->error_text ? run->error_text : onward_status_text(status));
}

static void describe_run(const onward_request *request, const char *prefix)
{
    const struct ow_plan *plan = ((const struct ow_run *)request)->plan;
    if (is_held(plan))
        onward_log("%sthe set-up of its group, for which every rank must get this far", prefix);
    for (size_t i = 0, lines = 0; i < plan->next && lines < OW_REPORT_LINES; i++) {
        const onward_request *part = plan->actions[i].request;
        if (!part || part->flags & OW_DONE)
            continue;
        if (part->kind->describe)
            part->kind->describe(part, prefix);
        else
            onward_log("%sa step of its component's", prefix);
        lines++;
    }
}

static const struct ow_request_kind run_kind = {.cancel = cancel_run,
                                                .recycle = recycle_run,
                                                .explain = explain_run,
                                                .describe = describe_run,
                                                .must_finish = true};

int ow_plan_start(struct ow_plan *plan, const struct ow_plan *outer, onward_request **request)
{
    struct ow_collectives *collectives = ow_collectives_of(ow_plan_group(plan));
    onward_context *context = context_of(plan);
    struct ow_run *run = ow_pool_get(&collectives->runs);
    if (OW_UNLIKELY(!run))
        return onward_fail_errno("cannot start this %s", name_of(plan));
    ow_request_init(&run->request, context, &run_kind);
    run->collectives = collectives;
    run->plan = plan;
    run->name = name_of(plan);
    run->error_text = NULL;
    onward_list_append(&collectives->all_runs, &run->link);
    *request = &run->request;

    plan->run = run;
    plan->references++;
    plan->has_float_mode = true;
    if (outer)
        plan->float_mode = outer->float_mode;
    else if (plan->head.collective->reduction || plan->nests || is_held(plan))
        get_float_mode(&plan->float_mode);
    bool nested = ow_dispatch_begin(context);
    begin_run(plan);
    ow_dispatch_end(context, nested);
    return ONWARD_OK;
}

void ow_runs_init(struct ow_collectives *collectives)
{
    ow_pool_init(&collectives->runs, sizeof(struct ow_run));
    onward_list_init(&collectives->all_runs);
}

void ow_runs_report(struct ow_collectives *collectives)
{
    int lines = 0;
    ONWARD_LIST_EACH (node, &collectives->all_runs) {
        const struct ow_run *run = ONWARD_CONTAINER(node, struct ow_run, link);
        if (!run->plan || run->plan->nested || ++lines > OW_REPORT_LINES)
            continue;
        onward_log("schedule \"%s\" is stuck at:", run->name);
        describe_run(&run->request, "  ");
    }
}

void ow_runs_destroy(struct ow_collectives *collectives)
{
    ONWARD_LIST_EACH (node, &collectives->all_runs)
        free(ONWARD_CONTAINER(node, struct ow_run, link)->error_text);
    ow_pool_destroy(&collectives->runs);
}
