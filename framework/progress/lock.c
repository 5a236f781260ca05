#include "progress/lock.h"

#include <sched.h>
#include <time.h>

enum { SPINS = 200, YIELDS = 200 };

void ow_lock_contend(struct ow_lock *lock)
{
    uintptr_t self = ow_this_thread();
    atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
    for (int tries = 0;
         atomic_load_explicit(&lock->owner, memory_order_relaxed) || !ow_lock_take(lock, self);) {
        if (tries < SPINS + YIELDS) {
            if (tries++ >= SPINS)
                sched_yield();
        } else {
            /* Naps instead of a futex keep the release a plain store. */
            nanosleep(&(struct timespec){.tv_nsec = 100 * ONWARD_MICROSECOND}, NULL);
        }
    }
    atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
    lock->depth = 1;
}
