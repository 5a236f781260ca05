/* A recursive lock that costs one atomic operation when free, and tells its holder that others
 * want it, so that a polling thread can keep it between passes. */
#ifndef OW_LOCK_H
#define OW_LOCK_H

#include "util/util.h"

#include <pthread.h>
#include <stdatomic.h>

struct ow_lock {
    _Atomic uintptr_t owner;
    atomic_int contenders;
    unsigned depth;
    _Atomic uintptr_t dispatcher; /* the holder, while it is inside a callback; else 0 */
};

void ow_lock_contend(struct ow_lock *lock);

/* Tells threads apart, as pthread_self() does with a call. */
static inline uintptr_t ow_this_thread(void)
{
#ifdef HAVE_THREAD_POINTER
    return (uintptr_t)__builtin_thread_pointer();
#else
    return (uintptr_t)pthread_self();
#endif
}

static inline bool ow_lock_take(struct ow_lock *lock, uintptr_t self)
{
    uintptr_t nobody = 0;
    /* Acquire pairs with the release in ow_lock_drop(). */
    return atomic_compare_exchange_strong_explicit(&lock->owner, &nobody, self,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline bool ow_lock_try(struct ow_lock *lock)
{
    uintptr_t self = ow_this_thread();
    if (atomic_load_explicit(&lock->owner, memory_order_relaxed) != self &&
        !ow_lock_take(lock, self))
        return false;
    lock->depth++;
    return true;
}

static inline void ow_lock_acquire(struct ow_lock *lock)
{
    if (OW_UNLIKELY(!ow_lock_try(lock)))
        ow_lock_contend(lock);
}

/* Lets go, however deeply it is held. */
static inline void ow_lock_drop(struct ow_lock *lock)
{
    lock->depth = 0;
    atomic_store_explicit(&lock->owner, 0, memory_order_release);
}

static inline void ow_lock_release(struct ow_lock *lock)
{
    if (lock->depth > 1)
        lock->depth--;
    else
        ow_lock_drop(lock);
}

/* Unlocked: a thread sees its own stores, and no other thread stores its name. */
static inline bool ow_lock_dispatches_here(const struct ow_lock *lock)
{
    return atomic_load_explicit(&lock->dispatcher, memory_order_relaxed) == ow_this_thread();
}

static inline bool ow_lock_wanted(struct ow_lock *lock)
{
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed) > 0;
}

#endif
