/* Communicators. */
#ifndef OM_COMM_H
#define OM_COMM_H

#include "mpi/core/error.h"

#include <onward/list.h>
#include <stdatomic.h>

enum { OM_COMM_MAGIC = 0x436f6d6d };

struct om_comm {
    int magic;
    int peer_count;      /* the ranks that a send or receive may name */
    onward_group *group; /* carries its messages */
    int rank, size;
    bool inter;
    MPI_Comm handle;
    atomic_long references;
    MPI_Errhandler errhandler;       /* under om_lock() */
    struct om_attribute *attributes; /* see core/attribute.h */
    struct om_attached *attached;    /* from MPI_Comm_attach_buffer */
    MPI_Session session;             /* NULL in the world model */
    struct om_topology *topology;    /* see topology.h; NULL if it has none */
    struct onward_list link;
    char name[MPI_MAX_OBJECT_NAME];
};

extern struct om_comm om_comm_world, om_comm_self;

/* NULL if the handle is not a communicator's, or MPI is not running. */
static inline struct om_comm *om_comm_peek(MPI_Comm handle)
{
    struct om_comm *comm = OM_LIKELY(handle == MPI_COMM_WORLD) ? &om_comm_world
                           : om_is_object(handle)              ? (struct om_comm *)handle
                           : handle == MPI_COMM_SELF           ? &om_comm_self
                                                               : NULL;
    return comm && comm->magic == OM_COMM_MAGIC ? comm : NULL;
}

/* Sets the words for a handle that om_comm_peek() refused. */
void om_comm_explain(MPI_Comm handle);

static inline int om_comm_get(MPI_Comm handle, struct om_comm **comm)
{
    *comm = om_comm_peek(handle);
    if (OM_LIKELY(*comm))
        return 0;
    om_comm_explain(handle);
    return MPI_ERR_COMM;
}

/* The same, but MPI_ERR_COMM unless it is an intercommunicator, or unless it is not. */
int om_comm_get_kind(MPI_Comm handle, bool inter, struct om_comm **comm);

/* Makes the communicator of a new group, with its parent's error handler; a NULL group gives
 * MPI_COMM_NULL. It takes over the group and the topology, even on MPI_ERR_NO_MEM. */
int om_comm_adopt(const struct om_comm *parent, onward_group *group, struct om_topology *topology,
                  MPI_Comm *handle);

/* Keep a communicator beyond MPI_Comm_free. The last release runs no callback. Call both unlocked.
 */
void om_comm_hold(struct om_comm *comm);
void om_comm_release(struct om_comm *comm);

/* The communicator whose group has this id, or MPI_COMM_NULL. It is slow: for errors. */
MPI_Comm om_comm_with_id(uint64_t group_id);
/* The same, or NULL, under om_lock(). */
const struct om_comm *om_comm_find(uint64_t group_id);

/* MPI_Init makes MPI_COMM_WORLD and MPI_COMM_SELF with the first. MPI_Finalize deletes their
 * attributes, finalizes Onward, and frees the communicators that are left with the second. */
int om_comms_open(onward_group *world);
void om_comms_close(void);

#endif
