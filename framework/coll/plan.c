#include "coll/plan.h"

#include <stdlib.h>
#include <string.h>

struct ow_scratch {
    struct ow_scratch *next;
    max_align_t bytes[];
};

static bool has_layout(const struct onward_collective *collective)
{
    return collective->in.layout || collective->out.layout;
}

void ow_plan_init(struct ow_plan *plan, struct ow_group *group,
                  const struct onward_collective *collective, const char *name, int status)
{
    plan->collective = collective;
    plan->name = name;
    plan->channel = ow_group_channel(group);
    plan->rank = plan->channel->rank;
    plan->size = plan->channel->peer_count;
    plan->tag = onward_reserve_tag(&group->base);
    plan->crowded = group->world->crowded;
    plan->status = status;
    plan->lost_rank = ONWARD_ANY_SOURCE;
    plan->actions = plan->inline_actions;
    plan->capacity = status == ONWARD_OK ? OW_INLINE_ACTIONS : 0;
    plan->count = plan->next = plan->transfers = plan->scratch_used = 0;
    plan->allocated = NULL;
    plan->workspace = NULL;
    if (collective->reduction && has_layout(collective))
        plan->workspace =
            (char *)ow_plan_scratch(plan, 2 * ow_batch_size(collective->reduction)).at;
}

void ow_plan_give_up(const struct ow_plan *plan, const struct ow_action *action)
{
    onward_request *request;
    int status = ONWARD_AGAIN;
    if (action->verb == OW_SEND)
        status = onward_isend(plan->channel, NULL, 0, action->peer, plan->tag, &request);
    else if (action->verb <= OW_ABSORB)
        status = onward_irecv(plan->channel, NULL, 0, action->peer, plan->tag, &request);
    if (status == ONWARD_OK)
        onward_request_free(request);
}

static void give_up_the_rest(struct ow_plan *plan)
{
    for (; plan->next < plan->count; plan->next++)
        ow_plan_give_up(plan, &plan->actions[plan->next]);
}

void ow_plan_finish(struct ow_plan *plan)
{
    give_up_the_rest(plan);
    if (plan->actions != plan->inline_actions)
        free(plan->actions);
    while (plan->allocated) {
        struct ow_scratch *scratch = plan->allocated;
        plan->allocated = scratch->next;
        free(scratch);
    }
}

static void run_out_of_memory(struct ow_plan *plan, size_t length)
{
    plan->status = onward_fail_errno("cannot get %zu bytes for this %s", length, plan->name);
    give_up_the_rest(plan);
    plan->capacity = plan->count; /* every action finds the list of a failed plan full */
}

struct ow_place ow_plan_scratch(struct ow_plan *plan, size_t length)
{
    if (length <= OW_INLINE_SCRATCH - plan->scratch_used) {
        char *bytes = plan->inline_scratch + plan->scratch_used;
        plan->scratch_used += length + -length % alignof(max_align_t);
        return (struct ow_place){.at = (uintptr_t)bytes};
    }
    struct ow_scratch *scratch = malloc(sizeof *scratch + length);
    if (!scratch) {
        if (plan->status == ONWARD_OK)
            run_out_of_memory(plan, length);
        return (struct ow_place){0};
    }
    scratch->next = plan->allocated;
    plan->allocated = scratch;
    return (struct ow_place){.at = (uintptr_t)scratch->bytes};
}

static bool grow(struct ow_plan *plan)
{
    if (plan->status != ONWARD_OK)
        return false;
    size_t used = plan->count * sizeof *plan->actions;
    struct ow_action *actions = malloc(4 * used);
    if (!actions) {
        run_out_of_memory(plan, 4 * used);
        return false;
    }
    memcpy(actions, plan->actions, used);
    if (plan->actions != plan->inline_actions)
        free(plan->actions);
    plan->actions = actions;
    plan->capacity *= 4;
    return true;
}

/* The caller fills in the places. NULL if there is nothing to fill in. */
OW_INLINE struct ow_action *add(struct ow_plan *plan, enum ow_verb verb, int peer, size_t length)
{
    if (length == 0 && verb != OW_WAIT)
        return NULL;
    if (OW_UNLIKELY(plan->count == plan->capacity) && !grow(plan)) {
        ow_plan_give_up(plan, &(struct ow_action){.verb = (uint8_t)verb, .peer = peer});
        return NULL;
    }
    struct ow_action *action = &plan->actions[plan->count++];
    action->verb = (uint8_t)verb;
    action->peer = peer;
    action->length = length;
    return action;
}

void ow_plan_send(struct ow_plan *plan, int peer, struct ow_place from, size_t length)
{
    struct ow_action *action = add(plan, OW_SEND, peer, length);
    if (action)
        action->data = from;
}

void ow_plan_receive(struct ow_plan *plan, int peer, struct ow_place to, size_t length)
{
    struct ow_action *action = add(plan, OW_RECEIVE, peer, length);
    if (action)
        action->data = to;
}

OW_INLINE void set_operands(struct ow_action *action, struct ow_place data, struct ow_place mine,
                            struct ow_place to, bool mine_first)
{
    if (!action)
        return;
    action->data = data;
    action->mine = mine;
    action->to = to;
    action->mine_first = mine_first;
}

void ow_plan_copy(struct ow_plan *plan, struct ow_place from, struct ow_place to, size_t length)
{
    if (!ow_same_place(from, to))
        set_operands(add(plan, OW_COPY, 0, length), from, from, to, false);
}

void ow_plan_combine(struct ow_plan *plan, struct ow_place left, struct ow_place right,
                     struct ow_place to, size_t length)
{
    set_operands(add(plan, OW_COMBINE, 0, length), left, right, to, false);
}

/* Stands for the spare memory that an absorbing receive does without. */
static const struct onward_buffer no_spare;

struct ow_place ow_plan_spare(struct ow_plan *plan, size_t length)
{
    const struct onward_reduction *reduction = plan->collective->reduction;
    if (length > OW_INLINE_SCRATCH && reduction->unaligned &&
        ONWARD_PIECE_ALIGNMENT % reduction->element == 0 && !has_layout(plan->collective))
        return (struct ow_place){.buffer = &no_spare};
    return ow_plan_scratch(plan, length);
}

void ow_plan_merge(struct ow_plan *plan, int peer, struct ow_place spare, struct ow_place mine,
                   struct ow_place to, size_t length)
{
    enum ow_verb verb = spare.buffer == &no_spare ? OW_ABSORB : OW_MERGE;
    set_operands(add(plan, verb, peer, length), spare, mine, to, plan->rank < peer);
}

void ow_plan_wait(struct ow_plan *plan)
{
    add(plan, OW_WAIT, 0, 0);
}
