/* The calls that send. */
#include "message/messenger.h"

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

/* A message to this rank itself that finds its receive posted is one copy, unless it is traced. */
static bool copy_to_self(struct ow_messenger *messenger, struct ow_peer *self, struct ow_key key,
                         const struct onward_buffer *buffer)
{
    if (messenger->peers->to_self)
        ow_deliver_to_self(messenger->peers);
    if (messenger->peers->to_self || !onward_list_empty(&self->queue) ||
        ow_is_traced(messenger->peers->context))
        return false;
    struct ow_receive *receive = ow_receive_of(ow_take_posted(&messenger->posted, key));
    if (!receive)
        return false;
    ow_note_match(receive, key, self, buffer->length, 0);
    ow_receive_buffer(&receive->transfer, buffer);
    ow_release_buffer(buffer);
    return true;
}

/* `answer` is that of an attempt that was already made, or ONWARD_AGAIN. */
static int start_slowly(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                        unsigned flags, int answer, onward_request **request)
{
    struct ow_messenger *messenger = group->messenger;
    struct ow_peer *peer = ow_peer(messenger->peers, ow_job_rank(group, rank));
    struct ow_key key = ow_key(group->id, group->rank, tag);
    if (ow_is_self(peer) && copy_to_self(messenger, peer, key, buffer)) {
        *request = messenger->peers->finished;
        return ONWARD_OK;
    }
    if (answer == ONWARD_AGAIN)
        ow_catch_up(peer, buffer->length);
    struct ow_transfer *send =
        ow_send_new(peer, &ow_send_request, ow_header(OW_EAGER, key.space, key.who), buffer,
                    flags | OW_MAY_PIPELINE);
    if (!send) {
        int status = onward_fail_errno("cannot start a send");
        ow_release_buffer(buffer);
        return status;
    }
    send->request.result =
        (struct onward_result){.source = rank, .tag = tag, .group_id = group->id};
    *request = &send->request;
    ow_send_start(send, answer);
    if (ow_is_self(peer))
        ow_deliver_to_self(messenger->peers);
    return ONWARD_OK;
}

/* Returns SENT if the message left at once and nothing else has changed; it then needs no request.
 */
enum { SENT = 1 };
OW_INLINE int start(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                    unsigned flags, onward_request **request)
{
    struct ow_messenger *messenger = group->messenger;
    struct ow_peer *peer = &messenger->peer_of[ow_job_rank(group, rank)];
    int answer = ONWARD_AGAIN;
    if (OW_LIKELY(!buffer->layout && !(flags & OW_SYNCHRONOUS) &&
                  buffer->length <
                      (flags & OW_BLOCKING ? peer->whole_below : peer->direct_below)) &&
        ow_is_clear_to(messenger->peers, peer)) {
        struct ow_key key = ow_key(group->id, group->rank, tag);
        answer = ow_send_eager(peer, ow_header(OW_EAGER, key.space, key.who),
                               &(struct ow_parts){.buffer = buffer, .length = buffer->length},
                               flags, true);
        if (OW_LIKELY(answer == ONWARD_OK))
            return SENT;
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
    if (OW_LIKELY(status == SENT)) {
        *request = group->messenger->peers->finished;
        ow_unlock_quietly(context);
        return ONWARD_OK;
    }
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
    onward_request *request = NULL;
    ow_enter(context);
    status = OW_UNLIKELY(ow_in_callback(context))
                 ? ow_refuse_wait()
                 : start(group, &buffer, rank, tag, OW_BLOCKING, &request);
    if (OW_LIKELY(status == SENT)) {
        ow_unlock_quietly(context);
        return ONWARD_OK;
    }
    if (request)
        status = ow_request_finish(request, NULL);
    ow_leave(context);
    return status;
}

int onward_reserve_tag(onward_group *group)
{
    /* An atomic addition would wait for the stores of the last send to reach the other core. */
    unsigned count = atomic_load_explicit(&group->reserved_tags, memory_order_relaxed);
    if (ow_is_unshared(group->context))
        atomic_store_explicit(&group->reserved_tags, count + 1, memory_order_relaxed);
    else
        count = atomic_fetch_add_explicit(&group->reserved_tags, 1, memory_order_relaxed);
    return INT_MIN + (int)(count % OW_RESERVED_TAGS);
}
