/* Large transfers. The receiver chooses a way (ways.c) and lends the sender a ticket. On it the
 * sender claims pages from the front, to send through the ring or to write directly, and the
 * receiver from the back, to pull, until they meet. So they need no further agreement: whatever the
 * way, one side finishes alone if the other is busy elsewhere, and the ring carries what cannot be
 * copied directly.
 *
 * A receive that unpacks, such as a reduction, takes its bytes in order: the receiver pulls from
 * the front while the ticket says that the source is shared, and otherwise the sender uses the
 * ring. */
#ifndef SM_TICKET_H
#define SM_TICKET_H

#include "sm.h"

/* The most that one direct copy takes, which bounds a poll. */
enum { DIRECT_PAGES = 256 };

/* A ticket's `claims`, from the top: the pages claimed from the front, those from the back, these
 * flags, and the generation of the transfer. What an older generation left counts as nothing, so
 * the receiver lends a ticket without touching it. */
enum {
    GENERATIONS = 4,
    PULLING = 1 << 2,
    WRITING = 1 << 3,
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
        uint8_t ticket, generation, way, class, unpacks, on_trial;
        uint16_t unasked;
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

static inline uint32_t fewer(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline struct onward_bulk *bulk_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct onward_bulk, node);
}

static inline union key key_of(const struct onward_bulk *bulk)
{
    return (union key){bulk->key};
}

static inline uint32_t pages_of(const struct onward_bulk *bulk)
{
    return (uint32_t)((bulk->length + PAGE - 1) / PAGE);
}

static inline struct tickets *own_tickets(const struct endpoint *endpoint)
{
    return &control_of(&endpoint->home)->tickets;
}

static inline struct tickets *their_tickets(const struct link *link)
{
    return &control_of(&link->home)->tickets;
}

static inline struct ticket *ticket_at(struct tickets *tickets, unsigned index)
{
    return &tickets->lines[index % (TICKETS / 2)][index / (TICKETS / 2)];
}

static inline struct ticket *own_ticket(const struct link *link, const struct onward_bulk *bulk)
{
    return ticket_at(own_tickets(link->endpoint), key_of(bulk).ticket);
}

static inline struct ticket *their_ticket(const struct link *link, const struct onward_bulk *bulk)
{
    return ticket_at(their_tickets(link), key_of(bulk).ticket);
}

/* Every access to `claims` is sequentially consistent, as sm_wake() requires. */
static inline uint64_t claims_in(uint64_t word, const struct onward_bulk *bulk)
{
    return word % GENERATIONS == key_of(bulk).generation ? word : key_of(bulk).generation;
}

static inline uint64_t read_claims(struct ticket *ticket, const struct onward_bulk *bulk)
{
    return claims_in(atomic_load(&ticket->claims), bulk);
}

static inline uint64_t set_flag(struct ticket *ticket, const struct onward_bulk *bulk,
                                uint64_t flag)
{
    uint64_t word = atomic_load(&ticket->claims);
    while (!atomic_compare_exchange_weak(&ticket->claims, &word, claims_in(word, bulk) | flag)) {
    }
    return claims_in(word, bulk);
}

static inline uint32_t unclaimed(uint64_t claims, const struct onward_bulk *bulk)
{
    uint64_t claimed = (claims >> FRONT_SHIFT) + (claims >> BACK_SHIFT & PAGES_MAX);
    return claimed < pages_of(bulk) ? pages_of(bulk) - (uint32_t)claimed : 0;
}

/* `flag` is PULLING, WRITING, or 0 for a chunk. The piece is empty if nothing is left. */
static inline struct piece claim(struct ticket *ticket, const struct onward_bulk *bulk,
                                 uint32_t most, uint64_t flag)
{
    for (uint64_t word = atomic_load(&ticket->claims);;) {
        uint64_t claims = claims_in(word, bulk), left = unclaimed(claims, bulk);
        uint64_t pages = fewer(most, (uint32_t)left), first = claims >> FRONT_SHIFT;
        if (pages == 0 || claims & REVOKED)
            return (struct piece){0};
        bool from_back = flag == PULLING && !key_of(bulk).unpacks;
        struct piece piece = {.claim = pages << (from_back ? BACK_SHIFT : FRONT_SHIFT),
                              .offset = (from_back ? first + left - pages : first) * PAGE,
                              .length = pages * PAGE};
        if (piece.length > bulk->length - piece.offset)
            piece.length = bulk->length - piece.offset;
        if (atomic_compare_exchange_weak(&ticket->claims, &word, claims + piece.claim + flag))
            return piece;
    }
}

/* Where ranks share CPUs the other side is as good as busy, so there is no patience. */
static inline bool lost_patience(const struct link *link, int64_t *since)
{
    if (link->endpoint->setup->crowded || *since == OUT_OF_PATIENCE)
        return true;
    int64_t now = onward_now();
    if (*since == 0)
        *since = now;
    return now - *since >= sm_params.patience;
}

static inline uint32_t direct_pages(const struct link *link, const struct onward_bulk *bulk)
{
    bool halves = key_of(bulk).way == BY_SPLIT && !link->endpoint->setup->crowded;
    return fewer(DIRECT_PAGES, halves ? (pages_of(bulk) + 1) / 2 : pages_of(bulk));
}

static inline bool can_copy(const struct link *link, const struct onward_bulk *bulk, bool shared)
{
    return !bulk->scratch[NO_DIRECT] && (shared || (!link->denied && !key_of(bulk).unpacks));
}

static inline void finish(struct link *link, struct onward_bulk *bulk)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    onward_list_remove(&bulk->node);
    setup->bulk_done(setup->owner, bulk);
}

static inline void report_revocation(struct link *link, struct onward_bulk *bulk)
{
    const struct onward_btl_setup *setup = link->endpoint->setup;
    onward_list_remove(&bulk->node);
    setup->lost(setup->owner, link->peer, "it has given up on this rank, in a large transfer");
}

#endif
