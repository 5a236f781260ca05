/* Which components serve a group, and when they set up. Everything needs the context locked. */
#ifndef OW_COLL_SELECT_H
#define OW_COLL_SELECT_H

#include "coll/plan.h"

struct ow_coll_module {
    struct onward_coll_module module;
    struct onward_coll ops; /* with NULL for what the component's table is too short to have */
    const char *name;
    bool needs_set_up;
};

/* While a module sets up, ranks cannot know that they would choose alike. So the group's later
 * plans are held, unwritten, and are then written in the order in which they came. */
struct ow_selection {
    struct ow_group *group;
    int64_t uses_to_set_up; /* until a module's set-up is due; at most 0 while one runs */
    uint64_t uses;
    struct ow_coll_module *setting_up;
    struct onward_list held;
    int failure;                        /* of a set-up, which every later collective shares */
    unsigned nested_tags, lasting_tags; /* how many have been taken */
    int count;
    struct ow_coll_module modules[]; /* by priority; the last is basic */
};

/* Attaches the components, on a group's first collective. */
int ow_select(struct ow_group *group);
void ow_deselect(struct ow_group *group);

bool ow_admit_after_set_ups(struct ow_selection *selection, bool persistent);

/* Counts one more collective and returns true, unless it must wait for a set-up. */
OW_INLINE bool ow_admit(struct ow_selection *selection, bool persistent)
{
    if (OW_UNLIKELY(selection->uses_to_set_up <= 0 || persistent))
        return ow_admit_after_set_ups(selection, persistent);
    selection->uses_to_set_up--;
    selection->uses++;
    return true;
}

void ow_plan_share_failure(const struct ow_selection *selection, struct ow_plan *plan);

/* Has the modules write a plan that has its tag, from `plan->writer` on. */
OW_INLINE void ow_write_plan(const struct ow_selection *selection, struct ow_plan *plan)
{
    const struct onward_collective *collective = plan->head.collective;
    if (OW_UNLIKELY(selection->failure != ONWARD_OK))
        ow_plan_share_failure(selection, plan);
    if (OW_UNLIKELY(ow_has_layout(collective)) && collective->reduction)
        ow_plan_add_workspace(plan);
    for (; plan->writer < selection->count; plan->writer++) {
        const struct ow_coll_module *module = &selection->modules[plan->writer];
        if (module->module.kinds >> collective->kind & 1 &&
            module->ops.plan(module->module.state, &plan->head)) {
            ow_plan_end_writing(plan);
            return;
        }
    }
    ow_plan_spoil(plan, onward_fail(ONWARD_ERR_UNSUPPORTED, "no coll component takes this %s",
                                    onward_collective_name(collective->kind)));
}

/* Writes a kept plan, at once or when its turn comes. */
void ow_submit_plan(struct ow_plan *plan);
/* The same at once, for a plan that is part of one whose turn it is. */
void ow_write_kept_plan(struct ow_plan *plan);

#endif
