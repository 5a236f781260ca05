/* Reading one's own inbox, and sleeping on it. */
#include "sm.h"

enum { POLL_SLOTS = SLOTS_MAX / 4, POLL_BYTES = 256 << 10, WAKE_GAP = 50 * ONWARD_MICROSECOND };

/* No label is this. */
static const uint64_t OPEN_GATE = 1;

void sm_add_chore(struct endpoint *endpoint)
{
    endpoint->chores = true;
    endpoint->gate.shut = OPEN_GATE;
}

/* Takes the next local rank that sleeps until there is room, in turn; -1 if there is none. */
static int next_sleeper(struct endpoint *endpoint)
{
    int words = (endpoint->local_count + 63) / 64, first = endpoint->sleepers.next;
    for (int i = 0; i <= words; i++) {
        int word = (first / 64 + i) % words;
        uint64_t bits = atomic_load(&endpoint->inbox.waiting[word]);
        if (i == 0)
            bits &= UINT64_MAX << first % 64;
        if (!bits)
            continue;
        int index = word * 64 + __builtin_ctzll(bits);
        atomic_fetch_and(&endpoint->inbox.waiting[word], ~(UINT64_C(1) << index % 64));
        endpoint->sleepers.next = (index + 1) % endpoint->local_count;
        return index < endpoint->local_count ? endpoint->local_ranks[index] : -1;
    }
    return -1;
}

/* A sender sets its bit and then the flag, so the flag is cleared before the bits are read. */
void sm_wake_senders(struct endpoint *endpoint, int most)
{
    atomic_bool *anyone_waiting = &endpoint->inbox.counters->anyone_waiting;
    if (atomic_load(anyone_waiting)) {
        atomic_store(anyone_waiting, false);
        endpoint->sleepers.some_left = true;
    }
    for (; most > 0 && endpoint->sleepers.some_left; most--) {
        int rank = next_sleeper(endpoint);
        endpoint->sleepers.some_left = rank >= 0;
        if (rank >= 0 && endpoint->links[rank])
            sm_wake(endpoint->links[rank]);
    }
    if (endpoint->sleepers.some_left) {
        endpoint->sleepers.woken_at = onward_now();
        endpoint->sleepers.woken_slot = slots_of(endpoint->position);
        sm_add_chore(endpoint);
    }
}

/* One sender can fill what a move of the tail frees, so waking more would only cost system calls.
 * The rest follow one by one while the inbox stays empty.
 */
static void wake_next_sender(struct endpoint *endpoint)
{
    if (!label_at(&endpoint->inbox, slots_of(endpoint->position)) &&
        onward_now() - endpoint->sleepers.woken_at > WAKE_GAP)
        sm_wake_senders(endpoint, 1);
}

/* The tail moves a quarter of the inbox at a time. A sender that finds no room has filled more than
 * half of it, so the tail will move again. */
static NOINLINE void publish_tail(struct endpoint *endpoint)
{
    endpoint->published = endpoint->position;
    /* This store and the load that follows pair with their opposites in sm_arm_for_room(). */
    atomic_store(&endpoint->inbox.counters->tail, endpoint->position);
    /* With a line of sleepers, a turn is long, since it may cost the owner its core. */
    if (!endpoint->sleepers.some_left ||
        slots_of(endpoint->position) - endpoint->sleepers.woken_slot >= SLOTS_MAX)
        sm_wake_senders(endpoint, 1);
    if (slots_of(endpoint->position) >= sm_params.inbox_life)
        sm_add_chore(endpoint);
}

static NOINLINE int corrupt(void)
{
    return onward_fail(ONWARD_ERR_PROTOCOL, "shared memory is corrupt: a rank of this host has "
                                            "written out of bounds; look for that with valgrind");
}

INLINE int deliver(struct endpoint *endpoint, const struct inbox *inbox, const struct slot *slot,
                   uint64_t label)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    const char *data = slot->payload;
    size_t length = length_of(label);
    int sender = sender_of(label);
    if (UNLIKELY(length > INLINE_MAX)) {
        uint32_t offset = (slot->ring_end - whole_lines(length)) & (inbox->ring_size - 1);
        if (UNLIKELY(offset + length > inbox->ring_size))
            return corrupt();
        data = inbox->ring + offset;
    }
    if (UNLIKELY(sender >= setup->size))
        return corrupt();
    struct link *link = endpoint->links[sender];
    if (UNLIKELY(!link || link->dead))
        return true;
    if (UNLIKELY(kind_of(label) == CHUNK))
        return sm_on_chunk(link, slot->header, data, length) ? true : corrupt();
    return setup->deliver(setup->owner, sender, slot->header, data, length);
}

int sm_deliver(struct endpoint *endpoint, const struct inbox *inbox, uint32_t slot, uint64_t label)
{
    return deliver(endpoint, inbox, slot_at(inbox, slot), label);
}

static int add_events(int events, int more_or_error)
{
    return more_or_error < 0 ? more_or_error : events + more_or_error;
}

/* Returns how many records it took, or an error. */
INLINE int take_records(struct endpoint *endpoint)
{
    const struct inbox *inbox = &endpoint->inbox;
    const uint64_t first = endpoint->position;
    uint64_t position = first;
    int more = true, stragglers = 0;
    for (uint64_t label; more > 0 && (label = label_at(inbox, slots_of(position)));) {
        uint32_t index = slots_of(position) & (inbox->slot_count - 1);
        const struct slot *slot = &inbox->slots[index];
        /* Whatever this record's sender wrote to an earlier inbox is visible by now. */
        if (UNLIKELY(!onward_list_empty(&endpoint->stragglers)) &&
            (stragglers = add_events(stragglers, sm_poll_stragglers(endpoint))) < 0)
            return stragglers;
        endpoint->last_labels[index] = label;
        bool quarter_ends = (++position & (inbox->slot_count / 4 - 1)) == 0;
        if (UNLIKELY(length_of(label) > INLINE_MAX)) {
            position = (uint64_t)slot->ring_end << 32 | slots_of(position);
            quarter_ends |=
                bytes_of(position) - bytes_of(endpoint->published) >= inbox->ring_size / 4;
        }
        more = deliver(endpoint, inbox, slot, label);
        endpoint->position = position;
        if (UNLIKELY(quarter_ends)) {
            publish_tail(endpoint);
            if (slots_of(position) - slots_of(first) >= POLL_SLOTS ||
                bytes_of(position) - bytes_of(first) >= POLL_BYTES)
                break;
        }
    }
    return more < 0 ? more : stragglers + (int)(slots_of(position) - slots_of(first));
}

static int poll_transfers(struct endpoint *endpoint)
{
    int sent = sm_poll_sends(endpoint);
    return sent < 0 ? sent : sent + sm_poll_receives(endpoint, sent > 0);
}

static NOINLINE int do_chores(struct endpoint *endpoint)
{
    const struct transfers *transfers = &endpoint->transfers;
    if (endpoint->sleepers.some_left)
        wake_next_sender(endpoint);
    if (endpoint->stall.suspected)
        sm_poll_stall(endpoint);
    int status =
        slots_of(endpoint->position) >= sm_params.inbox_life ? sm_renew(endpoint) : ONWARD_OK;
    int events = status == ONWARD_OK ? sm_poll_stragglers(endpoint) : status;
    if (events >= 0)
        events = add_events(events, poll_transfers(endpoint));
    endpoint->chores = events < 0 || endpoint->sleepers.some_left || endpoint->stall.suspected ||
                       !onward_list_empty(&endpoint->stragglers) ||
                       !onward_list_empty(&transfers->sending) ||
                       !onward_list_empty(&transfers->receiving);
    return events;
}

int sm_poll(void *state, enum onward_direction direction)
{
    struct endpoint *endpoint = state;
    (void)direction;
    int events = take_records(endpoint);
    if (UNLIKELY(endpoint->chores) && events >= 0)
        events = add_events(events, do_chores(endpoint));
    /* The next slot's old label comes from this core's own copy: its line is not fetched now. */
    uint32_t index = slots_of(endpoint->position) & (endpoint->inbox.slot_count - 1);
    endpoint->gate.word = (const uint64_t *)&endpoint->inbox.slots[index].label;
    endpoint->gate.shut = endpoint->chores ? OPEN_GATE : endpoint->last_labels[index];
    return events;
}

int sm_arm(void *state)
{
    struct endpoint *endpoint = state;
    struct counters *counters = endpoint->inbox.counters;
    /* These pair with a sender's claim and its load of `armed`: either it rings, or its claim shows
     * in the head. */
    atomic_store(&counters->armed, 2 * ++endpoint->armings + 1);
    bool claimed = slots_of(atomic_load(&counters->head)) != slots_of(endpoint->position);
    sm_time_stalls(endpoint, claimed);
    if (endpoint->sleepers.some_left)
        wake_next_sender(endpoint);
    if (claimed)
        sm_suspect_stall(endpoint);
    if (claimed || sm_arm_for_room(endpoint) != ONWARD_OK || sm_arm_sends(endpoint) != ONWARD_OK ||
        sm_arm_receives(endpoint) != ONWARD_OK)
        return ONWARD_AGAIN;
    int longest = sm_arm_stragglers(endpoint);
    return endpoint->sleepers.some_left && longest != ONWARD_AGAIN
               ? (int)(WAKE_GAP / ONWARD_MICROSECOND)
               : longest;
}
