/* The receiver's side of a large transfer. ticket.h tells how the two sides share the work. */
#include "ticket.h"

#include <time.h>

static bool ticket_is_free(struct endpoint *endpoint, unsigned index)
{
    struct ticket *ticket = ticket_at(own_tickets(endpoint), index);
    struct loan *loan = &endpoint->transfers.loans[index];
    if (loan->outstanding && (atomic_load(&ticket->claims) & (RETURNED | REVOKED)) == RETURNED) {
        atomic_store_explicit(&own_tickets(endpoint)->written[index], 0, memory_order_relaxed);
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
        (!bulk->unpack_to && onward_is_poisoned(bulk->data, bulk->length)))
        return ONWARD_AGAIN;
    /* The sender learns of the ticket through a slot, which orders the stores to it. */
    struct location *target = &locations_of(&endpoint->home)->targets[key.ticket];
    struct loan *loan = &endpoint->transfers.loans[key.ticket];
    bool timed = false;
    key.unpacks = bulk->unpack_to != NULL;
    if (!key.unpacks) {
        bool shared = onward_segment_find(bulk->data, bulk->length, &target->name, &target->offset);
        key.class = (uint8_t)sm_class_of(bulk->length, shared);
        struct choice choice = sm_choose_way(link, key.class, bulk->length, &timed);
        key.way = (uint8_t)choice.way;
        key.unasked = choice.unasked;
        key.on_trial = choice.on_trial;
    }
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
    sm_store(bulk, offset, data, length);
    bulk->scratch[BY_CHUNKS] += length;
    link->quiet_since = 0;
    return true;
}

static bool all_arrived(const struct link *link, const struct onward_bulk *bulk)
{
    uint64_t here = bulk->scratch[BY_CHUNKS] + bulk->scratch[PULLED];
    /* The load pairs with the addition in write_directly(), which follows the copy. */
    return here == bulk->length ||
           here + atomic_load(&own_tickets(link->endpoint)->written[key_of(bulk).ticket]) ==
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

/* With the ring, this does not read the ticket until the sender has been quiet for btl_sm_patience,
 * since a read takes that cache line from the sender. With shared buffers, the first pull waits for
 * the sender to say where its own is. */
static bool should_pull(struct link *link, const struct onward_bulk *bulk)
{
    union key key = key_of(bulk);
    if (key.unpacks)
        return bulk->scratch[BY_CHUNKS] == 0;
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
        uint64_t undone = piece.claim + (key_of(bulk).unpacks ? SOURCE_SHARED : 0);
        claims = atomic_fetch_sub(&ticket->claims, PULLING + (copied ? 0 : undone));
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

/* One transfer at a time is pulled, which bounds a poll. A rank that is busy filling a ring does
 * not take the peer's silence for absence. */
int sm_poll_receives(struct endpoint *endpoint, bool sending)
{
    int pulled = 0, finished = 0;
    ONWARD_LIST_EACH (node, &endpoint->transfers.receiving) {
        struct onward_bulk *bulk = bulk_of(node);
        struct link *link = bulk->link;
        if (!pulled && !(sending && key_of(bulk).way == BY_RING) && !all_arrived(link, bulk) &&
            should_pull(link, bulk))
            pulled = pull(link, bulk);
        if (all_arrived(link, bulk)) {
            end_loan(link, bulk);
            finish(link, bulk);
            finished++;
        }
    }
    return pulled + finished;
}

/* Nobody sleeps on a transfer that they could finish alone. For the rest, the peer wakes them. */
int sm_arm_receives(struct endpoint *endpoint)
{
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

/* The buffer is about to be the program's again, so a direct write that has begun must end first.
 */
static void revoke_receive(struct link *link, struct onward_bulk *bulk)
{
    struct ticket *ticket = own_ticket(link, bulk);
    set_flag(ticket, bulk, REVOKED);
    while (atomic_load(&ticket->claims) & WRITING && onward_is_present(link->peer))
        nanosleep(&(struct timespec){.tv_nsec = 100 * ONWARD_MICROSECOND}, NULL);
    onward_list_remove(&bulk->node);
    end_loan(link, bulk);
}

/* The peer may well be alive. Its tickets are never lent again. */
void sm_revoke_receives(struct link *link)
{
    const struct loan *loans = link->endpoint->transfers.loans;
    for (size_t i = 0; i < TICKETS; i++)
        if (loans[i].bulk && loans[i].bulk->link == link)
            revoke_receive(link, loans[i].bulk);
}
