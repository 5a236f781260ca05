/* Communicators. */
#ifndef OW_MPI_COMM_H
#define OW_MPI_COMM_H

#include "mpi/core/error.h"

#include <onward/list.h>
#include <stdatomic.h>

enum { OW_COMM_MAGIC = 0x436f6d6d };

struct ow_grid {
    int dimensions;
    struct ow_axis {
        int size;
        bool periodic;
    } axes[];
};

static inline size_t ow_grid_size(int dimensions)
{
    return sizeof(struct ow_grid) + (size_t)dimensions * sizeof(struct ow_axis);
}

struct ow_comm {
    int magic;
    int peer_count;      /* the ranks that a send or receive may name */
    onward_group *group; /* carries its messages */
    int rank, size;
    bool inter;
    MPI_Comm handle;
    atomic_long references;
    MPI_Errhandler errhandler;       /* under ow_lock() */
    struct ow_attribute *attributes; /* see core/attribute.h */
    struct ow_attached *attached;    /* from MPI_Comm_attach_buffer */
    struct ow_grid *grid;            /* its Cartesian topology, if it has one */
    struct onward_list link;
    char name[MPI_MAX_OBJECT_NAME];
};

extern struct ow_comm ow_comm_world, ow_comm_self;

/* NULL if the handle is not a communicator's, or MPI is not running. */
static inline struct ow_comm *ow_comm_peek(MPI_Comm handle)
{
    struct ow_comm *comm = OW_LIKELY(handle == MPI_COMM_WORLD) ? &ow_comm_world
                           : ow_is_object(handle)              ? (struct ow_comm *)handle
                           : handle == MPI_COMM_SELF           ? &ow_comm_self
                                                               : NULL;
    return comm && comm->magic == OW_COMM_MAGIC ? comm : NULL;
}

/* Sets the words for a handle that ow_comm_peek() refused. */
void ow_comm_explain(MPI_Comm handle);

static inline int ow_comm_get(MPI_Comm handle, struct ow_comm **comm)
{
    *comm = ow_comm_peek(handle);
    if (OW_LIKELY(*comm))
        return 0;
    ow_comm_explain(handle);
    return MPI_ERR_COMM;
}

/* The same, but MPI_ERR_COMM unless it is an intercommunicator, or unless it is not. */
int ow_comm_get_kind(MPI_Comm handle, bool inter, struct ow_comm **comm);

/* Makes the communicator of a new group, with its parent's error handler; a NULL group gives
 * MPI_COMM_NULL. It takes over the group and the grid, even on MPI_ERR_NO_MEM. */
int ow_comm_adopt(const struct ow_comm *parent, onward_group *group, struct ow_grid *grid,
                  MPI_Comm *handle);

/* Keep a communicator beyond MPI_Comm_free. The last release runs no callback. Call both unlocked.
 */
void ow_comm_hold(struct ow_comm *comm);
void ow_comm_release(struct ow_comm *comm);

/* The communicator whose group has this id, or MPI_COMM_NULL. It is slow: for errors. */
MPI_Comm ow_comm_with_id(uint64_t group_id);

/* MPI_Init makes MPI_COMM_WORLD and MPI_COMM_SELF with the first. MPI_Finalize deletes their
 * attributes, finalizes Onward, and frees the communicators that are left with the second. */
int ow_comms_open(onward_group *world);
void ow_comms_close(void);

#endif
