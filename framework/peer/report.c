/* Transfers in words: for errors, and for hang reports. */
#include "peer/transfer.h"

void ow_explain_transfer(const struct ow_transfer *transfer, const char *what)
{
    int status = transfer->request.result.status;
    if (status == ONWARD_ERR_TRUNCATED) {
        onward_fail(status,
                    "%s: message truncated: it has %zu bytes and the buffer holds %zu; give the "
                    "receive a larger one",
                    what, transfer->length, transfer->buffer.length);
    } else if (status == ONWARD_ERR_PEER_LOST) {
        ow_explain_failure(transfer->peer->peers, transfer->peer->rank);
        onward_fail(status, "%s: %s", what, onward_last_error());
    } else {
        onward_fail(status, "%s: %s", what, onward_status_text(status));
    }
}

void ow_describe_transfer(const struct ow_transfer *transfer, const char *prefix, const char *what)
{
    static const char *const states[] = {
        [OW_SEND_QUEUED] = "the transport has no room",
        [OW_SEND_ANNOUNCED] = "no receive has matched it",
        [OW_SEND_STARVED] = "no receive has matched it, and the receiver's budget is spent",
        [OW_SEND_CANCELLING] = "being cancelled",
        [OW_SEND_STREAMING] = "under way",
        [OW_SEND_BULK] = "under way",
        [OW_SEND_FLUSHING] = "the transport holds it",
        [OW_RECV_POSTED] = "no message has matched it",
        [OW_RECV_CLEARING] = "matched",
        [OW_RECV_FILLING] = "matched",
    };
    onward_log("%s%s, %zu bytes: %s", prefix, what, transfer->buffer.length,
               states[transfer->state]);
}

void ow_each_transfer(struct ow_peers *peers, ow_request_visitor *visit, void *argument)
{
    ONWARD_LIST_EACH (met, &peers->met) {
        struct ow_peer *peer = ow_met_peer(met);
        struct onward_list *lists[] = {&peer->open, &peer->starved, &peer->queue, &peer->streams,
                                       &peer->flushing};
        for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
            ONWARD_LIST_EACH (node, lists[i]) {
                struct ow_queued *item = ONWARD_CONTAINER(node, struct ow_queued, node);
                if (item->kind == &ow_send_kind || item->kind == &ow_receive_kind)
                    visit(&ow_transfer_of(item)->request, argument);
            }
        }
    }
}
