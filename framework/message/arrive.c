/* Arrivals. Each completes or starts a posted receive, or joins the unexpected queue. */
#include "message/messenger.h"

#include <stdlib.h>

static struct ow_key key_of(struct onward_header header)
{
    return (struct ow_key){header.words[0] >> 8, header.words[1]};
}

/* A receive with a wildcard hands the source and tag to the program, which may index by them. */
static bool is_sound(const struct ow_messenger *messenger, struct ow_key key)
{
    int tag = ow_key_tag(key);
    return (unsigned)ow_key_source(key) < (unsigned)messenger->peers->size &&
           (key.space & 1 ? tag < ONWARD_ANY_TAG : tag >= 0);
}

static char *data_of(struct ow_envelope *envelope)
{
    return envelope->length <= sizeof envelope->small ? envelope->small : envelope->data;
}

/* ow_unexpected_add(), with the message's number for the tracers. */
static uint32_t add_numbered(struct ow_messenger *messenger, const struct ow_peer *peer,
                             struct ow_key key)
{
    uint32_t position = ow_unexpected_add(&messenger->unexpected, key);
    size_t capacity = messenger->unexpected.capacity;
    if (position && capacity > messenger->number_capacity) {
        uint64_t *numbers = realloc(messenger->numbers, capacity * sizeof *numbers);
        if (!numbers) {
            ow_unexpected_take(&messenger->unexpected, position);
            ow_unexpected_free(&messenger->unexpected, position);
            return 0;
        }
        messenger->numbers = numbers;
        messenger->number_capacity = capacity;
    }
    if (position)
        messenger->numbers[position] = peer->messages_in;
    return position;
}

/* After a failure the data stays remote, and so its receive will fail with the peer. */
static void keep_data(struct ow_peer *peer, struct ow_envelope *envelope, const void *data,
                      enum ow_whereabouts state)
{
    if (envelope->length > sizeof envelope->small && !(envelope->data = malloc(envelope->length))) {
        ow_cannot_keep(peer);
        return;
    }
    onward_copy(data_of(envelope), data, envelope->length);
    envelope->state = state;
}

static void keep_pipelined(struct ow_peer *peer, struct ow_envelope *envelope,
                           const struct ow_rts *rts)
{
    if ((envelope->early = ow_early_start(peer, rts)))
        envelope->state = OW_DATA_PIPELINED;
    else
        ow_cannot_keep(peer);
}

/* `data` is NULL if it is still the sender's. Returns the position, or 0 after a failure. */
static uint32_t keep(struct ow_messenger *messenger, struct ow_peer *peer, struct ow_key key,
                     struct ow_rts rts, const void *data, enum ow_whereabouts state)
{
    uint32_t position = ow_is_traced(peer->peers->context)
                            ? add_numbered(messenger, peer, key)
                            : ow_unexpected_add(&messenger->unexpected, key);
    if (!position) {
        ow_cannot_keep(peer);
        return 0;
    }
    struct ow_envelope *envelope = &messenger->unexpected.at[position];
    envelope->peer = (unsigned)peer->rank & 0x3fffffff;
    envelope->state = OW_DATA_REMOTE;
    envelope->slot = (uint32_t)rts.id;
    envelope->length = rts.length;
    envelope->where = rts.where;
    if (state == OW_DATA_PIPELINED)
        keep_pipelined(peer, envelope, &rts);
    else if (state != OW_DATA_REMOTE)
        keep_data(peer, envelope, data, state);
    if (envelope->state == state)
        return position;
    ow_on_withdraw(messenger, position);
    return 0;
}

/* Completes a receive that is no longer posted. `plain` promises that it is short and fits, and
 * that nothing but the receive's waiter need hear of it; then this makes no call. */
OW_INLINE bool complete(struct ow_messenger *messenger, struct ow_peer *peer,
                        struct ow_transfer *receive, const void *data, size_t length, bool plain)
{
    bool awaited = receive->flags & OW_BLOCKING;
    ow_free_credit(peer, length);
    int status = ow_set_length(receive, length);
    ow_store(&receive->buffer, 0, data, plain ? length : receive->request.result.length);
    OW_ASSUME(!plain || (!receive->request.flags && !receive->buffer.layout));
    ow_transfer_finish(receive, status);
    /* A look for one more fragment costs a cache miss, which should not delay a program that has
     * what it waits for, or has no other receive. */
    return !awaited && messenger->posted.keys > 0;
}

static OW_NOINLINE bool on_any_eager(struct ow_messenger *messenger, struct ow_peer *peer,
                                     struct onward_header header, const void *payload,
                                     size_t length)
{
    struct ow_key key = key_of(header);
    if (!is_sound(messenger, key))
        return ow_malformed(peer);
    struct ow_receive *receive = ow_receive_of(ow_take_posted(&messenger->posted, key));
    if (receive) {
        ow_note_match(receive, key, peer, length, 0);
        return complete(messenger, peer, &receive->transfer, payload, length, false);
    }
    keep(messenger, peer, key, (struct ow_rts){.length = length}, payload, OW_DATA_HERE);
    /* Stopping at the first gives the program a chance to post the next message's receive. */
    return messenger->unexpected.count > 1;
}

/* The commonest arrival is a short message for a receive with its very key, which is thus sound. */
bool ow_on_eager(void *state, struct ow_peer *peer, struct onward_header header,
                 const void *payload, size_t length)
{
    struct ow_messenger *messenger = state;
    if (OW_UNLIKELY(length > ONWARD_COPY_SHORT || messenger->posted.wildcards) ||
        ow_grant_is_due(peer, ow_charge(length)))
        return on_any_eager(messenger, peer, header, payload, length);
    struct ow_posted **link = ow_posted_find(&messenger->posted, key_of(header));
    struct ow_transfer *receive = *link ? &ow_receive_of(*link)->transfer : NULL;
    if (OW_UNLIKELY(!receive || receive->request.flags || receive->buffer.layout ||
                    length > receive->buffer.length))
        return on_any_eager(messenger, peer, header, payload, length);
    ow_posted_pop(&messenger->posted, link);
    return complete(messenger, peer, receive, payload, length, true);
}

bool ow_on_rts(void *state, struct ow_peer *peer, struct onward_header header, const void *payload,
               size_t length)
{
    struct ow_messenger *messenger = state;
    struct ow_key key = key_of(header);
    struct ow_rts rts;
    if (!ow_rts_read(peer, payload, length, &rts))
        return true;
    bool enclosed = rts.where == OW_ENCLOSED;
    const char *data = (const char *)payload + sizeof rts;
    if (!is_sound(messenger, key) || length - sizeof rts != (enclosed ? rts.length : 0))
        return ow_malformed(peer);
    struct ow_receive *receive = ow_receive_of(ow_take_posted(&messenger->posted, key));
    if (!receive && ow_is_pipelined(rts.where)) {
        keep(messenger, peer, key, rts, NULL, OW_DATA_PIPELINED);
        return messenger->unexpected.count > 1; /* as for an eager one */
    }
    if (!receive) {
        uint32_t position =
            keep(messenger, peer, key, rts, data, enclosed ? OW_DATA_ENCLOSED : OW_DATA_REMOTE);
        if (position)
            ow_rts_keep(peer, &rts, OW_PROTOCOL_MESSAGE, position);
        return true;
    }
    ow_note_match(receive, key, peer, rts.length, 0);
    if (ow_is_pipelined(rts.where)) {
        if (!ow_pipeline_accept(peer, &rts, &receive->transfer)) {
            ow_cannot_keep(peer);
            ow_transfer_finish(&receive->transfer, ONWARD_ERR_MEMORY);
        }
        return true;
    }
    if (!enclosed) {
        ow_rts_accept(peer, &rts, &receive->transfer);
        return true;
    }
    ow_rts_acknowledge(peer, rts.id);
    return complete(messenger, peer, &receive->transfer, data, rts.length, false);
}

bool ow_on_pushed(void *state, uintptr_t position, const void *data, size_t length)
{
    struct ow_messenger *messenger = state;
    struct ow_envelope *envelope = &messenger->unexpected.at[position];
    if (length == envelope->length)
        keep_data(&messenger->peer_of[envelope->peer], envelope, data, OW_DATA_HERE);
    return length == envelope->length;
}

bool ow_on_withdraw(void *state, uintptr_t position)
{
    struct ow_messenger *messenger = state;
    /* What a probe has taken will be received, unless it is too late for that. */
    if (ow_is_taken(&messenger->unexpected, (uint32_t)position))
        return messenger->peers->phase >= OW_FINALIZING;
    ow_unexpected_take(&messenger->unexpected, (uint32_t)position);
    ow_free_envelope(messenger, (uint32_t)position);
    return true;
}

void ow_free_envelope(struct ow_messenger *messenger, uint32_t position)
{
    struct ow_envelope *envelope = &messenger->unexpected.at[position];
    if (envelope->state == OW_DATA_PIPELINED) {
        ow_early_end(envelope->early, NULL);
    } else if (envelope->state != OW_DATA_REMOTE) {
        if (envelope->length > sizeof envelope->small)
            free(envelope->data);
        ow_free_credit(&messenger->peer_of[envelope->peer], envelope->length);
    }
    ow_unexpected_free(&messenger->unexpected, position);
}

void ow_consume(struct ow_receive *receive, uint32_t position)
{
    struct ow_messenger *messenger = receive->messenger;
    struct ow_envelope *envelope = &messenger->unexpected.at[position];
    struct ow_peer *peer = &messenger->peer_of[envelope->peer];
    ow_note_match(receive, envelope->key, peer, envelope->length, position);
    if (envelope->state == OW_DATA_PIPELINED) {
        ow_early_end(envelope->early, &receive->transfer);
        ow_unexpected_free(&messenger->unexpected, position);
        return;
    }
    if (envelope->state == OW_DATA_ENCLOSED)
        ow_rts_acknowledge(peer, ow_rts_id(peer, envelope->slot));
    if (envelope->state == OW_DATA_REMOTE)
        ow_rts_accept(
            peer,
            &(struct ow_rts){ow_rts_id(peer, envelope->slot), envelope->length, envelope->where},
            &receive->transfer);
    else
        ow_receive_bytes(&receive->transfer, data_of(envelope), envelope->length);
    ow_free_envelope(messenger, position);
}
