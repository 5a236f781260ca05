/* How a thread yields, blocks and is unblocked. A strategy gets these for the operations that it
 * leaves out. All of it runs unlocked. */
#include "progress/wait.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHUN_FACTOR = 16 };
#define LOSS_TO_JUDGE (32 * ONWARD_MILLISECOND)
#define SLOW_PASS (50 * ONWARD_MICROSECOND)

/* A follower's word. */
enum { YIELDING, SLEEPING, UNBLOCKED };

/* Beside a busy process, each yield gives a whole time slice away, whereas a thread that sleeps
 * gets the CPU back when it wakes. So when slow yields starve a thread, sleeps stand in for a
 * while. Ranks that compute in turns are not starved, and waking would move them from their caches.
 * Returns the time after the yield. */
static int64_t yield_and_judge(onward_context *context, int64_t start)
{
    static _Thread_local int64_t lost, cpu_before;
    uint64_t passes = ow_passes(context);
    sched_yield();
    int64_t end = onward_now(), took = end - start;
    if (took <= OW_SLOW_YIELD || ow_passes(context) - passes >= (uint64_t)took / SLOW_PASS)
        return end; /* if it was slow, the time went to this context's other threads */
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    int64_t cpu = used.tv_sec * ONWARD_SECOND + used.tv_nsec;
    if (!lost) { /* what the thread ran is known only from here on, so this yield counts little */
        cpu_before = cpu;
        took = OW_MIN(took, LOSS_TO_JUDGE / SHUN_FACTOR);
    }
    if ((lost += took) < LOSS_TO_JUDGE)
        return end;
    if (cpu - cpu_before < lost / SHUN_FACTOR)
        context->shun_yields_until = end + SHUN_FACTOR * LOSS_TO_JUDGE;
    lost = 0;
    return end;
}

int64_t ow_thread_yield(onward_context *context, int64_t now)
{
    if (now >= context->shun_yields_until)
        return yield_and_judge(context, now);
    nanosleep(&(struct timespec){.tv_nsec = ONWARD_MICROSECOND}, NULL);
    return onward_now();
}

void onward_thread_yield(onward_context *context)
{
    ow_thread_yield(context, onward_now());
}

static bool is_unblocked(struct onward_waiter *waiter)
{
    /* Acquire pairs with the exchange in onward_thread_unblock(). */
    return __atomic_load_n(&waiter->word, __ATOMIC_ACQUIRE) == UNBLOCKED;
}

bool onward_thread_block(struct onward_waiter *waiter)
{
    if (waiter->fd >= 0) {
        epoll_wait(waiter->fd, &(struct epoll_event){0}, 1, -1);
        return false;
    }
    /* A follower yields before it sleeps. Unblocking it then needs no system call, and does not
     * take the CPU from a thread that is getting on well. */
    onward_context *context = waiter->context;
    int64_t now = onward_now(), until = waiter->deadline;
    int64_t sleep_at = now + OW_MIN(context->sleep_after, until - now);
    while (!is_unblocked(waiter) && now < sleep_at && now >= context->shun_yields_until)
        now = yield_and_judge(context, now);

    struct timespec end = {until / ONWARD_SECOND, until % ONWARD_SECOND};
    __atomic_compare_exchange_n(&waiter->word, &(uint32_t){YIELDING}, SLEEPING, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    while (!is_unblocked(waiter)) {
        if (onward_now() >= until)
            return false;
        syscall(SYS_futex, &waiter->word, FUTEX_WAIT_BITSET_PRIVATE, SLEEPING,
                until == ONWARD_FOREVER ? NULL : &end, NULL, FUTEX_BITSET_MATCH_ANY);
    }
    return true;
}

void onward_thread_unblock(struct onward_waiter *waiter)
{
    /* The waiter may be gone after the exchange, but a futex call only names its word. */
    uint32_t *word = &waiter->word;
    if (__atomic_exchange_n(word, UNBLOCKED, __ATOMIC_RELEASE) == SLEEPING)
        syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
