/* The two ways to run a plan: in the calling thread, and as a schedule. */
#include "coll/plan.h"
#include "message/messenger.h"

#include <onward/schedule.h>
#include <string.h>

static void combine(const struct ow_plan *plan, const struct ow_action *action,
                    struct ow_place theirs, size_t offset, size_t length)
{
    struct ow_place mine = ow_after(action->mine, offset);
    ow_place_combine(plan->collective->reduction, action->mine_first ? mine : theirs,
                     action->mine_first ? theirs : mine, ow_after(action->to, offset), length,
                     plan->workspace);
}

static void absorb(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    combine(to->state, to->data, (struct ow_place){.at = (uintptr_t)piece}, offset, length);
}

static int start_transfer(struct ow_plan *plan, struct ow_action *action, onward_request **request)
{
    static const struct onward_layout absorbing = {.unpack = absorb};
    struct onward_buffer buffer = ow_window(action->data, action->length);
    if (action->verb == OW_SEND)
        return onward_isend_buffer(plan->channel, &buffer, action->peer, plan->tag, 0, request);
    if (action->verb == OW_ABSORB)
        buffer = (struct onward_buffer){action, action->length, &absorbing, plan};
    return onward_irecv_buffer(plan->channel, &buffer, action->peer, plan->tag, request);
}

/* Takes actions until there are transfers to wait for. Returns false if the plan is over. */
static bool start_round(struct ow_plan *plan)
{
    while (plan->next < plan->count && plan->status == ONWARD_OK &&
           plan->transfers < OW_ROUND_MAX) {
        struct ow_action *action = &plan->actions[plan->next++];
        if (action->verb <= OW_ABSORB) {
            plan->status = start_transfer(plan, action, &plan->requests[plan->transfers]);
            if (plan->status == ONWARD_OK)
                plan->started[plan->transfers++] = action;
            else
                plan->next--;
        } else if (action->verb == OW_COMBINE) {
            combine(plan, action, action->data, 0, action->length);
        } else if (action->verb == OW_COPY) {
            ow_place_copy(action->data, action->to, action->length);
        } else if (plan->transfers > 0) {
            break;
        }
    }
    return plan->transfers > 0;
}

static int judge(struct ow_plan *plan, const struct ow_action *action,
                 const onward_request *request)
{
    int status = request->result.status;
    size_t length = request->result.length;
    if (status == ONWARD_OK && length == 0) {
        plan->lost_rank = action->peer;
        return onward_fail(ONWARD_ERR_PEER_LOST,
                           "rank %d of the group gave up this %s: it lost a peer, or had an error "
                           "of its own",
                           action->peer, plan->name);
    }
    if (status == ONWARD_ERR_TRUNCATED ||
        (status == ONWARD_OK && !ow_takes_short_blocks(plan->collective)))
        return onward_fail(ONWARD_ERR_TRUNCATED,
                           "in this %s, rank %d of the group sent %s than the %zu bytes expected: "
                           "give every rank lengths that agree",
                           plan->name, action->peer, status == ONWARD_OK ? "less" : "more",
                           action->length);
    if (status == ONWARD_ERR_PEER_LOST)
        plan->lost_rank = action->peer;
    return ow_request_explain(request);
}

static void end_round(struct ow_plan *plan)
{
    for (size_t i = 0; i < plan->transfers; i++) {
        const struct ow_action *action = plan->started[i];
        onward_request *request = plan->requests[i];
        if (OW_UNLIKELY(request->result.status != ONWARD_OK ||
                        (action->verb != OW_SEND && request->result.length != action->length))) {
            if (request->result.status == ONWARD_ERR_CANCELLED)
                ow_plan_give_up(plan, action);
            if (plan->status == ONWARD_OK)
                plan->status = judge(plan, action, request);
        } else if (action->verb == OW_MERGE && plan->status == ONWARD_OK) {
            combine(plan, action, action->data, 0, action->length);
        }
        ow_request_release(request);
    }
    plan->transfers = 0;
}

static bool round_is_over(void *argument)
{
    const struct ow_plan *plan = argument;
    for (size_t i = plan->transfers; i-- > 0;)
        if (!(plan->requests[i]->flags & OW_DONE))
            return false;
    return true;
}

/* Other ranks depend on this one, so a callback's error waits for the program's next pass. */
void ow_plan_run(struct ow_plan *plan)
{
    while (start_round(plan)) {
        if (!round_is_over(plan)) {
            /* As for a blocking receive, the pass then ends as soon as this message is here. */
            if (plan->transfers <= 2 && plan->started[plan->transfers - 1]->verb != OW_SEND)
                ((struct ow_op *)plan->requests[plan->transfers - 1])->blocking = true;
            ow_wait_regardless(plan->channel->context, round_is_over, plan);
        }
        end_round(plan);
    }
}

/* A schedule sees no lengths, and on an error it cancels what other ranks still wait for. So each
 * step holds one request for its whole round, which ends when all the transfers have. */

static struct ow_runner *runner_of(const onward_request *round)
{
    return ONWARD_CONTAINER(round, struct ow_runner, round);
}

static void cancel_round(onward_request *round)
{
    const struct ow_plan *plan = &runner_of(round)->plan;
    for (size_t i = 0; i < plan->transfers; i++)
        ow_request_cancel(plan->requests[i]);
}

static void keep_round(onward_request *round)
{
    (void)round;
}

static void explain_round(const onward_request *round)
{
    const char *text = runner_of(round)->error_text;
    ow_fail_plainly(round->result.status, text ? text : onward_status_text(round->result.status));
}

static void describe_round(const onward_request *round, const char *prefix)
{
    const struct ow_plan *plan = &runner_of(round)->plan;
    for (size_t i = 0; i < plan->transfers; i++)
        if (!(plan->requests[i]->flags & OW_DONE))
            plan->requests[i]->kind->describe(plan->requests[i], prefix);
}

static const struct ow_request_kind round_kind = {.cancel = cancel_round,
                                                  .recycle = keep_round,
                                                  .explain = explain_round,
                                                  .describe = describe_round};

static void transfer_ended(const struct onward_result *unused, void *argument)
{
    (void)unused;
    struct ow_runner *runner = argument;
    struct ow_plan *plan = &runner->plan;
    if (--runner->pending > 0)
        return;
    end_round(plan);
    if (plan->status != ONWARD_OK)
        runner->error_text = strdup(onward_last_error());
    runner->round.result =
        (struct onward_result){.source = plan->lost_rank, .group_id = runner->group->base.id};
    ow_request_complete(&runner->round, plan->status);
}

static int next_round(onward_request *schedule, void *state)
{
    struct ow_runner *runner = state;
    struct ow_plan *plan = &runner->plan;
    if (plan->next == plan->count)
        return ONWARD_OK;
    ow_request_init(&runner->round, plan->channel->context, &round_kind);
    int status =
        onward_schedule_append(schedule, 1, &(onward_request *){&runner->round}, next_round);
    if (status == ONWARD_OK)
        start_round(plan);
    runner->pending = 1;
    for (size_t i = 0; i < plan->transfers; i++) {
        if (!(plan->requests[i]->flags & OW_DONE)) {
            runner->pending++;
            ow_request_continue(plan->requests[i], transfer_ended, runner);
        }
    }
    transfer_ended(NULL, runner);
    return status;
}

int ow_plan_start(struct ow_runner *runner, void (*release)(void *runner), onward_request **request)
{
    onward_request *schedule;
    int status = onward_schedule_create(runner->plan.channel->context, runner->plan.name, runner,
                                        release, &schedule);
    if (status != ONWARD_OK)
        return status;
    status = onward_schedule_append(schedule, 0, NULL, next_round);
    if (status == ONWARD_OK)
        status = onward_schedule_start(schedule);
    if (status == ONWARD_OK)
        *request = schedule;
    else
        onward_request_free(schedule);
    return status;
}
