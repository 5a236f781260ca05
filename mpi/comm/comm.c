/* A communicator's life, and what a program may ask about it. */
#include "mpi/comm/comm.h"

#include "mpi/comm/group.h"
#include "mpi/core/attribute.h"
#include "mpi/core/info.h"
#include "mpi/message/transfer.h"

#include <onward/trace.h>
#include <stdlib.h>

struct om_comm om_comm_world = {.handle = MPI_COMM_WORLD, .name = "MPI_COMM_WORLD"};
struct om_comm om_comm_self = {.handle = MPI_COMM_SELF, .name = "MPI_COMM_SELF"};

static struct onward_list comms = {&comms, &comms};

static void enlist(struct om_comm *comm, onward_group *group, const struct om_comm *parent)
{
    comm->group = group;
    comm->rank = onward_group_rank(group);
    comm->size = onward_group_size(group);
    comm->inter = onward_group_remote_size(group) > 0;
    comm->peer_count = comm->inter ? onward_group_remote_size(group) : comm->size;
    comm->session = parent ? parent->session : NULL;
    comm->references = 1;
    comm->magic = OM_COMM_MAGIC;
    om_lock();
    comm->errhandler = parent ? parent->errhandler : MPI_ERRORS_ARE_FATAL;
    om_errhandler_hold(comm->errhandler);
    onward_list_append(&comms, &comm->link);
    om_unlock();
}

static void delist(struct om_comm *comm)
{
    om_lock();
    onward_list_remove(&comm->link);
    om_unlock();
    *(volatile int *)&comm->magic = 0; /* or the compiler drops a store before free() */
    om_attributes_discard(&comm->attributes);
    om_errhandler_release(comm->errhandler);
    om_attached_drop(comm->attached);
    free(comm->topology);
    if (om_is_object(comm->handle))
        free(comm);
}

static void tell_name(const struct om_comm *comm)
{
    onward_trace_tell(ONWARD_TRACE_NAME,
                      &(struct onward_trace_transfer){.group_id = onward_group_id(comm->group),
                                                      .group_name = comm->name});
}

int om_comms_open(onward_group *world)
{
    onward_group *self;
    int error = onward_group_create(world, 1, &(int){onward_group_rank(world)}, 0, &self);
    if (error)
        return error;
    enlist(&om_comm_world, world, NULL);
    enlist(&om_comm_self, self, NULL);
    tell_name(&om_comm_world);
    tell_name(&om_comm_self);
    return 0;
}

void om_comms_close(void)
{
    ONWARD_LIST_EACH (node, &comms)
        delist(ONWARD_CONTAINER(node, struct om_comm, link));
}

int om_comm_adopt(const struct om_comm *parent, onward_group *group, struct om_topology *topology,
                  MPI_Comm *handle)
{
    struct om_comm *comm = group ? calloc(1, sizeof *comm) : NULL;
    if (!comm) {
        int error = group ? om_no_memory() : 0;
        onward_group_free(group);
        free(topology);
        *handle = MPI_COMM_NULL;
        return error;
    }
    comm->topology = topology;
    *handle = comm->handle = (MPI_Comm)comm;
    enlist(comm, group, parent);
    return 0;
}

void om_comm_hold(struct om_comm *comm)
{
    comm->references++;
}

void om_comm_release(struct om_comm *comm)
{
    if (--comm->references > 0)
        return;
    onward_group *group = comm->group;
    delist(comm);
    onward_group_free(group);
}

int om_comm_get_kind(MPI_Comm handle, bool inter, struct om_comm **comm)
{
    int error = om_comm_get(handle, comm);
    if (!error && (*comm)->inter != inter)
        return OM_FAIL(MPI_ERR_COMM, inter ? "this needs an intercommunicator"
                                           : "this does not take an intercommunicator");
    return error;
}

void om_comm_explain(MPI_Comm handle)
{
    if (om_check_running() == 0)
        onward_fail(MPI_ERR_COMM, "the communicator is %s",
                    handle == MPI_COMM_NULL ? "MPI_COMM_NULL" : "freed, or was never made");
}

const struct om_comm *om_comm_find(uint64_t group_id)
{
    ONWARD_LIST_EACH (node, &comms) {
        const struct om_comm *comm = ONWARD_CONTAINER(node, struct om_comm, link);
        if (onward_group_id(comm->group) == group_id)
            return comm;
    }
    return NULL;
}

MPI_Comm om_comm_with_id(uint64_t group_id)
{
    om_lock();
    const struct om_comm *comm = om_comm_find(group_id);
    MPI_Comm found = comm ? comm->handle : MPI_COMM_NULL;
    om_unlock();
    return found;
}

int PMPI_Comm_free(MPI_Comm *comm)
{
    struct om_comm *self;
    int error = OM_CHECK_POINTER(comm);
    if (error || (error = om_comm_get(*comm, &self)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    if (!om_is_object(*comm))
        error = OM_FAIL(MPI_ERR_COMM, "a predefined communicator cannot be freed");
    if (error || (error = om_attributes_clear(&self->attributes, *comm)))
        return om_raise(*comm, __func__, error);
    om_comm_release(self);
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int PMPI_Comm_rank(MPI_Comm comm, int *rank)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(rank)))
        *rank = self->rank;
    return om_raise(comm, __func__, error);
}

int PMPI_Comm_size(MPI_Comm comm, int *size)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(size)))
        *size = self->size;
    return om_raise(comm, __func__, error);
}

int PMPI_Comm_remote_size(MPI_Comm comm, int *size)
{
    struct om_comm *self;
    int error = om_comm_get_kind(comm, true, &self);
    if (!error && !(error = OM_CHECK_POINTER(size)))
        *size = self->peer_count;
    return om_raise(comm, __func__, error);
}

int PMPI_Comm_test_inter(MPI_Comm comm, int *flag)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(flag)))
        *flag = self->inter;
    return om_raise(comm, __func__, error);
}

/* With no spawning, no process has a parent. Libraries ask as a matter of course. */
int PMPI_Comm_get_parent(MPI_Comm *parent)
{
    int error = OM_CHECK_POINTER(parent);
    if (!error)
        *parent = MPI_COMM_NULL;
    return om_raise(MPI_COMM_NULL, __func__, error);
}

/* Makes *result no better than the likeness of one side of each. */
static int compare_side(const struct om_comm *a, const struct om_comm *b, bool remote, int *result)
{
    struct om_ranks *first = om_ranks_of(a, remote), *second = om_ranks_of(b, remote);
    int likeness,
        error = first && second ? om_ranks_compare(first, second, &likeness) : om_no_memory();
    if (!error && likeness != MPI_IDENT && *result != MPI_UNEQUAL)
        *result = likeness;
    free(first);
    free(second);
    return error;
}

int PMPI_Comm_compare(MPI_Comm comm1, MPI_Comm comm2, int *result)
{
    struct om_comm *a, *b;
    int error = om_comm_get(comm1, &a);
    if (error || (error = om_comm_get(comm2, &b)) || (error = OM_CHECK_POINTER(result)))
        return om_raise(comm1, __func__, error);
    *result = a == b ? MPI_IDENT : a->inter == b->inter ? MPI_CONGRUENT : MPI_UNEQUAL;
    if (*result == MPI_CONGRUENT && !(error = compare_side(a, b, false, result)) && a->inter)
        error = compare_side(a, b, true, result);
    return om_raise(comm1, __func__, error);
}

int PMPI_Comm_set_name(MPI_Comm comm, const char *comm_name)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(comm_name))) {
        om_lock();
        int length = om_copy_text(self->name, sizeof self->name, comm_name);
        while (length > 0 &&
               self->name[length - 1] == ' ') /* the standard says they do not count */
            self->name[--length] = '\0';
        tell_name(self);
        om_unlock();
    }
    return om_raise(comm, __func__, error);
}

int PMPI_Comm_get_name(MPI_Comm comm, char *comm_name, int *resultlen)
{
    struct om_comm *self = NULL;
    int error = comm == MPI_COMM_NULL ? 0 : om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(comm_name)) &&
        !(error = OM_CHECK_POINTER(resultlen))) {
        om_lock();
        *resultlen =
            om_copy_text(comm_name, MPI_MAX_OBJECT_NAME, self ? self->name : "MPI_COMM_NULL");
        om_unlock();
    }
    return om_raise(comm, __func__, error);
}

/* No hint changes what Onward does, and MPI_Comm_get_info gives only the hints that are in use. */
int PMPI_Comm_set_info(MPI_Comm comm, MPI_Info info)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    return om_raise(comm, __func__, error ? error : om_info_check(info));
}

int PMPI_Comm_get_info(MPI_Comm comm, MPI_Info *info_used)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (error || (error = OM_CHECK_POINTER(info_used)))
        return om_raise(comm, __func__, error);
    error = PMPI_Info_create(info_used);
    return error ? error : PMPI_Info_set(*info_used, "mpi_memory_alloc_kinds", "mpi,system");
}
