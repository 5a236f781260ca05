/* Sending active messages. */
#include "active/active.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(struct ow_rts) + ONWARD_ACTIVE_HEADER_MAX <= OW_PREFIX_MAX, "a header fits");

static const char *in_words(const onward_request *request, char text[static 64])
{
    snprintf(text, 64, "active message to rank %d, handler %d", request->result.source,
             request->result.tag);
    return text;
}

static void explain(const onward_request *request)
{
    ow_explain_transfer((const struct ow_transfer *)request, in_words(request, (char[64]){0}));
}

static void describe(const onward_request *request, const char *prefix)
{
    ow_describe_transfer((const struct ow_transfer *)request, prefix,
                         in_words(request, (char[64]){0}));
}

static const struct ow_request_kind send_kind = {.cancel = ow_send_cancel,
                                                 .recycle = ow_send_recycle,
                                                 .explain = explain,
                                                 .describe = describe,
                                                 .sends = true};

/* Starts a send that owns a copy of its header, and of its data if `borrow` is false. The buffer is
 * released here or by the send. */
static int start_slowly(struct ow_peer *peer, struct onward_header header,
                        const struct ow_parts *parts, unsigned flags, bool borrow, int answer,
                        struct ow_transfer **started)
{
    size_t size = answer == ONWARD_AGAIN ? parts->prefix_length + (borrow ? 0 : parts->length) : 0;
    char *copy = size ? malloc(size) : NULL;
    struct onward_buffer buffer = *parts->buffer;
    if (copy && !borrow) {
        ow_load(parts->buffer, 0, copy + parts->prefix_length, parts->length);
        buffer = (struct onward_buffer){copy + parts->prefix_length, parts->length};
    } else if (!borrow) {
        buffer = (struct onward_buffer){0};
    }
    struct ow_transfer *send =
        copy || !size ? ow_send_new(peer, &send_kind, header, &buffer, flags) : NULL;
    int status = send ? ONWARD_OK : onward_fail_errno("cannot start an active message");
    if (!send || !borrow)
        ow_release_buffer(parts->buffer);
    if (!send) {
        free(copy);
        return status;
    }
    if (copy)
        onward_copy(copy, parts->prefix, parts->prefix_length);
    send->prefix = send->owned = copy;
    send->prefix_length = parts->prefix_length;
    send->request.result =
        (struct onward_result){.source = peer->rank, .tag = (int)(header.words[0] >> 8)};
    *started = send;
    ow_send_start(send, answer);
    return ONWARD_OK;
}

static int start(struct ow_active *active, int rank, struct onward_header header,
                 const struct ow_parts *parts, unsigned flags, onward_request **request)
{
    struct ow_peers *peers = active->peers;
    struct ow_peer *peer = ow_peer(peers, rank);
    size_t length = parts->prefix_length + parts->length;
    int answer = ONWARD_AGAIN;
    if (!flags && length <= ow_eager_limit(peer) && !ow_is_traced(peers->context) &&
        ow_is_clear_to(peers, peer))
        answer = ow_send_eager(peer, header, parts, 0, false);
    ow_forget_piece(peers, parts->buffer);
    if (answer == ONWARD_OK) {
        ow_release_buffer(parts->buffer);
        if (request)
            *request = peers->finished;
        return ONWARD_OK;
    }
    if (answer == ONWARD_AGAIN)
        ow_catch_up(peer, length);
    struct ow_transfer *send = NULL;
    int status = start_slowly(peer, header, parts, flags, request != NULL, answer, &send);
    if (send && request)
        *request = &send->request;
    else if (send)
        ow_request_release(&send->request);
    return status;
}

static int check(const struct ow_active *active, int rank, const void *header, size_t header_length,
                 const struct onward_buffer *data)
{
    if (rank < 0 || rank >= active->peers->size)
        return onward_fail(ONWARD_ERR_RANK, "there is no rank %d: the job's are 0 to %d", rank,
                           active->peers->size - 1);
    if (header_length > ONWARD_ACTIVE_HEADER_MAX)
        return onward_fail(
            ONWARD_ERR_ARGUMENT,
            "an active message's header has at most %d bytes, not %zu: send the rest as data",
            ONWARD_ACTIVE_HEADER_MAX, header_length);
    int status = ow_check_buffer(&(struct onward_buffer){(void *)header, header_length});
    return status == ONWARD_OK ? ow_check_buffer(data) : status;
}

int onward_active_send(onward_context *context, int rank, unsigned id, const void *header,
                       size_t header_length, const struct onward_buffer *data,
                       onward_request **request)
{
    static const struct onward_buffer nothing;
    struct ow_active *active = NULL;
    data = data ? data : &nothing;
    int status = ow_active_of(context, id, &active);
    if (status != ONWARD_OK ||
        (status = check(active, rank, header, header_length, data)) != ONWARD_OK) {
        ow_release_buffer(data);
        return status;
    }
    char prefix[ONWARD_ACTIVE_HEADER_MAX];
    struct ow_parts parts = {prefix, ow_padded(header_length), data, 0, data->length};
    onward_copy(prefix, header, header_length);
    memset(prefix + header_length, 0, parts.prefix_length - header_length);
    ow_enter(context);
    active->unflushed = active->mailboxes[rank].unflushed = true;
    status = start(active, rank, ow_header(OW_ACTIVE, id, header_length), &parts, 0, request);
    ow_leave(context);
    return status;
}

int onward_isend_active(onward_context *context, const void *data, size_t length, int rank,
                        unsigned id, onward_request **request)
{
    if (length > ONWARD_ACTIVE_MAX)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "this call sends at most %d bytes, not %zu: use onward_active_send()",
                           ONWARD_ACTIVE_MAX, length);
    return onward_active_send(context, rank, id, NULL, 0,
                              &(struct onward_buffer){(void *)data, length}, request);
}

static void count_down(const struct onward_result *result, void *pending)
{
    (void)result;
    --*(size_t *)pending;
}

void ow_active_flush(struct ow_active *active)
{
    active->unflushed = false;
    ONWARD_LIST_EACH (node, &active->peers->met) {
        int rank = ow_met_peer(node)->rank;
        onward_request *flush = NULL;
        if (!active->mailboxes[rank].unflushed)
            continue;
        active->mailboxes[rank].unflushed = false;
        int status =
            start(active, rank, ow_header(OW_ACTIVE, OW_FLUSH_ID, 0),
                  &(struct ow_parts){.buffer = &(struct onward_buffer){0}}, OW_RENDEZVOUS, &flush);
        if (!flush) {
            ow_raise(active->peers->context, status);
            continue;
        }
        active->flushes++;
        ow_request_continue(flush, count_down, &active->flushes);
        ow_request_release(flush);
    }
}
