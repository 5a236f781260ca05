/* A messenger's beginning and end, and the early ends of operations: cancels and lost peers. */
#include "message/messenger.h"

#include <stdlib.h>

enum { LAST_WORDS_POLLS = 1 << 16 };

static struct ow_messenger *messenger_in(struct ow_attachment *attachment)
{
    return ONWARD_CONTAINER(attachment, struct ow_messenger, attachment);
}

struct ow_messenger *ow_messenger_of(onward_context *context)
{
    struct ow_attachment *attachment = context->attachments[OW_ATTACH_MESSAGES];
    return attachment ? messenger_in(attachment) : NULL;
}

static void cancel_op(onward_request *request)
{
    struct ow_op *op = (struct ow_op *)request;
    if (op->state == OW_RECV_POSTED) {
        ow_unpost(&op->messenger->matcher, &op->posted);
        ow_op_finish(op, ONWARD_ERR_CANCELLED);
    } else if (op->state == OW_SEND_QUEUED) {
        ow_retire(op, ONWARD_ERR_CANCELLED);
    } else if (op->state == OW_SEND_OFFERED) {
        ow_enqueue(op, OW_SEND_WITHDRAWING);
    }
}

static void recycle_op(onward_request *request)
{
    ow_pool_put(&((struct ow_op *)request)->messenger->ops, request);
}

const struct ow_request_kind ow_op_kind = {.cancel = cancel_op,
                                           .recycle = recycle_op,
                                           .explain = ow_explain_op,
                                           .describe = ow_describe_op};

/* Whoever calls this may be in the middle of the peer's lists, so the rest waits for the hook. */
void ow_lose_peer(void *owner, int rank, const char *why)
{
    struct ow_messenger *messenger = owner;
    struct ow_peer *peer = &messenger->peers[rank];
    if (peer->health != OW_ALIVE)
        return;
    peer->health = OW_DYING;
    peer->credit = 0;
    peer->epitaph = strdup(why);
    ow_mark_busy(messenger, rank);
}

void ow_give_up_on(struct ow_messenger *messenger, int rank, int status)
{
    ow_raise(messenger->context, status);
    messenger->peers[rank].deaf = true;
    ow_lose_peer(messenger, rank, onward_last_error());
}

/* A receive from any source may have been for the lost peer. Only a program that asked to survive
 * is trusted to know better, for as long as anyone is left. */
bool ow_hopeless(const struct ow_messenger *messenger, int peer)
{
    if (peer != ONWARD_ANY_SOURCE)
        return messenger->peers[peer].health == OW_LOST;
    return messenger->lost_count >= (messenger->survive ? messenger->routes.setup.size - 1 : 1);
}

void ow_fail_lost(struct ow_op *op)
{
    if (op->peer == ONWARD_ANY_SOURCE)
        op->request.result.source = op->peer = op->messenger->last_lost;
    ow_op_finish(op, ONWARD_ERR_PEER_LOST);
}

static void fail_if_hopeless(struct ow_posted *posted, void *messenger)
{
    struct ow_op *op = ow_op_of(posted);
    if (ow_hopeless(messenger, op->peer)) {
        ow_unpost(&op->messenger->matcher, posted);
        ow_fail_lost(op);
    }
}

static void retire_all(struct ow_peer *peer, int status)
{
    struct onward_list *lists[] = {&peer->queue, &peer->streams, &peer->open, &peer->flushing};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        while (!onward_list_empty(lists[i]))
            ow_retire(ONWARD_CONTAINER(lists[i]->next, struct ow_op, node), status);
}

void ow_bury_peer(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    const struct ow_route *route = &messenger->routes.to[rank];
    const struct ow_transport *transport = route->transport;
    /* What it sent before it died still counts. */
    for (int i = 0; transport && transport->poller && transport->ops.poll && i < LAST_WORDS_POLLS;
         i++)
        if (ow_events(messenger->context,
                      transport->ops.poll(transport->endpoint.state, ONWARD_POLL_RECEIVE)) == 0)
            break;
    if (transport && transport->ops.disconnect)
        transport->ops.disconnect(route->link);
    peer->health = OW_LOST;
    peer->deaf = true;
    messenger->lost_count++;
    messenger->last_lost = rank;
    retire_all(peer, messenger->leaving ? ONWARD_ERR_CANCELLED : ONWARD_ERR_PEER_LOST);
    if (!messenger->leaving)
        ow_each_posted(&messenger->matcher, fail_if_hopeless, messenger);
}

bool ow_messenger_drained(const struct ow_messenger *messenger)
{
    for (int rank = 0; rank < messenger->routes.setup.size; rank++) {
        const struct ow_peer *peer = &messenger->peers[rank];
        if (!onward_list_empty(&peer->queue) || !onward_list_empty(&peer->streams) ||
            !onward_list_empty(&peer->flushing))
            return false;
    }
    return true;
}

static void cancel_posted(struct ow_posted *posted, void *unused)
{
    (void)unused;
    cancel_op(&ow_op_of(posted)->request);
}

/* Continuations may run after this, and whatever they start fails at once. */
static void close_messenger(struct ow_attachment *attachment)
{
    struct ow_messenger *messenger = messenger_in(attachment);
    for (int rank = 0; rank < messenger->routes.setup.size; rank++) {
        messenger->peers[rank].health = OW_LOST;
        messenger->peers[rank].credit = 0;
    }
    messenger->lost_count = messenger->routes.setup.size;
    messenger->leaving = true;
    bool nested = ow_dispatch_begin(messenger->context);
    ow_routes_close(&messenger->routes);
    ow_dispatch_end(messenger->context, nested);
    for (int rank = 0; rank < messenger->routes.setup.size; rank++)
        retire_all(&messenger->peers[rank], ONWARD_ERR_CANCELLED);
    ow_each_posted(&messenger->matcher, cancel_posted, NULL);
}

static void free_messages(struct onward_list *list)
{
    ONWARD_LIST_EACH (node, list)
        ow_free_message(ONWARD_CONTAINER(node, onward_message, waiting.node));
}

static void destroy_messenger(struct ow_attachment *attachment)
{
    struct ow_messenger *messenger = messenger_in(attachment);
    free_messages(&messenger->matcher.arrivals);
    free_messages(&messenger->probed);
    free_messages(&messenger->orphans);
    for (int rank = 0; rank < messenger->routes.setup.size; rank++) {
        free_messages(&messenger->peers[rank].active);
        free(messenger->peers[rank].epitaph);
    }
    ow_routes_free(&messenger->routes);
    ow_matcher_destroy(&messenger->matcher);
    ow_pool_destroy(&messenger->messages);
    ow_pool_destroy(&messenger->ops);
    free(messenger->staging);
    free(messenger->ids);
    free(messenger->peers);
    free(messenger);
}

int ow_messenger_create(const struct onward_btl_setup *setup, bool survive,
                        struct ow_messenger **made)
{
    onward_context *context = setup->context;
    struct ow_requests *requests = ow_requests_of(context);
    struct ow_messenger *messenger = ow_alloc_lines(sizeof *messenger);
    struct ow_peer *peers = ow_alloc_lines((size_t)setup->size * sizeof *peers);
    if (!requests || !messenger || !peers) {
        free(peers);
        free(messenger);
        return onward_fail(ONWARD_ERR_MEMORY, "cannot set up messages: out of memory");
    }
    for (struct ow_peer *peer = peers; peer < peers + setup->size; peer++) {
        struct onward_list *lists[] = {&peer->queue,    &peer->streams, &peer->open,
                                       &peer->flushing, &peer->active,  &peer->busy,
                                       &peer->starved};
        for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
            onward_list_init(lists[i]);
    }
    messenger->context = context;
    messenger->peers = peers;
    messenger->finished = &requests->finished;
    messenger->survive = survive;
    struct onward_btl_setup *own = &messenger->routes.setup;
    *own = *setup;
    own->owner = messenger;
    own->deliver = ow_on_fragment;
    own->sent = ow_on_sent;
    own->bulk_done = ow_on_bulk_done;
    own->lost = ow_lose_peer;
    ow_pool_init(&messenger->ops, sizeof(struct ow_op));
    ow_pool_init(&messenger->messages, sizeof(onward_message));
    ow_matcher_init(&messenger->matcher);
    onward_list_init(&messenger->busy);
    onward_list_init(&messenger->probing);
    onward_list_init(&messenger->probed);
    ow_active_init(messenger);
    messenger->attachment = (struct ow_attachment){
        .report = ow_report_messages, .close = close_messenger, .destroy = destroy_messenger};
    context->attachments[OW_ATTACH_MESSAGES] = &messenger->attachment;
    *made = messenger;
    int status = ow_budget_init(messenger);
    return status == ONWARD_OK ? ow_backlog_add(messenger) : status;
}
