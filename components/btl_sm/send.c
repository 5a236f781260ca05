/* Writing to a peer's inbox, and sleeping until it has room. */
#include "sm.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum { PREFETCH_SLOTS = 6, LONG = 2 * PAGE, PADDING = PAGE / 2, PUTS_TO_POPULATE = 64 };

/* The position after a record. A payload never wraps around the ring's end. A long one starts a
 * whole number of pages into the ring: see LOCATIONS_SIZE. */
INLINE uint64_t advance(const struct inbox *inbox, uint64_t position, size_t length)
{
    if (length <= INLINE_MAX)
        return position + 1;
    uint32_t size = whole_lines(length), offset = bytes_of(position) & (inbox->ring_size - 1);
    uint32_t skip = length >= LONG ? -offset % PAGE : 0;
    if (offset + skip + size > inbox->ring_size)
        skip = inbox->ring_size - offset;
    return position + 1 + ((uint64_t)(skip + size) << 32);
}

/* Slot counters never wrap (see renew.c), so a stale tail only understates the room. */
INLINE bool fits(const struct link *link, uint64_t end, size_t length)
{
    return slots_of(end) - slots_of(link->tail) <= link->inbox.slot_count &&
           (length <= INLINE_MAX || bytes_of(end) - bytes_of(link->tail) <= link->inbox.ring_size);
}

INLINE uint64_t read_head(const struct link *link)
{
    return atomic_load_explicit(&link->inbox.counters->head, memory_order_relaxed);
}

/* Whether a send should be tried: there is room, or the inbox has closed and another will have. The
 * tail is read first, since one that had passed the head would look like no room. */
static bool worth_trying(struct link *link, size_t length)
{
    /* Pairs with the store in publish_tail(): the owner has finished reading up to here. */
    link->tail = atomic_load(&link->inbox.counters->tail);
    uint64_t head = atomic_load(&link->inbox.counters->head);
    return head & CLOSED || fits(link, advance(&link->inbox, head, length), length);
}

static int wait_for_room(struct link *link, size_t length)
{
    if (onward_list_empty(&link->blocked))
        onward_list_append(&link->endpoint->blocked, &link->blocked);
    link->wanted = (uint32_t)length;
    return ONWARD_AGAIN;
}

static NOINLINE int find_room(struct link *link, size_t length)
{
    if (!link->home.base)
        return sm_map_home(link);
    int status = read_head(link) & CLOSED     ? sm_follow(link)
                 : worth_trying(link, length) ? ONWARD_OK
                                              : ONWARD_AGAIN;
    return status == ONWARD_AGAIN ? wait_for_room(link, length) : status;
}

/* Takes the room from *start to *end. On failure, *start is the head as it now stands. */
INLINE bool try_claim(struct link *link, size_t length, uint64_t *start, uint64_t *end)
{
    *end = advance(&link->inbox, *start, length);
    /* This and the load in publish_record() pair with their opposites in sm_arm(). */
    return fits(link, *end, length) &&
           atomic_compare_exchange_weak(&link->inbox.counters->head, start, *end);
}

INLINE int claim(struct link *link, size_t length, uint64_t *start, uint64_t *end)
{
    for (*start = read_head(link); !try_claim(link, length, start, end);) {
        if (fits(link, *end, length))
            continue;
        int status = find_room(link, length);
        if (status != ONWARD_OK)
            return status;
        *start = read_head(link);
    }
    return ONWARD_OK;
}

INLINE char *payload_of(const struct inbox *inbox, uint64_t start, uint64_t end, size_t length)
{
    if (length <= INLINE_MAX)
        return slot_at(inbox, slots_of(start))->payload;
    return inbox->ring + ((bytes_of(end) - whole_lines(length)) & (inbox->ring_size - 1));
}

/* The arming ends only after the ring, so that a sender that is stopped here keeps nobody else from
 * ringing. */
static NOINLINE int ring_doorbell(struct link *link, uint64_t armed)
{
    onward_doorbell_ring(link->endpoint->doorbell, link->address.doorbell);
    if (armed != ALWAYS_ARMED)
        atomic_compare_exchange_strong(&link->inbox.counters->armed, &armed, armed + 1);
    return ONWARD_OK;
}

INLINE int wake(struct link *link)
{
    uint64_t armed = atomic_load(&link->inbox.counters->armed);
    return UNLIKELY(armed % 2) ? ring_doorbell(link, armed) : ONWARD_OK;
}

void sm_wake(struct link *link)
{
    if (link->home.base)
        wake(link);
    else
        ring_doorbell(link, ALWAYS_ARMED);
}

/* Hands over a claimed slot whose payload is in place. */
INLINE int publish_record(struct link *link, uint64_t start, uint64_t end, enum kind kind,
                          struct onward_header header, size_t length)
{
    struct slot *slot = slot_at(&link->inbox, slots_of(start));
    if (length > INLINE_MAX)
        slot->ring_end = bytes_of(end);
    slot->header.words[0] = header.words[0];
    slot->header.words[1] = header.words[1];
    /* Release pairs with the load in label_at(). */
    atomic_store_explicit(&slot->label, label_of(slots_of(start), kind, length, link->rank),
                          memory_order_release);
    /* In a stream, the next claims would each wait for their line. */
    onward_prefetch_to_write(slot_at(&link->inbox, slots_of(start) + PREFETCH_SLOTS));
    return wake(link);
}

/* A link in steady use would take a fault for each page of the ring, and one call costs a fifth of
 * that. Before Linux 5.14 it fails, and the faults come. */
static NOINLINE void populate(const struct link *link)
{
    const struct onward_segment *segment =
        link->inbox.segment.base ? &link->inbox.segment : &link->home;
    madvise(segment->base, segment->name.length, MADV_POPULATE_WRITE);
}

static NOINLINE int put(struct link *link, struct onward_header header, const void *payload,
                        size_t length, enum kind kind)
{
    uint64_t start, end;
    /* A payload ends where its room does, so more room moves it along. */
    bool clashes = length >= LONG && onward_copy_clashes(link->inbox.ring, payload);
    int status = claim(link, clashes ? length + PADDING : length, &start, &end);
    if (status != ONWARD_OK)
        return status;
    char *to = payload_of(&link->inbox, start, end, length);
    if (length > ONWARD_COPY_SHORT)
        onward_copy_to_peer(&link->copier, to, payload, length);
    else
        onward_copy(to, payload, length);
    status = publish_record(link, start, end, kind, header, length);
    if (UNLIKELY(++link->puts == PUTS_TO_POPULATE))
        populate(link);
    return status;
}

/* put(), for a short payload that gets its slot at once: with no call, it saves no register. */
int sm_send(void *state, struct onward_header header, const void *payload, size_t length,
            unsigned flags)
{
    struct link *link = state;
    (void)flags;
    uint64_t start = read_head(link), end;
    if (UNLIKELY(length > INLINE_MAX || !try_claim(link, length, &start, &end)))
        return put(link, header, payload, length, FRAGMENT);
    onward_copy(payload_of(&link->inbox, start, end, length), payload, length);
    return publish_record(link, start, end, FRAGMENT, header, length);
}

/* NULL if memory has run out. */
static char *staging_of(struct endpoint *endpoint)
{
    if (!endpoint->staging)
        endpoint->staging = malloc(endpoint->max_payload);
    return endpoint->staging;
}

int sm_send_packed(void *state, struct onward_header header, const struct onward_buffer *buffer,
                   size_t offset, size_t length, unsigned flags)
{
    struct link *link = state;
    (void)flags;
    uint64_t start, end;
    int status = claim(link, length, &start, &end);
    if (status != ONWARD_OK)
        return status;
    char *to = payload_of(&link->inbox, start, end, length);
    char *staging = onward_copier_wants(&link->copier, length) ? staging_of(link->endpoint) : NULL;
    buffer->layout->pack(buffer, offset, staging ? staging : to, length);
    if (staging)
        onward_copy_to_peer(&link->copier, to, staging, length);
    return publish_record(link, start, end, FRAGMENT, header, length);
}

int sm_send_chunk(struct link *link, struct onward_header header, const void *data, size_t length)
{
    return put(link, header, data, length, CHUNK);
}

bool sm_room_for(struct link *link, size_t length)
{
    return fits(link, advance(&link->inbox, read_head(link), length), length) ||
           worth_trying(link, length) || wait_for_room(link, length) != ONWARD_AGAIN;
}

bool sm_room_to_spare(struct link *link, size_t length)
{
    const struct inbox *inbox = &link->inbox;
    uint64_t room = (uint64_t)(length + inbox->ring_size / 4) << 32 | inbox->slot_count / 4;
    if (fits(link, read_head(link) + room, length))
        return true;
    link->tail = atomic_load(&inbox->counters->tail); /* as in worth_trying() */
    return fits(link, read_head(link) + room, length);
}

int sm_arm_for_room(struct endpoint *endpoint)
{
    int status = ONWARD_OK, index = endpoint->local_index;
    ONWARD_LIST_EACH (node, &endpoint->blocked) {
        struct link *link = ONWARD_CONTAINER(node, struct link, blocked);
        /* These, and the loads that follow, pair with their opposites in publish_tail(). */
        atomic_fetch_or(&link->inbox.waiting[index / 64], UINT64_C(1) << index % 64);
        atomic_store(&link->inbox.counters->anyone_waiting, true);
        if (worth_trying(link, link->wanted)) {
            onward_list_remove(node);
            status = ONWARD_AGAIN;
        }
    }
    return status;
}
