/* The calls that receive and probe. */
#include "message/messenger.h"

#include <stdlib.h>

OW_INLINE void init_receive(struct ow_receive *receive, struct ow_messenger *messenger,
                            onward_context *context, struct onward_buffer buffer,
                            struct onward_result envelope, unsigned flags)
{
    ow_transfer_init(&receive->transfer, context, &ow_receive_request, buffer, OW_RECV_POSTED,
                     flags);
    receive->transfer.request.result = envelope;
    receive->messenger = messenger;
}

/* The commonest receive has no wildcard, finds nothing unexpected, and needs no more memory. */
OW_INLINE bool is_plain(const onward_group *group, const void *data, size_t capacity, int rank,
                        int tag)
{
    const struct ow_messenger *messenger = group->messenger;
    return OW_LIKELY((unsigned)rank < (unsigned)group->peer_count) &&
           OW_LIKELY(tag >= 0 || tag < ONWARD_ANY_TAG) && (OW_LIKELY(data) || !capacity) &&
           OW_LIKELY(messenger->receive_pool.free) && OW_LIKELY(!messenger->peers->wary) &&
           OW_LIKELY(!messenger->unexpected.count) &&
           OW_LIKELY(ow_posted_has_room(&messenger->posted));
}

/* Matches or posts a receive, from a pool that has one. With `plain`, this makes no call. */
OW_INLINE onward_request *post(onward_group *group, struct onward_buffer buffer, int rank, int tag,
                               unsigned flags, bool plain)
{
    struct ow_messenger *messenger = group->messenger;
    struct ow_key key = ow_key(group->id, rank, tag);
    struct ow_receive *receive = ow_pool_take(&messenger->receive_pool);
    init_receive(receive, messenger, group->context, buffer,
                 (struct onward_result){.source = rank, .tag = tag, .group_id = group->id}, flags);
    receive->rank = ow_job_rank(group, rank);
    uint32_t position = 0;
    int failed = OW_NOBODY;
    if (!plain) {
        if (ow_is_traced(group->context))
            ow_trace_post(&receive->transfer, receive->rank);
        receive->sources = group->peers;
        receive->source_count = group->peer_count;
        position = ow_unexpected_find(&messenger->unexpected, key);
        if (!position && messenger->peers->failed_count)
            failed =
                ow_fatal_failure(messenger->peers, receive->rank, group->peers, group->peer_count);
    }
    if (position) {
        ow_unexpected_take(&messenger->unexpected, position);
        ow_consume(receive, position);
    } else if (failed != OW_NOBODY) {
        ow_fail_receive(receive, failed);
    } else {
        ow_post(&messenger->posted, &receive->posted, key, plain);
    }
    return &receive->transfer.request;
}

static int prepare(struct ow_messenger *messenger, const struct onward_buffer *buffer)
{
    int status = ow_check_buffer(buffer);
    if (status == ONWARD_OK && !messenger->receive_pool.free &&
        !ow_pool_grow(&messenger->receive_pool))
        return onward_fail_errno("cannot start a receive");
    return status;
}

static OW_NOINLINE int start(onward_group *group, const struct onward_buffer *buffer, int rank,
                             int tag, unsigned flags, onward_request **request)
{
    int status = ow_check_source(group, rank, tag);
    if (OW_UNLIKELY(status != ONWARD_OK ||
                    (status = prepare(group->messenger, buffer)) != ONWARD_OK)) {
        ow_release_buffer(buffer);
        return status;
    }
    *request = post(group, *buffer, rank, tag, flags, false);
    return ONWARD_OK;
}

static OW_NOINLINE int irecv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                             onward_request **request)
{
    onward_context *context = group->context;
    ow_enter(context);
    if (is_plain(group, data, capacity, rank, tag)) {
        *request = post(group, (struct onward_buffer){data, capacity}, rank, tag, 0, true);
        ow_unlock_quietly(context);
        return ONWARD_OK;
    }
    int status = start(group, &(struct onward_buffer){data, capacity}, rank, tag, 0, request);
    ow_leave(context);
    return status;
}

int onward_irecv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                 onward_request **request)
{
    if (!ow_is_unshared(group->context) || !is_plain(group, data, capacity, rank, tag))
        return irecv(group, data, capacity, rank, tag, request);
    *request = post(group, (struct onward_buffer){data, capacity}, rank, tag, 0, true);
    return ONWARD_OK;
}

int onward_irecv_buffer(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                        onward_request **request)
{
    if (!buffer->layout)
        return onward_irecv(group, buffer->data, buffer->length, rank, tag, request);
    onward_context *context = group->context;
    ow_enter(context);
    int status = start(group, buffer, rank, tag, 0, request);
    ow_leave(context);
    return status;
}

int onward_recv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                struct onward_result *result)
{
    onward_context *context = group->context;
    onward_request *request = NULL;
    ow_enter(context);
    int status = ONWARD_OK;
    if (OW_UNLIKELY(ow_in_callback(context)))
        status = ow_refuse_wait();
    else if (is_plain(group, data, capacity, rank, tag))
        request = post(group, (struct onward_buffer){data, capacity}, rank, tag, OW_BLOCKING, true);
    else
        status =
            start(group, &(struct onward_buffer){data, capacity}, rank, tag, OW_BLOCKING, &request);
    if (OW_LIKELY(request))
        status = ow_request_finish(request, result);
    ow_leave(context);
    return status;
}

static int failure_of_probe(const struct ow_probe *probe)
{
    const onward_group *group = probe->group;
    const struct ow_peers *peers = group->messenger->peers;
    return peers->failed_count
               ? ow_fatal_failure(peers, ow_job_rank(group, ow_key_source(probe->key)),
                                  group->peers, group->peer_count)
               : OW_NOBODY;
}

static bool probe_ended(void *argument)
{
    struct ow_probe *probe = argument;
    probe->found = ow_unexpected_find(&probe->group->messenger->unexpected, probe->key);
    return probe->found || failure_of_probe(probe) != OW_NOBODY;
}

static int take_message(struct ow_messenger *messenger, uint32_t position, onward_message **message)
{
    onward_message *taken = malloc(sizeof *taken);
    if (!taken)
        return onward_fail_errno("cannot take a message");
    *taken = (onward_message){.messenger = messenger, .position = position};
    onward_list_append(&messenger->probed, &taken->node);
    ow_unexpected_take(&messenger->unexpected, position);
    *message = taken;
    return ONWARD_OK;
}

static void note_sought(struct ow_messenger *messenger, int rank)
{
    bool same = messenger->sought == OW_NOBODY || messenger->sought == rank;
    messenger->sought = same ? rank : ONWARD_ANY_SOURCE;
}

int onward_check_rank(onward_group *group, int rank)
{
    if (rank < 0 || rank >= group->peer_count)
        return ow_refuse_rank(group, rank);
    const struct ow_peers *peers = group->messenger->peers;
    int job_rank = ow_job_rank(group, rank);
    ow_enter(group->context);
    note_sought(group->messenger, job_rank);
    if (ow_is_traced(group->context))
        ow_trace_await(job_rank);
    int status = ow_has_failed(peers, job_rank) ? ow_explain_failure(peers, job_rank) : ONWARD_OK;
    ow_unlock_unchanged(group->context);
    return status;
}

int onward_probe(onward_group *group, int rank, int tag, int64_t timeout,
                 struct onward_result *result, onward_message **message)
{
    int status = ow_check_source(group, rank, tag);
    if (status != ONWARD_OK)
        return status;
    struct ow_messenger *messenger = group->messenger;
    struct ow_probe probe = {.group = group, .key = ow_key(group->id, rank, tag)};
    ow_enter(group->context);
    onward_list_append(&messenger->probes, &probe.node);
    status = ow_wait(group->context, probe_ended, &probe, timeout);
    onward_list_remove(&probe.node);
    if (status == ONWARD_ERR_TIMEOUT) {
        note_sought(messenger, ow_job_rank(group, rank));
        ow_timed_out();
    } else if (status == ONWARD_OK && !probe.found) {
        status = ow_explain_failure(messenger->peers, failure_of_probe(&probe));
    } else if (status == ONWARD_OK) {
        const struct ow_envelope *found = &messenger->unexpected.at[probe.found];
        status = message ? take_message(messenger, probe.found, message) : ONWARD_OK;
        if (result && status == ONWARD_OK)
            *result = (struct onward_result){ONWARD_OK, ow_key_source(found->key),
                                             ow_key_tag(found->key), found->length, group->id};
    }
    ow_leave(group->context);
    return status;
}

int onward_irecv_message(onward_message *message, const struct onward_buffer *buffer,
                         onward_request **request)
{
    struct ow_messenger *messenger = message->messenger;
    onward_context *context = messenger->peers->context;
    ow_enter(context);
    int status = prepare(messenger, buffer);
    if (status == ONWARD_OK) {
        struct ow_receive *receive = ow_pool_take(&messenger->receive_pool);
        const struct ow_envelope *envelope = &messenger->unexpected.at[message->position];
        init_receive(receive, messenger, context, *buffer,
                     (struct onward_result){.tag = ow_key_tag(envelope->key),
                                            .group_id = envelope->key.space >> 1},
                     0);
        if (ow_is_traced(context))
            ow_trace_post(&receive->transfer, (int)envelope->peer);
        *request = &receive->transfer.request;
        ow_consume(receive, message->position);
        onward_list_remove(&message->node);
        free(message);
    } else {
        ow_release_buffer(buffer);
    }
    ow_leave(context);
    return status;
}
