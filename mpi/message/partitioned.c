/* Partitioned sends and receives. Each of the sender's partitions is one message, which leaves when
 * it is ready and lands in place. They travel beside the communicator's own messages, in its two
 * shadows:
 *
 *   GREETINGS  One message when a send is made, under the program's tag, so that sends and receives
 *              pair up in the order made. It says how the sender divides the data.
 *   PARTS      The partitions, each under a tag of its own that the greeting has announced.
 *
 * The state of a request is under the context's lock. */
#include "mpi/core/info.h"
#include "mpi/message/transfer.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { GREETINGS, PARTS };

struct greeting {
    uint64_t part_length;
    uint32_t first_tag, parts;
};

/* One of the sender's partitions. */
struct part {
    struct partitioned *whole;
    bool marked; /* in this round: made ready by the sender, or arrived at the receiver */
};

struct partitioned {
    struct om_request request;
    struct om_transfer transfer; /* `count` is that of one partition; holds type and communicator */
    int partitions;              /* this side's */
    onward_group *channel;
    struct greeting greeting;
    struct part *parts; /* NULL until a receive has its greeting */
    int failure;        /* why it never will */
    int references;     /* the handle, the greeting on its way, and a round in progress */
    bool freed;

    /* The round in progress. */
    onward_request *round; /* the inner request, while that is incomplete */
    uint32_t left;
    struct onward_result result;
};

static bool is_send(const struct partitioned *whole)
{
    return whole->transfer.mode != OM_RECEIVE;
}

static size_t partition_length(const struct partitioned *whole)
{
    return (size_t)whole->transfer.count * whole->transfer.type->size;
}

static int tag_of(const struct partitioned *whole, uint32_t part)
{
    return (int)((whole->greeting.first_tag + part) & INT_MAX);
}

static void release(struct partitioned *whole)
{
    if (--whole->references > 0)
        return;
    om_type_release(whole->transfer.type);
    free(whole->parts);
    free(whole);
}

static void end_round(struct partitioned *whole, int status)
{
    onward_request *round = whole->round;
    whole->round = NULL;
    whole->result.status = whole->result.status ? whole->result.status : status;
    onward_request_complete(round, &whole->result);
    release(whole);
}

static void part_ended(const struct onward_result *result, void *argument)
{
    struct part *part = argument;
    struct partitioned *whole = part->whole;
    part->marked = true;
    whole->result.length += result->length;
    whole->result.status = whole->result.status ? whole->result.status : result->status;
    if (--whole->left == 0)
        end_round(whole, 0);
}

/* Calls `function` once an operation has ended, or failed to start with `error`. */
static void follow(int error, onward_request *const *request, onward_continuation *function,
                   void *argument)
{
    struct onward_result result = {.status = error};
    if (error || onward_request_peek(*request, &result))
        function(&result, argument);
    else
        onward_request_then(*request, function, argument); /* cannot fail while it is incomplete */
    if (!error)
        onward_request_free(*request);
}

/* The sender's partitions need not end where the receiver's elements do. */
static void unpack_part(const struct onward_buffer *to, size_t offset, const void *piece,
                        size_t length)
{
    const struct part *part = to->state;
    const struct partitioned *whole = part->whole;
    size_t start = (size_t)(part - whole->parts) * whole->greeting.part_length;
    om_type_unpack(whole->transfer.type, to->data, start + offset, piece, length);
}

static void post_receives(struct partitioned *whole)
{
    static const struct onward_layout layout = {.unpack = unpack_part};
    const struct om_transfer *transfer = &whole->transfer;
    size_t count = (size_t)whole->partitions * (size_t)transfer->count;
    size_t room = count * transfer->type->size, length = whole->greeting.part_length;
    bool contiguous = om_is_run(transfer->type, count);
    uint32_t parts = whole->left = whole->greeting.parts;
    for (uint32_t i = 0; i < parts; i++) {
        size_t start = om_smaller(i * length, room);
        size_t fits = om_smaller(length, room - start);
        uintptr_t place = (uintptr_t)transfer->data + (uintptr_t)transfer->type->true_lb + start;
        struct onward_buffer spread = {(void *)transfer->data, fits, &layout, &whole->parts[i]};
        int rank = transfer->rank, tag = tag_of(whole, i);
        onward_request *request;
        int error = contiguous
                        ? onward_irecv(whole->channel, (void *)place, fits, rank, tag, &request)
                        : onward_irecv_buffer(whole->channel, &spread, rank, tag, &request);
        follow(error, &request, part_ended, &whole->parts[i]);
    }
}

/* A round goes on from here once it has been started and the sender's partitions are known. */
static void open_round(struct partitioned *whole)
{
    if (whole->failure || whole->freed) {
        end_round(whole, whole->failure);
        return;
    }
    for (uint32_t i = 0; i < whole->greeting.parts; i++)
        whole->parts[i] = (struct part){whole};
    whole->left = whole->greeting.parts;
    if (whole->left == 0)
        end_round(whole, 0);
    else if (!is_send(whole))
        post_receives(whole);
}

static int make_parts(struct partitioned *whole)
{
    whole->parts = calloc((size_t)whole->greeting.parts + 1, sizeof *whole->parts);
    return whole->parts ? 0 : onward_fail_errno("cannot keep track of a request's partitions");
}

static void greeting_ended(const struct onward_result *result, void *argument)
{
    struct partitioned *whole = argument;
    if (!is_send(whole)) {
        whole->failure = result->status ? result->status : make_parts(whole);
        if (whole->round)
            open_round(whole);
    }
    release(whole);
}

static int partitioned_start(struct om_request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    const struct om_transfer *transfer = &whole->transfer;
    onward_context_lock(om_context);
    int error = onward_request_create(om_context, NULL, NULL, &request->inner);
    if (!error) {
        whole->references++;
        whole->round = request->inner;
        whole->result = transfer->rank == MPI_PROC_NULL
                            ? *OM_FROM_NOBODY
                            : (struct onward_result){0, transfer->rank, transfer->tag};
        if (whole->parts || whole->failure)
            open_round(whole);
    }
    onward_context_unlock(om_context);
    return error;
}

static int partitioned_cancel(struct om_request *request)
{
    (void)request;
    return OM_FAIL(MPI_ERR_REQUEST, "a partitioned request cannot be cancelled");
}

/* A receive's greeting stays posted, so that later sends and receives still pair up rightly. */
static int partitioned_free(struct om_request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    struct om_comm *comm = whole->transfer.comm;
    onward_context_lock(om_context);
    onward_request_free(request->inner);
    whole->freed = true;
    release(whole);
    onward_context_unlock(om_context);
    om_comm_release(comm);
    return 0;
}

static const struct om_request_kind kind = {
    .start = partitioned_start, .cancel = partitioned_cancel, .free = partitioned_free};

static int greet(struct partitioned *whole)
{
    static atomic_uint tags_used;
    const struct om_transfer *transfer = &whole->transfer;
    struct greeting *greeting = &whole->greeting;
    if (is_send(whole)) {
        uint32_t parts = (uint32_t)whole->partitions;
        *greeting =
            (struct greeting){partition_length(whole), atomic_fetch_add(&tags_used, parts), parts};
    }
    onward_group *greetings;
    onward_request *request;
    int error = is_send(whole) || transfer->rank == MPI_PROC_NULL ? make_parts(whole) : 0;
    if (error || transfer->rank == MPI_PROC_NULL ||
        (error = onward_group_shadow(transfer->comm->group, GREETINGS, &greetings)) ||
        (error = onward_group_shadow(transfer->comm->group, PARTS, &whole->channel)) ||
        (error = is_send(whole) ? onward_isend(greetings, greeting, sizeof *greeting,
                                               transfer->rank, transfer->tag, &request)
                                : onward_irecv(greetings, greeting, sizeof *greeting,
                                               transfer->rank, transfer->tag, &request)))
        return error;
    onward_context_lock(om_context);
    whole->references++;
    follow(0, &request, greeting_ended, whole);
    onward_context_unlock(om_context);
    return 0;
}

static int prepare(enum om_mode mode, const void *data, int partitions, MPI_Count count,
                   MPI_Datatype datatype, int rank, int tag, MPI_Comm comm, MPI_Info info,
                   MPI_Request *request)
{
    struct om_transfer transfer;
    MPI_Count total = 0;
    int error = OM_CHECK_POINTER(request);
    if (!error && partitions < 0)
        error = OM_FAIL(MPI_ERR_ARG, "the number of partitions is negative: %d", partitions);
    if (!error && (count < 0 || __builtin_mul_overflow(count, partitions, &total)))
        error = OM_FAIL(MPI_ERR_COUNT, "there cannot be %d partitions of %jd elements", partitions,
                        (intmax_t)count);
    /* A receive is checked as a send is, since it takes no wildcards. */
    if (error || (error = om_info_check(info)) ||
        (error = om_transfer_make(OM_STANDARD, data, total, datatype, rank, tag, comm, &transfer)))
        return error;
    transfer.mode = mode;
    transfer.count = count;
    struct partitioned *whole = malloc(sizeof *whole);
    if (!whole)
        return om_no_memory();
    *whole = (struct partitioned){
        {.kind = &kind, .comm = comm}, transfer, .partitions = partitions, .references = 1};
    om_type_hold(transfer.type);
    om_comm_hold(transfer.comm);
    if ((error = greet(whole)))
        partitioned_free(&whole->request);
    else
        *request = om_request_handle(&whole->request);
    return error;
}

int PMPI_Psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype datatype,
                    int dest, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return om_raise(
        comm, __func__,
        prepare(OM_STANDARD, buf, partitions, count, datatype, dest, tag, comm, info, request));
}

int PMPI_Precv_init(void *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int source,
                    int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return om_raise(
        comm, __func__,
        prepare(OM_RECEIVE, buf, partitions, count, datatype, source, tag, comm, info, request));
}

static int partitioned_get(MPI_Request handle, bool send, struct partitioned **whole)
{
    int error = om_check_running();
    *whole = error ? NULL : (struct partitioned *)om_request_peek(handle);
    if (!error && (!*whole || (*whole)->request.kind != &kind || is_send(*whole) != send))
        return OM_FAIL(MPI_ERR_REQUEST, "the request is not from %s",
                       send ? "MPI_Psend_init" : "MPI_Precv_init");
    return error;
}

static int check_partition(const struct partitioned *whole, int64_t partition)
{
    if (partition >= 0 && partition < whole->partitions)
        return 0;
    return OM_FAIL(MPI_ERR_ARG, "there is no partition %jd; the request has %d",
                   (intmax_t)partition, whole->partitions);
}

static int send_part(struct partitioned *whole, int64_t index)
{
    const struct om_transfer *transfer = &whole->transfer;
    int error = check_partition(whole, index);
    if (error)
        return error;
    struct part *part = &whole->parts[index];
    if (!whole->round || part->marked)
        return OM_FAIL(MPI_ERR_REQUEST,
                       "partition %d is ready already, or the request has not been started",
                       (int)index);
    part->marked = true;
    if (transfer->rank == MPI_PROC_NULL) {
        part_ended(OM_FROM_NOBODY, part);
        return 0;
    }
    uintptr_t data =
        (uintptr_t)transfer->data + (uintptr_t)(index * transfer->count * transfer->type->extent);
    struct om_transfer one = *transfer;
    one.data = (const void *)data;
    one.tag = tag_of(whole, (uint32_t)index);
    onward_request *request;
    follow(om_transfer_start_in(whole->channel, &one, &request), &request, part_ended, part);
    return 0;
}

/* Partitions `first` to `last`, or those at these places of `list`. */
static int make_ready(const char *call, MPI_Request request, const int *list, int first, int last)
{
    struct partitioned *whole;
    int error = partitioned_get(request, true, &whole);
    if (error)
        return om_raise(MPI_COMM_NULL, call, error);
    MPI_Comm comm = whole->request.comm;
    onward_context_lock(om_context);
    for (int64_t i = first; i <= last && !error; i++)
        error = send_part(whole, list ? list[i] : i);
    onward_context_unlock(om_context);
    return om_raise(comm, call, error);
}

int PMPI_Pready(int partition, MPI_Request request)
{
    return make_ready(__func__, request, NULL, partition, partition);
}

int PMPI_Pready_range(int partition_low, int partition_high, MPI_Request request)
{
    return make_ready(__func__, request, NULL, partition_low, partition_high);
}

int PMPI_Pready_list(int length, const int array_of_partitions[], MPI_Request request)
{
    if (length < 0 || (length > 0 && !array_of_partitions))
        return om_raise(MPI_COMM_NULL, __func__,
                        OM_FAIL(MPI_ERR_ARG, "there is no list of %d partitions", length));
    return make_ready(__func__, request, array_of_partitions, 0, length - 1);
}

/* Whether each of the sender's partitions has come that overlaps this one of the receiver's. */
static bool has_arrived(const struct partitioned *whole, int partition)
{
    onward_context_lock(om_context);
    size_t own = partition_length(whole), start = (size_t)partition * own;
    size_t length = whole->parts ? whole->greeting.part_length : 0;
    bool arrived = !whole->round;
    if (!arrived && length > 0) {
        size_t i = start / length;
        while (i < whole->greeting.parts && i * length < start + own && whole->parts[i].marked)
            i++;
        arrived = i >= whole->greeting.parts || i * length >= start + own;
    }
    onward_context_unlock(om_context);
    return arrived;
}

int PMPI_Parrived(MPI_Request request, int partition, int *flag)
{
    struct partitioned *whole = NULL;
    int error = OM_CHECK_POINTER(flag);
    if (error || (request != MPI_REQUEST_NULL && (error = partitioned_get(request, false, &whole))))
        return om_raise(MPI_COMM_NULL, __func__, error);
    if (whole && (error = check_partition(whole, partition)))
        return om_raise(whole->request.comm, __func__, error);
    *flag = !whole || has_arrived(whole, partition);
    if (*flag)
        return MPI_SUCCESS;
    int events = onward_progress(om_context);
    *flag = events > 0 && has_arrived(whole, partition);
    return om_raise(whole->request.comm, __func__, events < 0 ? events : 0);
}
