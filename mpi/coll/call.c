#include "mpi/coll/call.h"

#include "mpi/coll/op.h"
#include "mpi/comm/comm.h"
#include "mpi/message/request.h"

#include <stdlib.h>

MPI_Request om_blocking;

static MPI_Count number_at(struct om_numbers numbers, int i)
{
    return numbers.width == sizeof(int) ? ((const int *)numbers.values)[i]
                                        : ((const MPI_Count *)numbers.values)[i];
}

static inline int begin(enum onward_collective_kind kind, int root, MPI_Comm handle,
                        const MPI_Request *request, struct om_comm **comm)
{
    int error = om_comm_get(handle, comm);
    if (error || (error = OM_CHECK_POINTER(request)))
        return error;
    if ((*comm)->inter && kind != ONWARD_BARRIER)
        return OM_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "Onward does not offer this collective on an intercommunicator; use it on "
                       "the communicator from MPI_Intercomm_merge");
    if (root < 0 || root >= (*comm)->size)
        return OM_FAIL(MPI_ERR_ROOT, "the root is %d, but the ranks are 0 to %d", root,
                       (*comm)->size - 1);
    return 0;
}

static inline int launch(const struct om_comm *comm, const struct onward_collective *collective,
                         MPI_Request *request)
{
    if (request == OM_BLOCKING)
        return onward_collective_run(comm->group, collective);
    onward_request *schedule;
    int error = onward_collective_start(comm->group, collective, &schedule);
    if (!error)
        *request = om_request_plain(schedule);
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

enum shape { NOTHING, ONE, ALL, LIST };

static const struct {
    enum shape in, out;
    bool root_reads, root_writes; /* that side is the root's alone */
} shapes[] = {
    [ONWARD_BARRIER] = {NOTHING, NOTHING},
    [ONWARD_BROADCAST] = {NOTHING, ONE},
    [ONWARD_GATHER] = {ONE, ALL, .root_writes = true},
    [ONWARD_GATHERV] = {ONE, LIST, .root_writes = true},
    [ONWARD_SCATTER] = {ALL, ONE, .root_reads = true},
    [ONWARD_SCATTERV] = {LIST, ONE, .root_reads = true},
    [ONWARD_ALLGATHER] = {ONE, ALL},
    [ONWARD_ALLGATHERV] = {ONE, LIST},
    [ONWARD_ALLTOALL] = {ALL, ALL},
    [ONWARD_ALLTOALLV] = {LIST, LIST},
};

static int describe_list(const struct om_side *side, int ranks, struct onward_buffer *list)
{
    if (!side->counts.values || !side->displacements.values || (side->typed && !side->types))
        return OM_FAIL(MPI_ERR_ARG, "an array of counts, displacements or types is NULL");
    for (int i = 0; i < ranks; i++) {
        MPI_Count count = number_at(side->counts, i);
        if (count == 0 && side->typed)
            continue;
        uintptr_t offset = (uintptr_t)number_at(side->displacements, i);
        /* From MPI_BOTTOM, a displacement in bytes is an address. */
        const void *start = side->typed && !side->data ? (const void *)offset : side->data;
        struct om_type *type;
        int error = om_check_data(start, count, side->typed ? side->types[i] : side->type, &type);
        if (error)
            return error;
        offset *= side->typed ? 1 : (uintptr_t)type->extent;
        list[i] = om_buffer_of((const void *)((uintptr_t)side->data + offset), count, type);
    }
    return 0;
}

/* What it has described by the time of an error must still be released. */
static int describe(const struct om_side *side, enum shape shape, int ranks,
                    struct onward_buffer *buffer, const struct onward_buffer **list)
{
    if (shape == NOTHING)
        return 0;
    if (shape == LIST) {
        struct onward_buffer *made = calloc((size_t)ranks, sizeof *made);
        *list = made;
        return made ? describe_list(side, ranks, made) : om_no_memory();
    }
    MPI_Count count = side->count;
    if (shape == ALL && count > 0 && __builtin_mul_overflow(count, ranks, &count))
        return too_many();
    return om_buffer_make(side->data, count, side->type, buffer);
}

static void release(const struct onward_buffer *buffer, const struct onward_buffer *list, int ranks)
{
    om_buffer_release(buffer);
    for (int i = 0; list && i < ranks; i++)
        om_buffer_release(&list[i]);
}

static bool is_same(const struct onward_buffer *a, const struct onward_buffer *b)
{
    return a->length > 0 && b->length > 0 && a->data == b->data && a->state == b->state;
}

/* A rank's own block may lie where its result will, which the standard forbids but programs do. A
 * block for another rank may not. */
static bool overwrites_input(const struct onward_collective *collective, const struct om_comm *comm)
{
    for (int i = 0; collective->ins && collective->outs && i < comm->size; i++)
        if (i != comm->rank && is_same(&collective->ins[i], &collective->outs[i]))
            return true;
    return collective->kind == ONWARD_ALLTOALL && is_same(&collective->in, &collective->out);
}

static int move(enum onward_collective_kind kind, const struct om_side *in,
                const struct om_side *out, int root, const struct om_comm *comm,
                MPI_Request *request)
{
    struct onward_collective collective = {kind, root};
    bool reads_at_root = shapes[kind].root_reads, leaf = comm->rank != root;
    enum shape in_shape = reads_at_root && leaf ? NOTHING : shapes[kind].in;
    enum shape out_shape = shapes[kind].root_writes && leaf ? NOTHING : shapes[kind].out;
    if (in_shape != NOTHING && out_shape != NOTHING &&
        (reads_at_root ? out : in)->data == MPI_IN_PLACE) {
        collective.in_place = true;
        *(reads_at_root ? &out_shape : &in_shape) = NOTHING;
    }

    int error = describe(in, in_shape, comm->size, &collective.in, &collective.ins);
    if (!error)
        error = describe(out, out_shape, comm->size, &collective.out, &collective.outs);
    if (!error && overwrites_input(&collective, comm))
        error = aliased();
    if (error) {
        release(&collective.in, collective.ins, comm->size);
        release(&collective.out, collective.outs, comm->size);
    } else {
        error = launch(comm, &collective, request);
    }
    free((void *)collective.ins);
    free((void *)collective.outs);
    return error;
}

int om_call_moving(const char *call, enum onward_collective_kind kind, const struct om_side *in,
                   const struct om_side *out, int root, MPI_Comm handle, MPI_Request *request)
{
    struct om_comm *comm;
    int error = begin(kind, root, handle, request, &comm);
    return om_raise(handle, call, error ? error : move(kind, in, out, root, comm, request));
}

/* Reducing */

/* `total` elements go in, and out->count come out. */
static inline int reduce(enum onward_collective_kind kind, const void *in, MPI_Count total,
                         const struct om_side *out, const size_t *lengths, MPI_Op op, int root,
                         const struct om_comm *comm, MPI_Request *request)
{
    bool has_root_role = kind != ONWARD_REDUCE || comm->rank == root;
    bool in_place = in == MPI_IN_PLACE && has_root_role;
    bool writes = has_root_role && (kind != ONWARD_EXSCAN || comm->rank > 0 || in_place);
    MPI_Count in_count = in_place ? 0 : total;
    MPI_Count out_count = in_place ? total : writes ? out->count : 0;
    struct onward_collective
        collective; /* by members: clearing it whole is slower than all else here */
    collective.kind = kind;
    collective.root = root;
    collective.in_place = in_place;
    collective.ins = collective.outs = NULL;
    collective.lengths = lengths;

    struct om_type *type = om_type_peek(out->type);
    size_t in_length, out_length;
    bool plain = om_is_plain(in, in_count, out->type, &in_length) &&
                 om_is_plain(out->data, out_count, out->type, &out_length);
    int error = 0;
    if (!plain && ((error = om_check_data(out->data, out_count, out->type, &type)) ||
                   (error = om_check_data(in, in_count, out->type, &type))))
        return error;
    if (in == out->data && out_count > 0 && type->size > 0)
        return aliased();
    if ((error = om_reduction_make(op, type, total, &collective.reduction)))
        return error;
    if (plain) {
        collective.in = (struct onward_buffer){(void *)in, in_length};
        collective.out = (struct onward_buffer){(void *)out->data, out_length};
    } else {
        collective.in = om_buffer_of(in, in_count, type);
        collective.out = om_buffer_of(out->data, out_count, type);
    }
    return launch(comm, &collective, request);
}

static int reduce_scatter(const void *in, const struct om_side *out, MPI_Op op,
                          const struct om_comm *comm, MPI_Request *request)
{
    struct om_side own = *out;
    struct om_type *type;
    bool listed = out->counts.width > 0;
    if (listed && !out->counts.values)
        return OM_FAIL(MPI_ERR_ARG, "the array of counts is NULL");
    int error = om_type_get(out->type, &type);
    if (error)
        return error;
    size_t *lengths = listed ? malloc((size_t)comm->size * sizeof *lengths) : NULL;
    if (listed && !lengths)
        return om_no_memory();

    MPI_Count total = 0;
    for (int i = 0; i < comm->size && !error; i++) {
        MPI_Count count = listed ? number_at(out->counts, i) : out->count;
        if (count < 0)
            error = OM_FAIL(MPI_ERR_COUNT, "a count is negative: %jd", (intmax_t)count);
        else if (__builtin_add_overflow(total, count, &total))
            error = too_many();
        else if (listed)
            lengths[i] = (size_t)count * type->size;
        own.count = i == comm->rank ? count : own.count;
    }
    if (!error)
        error = reduce(ONWARD_REDUCE_SCATTER, in, total, &own, lengths, op, 0, comm, request);
    free(lengths);
    return error;
}

int om_call_reducing(const char *call, enum onward_collective_kind kind, const void *in,
                     const struct om_side *out, MPI_Op op, int root, MPI_Comm handle,
                     MPI_Request *request)
{
    struct om_comm *comm;
    int error = begin(kind, root, handle, request, &comm);
    if (!error)
        error = kind == ONWARD_REDUCE_SCATTER
                    ? reduce_scatter(in, out, op, comm, request)
                    : reduce(kind, in, out->count, out, NULL, op, root, comm, request);
    return om_raise(handle, call, error);
}

static int reduce_locally(const void *in, void *inout, MPI_Count count, MPI_Datatype handle,
                          MPI_Op op)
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

int PMPI_Reduce_local(const void *inbuf, void *inoutbuf, int count, MPI_Datatype datatype,
                      MPI_Op op)
{
    return om_raise(MPI_COMM_NULL, __func__, reduce_locally(inbuf, inoutbuf, count, datatype, op));
}

int PMPI_Reduce_local_c(const void *inbuf, void *inoutbuf, MPI_Count count, MPI_Datatype datatype,
                        MPI_Op op)
{
    return om_raise(MPI_COMM_NULL, __func__, reduce_locally(inbuf, inoutbuf, count, datatype, op));
}
