/* From a collective's description to its plan, in each of the forms. */
#include "coll/select.h"
#include "coll/world.h"

#include <stdlib.h>
#include <string.h>

/* Sets *runner to the group that has the collective's ranks, with its components attached. */
OW_INLINE int find_runner(struct ow_group *group, enum onward_collective_kind kind,
                          struct ow_group **runner)
{
    if (OW_UNLIKELY(ow_group_is_inter(group)) && !(kind & ONWARD_ACROSS)) {
        if (!group->united &&
            !(group->united = ow_group_copy(group, group->whole.peer_count, group->whole.id)))
            return ONWARD_ERR_MEMORY;
        group = group->united;
    }
    *runner = group;
    return OW_LIKELY(group->selection) ? ONWARD_OK : ow_select(group);
}

OW_INLINE int reserve_tag(struct ow_group *group, const struct onward_collective *collective)
{
    _Static_assert((int)ONWARD_COLLECTIVE_KINDS <= OW_TAG_KINDS, "a tag can hold each");
    int tag = onward_reserve_tag(&group->base);
    if (OW_LIKELY(tag - INT_MIN < OW_TAGS_OF_A_KIND))
        tag = ow_tag_with_kind((int)collective->kind & ~OW_KIND_FLAGS, false, tag - INT_MIN);
    group->latest_root = collective->root;
    return group->latest_tag = tag;
}

static int refuse_simulated(void)
{
    return onward_fail(ONWARD_ERR_STATE,
                       "no collective runs in a simulated world, or while its context closes");
}

/* Blocking */

static bool is_set_up(void *selection)
{
    return !((struct ow_selection *)selection)->setting_up;
}

static OW_NOINLINE int plan_and_run(struct ow_group *group,
                                    const struct onward_collective *collective, int tag, int flaw)
{
    struct onward_collective bare;
    bool unlocked = collective->kind & ONWARD_UNLOCKED;
    if (collective->kind & OW_KIND_FLAGS) {
        bare = *collective;
        bare.kind &= ~(unsigned)OW_KIND_FLAGS;
        collective = &bare;
    }
    struct ow_plan plan;
    ow_plan_init(&plan, group, collective, unlocked, flaw);
    plan.tag = tag;
    ow_write_plan(group->selection, &plan);
    int status = ow_plan_run(&plan);
    if (OW_UNLIKELY(plan.nests || plan.allocated || plan.actions != plan.inline_actions))
        ow_plan_free_parts(&plan);
    return status;
}

OW_INLINE int run(struct ow_group *group, const struct onward_collective *collective)
{
    if (OW_UNLIKELY(ow_in_callback(group->base.context)))
        return ow_refuse_wait();
    if (OW_UNLIKELY(ow_collectives_of(group)->silent))
        return refuse_simulated();
    int flaw = ow_collective_check(group, collective);
    if (OW_UNLIKELY(flaw != ONWARD_OK && flaw != ONWARD_ERR_TRUNCATED))
        return flaw;
    int status = find_runner(group, collective->kind, &group);
    if (OW_UNLIKELY(status != ONWARD_OK))
        return status;
    struct ow_selection *selection = group->selection;
    int tag = reserve_tag(group, collective);
    while (OW_UNLIKELY(!ow_admit(selection, false)))
        ow_wait_regardless(group->base.context, is_set_up, selection);

    bool plain =
        flaw == ONWARD_OK && selection->failure == ONWARD_OK && !(collective->kind & OW_KIND_FLAGS);
    for (int i = 0; plain && i < selection->count; i++) {
        const struct ow_coll_module *module = &selection->modules[i];
        if (!(module->module.kinds >> collective->kind & 1))
            continue;
        if (module->ops.run &&
            (status = module->ops.run(module->module.state, collective)) != ONWARD_AGAIN)
            return status;
        break;
    }
    return plan_and_run(group, collective, tag, flaw);
}

int onward_collective_run(onward_group *group, const struct onward_collective *collective)
{
    onward_context *context = group->context;
    ow_enter(context);
    int status = run(ow_group_of(group), collective);
    ow_collective_release(ow_group_of(group), collective->kind, collective);
    ow_leave(context);
    return status;
}

/* Kept plans */

enum { SPARE_PLANS = 4 };

/* Sets *array, which may be NULL, to a copy in the plan. */
static bool copy_array(struct ow_plan *plan, const void **array, int count, size_t size)
{
    if (!*array)
        return true;
    void *copy = ow_plan_allocate(plan, (size_t)count * size);
    if (copy)
        *array = memcpy(copy, *array, (size_t)count * size);
    return copy != NULL;
}

/* The kind that the plan's description had before it lost its flags, as far as its lists go. */
static enum onward_collective_kind kind_of(const struct ow_plan *plan)
{
    return plan->collective.kind | (plan->head.remote_size ? ONWARD_ACROSS : 0);
}

static bool copy_arrays(struct ow_plan *plan)
{
    struct onward_collective *copy = &plan->collective;
    struct ow_list_lengths counts = ow_list_lengths(ow_plan_group(plan), kind_of(plan));
    const void *ins = copy->ins, *outs = copy->outs, *lengths = copy->lengths;
    bool copied = copy_array(plan, &ins, counts.ins, sizeof *copy->ins) &&
                  copy_array(plan, &outs, counts.outs, sizeof *copy->outs) &&
                  copy_array(plan, &lengths, plan->head.size, sizeof *copy->lengths);
    copy->ins = ins;
    copy->outs = outs;
    copy->lengths = lengths;
    return copied;
}

struct ow_plan *ow_plan_keep(struct ow_group *group, const struct onward_collective *collective,
                             int flaw)
{
    struct ow_collectives *collectives = ow_collectives_of(group);
    struct ow_plan *plan;
    if (OW_LIKELY(collectives->spare_count > 0)) {
        collectives->spare_count--;
        plan = ONWARD_CONTAINER(onward_list_pop(&collectives->spare), struct ow_plan, link);
    } else if (!(plan = malloc(sizeof *plan))) {
        onward_fail_errno("cannot plan this %s", onward_collective_name(collective->kind));
        return NULL;
    }
    ow_plan_init(plan, group, &plan->collective, collective->kind & ONWARD_UNLOCKED, flaw);
    group->references++;
    plan->references = 1;
    plan->tag = plan->outer_tag = plan->runs_given_up = 0;
    plan->nested = plan->owns_description = plan->borrows_arrays = false;
    plan->write = NULL;
    plan->run = NULL;
    onward_list_append(&collectives->kept, &plan->link);
    onward_list_init(&plan->held);

    plan->collective = *collective;
    plan->collective.kind &= ~(unsigned)OW_KIND_FLAGS;
    if (collective->reduction) {
        plan->reduction = *collective->reduction;
        plan->collective.reduction = &plan->reduction;
    }
    if ((collective->ins || collective->outs || collective->lengths) && !copy_arrays(plan)) {
        plan->borrows_arrays = true;
        ow_plan_spoil(plan, onward_fail_errno("cannot keep the lists of this %s",
                                              onward_collective_name(collective->kind)));
    }
    return plan;
}

void ow_plan_release_description(struct ow_plan *plan)
{
    if (plan->owns_description)
        ow_collective_release(ow_plan_group(plan), kind_of(plan), &plan->collective);
    plan->owns_description = false;
}

void ow_plan_release(struct ow_plan *plan)
{
    if (--plan->references > 0)
        return;
    struct ow_group *group = ow_plan_group(plan);
    struct ow_collectives *collectives = ow_collectives_of(group);
    ow_plan_release_description(plan);
    ow_plan_free_parts(plan);
    onward_list_remove(&plan->link);
    if (collectives->spare_count < SPARE_PLANS) {
        collectives->spare_count++;
        onward_list_append(&collectives->spare, &plan->link);
    } else {
        free(plan);
    }
    ow_group_release(group);
}

/* A kept plan for a description that is checked here, and is not yet the plan's to release. NULL,
 * with *status set, if there is none to be had, even one with a flaw. */
OW_INLINE struct ow_plan *check_and_keep(struct ow_group *group,
                                         const struct onward_collective *collective, int *status)
{
    int flaw = *status == ONWARD_OK ? ow_collective_check(group, collective) : *status;
    if (OW_UNLIKELY(flaw == ONWARD_ERR_ARGUMENT || flaw == ONWARD_ERR_RANK)) {
        *status = flaw;
        return NULL;
    }
    if (OW_UNLIKELY((*status = find_runner(group, collective->kind, &group)) != ONWARD_OK))
        return NULL;
    struct ow_plan *plan = ow_plan_keep(group, collective, flaw);
    *status = plan ? plan->flaw : ONWARD_ERR_MEMORY;
    return plan;
}

int ow_collective_refuse(struct ow_group *group, const struct onward_collective *collective,
                         int status)
{
    ow_enter(group->base.context);
    struct ow_plan *plan = check_and_keep(group, collective, &(int){status});
    if (plan) {
        plan->tag = reserve_tag(ow_plan_group(plan), collective);
        ow_submit_plan(plan);
        ow_plan_release(plan);
    }
    ow_leave(group->base.context);
    return status;
}

/* Has the plan written, and gives it the description. If either fails, both are released. */
OW_INLINE int submit(struct ow_plan *plan, int status, onward_group *group,
                     const struct onward_collective *collective)
{
    if (OW_LIKELY(plan)) {
        ow_submit_plan(plan);
        status = plan->flaw;
        plan->owns_description = status == ONWARD_OK;
    }
    if (OW_LIKELY(status == ONWARD_OK))
        return status;
    if (plan)
        ow_plan_release(plan);
    ow_collective_release(ow_group_of(group), collective->kind, collective);
    return status;
}

static int start(struct ow_plan *plan, onward_request **request)
{
    if (OW_UNLIKELY(ow_collectives_of(ow_plan_group(plan))->silent))
        return refuse_simulated();
    int status = ow_plan_start(plan, NULL, request);
    if (OW_UNLIKELY(status != ONWARD_OK))
        ow_plan_give_up(plan);
    return status;
}

int onward_collective_start(onward_group *group, const struct onward_collective *collective,
                            onward_request **request)
{
    onward_context *context = group->context;
    int status = ONWARD_OK;
    ow_enter(context);
    struct ow_plan *plan = check_and_keep(ow_group_of(group), collective, &status);
    if (plan)
        plan->tag = reserve_tag(ow_plan_group(plan), collective);
    if ((status = submit(plan, status, group, collective)) == ONWARD_OK) {
        if (OW_UNLIKELY((status = start(plan, request)) != ONWARD_OK))
            ow_plan_release_description(plan);
        ow_plan_release(plan);
    }
    ow_leave(context);
    return status;
}

/* Only basic is asked, and no set-up is waited for, since ranks may have skipped collectives. */
void onward_coll_nest(onward_coll_plan *plan, onward_group *group,
                      const struct onward_collective *collective)
{
    struct ow_plan *outer = ow_plan_of(plan);
    struct onward_collective flagged = *collective;
    bool same_group = group == plan->group;
    flagged.kind |= same_group && plan->remote_size ? ONWARD_ACROSS : 0;
    flagged.kind |= plan->unlocked && collective->reduction ? ONWARD_UNLOCKED : 0;
    /* In a plan with a flaw, scratch memory may be missing, which is no further error. */
    int status = outer->flaw;
    struct ow_plan *nested = check_and_keep(ow_group_of(group), &flagged, &status);
    if (!nested) {
        ow_plan_spoil(outer, status);
        return;
    }
    nested->nested = true;
    nested->outer_tag = outer->tag;
    nested->head.persistent = plan->persistent;
    nested->name = outer->name ? outer->name : onward_collective_name(plan->collective->kind);
    if (same_group) {
        nested->writer = outer->writer + 1;
        ow_write_kept_plan(nested);
    } else {
        ow_submit_plan(nested);
    }
    if (nested->flaw != ONWARD_OK)
        ow_plan_spoil(outer, nested->flaw);
    ow_plan_add_nested(outer, nested);
}

/* Persistent plans */

static int init(onward_group *group, const struct onward_collective *collective,
                void (*write)(void *argument, onward_coll_plan *plan), void *argument,
                onward_coll_plan **made)
{
    onward_context *context = group->context;
    int status = ONWARD_OK;
    ow_enter(context);
    struct ow_plan *plan = check_and_keep(ow_group_of(group), collective, &status);
    if (plan) {
        plan->head.persistent = true;
        plan->write = write;
        plan->argument = argument;
    }
    if (plan && write) {
        plan->name = "plan";
        plan->writer = -1; /* what it nests may go to any component */
    }
    if ((status = submit(plan, status, group, collective)) == ONWARD_OK)
        *made = &plan->head;
    ow_leave(context);
    return status;
}

int onward_collective_init(onward_group *group, const struct onward_collective *collective,
                           onward_coll_plan **plan)
{
    return init(group, collective, NULL, NULL, plan);
}

int onward_coll_plan_create(onward_group *group, const struct onward_reduction *reduction,
                            void (*write)(void *argument, onward_coll_plan *plan), void *argument,
                            onward_coll_plan **plan)
{
    return init(group, &(struct onward_collective){ONWARD_BARRIER, .reduction = reduction}, write,
                argument, plan);
}

int onward_coll_plan_start(onward_coll_plan *plan, onward_request **request)
{
    onward_context *context = plan->group->context;
    ow_enter(context);
    int status = ow_plan_of(plan)->run
                     ? onward_fail(ONWARD_ERR_STATE, "the plan is running; wait for it first")
                     : start(ow_plan_of(plan), request);
    ow_leave(context);
    return status;
}

void onward_coll_plan_free(onward_coll_plan *plan)
{
    if (!plan)
        return;
    onward_context *context = plan->group->context;
    ow_enter(context);
    ow_plan_release(ow_plan_of(plan));
    ow_leave(context);
}

int onward_combine(const struct onward_reduction *reduction, const struct onward_buffer *left,
                   const struct onward_buffer *right)
{
    char *workspace = NULL;
    int status = ow_check_buffer_pair(reduction, left, right);
    if (status == ONWARD_OK && (left->layout || right->layout) &&
        !(workspace = malloc(ow_workspace_size(reduction))))
        status = onward_fail_errno("cannot combine buffers");
    if (status == ONWARD_OK && left->length > 0)
        ow_position_combine(reduction, onward_position_of(left), onward_position_of(right),
                            onward_position_of(right), left->length, workspace);
    free(workspace);
    ow_buffer_release(left);
    ow_buffer_release(right);
    ow_reduction_release(reduction);
    return status;
}
