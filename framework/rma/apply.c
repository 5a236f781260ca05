/* Carries out a piece of an access on a member's memory, by plain or kernel copies. Every path ends
 * here, at the origin or at the target, and takes the same stripes: that makes it atomic. */
#include "rma/window.h"

#include <stdlib.h>

enum { SCRATCH_ON_STACK = 1024 };

static char *mapped_at(const struct ow_member *member, uint64_t offset)
{
    return (char *)(member->mapped + offset);
}

static OW_NOINLINE int copy_by_kernel(const struct ow_member *member, const struct ow_piece *piece,
                                      void *data, bool write)
{
    struct iovec local = {data, piece->length}, remote[OW_EXTENTS_MAX];
    for (size_t i = 0; i < piece->count; i++)
        remote[i] = (struct iovec){(void *)(uintptr_t)(member->base + piece->extents[i].offset),
                                   piece->extents[i].length};
    return (write ? onward_kernel_writev : onward_kernel_readv)(member->job_rank, &local, 1, remote,
                                                                piece->count);
}

OW_INLINE int gather(const struct ow_member *member, const struct ow_piece *piece, char *to)
{
    if (member->path == OW_BY_KERNEL)
        return copy_by_kernel(member, piece, to, false);
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++) {
        ow_rma_copy(to, mapped_at(member, e->offset), e->length);
        to += e->length;
    }
    return ONWARD_OK;
}

OW_INLINE int scatter(const struct ow_member *member, const struct ow_piece *piece,
                      const char *from)
{
    if (member->path == OW_BY_KERNEL)
        return copy_by_kernel(member, piece, (void *)from, true);
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++) {
        ow_rma_copy(mapped_at(member, e->offset), from, e->length);
        from += e->length;
    }
    return ONWARD_OK;
}

static unsigned stripes_of(const struct ow_piece *piece)
{
    unsigned stripes = 0;
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++) {
        uint64_t first = e->offset / OW_STRIPE_BYTES;
        uint64_t count = (e->offset + e->length - 1) / OW_STRIPE_BYTES - first + 1;
        stripes |= ((1U << OW_MIN(count, OW_STRIPES)) - 1) << first % OW_STRIPES;
    }
    return (stripes | stripes >> OW_STRIPES) & ((1U << OW_STRIPES) - 1);
}

/* Not if an element has a hole, as MPI's pair of a short and an int does. */
static bool combines_in_place(const struct ow_member *member, const struct ow_piece *piece)
{
    for (size_t i = 1; i < piece->count; i++)
        if (piece->extents[i - 1].length % piece->reduction->element != 0)
            return false;
    return member->path != OW_BY_KERNEL;
}

static void combine(const struct ow_piece *piece, const void *old, const void *operand,
                    void *result, size_t length)
{
    const struct onward_reduction *reduction = piece->reduction;
    size_t count = length == reduction->element ? 1 : length / reduction->element;
    reduction->combine(old, operand, result, count, reduction->state);
}

/* With the stripes held. A combine that is not in place has `scratch`. */
OW_INLINE int update(const struct ow_member *member, const struct ow_piece *piece, char *scratch)
{
    char *old = piece->out ? piece->out : scratch;
    int status = old ? gather(member, piece, old) : ONWARD_OK;
    if (status != ONWARD_OK || piece->verb == ONWARD_FETCH)
        return status;
    if (piece->verb == ONWARD_COMPARE_SWAP &&
        memcmp(old, piece->in + piece->length, piece->length) != 0)
        return ONWARD_OK;
    if (piece->verb != ONWARD_COMBINE)
        return scatter(member, piece, piece->in);
    if (scratch) {
        combine(piece, old, piece->in, scratch, piece->length);
        return scatter(member, piece, scratch);
    }
    const char *in = piece->in;
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++) {
        combine(piece, mapped_at(member, e->offset), in, mapped_at(member, e->offset), e->length);
        in += e->length;
    }
    return ONWARD_OK;
}

int ow_apply(const struct ow_member *member, const struct ow_piece *piece)
{
    if (piece->verb == ONWARD_PUT)
        return scatter(member, piece, piece->in);
    if (piece->verb == ONWARD_GET)
        return gather(member, piece, piece->out);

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
