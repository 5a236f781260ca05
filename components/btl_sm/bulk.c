/* Large transfers. The receiver chooses a way (ways.c) and lends the sender a ticket. On it the
 * sender claims pages from the front, to send through the ring or to push directly, and the
 * receiver from the back, to pull, until they meet. So they need no further agreement: whatever the
 * way, one side finishes alone if the other is busy elsewhere, and the ring carries what cannot be
 * copied directly. */
#include "sm.h"

#include <time.h>

enum {
    CHUNK_PAGES = 8,
    SHORTEST_CHUNK_PAGES = 3,
    CHUNKS_PER_POLL = 8,
    DIRECT_PAGES = 256,
};

/* A ticket's `claims`, from the top: the pages claimed from the front, those from the back, these
 * flags, and the generation of the transfer. What an older generation left counts as nothing, so
 * the receiver lends a ticket without touching it. */
enum {
    GENERATIONS = 4,
    PULLING = 1 << 2,
    PUSHING = 1 << 3,
    SOURCE_SHARED = 1 << 4, /* the ticket's `source` is filled in */
    RETURNED = 1 << 5,      /* the sender will not look at it again */
    REVOKED = 1 << 6,       /* one side has given the other up, and its buffer is gone */
    BACK_SHIFT = 8,
    FRONT_SHIFT = 36,
    PAGES_MAX = (1 << 28) - 1,
};

/* A transfer's key, which the receiver makes and the sender checks. */
union key {
    uint64_t word;
    struct {
        uint8_t ticket, generation, way, class;
    };
};

/* A transfer's scratch words. */
enum {
    BY_CHUNKS,    /* bytes that have gone through the ring */
    PULLED,       /* the receiver's: bytes */
    TIMED,        /* the receiver's: whether ways.c waits for the end */
    NO_DIRECT,    /* a direct copy has failed */
    WAY = PULLED, /* the sender's: it starts as the key's */
    SEEN = TIMED, /* the sender's: the claims at its last look */
};

/* As a quiet_since or stuck_since: long enough ago. */
static const int64_t OUT_OF_PATIENCE = 1;

struct piece {
    uint64_t claim; /* what it added to the ticket */
    size_t offset, length;
};

static uint32_t fewer(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static struct onward_bulk *bulk_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct onward_bulk, node);
}

static union key key_of(const struct onward_bulk *bulk)
{
    return (union key){bulk->key};
}

static uint32_t pages_of(const struct onward_bulk *bulk)
{
    return (uint32_t)((bulk->length + PAGE - 1) / PAGE);
}

static struct tickets *own_tickets(const struct endpoint *endpoint)
{
    return &control_of(&endpoint->home)->tickets;
}

static struct tickets *their_tickets(const struct link *link)
{
    return &control_of(&link->home)->tickets;
}

static struct ticket *ticket_at(struct tickets *tickets, unsigned index)
{
    return &tickets->lines[index % (TICKETS / 2)][index / (TICKETS / 2)];
}

static struct ticket *own_ticket(const struct link *link, const struct onward_bulk *bulk)
{
    return ticket_at(own_tickets(link->endpoint), key_of(bulk).ticket);
}

static struct ticket *their_ticket(const struct link *link, const struct onward_bulk *bulk)
{
    return ticket_at(their_tickets(link), key_of(bulk).ticket);
}

/* Tickets. Every access to `claims` is sequentially consistent, as sm_wake() requires. */

static uint64_t claims_in(uint64_t word, const struct onward_bulk *bulk)
{
    return word % GENERATIONS == key_of(bulk).generation ? word : key_of(bulk).generation;
}

static uint64_t read_claims(struct ticket *ticket, const struct onward_bulk *bulk)
{
    return claims_in(atomic_load(&ticket->claims), bulk);
}

static uint64_t set_flag(struct ticket *ticket, const struct onward_bulk *bulk, uint64_t flag)
{
    uint64_t word = atomic_load(&ticket->claims);
    while (!atomic_compare_exchange_weak(&ticket->claims, &word, claims_in(word, bulk) | flag)) {
    }
    return claims_in(word, bulk);
}

static uint32_t unclaimed(uint64_t claims, const struct onward_bulk *bulk)
{
    uint64_t claimed = (claims >> FRONT_SHIFT) + (claims >> BACK_SHIFT & PAGES_MAX);
    return claimed < pages_of(bulk) ? pages_of(bulk) - (uint32_t)claimed : 0;
}

/* `flag` is PULLING, PUSHING, or 0 for a chunk. The piece is empty if nothing is left. */
static struct piece claim(struct ticket *ticket, const struct onward_bulk *bulk, uint32_t most,
                          uint64_t flag)
{
    for (uint64_t word = atomic_load(&ticket->claims);;) {
        uint64_t claims = claims_in(word, bulk), left = unclaimed(claims, bulk);
        uint64_t pages = fewer(most, (uint32_t)left), first = claims >> FRONT_SHIFT;
        if (pages == 0 || claims & REVOKED)
            return (struct piece){0};
        struct piece piece = {.claim = pages << (flag == PULLING ? BACK_SHIFT : FRONT_SHIFT),
                              .offset = (flag == PULLING ? first + left - pages : first) * PAGE,
                              .length = pages * PAGE};
        if (piece.length > bulk->length - piece.offset)
            piece.length = bulk->length - piece.offset;
        if (atomic_compare_exchange_weak(&ticket->claims, &word, claims + piece.claim + flag))
            return piece;
    }
}

/* Both sides */

/* Where ranks share CPUs the other side is as good as busy, so there is no patience. */
static bool lost_patience(const struct link *link, int64_t *since)
{
    if (link->endpoint->setup->crowded || *since == OUT_OF_PATIENCE)
        return true;
    int64_t now = onward_now();
    if (*since == 0)
        *since = now;
    return now - *since >= sm_params.patience;
}

static uint32_t direct_pages(const struct link *link, const struct onward_bulk *bulk)
{
    bool halves = key_of(bulk).way == BY_SPLIT && !link->endpoint->setup->crowded;
    return fewer(DIRECT_PAGES, halves ? (pages_of(bulk) + 1) / 2 : pages_of(bulk));
}

static bool can_copy(const struct link *link, const struct onward_bulk *bulk, bool shared)
{
    return !bulk->scratch[NO_DIRECT] && (shared || !link->denied);
}

static void finish(struct link *link, struct onward_bulk *bulk)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    onward_list_remove(&bulk->node);
    setup->bulk_done(setup->owner, bulk);
}

static void report_revocation(struct link *link, struct onward_bulk *bulk)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    onward_list_remove(&bulk->node);
    setup->lost(setup->owner, link->peer, "it has given up on this rank, in a large transfer");
}

/* The receiver */

static bool ticket_is_free(struct endpoint *endpoint, unsigned index)
{
    struct ticket *ticket = ticket_at(own_tickets(endpoint), index);
    struct loan *loan = &endpoint->transfers.loans[index];
    if (loan->outstanding && (atomic_load(&ticket->claims) & (RETURNED | REVOKED)) == RETURNED) {
        atomic_store_explicit(&own_tickets(endpoint)->pushed[index], 0, memory_order_relaxed);
        loan->outstanding = false;
    }
    return !loan->bulk && !loan->outstanding;
}

int sm_bulk_receive(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    struct endpoint *endpoint = link->endpoint;
    union key key = {0};
    while (key.ticket < TICKETS && !ticket_is_free(endpoint, key.ticket))
        key.ticket++;
    /* AddressSanitizer sees no copy that the sender makes, but will report the fragments. */
    if (key.ticket == TICKETS || bulk->length / PAGE >= PAGES_MAX ||
        onward_is_poisoned(bulk->data, bulk->length))
        return ONWARD_AGAIN;
    /* The sender learns of the ticket through a slot, which orders the stores to it. */
    struct location *target = &locations_of(&endpoint->home)->targets[key.ticket];
    struct loan *loan = &endpoint->transfers.loans[key.ticket];
    bool timed;
    key.class =
        (uint8_t)sm_class_of(bulk->length, onward_segment_find(bulk->data, bulk->length,
                                                               &target->name, &target->offset));
    key.way = (uint8_t)sm_choose_way(link, key.class, bulk->length, &timed);
    key.generation = loan->generation = (uint8_t)((loan->generation + 1) % GENERATIONS);
    loan->bulk = bulk;
    bulk->key = key.word;
    bulk->link = link;
    memset(bulk->scratch, 0, sizeof bulk->scratch);
    bulk->scratch[TIMED] = timed;
    onward_list_append(&endpoint->transfers.receiving, &bulk->node);
    sm_add_chore(endpoint);
    link->quiet_since = 0;
    return ONWARD_OK;
}

bool sm_on_chunk(struct link *link, struct onward_header header, const void *data, size_t length)
{
    uint64_t ticket = header.words[0], offset = header.words[1];
    struct onward_bulk *bulk =
        ticket < TICKETS ? link->endpoint->transfers.loans[ticket].bulk : NULL;
    if (!bulk || bulk->link != link || offset > bulk->length || length > bulk->length - offset)
        return false;
    onward_copy((char *)bulk->data + offset, data, length);
    bulk->scratch[BY_CHUNKS] += length;
    link->quiet_since = 0;
    return true;
}

static bool all_arrived(const struct link *link, const struct onward_bulk *bulk)
{
    uint64_t here = bulk->scratch[BY_CHUNKS] + bulk->scratch[PULLED];
    /* The load pairs with the addition in push(), which follows the copy. */
    return here == bulk->length ||
           here + atomic_load(&own_tickets(link->endpoint)->pushed[key_of(bulk).ticket]) ==
               bulk->length;
}

/* A sender that has sent everything as chunks looks at the ticket no more. */
static void end_loan(struct link *link, const struct onward_bulk *bulk)
{
    struct loan *loan = &link->endpoint->transfers.loans[key_of(bulk).ticket];
    loan->bulk = NULL;
    loan->outstanding = bulk->scratch[BY_CHUNKS] < bulk->length;
    if (bulk->scratch[TIMED])
        sm_timed_transfer_ended(link->endpoint, key_of(bulk).class);
}

/* While the sender is not late, the ticket's line is left in its cache. With shared buffers, the
 * first pull waits for it to say where its own is. */
static bool should_pull(struct link *link, const struct onward_bulk *bulk)
{
    union key key = key_of(bulk);
    if (key.way != BY_RING &&
        (key.class < SIZE_CLASSES || read_claims(own_ticket(link, bulk), bulk) != key.generation))
        return true;
    return lost_patience(link, &link->quiet_since);
}

static int pull(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = own_ticket(link, bulk);
    uint64_t claims = read_claims(ticket, bulk);
    bool shared = claims & SOURCE_SHARED;
    const struct location *source =
        &locations_of(&link->endpoint->home)->sources[key_of(bulk).ticket];
    if (!(claims & REVOKED)) {
        if (!can_copy(link, bulk, shared))
            return 0;
        struct piece piece = claim(ticket, bulk, direct_pages(link, bulk), PULLING);
        if (!piece.length)
            return 0;
        bool copied =
            sm_copy_directly(link, bulk, shared ? source : NULL, piece.offset, piece.length, true);
        claims = atomic_fetch_sub(&ticket->claims, PULLING + (copied ? 0 : piece.claim));
        bulk->scratch[NO_DIRECT] = !copied;
        /* After a revocation, what was read may be anything. */
        bulk->scratch[PULLED] += copied && !(claims & REVOKED) ? piece.length : 0;
        if (!copied || unclaimed(claims, bulk) == 0)
            sm_wake(link);
    }
    if (claims & REVOKED)
        report_revocation(link, bulk);
    return 1;
}

/* The sender */

int sm_bulk_send(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    union key key = key_of(bulk);
    if (key.ticket >= TICKETS || key.generation >= GENERATIONS || key.way >= WAYS ||
        bulk->length / PAGE >= PAGES_MAX)
        return onward_fail(ONWARD_ERR_PROTOCOL, "it named a transfer that cannot exist");
    int status = link->home.base ? ONWARD_OK : sm_map_home(link);
    if (status != ONWARD_OK)
        return status;
    struct location *source = &locations_of(&link->home)->sources[key.ticket];
    if (onward_segment_find(bulk->data, bulk->length, &source->name, &source->offset))
        set_flag(their_ticket(link, bulk), bulk, SOURCE_SHARED);
    bulk->link = link;
    memset(bulk->scratch, 0, sizeof bulk->scratch);
    bulk->scratch[WAY] = key.way;
    onward_list_append(&link->endpoint->transfers.sending, &bulk->node);
    sm_add_chore(link->endpoint);
    link->stuck_since = 0;
    link->their_class = key.class;
    link->their_way = key.way;
    return ONWARD_OK;
}

static bool target_is_shared(const struct onward_bulk *bulk)
{
    return key_of(bulk).class >= SIZE_CLASSES;
}

static int push(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = their_ticket(link, bulk);
    const struct location *target = &locations_of(&link->home)->targets[key_of(bulk).ticket];
    struct piece piece = claim(ticket, bulk, direct_pages(link, bulk), PUSHING);
    if (!piece.length)
        return 0;
    bool copied = sm_copy_directly(link, bulk, target_is_shared(bulk) ? target : NULL, piece.offset,
                                   piece.length, false);
    if (copied)
        atomic_fetch_add(&their_tickets(link)->pushed[key_of(bulk).ticket], piece.length);
    atomic_fetch_sub(&ticket->claims, PUSHING + (copied ? 0 : piece.claim));
    bulk->scratch[NO_DIRECT] = !copied;
    sm_wake(link);
    return 1;
}

/* A short transfer has short chunks, so that the receiver starts copying sooner. */
static uint32_t chunk_pages(const struct link *link, const struct onward_bulk *bulk)
{
    uint32_t most = fewer(CHUNK_PAGES, link->inbox.ring_size / 4 / PAGE);
    return fewer(most, SHORTEST_CHUNK_PAGES + pages_of(bulk) / 16);
}

/* Returns how many it sent, or an error: ONWARD_AGAIN if the ring was full from the start. */
static int send_chunks(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = their_ticket(link, bulk);
    uint32_t pages = chunk_pages(link, bulk);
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
            return status == ONWARD_AGAIN ? sent : status; /* another sender was quicker */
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

static int move_some(struct link *link, struct onward_bulk *bulk)
{
    bool can_push = can_copy(link, bulk, target_is_shared(bulk));
    if (bulk->scratch[WAY] == BY_PULL && !pull_has_stopped(link, bulk))
        return 0;
    if (bulk->scratch[WAY] != BY_RING)
        bulk->scratch[WAY] = can_push ? BY_SPLIT : BY_RING;
    if (bulk->scratch[WAY] == BY_SPLIT)
        return push(link, bulk);
    int sent = send_chunks(link, bulk);
    if (sent != ONWARD_AGAIN)
        return sent;
    return can_push && lost_patience(link, &link->stuck_since) ? push(link, bulk) : 0;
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
    finish(link, bulk);
    return events + 1;
}

/* The endpoint */

/* One transfer at a time moves in each direction, which bounds a poll. */
int sm_bulk_poll(struct endpoint *endpoint)
{
    int sent = 0, pulled = 0, finished = 0;
    ONWARD_LIST_EACH (node, &endpoint->transfers.sending) {
        if ((sent = send_some(bulk_of(node)->link, bulk_of(node))) < 0)
            return sent;
        if (sent)
            break;
    }
    ONWARD_LIST_EACH (node, &endpoint->transfers.receiving) {
        struct onward_bulk *bulk = bulk_of(node);
        struct link *link = bulk->link;
        if (!pulled && !(sent && key_of(bulk).way == BY_RING) && !all_arrived(link, bulk) &&
            should_pull(link, bulk))
            pulled = pull(link, bulk);
        if (all_arrived(link, bulk)) {
            end_loan(link, bulk);
            finish(link, bulk);
            finished++;
        }
    }
    return sent + pulled + finished;
}

/* Nobody sleeps on a transfer that they could finish alone. For the rest, the peer wakes them. */
int sm_bulk_arm(struct endpoint *endpoint)
{
    ONWARD_LIST_EACH (node, &endpoint->transfers.sending) {
        struct onward_bulk *bulk = bulk_of(node);
        struct link *link = bulk->link;
        uint64_t claims = read_claims(their_ticket(link, bulk), bulk);
        bool can_move = can_copy(link, bulk, target_is_shared(bulk)) ||
                        bulk->scratch[WAY] != BY_RING || onward_list_empty(&link->blocked);
        link->stuck_since = OUT_OF_PATIENCE;
        if (claims & REVOKED || (unclaimed(claims, bulk) > 0 ? can_move : !(claims & PULLING)))
            return ONWARD_AGAIN;
    }
    ONWARD_LIST_EACH (node, &endpoint->transfers.receiving) {
        struct onward_bulk *bulk = bulk_of(node);
        struct link *link = bulk->link;
        uint64_t claims = read_claims(own_ticket(link, bulk), bulk);
        link->quiet_since = OUT_OF_PATIENCE;
        if (claims & REVOKED || all_arrived(link, bulk) ||
            (unclaimed(claims, bulk) > 0 && can_copy(link, bulk, claims & SOURCE_SHARED)))
            return ONWARD_AGAIN;
    }
    return ONWARD_OK;
}

/* The buffer is about to be the program's again, so a push that has begun must end first. */
static void revoke_receive(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = own_ticket(link, bulk);
    set_flag(ticket, bulk, REVOKED);
    while (atomic_load(&ticket->claims) & PUSHING && onward_is_present(link->peer))
        nanosleep(&(struct timespec){.tv_nsec = 100 * ONWARD_MICROSECOND}, NULL);
    onward_list_remove(&bulk->node);
    end_loan(link, bulk);
}

/* A peer that was given up on may well be alive. Its tickets are never lent again. */
void sm_bulk_forget(struct link *link)
{
    struct transfers *transfers = &link->endpoint->transfers;
    ONWARD_LIST_EACH (node, &transfers->sending) {
        if (bulk_of(node)->link == link) {
            set_flag(their_ticket(link, bulk_of(node)), bulk_of(node), REVOKED);
            onward_list_remove(node);
        }
    }
    for (size_t i = 0; i < TICKETS; i++)
        if (transfers->loans[i].bulk && transfers->loans[i].bulk->link == link)
            revoke_receive(link, transfers->loans[i].bulk);
    sm_wake(link);
}
