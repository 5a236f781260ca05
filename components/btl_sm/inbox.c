/* Writing to a peer's inbox, reading one's own, and sleeping on either. */
#include "sm.h"

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

enum { PREFETCH_SLOTS = 6, POLL_SLOTS = SLOTS_MAX / 4, POLL_BYTES = 256 << 10 };

/* No label is this. */
static const uint64_t OPEN_GATE = 1;

/* Compilers leave the write hint out of portable x86 code, though every x86-64 accepts it. */
static void prefetch_to_write(const void *line)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static uint32_t slot_of(uint64_t place)
{
    return (uint32_t)place / SLOT_STEP;
}

static uint32_t bytes_of(uint64_t place)
{
    return (uint32_t)(place >> 32);
}

static uint32_t slots_between(uint64_t from, uint64_t to)
{
    return ((uint32_t)to - (uint32_t)from) / SLOT_STEP;
}

/* Differs from the slot's stamp in the lap before, and from fresh memory. */
static uint64_t stamp_of(uint64_t place)
{
    return (uint16_t)(place | 1U);
}

static uint64_t label_of(uint64_t place, enum kind kind, size_t length, int source)
{
    return stamp_of(place) << 48 | (uint64_t)kind << 46 | (uint64_t)length << 26 | (uint64_t)source;
}

static struct slot *slot_at(const struct inbox *inbox, uint64_t place)
{
    return &inbox->slots[slot_of(place) & (inbox->slot_count - 1)];
}

static uint64_t next_slot(uint64_t place)
{
    return (uint64_t)bytes_of(place) << 32 | (((uint32_t)place & ~(uint32_t)ARMED) + SLOT_STEP);
}

/* The place after a record. Writer and reader both work it out, and with it where the data is. */
INLINE uint64_t advance(const struct inbox *inbox, uint64_t place, size_t length, char **data)
{
    uint32_t bytes = bytes_of(place);
    if (length > INLINE_MAX) {
        uint32_t size = ((uint32_t)length + LINE - 1) / LINE * LINE;
        uint32_t offset = bytes & (inbox->data_size - 1);
        if (offset + size > inbox->data_size) { /* data never wraps */
            bytes += inbox->data_size - offset;
            offset = 0;
        }
        *data = inbox->data + offset;
        bytes += size;
    }
    return (uint64_t)bytes << 32 | (uint32_t)next_slot(place);
}

static bool within(const struct link *link, uint64_t end)
{
    return slots_between(link->tail, end) <= link->inbox.slot_count &&
           bytes_of(end) - bytes_of(link->tail) <= link->inbox.data_size;
}

/* The tail may have passed a head that was read before it. That looks like no room, so the head is
 * read after it. */
static bool has_room(struct link *link, size_t length)
{
    /* Pairs with the store in publish(): the owner has finished reading up to here. */
    link->tail = atomic_load(&link->inbox.segment->tail);
    uint64_t head = atomic_load(&link->inbox.segment->head);
    char *data;
    return within(link, advance(&link->inbox, head, length, &data));
}

static int wait_for_room(struct link *link, size_t length)
{
    if (onward_list_empty(&link->blocked))
        onward_list_append(&link->endpoint->blocked, &link->blocked);
    link->wanted = (uint32_t)length;
    return ONWARD_AGAIN;
}

/* Unlike a label it has the whole count of slots, since it may stay for any number of laps. */
static uint64_t intent_of(uint64_t place, size_t length)
{
    return (uint64_t)length << 32 | (uint32_t)place | 1U;
}

static int find_room(struct link *link, size_t length)
{
    int status = sm_mapped(link) ? ONWARD_OK : sm_map(link);
    return status != ONWARD_OK || has_room(link, length) ? status : wait_for_room(link, length);
}

/* On failure, *place is the head as it now stands. */
INLINE bool claim(struct link *link, uint64_t *place, uint64_t end, size_t length)
{
    atomic_store_explicit(&link->intent->claim, intent_of(*place, length), memory_order_release);
    /* Pairs with the update in sm_arm(): one of the two sees the other. */
    return atomic_compare_exchange_weak(&link->inbox.segment->head, place, end);
}

static NOINLINE int wake(struct link *link)
{
    sm_ring(link);
    return ONWARD_OK;
}

/* Hands over a claimed slot whose payload is in place. */
INLINE int seal(struct link *link, struct slot *slot, uint64_t place, enum kind kind,
                struct onward_header header, size_t length)
{
    slot->header.words[0] = header.words[0];
    slot->header.words[1] = header.words[1];
    /* Release pairs with the load in arrived(). */
    atomic_store_explicit(&slot->label, label_of(place, kind, length, link->rank),
                          memory_order_release);
    /* In a stream, the next claims would each wait for their line. */
    prefetch_to_write(slot_at(&link->inbox, place + PREFETCH_SLOTS * SLOT_STEP));
    return __builtin_expect((place & ARMED) != 0, 0) ? wake(link) : ONWARD_OK;
}

static NOINLINE int put(struct link *link, struct onward_header header, const void *payload,
                        size_t length, enum kind kind)
{
    const struct inbox *inbox = &link->inbox;
    uint64_t place = atomic_load_explicit(&inbox->segment->head, memory_order_relaxed);
    char *data = NULL;
    for (;;) {
        uint64_t end = advance(inbox, place, length, &data);
        if (within(link, end)) {
            if (claim(link, &place, end, length))
                break;
            continue;
        }
        int status = find_room(link, length);
        if (status != ONWARD_OK)
            return status;
        place = atomic_load_explicit(&inbox->segment->head, memory_order_relaxed);
    }
    struct slot *slot = slot_at(inbox, place);
    onward_copy(length > INLINE_MAX ? data : slot->payload, payload, length);
    return seal(link, slot, place, kind, header, length);
}

int sm_send(void *state, struct onward_header header, const void *payload, size_t length,
            unsigned flags)
{
    struct link *link = state;
    (void)flags;
    uint64_t place = atomic_load_explicit(&link->inbox.segment->head, memory_order_relaxed);
    uint64_t end = next_slot(place);
    if (__builtin_expect(length > INLINE_MAX ||
                             slots_between(link->tail, end) > link->inbox.slot_count ||
                             !claim(link, &place, end, length),
                         0))
        return put(link, header, payload, length, FRAGMENT);
    struct slot *slot = slot_at(&link->inbox, place);
    onward_copy(slot->payload, payload, length);
    return seal(link, slot, place, FRAGMENT, header, length);
}

int sm_send_chunk(struct link *link, struct onward_header header, const void *payload,
                  size_t length)
{
    return put(link, header, payload, length, CHUNK);
}

bool sm_room_for(struct link *link, size_t length)
{
    char *data;
    uint64_t head = atomic_load_explicit(&link->inbox.segment->head, memory_order_relaxed);
    if (within(link, advance(&link->inbox, head, length, &data)) || has_room(link, length))
        return true;
    wait_for_room(link, length);
    return false;
}

void sm_nudge(struct link *link)
{
    /* Pairs with the update in sm_arm(), as a claim does. */
    if (!sm_mapped(link) || atomic_fetch_and(&link->inbox.segment->head, ~(uint64_t)ARMED) & ARMED)
        sm_ring(link);
}

/* The tail moves a quarter of the inbox at a time. A sender that finds no room has filled more than
 * half of it, so the tail will move again. */
static NOINLINE void publish(struct endpoint *endpoint)
{
    struct segment *segment = endpoint->inbox.segment;
    endpoint->published = endpoint->place;
    /* This store and the load below pair with their opposites in arm_for_room(). */
    atomic_store(&segment->tail, endpoint->place);
    if (!atomic_load(&segment->anyone_wanting))
        return;
    atomic_store(&segment->anyone_wanting, false);
    int size = endpoint->setup->size;
    for (int first = 0; first < size; first += 64) {
        for (uint64_t bits = atomic_exchange(&endpoint->inbox.wanting[first / 64], 0); bits;
             bits &= bits - 1) {
            int rank = first + __builtin_ctzll(bits);
            if (rank < size && endpoint->links[rank])
                sm_nudge(endpoint->links[rank]);
        }
    }
}

/* The label of the next slot, or 0 if it is not written yet. */
INLINE uint64_t arrived(const struct endpoint *endpoint)
{
    uint64_t label = atomic_load_explicit(&slot_at(&endpoint->inbox, endpoint->place)->label,
                                          memory_order_acquire);
    return label >> 48 == stamp_of(endpoint->place) ? label : 0;
}

static size_t length_of(uint64_t label)
{
    return label >> 26 & 0xfffff;
}

static int rank_of(uint64_t label)
{
    return (int)(label & 0x3ffffff);
}

/* A sender that dies between its claim and its label would block the inbox for ever. Its intent
 * tells what it claimed, unless a living rank means the same slot: then that one won it. */
static int void_dead_claim(struct endpoint *endpoint)
{
    uint64_t head = atomic_load(&endpoint->inbox.segment->head), claim = 0;
    if (slot_of(head) == slot_of(endpoint->place))
        return 0;
    for (int rank = 0; rank < endpoint->setup->size; rank++) {
        const struct link *link = endpoint->links[rank];
        /* Acquire pairs with the store in put(): a rank that has moved on has stored its label. */
        uint64_t intent = link ? atomic_load_explicit(&endpoint->inbox.segment->intents[rank].claim,
                                                      memory_order_acquire)
                               : 0;
        if (intent != intent_of(endpoint->place, intent >> 32))
            continue;
        if (!link->dead)
            return 0;
        claim = intent;
    }
    if (!claim || arrived(endpoint))
        return 0;
    atomic_store(&slot_at(&endpoint->inbox, endpoint->place)->label,
                 label_of(endpoint->place, VOID, claim >> 32, 0));
    return 1;
}

static int corrupt(void)
{
    return onward_fail(ONWARD_ERR_PROTOCOL, "shared memory is corrupt: a rank of this host has "
                                            "written out of bounds; look for that with valgrind");
}

static uint32_t slots_to_publish(const struct endpoint *endpoint)
{
    uint32_t quarter = endpoint->inbox.slot_count / 4;
    return quarter - (slot_of(endpoint->place) & (quarter - 1));
}

/* Takes the next record, of any kind. Returns whether the poll may go on, or an error. */
static int take(struct endpoint *endpoint, uint64_t label)
{
    const struct inbox *inbox = &endpoint->inbox;
    const struct onward_btl_setup *setup = endpoint->setup;
    struct slot *slot = slot_at(inbox, endpoint->place);
    size_t length = length_of(label);
    int source = rank_of(label);
    enum kind kind = label >> 46 & 3;
    if (length > inbox->data_size / 4 || source >= setup->size)
        return corrupt();
    char *data = slot->payload;
    uint64_t next = advance(inbox, endpoint->place, length, &data);
    struct link *link = endpoint->links[source];
    bool more = true, last_of_quarter = slots_to_publish(endpoint) == 1;
    if (kind == FRAGMENT && link && !link->dead)
        more = setup->deliver(setup->owner, source, slot->header, data, length);
    else if (kind == CHUNK && link && !link->dead && !sm_on_chunk(link, slot->header, data, length))
        return corrupt();
    endpoint->last_labels[slot - inbox->slots] = label;
    endpoint->place = next;
    if (last_of_quarter || bytes_of(next) - bytes_of(endpoint->published) >= inbox->data_size / 4)
        publish(endpoint);
    return more;
}

/* The label that the next slot had in the last lap is in this core's own record, so that the slot's
 * line need not be fetched now. */
INLINE void set_gate(struct endpoint *endpoint, uint32_t index)
{
    endpoint->gate.word = (const uint64_t *)&endpoint->inbox.slots[index].label;
    endpoint->gate.shut = endpoint->last_labels[index];
}

static NOINLINE int poll_fully(struct endpoint *endpoint, int events, int more)
{
    uint32_t start = bytes_of(endpoint->place);
    for (uint64_t label;
         more && events < POLL_SLOTS && bytes_of(endpoint->place) - start < POLL_BYTES &&
         (label = arrived(endpoint));
         events++)
        if ((more = take(endpoint, label)) < 0)
            return more;
    if (endpoint->chores) {
        if (endpoint->dead_links && !arrived(endpoint))
            events += void_dead_claim(endpoint);
        events += sm_bulk_poll(endpoint);
        endpoint->chores = endpoint->dead_links || !onward_list_empty(&endpoint->sending) ||
                           !onward_list_empty(&endpoint->receiving);
    }
    set_gate(endpoint, slot_of(endpoint->place) & (endpoint->inbox.slot_count - 1));
    if (endpoint->chores)
        endpoint->gate.shut = OPEN_GATE;
    return events;
}

/* Fragments that fit in their slots, short of the next move of the tail, take a loop of their own.
 */
int sm_poll(void *state, enum onward_direction direction)
{
    struct endpoint *endpoint = state;
    (void)direction;
    if (__builtin_expect(endpoint->chores, 0))
        return poll_fully(endpoint, 0, true);
    const struct onward_btl_setup *setup = endpoint->setup;
    uint32_t first = slot_of(endpoint->place) & (endpoint->inbox.slot_count - 1), index = first;
    uint32_t end = first + slots_to_publish(endpoint) - 1;
    uint64_t plainest = label_of(endpoint->place, FRAGMENT, 0, 0);
    bool more = true;
    for (; more && index < end; index++, plainest += (uint64_t)SLOT_STEP << 48) {
        struct slot *slot = &endpoint->inbox.slots[index];
        uint64_t label = atomic_load_explicit(&slot->label, memory_order_acquire);
        uint64_t length = (label - plainest) >> 26; /* huge for another stamp or kind */
        if (length > INLINE_MAX || rank_of(label) >= setup->size)
            break;
        endpoint->last_labels[index] = label;
        more = setup->deliver(setup->owner, rank_of(label), slot->header, slot->payload, length);
    }
    uint32_t taken = index - first;
    endpoint->place =
        (uint64_t)bytes_of(endpoint->place) << 32 | ((uint32_t)endpoint->place + taken * SLOT_STEP);
    if (more || __builtin_expect(endpoint->chores, 0))
        return poll_fully(endpoint, (int)taken, more);
    set_gate(endpoint, index);
    return (int)taken;
}

void sm_add_chore(struct endpoint *endpoint)
{
    endpoint->chores = true;
    endpoint->gate.shut = OPEN_GATE;
}

static int arm_for_room(struct endpoint *endpoint)
{
    int status = ONWARD_OK;
    ONWARD_LIST_EACH (node, &endpoint->blocked) {
        struct link *link = ONWARD_CONTAINER(node, struct link, blocked);
        struct segment *theirs = link->inbox.segment;
        atomic_fetch_or(&link->inbox.wanting[endpoint->rank / 64], UINT64_C(1)
                                                                       << endpoint->rank % 64);
        atomic_store(&theirs->anyone_wanting, true);
        if (has_room(link, link->wanted)) {
            onward_list_remove(node);
            status = ONWARD_AGAIN;
        }
    }
    return status;
}

int sm_arm(void *state)
{
    struct endpoint *endpoint = state;
    /* The claim that clears this bit rings the bell. One that came first shows in the head. */
    uint64_t head = atomic_fetch_or(&endpoint->inbox.segment->head, ARMED);
    if (slot_of(head) != slot_of(endpoint->place) || arm_for_room(endpoint) != ONWARD_OK)
        return ONWARD_AGAIN;
    return sm_bulk_arm(endpoint);
}
