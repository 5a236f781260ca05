/* Groups of listed ranks, which only those ranks take part in making. */
#include "group/group.h"
#include "request/request.h"

#include <onward/coll_plan.h>
#include <stdlib.h>

int ow_check_rank_list(const int *ranks, int count, int size)
{
    bool *seen = calloc((size_t)size, sizeof *seen);
    int status = seen ? ONWARD_OK : onward_fail_errno("cannot check a list of ranks");
    for (int i = 0; seen && i < count && status == ONWARD_OK; i++) {
        status = ow_check_group_rank(ranks[i], size);
        if (status == ONWARD_OK && seen[ranks[i]])
            status =
                onward_fail(ONWARD_ERR_ARGUMENT, "rank %d would be in the group twice", ranks[i]);
        else if (status == ONWARD_OK)
            seen[ranks[i]] = true;
    }
    free(seen);
    return status;
}

int ow_check_parent(const onward_group *parent)
{
    if (ow_group_is_inter(ow_group_of(parent)))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "an inter-group can be duplicated, split or merged, and no more");
    ow_enter(parent->context);
    int status = ow_in_callback(parent->context) ? ow_refuse_wait() : ONWARD_OK;
    ow_unlock(parent->context);
    return status;
}

static bool is_complete(void *request)
{
    return ((onward_request *)request)->flags & OW_DONE;
}

int ow_group_await(int status, onward_request **request, struct onward_result *result)
{
    if (status != ONWARD_OK)
        return status;
    onward_context *context = (*request)->context;
    ow_enter(context);
    ow_wait_regardless(context, is_complete, *request);
    if (result)
        *result = (*request)->result;
    status = ow_request_explain(*request);
    ow_request_release(*request);
    ow_leave(context);
    return status;
}

/* Passes an id down a binomial tree of the listed ranks. An id of 0 passes on a failure. */
static int broadcast_id(struct ow_group *parent, const int *ranks, int count, int index, int tag,
                        uint64_t *id)
{
    onward_group *channel = &parent->whole;
    onward_request *request;
    int status = ONWARD_OK, lowest_bit = index & -index;
    if (index == 0) {
        *id = ow_group_new_id(parent);
    } else {
        status = onward_irecv(channel, id, sizeof *id, ranks[index - lowest_bit], tag, &request);
        status = ow_group_await(status, &request, NULL);
    }
    if (status != ONWARD_OK)
        *id = 0;
    else if (*id == 0)
        status = onward_fail(ONWARD_ERR_PEER_LOST, "a rank of the new group has been lost");
    for (int step = 1 << 30; step > 0; step /= 2) {
        if (step >= count - index || (index > 0 && step >= lowest_bit))
            continue;
        int sent = onward_isend(channel, id, sizeof *id, ranks[index + step], tag, &request);
        sent = ow_group_await(sent, &request, NULL);
        status = status == ONWARD_OK ? sent : status;
    }
    return status;
}

/* Checks the list, and sets *index to where this rank is in it, or to `count`. */
static int find_self(const struct ow_group *parent, int count, const int *ranks, int *index)
{
    if (count < 0 || (count > 0 && !ranks))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a group needs a list of ranks, and their count");
    for (*index = 0; *index < count && ranks[*index] != parent->base.rank;)
        ++*index;
    return ow_check_rank_list(ranks, count, parent->size);
}

static int make(const struct ow_group *parent, int count, const int *ranks, int index, uint64_t id,
                onward_group **group)
{
    if (index == count) {
        *group = NULL;
        return ONWARD_OK;
    }
    struct ow_group *made = ow_group_allocate(count);
    if (!made)
        return ONWARD_ERR_MEMORY;
    for (int i = 0; i < count; i++)
        made->job_ranks[i] = ow_group_job_rank(parent, parent->first + ranks[i]);
    ow_group_arrange(made, index, count, count);
    *group = ow_group_publish(made, parent, id);
    return ONWARD_OK;
}

int onward_group_create(onward_group *parent, int count, const int *ranks, int tag,
                        onward_group **group)
{
    struct ow_group *from = ow_group_of(parent);
    uint64_t id = 0;
    int index = 0, status = ow_check_parent(parent);
    if (status == ONWARD_OK)
        status = find_self(from, count, ranks, &index);
    if (status == ONWARD_OK && index < count)
        status = broadcast_id(from, ranks, count, index, tag, &id);
    return status == ONWARD_OK ? make(from, count, ranks, index, id, group) : status;
}

/* Paths are numbered as the nodes of a heap are. Subgroups that share no rank can share an id. */
int onward_coll_subgroup(onward_group *parent, int count, const int *ranks, onward_group **subgroup)
{
    struct ow_group *from = ow_group_of(parent);
    uint64_t path = ow_group_path(from);
    if (path > OW_SUBGROUPS || from->subgroups == OW_SUBGROUPS)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a group has at most %d subgroups, and they nest two deep: leave a coll "
                           "component out",
                           OW_SUBGROUPS);
    uint64_t child = path * OW_SUBGROUPS + (uint64_t)++from->subgroups;
    int index = 0, status = find_self(from, count, ranks, &index);
    if (status != ONWARD_OK)
        return status;
    return make(from, count, ranks, index, parent->id + ((child - path) << OW_SERIAL_BITS),
                subgroup);
}
