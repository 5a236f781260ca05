/* Large transfers. Two cores copying through the ring beat the kernel's single copy, so that is the
 * usual way. When one side is busy elsewhere, the other finishes alone: a receiver whose ring stays
 * quiet pulls with process_vm_readv, and a sender whose ring stays full pushes with
 * process_vm_writev. If the kernel refuses either, the ring still carries everything. */
#include "sm.h"

#include <sys/uio.h>

enum {
    CHUNK_PAGES = 8,
    SHORTEST_CHUNK_PAGES = 3,
    CHUNKS_PER_POLL = 8,
    SINGLE_COPY_PAGES = 128,
    PULLING = 1, /* the receiver is reading the sender's buffer */
};

/* In struct onward_bulk's scratch: bytes that came by the ring or by pulling. */
enum { LANDED };

/* As a quiet_since or full_since: long enough ago. */
static const int64_t OUT_OF_PATIENCE = 1;

/* The pages that neither side has claimed. Only the sender moves `front`, and only the receiver
 * `back`, so each can give back a claim that it could not honour. */
struct range {
    uint32_t front, back;
    bool pulling;
};

static struct range read_range(uint64_t word)
{
    return (struct range){(uint32_t)(word >> 32), (uint32_t)word >> 1, word & PULLING};
}

static uint64_t front_pages(uint32_t pages)
{
    return (uint64_t)pages << 32;
}

static uint64_t back_pages(uint32_t pages)
{
    return (uint64_t)pages << 1;
}

static uint32_t fewer(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

struct piece {
    uint32_t pages;
    size_t offset, length;
};

static struct piece claim(struct ticket *ticket, const struct onward_bulk *bulk, uint32_t most,
                          bool from_back)
{
    uint64_t word = atomic_load(&ticket->unclaimed);
    for (;;) {
        struct range range = read_range(word);
        if (range.front >= range.back || (size_t)(range.back - 1) * PAGE >= bulk->length)
            return (struct piece){0};
        uint32_t pages = fewer(most, range.back - range.front);
        uint64_t claimed =
            from_back ? word - back_pages(pages) + PULLING : word + front_pages(pages);
        if (!atomic_compare_exchange_weak(&ticket->unclaimed, &word, claimed))
            continue;
        size_t offset = (size_t)(from_back ? range.back - pages : range.front) * PAGE;
        size_t length = (size_t)pages * PAGE;
        return (struct piece){pages, offset,
                              length < bulk->length - offset ? length : bulk->length - offset};
    }
}

static bool copy_once(struct link *link, const struct onward_bulk *bulk, struct piece piece,
                      bool pull)
{
    struct iovec here = {(char *)bulk->data + piece.offset, piece.length};
    struct iovec there = {(void *)(uintptr_t)(bulk->remote + piece.offset), piece.length};
    ssize_t copied = pull ? process_vm_readv(link->address.pid, &here, 1, &there, 1, 0)
                          : process_vm_writev(link->address.pid, &here, 1, &there, 1, 0);
    link->single_copy = copied == (ssize_t)piece.length;
    if (!link->single_copy && link->endpoint->setup->verbose)
        onward_log("btl: sm cannot copy straight to or from rank %d, and will use the ring alone",
                   link->peer);
    return link->single_copy;
}

/* Where ranks share CPUs the other side is as good as busy, so there is no patience. */
static bool lost_patience(const struct link *link, int64_t *since)
{
    if (!link->single_copy)
        return false;
    if (link->endpoint->setup->crowded || *since == OUT_OF_PATIENCE)
        return true;
    int64_t now = onward_now();
    if (*since == 0)
        *since = now;
    return now - *since >= sm_params.patience;
}

static struct onward_bulk *bulk_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct onward_bulk, node);
}

static struct ticket *own_ticket(const struct onward_bulk *bulk)
{
    return &((struct link *)bulk->link)->endpoint->inbox.segment->tickets[bulk->key];
}

static struct ticket *their_ticket(const struct onward_bulk *bulk)
{
    return &((struct link *)bulk->link)->inbox.segment->tickets[bulk->key];
}

static void finish(struct onward_bulk *bulk)
{
    const struct onward_btl_setup *setup = ((struct link *)bulk->link)->endpoint->setup;
    onward_list_remove(&bulk->node);
    setup->bulk_done(setup->owner, bulk);
}

int sm_bulk_receive(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    struct endpoint *endpoint = link->endpoint;
    size_t pages = (bulk->length + PAGE - 1) / PAGE;
    for (uint64_t key = 0; key < TICKETS && pages <= INT32_MAX; key++) {
        struct ticket *ticket = &endpoint->inbox.segment->tickets[key];
        /* Acquire pairs with the store in send_some(): the last sender has let go of it. */
        if (endpoint->by_ticket[key] || atomic_load_explicit(&ticket->lent, memory_order_acquire))
            continue;
        /* The sender learns of the ticket through a slot, which orders these stores. */
        atomic_store_explicit(&ticket->unclaimed, back_pages((uint32_t)pages),
                              memory_order_relaxed);
        atomic_store_explicit(&endpoint->inbox.segment->pushed[key], 0, memory_order_relaxed);
        atomic_store_explicit(&ticket->lent, true, memory_order_relaxed);
        bulk->key = key;
        bulk->link = link;
        bulk->scratch[LANDED] = 0;
        endpoint->by_ticket[key] = bulk;
        onward_list_append(&endpoint->receiving, &bulk->node);
        sm_add_chore(endpoint);
        link->quiet_since = 0;
        return ONWARD_OK;
    }
    return ONWARD_AGAIN;
}

int sm_bulk_send(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    if (bulk->key >= TICKETS)
        return onward_fail(ONWARD_ERR_PROTOCOL, "it named a transfer that cannot exist");
    int status = sm_mapped(link) ? ONWARD_OK : sm_map(link);
    if (status != ONWARD_OK)
        return status;
    bulk->link = link;
    onward_list_append(&link->endpoint->sending, &bulk->node);
    sm_add_chore(link->endpoint);
    link->full_since = 0;
    return ONWARD_OK;
}

bool sm_on_chunk(struct link *link, struct onward_header header, const void *data, size_t length)
{
    uint64_t key = header.words[0], offset = header.words[1];
    struct onward_bulk *bulk = key < TICKETS ? link->endpoint->by_ticket[key] : NULL;
    if (!bulk || bulk->link != link || offset > bulk->length || length > bulk->length - offset)
        return false;
    onward_copy((char *)bulk->data + offset, data, length);
    bulk->scratch[LANDED] += length;
    link->quiet_since = 0;
    return true;
}

static bool all_landed(const struct onward_bulk *bulk)
{
    const struct segment *own = ((struct link *)bulk->link)->endpoint->inbox.segment;
    /* The load pairs with the addition in push(), which follows the copy. */
    return bulk->scratch[LANDED] == bulk->length ||
           bulk->scratch[LANDED] + atomic_load(&own->pushed[bulk->key]) == bulk->length;
}

static int pull(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = own_ticket(bulk);
    struct piece piece = claim(ticket, bulk, SINGLE_COPY_PAGES, true);
    if (!piece.pages)
        return 0;
    bool copied = copy_once(link, bulk, piece, true);
    bulk->scratch[LANDED] += copied ? piece.length : 0;
    struct range left = read_range(
        atomic_fetch_add(&ticket->unclaimed, (copied ? 0 : back_pages(piece.pages)) - PULLING));
    if (!copied || left.front >= left.back)
        sm_nudge(link);
    return 1;
}

static int push(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = their_ticket(bulk);
    struct piece piece = claim(ticket, bulk, SINGLE_COPY_PAGES, false);
    if (!piece.pages)
        return 0;
    if (copy_once(link, bulk, piece, false))
        atomic_fetch_add(&link->inbox.segment->pushed[bulk->key], piece.length);
    else
        atomic_fetch_sub(&ticket->unclaimed, front_pages(piece.pages));
    sm_nudge(link);
    return 1;
}

/* A short transfer has short chunks, so that the receiver starts copying sooner. */
static uint32_t chunk_pages(const struct link *link, const struct onward_bulk *bulk)
{
    uint32_t most = fewer(CHUNK_PAGES, link->inbox.data_size / 4 / PAGE);
    return fewer(most, SHORTEST_CHUNK_PAGES + (uint32_t)(bulk->length / 16 / PAGE));
}

static int send_some(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = their_ticket(bulk);
    bool by_ring = !link->single_copy || !link->endpoint->setup->crowded;
    int events = 0;
    while (by_ring && events < CHUNKS_PER_POLL) {
        uint32_t pages = chunk_pages(link, bulk);
        by_ring = sm_room_for(link, (size_t)pages * PAGE);
        struct piece piece = by_ring ? claim(ticket, bulk, pages, false) : (struct piece){0};
        if (!piece.pages)
            break;
        struct onward_header header = {{bulk->key, piece.offset}};
        if (sm_send_chunk(link, header, (const char *)bulk->data + piece.offset, piece.length) !=
            ONWARD_OK) {
            atomic_fetch_sub(&ticket->unclaimed,
                             front_pages(piece.pages)); /* another sender was quicker */
            break;
        }
        link->full_since = 0;
        events++;
    }
    if (!by_ring && !events && lost_patience(link, &link->full_since))
        events = push(link, bulk);
    struct range left = read_range(atomic_load(&ticket->unclaimed));
    if (left.front < left.back || left.pulling)
        return events;
    atomic_store_explicit(&ticket->lent, false, memory_order_release);
    finish(bulk);
    return events + 1;
}

/* One transfer at a time moves in each direction, which bounds a poll. */
int sm_bulk_poll(struct endpoint *endpoint)
{
    int sent = 0, pulled = 0, finished = 0;
    ONWARD_LIST_EACH (node, &endpoint->sending) {
        sent = send_some(bulk_of(node)->link, bulk_of(node));
        if (sent)
            break;
    }
    ONWARD_LIST_EACH (node, &endpoint->receiving) {
        struct onward_bulk *bulk = bulk_of(node);
        struct link *link = bulk->link;
        if (!pulled && !sent && bulk->scratch[LANDED] < bulk->length &&
            lost_patience(link, &link->quiet_since))
            pulled = pull(link, bulk);
        if (all_landed(bulk)) {
            endpoint->by_ticket[bulk->key] = NULL;
            finish(bulk);
            finished++;
        }
    }
    return sent + pulled + finished;
}

/* Nobody sleeps on a transfer that they could finish alone. For the rest, the peer nudges. */
int sm_bulk_arm(struct endpoint *endpoint)
{
    ONWARD_LIST_EACH (node, &endpoint->sending) {
        struct link *link = bulk_of(node)->link;
        struct range left = read_range(atomic_load(&their_ticket(bulk_of(node))->unclaimed));
        link->full_since = OUT_OF_PATIENCE;
        if (left.front < left.back ? link->single_copy || onward_list_empty(&link->blocked)
                                   : !left.pulling)
            return ONWARD_AGAIN;
    }
    ONWARD_LIST_EACH (node, &endpoint->receiving) {
        struct link *link = bulk_of(node)->link;
        struct range left = read_range(atomic_load(&own_ticket(bulk_of(node))->unclaimed));
        link->quiet_since = OUT_OF_PATIENCE;
        if (all_landed(bulk_of(node)) || (left.front < left.back && link->single_copy))
            return ONWARD_AGAIN;
    }
    return ONWARD_OK;
}

void sm_bulk_forget(struct link *link)
{
    struct endpoint *endpoint = link->endpoint;
    struct onward_list *lists[] = {&endpoint->sending, &endpoint->receiving};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        ONWARD_LIST_EACH (node, lists[i])
            if (bulk_of(node)->link == link)
                onward_list_remove(node);
    /* Its tickets stay lent: a peer that was given up on may yet be alive, and look at them. */
    for (size_t key = 0; key < TICKETS; key++)
        if (endpoint->by_ticket[key] && endpoint->by_ticket[key]->link == link)
            endpoint->by_ticket[key] = NULL;
}
