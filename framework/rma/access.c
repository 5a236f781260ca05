/* Starting an access: its checks, its pieces, and the choice of path. Within a host it is finished
 * on return, and takes the context's lock only where it has to. */
#include "peer/trace.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdlib.h>

enum { STAGING_ON_STACK = 4 * ONWARD_ELEMENT_MAX };

void ow_cut_piece(const struct onward_access *access, size_t position, size_t most,
                  struct onward_extent *extents, size_t capacity, struct ow_piece *piece)
{
    size_t length = ow_access_length(access) - position, count = 1;
    OW_ASSUME(access->element > 0);
    if (length > most)
        length = most - most % access->element;
    if (!access->shape) {
        extents[0] = (struct onward_extent){access->offset + position, length, 1};
    } else {
        /* The list may stop within an element, and is then made again without that. */
        do {
            count = access->shape->list(access->state, position, length - length % access->element,
                                        extents, capacity);
            length = 0;
            for (size_t i = 0; i < count; i++) {
                extents[i].offset += access->offset;
                length += extents[i].length * extents[i].count;
            }
        } while (length % access->element != 0);
    }
    piece->extents = extents;
    piece->count = count;
    piece->length = length;
}

static void release_buffer(const struct onward_buffer *buffer)
{
    if (buffer->layout && buffer->layout->release)
        buffer->layout->release(buffer);
}

void ow_release_access(const struct onward_access *access)
{
    release_buffer(&access->in);
    release_buffer(&access->out);
    if (access->shape && access->shape->release)
        access->shape->release(access->state);
}

/* Checks */

static int check_attached(onward_window *window, struct ow_member *member,
                          const struct onward_access *access)
{
    struct onward_extent extents[OW_EXTENTS_MAX];
    struct ow_piece piece;
    ow_enter(window->context);
    int status = ow_regions_refresh(member);
    for (size_t at = 0; status == ONWARD_OK && at < ow_access_length(access); at += piece.length) {
        ow_cut_piece(access, at, SIZE_MAX, extents, OW_EXTENTS_MAX, &piece);
        for (size_t i = 0; status == ONWARD_OK && i < piece.count; i++)
            if (!ow_regions_hold(&member->regions, &extents[i]))
                status = onward_fail(ONWARD_ERR_RANGE,
                                     "rank %d has not attached all of the %" PRIu64
                                     " bytes from %#" PRIx64 " to the window",
                                     access->rank, extents[i].length * extents[i].count,
                                     extents[i].offset);
    }
    ow_unlock(window->context);
    return status;
}

OW_INLINE int check_range(onward_window *window, struct ow_member *member,
                          const struct onward_access *access, size_t length)
{
    uint64_t span = access->shape ? access->span : length;
    uint64_t offset = access->offset + (uint64_t)(access->shape ? access->low : 0);
    if (ow_part_holds(member, offset, span))
        return ONWARD_OK;
    if (window->dynamic)
        return ow_takes_fragments(member) ? ONWARD_OK : check_attached(window, member, access);
    return onward_fail(ONWARD_ERR_RANGE,
                       "%" PRIu64 " bytes at offset %" PRId64
                       " do not fit in rank %d's part of the window, which has %" PRIu64,
                       span, (int64_t)offset, access->rank, member->length);
}

/* Also sets the access's element, and finds its reduction. */
OW_INLINE int check_verb(const onward_window *window, struct onward_access *access, size_t length,
                         const struct onward_reduction **reduction)
{
    switch (access->verb) {
    case ONWARD_PUT:
    case ONWARD_GET:
        access->element = 1;
        return ONWARD_OK;
    case ONWARD_COMBINE:
        if (access->operation >= OW_OPERATIONS ||
            !(*reduction = window->find_operation(access->operation)))
            return onward_fail(ONWARD_ERR_ARGUMENT, "the operation is not defined for that type");
        access->element = (*reduction)->element;
        break;
    case ONWARD_COMPARE_SWAP:
        if (!access->expected || !access->out.length || access->in.layout || access->shape)
            return onward_fail(ONWARD_ERR_ARGUMENT, "a compare-and-swap needs three plain values");
        access->element = length;
        break;
    case ONWARD_FETCH:
    case ONWARD_REPLACE:
        break;
    default:
        return onward_fail(ONWARD_ERR_ARGUMENT, "%d is not a verb", (int)access->verb);
    }
    size_t element = access->element;
    if (element == 0 || element > ONWARD_ELEMENT_MAX || (length != element && length % element))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "an atomic access needs whole elements of 1 to %d bytes, not %zu bytes "
                           "in elements of %zu",
                           ONWARD_ELEMENT_MAX, length, element);
    return ONWARD_OK;
}

OW_INLINE int check_buffers(const struct onward_access *access, size_t length)
{
    const struct onward_buffer *in = &access->in, *out = &access->out;
    if (OW_UNLIKELY(in->length != (ow_verb_writes(access->verb) ? length : 0) ||
                    (out->length && (out->length != length || access->verb == ONWARD_PUT))))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "%zu bytes of `in` and %zu of `out` do not suit this access", in->length,
                           out->length);
    if (OW_UNLIKELY((in->length && !in->data && !in->layout) ||
                    (out->length && !out->data && !out->layout)))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a buffer of %zu bytes cannot be NULL", length);
    return ONWARD_OK;
}

/* Within a host */

OW_INLINE int apply(onward_window *window, struct ow_member *member, const struct ow_piece *piece,
                    unsigned operation)
{
    return member->path == OW_BY_KERNEL ? ow_apply_or_hand_off(window, member, piece, operation)
                                        : ow_apply(member, piece);
}

static OW_NOINLINE int apply_in_pieces(onward_window *window, struct ow_member *member,
                                       const struct onward_access *access, struct ow_piece piece)
{
    size_t length = ow_access_length(access), most = OW_MIN(length, OW_PIECE_MAX);
    /* The old data may go where the operand is. */
    bool stages_out = access->out.length && (access->out.layout || access->in.length);
    size_t room_in = access->verb == ONWARD_COMPARE_SWAP ? 2 * most : access->in.layout ? most : 0;
    size_t room = room_in + (stages_out ? most : 0);
    char on_stack[STAGING_ON_STACK], *staging = room <= sizeof on_stack ? on_stack : malloc(room);
    if (!staging)
        return onward_fail_errno("cannot pack the data of an access");

    struct onward_extent extents[OW_EXTENTS_MAX];
    int status = ONWARD_OK;
    for (size_t at = 0; at < length && status == ONWARD_OK; at += piece.length) {
        ow_cut_piece(access, at, most, extents, OW_EXTENTS_MAX, &piece);
        if (member->path == OW_BY_KERNEL && piece.length > OW_HANDOFF_MAX &&
            ow_suits_fragment(&piece))
            ow_cut_piece(access, at, OW_HANDOFF_MAX, extents, OW_EXTENTS_MAX, &piece);
        if (access->in.length)
            piece.in = ow_piece_in(access, at, piece.length, staging);
        if (access->out.length)
            piece.out = stages_out ? staging + room_in : (char *)access->out.data + at;
        status = apply(window, member, &piece, access->operation);
        if (status == ONWARD_ERR_UNSUPPORTED && at > 0 && access->verb > ONWARD_FETCH)
            status = ONWARD_ERR_SYSTEM; /* it cannot start again as fragments */
        if (status == ONWARD_OK && stages_out)
            ow_piece_out(access, at, piece.out, piece.length);
    }
    if (staging != on_stack)
        free(staging);
    return status;
}

OW_INLINE int apply_access(onward_window *window, struct ow_member *member,
                           const struct onward_access *access, size_t length,
                           const struct onward_reduction *reduction)
{
    struct onward_extent whole = {access->offset, length, 1};
    struct ow_piece piece = {access->verb, reduction, &whole, 1, length};
    if (access->shape || access->in.layout || access->out.layout ||
        access->verb == ONWARD_COMPARE_SWAP || access->in.data == access->out.data ||
        (length > OW_PIECE_MAX && access->verb > ONWARD_GET))
        return apply_in_pieces(window, member, access, piece);
    piece.in = access->in.length ? access->in.data : NULL;
    piece.out = access->out.length ? access->out.data : NULL;
    return apply(window, member, &piece, access->operation);
}

/* The calls */

/* The test keeps threads from writing to a line that they share. */
OW_INLINE void note_stores(onward_window *window)
{
    if (!atomic_load_explicit(&window->unfenced, memory_order_relaxed))
        atomic_store_explicit(&window->unfenced, true, memory_order_relaxed);
}

OW_INLINE int start(onward_window *window, struct onward_access *access, onward_request **request)
{
    const struct onward_reduction *reduction = NULL;
    size_t length = ow_access_length(access);
    int status = ow_is_member(window, access->rank) ? check_buffers(access, length)
                                                    : ow_refuse_member(window, access->rank);
    if (status == ONWARD_OK && length > 0) {
        struct ow_member *member = &window->members[access->rank];
        status = ow_is_lost(member) ? ow_member_lost(window, member)
                                    : check_verb(window, access, length, &reduction);
        if (status == ONWARD_OK)
            status = check_range(window, member, access, length);
        if (OW_UNLIKELY(!window->direct_below) && status == ONWARD_OK)
            ow_trace_access(window->rma->peers, member->job_rank, length, access->in.length > 0);
        bool by_fragments = ow_takes_fragments(member);
        if (status == ONWARD_OK && !by_fragments)
            status = apply_access(window, member, access, length, reduction);
        if (OW_UNLIKELY(status == ONWARD_ERR_UNSUPPORTED))
            member->denied = true;
        if (status == ONWARD_ERR_UNSUPPORTED || (status == ONWARD_OK && by_fragments)) {
            ow_enter(window->context);
            status = ow_transfer_start(window, member, access, request);
            ow_leave(window->context);
            return status;
        }
    }
    if (OW_UNLIKELY(access->in.layout || access->out.layout || access->shape))
        ow_release_access(access);
    if (request && status == ONWARD_OK)
        *request = window->rma->peers->finished;
    return status;
}

int onward_access_start(onward_window *window, const struct onward_access *access,
                        onward_request **request)
{
    struct onward_access copy = *access;
    note_stores(window);
    return start(window, &copy, request);
}

/* Where a plain copy reaches these bytes, or NULL. */
OW_INLINE void *mapped_at(const onward_window *window, int rank, uint64_t offset, size_t length)
{
    if (OW_UNLIKELY((unsigned)rank >= (unsigned)window->direct_below))
        return NULL;
    const struct ow_member *member = &window->members[rank];
    return OW_LIKELY(member->path == OW_BY_MAPPING) && ow_part_holds(member, offset, length)
               ? (void *)(member->mapped + offset)
               : NULL;
}

static OW_NOINLINE int start_copy(onward_window *window, void *data, size_t length, int rank,
                                  uint64_t offset, enum onward_verb verb)
{
    struct onward_access access = {verb, rank, offset};
    *(verb == ONWARD_PUT ? &access.in : &access.out) = (struct onward_buffer){data, length};
    return onward_access_start(window, &access, NULL);
}

int onward_put(onward_window *window, const void *data, size_t length, int rank, uint64_t offset)
{
    void *target = mapped_at(window, rank, offset, length);
    if (OW_UNLIKELY(!target || !data))
        return start_copy(window, (void *)data, length, rank, offset, ONWARD_PUT);
    note_stores(window);
    ow_rma_copy(target, data, length);
    return ONWARD_OK;
}

int onward_get(onward_window *window, void *data, size_t length, int rank, uint64_t offset)
{
    const void *target = mapped_at(window, rank, offset, length);
    if (OW_UNLIKELY(!target || !data))
        return start_copy(window, data, length, rank, offset, ONWARD_GET);
    ow_rma_copy(data, target, length);
    return ONWARD_OK;
}

static OW_NOINLINE int start_combine(onward_window *window, const void *data, void *result,
                                     size_t length, unsigned operation, int rank, uint64_t offset)
{
    struct onward_buffer in = {(void *)data, length}, out = {result, result ? length : 0};
    return onward_access_start(
        window,
        &(struct onward_access){ONWARD_COMBINE, rank, offset, in, out, .operation = operation},
        NULL);
}

int onward_accumulate_by(onward_window *window, const void *data, void *result, size_t count,
                         unsigned operation, int rank, uint64_t offset)
{
    const struct onward_reduction *reduction =
        operation < OW_OPERATIONS ? window->find_operation(operation) : NULL;
    size_t length;
    if (!reduction || __builtin_mul_overflow(count, reduction->element, &length))
        return onward_fail(ONWARD_ERR_ARGUMENT, reduction
                                                    ? "the count is larger than memory"
                                                    : "the operation is not defined for that type");
    if (OW_UNLIKELY(!mapped_at(window, rank, offset, length) || !data || data == result ||
                    length == 0 || length > OW_PIECE_MAX))
        return start_combine(window, data, result, length, operation, rank, offset);
    note_stores(window);
    return ow_combine_mapped(&window->members[rank], reduction, offset, length, data, result);
}

int onward_accumulate(onward_window *window, const void *data, size_t count, enum onward_type type,
                      enum onward_op op, int rank, uint64_t offset)
{
    return onward_accumulate_by(window, data, NULL, count, ONWARD_PREDEFINED(type, op), rank,
                                offset);
}

int onward_fetch_op(onward_window *window, const void *operand, void *result, enum onward_type type,
                    enum onward_op op, int rank, uint64_t offset)
{
    if (!result)
        return onward_fail(ONWARD_ERR_ARGUMENT, "the result cannot be NULL");
    return onward_accumulate_by(window, operand, result, 1, ONWARD_PREDEFINED(type, op), rank,
                                offset);
}

int onward_compare_swap(onward_window *window, const void *expected, const void *desired,
                        void *result, size_t length, int rank, uint64_t offset)
{
    struct onward_access access = {
        ONWARD_COMPARE_SWAP, rank, offset, {(void *)desired, length}, {result, length},
        .expected = expected};
    return onward_access_start(window, &access, NULL);
}
