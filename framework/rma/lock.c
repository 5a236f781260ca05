/* A part's shared and exclusive lock. Each rank has a slot in the part's control, with a ticket
 * that gives the order. A rank that shares the control changes its slot itself, and the target does
 * that for the others. Whoever releases the lock grants it to the next in line, and wakes them. */
#include "rma/window.h"

static void recount(const onward_window *window, struct ow_control *control)
{
    control->lock.users = control->lock.writers = control->lock.waiters = 0;
    for (const struct ow_slot *slot = control->slots; slot < control->slots + window->size;
         slot++) {
        control->lock.users += slot->mode != 0;
        control->lock.writers += slot->mode == ONWARD_LOCK_EXCLUSIVE;
        control->lock.waiters += slot->mode != 0 && slot->state == OW_SLOT_WAITING;
    }
}

OW_INLINE void take_guard(const onward_window *window, struct ow_control *control)
{
    if (ow_guard_take(&control->lock.guard))
        recount(window, control);
}

/* Returns whether it is granted at once. */
OW_INLINE bool request(onward_window *window, struct ow_control *control, int rank, unsigned mode)
{
    struct ow_slot *slot = &control->slots[rank];
    take_guard(window, control);
    bool granted =
        (mode == ONWARD_LOCK_EXCLUSIVE ? control->lock.users : control->lock.writers) == 0;
    slot->ticket = control->lock.next_ticket++;
    atomic_store_explicit(&slot->state, granted ? OW_SLOT_TOLD : OW_SLOT_WAITING,
                          memory_order_relaxed);
    slot->mode = (uint8_t)mode;
    control->lock.users++;
    control->lock.writers += mode == ONWARD_LOCK_EXCLUSIVE;
    control->lock.waiters += !granted;
    ow_guard_drop(&control->lock.guard);
    return granted;
}

/* A writer goes when it is the oldest, and a reader when it is older than every writer. */
static void grant_next(onward_window *window, struct ow_member *target)
{
    struct ow_control *control = target->control;
    uint32_t oldest = 0, oldest_writer = 0;
    for (const struct ow_slot *slot = control->slots; slot < control->slots + window->size;
         slot++) {
        uint32_t age = slot->mode ? control->lock.next_ticket - slot->ticket : 0;
        oldest = OW_MAX(oldest, age);
        if (slot->mode == ONWARD_LOCK_EXCLUSIVE)
            oldest_writer = OW_MAX(oldest_writer, age);
    }
    for (int rank = 0; rank < window->size; rank++) {
        struct ow_slot *slot = &control->slots[rank];
        uint32_t age = control->lock.next_ticket - slot->ticket;
        if (!slot->mode || slot->state != OW_SLOT_WAITING ||
            (slot->mode == ONWARD_LOCK_EXCLUSIVE ? age < oldest : age < oldest_writer))
            continue;
        slot->state = OW_SLOT_GRANTED; /* pairs with the load in is_granted() */
        control->lock.waiters--;
        if (window->members[rank].control)
            ow_tell(window, &window->members[rank], OW_RING);
        else
            control->lock.untold = true;
    }
}

/* With the guard of this rank's own lock. */
static void tell_granted(onward_window *window)
{
    struct ow_control *control = window->self->control;
    for (int rank = 0; control->lock.untold && rank < window->size; rank++) {
        struct ow_slot *slot = &control->slots[rank];
        if (slot->mode && slot->state == OW_SLOT_GRANTED && !window->members[rank].control) {
            slot->state = OW_SLOT_TOLD;
            ow_tell(window, &window->members[rank], OW_GRANT);
        }
    }
    control->lock.untold = false;
}

void ow_tell_granted(onward_window *window)
{
    take_guard(window, window->self->control);
    tell_granted(window);
    ow_guard_drop(&window->self->control->lock.guard);
}

/* Clears a slot, whether it holds the lock, waits for it, or neither. */
OW_INLINE void release(onward_window *window, struct ow_member *target, int rank)
{
    struct ow_control *control = target->control;
    struct ow_slot *slot = &control->slots[rank];
    take_guard(window, control);
    if (slot->mode) {
        control->lock.users--;
        control->lock.writers -= slot->mode == ONWARD_LOCK_EXCLUSIVE;
        control->lock.waiters -= slot->state == OW_SLOT_WAITING;
        slot->mode = 0;
    }
    if (OW_UNLIKELY(control->lock.waiters > 0))
        grant_next(window, target);
    if (OW_UNLIKELY(control->lock.untold) && target == window->self)
        tell_granted(window);
    else if (OW_UNLIKELY(control->lock.untold))
        ow_tell(window, target, OW_RING);
    ow_guard_drop(&control->lock.guard);
}

void ow_release_locks_of(onward_window *window, struct ow_member *lost)
{
    for (struct ow_member *m = window->members; m < window->members + window->size; m++)
        if (m == window->self || (m->control && lost->control && m != lost))
            release(window, m, ow_rank_of(window, lost));
}

bool ow_serve_lock(onward_window *window, struct ow_member *origin, uint64_t mode)
{
    int rank = ow_rank_of(window, origin);
    if (origin->control || window->self->control->slots[rank].mode ||
        (mode != ONWARD_LOCK_SHARED && mode != ONWARD_LOCK_EXCLUSIVE))
        return false;
    if (request(window, window->self->control, rank, (unsigned)mode))
        ow_tell(window, origin, OW_GRANT);
    return true;
}

bool ow_serve_unlock(onward_window *window, struct ow_member *origin)
{
    int rank = ow_rank_of(window, origin);
    if (origin->control || !window->self->control->slots[rank].mode)
        return false;
    release(window, window->self, rank);
    return true;
}

/* The origin's calls */

struct waiter {
    const struct ow_member *target;
    const struct ow_slot *slot; /* NULL if the target keeps it */
    uint64_t transfer;          /* then, the one that asks */
};

static bool is_granted(void *argument)
{
    const struct waiter *waiter = argument;
    const struct ow_channel *channel = waiter->target->channel;
    return ow_is_lost(waiter->target) ||
           (waiter->slot ? waiter->slot->state != OW_SLOT_WAITING
                         : channel->sent >= waiter->transfer && !channel->awaits_grant);
}

static int lock(onward_window *window, struct ow_member *target, enum onward_lock_mode mode)
{
    struct waiter waiter = {target};
    if (ow_is_lost(target))
        return ow_member_lost(window, target);
    if (target->control) {
        target->hold = OW_LOCKED;
        if (request(window, target->control, window->rank, mode))
            return ONWARD_OK;
        waiter.slot = &target->control->slots[window->rank];
    } else {
        int status = ow_signal(window, target, OW_LOCK, mode);
        if (status != ONWARD_OK)
            return status;
        target->hold = OW_LOCKED;
        waiter.transfer = target->channel->started;
    }
    ow_window_wait(window, target, is_granted, &waiter);
    if (!ow_is_lost(target))
        return ONWARD_OK;
    target->hold = OW_UNLOCKED;
    return ow_member_lost(window, target);
}

/* The target may send a get's data late, so that must be here before it hears of the unlock. */
static int begin_unlock(onward_window *window, struct ow_member *target)
{
    int rank = ow_rank_of(window, target), status = ONWARD_OK;
    if (target->hold == OW_LOCKED && ow_takes_fragments(target))
        status = ow_flush(window, rank, target->control ? OW_FLUSH_REMOTE : OW_FLUSH_FETCHES);
    int released = ONWARD_OK;
    if (target->hold == OW_LOCKED && target->control)
        release(window, target, window->rank);
    else if (target->hold == OW_LOCKED)
        released = ow_signal(window, target, OW_UNLOCK, 0);
    target->hold = OW_UNLOCKED;
    return ow_first_error(status, released);
}

static int check(onward_window *window, int rank, bool held, int *first, int *end)
{
    if (rank != ONWARD_ALL_RANKS && !ow_is_member(window, rank))
        return ow_refuse_member(window, rank);
    if (ow_in_callback(window->context))
        return ow_refuse_wait();
    *first = rank == ONWARD_ALL_RANKS ? 0 : rank;
    *end = rank == ONWARD_ALL_RANKS ? window->size : rank + 1;
    for (int i = *first; i < *end; i++)
        if ((window->members[i].hold != OW_UNLOCKED) != held)
            return onward_fail(ONWARD_ERR_STATE, "this rank %s the lock of rank %d of the window",
                               held ? "does not hold" : "already holds", i);
    return ONWARD_OK;
}

/* In rank order, like any program that takes several and does not deadlock. A lost member holds up
 * no one, and an access to it says that it is lost. */
static void lock_all(onward_window *window)
{
    for (struct ow_member *m = window->members; m < window->members + window->size; m++)
        if (!m->control || lock(window, m, ONWARD_LOCK_SHARED) != ONWARD_OK)
            m->hold = OW_LOCK_DEFERRED;
}

int onward_window_lock(onward_window *window, int rank, enum onward_lock_mode mode)
{
    int first, end;
    if (mode != ONWARD_LOCK_SHARED && (mode != ONWARD_LOCK_EXCLUSIVE || rank == ONWARD_ALL_RANKS))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a lock is shared, or exclusive and of one rank");
    ow_enter(window->context);
    int status = check(window, rank, false, &first, &end);
    if (status == ONWARD_OK && rank == ONWARD_ALL_RANKS)
        lock_all(window);
    else if (status == ONWARD_OK)
        status = lock(window, &window->members[rank], mode);
    ow_leave(window->context);
    return status;
}

int onward_window_unlock(onward_window *window, int rank)
{
    int first = 0, end = 0;
    ow_enter(window->context);
    int status = check(window, rank, true, &first, &end);
    if (status == ONWARD_OK) {
        for (int i = first; i < end; i++)
            status = ow_first_error(status, begin_unlock(window, &window->members[i]));
        status = ow_first_error(status, ow_flush(window, rank, OW_FLUSH_REMOTE));
    }
    ow_leave(window->context);
    return status == ONWARD_OK ? ow_poll_now_and_then(window) : status;
}
