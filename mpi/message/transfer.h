/* One send or receive, as every point-to-point call describes it. */
#ifndef OW_MPI_TRANSFER_H
#define OW_MPI_TRANSFER_H

#include "mpi/comm/comm.h"
#include "mpi/datatype/datatype.h"
#include "mpi/message/request.h"

/* A ready send is a standard one. */
enum ow_mode { OW_STANDARD, OW_SYNCHRONOUS, OW_BUFFERED, OW_RECEIVE };

struct ow_transfer {
    enum ow_mode mode;
    const void *data;
    MPI_Count count;
    struct ow_type *type;
    int rank, tag;
    struct ow_comm *comm;
};

/* What a receive from MPI_PROC_NULL gets. */
#define OW_FROM_NOBODY (&(const struct onward_result){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG})

/* Checks a rank and a tag, which may be wildcards when receiving. */
int ow_check_envelope(const struct ow_comm *comm, bool receiving, int rank, int tag);

/* Checks the arguments. The transfer borrows the type and the communicator. */
int ow_transfer_make(enum ow_mode mode, const void *data, MPI_Count count, MPI_Datatype datatype,
                     int rank, int tag, MPI_Comm comm, struct ow_transfer *transfer);

int ow_transfer_start(const struct ow_transfer *transfer, onward_request **request);

/* Copies the data and sends the copy. MPI_ERR_BUFFER if too little is attached. */
int ow_send_buffered(const struct ow_transfer *transfer);

/* From MPI_Buffer_attach. */
extern struct ow_attached *ow_process_attached;

/* Lets go of an attached buffer; its messages go on. NULL is ignored. */
void ow_attached_drop(struct ow_attached *attached);

#endif
