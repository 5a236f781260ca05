#include "mpi/coll/call.h"

#include "mpi/coll/op.h"
#include "mpi/comm/comm.h"
#include "mpi/core/info.h"
#include "mpi/message/request.h"

#include <stdlib.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

static MPI_Count number_at(struct om_column column, int i)
{
    return column.width == sizeof(int) ? ((const int *)column.values)[i]
                                       : ((const MPI_Count *)column.values)[i];
}

static int refuse_shape(const struct om_call *call, const struct om_comm *comm, int status)
{
    if (status == ONWARD_ERR_RANK)
        return OM_FAIL(MPI_ERR_ROOT, "the root is %d, but the ranks are 0 to %d%s", call->root,
                       comm->peer_count - 1,
                       comm->inter ? ", and its own side gives MPI_ROOT or MPI_PROC_NULL" : "");
    if (comm->inter)
        return OM_FAIL(MPI_ERR_COMM, "this does not take an intercommunicator");
    return OM_FAIL(MPI_ERR_TOPOLOGY, "the communicator has no topology; MPI_Cart_create and "
                                     "MPI_Dist_graph_create make one");
}

/* Begins the description, with no data yet, and finds what this rank must add to it. */
ALWAYS_INLINE int begin(const struct om_call *call, struct om_comm **comm,
                        struct onward_collective *collective, struct onward_collective_shape *shape)
{
    _Static_assert(MPI_ROOT == ONWARD_ROOT && MPI_PROC_NULL == ONWARD_NO_RANK,
                   "roots are passed on");
    const MPI_Request *request = call->request;
    int error = om_comm_get(call->comm, comm);
    if (error || (error = OM_CHECK_POINTER(request)) ||
        (call->info != OM_ONCE && (error = om_info_check(call->info))))
        return error;
    /* By members: clearing it whole is slower than all else here. */
    collective->kind = call->kind | ((*comm)->inter ? ONWARD_ACROSS : 0);
    collective->root = call->root;
    collective->in_place = false;
    collective->in = collective->out = (struct onward_buffer){0};
    collective->ins = collective->outs = NULL;
    collective->reduction = NULL;
    collective->lengths = NULL;
    error = onward_collective_shape((*comm)->group, collective->kind, call->root, shape);
    return OM_LIKELY(!error) ? 0 : refuse_shape(call, *comm, error);
}

/* Persistent collectives */

struct persistent {
    struct om_request request;
    onward_coll_plan *plan;
    struct om_comm *comm; /* held, for its error handler */
};

static int persistent_start(struct om_request *request)
{
    return onward_coll_plan_start(((struct persistent *)request)->plan, &request->inner);
}

static void ignore(const struct onward_result *result, void *inner)
{
    (void)result;
    onward_request_free(inner);
}

/* Freeing an active one is an error of the program's, but the other ranks still get their data. */
static int persistent_free(struct om_request *request)
{
    struct persistent *persistent = (struct persistent *)request;
    if (request->inner)
        onward_request_then(request->inner, ignore, request->inner);
    onward_coll_plan_free(persistent->plan);
    om_comm_release(persistent->comm);
    free(persistent);
    return 0;
}

static int make_persistent(struct om_comm *comm, const struct onward_collective *collective,
                           MPI_Request *request)
{
    static const struct om_request_kind kind = {.start = persistent_start, .free = persistent_free};
    onward_coll_plan *plan;
    int error = onward_collective_init(comm->group, collective, &plan);
    if (error)
        return error;
    struct persistent *persistent = malloc(sizeof *persistent);
    if (!persistent) {
        onward_coll_plan_free(plan);
        return om_no_memory();
    }
    *persistent = (struct persistent){{.kind = &kind, .comm = comm->handle}, plan, comm};
    om_comm_hold(comm);
    *request = om_request_handle(&persistent->request);
    return 0;
}

ALWAYS_INLINE int launch(const struct om_call *call, struct om_comm *comm,
                         const struct onward_collective *collective)
{
    if (call->request == OM_BLOCKING)
        return onward_collective_run(comm->group, collective);
    if (call->info != OM_ONCE)
        return make_persistent(comm, collective, call->request);
    onward_request *request;
    int error = onward_collective_start(comm->group, collective, &request);
    if (!error)
        *call->request = om_request_plain(request);
    return error;
}

static int too_many(void)
{
    return OM_FAIL(MPI_ERR_COUNT, "the counts of all ranks together are more than memory can hold");
}

static int aliased(void)
{
    return OM_FAIL(MPI_ERR_BUFFER, "the send and receive buffers are the same; to use one buffer, "
                                   "give MPI_IN_PLACE for the first");
}

/* Moving data */

/* For a short list, which then needs no malloc(). */
struct list_room {
    struct onward_buffer buffers[32];
};

static void release_list(const struct onward_buffer *list, int count)
{
    for (int i = 0; list && i < count; i++)
        om_buffer_release(&list[i]);
}

static int describe_block(const struct om_side *side, int i, struct onward_buffer *block)
{
    const struct om_lists *lists = side->lists;
    MPI_Count count = number_at(lists->counts, i);
    *block = (struct onward_buffer){0};
    if (count == 0 && lists->typed)
        return 0;
    uintptr_t offset = (uintptr_t)number_at(lists->displacements, i);
    /* From MPI_BOTTOM, a displacement in bytes is an address. */
    const void *start = lists->typed && !side->data ? (const void *)offset : side->data;
    MPI_Datatype handle = lists->typed ? lists->types[i] : side->type;
    struct om_type *type = om_type_peek(handle);
    bool plain = om_is_plain(start, count, handle, &block->length);
    int error = plain ? 0 : om_check_data(start, count, handle, &type);
    if (error)
        return error;
    offset *= lists->typed ? 1 : (uintptr_t)type->extent;
    block->data = (void *)((uintptr_t)side->data + offset);
    if (!plain)
        *block = om_buffer_of(block->data, count, type);
    return 0;
}

static int describe_list(const struct om_side *side, int count, struct list_room *room,
                         const struct onward_buffer **made)
{
    const struct om_lists *lists = side->lists;
    if (!lists->counts.values || !lists->displacements.values || (lists->typed && !lists->types))
        return OM_FAIL(MPI_ERR_ARG, "an array of counts, displacements or types is NULL");
    size_t size = (size_t)count * sizeof **made;
    struct onward_buffer *list = size <= sizeof *room ? room->buffers : malloc(size);
    if (!list)
        return om_no_memory();
    for (int i = 0; i < count; i++) {
        int error = describe_block(side, i, &list[i]);
        if (error) {
            release_list(list, i);
            if (list != room->buffers)
                free(list);
            return error;
        }
    }
    *made = list;
    return 0;
}

/* A rank without neighbours may give any arguments. */
ALWAYS_INLINE int describe(const struct om_side *side, struct onward_side_shape shape,
                           struct list_room *room, struct onward_buffer *buffer,
                           const struct onward_buffer **list)
{
    if (shape.blocks == ONWARD_BLOCKS_NONE || shape.count == 0)
        return 0;
    if (shape.blocks == ONWARD_BLOCKS_LIST)
        return describe_list(side, shape.count, room, list);
    MPI_Count count = side->count;
    if (shape.blocks == ONWARD_BLOCKS_ALL && count > 0 &&
        __builtin_mul_overflow(count, shape.count, &count))
        return too_many();
    if (!om_is_plain(side->data, count, side->type, &buffer->length))
        return om_buffer_make(side->data, count, side->type, buffer);
    buffer->data = (void *)side->data;
    return 0;
}

static bool is_same(const struct onward_buffer *a, const struct onward_buffer *b)
{
    return a->length > 0 && b->length > 0 && a->data == b->data && a->state == b->state;
}

/* A rank's own block may lie where its result will, which the standard forbids but programs do. A
 * block for another rank may not. */
static bool overwrites_input(const struct onward_collective *collective,
                             const struct onward_collective_shape *shape, int rank)
{
    bool listed = collective->kind == ONWARD_ALLTOALLV && collective->ins && collective->outs;
    for (int i = 0; listed && i < shape->in.count && i < shape->out.count; i++)
        if (i != rank && is_same(&collective->ins[i], &collective->outs[i]))
            return true;
    return collective->kind == ONWARD_ALLTOALL && is_same(&collective->in, &collective->out);
}

/* Elsewhere MPI_IN_PLACE is refused as any bad buffer is. */
static bool may_work_in_place(const struct onward_collective *collective,
                              const struct onward_collective_shape *shape)
{
    return collective->kind < ONWARD_NEIGHBOUR_ALLGATHER &&
           shape->in.blocks != ONWARD_BLOCKS_NONE && shape->out.blocks != ONWARD_BLOCKS_NONE;
}

ALWAYS_INLINE int move(const struct om_call *call, const struct om_side *in,
                       const struct om_side *out)
{
    struct om_comm *comm;
    struct onward_collective collective;
    struct onward_collective_shape shape;
    int error = begin(call, &comm, &collective, &shape);
    if (error)
        return error;
    bool scatters = call->kind == ONWARD_SCATTER || call->kind == ONWARD_SCATTERV;
    if (may_work_in_place(&collective, &shape) && (scatters ? out : in)->data == MPI_IN_PLACE) {
        collective.in_place = true;
        (scatters ? &shape.out : &shape.in)->blocks = ONWARD_BLOCKS_NONE;
    }
    struct list_room ins, outs;
    if ((error = describe(in, shape.in, &ins, &collective.in, &collective.ins)) ||
        (error = describe(out, shape.out, &outs, &collective.out, &collective.outs)) ||
        (error = overwrites_input(&collective, &shape, comm->rank) ? aliased() : 0)) {
        om_buffer_release(&collective.in);
        om_buffer_release(&collective.out);
        release_list(collective.ins, shape.in.count);
        release_list(collective.outs, shape.out.count);
    } else {
        error = launch(call, comm, &collective);
    }
    if (collective.ins && collective.ins != ins.buffers)
        free((void *)collective.ins);
    if (collective.outs && collective.outs != outs.buffers)
        free((void *)collective.outs);
    return error;
}

int om_move(const struct om_call *call, const struct om_side *in, const struct om_side *out)
{
    return om_raise(call->comm, call->name, move(call, in, out));
}

/* Reducing */

/* Adds the data and the operation: `in_count` elements go in, and `out_count` come out. */
ALWAYS_INLINE int describe_reduction(const void *in, MPI_Count in_count, const struct om_side *out,
                                     MPI_Count out_count, MPI_Op op,
                                     struct onward_collective *collective)
{
    struct om_type *type = om_type_peek(out->type);
    bool plain = om_is_plain(in, in_count, out->type, &collective->in.length) &&
                 om_is_plain(out->data, out_count, out->type, &collective->out.length);
    int error = 0;
    if (!plain && ((error = om_check_data(out->data, out_count, out->type, &type)) ||
                   (error = om_check_data(in, in_count, out->type, &type))))
        return error;
    if (in == out->data && in_count > 0 && out_count > 0 && type->size > 0)
        return aliased();
    if ((error = om_reduction_make(op, type, in_count > out_count ? in_count : out_count,
                                   &collective->reduction)))
        return error;
    if (om_is_object(op))
        collective->kind |= ONWARD_UNLOCKED;
    if (plain) {
        collective->in.data = (void *)in;
        collective->out.data = (void *)out->data;
    } else {
        collective->in = om_buffer_of(in, in_count, type);
        collective->out = om_buffer_of(out->data, out_count, type);
    }
    return 0;
}

/* Sets *total and *own to the elements of all blocks and of this rank's. For unequal blocks it also
 * gives their bytes, which the caller frees even after an error. */
static int count_blocks(const struct om_side *out, const struct om_comm *comm, MPI_Count *total,
                        MPI_Count *own, size_t **lengths)
{
    struct om_type *type;
    if (out->lists && !out->lists->counts.values)
        return OM_FAIL(MPI_ERR_ARG, "the array of counts is NULL");
    int error = om_type_get(out->type, &type);
    if (error)
        return error;
    if (out->lists && !(*lengths = malloc((size_t)comm->size * sizeof **lengths)))
        return om_no_memory();
    *total = 0;
    for (int i = 0; i < comm->size; i++) {
        MPI_Count count = out->lists ? number_at(out->lists->counts, i) : out->count;
        if (count < 0)
            return OM_FAIL(MPI_ERR_COUNT, "a count is negative: %jd", (intmax_t)count);
        if (__builtin_add_overflow(*total, count, total))
            return too_many();
        if (out->lists)
            (*lengths)[i] = (size_t)count * type->size;
        if (i == comm->rank)
            *own = count;
    }
    return 0;
}

ALWAYS_INLINE int reduce(const struct om_call *call, const void *in, const struct om_side *out,
                         MPI_Op op)
{
    struct om_comm *comm;
    struct onward_collective collective;
    struct onward_collective_shape shape;
    int error = begin(call, &comm, &collective, &shape);
    if (error)
        return error;
    bool reads = shape.in.blocks != ONWARD_BLOCKS_NONE;
    bool writes = shape.out.blocks != ONWARD_BLOCKS_NONE;
    MPI_Count total = out->count, own = out->count;
    size_t *lengths = NULL;
    if (call->kind == ONWARD_REDUCE_SCATTER)
        error = count_blocks(out, comm, &total, &own, &lengths);
    collective.lengths = lengths;
    if (in == MPI_IN_PLACE && may_work_in_place(&collective, &shape)) {
        collective.in_place = true;
        reads = false;
        own = total;
    } else if (call->kind == ONWARD_EXSCAN && comm->rank == 0) {
        writes = false;
    }
    if (!error && (reads || writes))
        error = describe_reduction(in, reads ? total : 0, out, writes ? own : 0, op, &collective);
    if (!error)
        error = launch(call, comm, &collective);
    if (lengths)
        free(lengths);
    return error;
}

int om_reduce(const struct om_call *call, const void *in, const struct om_side *out, MPI_Op op)
{
    return om_raise(call->comm, call->name, reduce(call, in, out, op));
}

int om_reduce_local(const void *in, void *inout, MPI_Count count, MPI_Datatype handle, MPI_Op op)
{
    struct om_type *type;
    const struct onward_reduction *reduction;
    int error = om_check_data(in, count, handle, &type);
    if (error || (error = om_check_data(inout, count, handle, &type)))
        return error;
    if (in == inout && count > 0)
        return OM_FAIL(MPI_ERR_BUFFER, "the two buffers are the same");
    if ((error = om_reduction_make(op, type, count, &reduction)))
        return error;
    struct onward_buffer left = om_buffer_of(in, count, type);
    struct onward_buffer right = om_buffer_of(inout, count, type);
    return onward_combine(reduction, &left, &right);
}
