/* From a collective's description to its plan: checks, ownership, and the common cases. */
#include "coll/algorithms.h"
#include "progress/context.h"

#include <stdlib.h>
#include <string.h>

/* What one rank has of `in` and `ins`, or of `out` and `outs`. */
enum shape { NOTHING, ONE, ALL, LIST };

static const struct kind {
    const char *name;
    ow_algorithm *algorithm;
    enum shape in, out;
    enum { EVERYONE, ROOT_READS, ROOT_WRITES, ROOT_STARTS } root;
    bool reduces;
} kinds[ONWARD_COLLECTIVE_KINDS] = {
    [ONWARD_BARRIER] = {"barrier", ow_barrier},
    [ONWARD_BROADCAST] = {"broadcast", ow_broadcast, NOTHING, ONE, ROOT_STARTS},
    [ONWARD_GATHER] = {"gather", ow_gather, ONE, ALL, ROOT_WRITES},
    [ONWARD_GATHERV] = {"gatherv", ow_gather, ONE, LIST, ROOT_WRITES},
    [ONWARD_SCATTER] = {"scatter", ow_scatter, ALL, ONE, ROOT_READS},
    [ONWARD_SCATTERV] = {"scatterv", ow_scatter, LIST, ONE, ROOT_READS},
    [ONWARD_ALLGATHER] = {"allgather", ow_allgather, ONE, ALL},
    [ONWARD_ALLGATHERV] = {"allgatherv", ow_allgather, ONE, LIST},
    [ONWARD_ALLTOALL] = {"alltoall", ow_alltoall, ALL, ALL},
    [ONWARD_ALLTOALLV] = {"alltoallv", ow_alltoall, LIST, LIST},
    [ONWARD_REDUCE] = {"reduce", ow_reduce, ONE, ONE, ROOT_WRITES, true},
    [ONWARD_ALLREDUCE] = {"allreduce", ow_allreduce, ONE, ONE, EVERYONE, true},
    [ONWARD_REDUCE_SCATTER] = {"reduce-scatter", ow_reduce_scatter, ALL, ONE, EVERYONE, true},
    [ONWARD_SCAN] = {"scan", ow_scan, ONE, ONE, EVERYONE, true},
    [ONWARD_EXSCAN] = {"exscan", ow_scan, ONE, ONE, EVERYONE, true},
};

static bool is_sound(const struct onward_buffer *buffer)
{
    return buffer->data || buffer->layout || buffer->length == 0;
}

/* Sets *own to the length of this rank's block. */
static int check_side(const onward_group *channel, const char *name, enum shape shape,
                      const struct onward_buffer *buffer, const struct onward_buffer *list,
                      size_t *own)
{
    size_t ranks = (size_t)channel->peer_count;
    bool sound = shape == LIST ? list != NULL : is_sound(buffer);
    for (size_t i = 0; shape == LIST && sound && i < ranks; i++)
        sound = is_sound(&list[i]);
    if (!sound)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a buffer that this %s needs is NULL", name);
    if (shape == ALL && buffer->length % ranks != 0)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "this %s needs %zu equal blocks, which %zu bytes do not make", name,
                           ranks, buffer->length);
    *own = shape == LIST  ? list[channel->rank].length
           : shape == ALL ? buffer->length / ranks
                          : buffer->length;
    return ONWARD_OK;
}

static int check_elements(const struct onward_reduction *reduction, size_t length)
{
    if (!reduction || !reduction->combine || reduction->element == 0)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a reduction needs a function and an element's size; a predefined one "
                           "needs a type that its operation is for");
    if (length != reduction->element && length % reduction->element != 0)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "%zu bytes are no whole number of %zu-byte elements", length,
                           reduction->element);
    return ONWARD_OK;
}

/* Its blocks may differ, and in place its `out` has the shape of its `in`. */
static int check_reduce_scatter(const onward_group *channel,
                                const struct onward_collective *collective)
{
    const struct onward_buffer *all = collective->in_place ? &collective->out : &collective->in;
    size_t each = all->length / (size_t)channel->peer_count, total = 0, own = 0;
    for (int i = 0; i < channel->peer_count; i++) {
        size_t length = collective->lengths ? collective->lengths[i] : each;
        int status = check_elements(collective->reduction, length);
        if (status != ONWARD_OK)
            return status;
        own = i == channel->rank ? length : own;
        total += length;
    }
    if (!is_sound(all) || !is_sound(&collective->out) || total != all->length ||
        (!collective->in_place && own != collective->out.length))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "the blocks of this reduce-scatter need an input of %zu bytes and an "
                           "output of %zu",
                           total, own);
    return ONWARD_OK;
}

/* ONWARD_ERR_TRUNCATED leaves a description from which a plan can still be written. */
static int check(const onward_group *channel, const struct onward_collective *collective)
{
    if ((unsigned)collective->kind >= ONWARD_COLLECTIVE_KINDS)
        return onward_fail(ONWARD_ERR_ARGUMENT, "%d is no kind of collective", collective->kind);
    if (collective->kind == ONWARD_REDUCE_SCATTER)
        return check_reduce_scatter(channel, collective);
    const struct kind *kind = &kinds[collective->kind];
    bool leaf = kind->root != EVERYONE && channel->rank != collective->root;
    if (leaf && (collective->root < 0 || collective->root >= channel->peer_count))
        return onward_fail(ONWARD_ERR_RANK, "the root of this %s is %d, but the ranks are 0 to %d",
                           kind->name, collective->root, channel->peer_count - 1);
    if (leaf && collective->in_place && kind->root != ROOT_STARTS)
        return onward_fail(ONWARD_ERR_ARGUMENT, "only the root of a %s can work in place",
                           kind->name);

    bool reads = kind->root == ROOT_READS ? !leaf : kind->in != NOTHING && !collective->in_place;
    bool writes = kind->root == ROOT_READS    ? !collective->in_place
                  : kind->root == ROOT_WRITES ? !leaf
                                              : kind->out != NOTHING;
    /* The first rank of an exclusive scan has no result. */
    writes &= !(collective->kind == ONWARD_EXSCAN && channel->rank == 0 && reads);
    size_t in = 0, out = 0;
    int status = ONWARD_OK;
    if (reads)
        status = check_side(channel, kind->name, kind->in, &collective->in, collective->ins, &in);
    if (writes && status == ONWARD_OK)
        status =
            check_side(channel, kind->name, kind->out, &collective->out, collective->outs, &out);
    if (kind->reduces && status == ONWARD_OK)
        status = check_elements(collective->reduction, reads ? in : out);
    if (status == ONWARD_OK && reads && writes && in != out &&
        (in > out || !ow_takes_short_blocks(collective)))
        return onward_fail(ONWARD_ERR_TRUNCATED,
                           "in this %s, the rank gives itself %zu bytes but expects %zu: give "
                           "every rank lengths that agree",
                           kind->name, in, out);
    return status;
}

static void release_reduction(const struct onward_reduction *reduction)
{
    if (reduction && reduction->release)
        reduction->release(reduction->state);
}

static void release_description(const struct onward_collective *collective, int ranks)
{
    ow_buffer_release(&collective->in);
    ow_buffer_release(&collective->out);
    for (int i = 0; collective->ins && i < ranks; i++)
        ow_buffer_release(&collective->ins[i]);
    for (int i = 0; collective->outs && i < ranks; i++)
        ow_buffer_release(&collective->outs[i]);
    release_reduction(collective->reduction);
}

static void write_plan(struct ow_plan *plan, struct ow_group *group,
                       const struct onward_collective *collective, int status)
{
    ow_plan_init(plan, group, collective, kinds[collective->kind].name, status);
    kinds[collective->kind].algorithm(plan, collective);
}

int ow_collective_refuse(struct ow_group *group, const struct onward_collective *collective,
                         int status)
{
    struct ow_plan plan;
    ow_enter(group->base.context);
    write_plan(&plan, group, collective, status);
    ow_plan_finish(&plan);
    ow_leave(group->base.context);
    return status;
}

int onward_collective_run(onward_group *group, const struct onward_collective *collective)
{
    const onward_group *channel = ow_group_channel(ow_group_of(group));
    ow_enter(group->context);
    int status = ow_in_callback(group->context) ? ow_refuse_wait() : check(channel, collective);
    if (status == ONWARD_OK || status == ONWARD_ERR_TRUNCATED) {
        struct ow_plan plan;
        write_plan(&plan, ow_group_of(group), collective, status);
        ow_plan_run(&plan);
        ow_plan_finish(&plan);
        status = plan.status;
    }
    release_description(collective, channel->peer_count);
    ow_leave(group->context);
    return status;
}

/* A schedule's state, with its own copy of the description. */
struct running {
    struct ow_runner runner;
    struct onward_collective collective;
    struct onward_reduction reduction;
    struct onward_buffer lists[];
};

static struct running *copy_description(const struct onward_collective *collective, size_t ranks)
{
    size_t ins = collective->ins ? ranks : 0, outs = collective->outs ? ranks : 0;
    struct running *running = malloc(sizeof *running + (ins + outs) * sizeof *running->lists);
    if (!running)
        return NULL;
    /* `lengths` is not copied, since only the writing of the plan reads it. */
    struct onward_collective *copy = memcpy(&running->collective, collective, sizeof *copy);
    if (ins)
        copy->ins = memcpy(running->lists, copy->ins, ins * sizeof *copy->ins);
    if (outs)
        copy->outs = memcpy(running->lists + ins, copy->outs, outs * sizeof *copy->outs);
    if (copy->reduction)
        copy->reduction = memcpy(&running->reduction, copy->reduction, sizeof *copy->reduction);
    return running;
}

static void end_running(void *state)
{
    struct running *running = state;
    ow_plan_finish(&running->runner.plan);
    release_description(&running->collective, running->runner.plan.size);
    ow_group_release(running->runner.group);
    free(running->runner.error_text);
    free(running);
}

static int start(onward_group *group, const struct onward_collective *collective, bool finalizing,
                 onward_request **request)
{
    int ranks = ow_group_of(group)->whole.peer_count;
    struct running *running = NULL;
    ow_enter(group->context);
    int status = check(ow_group_channel(ow_group_of(group)), collective);
    if (status == ONWARD_OK && !(running = copy_description(collective, (size_t)ranks)))
        status = onward_fail_errno("cannot start this %s", kinds[collective->kind].name);
    if (running) {
        running->runner.group = ow_group_of(group);
        running->runner.group->references++;
        running->runner.error_text = NULL;
        write_plan(&running->runner.plan, running->runner.group, &running->collective, ONWARD_OK);
        if (finalizing) {
            running->runner.plan.name = "finalize";
            running->runner.plan.tag = OW_FINALIZE_TAG;
        }
        status = running->runner.plan.status;
        if (status == ONWARD_OK)
            status = ow_plan_start(&running->runner, end_running, request);
        else
            end_running(running);
    } else {
        if (status == ONWARD_ERR_TRUNCATED || status == ONWARD_ERR_MEMORY)
            ow_collective_refuse(ow_group_of(group), collective, status);
        release_description(collective, ranks);
    }
    ow_leave(group->context);
    return status;
}

int onward_collective_start(onward_group *group, const struct onward_collective *collective,
                            onward_request **request)
{
    return start(group, collective, false, request);
}

int ow_start_finalize_barrier(onward_group *world, onward_request **request)
{
    return start(world, &(struct onward_collective){.kind = ONWARD_BARRIER}, true, request);
}

int onward_combine(const struct onward_reduction *reduction, const struct onward_buffer *left,
                   const struct onward_buffer *right)
{
    char *workspace = NULL;
    int status = check_elements(reduction, left->length);
    if (status == ONWARD_OK &&
        (!is_sound(left) || !is_sound(right) || left->length != right->length))
        status = onward_fail(ONWARD_ERR_ARGUMENT, "combining needs two buffers of one length");
    if (status == ONWARD_OK && (left->layout || right->layout) &&
        !(workspace = malloc(2 * ow_batch_size(reduction))))
        status = onward_fail_errno("cannot combine buffers");
    if (status == ONWARD_OK && left->length > 0)
        ow_place_combine(reduction, ow_place_of(left), ow_place_of(right), ow_place_of(right),
                         left->length, workspace);
    free(workspace);
    ow_buffer_release(left);
    ow_buffer_release(right);
    release_reduction(reduction);
    return status;
}
