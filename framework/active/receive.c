/* Handlers, and arrivals. An eager message runs where the transport holds it. Any other, and any
 * that would overtake one, waits in its sender's mailbox, whose first is fetched and run in turn.
 */
#include "active/active.h"
#include "peer/trace.h"

#include <stdlib.h>

struct arrival {
    struct onward_list node;
    struct ow_active *active;
    struct ow_peer *peer;
    unsigned id;
    enum { HERE, REMOTE, FETCHING } state;
    size_t paid_for; /* the length for which its sender has spent credit, or SIZE_MAX */
    struct ow_rts rts;
    uint64_t number;           /* for the tracers */
    struct ow_handler handler; /* that gave it a buffer; otherwise all NULL */
    bool asked;                /* a handler has declined to */
    void *owned;               /* its data, if that is the library's */
    struct onward_active message;
    _Alignas(ONWARD_ACTIVE_ALIGNMENT) char header[];
};

static bool is_set(const struct ow_handler *handler)
{
    return handler->spec.handler || handler->simple;
}

static size_t mailboxes_size(const struct ow_peers *peers)
{
    return (size_t)peers->size * sizeof(struct ow_mailbox);
}

static struct onward_list *mailbox_of(struct ow_active *active, const struct ow_peer *peer)
{
    struct onward_list *arrivals = &active->mailboxes[peer->rank].arrivals;
    if (!arrivals->next)
        onward_list_init(arrivals);
    return arrivals;
}

static void call(struct ow_active *active, const struct ow_handler *handler,
                 const struct onward_active *message)
{
    void *argument = handler->spec.argument;
    int events = 0;
    OW_CALL_OUT(events = handler->simple ? handler->simple(message->source, message->data,
                                                           message->length, argument)
                                         : handler->spec.handler(message, argument));
    ow_events(active->peers->context, events);
}

static bool ask_for_buffer(const struct ow_handler *handler, struct onward_active message,
                           struct onward_buffer *buffer)
{
    bool given = false;
    message.data = NULL;
    *buffer = (struct onward_buffer){0};
    if (handler->spec.buffer_for)
        OW_CALL_OUT(given = handler->spec.buffer_for(&message, handler->spec.argument, buffer));
    return given;
}

/* Runs a message whose data is here, at any address. */
static void run(struct ow_active *active, struct ow_peer *peer, struct ow_handler handler,
                struct onward_active message)
{
    struct onward_buffer own;
    if (ask_for_buffer(&handler, message, &own)) {
        message.status = message.length <= own.length ? ONWARD_OK : ONWARD_ERR_TRUNCATED;
        message.length = OW_MIN(message.length, own.length);
        ow_store(&own, 0, message.data, message.length);
        ow_release_buffer(&own);
        message.data = own.data;
    } else if ((uintptr_t)message.data % ONWARD_ACTIVE_ALIGNMENT != 0) {
        if (!active->aligned && !(active->aligned = malloc(OW_EAGER_LIMIT))) {
            ow_cannot_keep(peer);
            return;
        }
        onward_copy(active->aligned, message.data, message.length);
        message.data = active->aligned;
    }
    call(active, &handler, &message);
}

static void free_arrival(struct arrival *arrival)
{
    if (arrival->paid_for != SIZE_MAX)
        ow_free_credit(arrival->peer, arrival->paid_for);
    free(arrival->owned);
    free(arrival);
}

static void run_mailbox(struct ow_active *active, struct ow_peer *peer);

static void on_fetched(const struct onward_result *result, void *argument)
{
    struct arrival *arrival = argument;
    struct ow_active *active = arrival->active;
    struct ow_peer *peer = arrival->peer;
    arrival->state = HERE;
    arrival->message.status = result->status;
    arrival->message.length = result->length;
    if (is_set(&arrival->handler) || result->status != ONWARD_OK) {
        onward_list_remove(&arrival->node);
        if (is_set(&arrival->handler))
            call(active, &arrival->handler, &arrival->message);
        free_arrival(arrival);
    }
    run_mailbox(active, peer);
}

static void do_nothing(onward_request *request)
{
    (void)request;
}

static void free_request(onward_request *request)
{
    free(request);
}

static void describe_fetch(const onward_request *request, const char *prefix)
{
    ow_describe_transfer((const struct ow_transfer *)request, prefix, "an active message");
}

/* Starts to move the data of the first arrival. False if it never will. */
static bool fetch(struct arrival *arrival, struct ow_handler handler)
{
    static const struct ow_request_kind kind = {
        .cancel = do_nothing, .recycle = free_request, .describe = describe_fetch};
    struct ow_transfer *transfer =
        arrival->peer->health == OW_ALIVE ? malloc(sizeof *transfer) : NULL;
    struct onward_buffer buffer;
    arrival->state = FETCHING;
    if (transfer && ask_for_buffer(&handler, arrival->message, &buffer)) {
        arrival->handler = handler;
    } else if (transfer && (arrival->owned = malloc(OW_MAX(arrival->rts.length, 1)))) {
        buffer = (struct onward_buffer){arrival->owned, arrival->rts.length};
        arrival->asked = true;
    } else {
        if (arrival->peer->health == OW_ALIVE)
            ow_cannot_keep(arrival->peer);
        free(transfer);
        return false;
    }
    arrival->message.data = buffer.data;
    ow_transfer_init(transfer, arrival->active->peers->context, &kind, buffer, OW_RECV_POSTED, 0);
    transfer->request.result =
        (struct onward_result){.source = arrival->peer->rank, .tag = (int)arrival->id};
    transfer->peer = arrival->peer;
    if (ow_is_traced(transfer->request.context))
        ow_trace_receive(transfer, arrival->number, arrival->rts.length);
    ow_request_continue(&transfer->request, on_fetched, arrival);
    ow_request_release(&transfer->request);
    ow_rts_accept(arrival->peer, &arrival->rts, transfer);
    return true;
}

/* Each turn starts from the front again, since a handler may put orphans back there. */
static void run_mailbox(struct ow_active *active, struct ow_peer *peer)
{
    struct onward_list *mailbox = mailbox_of(active, peer);
    while (!onward_list_empty(mailbox)) {
        struct arrival *arrival = ONWARD_CONTAINER(mailbox->next, struct arrival, node);
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the freed arrival had left this list
        struct ow_handler handler = active->handlers[arrival->id];
        /* A failing peer's last fragments may still push or withdraw it. */
        if (arrival->state == FETCHING ||
            (arrival->state == REMOTE && peer->health == OW_FAILING) ||
            (arrival->state == REMOTE && is_set(&handler) && fetch(arrival, handler)))
            return;
        onward_list_remove(&arrival->node);
        if (!is_set(&handler)) {
            onward_list_append(&active->orphans, &arrival->node);
            continue;
        }
        if (arrival->asked)
            handler.spec.buffer_for = NULL;
        if (arrival->state == HERE)
            run(active, peer, handler, arrival->message);
        free_arrival(arrival);
    }
    struct ow_mailbox *own = &active->mailboxes[peer->rank];
    if (own->failure_untold && active->observer) {
        own->failure_untold = false;
        OW_CALL_OUT(active->observer(peer->rank,
                                     peer->why_failed ? peer->why_failed : "out of memory",
                                     active->observer_argument));
    }
}

static bool keep_data(struct arrival *arrival, const void *data, size_t paid_for)
{
    size_t length = arrival->message.length;
    if (!(arrival->owned = malloc(OW_MAX(length, 1)))) {
        ow_cannot_keep(arrival->peer);
        return false;
    }
    onward_copy(arrival->owned, data, length);
    arrival->message.data = arrival->owned;
    arrival->paid_for = paid_for;
    arrival->state = HERE;
    return true;
}

/* Puts a message in its mailbox, without its data. NULL after a failure. */
static struct arrival *keep(struct ow_active *active, struct ow_peer *peer, unsigned id,
                            const struct onward_active *message)
{
    struct arrival *arrival = malloc(sizeof *arrival + message->header_length);
    if (!arrival) {
        ow_cannot_keep(peer);
        return NULL;
    }
    *arrival = (struct arrival){.active = active,
                                .peer = peer,
                                .id = id,
                                .number = peer->messages_in,
                                .state = REMOTE,
                                .paid_for = SIZE_MAX,
                                .message = *message};
    onward_copy(arrival->header, message->header, message->header_length);
    arrival->message.header = arrival->header;
    onward_list_append(mailbox_of(active, peer), &arrival->node);
    return arrival;
}

static bool is_sound(struct onward_header header, size_t length)
{
    return header.words[0] >> 8 <= OW_FLUSH_ID && header.words[1] <= ONWARD_ACTIVE_HEADER_MAX &&
           ow_padded(header.words[1]) <= length && length <= OW_EAGER_LIMIT;
}

static bool on_eager(void *state, struct ow_peer *peer, struct onward_header header,
                     const void *payload, size_t length)
{
    struct ow_active *active = state;
    if (!is_sound(header, length))
        return ow_malformed(peer);
    unsigned id = (unsigned)(header.words[0] >> 8);
    size_t skip = ow_padded(header.words[1]);
    _Alignas(ONWARD_ACTIVE_ALIGNMENT) char copy[ONWARD_ACTIVE_HEADER_MAX];
    onward_copy(copy, payload, header.words[1]);
    struct onward_active message = {peer->rank, copy, header.words[1],
                                    length > skip ? (const char *)payload + skip : copy,
                                    length - skip};
    if (ow_is_traced(active->peers->context))
        ow_trace_active(peer, peer->messages_in, id, message.length);
    if (is_set(&active->handlers[id]) && onward_list_empty(mailbox_of(active, peer))) {
        run(active, peer, active->handlers[id], message);
        ow_free_credit(peer, length);
        return true;
    }
    struct arrival *arrival = keep(active, peer, id, &message);
    if (arrival && keep_data(arrival, message.data, length))
        run_mailbox(active, peer);
    return true;
}

static bool on_rts(void *state, struct ow_peer *peer, struct onward_header header,
                   const void *payload, size_t length)
{
    struct ow_active *active = state;
    struct ow_rts rts;
    if (!ow_rts_read(peer, payload, length, &rts))
        return true;
    if (!is_sound(header, length - sizeof rts) || rts.where == OW_ENCLOSED ||
        ow_is_pipelined(rts.where) || (header.words[0] >> 8 == OW_FLUSH_ID && rts.length > 0))
        return ow_malformed(peer);
    struct onward_active message = {peer->rank, (const char *)payload + sizeof rts, header.words[1],
                                    NULL, rts.length};
    struct arrival *arrival = keep(active, peer, (unsigned)(header.words[0] >> 8), &message);
    if (arrival) {
        arrival->rts = rts;
        ow_rts_keep(peer, &rts, OW_PROTOCOL_ACTIVE, (uintptr_t)arrival);
        run_mailbox(active, peer);
    }
    return true;
}

static bool on_pushed(void *state, uintptr_t token, const void *data, size_t length)
{
    struct arrival *arrival = (struct arrival *)token;
    (void)state;
    if (ow_is_traced(arrival->active->peers->context))
        ow_trace_active(arrival->peer, arrival->number, arrival->id, length);
    if (length == arrival->message.length)
        keep_data(arrival, data, length);
    return length == arrival->message.length;
}

static bool on_withdraw(void *state, uintptr_t token)
{
    struct arrival *arrival = (struct arrival *)token;
    (void)state;
    onward_list_remove(&arrival->node);
    free_arrival(arrival);
    return true;
}

static void on_peer_failed(void *state, struct ow_peer *peer)
{
    struct ow_active *active = state;
    active->mailboxes[peer->rank].failure_untold = active->observer != NULL;
    run_mailbox(active, peer);
}

static void run_mailboxes(struct ow_task *task)
{
    struct ow_active *active = ONWARD_CONTAINER(task, struct ow_active, adopt);
    ONWARD_LIST_EACH (node, &active->peers->met)
        run_mailbox(active, ow_met_peer(node));
}

/* Puts the orphans of a handler back in their mailboxes, at the front but behind any fetch. */
static void adopt_orphans(struct ow_active *active, unsigned id)
{
    for (struct onward_list *node = active->orphans.prev, *older; node != &active->orphans;
         node = older) {
        struct arrival *arrival = ONWARD_CONTAINER(node, struct arrival, node);
        struct onward_list *mailbox = mailbox_of(active, arrival->peer), *first = mailbox->next;
        older = node->prev;
        if (arrival->id != id)
            continue;
        if (first != mailbox && ONWARD_CONTAINER(first, struct arrival, node)->state == FETCHING)
            first = first->next;
        onward_list_remove(node);
        onward_list_append(first, node);
        if (onward_list_empty(&active->adopt.node))
            ow_defer(active->peers->context, &active->adopt);
    }
}

int ow_active_of(onward_context *context, unsigned id, struct ow_active **active)
{
    const struct ow_peers *peers = ow_peers_of(context);
    if (!peers)
        return onward_fail(
            ONWARD_ERR_STATE,
            "active messages need a context of the job: take onward_group_context() of a group");
    if (id >= ONWARD_HANDLERS)
        return onward_fail(ONWARD_ERR_ARGUMENT, "there is no handler %u: ids are 0 to %d", id,
                           ONWARD_HANDLERS - 1);
    *active = peers->protocols[OW_PROTOCOL_ACTIVE].state;
    return ONWARD_OK;
}

/* A handler that is set is work for a helper. */
static int set_handler(onward_context *context, unsigned id, struct ow_handler handler)
{
    struct ow_active *active = NULL;
    int status = ow_active_of(context, id, &active);
    if (!active)
        return status;
    ow_enter(context);
    if (is_set(&active->handlers[id]))
        ow_work_end(context);
    active->handlers[id] = handler;
    if (is_set(&handler)) {
        ow_work_begin(context);
        adopt_orphans(active, id);
    }
    ow_leave(context);
    return ONWARD_OK;
}

int onward_active_set(onward_context *context, unsigned id, const struct onward_active_spec *spec)
{
    if (spec && !spec->handler)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a handler needs a function; pass NULL to unset one");
    return set_handler(context, id, spec ? (struct ow_handler){*spec} : (struct ow_handler){0});
}

int onward_handler_set(onward_context *context, unsigned id, onward_handler *handler,
                       void *argument)
{
    return set_handler(context, id,
                       (struct ow_handler){.spec.argument = argument, .simple = handler});
}

int onward_loss_observe(onward_context *context,
                        void (*lost)(int rank, const char *why, void *argument), void *argument)
{
    struct ow_active *active = NULL;
    int status = ow_active_of(context, 0, &active);
    if (!active)
        return status;
    ow_enter(context);
    if (active->observer)
        ow_work_end(context);
    if (lost)
        ow_work_begin(context);
    active->observer = lost;
    active->observer_argument = argument;
    ow_unlock(context);
    return ONWARD_OK;
}

static void report(void *state)
{
    struct ow_active *active = state;
    int lines = 0;
    ONWARD_LIST_EACH (node, &active->orphans) {
        const struct arrival *arrival = ONWARD_CONTAINER(node, struct arrival, node);
        if (++lines <= OW_REPORT_LINES)
            onward_log("unexpected: active message from rank %d, %zu bytes: handler %u is not set",
                       arrival->message.source, arrival->message.length, arrival->id);
    }
}

static void free_arrivals(struct onward_list *list)
{
    ONWARD_LIST_EACH (node, list)
        free_arrival(ONWARD_CONTAINER(node, struct arrival, node));
}

static void destroy(void *state)
{
    struct ow_active *active = state;
    ONWARD_LIST_EACH (node, &active->peers->met)
        free_arrivals(mailbox_of(active, ow_met_peer(node)));
    free_arrivals(&active->orphans);
    free(active->aligned);
    ow_sparse_free(active->mailboxes, mailboxes_size(active->peers));
    free(active);
}

static int on_flush(const struct onward_active *message, void *argument)
{
    (void)message, (void)argument;
    return ONWARD_OK;
}

int ow_active_create(struct ow_peers *peers, struct ow_active **made)
{
    static const struct ow_protocol protocol = {.peer_failed = on_peer_failed,
                                                .pushed = on_pushed,
                                                .withdraw = on_withdraw,
                                                .report = report,
                                                .destroy = destroy};
    struct ow_active *active = calloc(1, sizeof *active);
    if (!active || !(active->mailboxes = ow_sparse_alloc(mailboxes_size(peers)))) {
        free(active);
        return onward_fail(ONWARD_ERR_MEMORY, "cannot set up active messages: out of memory");
    }
    active->peers = peers;
    onward_list_init(&active->orphans);
    onward_list_init(&active->adopt.node);
    active->adopt.run = run_mailboxes;
    active->handlers[OW_FLUSH_ID].spec.handler = on_flush;
    ow_add_protocol(peers, OW_PROTOCOL_ACTIVE, &protocol, active);
    ow_handle(peers, OW_ACTIVE, on_eager, active);
    ow_handle(peers, OW_ACTIVE_RTS, on_rts, active);
    *made = active;
    return ONWARD_OK;
}
