/* Buffered sends. The attached buffer only sets a budget: the copies live on the heap, so they
 * never fail by fragmentation. All of this is under the context's lock. */
#include "mpi/message/transfer.h"
#include "mpi/session/session.h"

#include <stdatomic.h>
#include <stdlib.h>

struct om_attached {
    void *address;
    size_t capacity, used;
    struct onward_list entries; /* oldest first */
    atomic_size_t references;   /* its owner's, and one for each message */
};

/* A message on its way, or a flush that waits for the messages before it. */
struct entry {
    struct onward_list link;
    struct om_attached *attached;
    onward_request *flush;
    size_t cost;
    char data[];
};
_Static_assert(sizeof(struct entry) <= MPI_BSEND_OVERHEAD, "programs reserve no more than this");

struct om_attached *om_process_attached;

static void settle(struct om_attached *attached)
{
    while (!onward_list_empty(&attached->entries) &&
           ONWARD_CONTAINER(attached->entries.next, struct entry, link)->flush) {
        struct entry *entry =
            ONWARD_CONTAINER(onward_list_pop(&attached->entries), struct entry, link);
        onward_request_complete(entry->flush, &(struct onward_result){0});
        free(entry);
    }
}

static void sent(const struct onward_result *result, void *argument)
{
    struct entry *entry = argument;
    struct om_attached *attached = entry->attached;
    (void)result; /* only a lost peer fails a send, and that ends the job */
    attached->used -= entry->cost;
    onward_list_remove(&entry->link);
    free(entry);
    settle(attached);
    om_attached_drop(attached);
}

static int send_copy(struct om_attached *attached, const struct om_transfer *transfer)
{
    size_t length = (size_t)transfer->count * transfer->type->size;
    size_t cost = sizeof(struct entry) + length;
    if (!attached)
        return OM_FAIL(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    if (cost > attached->capacity - attached->used)
        return OM_FAIL(MPI_ERR_BUFFER,
                       "%zu bytes and MPI_BSEND_OVERHEAD do not fit in the attached buffer, which "
                       "has %zu of %zu free; attach more, or MPI_BUFFER_AUTOMATIC",
                       length, attached->capacity - attached->used, attached->capacity);
    struct entry *entry = malloc(cost);
    if (!entry)
        return om_no_memory();
    *entry = (struct entry){.attached = attached, .cost = cost};
    om_type_pack(transfer->type, transfer->data, 0, entry->data, length);
    onward_request *request;
    int error = onward_isend(transfer->comm->group, entry->data, length, transfer->rank,
                             transfer->tag, &request);
    if (error || onward_request_peek(request, NULL)) {
        free(entry);
        return error ? error : onward_request_free(request);
    }
    attached->used += cost;
    attached->references++;
    onward_list_append(&attached->entries, &entry->link);
    /* The send cannot be taken back, and nothing else would tell when its copy is free. */
    if (onward_request_then(request, sent, entry))
        onward_abort(MPI_ERR_NO_MEM, "MPI_Bsend: %s", onward_last_error());
    return onward_request_free(request);
}

int om_send_buffered(const struct om_transfer *transfer)
{
    /* Earlier messages may have been received by now. Passes find that out, and make room. */
    int error, events = 0;
    do {
        onward_context_lock(om_context);
        const struct om_session *session = om_object_peek(OM_SESSION, transfer->comm->session);
        struct om_attached *own = transfer->comm->attached;
        own = own || !session ? own : session->attached;
        error = send_copy(own ? own : om_process_attached, transfer);
        onward_context_unlock(om_context);
    } while (error == MPI_ERR_BUFFER && (events = onward_progress(om_context)) > 0);
    return events < 0 ? events : error;
}

void om_attached_drop(struct om_attached *attached)
{
    if (attached && --attached->references == 0)
        free(attached);
}

/* Whose buffer a call means: a communicator's, a session's, or with neither, the process's. */
struct owner {
    const MPI_Comm *comm;
    const MPI_Session *session;
};

#define OF_PROCESS ((struct owner){0})
#define OF_COMM ((struct owner){.comm = &comm})
#define OF_SESSION ((struct owner){.session = &session})

static int find(struct owner owner, struct om_attached ***place)
{
    struct om_comm *comm = NULL;
    struct om_session *session = NULL;
    int error = owner.comm      ? om_comm_get(*owner.comm, &comm)
                : owner.session ? om_session_get(*owner.session, &session)
                                : om_check_running();
    if (!error)
        *place = comm ? &comm->attached : session ? &session->attached : &om_process_attached;
    return error;
}

static int attach(struct owner owner, void *buffer, MPI_Count size)
{
    struct om_attached **place;
    bool automatic = buffer == MPI_BUFFER_AUTOMATIC;
    int error = find(owner, &place);
    if (error)
        return error;
    if (!automatic && (size < 0 || (size && !buffer)))
        return OM_FAIL(MPI_ERR_BUFFER, "there is no buffer of %jd bytes at %p", (intmax_t)size,
                       buffer);
    struct om_attached *attached = malloc(sizeof *attached);
    if (!attached)
        return om_no_memory();
    *attached = (struct om_attached){buffer, automatic ? SIZE_MAX : (size_t)size, .references = 1};
    onward_list_init(&attached->entries);
    onward_context_lock(om_context);
    if (*place) {
        free(attached);
        error = OM_FAIL(MPI_ERR_BUFFER, "a buffer is attached already; detach that first");
    } else {
        *place = attached;
    }
    onward_context_unlock(om_context);
    return error;
}

static int add_flush(struct om_attached *attached, onward_request **request)
{
    if (!attached)
        return om_request_done(&(struct onward_result){0}, request);
    struct entry *entry = calloc(1, sizeof *entry);
    int error = entry ? onward_request_create(om_context, NULL, NULL, request) : om_no_memory();
    if (error) {
        free(entry);
        return error;
    }
    entry->flush = *request;
    onward_list_append(&attached->entries, &entry->link);
    settle(attached);
    return 0;
}

static int start_flush(struct owner owner, MPI_Request *request)
{
    struct om_attached **place;
    onward_request *inner;
    int error = find(owner, &place);
    if (error || (error = OM_CHECK_POINTER(request)))
        return error;
    onward_context_lock(om_context);
    error = add_flush(*place, &inner);
    onward_context_unlock(om_context);
    if (!error)
        *request = om_request_plain(inner);
    return error;
}

static int flush(struct owner owner)
{
    MPI_Request request;
    int error = om_check_may_block();
    if (!error)
        error = start_flush(owner, &request);
    return error ? error : om_request_wait((onward_request *)request, MPI_STATUS_IGNORE);
}

static int detach(struct owner owner, void **buffer_addr, struct om_output size)
{
    struct om_attached **place;
    int error = find(owner, &place);
    if (error || (error = OM_CHECK_POINTER(buffer_addr)) || (error = om_output(size, 0)) ||
        (error = flush(owner)))
        return error;
    onward_context_lock(om_context);
    struct om_attached *attached = *place;
    *place = NULL;
    onward_context_unlock(om_context);
    *buffer_addr = attached ? attached->address : NULL;
    if (attached && attached->address != MPI_BUFFER_AUTOMATIC)
        om_output(size, (MPI_Count)attached->capacity);
    om_attached_drop(attached);
    return 0;
}

int PMPI_Buffer_attach(void *buffer, int size)
{
    return om_raise(MPI_COMM_NULL, __func__, attach(OF_PROCESS, buffer, size));
}

int PMPI_Buffer_attach_c(void *buffer, MPI_Count size)
{
    return om_raise(MPI_COMM_NULL, __func__, attach(OF_PROCESS, buffer, size));
}

int PMPI_Buffer_detach(void *buffer_addr, int *size)
{
    return om_raise(MPI_COMM_NULL, __func__, detach(OF_PROCESS, buffer_addr, OM_OUTPUT(size)));
}

int PMPI_Buffer_detach_c(void *buffer_addr, MPI_Count *size)
{
    return om_raise(MPI_COMM_NULL, __func__, detach(OF_PROCESS, buffer_addr, OM_OUTPUT(size)));
}

int PMPI_Buffer_flush(void)
{
    return om_raise(MPI_COMM_NULL, __func__, flush(OF_PROCESS));
}

int PMPI_Buffer_iflush(MPI_Request *request)
{
    return om_raise(MPI_COMM_NULL, __func__, start_flush(OF_PROCESS, request));
}

int PMPI_Comm_attach_buffer(MPI_Comm comm, void *buffer, int size)
{
    return om_raise(comm, __func__, attach(OF_COMM, buffer, size));
}

int PMPI_Comm_attach_buffer_c(MPI_Comm comm, void *buffer, MPI_Count size)
{
    return om_raise(comm, __func__, attach(OF_COMM, buffer, size));
}

int PMPI_Comm_detach_buffer(MPI_Comm comm, void *buffer_addr, int *size)
{
    return om_raise(comm, __func__, detach(OF_COMM, buffer_addr, OM_OUTPUT(size)));
}

int PMPI_Comm_detach_buffer_c(MPI_Comm comm, void *buffer_addr, MPI_Count *size)
{
    return om_raise(comm, __func__, detach(OF_COMM, buffer_addr, OM_OUTPUT(size)));
}

int PMPI_Comm_flush_buffer(MPI_Comm comm)
{
    return om_raise(comm, __func__, flush(OF_COMM));
}

int PMPI_Comm_iflush_buffer(MPI_Comm comm, MPI_Request *request)
{
    return om_raise(comm, __func__, start_flush(OF_COMM, request));
}

int PMPI_Session_attach_buffer(MPI_Session session, void *buffer, int size)
{
    return om_raise_on(OM_SESSION, session, __func__, attach(OF_SESSION, buffer, size));
}

int PMPI_Session_attach_buffer_c(MPI_Session session, void *buffer, MPI_Count size)
{
    return om_raise_on(OM_SESSION, session, __func__, attach(OF_SESSION, buffer, size));
}

int PMPI_Session_detach_buffer(MPI_Session session, void *buffer_addr, int *size)
{
    return om_raise_on(OM_SESSION, session, __func__,
                       detach(OF_SESSION, buffer_addr, OM_OUTPUT(size)));
}

int PMPI_Session_detach_buffer_c(MPI_Session session, void *buffer_addr, MPI_Count *size)
{
    return om_raise_on(OM_SESSION, session, __func__,
                       detach(OF_SESSION, buffer_addr, OM_OUTPUT(size)));
}

int PMPI_Session_flush_buffer(MPI_Session session)
{
    return om_raise_on(OM_SESSION, session, __func__, flush(OF_SESSION));
}

int PMPI_Session_iflush_buffer(MPI_Session session, MPI_Request *request)
{
    return om_raise_on(OM_SESSION, session, __func__, start_flush(OF_SESSION, request));
}
