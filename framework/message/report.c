/* Operations and messages in words: for errors, and for hang reports. */
#include "message/messenger.h"

#include <stdio.h>

struct words {
    char text[96];
};

static struct words envelope(const char *preposition, int rank, int tag, uint64_t group_id)
{
    char who[24] = "any rank", what[24] = "any tag";
    struct words words;
    if (rank != ONWARD_ANY_SOURCE)
        snprintf(who, sizeof who, "rank %d", rank);
    if (tag == OW_FINALIZE_TAG || tag == OW_FAREWELL_TAG)
        snprintf(what, sizeof what, "finalize");
    else if (tag != ONWARD_ANY_TAG)
        snprintf(what, sizeof what, tag >= 0 ? "tag %d" : "collective %d", tag & INT32_MAX);
    int length = snprintf(words.text, sizeof words.text, "%s %s, %s", preposition, who, what);
    if (group_id == OW_ACTIVE_ID)
        snprintf(words.text + length, sizeof words.text - (size_t)length, ", active");
    else if (group_id != OW_WORLD_ID)
        snprintf(words.text + length, sizeof words.text - (size_t)length, ", group %llx",
                 (unsigned long long)group_id);
    return words;
}

static struct words key_in_words(struct ow_key key)
{
    return envelope("from", ow_key_source(key), ow_key_tag(key), key.space >> 1);
}

static struct words op_in_words(const struct ow_op *op)
{
    const struct onward_result *result = &op->request.result;
    return envelope(op->state < OW_RECV_POSTED ? "send to" : "receive from", result->source,
                    result->tag, result->group_id);
}

int ow_explain_loss(const struct ow_messenger *messenger, int peer)
{
    int rank = peer == ONWARD_ANY_SOURCE ? messenger->last_lost : peer;
    const char *why =
        messenger->leaving ? "this rank has finalized" : messenger->peers[rank].epitaph;
    return onward_fail(ONWARD_ERR_PEER_LOST, "rank %d was lost: %s", rank,
                       why ? why : "out of memory");
}

void ow_explain_op(const onward_request *request)
{
    const struct ow_op *op = (const struct ow_op *)request;
    int status = request->result.status;
    if (status == ONWARD_ERR_TRUNCATED) {
        onward_fail(status,
                    "%s: message truncated: it has %zu bytes and the buffer holds %zu; give the "
                    "receive a larger one",
                    op_in_words(op).text, op->length, op->buffer.length);
    } else if (status == ONWARD_ERR_PEER_LOST) {
        ow_explain_loss(op->messenger, op->peer);
        onward_fail(status, "%s: %s", op_in_words(op).text, onward_last_error());
    } else {
        onward_fail(status, "%s: %s", op_in_words(op).text, onward_status_text(status));
    }
}

void ow_describe_op(const onward_request *request, const char *prefix)
{
    static const char *const states[] = {
        [OW_SEND_QUEUED] = "the transport has no room",
        [OW_SEND_OFFERED] = "no receive has matched it",
        [OW_SEND_WITHDRAWING] = "being cancelled",
        [OW_SEND_STREAMING] = "under way",
        [OW_SEND_BULK] = "under way",
        [OW_SEND_FLUSHING] = "the transport holds it",
        [OW_RECV_POSTED] = "no message has matched it",
        [OW_RECV_RIDING] = "matched",
        [OW_RECV_ACCEPTING] = "matched",
        [OW_RECV_FILLING] = "matched",
    };
    const struct ow_op *op = (const struct ow_op *)request;
    if (op->state != OW_REPLY_WITHDRAWN)
        onward_log("%s%s, %zu bytes: %s", prefix, op_in_words(op).text, op->buffer.length,
                   states[op->state]);
}

static void report_op(struct ow_op *op, size_t *count)
{
    if (++*count <= OW_REPORT_LINES)
        ow_describe_op(&op->request, "waiting: ");
}

static void report_posted(struct ow_posted *posted, void *count)
{
    report_op(ow_op_of(posted), count);
}

static void report_held(struct onward_list *messages, size_t *count)
{
    ONWARD_LIST_EACH (node, messages) {
        const onward_message *message = ONWARD_CONTAINER(node, onward_message, waiting.node);
        if (++*count <= OW_REPORT_LINES)
            onward_log("unexpected: message %s, %llu bytes",
                       key_in_words(message->waiting.entries[0].key).text,
                       (unsigned long long)message->offer.length);
    }
}

void ow_report_messages(struct ow_attachment *attachment)
{
    struct ow_messenger *messenger = ONWARD_CONTAINER(attachment, struct ow_messenger, attachment);
    size_t pending = 0, held = 0;
    ONWARD_LIST_EACH (node, &messenger->probing)
        onward_log("waiting: probe %s",
                   key_in_words(ONWARD_CONTAINER(node, struct ow_probing, node)->key).text);
    ow_each_posted(&messenger->matcher, report_posted, &pending);
    for (int rank = 0; rank < messenger->routes.setup.size; rank++) {
        struct ow_peer *peer = &messenger->peers[rank];
        struct onward_list *lists[] = {&peer->open, &peer->queue, &peer->streams, &peer->flushing};
        for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
            ONWARD_LIST_EACH (node, lists[i])
                report_op(ONWARD_CONTAINER(node, struct ow_op, node), &pending);
    }
    report_held(&messenger->matcher.arrivals, &held);
    report_held(&messenger->orphans, &held);
    onward_log("context %d has %zu pending operations and %zu unexpected messages",
               messenger->routes.setup.context_id, pending, held);
}
