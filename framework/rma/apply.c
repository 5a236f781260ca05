/* Carries out a piece of an access on a member's memory, by plain or kernel copies. Every path ends
 * here, at the origin or at the target, and takes the same stripes: that makes it atomic. */
#include "rma/window.h"

#include <stdlib.h>

enum { SCRATCH_ON_STACK = 1024, RUNS_PER_CALL = 256 };

static char *mapped_at(const struct ow_member *member, uint64_t offset)
{
    return (char *)(member->mapped + offset);
}

static OW_NOINLINE int copy_by_kernel(const struct ow_member *member, const struct ow_piece *piece,
                                      char *data, bool write)
{
    struct iovec remote[RUNS_PER_CALL];
    size_t runs = 0, length = 0, left = piece->length;
    for (const struct onward_extent *e = piece->extents; left > 0; e++) {
        for (uint64_t run = 0; run < e->count; run++) {
            remote[runs++] = (struct iovec){
                (void *)(uintptr_t)(member->base + ow_run_offset(e, run)), e->length};
            length += e->length;
            if (runs < RUNS_PER_CALL && length < left)
                continue;
            int status = (write ? onward_kernel_writev : onward_kernel_readv)(
                member->job_rank, &(struct iovec){data, length}, 1, remote, runs);
            if (status != ONWARD_OK)
                return status;
            data += length;
            left -= length;
            runs = length = 0;
        }
    }
    return ONWARD_OK;
}

OW_INLINE void copy_runs_of(size_t length, char *memory, struct onward_extent extent, char *data,
                            bool write)
{
#pragma GCC unroll 4
    for (uint64_t run = 0; run < extent.count; run++) {
        char *there = memory + (int64_t)run * extent.stride, *here = data + run * length;
        ow_rma_copy(write ? there : here, write ? here : there, length);
    }
}

/* Between a piece's runs and `data`, where they lie end to end. */
OW_INLINE int copy(const struct ow_member *member, const struct ow_piece *piece, char *data,
                   bool write)
{
    if (member->path == OW_BY_KERNEL)
        return copy_by_kernel(member, piece, data, write);
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++) {
        char *memory = mapped_at(member, e->offset);
        if (e->length == 8)
            copy_runs_of(8, memory, *e, data, write);
        else if (e->length == 4)
            copy_runs_of(4, memory, *e, data, write);
        else
            copy_runs_of(e->length, memory, *e, data, write);
        data += e->length * e->count;
    }
    return ONWARD_OK;
}

static int gather(const struct ow_member *member, const struct ow_piece *piece, char *to)
{
    return copy(member, piece, to, false);
}

static int scatter(const struct ow_member *member, const struct ow_piece *piece, const char *from)
{
    return copy(member, piece, (char *)from, true);
}

OW_INLINE unsigned stripes_of(const struct ow_piece *piece)
{
    unsigned stripes = 0;
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++) {
        struct ow_range range;
        ow_range_of(e, &range);
        uint64_t first = range.offset / OW_STRIPE_BYTES;
        uint64_t count = (range.offset + range.length - 1) / OW_STRIPE_BYTES - first + 1;
        stripes |= ((1U << OW_MIN(count, OW_STRIPES)) - 1) << first % OW_STRIPES;
    }
    return (stripes | stripes >> OW_STRIPES) & ((1U << OW_STRIPES) - 1);
}

/* Several runs are gathered first: they may be short, and an element may have a hole. */
OW_INLINE bool combines_in_place(const struct ow_member *member, const struct ow_piece *piece)
{
    return member->path != OW_BY_KERNEL && ow_is_one_run(piece);
}

OW_INLINE void combine(const struct ow_piece *piece, const void *old, void *result)
{
    const struct onward_reduction *reduction = piece->reduction;
    size_t count = piece->length == reduction->element ? 1 : piece->length / reduction->element;
    reduction->combine(old, piece->in, result, count, reduction->state);
}

/* With the stripes held. A combine that is not in place has `scratch`. */
OW_INLINE int update(const struct ow_member *member, const struct ow_piece *piece, char *scratch)
{
    if (piece->verb == ONWARD_COMBINE && !scratch) {
        char *memory = mapped_at(member, piece->extents->offset);
        if (piece->out)
            ow_rma_copy(piece->out, memory, piece->length);
        combine(piece, memory, memory);
        return ONWARD_OK;
    }
    char *old = piece->out ? piece->out : scratch;
    int status = old ? gather(member, piece, old) : ONWARD_OK;
    if (status != ONWARD_OK || piece->verb == ONWARD_FETCH)
        return status;
    if (piece->verb == ONWARD_COMPARE_SWAP &&
        memcmp(old, piece->in + piece->length, piece->length) != 0)
        return ONWARD_OK;
    if (piece->verb != ONWARD_COMBINE)
        return scatter(member, piece, piece->in);
    combine(piece, old, scratch);
    return scatter(member, piece, scratch);
}

OW_INLINE int apply_atomically(const struct ow_member *member, const struct ow_piece *piece)
{
    char on_stack[SCRATCH_ON_STACK], *scratch = NULL;
    if (piece->verb == ONWARD_COMBINE && !combines_in_place(member, piece) &&
        !(scratch = piece->length <= sizeof on_stack ? on_stack : malloc(piece->length)))
        return onward_fail_errno("cannot combine %zu bytes into a window", piece->length);

    /* In rising order, so that no two holders wait for each other. */
    unsigned stripes = stripes_of(piece);
    for (unsigned rest = stripes; rest; rest &= rest - 1)
        ow_guard_take(&member->control->stripes[__builtin_ctz(rest)].guard);
    int status = update(member, piece, scratch);
    for (unsigned rest = stripes; rest; rest &= rest - 1)
        ow_guard_drop(&member->control->stripes[__builtin_ctz(rest)].guard);
    if (OW_UNLIKELY(scratch) && scratch != on_stack)
        free(scratch);
    return status;
}

int ow_apply(const struct ow_member *member, const struct ow_piece *piece)
{
    if (piece->verb == ONWARD_PUT)
        return scatter(member, piece, piece->in);
    return piece->verb == ONWARD_GET ? gather(member, piece, piece->out)
                                     : apply_atomically(member, piece);
}

int ow_combine_mapped(const struct ow_member *member, const struct onward_reduction *reduction,
                      uint64_t offset, size_t length, const void *in, void *out)
{
    struct onward_extent extent = {offset, length, 1};
    return apply_atomically(
        member, &(struct ow_piece){ONWARD_COMBINE, reduction, &extent, 1, length, in, out});
}
