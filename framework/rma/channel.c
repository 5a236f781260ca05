/* A channel's fragments. Replies go first, since nothing that this rank does may hold up the
 * other's accesses. What finds no room waits among the peer's streams.
 *
 * A fragment costs a network far more than a short access does, and an access promises nothing
 * before its flush. So short ones gather in a batch, which leaves when it is full, with a fragment
 * that may not wait, or in the next pass. The replies to a batch form one too. */
#include "rma/window.h"

#include <stdlib.h>

enum { BATCH_MAX = 16 << 10, BATCHED_PAYLOAD_MAX = 2 << 10, BYTES_AT_ONCE = 256 << 10 };

static bool emit(struct ow_channel *channel, struct ow_rma_header header, const void *payload,
                 size_t length)
{
    header.window = channel->member->id;
    return ow_emit(channel->peer, ow_rma_encode(header), payload, length, 0) != ONWARD_AGAIN;
}

static bool send_batch(struct ow_channel *channel)
{
    if (channel->batched > 0 &&
        !emit(channel, (struct ow_rma_header){OW_BATCH}, channel->batch, channel->batched))
        return false;
    channel->batched = 0;
    return true;
}

/* Leaves the rest to the peer's backlog hook. */
static void await_turn(struct ow_channel *channel)
{
    if (!onward_list_empty(&channel->turn.node))
        return;
    onward_list_append(&channel->peer->streams, &channel->turn.node);
    ow_note_backlog(channel->peer);
}

bool ow_channel_send(struct ow_channel *channel, struct ow_rma_header header, const void *payload,
                     size_t length, bool hold)
{
    struct ow_batched entry = {ow_rma_encode(header), length};
    size_t size = sizeof entry + length, room = OW_MIN(BATCH_MAX, ow_channel_payload(channel));
    bool joins = (hold || channel->batched > 0) && length <= BATCHED_PAYLOAD_MAX && size <= room &&
                 (channel->batch || (channel->batch = malloc(room)));
    if ((!joins || channel->batched + size > room) && !send_batch(channel))
        return false;
    if (!joins)
        return emit(channel, header, payload, length);
    memcpy(channel->batch + channel->batched, &entry, sizeof entry);
    onward_copy(channel->batch + channel->batched + sizeof entry, payload, length);
    channel->batched += size;
    if (hold || !send_batch(channel))
        await_turn(channel);
    return true;
}

static bool is_ready(const struct ow_channel *channel)
{
    return !onward_list_empty(&channel->replies) || ow_transfer_is_ready(channel);
}

static bool send_next(struct ow_channel *channel)
{
    return onward_list_empty(&channel->replies) ? ow_send_transfer(channel)
                                                : ow_send_reply(channel);
}

void ow_channel_resume(struct ow_channel *channel)
{
    for (size_t bytes = 0; is_ready(channel); bytes += ow_channel_payload(channel)) {
        if (bytes >= BYTES_AT_ONCE || channel->peer->health != OW_ALIVE || !send_next(channel)) {
            await_turn(channel);
            return;
        }
    }
}

void ow_channel_push(struct ow_channel *channel)
{
    if (send_batch(channel) && !is_ready(channel))
        onward_list_remove(&channel->turn.node);
}

/* A turn lasts while fragments only join the batch, or a pass would send few of them. */
static bool take_turn(struct ow_queued *turn)
{
    struct ow_channel *channel = ONWARD_CONTAINER(turn, struct ow_channel, turn);
    while (is_ready(channel)) {
        size_t before = channel->batched;
        if (!send_next(channel))
            return false;
        if (channel->batched <= before && is_ready(channel))
            return true;
    }
    ow_channel_push(channel);
    return channel->batched == 0;
}

void ow_channel_end(struct ow_channel *channel, int status)
{
    onward_list_remove(&channel->turn.node);
    if (channel->unfinished > 0 || channel->last_write > channel->answered)
        channel->unreported = ONWARD_ERR_PEER_LOST;
    channel->batched = 0;
    ow_drop_replies(channel);
    ow_end_transfers(channel, status);
}

static void drop_turn(struct ow_queued *turn, int status)
{
    ow_channel_end(ONWARD_CONTAINER(turn, struct ow_channel, turn), status);
}

static bool serve_batch(struct ow_channel *channel, const char *payload, size_t length)
{
    for (struct ow_batched entry; length > 0; length -= sizeof entry + entry.length) {
        if (length < sizeof entry)
            return false;
        memcpy(&entry, payload, sizeof entry);
        if (entry.length > length - sizeof entry ||
            !ow_serve(channel, ow_rma_decode(entry.header), payload + sizeof entry, entry.length))
            return false;
        payload += sizeof entry + entry.length;
    }
    return true;
}

bool ow_channel_receive(struct ow_channel *channel, struct ow_rma_header header,
                        const char *payload, size_t length)
{
    if (header.verb != OW_BATCH)
        return ow_serve(channel, header, payload, length);
    channel->in_batch = true;
    bool sensible = serve_batch(channel, payload, length);
    channel->in_batch = false;
    ow_channel_push(channel);
    return sensible;
}

struct ow_channel *ow_channel_open(onward_window *window, struct ow_member *member)
{
    static const struct ow_queued_kind kind = {take_turn, drop_turn};
    struct ow_rma *rma = window->rma;
    struct ow_peer *peer = ow_peer(rma->peers, member->job_rank);
    struct ow_channel *channel = malloc(sizeof *channel);
    if (channel && peer->route.max_payload > rma->staging_size) {
        char *larger = realloc(rma->staging, peer->route.max_payload);
        rma->staging = larger ? larger : rma->staging;
        rma->staging_size = larger ? peer->route.max_payload : rma->staging_size;
    }
    if (!channel || peer->route.max_payload > rma->staging_size) {
        free(channel);
        onward_fail(ONWARD_ERR_MEMORY, "cannot reach a rank of a window: out of memory");
        return NULL;
    }
    *channel = (struct ow_channel){window,
                                   member,
                                   peer,
                                   .turn.kind = &kind,
                                   .unsent = &channel->transfers,
                                   .expects_flush = true};
    onward_list_init(&channel->turn.node);
    onward_list_init(&channel->transfers);
    onward_list_init(&channel->direct);
    onward_list_init(&channel->replies);
    onward_list_append(&window->channels, &channel->node);
    return member->channel = channel;
}

void ow_tell(onward_window *window, const struct ow_member *member, enum ow_verb verb)
{
    ow_reply(ow_peer(window->rma->peers, member->job_rank),
             ow_rma_encode((struct ow_rma_header){verb, .window = member->id}));
}
