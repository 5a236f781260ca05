/* Replacing an inbox with a new one, which senders find through the home segment.
 *
 * A sender that stops or dies between its claim and its label would hold up all who come after it.
 * Its slot cannot be skipped and used again, since it may yet write there. So the owner closes that
 * inbox, and keeps it until its last records, the stragglers, are finished.
 *
 * An inbox is also replaced before its count of slots could wrap. */
#include "sm.h"

#include <limits.h>
#include <stdlib.h>

struct straggler {
    struct onward_list node;
    struct closed_inbox *closed;
    uint32_t slot;
};

struct closed_inbox {
    struct inbox inbox;
    uint32_t left;
    struct straggler stragglers[SLOTS_MAX];
};

static void free_if_empty(struct closed_inbox *closed)
{
    if (closed->left > 0)
        return;
    onward_segment_unmap(&closed->inbox.segment);
    free(closed);
}

int sm_renew(struct endpoint *endpoint)
{
    struct inbox *inbox = &endpoint->inbox;
    struct onward_segment segment;
    struct closed_inbox *closed = malloc(sizeof *closed);
    if (!closed)
        return onward_fail_errno("cannot replace this rank's inbox in shared memory");
    int status = onward_segment_create(endpoint->home.name.length, &segment);
    if (status != ONWARD_OK) {
        free(closed);
        return status;
    }
    atomic_store(&control_of(&segment)->counters.armed, 1);
    atomic_store(&control_of(&endpoint->home)->inbox_offset, segment.name.offset);
    atomic_store(&control_of(&endpoint->home)->inbox_serial, segment.name.serial);
    atomic_store(&inbox->counters->armed, ALWAYS_ARMED);
    /* Pairs with the loads in sm_follow(), and with the stores in sm_arm_for_room(). */
    uint32_t end = slots_of(atomic_fetch_or(&inbox->counters->head, CLOSED));
    sm_wake_senders(endpoint, INT_MAX);

    closed->inbox = *inbox;
    closed->left = 0;
    for (uint32_t slot = slots_of(endpoint->position); slot != end && closed->left < SLOTS_MAX;) {
        struct straggler *straggler = &closed->stragglers[closed->left++];
        *straggler = (struct straggler){.closed = closed, .slot = slot++};
        onward_list_append(&endpoint->stragglers, &straggler->node);
    }
    free_if_empty(closed);

    inbox->segment = segment;
    sm_lay_out(inbox, &segment);
    endpoint->position = endpoint->published = 0;
    memset(endpoint->last_labels, 0, sizeof endpoint->last_labels);
    endpoint->stall.suspected = false;
    endpoint->stall.since = onward_now();
    return ONWARD_OK;
}

int sm_follow(struct link *link)
{
    struct control *home = control_of(&link->home);
    struct onward_segment_name name = link->home.name;
    struct onward_segment segment;
    /* Pairs with the closing in sm_renew(), which comes after the name. */
    (void)atomic_load(&link->inbox.counters->head);
    name.offset = atomic_load(&home->inbox_offset);
    name.serial = atomic_load(&home->inbox_serial);
    int status = onward_segment_map(&name, &segment);
    if (status != ONWARD_OK) /* if it is not found, the peer is replacing that one too */
        return status == ONWARD_ERR_NOT_FOUND ? ONWARD_AGAIN : status;
    onward_segment_unmap(&link->inbox.segment);
    link->inbox.segment = segment;
    sm_lay_out(&link->inbox, &segment);
    link->tail = 0;
    return ONWARD_OK;
}

/* Stragglers */

static struct straggler *straggler_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct straggler, node);
}

static uint64_t straggler_label(const struct straggler *straggler)
{
    return label_at(&straggler->closed->inbox, straggler->slot);
}

/* A sender finishes its records in order. So once one is seen finished, those before it are looked
 * at again. Returns the list's head if none is finished. */
static struct onward_list *oldest_finished(struct onward_list *stragglers)
{
    struct onward_list *oldest = stragglers;
    for (struct onward_list *node = stragglers->next; node != oldest; node = node->next) {
        if (straggler_label(straggler_of(node))) {
            oldest = node;
            node = stragglers;
        }
    }
    return oldest;
}

int sm_poll_stragglers(struct endpoint *endpoint)
{
    int count = 0;
    for (struct onward_list *node;
         (node = oldest_finished(&endpoint->stragglers)) != &endpoint->stragglers; count++) {
        struct straggler *straggler = straggler_of(node);
        int status = sm_deliver(endpoint, &straggler->closed->inbox, straggler->slot,
                                straggler_label(straggler));
        if (status < 0)
            return status;
        onward_list_remove(node);
        straggler->closed->left--;
        free_if_empty(straggler->closed);
    }
    return count;
}

/* A straggler's sender rings, unless it looked at `armed` just as the inbox closed. For that case,
 * a sleep lasts no longer than the inbox has been closed. */
int sm_arm_stragglers(struct endpoint *endpoint)
{
    if (onward_list_empty(&endpoint->stragglers))
        return ONWARD_OK;
    if (oldest_finished(&endpoint->stragglers) != &endpoint->stragglers)
        return ONWARD_AGAIN;
    int64_t microseconds = (onward_now() - endpoint->stall.since) / ONWARD_MICROSECOND + 1000;
    return microseconds < INT32_MAX ? (int)microseconds : INT32_MAX;
}

void sm_free_stragglers(struct endpoint *endpoint)
{
    while (!onward_list_empty(&endpoint->stragglers)) {
        struct closed_inbox *closed = straggler_of(onward_list_pop(&endpoint->stragglers))->closed;
        closed->left--;
        free_if_empty(closed);
    }
}

/* Stalls. The gate stays shut on a claimed slot, so it takes sm_arm() to notice one, or a timer in
 * a program that only polls. The timer rests while the next claim would ring the doorbell. */

void sm_suspect_stall(struct endpoint *endpoint)
{
    if (endpoint->stall.suspected)
        return;
    endpoint->stall.suspected = true;
    endpoint->stall.slot = slots_of(endpoint->position);
    endpoint->stall.since = onward_now();
    sm_add_chore(endpoint);
}

void sm_poll_stall(struct endpoint *endpoint)
{
    uint32_t slot = slots_of(endpoint->position);
    if (slot != endpoint->stall.slot ||
        slot ==
            slots_of(atomic_load_explicit(&endpoint->inbox.counters->head, memory_order_relaxed)))
        endpoint->stall.suspected = false;
    else if (onward_now() - endpoint->stall.since >= sm_params.stall_timeout &&
             !label_at(&endpoint->inbox, slot) && sm_renew(endpoint) != ONWARD_OK)
        endpoint->stall.since = onward_now(); /* the sender may resume before the next attempt */
}

void sm_time_stalls(struct endpoint *endpoint, bool on)
{
    if (endpoint->stall.timer && on != endpoint->stall.timing)
        onward_timer_set(endpoint->stall.timer, on ? sm_params.stall_timeout : ONWARD_FOREVER);
    endpoint->stall.timing = on;
}

static int on_timer(onward_event *timer, unsigned ready, void *endpoint)
{
    (void)ready;
    sm_suspect_stall(endpoint);
    return onward_timer_set(timer, sm_params.stall_timeout);
}

static void on_ring(void *endpoint)
{
    sm_time_stalls(endpoint, true);
}

int sm_watch_for_stalls(struct endpoint *endpoint)
{
    if (endpoint->local_count < 3) /* a lone sender holds up nobody else */
        return ONWARD_OK;
    onward_doorbell_observe(endpoint->doorbell, on_ring, endpoint);
    return onward_timer_add(endpoint->setup->context, ONWARD_PASSIVE, on_timer, endpoint,
                            &endpoint->stall.timer);
}
