/* The target's end of a channel. It trusts nothing in a fragment: an access outside the window is
 * refused, and one that makes no sense loses the peer. */
#include "rma/window.h"

#include <stdlib.h>

/* What is still to be sent of a reply. */
struct reply {
    struct onward_list node;
    struct ow_rma_header header; /* its word counts the bytes that are left */
    const char *data;            /* in the window, in `copy`, or NULL for none */
    char copy[];
};

/* Sends its next fragment. False if there is no room. */
static bool send_part(struct ow_channel *channel, struct reply *reply)
{
    struct ow_rma_header header = reply->header;
    size_t length = reply->data ? OW_MIN(header.word, ow_channel_payload(channel)) : 0;
    header.word = reply->data ? length : header.word;
    if (!ow_channel_send(channel, header, reply->data, length, channel->in_batch))
        return false;
    reply->data = reply->data ? reply->data + length : NULL;
    reply->header.word -= header.word;
    return true;
}

bool ow_send_reply(struct ow_channel *channel)
{
    struct reply *reply = ONWARD_CONTAINER(channel->replies.next, struct reply, node);
    if (!send_part(channel, reply))
        return false;
    if (reply->header.word == 0) {
        onward_list_remove(&reply->node);
        free(reply);
    }
    return true;
}

void ow_drop_replies(struct ow_channel *channel)
{
    ONWARD_LIST_EACH (node, &channel->replies)
        free(ONWARD_CONTAINER(node, struct reply, node));
    onward_list_init(&channel->replies);
}

/* Data that does not `stay` is copied if it has to wait. */
static void answer(struct ow_channel *channel, size_t length, const char *data, bool stays)
{
    struct reply now = {
        .header = {OW_REPLY, channel->owes_refusal ? OW_REFUSED : 0, .word = length}, .data = data};
    channel->owes_refusal = false;
    if (onward_list_empty(&channel->replies) && send_part(channel, &now) && now.header.word == 0)
        return;
    size_t copied = data && !stays ? now.header.word : 0;
    struct reply *later = malloc(sizeof *later + copied);
    if (!later) {
        ow_give_up_on(channel->peer, onward_fail_errno("cannot keep a reply from a window"));
        return;
    }
    *later = now;
    if (copied > 0)
        later->data = memcpy(later->copy, now.data, copied);
    onward_list_append(&channel->replies, &later->node);
    ow_channel_resume(channel);
}

/* Accesses */

/* Fills in the piece, but for `out`. False if the fragment is malformed. */
static bool decode(const onward_window *window, struct ow_rma_header header, const char *payload,
                   size_t length, struct onward_extent *extents, struct ow_piece *piece)
{
    size_t copies = header.verb == ONWARD_COMPARE_SWAP ? 2 : ow_verb_writes(header.verb);
    size_t listed = 0;
    *piece = (struct ow_piece){header.verb, .extents = extents, .count = 1};
    if (header.flags & OW_LISTED) {
        listed = header.word * sizeof *extents;
        if (header.word == 0 || header.word > OW_EXTENTS_MAX || listed > length)
            return false;
        piece->count = header.word;
        memcpy(extents, payload, listed);
    } else {
        extents[0] = (struct onward_extent){header.word, length >> (copies == 2), 1};
    }
    for (size_t i = 0, bytes; i < piece->count; i++)
        if (__builtin_mul_overflow(extents[i].length, extents[i].count, &bytes) || bytes == 0 ||
            __builtin_add_overflow(piece->length, bytes, &piece->length))
            return false;
    if ((copies > 0 && piece->length > length) || length - listed != copies * piece->length)
        return false;
    piece->in = copies > 0 ? payload + listed : NULL;

    bool fetches = header.flags & OW_FETCHES;
    switch (header.verb) {
    case ONWARD_PUT:
    case OW_CHECK:
        return !fetches;
    case ONWARD_COMBINE:
        piece->reduction = window->find_operation(header.operation);
        return piece->reduction && piece->length % piece->reduction->element == 0;
    case ONWARD_REPLACE:
        return true;
    default:
        return fetches;
    }
}

static bool lies_inside(const onward_window *window, const struct ow_piece *piece)
{
    struct ow_range range;
    for (const struct onward_extent *e = piece->extents; e < piece->extents + piece->count; e++)
        if (window->dynamic ? !ow_regions_hold(&window->self->regions, e)
                            : !ow_range_of(e, &range) ||
                                  !ow_part_holds(window->self, range.offset, range.length))
            return false;
    return true;
}

static bool serve_handoff(onward_window *window, struct ow_member *origin, struct ow_piece *piece,
                          bool fetches)
{
    if (!origin->control || piece->length > OW_HANDOFF_MAX || piece->verb == OW_CHECK)
        return false;
    if (ow_claim_handoff(window, origin)) {
        piece->out = fetches ? origin->control->answer.data : NULL;
        ow_answer_handoff(origin, lies_inside(window, piece) ? ow_apply(window->self, piece)
                                                             : ONWARD_ERR_RANGE);
    }
    return true;
}

static int pull(onward_window *window, const struct ow_member *origin, struct ow_piece *piece,
                uint64_t from)
{
    char *data = malloc(piece->length);
    int status =
        data ? onward_kernel_read(origin->job_rank, data, from, piece->length) : ONWARD_ERR_MEMORY;
    piece->in = data;
    if (status == ONWARD_OK)
        status = ow_apply(window->self, piece);
    free(data);
    return status;
}

static bool serve_pull(onward_window *window, struct ow_member *origin, struct ow_rma_header header,
                       const char *payload, size_t length)
{
    struct ow_range from;
    if (length != sizeof from)
        return false;
    memcpy(&from, payload, sizeof from);
    struct onward_extent extent = {header.word, from.length, 1};
    struct ow_piece piece = {ONWARD_COMBINE, window->find_operation(header.operation), &extent, 1,
                             from.length};
    if (!origin->control || !piece.reduction || from.length == 0 || from.length > OW_PIECE_MAX ||
        from.length % piece.reduction->element != 0)
        return false;
    if (ow_claim_handoff(window, origin))
        ow_answer_handoff(origin, lies_inside(window, &piece)
                                      ? pull(window, origin, &piece, from.offset)
                                      : ONWARD_ERR_RANGE);
    return true;
}

static bool serve_access(struct ow_channel *channel, struct ow_rma_header header,
                         const char *payload, size_t length)
{
    onward_window *window = channel->window;
    struct onward_extent extents[OW_EXTENTS_MAX];
    struct ow_piece piece;
    bool fetches = header.flags & OW_FETCHES;
    if (!decode(window, header, payload, length, extents, &piece))
        return false;
    if (header.flags & OW_HANDED)
        return serve_handoff(window, channel->member, &piece, fetches);
    ow_window_set_served(window); /* if the origin's kernel copies have just ended */
    bool streams = header.verb == ONWARD_GET && ow_is_one_run(&piece);
    if (fetches && !streams && piece.length > window->rma->staging_size)
        return false;

    bool refused = channel->refusing || !lies_inside(window, &piece);
    channel->refusing = refused && !(header.flags & OW_LAST);
    channel->owes_refusal |= refused;
    if (header.verb == OW_CHECK)
        return true;
    if (streams && !refused) {
        answer(channel, piece.length, (const char *)(window->self->mapped + extents->offset), true);
        return true;
    }
    piece.out = fetches && !refused ? window->rma->staging : NULL;
    int status = refused ? ONWARD_OK : ow_apply(window->self, &piece);
    if (status != ONWARD_OK)
        ow_give_up_on(channel->peer, status);
    else if (header.flags & OW_ANSWER)
        answer(channel, fetches ? piece.length : 0, piece.out, false);
    return true;
}

bool ow_serve(struct ow_channel *channel, struct ow_rma_header header, const char *payload,
              size_t length)
{
    onward_window *window = channel->window;
    struct ow_member *member = channel->member;
    if (header.verb <= OW_CHECK)
        return serve_access(channel, header, payload, length);
    if (header.verb == OW_PULL)
        return serve_pull(window, member, header, payload, length);
    if (header.verb == OW_REPLY)
        return ow_take_reply(channel, header, payload, length);
    if (length > 0)
        return false;
    switch (header.verb) {
    case OW_NOTICE:
        if (header.word >= OW_TAGS)
            return false;
        member->notices[header.word]++;
        window->notices[header.word]++;
        return true;
    case OW_LOCK:
        return ow_serve_lock(window, member, header.word);
    case OW_GRANT:
        if (!channel->awaits_grant)
            return false;
        channel->awaits_grant = false;
        ow_channel_resume(channel);
        return true;
    case OW_RING:
        ow_tell_granted(window);
        return true;
    case OW_UNLOCK:
    case OW_FLUSH:
        if (header.verb == OW_UNLOCK && !ow_serve_unlock(window, member))
            return false;
        answer(channel, 0, NULL, false);
        return true;
    default:
        return false;
    }
}
