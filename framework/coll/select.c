#include "coll/select.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct onward_framework_spec onward_coll_framework = {
    .name = "coll",
    .help = "Collectives. Each goes to the first component that takes it, and basic takes all",
    .ops_size = offsetof(struct onward_coll, detach),
    .always = "basic",
    ONWARD_REQUIRES(ONWARD_OPERATION(onward_coll, attach), ONWARD_OPERATION(onward_coll, plan)),
};

static void detach(const struct ow_coll_module *module)
{
    if (module->ops.detach)
        module->ops.detach(module->module.state);
}

void ow_deselect(struct ow_group *group)
{
    struct ow_selection *selection = group->selection;
    group->selection = NULL;
    bool nested = ow_dispatch_begin(group->base.context);
    while (selection->count > 0)
        detach(&selection->modules[--selection->count]);
    ow_dispatch_end(group->base.context, nested);
    free(selection);
}

static void log_choice(const struct ow_selection *selection, const struct ow_coll_module *module)
{
    char kinds[512] = "every collective";
    bool all = module->module.kinds + 1 >= 1U << ONWARD_COLLECTIVE_KINDS;
    int length = 0;
    for (enum onward_collective_kind kind = 0; !all && kind < ONWARD_COLLECTIVE_KINDS; kind++)
        if (module->module.kinds >> kind & 1)
            length += snprintf(kinds + length, sizeof kinds - (size_t)length, "%s%s",
                               length ? ", " : "", onward_collective_name(kind));
    onward_log("coll: group %" PRIu64 ", of %d ranks, %s %s for %s", selection->group->base.id,
               selection->group->size, module == selection->modules ? "uses" : "then", module->name,
               kinds);
}

/* Adds the component to the selection, unless it steps aside. */
static int attach(struct ow_selection *selection, const struct onward_component *component)
{
    struct ow_group *group = selection->group;
    const struct onward_coll *ops = component->ops;
    struct ow_coll_module *module = &selection->modules[selection->count];
    *module = (struct ow_coll_module){.name = component->name};
    memcpy(&module->ops, ops, OW_MIN(ops->size, sizeof module->ops));
    int status = ops->attach(&group->base, &module->module);
    if (status != ONWARD_OK)
        return status == ONWARD_ERR_UNSUPPORTED ? ONWARD_OK : status;
    if (!module->module.kinds || (ow_group_is_inter(group) && !module->module.across)) {
        detach(module);
        return ONWARD_OK;
    }
    module->needs_set_up = module->ops.set_up != NULL;
    selection->count++;
    if (group->base.rank == 0 && onward_framework_verbosity(ow_collectives_of(group)->framework))
        log_choice(selection, module);
    return ONWARD_OK;
}

int ow_select(struct ow_group *group)
{
    const struct ow_collectives *collectives = ow_collectives_of(group);
    struct ow_selection *selection =
        malloc(sizeof *selection + collectives->component_count * sizeof *selection->modules);
    if (!selection)
        return onward_fail_errno("cannot choose the components of a group");
    *selection = (struct ow_selection){.group = group};
    onward_list_init(&selection->held);
    group->selection = selection;
    int status = ONWARD_OK, subgroups = group->subgroups;
    bool nested = ow_dispatch_begin(group->base.context);
    for (size_t i = 0; i < collectives->component_count && status == ONWARD_OK; i++)
        status =
            attach(selection, onward_framework_candidate(collectives->framework, i)->component);
    ow_dispatch_end(group->base.context, nested);
    if (status != ONWARD_OK) {
        ow_deselect(group);
        group->subgroups = subgroups; /* so that another try gives them the ids that others have */
    }
    return status;
}

/* Writing */

void ow_plan_share_failure(const struct ow_selection *selection, struct ow_plan *plan)
{
    if (plan->flaw == ONWARD_OK)
        ow_plan_spoil(plan, onward_fail(selection->failure,
                                        "the group's collectives could not be set up: %s",
                                        onward_status_text(selection->failure)));
}

/* onward_reserve_tag() has the lowest 2^30 tags, and serves calls in the order in which the program
 * makes them. Above those come the tags that are taken in the order of writing. A plan that may be
 * run long after has a range of its own, so that it meets no other's tag when that wraps around. */
static int take_tag(struct ow_selection *selection, const struct ow_plan *plan)
{
    enum { NESTED = INT_MIN + OW_RESERVED_TAGS, LASTING = NESTED + (1 << 29) };
    if (plan->head.persistent)
        return LASTING + (int)(selection->lasting_tags++ % (OW_KIND_TAGS - LASTING));
    int number = (int)(selection->nested_tags++ % (LASTING - NESTED));
    int kind = ow_tag_kind(plan->outer_tag);
    return kind >= 0 && number < OW_TAGS_OF_A_KIND ? ow_tag_with_kind(kind, true, number)
                                                   : NESTED + number;
}

void ow_write_kept_plan(struct ow_plan *plan)
{
    struct ow_selection *selection = ow_plan_group(plan)->selection;
    if (!plan->tag)
        plan->tag = take_tag(selection, plan);
    bool nested = ow_dispatch_begin(plan->head.group->context);
    if (plan->write) {
        if (plan->collective.reduction)
            ow_plan_add_workspace(plan);
        plan->write(plan->argument, &plan->head);
        ow_plan_end_writing(plan);
    } else {
        ow_write_plan(selection, plan);
    }
    ow_dispatch_end(plan->head.group->context, nested);
}

void ow_submit_plan(struct ow_plan *plan)
{
    struct ow_selection *selection = ow_plan_group(plan)->selection;
    if (ow_admit(selection, plan->head.persistent)) {
        ow_write_kept_plan(plan);
    } else if (!plan->borrows_arrays) {
        plan->references++;
        onward_list_append(&selection->held, &plan->held);
    }
}

/* Setting up */

static void end_set_up(struct ow_selection *selection, int status)
{
    if (status != ONWARD_OK) {
        selection->failure = status;
        selection->setting_up->module.kinds = 0;
    }
    selection->setting_up = NULL;
}

static void on_set_up(const struct onward_result *result, void *argument)
{
    struct ow_group *group = argument;
    struct ow_selection *selection = group->selection;
    if (!selection)
        return; /* the context is closing */
    end_set_up(selection, result->status);
    while (!onward_list_empty(&selection->held)) {
        struct ow_plan *plan = ONWARD_CONTAINER(selection->held.next, struct ow_plan, held);
        if (!ow_admit(selection, plan->head.persistent))
            break;
        onward_list_remove(&plan->held);
        ow_write_kept_plan(plan);
        ow_plan_resume(plan);
        ow_plan_release(plan);
    }
    ow_group_release(group);
}

static void start_set_up(struct ow_selection *selection, struct ow_coll_module *module)
{
    static const struct onward_collective nothing = {ONWARD_BARRIER};
    struct ow_group *group = selection->group;
    module->needs_set_up = false;
    selection->setting_up = module;
    struct ow_plan *plan = ow_plan_keep(group, &nothing, ONWARD_OK);
    if (!plan) {
        end_set_up(selection, ONWARD_ERR_MEMORY);
        return;
    }
    plan->name = "set-up";
    plan->writer = (int)(module - selection->modules);
    plan->write = module->ops.set_up;
    plan->argument = module->module.state;
    ow_write_kept_plan(plan);

    onward_request *request = NULL;
    int status =
        ow_collectives_of(group)->silent ? plan->flaw : ow_plan_start(plan, NULL, &request);
    if (!request)
        ow_plan_give_up(plan);
    ow_plan_release(plan);
    if (request && !(request->flags & OW_DONE)) {
        group->references++;
        ow_request_continue(request, on_set_up, group);
    } else {
        end_set_up(selection, request ? request->result.status : status);
    }
    if (request)
        ow_request_release(request);
}

bool ow_admit_after_set_ups(struct ow_selection *selection, bool persistent)
{
    int64_t soonest = INT64_MAX;
    selection->uses_to_set_up = 0;
    for (int i = 0; i < selection->count && !selection->setting_up; i++) {
        struct ow_coll_module *module = &selection->modules[i];
        int64_t left = (int64_t)module->module.set_up_after - (int64_t)selection->uses;
        if (module->needs_set_up && (left <= 0 || persistent))
            start_set_up(selection, module);
        else if (module->needs_set_up)
            soonest = OW_MIN(soonest, left);
    }
    if (selection->setting_up)
        return false;
    selection->uses_to_set_up = soonest - 1;
    selection->uses++;
    return true;
}
