/* The common cases, each of which only fills in a description. */
#include "group/group.h"

#include <onward/coll.h>

static struct onward_buffer one(const void *data, size_t length)
{
    return (struct onward_buffer){(void *)data, length};
}

static struct onward_buffer all(const onward_group *group, const void *data, size_t each)
{
    return one(data, each * (size_t)ow_group_of(group)->whole.peer_count);
}

static struct onward_collective reducing(enum onward_collective_kind kind, const void *in,
                                         void *out, size_t count, enum onward_type type,
                                         enum onward_op op)
{
    const struct onward_reduction *reduction = onward_reduction_of(type, op);
    size_t length = reduction ? count * reduction->element : 0;
    return (struct onward_collective){kind, .in_place = in == out, .in = one(in, length),
                                      .out = one(out, length), .reduction = reduction};
}

static const struct onward_collective barrier = {ONWARD_BARRIER};

int onward_barrier(onward_group *group)
{
    return onward_collective_run(group, &barrier);
}

int onward_ibarrier(onward_group *group, onward_request **request)
{
    return onward_collective_start(group, &barrier, request);
}

int onward_broadcast(onward_group *group, void *data, size_t length, int root)
{
    struct onward_collective collective = {ONWARD_BROADCAST, root, .out = one(data, length)};
    return onward_collective_run(group, &collective);
}

int onward_ibroadcast(onward_group *group, void *data, size_t length, int root,
                      onward_request **request)
{
    struct onward_collective collective = {ONWARD_BROADCAST, root, .out = one(data, length)};
    return onward_collective_start(group, &collective, request);
}

int onward_gather(onward_group *group, const void *in, void *out, size_t length, int root)
{
    struct onward_collective collective = {ONWARD_GATHER, root, .in = one(in, length),
                                           .out = all(group, out, length)};
    return onward_collective_run(group, &collective);
}

int onward_scatter(onward_group *group, const void *in, void *out, size_t length, int root)
{
    struct onward_collective collective = {ONWARD_SCATTER, root, .in = all(group, in, length),
                                           .out = one(out, length)};
    return onward_collective_run(group, &collective);
}

int onward_allgather(onward_group *group, const void *in, void *out, size_t length)
{
    struct onward_collective collective = {ONWARD_ALLGATHER, .in = one(in, length),
                                           .out = all(group, out, length)};
    return onward_collective_run(group, &collective);
}

int onward_alltoall(onward_group *group, const void *in, void *out, size_t length)
{
    struct onward_collective collective = {ONWARD_ALLTOALL, .in_place = in == out,
                                           .in = all(group, in, length),
                                           .out = all(group, out, length)};
    return onward_collective_run(group, &collective);
}

int onward_reduce(onward_group *group, const void *in, void *out, size_t count,
                  enum onward_type type, enum onward_op op, int root)
{
    struct onward_collective collective = reducing(ONWARD_REDUCE, in, out, count, type, op);
    collective.root = root;
    collective.in_place &= root == ow_group_of(group)->whole.rank;
    return onward_collective_run(group, &collective);
}

int onward_allreduce(onward_group *group, const void *in, void *out, size_t count,
                     enum onward_type type, enum onward_op op)
{
    struct onward_collective collective = reducing(ONWARD_ALLREDUCE, in, out, count, type, op);
    return onward_collective_run(group, &collective);
}

int onward_iallreduce(onward_group *group, const void *in, void *out, size_t count,
                      enum onward_type type, enum onward_op op, onward_request **request)
{
    struct onward_collective collective = reducing(ONWARD_ALLREDUCE, in, out, count, type, op);
    return onward_collective_start(group, &collective, request);
}
