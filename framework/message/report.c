/* Sends, receives and messages in words: for errors, and for hang reports. */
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
    else if (tag >= 0)
        snprintf(what, sizeof what, "tag %d", tag);
    else if (ow_tag_number(tag) >= 0)
        snprintf(what, sizeof what, "collective %d", ow_tag_number(tag));
    else if (tag != ONWARD_ANY_TAG)
        snprintf(what, sizeof what, "part of a collective");
    int length = snprintf(words.text, sizeof words.text, "%s %s, %s", preposition, who, what);
    if (group_id != OW_WORLD_ID)
        snprintf(words.text + length, sizeof words.text - (size_t)length, ", group %llx",
                 (unsigned long long)group_id);
    return words;
}

static struct words key_in_words(struct ow_key key)
{
    return envelope("from", ow_key_source(key), ow_key_tag(key), key.space >> 1);
}

static struct words request_in_words(const onward_request *request)
{
    return envelope(request->kind == &ow_send_request ? "send to" : "receive from",
                    request->result.source, request->result.tag, request->result.group_id);
}

void ow_explain_message(const onward_request *request)
{
    ow_explain_transfer((const struct ow_transfer *)request, request_in_words(request).text);
}

void ow_describe_message(const onward_request *request, const char *prefix)
{
    ow_describe_transfer((const struct ow_transfer *)request, prefix,
                         request_in_words(request).text);
}

struct visit {
    ow_request_visitor *function;
    void *argument;
};

static void visit_posted(struct ow_posted *posted, void *argument)
{
    const struct visit *visit = argument;
    visit->function(&ow_receive_of(posted)->transfer.request, visit->argument);
}

void ow_each_pending(struct ow_messenger *messenger, ow_request_visitor *visit, void *argument)
{
    ow_each_posted(&messenger->posted, visit_posted, &(struct visit){visit, argument});
    ow_each_transfer(messenger->peers, visit, argument);
}

static void report_pending(const onward_request *request, void *count)
{
    if (++*(size_t *)count <= OW_REPORT_LINES)
        request->kind->describe(request, "waiting: ");
}

void ow_report_messages(void *state)
{
    struct ow_messenger *messenger = state;
    const struct ow_unexpected *unexpected = &messenger->unexpected;
    size_t pending = 0;
    ONWARD_LIST_EACH (node, &messenger->probes)
        onward_log("waiting: probe %s",
                   key_in_words(ONWARD_CONTAINER(node, struct ow_probe, node)->key).text);
    ow_each_pending(messenger, report_pending, &pending);
    for (uint32_t line = 0, at = 0; line < OW_MIN(unexpected->count, OW_REPORT_LINES); line++) {
        at = unexpected->at[at].newer;
        onward_log("unexpected: message %s, %llu bytes", key_in_words(unexpected->at[at].key).text,
                   (unsigned long long)unexpected->at[at].length);
    }
    onward_log("context %d has %zu pending operations and %u unexpected messages",
               messenger->peers->routes.setup.context_id, pending, unexpected->count);
}
