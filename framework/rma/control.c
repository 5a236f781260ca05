#include "rma/control.h"

#include <errno.h>
#include <string.h>

/* Most holders are done within this time. Sleeping at once would cost both sides a system call. */
#define GUARD_SPIN (5 * ONWARD_MICROSECOND)

static void init_guard(ow_guard *guard)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    if (pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST) != 0 ||
        pthread_mutex_init(guard, &kind) != 0) { /* emulators have no robust futexes */
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_STALLED);
        pthread_mutex_init(guard, &kind);
    }
    pthread_mutexattr_destroy(&kind);
}

void ow_control_init(struct ow_control *control, int ranks)
{
    memset(control, 0, offsetof(struct ow_control, answer.data));
    memset(control->slots, 0, (size_t)ranks * sizeof *control->slots);
    for (int i = 0; i < OW_STRIPES; i++)
        init_guard(&control->stripes[i].guard);
    init_guard(&control->regions.guard);
    init_guard(&control->lock.guard);
}

bool ow_guard_contend(ow_guard *guard, int error)
{
    for (int64_t end = onward_now() + GUARD_SPIN; error == EBUSY;)
        error = onward_now() < end ? pthread_mutex_trylock(guard) : pthread_mutex_lock(guard);
    if (error == EOWNERDEAD)
        pthread_mutex_consistent(guard);
    return error == EOWNERDEAD;
}
