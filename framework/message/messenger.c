/* A messenger's beginning and end, and the early ends of receives: cancels and failed peers. */
#include "message/messenger.h"

#include "peer/census.h"

#include <stdlib.h>

static struct ow_receive *receive_in(onward_request *request)
{
    return ONWARD_CONTAINER(request, struct ow_receive, transfer.request);
}

static void cancel_receive(onward_request *request)
{
    struct ow_receive *receive = receive_in(request);
    if (receive->transfer.state != OW_RECV_POSTED)
        return;
    ow_unpost(&receive->messenger->posted, &receive->posted);
    ow_transfer_finish(&receive->transfer, ONWARD_ERR_CANCELLED);
}

static void recycle_receive(onward_request *request)
{
    ow_pool_put(&receive_in(request)->messenger->receive_pool, receive_in(request));
}

const struct ow_request_kind ow_receive_request = {.cancel = cancel_receive,
                                                   .recycle = recycle_receive,
                                                   .explain = ow_explain_message,
                                                   .describe = ow_describe_message};

const struct ow_request_kind ow_send_request = {.cancel = ow_send_cancel,
                                                .recycle = ow_send_recycle,
                                                .explain = ow_explain_message,
                                                .describe = ow_describe_message,
                                                .sends = true};

/* A receive from any source may have been for a member that has failed. Only a program that asked
 * to survive is trusted to know better, for as long as another member is left. */
int ow_fatal_failure(const struct ow_peers *peers, int rank, const int *sources, int source_count)
{
    if (rank != ONWARD_ANY_SOURCE)
        return ow_has_failed(peers, rank) ? rank : OW_NOBODY;
    int failed = OW_NOBODY;
    for (int i = 0; i < source_count; i++) {
        int source = sources ? sources[i] : i;
        if (ow_has_failed(peers, source))
            failed = source;
        else if (peers->survive && source != peers->rank)
            return OW_NOBODY;
    }
    return failed;
}

void ow_fail_receive(struct ow_receive *receive, int failed_rank)
{
    struct onward_result *result = &receive->transfer.request.result;
    if (receive->rank == ONWARD_ANY_SOURCE) {
        result->source = receive->sources ? 0 : failed_rank;
        while (receive->sources && receive->sources[result->source] != failed_rank)
            result->source++;
    }
    receive->transfer.peer = ow_peer(receive->messenger->peers, failed_rank);
    ow_transfer_finish(&receive->transfer, ONWARD_ERR_PEER_LOST);
}

static void fail_if_in_vain(struct ow_posted *posted, void *peers)
{
    struct ow_receive *receive = ow_receive_of(posted);
    int failed = ow_fatal_failure(peers, receive->rank, receive->sources, receive->source_count);
    if (failed != OW_NOBODY) {
        ow_unpost(&receive->messenger->posted, posted);
        ow_fail_receive(receive, failed);
    }
}

static void on_peer_failed(void *state, struct ow_peer *peer)
{
    struct ow_messenger *messenger = state;
    ow_each_posted(&messenger->posted, fail_if_in_vain, peer->peers);
}

struct farewell {
    const onward_group *group;
    struct ow_sources *copy;
};

/* Without memory for the copy, the receive counts every rank of the job. */
static void copy_sources(struct ow_posted *posted, void *argument)
{
    struct farewell *farewell = argument;
    const onward_group *group = farewell->group;
    struct ow_receive *receive = ow_receive_of(posted);
    size_t size = (size_t)group->peer_count * sizeof *group->peers;
    if (receive->rank != ONWARD_ANY_SOURCE || posted->key.space >> 1 != group->id)
        return;
    if (!farewell->copy && (farewell->copy = malloc(sizeof *farewell->copy + size))) {
        memcpy(farewell->copy->ranks, group->peers, size);
        onward_list_append(&group->messenger->copied_sources, &farewell->copy->node);
    }
    receive->sources = farewell->copy ? farewell->copy->ranks : NULL;
    receive->source_count = farewell->copy ? group->peer_count : group->messenger->peers->size;
}

static void free_copied_sources(struct ow_messenger *messenger)
{
    while (!onward_list_empty(&messenger->copied_sources))
        free(onward_list_pop(&messenger->copied_sources));
}

void ow_forget_group(const onward_group *group)
{
    struct ow_messenger *messenger = group->messenger;
    if (!messenger->posted.wildcards)
        free_copied_sources(messenger);
    else if (group->peers)
        ow_each_posted(&messenger->posted, copy_sources, &(struct farewell){group});
}

static void add_source(struct ow_posted *posted, void *census)
{
    const struct ow_receive *receive = ow_receive_of(posted);
    if (receive->rank != ONWARD_ANY_SOURCE || !receive->sources)
        ow_census_add(census, receive->rank);
    else
        for (int i = 0; i < receive->source_count; i++)
            ow_census_add(census, receive->sources[i]);
}

static uint64_t add_awaited(void *state, struct ow_census *census)
{
    struct ow_messenger *messenger = state;
    ow_each_posted(&messenger->posted, add_source, census);
    ONWARD_LIST_EACH (node, &messenger->probes) {
        const struct ow_probe *probe = ONWARD_CONTAINER(node, struct ow_probe, node);
        ow_census_add(census, ow_job_rank(probe->group, ow_key_source(probe->key)));
    }
    if (messenger->sought != OW_NOBODY)
        ow_census_add(census, messenger->sought);
    messenger->sought = OW_NOBODY;
    return messenger->posted.next_order;
}

static void cancel_posted(struct ow_posted *posted, void *unused)
{
    (void)unused;
    cancel_receive(&ow_receive_of(posted)->transfer.request);
}

static void close_messenger(void *state)
{
    struct ow_messenger *messenger = state;
    ow_each_posted(&messenger->posted, cancel_posted, NULL);
}

static void destroy_messenger(void *state)
{
    struct ow_messenger *messenger = state;
    while (messenger->unexpected.count) {
        uint32_t oldest = messenger->unexpected.at[0].newer;
        ow_unexpected_take(&messenger->unexpected, oldest);
        ow_free_envelope(messenger, oldest);
    }
    ONWARD_LIST_EACH (node, &messenger->probed) {
        onward_message *message = ONWARD_CONTAINER(node, onward_message, node);
        ow_free_envelope(messenger, message->position);
        free(message);
    }
    free_copied_sources(messenger);
    free(messenger->numbers);
    ow_unexpected_destroy(&messenger->unexpected);
    ow_posted_destroy(&messenger->posted);
    ow_pool_destroy(&messenger->receive_pool);
    free(messenger);
}

int ow_messenger_create(struct ow_peers *peers, struct ow_messenger **made)
{
    static const struct ow_protocol protocol = {.peer_failed = on_peer_failed,
                                                .pushed = ow_on_pushed,
                                                .withdraw = ow_on_withdraw,
                                                .awaits = add_awaited,
                                                .report = ow_report_messages,
                                                .close = close_messenger,
                                                .destroy = destroy_messenger};
    struct ow_messenger *messenger = ow_alloc_lines(sizeof *messenger);
    if (!messenger)
        return onward_fail_errno("cannot set up messages");
    messenger->peer_of = peers->of;
    messenger->peers = peers;
    messenger->sought = OW_NOBODY;
    ow_pool_init(&messenger->receive_pool, sizeof(struct ow_receive));
    ow_posted_init(&messenger->posted);
    onward_list_init(&messenger->probes);
    onward_list_init(&messenger->probed);
    onward_list_init(&messenger->copied_sources);
    ow_add_protocol(peers, OW_PROTOCOL_MESSAGE, &protocol, messenger);
    ow_handle(peers, OW_EAGER, ow_on_eager, messenger);
    ow_handle(peers, OW_RTS, ow_on_rts, messenger);
    *made = messenger;
    return ONWARD_OK;
}
