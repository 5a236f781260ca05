/* Writing a plan, and reading it back. */
#include "coll/plan.h"

#include <stdlib.h>
#include <string.h>

struct ow_scratch {
    struct ow_scratch *next;
    max_align_t bytes[];
};

void ow_plan_add_workspace(struct ow_plan *plan)
{
    size_t size = ow_workspace_size(plan->head.collective->reduction);
    plan->workspace = (char *)onward_coll_scratch(&plan->head, size).at;
}

void ow_plan_free_parts(struct ow_plan *plan)
{
    for (size_t i = 0; OW_UNLIKELY(plan->nests) && i < plan->count; i++)
        if (plan->actions[i].verb == ONWARD_COLL_NEST)
            ow_plan_release(plan->actions[i].nested);
    if (plan->actions != plan->inline_actions)
        free(plan->actions);
    while (plan->allocated) {
        struct ow_scratch *block = plan->allocated;
        plan->allocated = block->next;
        free(block);
    }
}

void ow_plan_spoil(struct ow_plan *plan, int flaw)
{
    if (plan->flaw != ONWARD_OK)
        return;
    plan->flaw = flaw;
    for (size_t i = 0; i < plan->count; i++)
        ow_action_give_up(plan, &plan->actions[i]);
    plan->capacity = plan->count; /* so that each later action finds the list full */
    plan->merges = 0;
}

static void run_out_of_memory(struct ow_plan *plan, size_t length)
{
    if (plan->flaw == ONWARD_OK)
        ow_plan_spoil(plan, onward_fail_errno("cannot get %zu bytes for this %s", length,
                                              onward_collective_name(plan->head.collective->kind)));
}

OW_INLINE bool fits_inline(const struct ow_plan *plan, size_t length)
{
    return length <= OW_INLINE_SCRATCH - plan->scratch_used;
}

OW_INLINE void *take_inline(struct ow_plan *plan, size_t length)
{
    char *bytes = plan->inline_scratch + plan->scratch_used;
    plan->scratch_used += length + -length % alignof(max_align_t);
    return bytes;
}

void *ow_plan_allocate(struct ow_plan *plan, size_t length)
{
    if (fits_inline(plan, length))
        return take_inline(plan, length);
    struct ow_scratch *block = malloc(sizeof *block + length);
    if (!block)
        return NULL;
    block->next = plan->allocated;
    plan->allocated = block;
    return block->bytes;
}

static OW_NOINLINE void *allocate_or_spoil(struct ow_plan *plan, size_t length)
{
    void *bytes = ow_plan_allocate(plan, length);
    if (!bytes)
        run_out_of_memory(plan, length);
    return bytes;
}

OW_INLINE struct onward_position scratch(struct ow_plan *plan, size_t length)
{
    return onward_position_at(OW_LIKELY(fits_inline(plan, length))
                                  ? take_inline(plan, length)
                                  : allocate_or_spoil(plan, length));
}

struct onward_position onward_coll_scratch(onward_coll_plan *plan, size_t length)
{
    return scratch(ow_plan_of(plan), length);
}

static OW_NOINLINE bool grow(struct ow_plan *plan)
{
    if (plan->flaw != ONWARD_OK)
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

/* The caller fills in the rest. NULL if the plan has a flaw. */
OW_INLINE struct ow_action *add(struct ow_plan *plan, enum onward_coll_verb verb, int peer,
                                size_t length)
{
    if (OW_UNLIKELY(plan->count == plan->capacity) && !grow(plan))
        return NULL;
    struct ow_action *action = &plan->actions[plan->count++];
    action->verb = (uint8_t)verb;
    action->merges = false;
    action->peer = peer;
    action->length = length;
    action->request = NULL;
    return action;
}

/* By members: a wide copy of what the caller has just stored narrowly would stall. */
OW_INLINE void set(struct onward_position *field, struct onward_position position)
{
    field->buffer = position.buffer;
    field->at = position.at;
}

static OW_NOINLINE void give_up_message(const struct ow_plan *plan, enum onward_coll_verb verb,
                                        int peer)
{
    ow_action_give_up(plan, &(struct ow_action){.verb = (uint8_t)verb, .peer = peer});
}

OW_INLINE struct ow_action *add_message(onward_coll_plan *plan, enum onward_coll_verb verb,
                                        int peer, struct onward_position data, size_t length)
{
    if (length == 0)
        return NULL;
    struct ow_action *action = add(ow_plan_of(plan), verb, peer, length);
    if (OW_LIKELY(action))
        set(&action->data, data);
    else
        give_up_message(ow_plan_of(plan), verb, peer);
    return action;
}

void onward_coll_send(onward_coll_plan *plan, int peer, struct onward_position from, size_t length)
{
    add_message(plan, ONWARD_COLL_SEND, peer, from, length);
}

void onward_coll_receive(onward_coll_plan *plan, int peer, struct onward_position to, size_t length)
{
    add_message(plan, ONWARD_COLL_RECEIVE, peer, to, length);
}

OW_INLINE void add_local(onward_coll_plan *plan, enum onward_coll_verb verb,
                         struct onward_position data, struct onward_position operand,
                         struct onward_position to, size_t length)
{
    struct ow_action *action = length > 0 ? add(ow_plan_of(plan), verb, 0, length) : NULL;
    if (!action)
        return;
    set(&action->data, data);
    set(&action->operand, operand);
    set(&action->to, to);
}

void onward_coll_copy(onward_coll_plan *plan, struct onward_position from,
                      struct onward_position to, size_t length)
{
    if (!onward_same_position(from, to))
        add_local(plan, ONWARD_COLL_COPY, from, from, to, length);
}

void onward_coll_combine(onward_coll_plan *plan, struct onward_position left,
                         struct onward_position right, struct onward_position to, size_t length)
{
    add_local(plan, ONWARD_COLL_COMBINE, left, right, to, length);
}

/* Stands for the spare memory that an absorbing receive does without. */
static const struct onward_buffer no_spare;

struct onward_position onward_coll_spare(onward_coll_plan *plan, size_t length)
{
    const struct onward_reduction *reduction = plan->collective->reduction;
    if (length > OW_INLINE_SCRATCH && reduction->unaligned && !plan->unlocked &&
        ONWARD_PIECE_ALIGNMENT % reduction->element == 0 && !ow_has_layout(plan->collective))
        return (struct onward_position){.buffer = &no_spare};
    return scratch(ow_plan_of(plan), length);
}

void onward_coll_merge(onward_coll_plan *plan, int peer, struct onward_position spare,
                       struct onward_position mine, struct onward_position to, size_t length)
{
    bool absorbs = spare.buffer == &no_spare;
    struct ow_action *action =
        add_message(plan, absorbs ? ONWARD_COLL_ABSORB : ONWARD_COLL_RECEIVE, peer, spare, length);
    if (!action)
        return;
    set(&action->operand, mine);
    set(&action->to, to);
    action->merges = !absorbs;
    ow_plan_of(plan)->merges += plan->unlocked;
    ow_plan_of(plan)->has_float_mode |= absorbs;
}

/* Ending a round cannot pause, as an unlocked sum must. So the merges of the round that has just
 * been written become receives, and sums of their own follow. */
static OW_NOINLINE void add_sums_of_merges(struct ow_plan *plan)
{
    size_t end = plan->count, first = end;
    while (plan->merges > 0)
        plan->merges -= plan->actions[--first].merges;
    for (size_t i = first; i < end; i++) {
        struct ow_action merge = plan->actions[i];
        bool mine_first = plan->head.rank < merge.peer;
        plan->actions[i].merges = false;
        if (merge.merges)
            onward_coll_combine(&plan->head, mine_first ? merge.operand : merge.data,
                                mine_first ? merge.data : merge.operand, merge.to, merge.length);
    }
}

void onward_coll_wait(onward_coll_plan *plan)
{
    add(ow_plan_of(plan), ONWARD_COLL_WAIT, 0, 0);
    if (OW_UNLIKELY(ow_plan_of(plan)->merges > 0))
        add_sums_of_merges(ow_plan_of(plan));
}

void onward_coll_add_step(onward_coll_plan *plan, const struct onward_coll_step *step,
                          void *argument)
{
    struct ow_plan *self = ow_plan_of(plan);
    struct ow_action made = {.verb = ONWARD_COLL_STEP, .step = step, .argument = argument};
    struct ow_action *action = add(self, ONWARD_COLL_STEP, 0, 0);
    if (action)
        *action = made;
    else
        ow_action_give_up(self, &made);
    self->has_float_mode = true;
}

void onward_coll_end_step(onward_coll_plan *plan, onward_request *request,
                          const struct onward_result *result)
{
    struct ow_plan *self = ow_plan_of(plan);
    for (size_t i = 0; OW_UNLIKELY(result->status != ONWARD_OK) && i < self->next; i++) {
        if (self->actions[i].request != request)
            continue;
        size_t room = strlen(onward_last_error()) + 1;
        char *text = ow_plan_allocate(self, room);
        self->actions[i].error_text = text ? memcpy(text, onward_last_error(), room) : NULL;
    }
    onward_request_complete(request, result);
}

void ow_plan_add_nested(struct ow_plan *plan, struct ow_plan *nested)
{
    struct ow_action *action = add(plan, ONWARD_COLL_NEST, 0, 0);
    if (action) {
        action->nested = nested;
        plan->nests = plan->has_float_mode = true;
    } else {
        ow_plan_give_up(nested);
        ow_plan_release(nested);
    }
}

bool onward_coll_plan_read(const onward_coll_plan *plan, size_t index,
                           struct onward_coll_action *action)
{
    const struct ow_plan *self = ow_plan_of(plan);
    if (index >= self->count)
        return false;
    const struct ow_action *found = &self->actions[index];
    *action =
        (struct onward_coll_action){found->verb, found->peer, found->length,
                                    found->verb == ONWARD_COLL_NEST ? &found->nested->head : NULL};
    return true;
}
