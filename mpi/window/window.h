/* Windows. The front keeps what only MPI has: epochs, displacement units, names and hints. */
#ifndef OM_WINDOW_H
#define OM_WINDOW_H

#include "mpi/core/object.h"

#include <stdatomic.h>

/* The access epoch of the whole window. From OM_FENCED on, it reaches every rank. */
enum om_epoch {
    OM_NO_EPOCH,
    OM_AFTER_FENCE, /* which is an epoch only once an access follows */
    OM_STARTED,
    OM_FENCED,
    OM_LOCKED_ALL,
    OM_LOCKED_ALL_UNCHECKED, /* by MPI_MODE_NOCHECK, so that no lock was taken */
};

/* The epoch towards one rank. */
enum om_target_epoch { OM_CLOSED, OM_IN_GROUP, OM_LOCKED, OM_LOCKED_UNCHECKED };

struct om_target {
    MPI_Aint unit;
    _Atomic int epoch;
};

/* The ranks that MPI_Win_start or MPI_Win_post named. */
struct om_partners {
    int *ranks;
    int count;
};

struct om_win {
    struct om_object object;
    onward_window *window;
    int size;
    _Atomic int epoch;
    atomic_int locks; /* on single ranks */
    struct om_partners targets, origins;
    bool posted;
    int *rank_of; /* by rank of the job */

    void *base;
    MPI_Aint length;
    int unit, flavor, model;
    MPI_Group group;
    MPI_Info hints;
    char name[MPI_MAX_OBJECT_NAME];
    struct om_target to[];
};

/* NULL if the handle is not a window's, or MPI is not running. */
static inline struct om_win *om_win_peek(MPI_Win handle)
{
    return OM_LIKELY(om_context) ? om_object_peek(OM_WIN, handle) : NULL;
}

static inline int om_win_get(MPI_Win handle, struct om_win **win)
{
    if (OM_LIKELY(*win = om_win_peek(handle)))
        return 0;
    if (om_check_running() == 0)
        om_object_refuse(OM_WIN);
    return MPI_ERR_WIN;
}

static inline int om_win_raise(MPI_Win handle, const char *call, int error)
{
    return om_raise_on(OM_WIN, handle, call, error == ONWARD_ERR_RANGE ? MPI_ERR_RMA_RANGE : error);
}

static inline bool om_win_has(const struct om_win *win, int rank)
{
    return OM_LIKELY((unsigned)rank < (unsigned)win->size);
}

static inline int om_win_check_rank(const struct om_win *win, int rank)
{
    return om_win_has(win, rank)
               ? 0
               : OM_FAIL(MPI_ERR_RANK, "there is no rank %d: the window has ranks 0 to %d", rank,
                         win->size - 1);
}

/* Epochs only decide which calls are errors, so they order nothing. */
static inline int om_epoch_of(const _Atomic int *epoch)
{
    return atomic_load_explicit(epoch, memory_order_relaxed);
}

static inline void om_set_epoch(_Atomic int *epoch, int value)
{
    atomic_store_explicit(epoch, value, memory_order_relaxed);
}

/* MPI_ERR_RMA_SYNC while any epoch but that of a fence is open. */
int om_win_check_closed(const struct om_win *win);

/* For a window's spec. */
const struct onward_reduction *om_win_find_operation(unsigned operation);

#endif
