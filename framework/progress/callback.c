#include "progress/pass.h"

#include <stdlib.h>

static const uint64_t zero;
static const struct onward_gate always_open = {.word = &zero, .shut = 1};

static void unlink_callback(onward_callback *callback)
{
    if (callback->context->cursor == &callback->node)
        callback->context->cursor = callback->node.next;
    onward_list_remove(&callback->node);
}

static void set_active(onward_callback *callback, bool active)
{
    onward_context *context = callback->context;
    if (callback->active == active)
        return;
    callback->active = active;
    callback->since = ow_passes(context);
    unlink_callback(callback);
    onward_list_append(active ? &context->tiers[callback->spec.tier] : &context->inactive,
                       &callback->node);
    if (callback->spec.tier == ONWARD_TIER_LOW) /* an empty tier's turn may have been put off */
        context->countdown = OW_MIN(context->countdown, context->low_period);
    if (!callback->spec.passive)
        context->work = active ? context->work + 1 : context->work - 1;
}

int onward_callback_add(onward_context *context, const struct onward_callback_spec *spec,
                        onward_callback **callback)
{
    if (!spec->poll || (unsigned)spec->tier > ONWARD_TIER_LOW)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a callback needs a poll function and a tier");
    onward_callback *added = malloc(sizeof *added);
    if (!added)
        return onward_fail_errno("cannot add a callback");
    *added = (onward_callback){.spec = *spec, .context = context};
    if (!spec->gate)
        added->spec.gate = &always_open;
    ow_enter(context);
    onward_list_append(&context->inactive, &added->node);
    set_active(added, !spec->hook);
    if (callback)
        *callback = added;
    ow_unlock(context);
    return ONWARD_OK;
}

bool onward_callback_activate(onward_callback *callback, bool active)
{
    onward_context *context = callback->context;
    ow_enter(context);
    bool was = callback->active;
    set_active(callback, active);
    ow_unlock(context);
    return was;
}

void ow_callback_release(onward_callback *callback)
{
    onward_context *context = callback->context;
    if (callback->spec.release) {
        bool nested = ow_dispatch_begin(context);
        OW_CALL_OUT(callback->spec.release(callback->spec.argument));
        ow_dispatch_end(context, nested);
    }
    free(callback);
}

void onward_callback_remove(onward_callback *callback)
{
    if (!callback)
        return;
    onward_context *context = callback->context;
    ow_enter(context);
    set_active(callback, false);
    unlink_callback(callback);
    if (context->running == callback)
        context->running = NULL; /* tells the pass to release it */
    else
        ow_callback_release(callback);
    ow_leave(context);
}

static int arm_tier(onward_context *context, struct onward_list *tier, int64_t *longest)
{
    for (struct onward_list *node = tier->next; node != tier; node = context->cursor) {
        onward_callback *callback = ONWARD_CONTAINER(node, onward_callback, node);
        context->cursor = node->next;
        if (!callback->spec.arm) {
            *longest = OW_MIN(*longest, ow_progress_params.nap);
            continue;
        }
        context->running = callback;
        int answer;
        OW_CALL_OUT(answer = callback->spec.arm(callback->spec.argument));
        if (!context->running)
            ow_callback_release(callback);
        context->running = NULL;
        if (answer < 0) {
            ow_events(context, answer);
            return ONWARD_AGAIN;
        }
        if (answer > 0)
            *longest = OW_MIN(*longest, answer * ONWARD_MICROSECOND);
    }
    return ONWARD_OK;
}

int ow_callbacks_arm(onward_context *context, int64_t *deadline)
{
    int64_t longest = ONWARD_FOREVER;
    int status = arm_tier(context, &context->tiers[ONWARD_TIER_HIGH], &longest);
    if (status == ONWARD_OK)
        status = arm_tier(context, &context->tiers[ONWARD_TIER_LOW], &longest);
    int64_t end = ow_deadline(longest);
    *deadline = OW_MIN(*deadline, end);
    return status;
}

void ow_callbacks_destroy(onward_context *context)
{
    struct onward_list *lists[] = {&context->tiers[0], &context->tiers[1], &context->inactive};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        while (!onward_list_empty(lists[i]))
            ow_callback_release(ONWARD_CONTAINER(onward_list_pop(lists[i]), onward_callback, node));
}
