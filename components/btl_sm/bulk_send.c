/* The sender's side of a large transfer. ticket.h tells how the two sides share the work. */
#include "ticket.h"

enum { CHUNK_PAGES = 8, SHORTEST_CHUNK_PAGES = 3, CHUNKS_PER_POLL = 8 };

/* A short transfer has short chunks, so that the receiver starts copying sooner. */
static uint32_t awaited_chunk_pages(size_t length)
{
    size_t pages = SHORTEST_CHUNK_PAGES + length / PAGE / 16;
    return pages < CHUNK_PAGES ? (uint32_t)pages : CHUNK_PAGES;
}

/* Short pieces get one message there sooner. Long ones cost less, which is what counts for a sender
 * that has more to do. Such a sender may not be back for a while, so it pipelines only what fits
 * now: a receiver can pull the rest without it. */
size_t sm_pipeline(void *state, size_t length, unsigned flags)
{
    struct link *link = state;
    bool awaited = !(flags & ONWARD_BTL_MAY_GATHER) && !link->endpoint->setup->crowded;
    size_t piece = (size_t)(awaited ? awaited_chunk_pages(length) : CHUNK_PAGES) * PAGE;
    if (length <= link->endpoint->max_payload)
        return awaited && length > 3 * piece / 2 ? piece : 0;
    int class = sm_class_of(length, false);
    if (length > (size_t)sm_params.eager_limit || link->unasked[class] == 0 ||
        (flags & ONWARD_BTL_MAY_GATHER && !sm_room_to_spare(link, length)))
        return 0;
    link->unasked[class]--;
    return piece < link->endpoint->max_payload ? piece : link->endpoint->max_payload;
}

int sm_bulk_send(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    union key key = key_of(bulk);
    if (key.ticket >= TICKETS || key.generation >= GENERATIONS || key.way >= WAYS ||
        key.class >= 2 * SIZE_CLASSES || bulk->length / PAGE >= PAGES_MAX)
        return onward_fail(ONWARD_ERR_PROTOCOL, "it named a transfer that cannot exist");
    int status = link->home.base ? ONWARD_OK : sm_map_home(link);
    if (status != ONWARD_OK)
        return status;
    struct location *source = &locations_of(&link->home)->sources[key.ticket];
    if (onward_segment_find(bulk->data, bulk->length, &source->name, &source->offset)) {
        set_flag(their_ticket(link, bulk), bulk, SOURCE_SHARED);
        sm_wake(link);
    }
    bulk->link = link;
    memset(bulk->scratch, 0, sizeof bulk->scratch);
    bulk->scratch[WAY] = key.way;
    onward_list_append(&link->endpoint->transfers.sending, &bulk->node);
    sm_add_chore(link->endpoint);
    link->stuck_since = 0;
    /* The ring is on trial, and what was learnt of copying into it may be stale. */
    if (key.on_trial)
        onward_copier_doubt(&link->copier);
    link->their_class = key.unpacks ? -1 : key.class;
    link->their_choice = (struct choice){key.way, key.unasked, key.on_trial};
    if (!key.unpacks && key.class < SIZE_CLASSES)
        link->unasked[key.class] = key.unasked;
    return ONWARD_OK;
}

static bool target_is_shared(const struct onward_bulk *bulk)
{
    return key_of(bulk).class >= SIZE_CLASSES;
}

static int write_directly(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = their_ticket(link, bulk);
    const struct location *target = &locations_of(&link->home)->targets[key_of(bulk).ticket];
    struct piece piece = claim(ticket, bulk, direct_pages(link, bulk), WRITING);
    if (!piece.length)
        return 0;
    bool copied = sm_copy_directly(link, bulk, target_is_shared(bulk) ? target : NULL, piece.offset,
                                   piece.length, false);
    if (copied)
        atomic_fetch_add(&their_tickets(link)->written[key_of(bulk).ticket], piece.length);
    atomic_fetch_sub(&ticket->claims, WRITING + (copied ? 0 : piece.claim));
    bulk->scratch[NO_DIRECT] = !copied;
    sm_wake(link);
    return 1;
}

/* Returns how many it sent, or an error: ONWARD_AGAIN if the ring was full from the start. */
static int send_chunks(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = their_ticket(link, bulk);
    uint32_t pages = fewer(awaited_chunk_pages(bulk->length), link->inbox.ring_size / 4 / PAGE);
    int sent = 0;
    for (; sent < CHUNKS_PER_POLL && bulk->scratch[BY_CHUNKS] < bulk->length; sent++) {
        if (!sm_room_for(link, (size_t)pages * PAGE))
            return sent ? sent : ONWARD_AGAIN;
        struct piece piece = claim(ticket, bulk, pages, 0);
        if (!piece.length)
            break;
        struct onward_header header = {{key_of(bulk).ticket, piece.offset}};
        int status = sm_send_chunk(link, header, (char *)bulk->data + piece.offset, piece.length);
        if (status != ONWARD_OK) {
            atomic_fetch_sub(&ticket->claims, piece.claim);
            return status == ONWARD_AGAIN && sent ? sent : status;
        }
        bulk->scratch[BY_CHUNKS] += piece.length;
        link->stuck_since = 0;
    }
    return sent;
}

/* Whether a receiver that chose to pull it all has stopped doing so. */
static bool pull_has_stopped(struct link *link, struct onward_bulk *bulk)
{
    uint64_t claims = read_claims(their_ticket(link, bulk), bulk);
    if (link->stuck_since != OUT_OF_PATIENCE && (claims & PULLING || claims != bulk->scratch[SEEN]))
        link->stuck_since = 0;
    bulk->scratch[SEEN] = claims;
    return lost_patience(link, &link->stuck_since);
}

static bool is_left_to_receiver(const struct link *link, const struct onward_bulk *bulk)
{
    return key_of(bulk).unpacks && read_claims(their_ticket(link, bulk), bulk) & SOURCE_SHARED;
}

static int move_some(struct link *link, struct onward_bulk *bulk)
{
    if (is_left_to_receiver(link, bulk))
        return 0;
    bool can_write = can_copy(link, bulk, target_is_shared(bulk));
    if (bulk->scratch[WAY] == BY_PULL && !pull_has_stopped(link, bulk))
        return 0;
    if (bulk->scratch[WAY] != BY_RING)
        bulk->scratch[WAY] = can_write ? BY_SPLIT : BY_RING;
    if (bulk->scratch[WAY] == BY_SPLIT)
        return write_directly(link, bulk);
    int sent = send_chunks(link, bulk);
    if (sent != ONWARD_AGAIN)
        return sent;
    return can_write && lost_patience(link, &link->stuck_since) ? write_directly(link, bulk) : 0;
}

static int send_some(struct link *link, struct onward_bulk *bulk)
{
    int events = move_some(link, bulk);
    if (events < 0)
        return events;
    if (bulk->scratch[BY_CHUNKS] < bulk->length) {
        struct ticket *ticket = their_ticket(link, bulk);
        uint64_t claims = read_claims(ticket, bulk);
        if (claims & REVOKED) {
            report_revocation(link, bulk);
            return 1;
        }
        if (unclaimed(claims, bulk) > 0 || claims & PULLING)
            return events;
        set_flag(ticket, bulk, RETURNED);
    }
    sm_send_ended(link->endpoint, key_of(bulk).class);
    finish(link, bulk);
    return events + 1;
}

/* One transfer at a time moves, which bounds a poll. */
int sm_poll_sends(struct endpoint *endpoint)
{
    ONWARD_LIST_EACH (node, &endpoint->transfers.sending) {
        int events = send_some(bulk_of(node)->link, bulk_of(node));
        if (events)
            return events;
    }
    return 0;
}

/* Nobody sleeps on a transfer that they could finish alone. For the rest, the peer wakes them. */
int sm_arm_sends(struct endpoint *endpoint)
{
    ONWARD_LIST_EACH (node, &endpoint->transfers.sending) {
        struct onward_bulk *bulk = bulk_of(node);
        struct link *link = bulk->link;
        uint64_t claims = read_claims(their_ticket(link, bulk), bulk);
        bool can_move = can_copy(link, bulk, target_is_shared(bulk)) ||
                        bulk->scratch[WAY] != BY_RING || onward_list_empty(&link->blocked);
        can_move &= !is_left_to_receiver(link, bulk);
        link->stuck_since = OUT_OF_PATIENCE;
        if (claims & REVOKED || (unclaimed(claims, bulk) > 0 ? can_move : !(claims & PULLING)))
            return ONWARD_AGAIN;
    }
    return ONWARD_OK;
}

void sm_revoke_sends(struct link *link)
{
    ONWARD_LIST_EACH (node, &link->endpoint->transfers.sending) {
        if (bulk_of(node)->link == link) {
            set_flag(their_ticket(link, bulk_of(node)), bulk_of(node), REVOKED);
            onward_list_remove(node);
        }
    }
}
