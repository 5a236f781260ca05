/* Arrivals, and the calls that receive and probe. */
#include "message/messenger.h"

#include <stdlib.h>

static onward_message *message_of(struct ow_waiting *waiting)
{
    return (onward_message *)waiting;
}

OW_INLINE void note_sender(struct ow_op *op, struct ow_key key, int rank)
{
    op->request.result.source = ow_key_source(key);
    op->request.result.tag = ow_key_tag(key);
    op->peer = rank;
}

OW_INLINE void fill(struct ow_op *op, const void *data, size_t length)
{
    op->length = length;
    int status = ow_received(op);
    ow_store(&op->buffer, 0, data, op->request.result.length);
    ow_op_finish(op, status);
}

void ow_free_message(onward_message *message)
{
    struct ow_messenger *messenger = message->messenger;
    if (message->data != message->small)
        free(message->data);
    messenger->peers[message->peer].kept -= message->charge;
    ow_taken(messenger, message->peer, message->charge);
    ow_pool_put(&messenger->messages, message);
}

void ow_unfile_message(onward_message *message)
{
    ow_remove_waiting(&message->messenger->matcher, &message->waiting);
    if (message->offer.starved)
        onward_list_remove(&message->starving);
}

static bool make_room(onward_message *message)
{
    size_t length = message->offer.length;
    message->data = length <= sizeof message->small ? message->small : malloc(length);
    return message->data != NULL;
}

/* Keeps an arrival that no receive wants yet. An eager one has no offer. */
static void keep(struct ow_messenger *messenger, int rank, struct ow_key key,
                 const struct ow_offer *offer, const void *data, size_t length)
{
    onward_message *message = ow_pool_get(&messenger->messages);
    if (message) {
        message->waiting.entries[0].key = key;
        message->messenger = messenger;
        message->peer = rank;
        message->offered = offer != NULL;
        message->fetching = false;
        message->offer = offer ? *offer : (struct ow_offer){.length = length};
        message->charge = offer ? 0 : ow_charge(length);
        message->data = message->small;
        message->rider = NULL;
    }
    if (!message || (!offer && !make_room(message))) {
        ow_give_up_on(messenger, rank,
                      onward_fail_errno("cannot keep a message from rank %d", rank));
        if (message)
            ow_pool_put(&messenger->messages, message);
        return;
    }
    messenger->peers[rank].kept += message->charge;
    if (!offer)
        onward_copy(message->data, data, length);
    if (key.space == OW_ACTIVE_SPACE) {
        ow_active_queue(message);
        return;
    }
    ow_add_waiting(&messenger->matcher, &message->waiting);
    if (message->offer.starved)
        ow_note_starved(message);
}

/* A receive with a wildcard hands the source and tag to the program, which may index by them. */
static bool is_sound(const struct ow_messenger *messenger, struct ow_key key, size_t length)
{
    int tag = ow_key_tag(key);
    if (key.space == OW_ACTIVE_SPACE)
        return (unsigned)tag < ONWARD_HANDLERS && length <= ONWARD_ACTIVE_MAX;
    return (unsigned)ow_key_source(key) < (unsigned)messenger->routes.setup.size &&
           (key.space & 1 ? tag < ONWARD_ANY_TAG : tag >= 0);
}

static bool on_offer(struct ow_messenger *messenger, int rank, struct ow_key key,
                     const void *payload, size_t length)
{
    struct ow_offer offer;
    if (length != sizeof offer)
        return false;
    memcpy(&offer, payload, sizeof offer);
    if (!is_sound(messenger, key, offer.length) || (offer.starved && offer.length > OW_EAGER_MAX))
        return false;
    if (offer.starved)
        ow_return_credit(messenger, rank);
    struct ow_op *op = ow_op_of(ow_take_posted(&messenger->matcher, key));
    if (op) {
        note_sender(op, key, rank);
        ow_taken(messenger, rank, 0);
        ow_accept(op, &offer);
    } else {
        keep(messenger, rank, key, &offer, NULL, 0);
    }
    return true;
}

static bool on_other(struct ow_messenger *messenger, int rank, struct onward_header header,
                     const void *payload, size_t length)
{
    struct ow_key key = {header.words[0] >> 8, header.words[1]};
    unsigned kind = header.words[0] & 0xff;
    if (messenger->peers[rank].deaf)
        return true;
    if (kind == OW_EAGER && is_sound(messenger, key, length)) {
        if (key.space == OW_ACTIVE_SPACE &&
            ow_active_run_now(messenger, rank, key, payload, length))
            return true;
        /* Stopping at the first gives the program a chance to post the next message's receive. */
        bool first = onward_list_empty(&messenger->matcher.arrivals);
        keep(messenger, rank, key, NULL, payload, length);
        return !first;
    }
    if (!(kind == OW_OFFER ? on_offer(messenger, rank, key, payload, length)
                           : ow_on_control(messenger, rank, header, payload, length)))
        ow_give_up_on(
            messenger, rank,
            onward_fail(
                ONWARD_ERR_PROTOCOL,
                "rank %d sent a fragment that makes no sense; look for a stray write with valgrind",
                rank));
    return true;
}

/* A look for one more fragment costs a cache miss, which should not delay a program that has what
 * it waits for, or has no other receive. */
OW_INLINE bool worth_going_on(const struct ow_messenger *messenger, bool awaited)
{
    return !awaited && messenger->matcher.posted.keys > 0;
}

static OW_NOINLINE bool on_any(struct ow_messenger *messenger, int rank,
                               struct onward_header header, const void *payload, size_t length)
{
    struct ow_key key = {header.words[0] >> 8, header.words[1]};
    struct ow_op *op = NULL;
    /* A key that equals a receive's is sound. */
    if (OW_LIKELY((header.words[0] & 0xff) == OW_EAGER && !messenger->peers[rank].deaf) &&
        (OW_LIKELY(!messenger->matcher.wildcards) || is_sound(messenger, key, length)))
        op = ow_op_of(ow_take_posted(&messenger->matcher, key));
    if (OW_UNLIKELY(!op))
        return on_other(messenger, rank, header, payload, length);
    bool awaited = op->blocking;
    note_sender(op, key, rank);
    fill(op, payload, length);
    ow_taken(messenger, rank, ow_charge(length));
    return worth_going_on(messenger, awaited);
}

/* The commonest arrival is a short message that just completes a receive. This does what on_any()
 * would with it, but makes no call and so saves no registers. */
bool ow_on_fragment(void *owner, int rank, struct onward_header header, const void *payload,
                    size_t length)
{
    struct ow_messenger *messenger = owner;
    struct ow_peer *peer = &messenger->peers[rank];
    int64_t owed = peer->owed + ow_charge(length);
    if (OW_UNLIKELY((header.words[0] & 0xff) != OW_EAGER || length > ONWARD_COPY_SHORT ||
                    peer->deaf || !onward_list_empty(&peer->starved) || owed >= peer->window / 4 ||
                    messenger->matcher.wildcards))
        return on_any(messenger, rank, header, payload, length);
    struct ow_key key = {header.words[0] >> 8, header.words[1]};
    struct ow_entry **link = ow_table_find(&messenger->matcher.posted, key);
    struct ow_op *op = ow_op_of((struct ow_posted *)*link);
    if (OW_UNLIKELY(!op || op->request.flags || op->buffer.layout || length > op->buffer.length))
        return on_any(messenger, rank, header, payload, length);
    peer->owed = owed;
    ow_table_pop(&messenger->matcher.posted, link);
    messenger->context->work--;
    op->request.result.length = length;
    op->request.flags = OW_DONE;
    ow_note_completion(messenger->context);
    onward_copy(op->buffer.data, payload, length);
    return worth_going_on(messenger, op->blocking);
}

int ow_fetch(onward_message *message, onward_continuation *then)
{
    struct ow_op *op = NULL;
    if (make_room(message))
        op = ow_op_new(message->messenger,
                       (struct onward_buffer){message->data, message->offer.length}, message->peer);
    if (!op) {
        int status = onward_fail_errno("cannot keep a message from rank %d", message->peer);
        ow_give_up_on(message->messenger, message->peer, status);
        return status;
    }
    struct ow_key key = message->waiting.entries[0].key;
    op->request.result = (struct onward_result){.group_id = key.space >> 1};
    note_sender(op, key, message->peer);
    message->fetching = true;
    ow_request_continue(&op->request, then, message);
    ow_request_release(&op->request);
    ow_accept(op, &message->offer);
    return ONWARD_OK;
}

/* Gives a receive the message that it matched, which is in no list. */
static void consume(struct ow_op *op, onward_message *message)
{
    note_sender(op, message->waiting.entries[0].key, message->peer);
    if (OW_UNLIKELY(message->fetching)) {
        op->state = OW_RECV_RIDING;
        message->rider = op;
        return;
    }
    if (message->offered)
        ow_accept(op, &message->offer);
    else
        fill(op, message->data, message->offer.length);
    ow_free_message(message);
}

/* After a failure the message is still an offer, and accepting it fails in the same way. */
void ow_on_fetched(const struct onward_result *result, void *argument)
{
    onward_message *message = argument;
    message->fetching = false;
    message->offered = result->status != ONWARD_OK;
    if (message->rider)
        consume(message->rider, message);
}

OW_INLINE int check(const onward_group *group, int rank, int tag)
{
    if (OW_UNLIKELY(rank < ONWARD_ANY_SOURCE || rank >= group->peer_count))
        return ow_refuse_rank(group, rank);
    if (OW_UNLIKELY(tag == -1))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a receive cannot have tag -1: tags are 0 or more, or ONWARD_ANY_TAG");
    return ONWARD_OK;
}

OW_INLINE onward_message *find_message(struct ow_messenger *messenger, struct ow_key key)
{
    if (onward_list_empty(&messenger->matcher.arrivals))
        return NULL;
    return message_of(ow_find_waiting(&messenger->matcher, key));
}

OW_INLINE void begin(struct ow_op *op, const onward_group *group, int rank, int tag, bool blocking)
{
    op->request.result = (struct onward_result){.source = rank, .tag = tag, .group_id = group->id};
    op->state = OW_RECV_POSTED;
    op->blocking = blocking;
}

static OW_NOINLINE int start(onward_group *group, const struct onward_buffer *buffer, int rank,
                             int tag, bool blocking, onward_request **request)
{
    int status = check(group, rank, tag);
    if (OW_UNLIKELY(status != ONWARD_OK || (status = ow_check_buffer(buffer)) != ONWARD_OK))
        return status;
    struct ow_messenger *messenger = group->messenger;
    struct ow_op *op = ow_op_new(messenger, *buffer, ow_job_rank(group, rank));
    if (OW_UNLIKELY(!op))
        return onward_fail_errno("cannot start a receive");
    begin(op, group, rank, tag, blocking);
    *request = &op->request;
    struct ow_key key = ow_key(group->id, rank, tag);
    onward_message *message = find_message(messenger, key);
    if (message) {
        ow_unfile_message(message);
        consume(op, message);
    } else if (OW_UNLIKELY(messenger->lost_count) && ow_hopeless(messenger, op->peer)) {
        ow_fail_lost(op);
    } else {
        ow_post(&messenger->matcher, &op->posted, key);
    }
    return ONWARD_OK;
}

/* The commonest receive has no wildcard, finds nothing waiting, and needs no more memory. */
OW_INLINE bool is_common(const onward_group *group, const void *data, size_t capacity, int rank,
                         int tag)
{
    const struct ow_messenger *messenger = group->messenger;
    return OW_LIKELY((unsigned)rank < (unsigned)group->peer_count) && OW_LIKELY(tag >= 0) &&
           (OW_LIKELY(data) || !capacity) && OW_LIKELY(messenger->ops.free) &&
           OW_LIKELY(!messenger->lost_count) &&
           OW_LIKELY(onward_list_empty(&messenger->matcher.arrivals)) &&
           OW_LIKELY(ow_table_has_room(&messenger->matcher.posted));
}

/* What start() would do with it. */
OW_INLINE onward_request *start_common(onward_group *group, void *data, size_t capacity, int rank,
                                       int tag, bool blocking)
{
    struct ow_messenger *messenger = group->messenger;
    struct ow_key key = ow_key(group->id, rank, tag);
    struct ow_op *op = ow_pool_take(&messenger->ops);
    ow_op_init(op, messenger, (struct onward_buffer){data, capacity}, ow_job_rank(group, rank));
    begin(op, group, rank, tag, blocking);
    ow_post_exact(&messenger->matcher, &op->posted, key);
    return &op->request;
}

static OW_NOINLINE int irecv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                             onward_request **request)
{
    onward_context *context = group->context;
    ow_enter(context);
    if (is_common(group, data, capacity, rank, tag)) {
        *request = start_common(group, data, capacity, rank, tag, false);
        ow_unlock_quietly(context);
        return ONWARD_OK;
    }
    int status = start(group, &(struct onward_buffer){data, capacity}, rank, tag, false, request);
    ow_leave(context);
    return status;
}

int onward_irecv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                 onward_request **request)
{
    const onward_context *context = group->context;
    if (!ow_is_unshared(context) || !is_common(group, data, capacity, rank, tag))
        return irecv(group, data, capacity, rank, tag, request);
    *request = start_common(group, data, capacity, rank, tag, false);
    return ONWARD_OK;
}

int onward_irecv_buffer(onward_group *group, const struct onward_buffer *buffer, int rank, int tag,
                        onward_request **request)
{
    onward_context *context = group->context;
    ow_enter(context);
    int status = start(group, buffer, rank, tag, false, request);
    if (status != ONWARD_OK)
        ow_release_buffer(buffer);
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
    else if (is_common(group, data, capacity, rank, tag))
        request = start_common(group, data, capacity, rank, tag, true);
    else
        status = start(group, &(struct onward_buffer){data, capacity}, rank, tag, true, &request);
    if (OW_LIKELY(request))
        status = ow_request_finish(request, result);
    ow_leave(context);
    return status;
}

struct probe {
    struct ow_messenger *messenger;
    struct ow_key key;
    int peer;
    onward_message *found;
};

static bool probe_ended(void *argument)
{
    struct probe *probe = argument;
    probe->found = find_message(probe->messenger, probe->key);
    return probe->found ||
           (probe->messenger->lost_count && ow_hopeless(probe->messenger, probe->peer));
}

int onward_probe(onward_group *group, int rank, int tag, int64_t timeout,
                 struct onward_result *result, onward_message **message)
{
    int status = check(group, rank, tag);
    if (status != ONWARD_OK)
        return status;
    struct ow_messenger *messenger = group->messenger;
    struct probe probe = {messenger, ow_key(group->id, rank, tag), ow_job_rank(group, rank)};
    ow_enter(group->context);
    struct ow_probing probing = {.key = probe.key};
    onward_list_append(&messenger->probing, &probing.node);
    status = ow_wait(group->context, probe_ended, &probe, timeout);
    onward_list_remove(&probing.node);
    if (status == ONWARD_ERR_TIMEOUT) {
        ow_timed_out();
    } else if (status == ONWARD_OK && !probe.found) {
        status = ow_explain_loss(messenger, probe.peer);
    } else if (status == ONWARD_OK) {
        struct ow_key key = probe.found->waiting.entries[0].key;
        if (result)
            *result = (struct onward_result){ONWARD_OK, ow_key_source(key), ow_key_tag(key),
                                             probe.found->offer.length, group->id};
        if (message) {
            ow_unfile_message(probe.found);
            onward_list_append(&messenger->probed, &probe.found->waiting.node);
            *message = probe.found;
        }
    }
    ow_leave(group->context);
    return status;
}

int onward_irecv_message(onward_message *message, const struct onward_buffer *buffer,
                         onward_request **request)
{
    struct ow_messenger *messenger = message->messenger;
    ow_enter(messenger->context);
    int status = ow_check_buffer(buffer);
    struct ow_op *op = status == ONWARD_OK ? ow_op_new(messenger, *buffer, message->peer) : NULL;
    if (op) {
        op->request.result =
            (struct onward_result){.group_id = message->waiting.entries[0].key.space >> 1};
        op->state = OW_RECV_POSTED;
        *request = &op->request;
        onward_list_remove(&message->waiting.node);
        consume(op, message);
    } else {
        status = status == ONWARD_OK ? onward_fail_errno("cannot start a receive") : status;
        ow_release_buffer(buffer);
    }
    ow_leave(messenger->context);
    return status;
}
