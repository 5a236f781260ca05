/* A rank's neighbours in a group. */
#include "group/group.h"

#include <stdlib.h>

/* Returns ONWARD_OK, having copied the list. */
static int copy_list(const onward_group *group, const int *list, int count, int *copy)
{
    for (int i = 0; i < count; i++) {
        int status =
            list[i] == ONWARD_NO_RANK ? ONWARD_OK : ow_check_group_rank(list[i], group->peer_count);
        if (status != ONWARD_OK)
            return status;
        copy[i] = list[i];
    }
    return ONWARD_OK;
}

int onward_group_set_neighbours(onward_group *group, const struct onward_neighbours *neighbours)
{
    struct ow_group *self = ow_group_of(group);
    int sources = neighbours->source_count, destinations = neighbours->destination_count;
    if (self->neighbours || ow_group_is_inter(self))
        return onward_fail(ONWARD_ERR_STATE, "a group gets its neighbours once, and an inter-group "
                                             "has none");
    if (sources < 0 || destinations < 0 || (sources > 0 && !neighbours->sources) ||
        (destinations > 0 && !neighbours->destinations) || (neighbours->grid && destinations % 2))
        return onward_fail(ONWARD_ERR_ARGUMENT, "neighbours are two lists of ranks with their "
                                                "counts, which are even on a grid");
    struct onward_neighbours *copy =
        malloc(sizeof *copy + ((size_t)sources + (size_t)destinations) * sizeof(int));
    if (!copy)
        return onward_fail_errno("cannot keep a group's neighbours");
    int *lists = (int *)(copy + 1);
    *copy =
        (struct onward_neighbours){sources, destinations, lists, lists + sources, neighbours->grid};
    int status = copy_list(group, neighbours->sources, sources, lists);
    if (status == ONWARD_OK)
        status = copy_list(group, neighbours->destinations, destinations, lists + sources);
    if (status == ONWARD_OK)
        self->neighbours = copy;
    else
        free(copy);
    return status;
}

const struct onward_neighbours *onward_group_neighbours(const onward_group *group)
{
    return ow_group_of(group)->neighbours;
}
