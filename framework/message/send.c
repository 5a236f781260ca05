/* The calls that send. */
#include "message/messenger.h"

#include <limits.h>

int ow_refuse_rank(const onward_group *group, int rank)
{
    return onward_fail(ONWARD_ERR_RANK, "there is no rank %d: the group's are 0 to %d", rank,
                       group->peer_count - 1);
}

OW_INLINE int check(const onward_group *group, const struct onward_buffer *buffer, int rank,
                    int tag)
{
    if (OW_UNLIKELY((unsigned)rank >= (unsigned)group->peer_count))
        return ow_refuse_rank(group, rank);
    if (OW_UNLIKELY(tag == ONWARD_ANY_TAG || tag == -1))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a send cannot have tag %d: tags are 0 or more",
                           tag);
    return ow_check_buffer(buffer);
}

enum { BLOCKING = 2 }; /* beside the public flags */

/* `answer` is the transport's to an attempt that was already made, or ONWARD_AGAIN. */
static int start_slowly(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                        unsigned flags, int answer, onward_request **request)
{
    struct ow_messenger *messenger = group->messenger;
    int job_rank = ow_job_rank(group, rank);
    if (answer < ONWARD_AGAIN)
        ow_lose_peer(messenger, job_rank, onward_last_error());
    /* Or one refusal would hold back all the rest of a burst, until the program's next pass. */
    ow_emit_queue(&messenger->peers[job_rank]);
    struct ow_op *op = ow_op_new(messenger, *buffer, job_rank);
    if (!op) {
        int status = onward_fail_errno("cannot start a send");
        ow_release_buffer(buffer);
        return status;
    }
    op->request.result = (struct onward_result){.source = rank, .tag = tag, .group_id = group->id};
    op->key = ow_key(group->id, group->rank, tag);
    op->length = buffer->length;
    op->state = OW_SEND_QUEUED;
    op->id = 0;
    onward_list_init(&op->node);
    op->blocking = flags & BLOCKING;
    op->synchronous = flags & ONWARD_SYNCHRONOUS;
    *request = &op->request;
    if (answer == ONWARD_BTL_QUEUED)
        ow_handed_over(op, answer);
    else
        ow_enqueue(op, OW_SEND_QUEUED);
    return ONWARD_OK;
}

OW_INLINE int start(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                    unsigned flags, onward_request **request)
{
    struct ow_messenger *messenger = group->messenger;
    int job_rank = ow_job_rank(group, rank), answer = ONWARD_AGAIN;
    struct ow_peer *peer = &messenger->peers[job_rank];
    const struct ow_route *route = &messenger->routes.to[job_rank];
    int64_t charge = ow_charge(buffer->length);
    /* A peer that is lost has no credit. The spare operation is for a fragment that gets queued. */
    if (OW_LIKELY(!buffer->layout && !(flags & ONWARD_SYNCHRONOUS) &&
                  buffer->length <= route->max_payload && peer->credit >= charge &&
                  onward_list_empty(&peer->queue) && messenger->ops.free)) {
        struct ow_key key = ow_key(group->id, group->rank, tag);
        answer = route->send(route->link, ow_header(OW_EAGER, key.space, key.who), buffer->data,
                             buffer->length, flags & BLOCKING ? 0 : ONWARD_BTL_MAY_GATHER);
        if (OW_LIKELY(answer == ONWARD_OK)) {
            peer->credit -= charge;
            *request = messenger->finished;
            return ONWARD_OK;
        }
        if (answer == ONWARD_BTL_QUEUED) {
            peer->credit -= charge;
            peer->queued++;
        }
    }
    /* A copy, so that the fast path keeps its buffer in registers. */
    struct onward_buffer copy = {buffer->data, buffer->length, buffer->layout, buffer->state};
    return start_slowly(group, &copy, rank, tag, flags, answer, request);
}

OW_INLINE int isend(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                    unsigned flags, onward_request **request)
{
    int status = check(group, buffer, rank, tag);
    if (OW_UNLIKELY(status != ONWARD_OK)) {
        ow_release_buffer(buffer);
        return status;
    }
    onward_context *context = group->context;
    ow_enter(context);
    status = start(group, buffer, rank, tag, flags, request);
    if (OW_LIKELY(status == ONWARD_OK && *request == group->messenger->finished))
        ow_unlock_quietly(context);
    else
        ow_leave(context);
    return status;
}

int onward_isend(onward_group *group, const void *data, size_t length, int rank, int tag,
                 onward_request **request)
{
    return isend(group, &(struct onward_buffer){(void *)data, length}, rank, tag, 0, request);
}

int onward_isend_buffer(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                        unsigned flags, onward_request **request)
{
    return isend(group, buffer, rank, tag, flags & ONWARD_SYNCHRONOUS, request);
}

int onward_send(onward_group *group, const void *data, size_t length, int rank, int tag)
{
    struct onward_buffer buffer = {(void *)data, length};
    int status = check(group, &buffer, rank, tag);
    if (OW_UNLIKELY(status != ONWARD_OK))
        return status;
    onward_context *context = group->context;
    struct ow_messenger *messenger = group->messenger;
    onward_request *request = messenger->finished;
    ow_enter(context);
    status = OW_UNLIKELY(ow_in_callback(context))
                 ? ow_refuse_wait()
                 : start(group, &buffer, rank, tag, BLOCKING, &request);
    if (OW_LIKELY(request == messenger->finished)) {
        ow_unlock_quietly(context);
        return status;
    }
    messenger->routes.direction = ONWARD_POLL_SEND;
    status = ow_request_finish(request, NULL);
    messenger->routes.direction = ONWARD_POLL_RECEIVE;
    ow_leave(context);
    return status;
}

int onward_reserve_tag(onward_group *group)
{
    unsigned count = atomic_fetch_add_explicit(&group->reserved_tags, 1, memory_order_relaxed);
    return INT_MIN + (int)(count % (1U << 30));
}
