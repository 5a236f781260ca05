#include "mpi/comm/comm.h"

#include "mpi/core/attribute.h"

struct ow_comm ow_comm_world = {.handle = MPI_COMM_WORLD, .name = "MPI_COMM_WORLD"};
struct ow_comm ow_comm_self = {.handle = MPI_COMM_SELF, .name = "MPI_COMM_SELF"};

static struct onward_list comms = {&comms, &comms};

static void enlist(struct ow_comm *comm, onward_group *group, MPI_Errhandler errhandler)
{
    comm->group = group;
    comm->rank = onward_group_rank(group);
    comm->size = comm->peer_count = onward_group_size(group);
    comm->errhandler = errhandler;
    ow_errhandler_hold(errhandler);
    comm->magic = OW_COMM_MAGIC;
    ow_lock();
    onward_list_append(&comms, &comm->link);
    ow_unlock();
}

int ow_comms_open(onward_group *world)
{
    enlist(&ow_comm_world, world, MPI_ERRORS_ARE_FATAL);
    return 0;
}

void ow_comms_close(void)
{
    while (!onward_list_empty(&comms)) {
        struct ow_comm *comm = ONWARD_CONTAINER(onward_list_pop(&comms), struct ow_comm, link);
        comm->magic = 0;
        ow_attributes_discard(&comm->attributes);
        ow_errhandler_release(comm->errhandler);
    }
}

void ow_comm_explain(MPI_Comm handle)
{
    if (ow_check_running() == 0)
        onward_fail(MPI_ERR_COMM, "the communicator is %s",
                    handle == MPI_COMM_NULL ? "MPI_COMM_NULL" : "freed, or was never made");
}

MPI_Comm ow_comm_with_id(uint64_t group_id)
{
    MPI_Comm found = MPI_COMM_NULL;
    ow_lock();
    ONWARD_LIST_EACH (node, &comms) {
        struct ow_comm *comm = ONWARD_CONTAINER(node, struct ow_comm, link);
        if (onward_group_id(comm->group) == group_id)
            found = comm->handle;
    }
    ow_unlock();
    return found;
}

int PMPI_Comm_rank(MPI_Comm comm, int *rank)
{
    struct ow_comm *self;
    int error = ow_comm_get(comm, &self);
    if (!error && !(error = OW_CHECK_POINTER(rank)))
        *rank = self->rank;
    return ow_raise(comm, __func__, error);
}

int PMPI_Comm_size(MPI_Comm comm, int *size)
{
    struct ow_comm *self;
    int error = ow_comm_get(comm, &self);
    if (!error && !(error = OW_CHECK_POINTER(size)))
        *size = self->size;
    return ow_raise(comm, __func__, error);
}
