/* The start and end of a context's groups and collectives. */
#include "coll/world.h"
#include "coll/select.h"

#include <stdlib.h>
#include <string.h>

static struct ow_collectives *collectives_in(struct ow_attachment *attachment)
{
    return ONWARD_CONTAINER(attachment, struct ow_collectives, attachment);
}

static void report(struct ow_attachment *attachment)
{
    ow_runs_report(collectives_in(attachment));
}

/* Components leave while their callbacks still exist. From here on no plan starts an action, and
 * no plan or group is freed before destroy(). */
static void close_collectives(struct ow_attachment *attachment)
{
    struct ow_collectives *collectives = collectives_in(attachment);
    collectives->silent = true;
    ONWARD_LIST_EACH (node, &collectives->kept) {
        struct ow_plan *plan = ONWARD_CONTAINER(node, struct ow_plan, link);
        plan->references++;
        plan->status = ONWARD_ERR_CANCELLED;
    }
    ONWARD_LIST_EACH (node, &collectives->groups.all)
        ONWARD_CONTAINER(node, struct ow_group, link)->references++;
    ONWARD_LIST_EACH (node, &collectives->groups.all)
        if (ONWARD_CONTAINER(node, struct ow_group, link)->selection)
            ow_deselect(ONWARD_CONTAINER(node, struct ow_group, link));
}

static void free_plans(struct onward_list *plans)
{
    ONWARD_LIST_EACH (node, plans)
        free(ONWARD_CONTAINER(node, struct ow_plan, link));
}

static void destroy(struct ow_attachment *attachment)
{
    struct ow_collectives *collectives = collectives_in(attachment);
    ONWARD_LIST_EACH (node, &collectives->kept) {
        struct ow_plan *plan = ONWARD_CONTAINER(node, struct ow_plan, link);
        ow_plan_release_description(plan);
        ow_plan_free_parts(plan);
    }
    free_plans(&collectives->kept);
    free_plans(&collectives->spare);
    ow_runs_destroy(collectives);
    ow_groups_destroy(&collectives->groups);
    onward_framework_close(collectives->framework);
    free(collectives);
}

static int count_components(struct ow_collectives *collectives)
{
    const struct onward_candidate *next;
    while (
        (next = onward_framework_candidate(collectives->framework, collectives->component_count++)))
        if (strcmp(next->component->name, onward_coll_framework.always) == 0)
            return ONWARD_OK;
    return onward_fail(ONWARD_ERR_NOT_FOUND, "the coll component basic is missing, and every job "
                                             "needs it: install Onward again");
}

static int create(onward_context *context, struct ow_messenger *messenger, struct ow_groups job,
                  bool oversubscribed, onward_group **world)
{
    struct ow_collectives *collectives = ow_alloc_lines(sizeof *collectives);
    if (!collectives)
        return onward_fail_errno("cannot make the group of all ranks");
    collectives->attachment =
        (struct ow_attachment){.report = report, .close = close_collectives, .destroy = destroy};
    collectives->groups = job;
    collectives->groups.detach = ow_deselect;
    collectives->oversubscribed = oversubscribed;
    collectives->silent = !messenger;
    onward_list_init(&collectives->spare);
    onward_list_init(&collectives->kept);
    onward_list_init(&collectives->groups.all);
    ow_runs_init(collectives);

    int status = onward_framework_open(&onward_coll_framework, &collectives->framework);
    if (status == ONWARD_OK)
        status = count_components(collectives);
    ow_enter(context);
    if (status == ONWARD_OK)
        status = ow_groups_init(&collectives->groups, context, messenger, world);
    if (status == ONWARD_OK)
        ow_attach(context, OW_ATTACH_COLLECTIVES, &collectives->attachment);
    ow_unlock(context);
    if (status != ONWARD_OK)
        destroy(&collectives->attachment);
    return status;
}

int ow_world_create(onward_context *context, struct ow_messenger *messenger,
                    const struct ow_hosts *hosts, onward_group **world)
{
    /* Unlike the placement's own verdict, this comes from the exchange alone, so the ranks of a
     * host agree. */
    bool oversubscribed =
        hosts->placement.sharing_count > onward_cpus_count(&hosts->placement.taken);
    struct ow_groups job = {.hosts = hosts->leaders, .rank = hosts->rank, .size = hosts->size};
    return create(context, messenger, job, oversubscribed, world);
}

int onward_coll_simulate(onward_context *context, int rank, int size, const int *hosts,
                         onward_group **world)
{
    if (ow_attachment_of(context, OW_ATTACH_COLLECTIVES))
        return onward_fail(ONWARD_ERR_STATE, "the context has a world already; make another");
    if (!hosts || rank < 0 || rank >= size)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a simulated world needs a rank below its size, "
                                                "and the host of each rank");
    return create(context, NULL, (struct ow_groups){.hosts = hosts, .rank = rank, .size = size},
                  false, world);
}
