/* Communicators that are made from groups alone. Their ranks meet in the job's own group. */
#include "mpi/comm/group.h"
#include "mpi/core/info.h"
#include "mpi/core/object.h"

#include <string.h>

/* Stands for the parent that these calls lack. It passes on the handler and the session, and takes
 * the errors. */
struct parent {
    struct om_comm comm;
    const struct om_ranks *ranks;
    int tag;
};

/* FNV-1a. Only calls that overlap in time, on different threads, need their tags to differ. */
static int tag_of(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return (int)(hash >> 1);
}

static int open_parent(struct parent *parent, MPI_Group group, const char *stringtag, MPI_Info info,
                       MPI_Errhandler errhandler, const MPI_Comm *newcomm)
{
    *parent = (struct parent){{.magic = OM_COMM_MAGIC, .errhandler = MPI_ERRORS_ARE_FATAL}};
    int error = om_check_running();
    if (error || (error = om_object_set_errhandler(OM_COMM, &parent->comm, errhandler)) ||
        (error = om_ranks_get(group, &parent->ranks)) || (error = om_info_check(info)) ||
        (error = OM_CHECK_POINTER(stringtag)) || (error = OM_CHECK_POINTER(newcomm)))
        return error;
    if (strlen(stringtag) > MPI_MAX_STRINGTAG_LEN)
        return OM_FAIL(MPI_ERR_ARG, "the string tag is longer than MPI_MAX_STRINGTAG_LEN");
    if (parent->ranks->size > 0 && om_ranks_own(parent->ranks) == MPI_UNDEFINED)
        return OM_FAIL(MPI_ERR_GROUP, "this process is not in the group; give MPI_GROUP_EMPTY");
    parent->comm.session = parent->ranks->session;
    parent->tag = tag_of(stringtag);
    return 0;
}

static int close_parent(struct parent *parent, const char *call, int error)
{
    error = om_raise((MPI_Comm)&parent->comm, call, error);
    om_errhandler_release(parent->comm.errhandler);
    return error;
}

static int create(const struct parent *parent, onward_group **group)
{
    return onward_group_create(om_comm_world.group, parent->ranks->size, parent->ranks->job_ranks,
                               parent->tag, group);
}

int PMPI_Comm_create_from_group(MPI_Group group, const char *stringtag, MPI_Info info,
                                MPI_Errhandler errhandler, MPI_Comm *newcomm)
{
    struct parent parent;
    onward_group *made;
    int error = open_parent(&parent, group, stringtag, info, errhandler, newcomm);
    if (!error && !(error = create(&parent, &made)))
        error = om_comm_adopt(&parent.comm, made, NULL, newcomm);
    return close_parent(&parent, __func__, error);
}

static int check_leader(const struct om_ranks *ranks, int leader)
{
    if (leader >= 0 && leader < ranks->size)
        return 0;
    return OM_FAIL(MPI_ERR_RANK, "there is no leader %d in a group of %d", leader, ranks->size);
}

static int connect_sides(const struct parent *parent, int leader, MPI_Group remote_group,
                         int remote_leader, onward_group **inter)
{
    const struct om_ranks *remote = NULL;
    int error = 0;
    *inter = NULL;
    if (parent->ranks->size == 0 || remote_group == MPI_GROUP_EMPTY ||
        (error = check_leader(parent->ranks, leader)))
        return error;
    if (om_ranks_own(parent->ranks) == leader && ((error = om_ranks_get(remote_group, &remote)) ||
                                                  (error = check_leader(remote, remote_leader))))
        return error;
    onward_group *side;
    if ((error = create(parent, &side)))
        return error;
    error = onward_group_connect(side, leader, om_comm_world.group,
                                 remote ? remote->job_ranks[remote_leader] : 0, parent->tag, inter);
    onward_group_free(side);
    return error;
}

int PMPI_Intercomm_create_from_groups(MPI_Group local_group, int local_leader,
                                      MPI_Group remote_group, int remote_leader,
                                      const char *stringtag, MPI_Info info,
                                      MPI_Errhandler errhandler, MPI_Comm *newintercomm)
{
    struct parent parent;
    onward_group *made;
    int error = open_parent(&parent, local_group, stringtag, info, errhandler, newintercomm);
    if (!error &&
        !(error = connect_sides(&parent, local_leader, remote_group, remote_leader, &made)))
        error = om_comm_adopt(&parent.comm, made, NULL, newintercomm);
    return close_parent(&parent, __func__, error);
}
