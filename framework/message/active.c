/* Active messages are messages in a match space of their own, with the handler's id for a tag. One
 * that cannot run on arrival waits in its sender's queue. */
#include "message/messenger.h"

static struct ow_handler *handler_of(struct ow_messenger *messenger, struct ow_key key)
{
    return &messenger->handlers[ow_key_tag(key)];
}

static void run(struct ow_messenger *messenger, const struct ow_handler *handler, int rank,
                const void *data, size_t length)
{
    ow_events(messenger->context, handler->function(rank, data, length, handler->argument));
}

bool ow_active_run_now(struct ow_messenger *messenger, int rank, struct ow_key key,
                       const void *data, size_t length)
{
    const struct ow_handler *handler = handler_of(messenger, key);
    if (!handler->function || !onward_list_empty(&messenger->peers[rank].active))
        return false;
    run(messenger, handler, rank, data, length);
    ow_taken(messenger, rank, ow_charge(length));
    return true;
}

static void run_queue(struct ow_messenger *messenger, int rank);

static void on_fetched(const struct onward_result *result, void *argument)
{
    onward_message *message = argument;
    ow_on_fetched(result, message);
    run_queue(message->messenger, message->peer);
}

/* Each turn starts from the front again, since a handler may put orphans back there. */
static void run_queue(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    while (!onward_list_empty(&peer->active)) {
        onward_message *message = ONWARD_CONTAINER(peer->active.next, onward_message, waiting.node);
        const struct ow_handler *handler = handler_of(messenger, message->waiting.entries[0].key);
        if (message->fetching ||
            (message->offered && handler->function && peer->health == OW_ALIVE &&
             ow_fetch(message, on_fetched) == ONWARD_OK))
            return;
        onward_list_remove(&message->waiting.node);
        if (!handler->function) {
            onward_list_append(&messenger->orphans, &message->waiting.node);
            continue;
        }
        if (!message->offered)
            run(messenger, handler, rank, message->data, message->offer.length);
        ow_free_message(message);
    }
}

void ow_active_queue(onward_message *message)
{
    onward_list_append(&message->messenger->peers[message->peer].active, &message->waiting.node);
    run_queue(message->messenger, message->peer);
}

static void run_queues(struct ow_task *task)
{
    struct ow_messenger *messenger = ONWARD_CONTAINER(task, struct ow_messenger, adopt);
    for (int rank = 0; rank < messenger->routes.setup.size; rank++)
        run_queue(messenger, rank);
}

/* Puts the orphans back at the front of their senders' queues. */
static void adopt_orphans(struct ow_messenger *messenger)
{
    if (!onward_list_empty(&messenger->orphans) && onward_list_empty(&messenger->adopt.node))
        ow_defer(messenger->context, &messenger->adopt);
    while (!onward_list_empty(&messenger->orphans)) {
        struct onward_list *node = messenger->orphans.prev;
        int rank = ONWARD_CONTAINER(node, onward_message, waiting.node)->peer;
        onward_list_remove(node);
        onward_list_append(messenger->peers[rank].active.next, node);
    }
}

void ow_active_init(struct ow_messenger *messenger)
{
    onward_list_init(&messenger->orphans);
    onward_list_init(&messenger->adopt.node);
    messenger->adopt.run = run_queues;
    messenger->active_group = (onward_group){.context = messenger->context,
                                             .messenger = messenger,
                                             .id = OW_ACTIVE_ID,
                                             .rank = messenger->routes.setup.rank,
                                             .peer_count = messenger->routes.setup.size};
}

static int check(const struct ow_messenger *messenger, unsigned id)
{
    if (!messenger)
        return onward_fail(
            ONWARD_ERR_STATE,
            "active messages need a context of the job: take onward_group_context() of a group");
    if (id >= ONWARD_HANDLERS)
        return onward_fail(ONWARD_ERR_ARGUMENT, "there is no handler %u: ids are 0 to %d", id,
                           ONWARD_HANDLERS - 1);
    return ONWARD_OK;
}

int onward_handler_set(onward_context *context, unsigned id, onward_handler *handler,
                       void *argument)
{
    struct ow_messenger *messenger = ow_messenger_of(context);
    int status = check(messenger, id);
    if (status != ONWARD_OK)
        return status;
    ow_enter(context);
    context->work += (size_t)(handler != NULL) - (size_t)(messenger->handlers[id].function != NULL);
    messenger->handlers[id] = (struct ow_handler){handler, argument};
    adopt_orphans(messenger);
    ow_leave(context);
    return ONWARD_OK;
}

int onward_isend_active(onward_context *context, const void *data, size_t length, int rank,
                        unsigned id, onward_request **request)
{
    struct ow_messenger *messenger = ow_messenger_of(context);
    int status = check(messenger, id);
    if (status != ONWARD_OK)
        return status;
    if (length > ONWARD_ACTIVE_MAX)
        return onward_fail(
            ONWARD_ERR_ARGUMENT,
            "an active message has at most %d bytes, not %zu: send the data as an ordinary message",
            ONWARD_ACTIVE_MAX, length);
    return onward_isend(&messenger->active_group, data, length, rank, (int)id, request);
}
