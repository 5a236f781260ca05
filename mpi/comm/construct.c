/* Making communicators. */
#include "mpi/comm/group.h"
#include "mpi/comm/topology.h"
#include "mpi/core/attribute.h"
#include "mpi/core/info.h"
#include "mpi/message/request.h"

#include <stdlib.h>
#include <string.h>

static int copy_extras(struct om_comm *from, struct om_comm *to)
{
    if (from->topology) {
        size_t size = from->topology->size;
        if (!(to->topology = malloc(size)))
            return om_no_memory();
        memcpy(to->topology, from->topology, size);
    }
    int error = om_attributes_copy(&from->attributes, from->handle, &to->attributes);
    if (error)
        om_attributes_clear(&to->attributes, to->handle);
    return error;
}

/* Without a request it blocks. */
static int duplicate(MPI_Comm handle, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request)
{
    struct om_comm *comm;
    int error = om_comm_get(handle, &comm);
    if (error || (error = om_info_check(info)) || (error = OM_CHECK_POINTER(newcomm)))
        return error;
    onward_group *group;
    onward_request *running = NULL;
    *newcomm = MPI_COMM_NULL;
    error = request ? onward_group_idup(comm->group, &group, &running)
                    : onward_group_dup(comm->group, &group);
    if (!error && !(error = om_comm_adopt(comm, group, NULL, newcomm)) &&
        (error = copy_extras(comm, (struct om_comm *)*newcomm))) {
        om_comm_release((struct om_comm *)*newcomm);
        *newcomm = MPI_COMM_NULL;
    }
    if (error && running)
        om_request_wait(running, MPI_STATUS_IGNORE);
    else if (!error && request)
        *request = om_request_plain(running);
    return error;
}

int PMPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    return om_raise(comm, __func__, duplicate(comm, MPI_INFO_NULL, newcomm, NULL));
}

int PMPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    return om_raise(comm, __func__, duplicate(comm, info, newcomm, NULL));
}

int PMPI_Comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    int error = OM_CHECK_POINTER(request);
    return om_raise(comm, __func__,
                    error ? error : duplicate(comm, MPI_INFO_NULL, newcomm, request));
}

int PMPI_Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request)
{
    int error = OM_CHECK_POINTER(request);
    return om_raise(comm, __func__, error ? error : duplicate(comm, info, newcomm, request));
}

/* MPI_UNDEFINED is negative, which is what Onward takes for no colour. */
static int split(const struct om_comm *comm, int colour, int key, MPI_Comm *newcomm)
{
    onward_group *part;
    int error = OM_CHECK_POINTER(newcomm);
    if (error || (error = onward_group_split(comm->group, colour, key, &part)))
        return error;
    return om_comm_adopt(comm, part, NULL, newcomm);
}

int PMPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    struct om_comm *parent;
    int error = om_comm_get(comm, &parent);
    if (!error && color < 0 && color != MPI_UNDEFINED)
        error = OM_FAIL(MPI_ERR_ARG, "the colour is %d; give 0 or more, or MPI_UNDEFINED", color);
    return om_raise(comm, __func__, error ? error : split(parent, color, key, newcomm));
}

/* The one resource that Onward splits by is a host's memory; any other gives MPI_COMM_NULL. */
static int colour_by_type(int split_type, MPI_Info info, int *colour)
{
    bool guided =
        split_type == MPI_COMM_TYPE_HW_GUIDED || split_type == MPI_COMM_TYPE_RESOURCE_GUIDED;
    if (!guided && split_type != MPI_COMM_TYPE_SHARED && split_type != MPI_COMM_TYPE_HW_UNGUIDED &&
        split_type != MPI_UNDEFINED)
        return OM_FAIL(MPI_ERR_ARG, "%d is no MPI_COMM_TYPE_ constant", split_type);
    const char *resource = guided ? om_info_value(info, "mpi_hw_resource_type") : NULL;
    bool by_host =
        split_type == MPI_COMM_TYPE_SHARED || (resource && !strcmp(resource, "mpi_shared_memory"));
    *colour = by_host ? onward_host_of(om_comm_world.rank) : MPI_UNDEFINED;
    return 0;
}

int PMPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    struct om_comm *parent;
    int colour, error = om_comm_get(comm, &parent);
    if (!error && !(error = om_info_check(info)) &&
        !(error = colour_by_type(split_type, info, &colour)))
        error = split(parent, colour, key, newcomm);
    return om_raise(comm, __func__, error);
}

/* The ranks in `comm` of a group's members. The caller frees *list, also after an error. */
static int locate(const struct om_comm *comm, const struct om_ranks *members, int **list)
{
    struct om_ranks *all = om_ranks_of(comm, false);
    int *index = all ? om_ranks_index(all) : NULL;
    *list = malloc(((size_t)members->size + 1) * sizeof **list);
    int error = index && *list ? 0 : om_no_memory();
    for (int i = 0; i < members->size && !error; i++)
        if (((*list)[i] = index[members->job_ranks[i]]) == MPI_UNDEFINED)
            error = OM_FAIL(MPI_ERR_GROUP, "rank %d of the group is not in the communicator", i);
    free(index);
    free(all);
    return error;
}

/* Ranks may give different groups that share no member, so a group's colour is its first member. */
int PMPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    struct om_comm *parent;
    const struct om_ranks *members;
    int *list = NULL, error = om_comm_get(comm, &parent);
    if (!error && !(error = om_ranks_get(group, &members)) &&
        !(error = locate(parent, members, &list))) {
        int key = om_ranks_own(members);
        int colour = key == MPI_UNDEFINED ? MPI_UNDEFINED
                     : parent->inter      ? 0
                                          : members->job_ranks[0];
        error = split(parent, colour, key, newcomm);
    }
    free(list);
    return om_raise(comm, __func__, error);
}

static int check_tag(int tag)
{
    return tag >= 0 ? 0 : OM_FAIL(MPI_ERR_TAG, "the tag is negative: %d", tag);
}

int PMPI_Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    struct om_comm *parent;
    const struct om_ranks *members;
    onward_group *made;
    int *list = NULL, error = om_comm_get_kind(comm, false, &parent);
    if (!error && !(error = om_ranks_get(group, &members)) && !(error = check_tag(tag)) &&
        !(error = OM_CHECK_POINTER(newcomm)) && !(error = locate(parent, members, &list)) &&
        !(error = onward_group_create(parent->group, members->size, list, tag, &made)))
        error = om_comm_adopt(parent, made, NULL, newcomm);
    free(list);
    return om_raise(comm, __func__, error);
}

int PMPI_Intercomm_create(MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm,
                          int remote_leader, int tag, MPI_Comm *newintercomm)
{
    struct om_comm *side, *bridge = NULL;
    onward_group *inter;
    int error = om_comm_get_kind(local_comm, false, &side);
    if (!error && side->rank == local_leader && !(error = om_comm_get(peer_comm, &bridge)))
        error = check_tag(tag);
    if (!error && !(error = OM_CHECK_POINTER(newintercomm)) &&
        !(error = onward_group_connect(side->group, local_leader, bridge ? bridge->group : NULL,
                                       remote_leader, tag, &inter)))
        error = om_comm_adopt(side, inter, NULL, newintercomm);
    return om_raise(local_comm, __func__, error);
}

int PMPI_Intercomm_merge(MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    struct om_comm *inter;
    onward_group *merged;
    int error = om_comm_get_kind(intercomm, true, &inter);
    if (!error && !(error = OM_CHECK_POINTER(newintracomm)) &&
        !(error = onward_group_merge(inter->group, high, &merged)))
        error = om_comm_adopt(inter, merged, NULL, newintracomm);
    return om_raise(intercomm, __func__, error);
}
