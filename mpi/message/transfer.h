/* One send or receive, as every point-to-point call describes it. */
#ifndef OM_TRANSFER_H
#define OM_TRANSFER_H

#include "mpi/comm/comm.h"
#include "mpi/datatype/datatype.h"
#include "mpi/message/request.h"

/* A ready send is a standard one. */
enum om_mode { OM_STANDARD, OM_SYNCHRONOUS, OM_BUFFERED, OM_RECEIVE };

struct om_transfer {
    enum om_mode mode;
    const void *data;
    MPI_Count count;
    struct om_type *type;
    int rank, tag;
    struct om_comm *comm;
};

/* What a receive from MPI_PROC_NULL gets. */
#define OM_FROM_NOBODY (&(const struct onward_result){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG})

__attribute__((always_inline)) static inline bool om_rank_fits(const struct om_comm *comm,
                                                               bool receiving, int rank)
{
    _Static_assert(MPI_ANY_SOURCE + 1 == 0, "it lies just below the ranks");
    return receiving ? (unsigned)rank + 1 <= (unsigned)comm->peer_count
                     : (unsigned)rank < (unsigned)comm->peer_count;
}

__attribute__((always_inline)) static inline bool om_tag_fits(bool receiving, int tag)
{
    return OM_LIKELY(tag >= 0) || (receiving && tag == MPI_ANY_TAG);
}

/* The communicator's group, if the data is contiguous and every argument is ordinary. */
__attribute__((always_inline)) static inline onward_group *
om_fast_group(bool receiving, const void *data, MPI_Count count, MPI_Datatype datatype, int rank,
              int tag, MPI_Comm handle, size_t *length)
{
    const struct om_comm *comm = om_comm_peek(handle);
    if (!OM_LIKELY(comm && om_rank_fits(comm, receiving, rank) && om_tag_fits(receiving, tag) &&
                   om_is_plain(data, count, datatype, length)))
        return NULL;
    if (!comm->group)
        __builtin_unreachable(); /* which spares the caller its test */
    return comm->group;
}

/* Checks a rank and a tag, which may be wildcards when receiving. */
int om_check_envelope(const struct om_comm *comm, bool receiving, int rank, int tag);

/* Checks the arguments. The transfer borrows the type and the communicator. */
int om_transfer_make(enum om_mode mode, const void *data, MPI_Count count, MPI_Datatype datatype,
                     int rank, int tag, MPI_Comm comm, struct om_transfer *transfer);

int om_transfer_start(const struct om_transfer *transfer, onward_request **request);

/* The same in another group than the communicator's, for a peer that exists, and unbuffered. */
int om_transfer_start_in(onward_group *group, const struct om_transfer *transfer,
                         onward_request **request);

/* Copies the data and sends the copy. MPI_ERR_BUFFER if too little is attached. */
int om_send_buffered(const struct om_transfer *transfer);

/* From MPI_Buffer_attach. */
extern struct om_attached *om_process_attached;

/* Lets go of an attached buffer; its messages go on. NULL is ignored. */
void om_attached_drop(struct om_attached *attached);

#endif
