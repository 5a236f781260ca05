/* Waiting. One thread holds the polling role: it spins, yields, and then sleeps on the context's
 * descriptor. The others follow: each waits on a word of its own until its wait is over or the
 * role is free. test/components/progress_async/sleep.pml models the way into sleep. */
#include "progress/pass.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PASSES_PER_CLOCK = 64, YIELDS_PER_LOOP = 8, SHUN_FACTOR = 16 };
#define SLOW_YIELD (500 * ONWARD_MICROSECOND)
#define LOSS_TO_JUDGE (32 * ONWARD_MILLISECOND)
#define SLOW_PASS (50 * ONWARD_MICROSECOND)

struct ow_waiter {
    struct onward_list node;
    struct ow_waiter *next_to_wake;
    bool (*done)(void *argument);
    void *argument;
    bool takes_errors;
    int64_t deadline, report_at;
    atomic_uint state; /* of a follower */
};

enum { YIELDING, SLEEPING, RELEASED };

static bool finished(onward_context *context, struct ow_waiter *waiter)
{
    return waiter->done(waiter->argument) ||
           (OW_UNLIKELY(!onward_list_empty(&context->errors)) && waiter->takes_errors);
}

/* The wake-up itself comes after the unlock, or the thread would wake only to find it taken. */
static void release_follower(onward_context *context, struct ow_waiter *waiter)
{
    onward_list_remove(&waiter->node);
    waiter->next_to_wake = context->to_wake;
    context->to_wake = waiter;
}

static bool role_is_free(const onward_context *context)
{
    return !context->poller && !context->embedded && !context->helpers_only;
}

void ow_release_finished(onward_context *context)
{
    ONWARD_LIST_EACH (node, &context->followers) {
        struct ow_waiter *waiter = ONWARD_CONTAINER(node, struct ow_waiter, node);
        if (finished(context, waiter))
            release_follower(context, waiter);
    }
    /* A waiter that is awake will take a free role, or come through here as it leaves. */
    if (role_is_free(context) && !context->to_wake && !context->waking &&
        !onward_list_empty(&context->followers))
        release_follower(context,
                         ONWARD_CONTAINER(context->followers.next, struct ow_waiter, node));
}

void ow_release_lock(onward_context *context)
{
    if (OW_UNLIKELY(!onward_list_empty(&context->followers)))
        ow_release_finished(context);
    struct ow_waiter *waiter = context->to_wake;
    context->to_wake = NULL;
    for (struct ow_waiter *counted = waiter; counted; counted = counted->next_to_wake)
        context->waking++;
    if (context->lock->depth > 1)
        context->lock->depth--; /* a global lock, held for another context too */
    else
        ow_lock_drop(context->lock);
    while (waiter) {
        atomic_uint *state = &waiter->state;
        waiter = waiter->next_to_wake;
        /* Pairs with the load in is_released(), after which the waiter may be gone. */
        if (atomic_exchange(state, RELEASED) == SLEEPING)
            syscall(SYS_futex, state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

/* The sleeper armed its sources before this call changed things, so it must look again. */
static void kick(onward_context *context)
{
    if (context->asleep && !context->kicked) {
        context->kicked = true;
        ow_loop_wake(&context->loop);
    }
}

void ow_unlock_attended(onward_context *context)
{
    if (!context->locking) {
        kick(context);
    } else if (context->lock->depth > 1 && context->plan.locking != ONWARD_LOCK_GLOBAL) {
        context->lock->depth--;
    } else {
        kick(context);
        ow_summon_if_needed(context);
        ow_release_lock(context);
    }
}

/* Lets go of the lock in the middle of a wait. Give the result to resume(). */
static unsigned suspend(onward_context *context)
{
    if (!context->locking)
        return 0;
    unsigned depth = context->lock->depth;
    context->lock->depth = 1;
    ow_summon_if_needed(context);
    ow_release_lock(context);
    return depth;
}

static void resume(onward_context *context, unsigned depth)
{
    if (depth) {
        ow_lock_acquire(context->lock);
        context->lock->depth = depth;
    }
}

/* Beside a busy process, each yield gives a whole time slice away, whereas a thread that sleeps
 * gets the CPU back when it wakes. So when slow yields starve a thread, sleeps stand in for a
 * while. Ranks that compute in turns are not starved, and waking would move them from their caches.
 */
static void judge_yield(onward_context *context, int64_t start, int64_t end, uint64_t passes_before)
{
    static _Thread_local int64_t lost, cpu_before;
    int64_t took = end - start;
    if (took <= SLOW_YIELD || context->passes - passes_before >= (uint64_t)took / SLOW_PASS)
        return; /* if it was slow, the time went to this context's other threads */
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    int64_t cpu = used.tv_sec * ONWARD_SECOND + used.tv_nsec;
    cpu_before = lost ? cpu_before : cpu;
    if ((lost += took) < LOSS_TO_JUDGE)
        return;
    if (cpu - cpu_before < lost / SHUN_FACTOR)
        context->shun_yields_until =
            OW_MAX(context->shun_yields_until, end + SHUN_FACTOR * LOSS_TO_JUDGE);
    lost = 0;
}

static void give_way(onward_context *context, int64_t now, bool keep_lock)
{
    bool shunning = now < context->shun_yields_until;
    uint64_t passes = context->passes;
    if (!keep_lock)
        kick(context);
    unsigned depth = keep_lock ? 0 : suspend(context);
    if (shunning)
        nanosleep(&(struct timespec){.tv_nsec = ONWARD_MICROSECOND}, NULL);
    else
        sched_yield();
    resume(context, depth);
    if (!shunning)
        judge_yield(context, now, onward_now(), passes);
}

/* A pass is no wait, so a lock that the program holds stays held, unless helpers need it to run. */
void ow_yield_after_pass(onward_context *context)
{
    give_way(context, onward_now(), context->lock->depth > 1 && !context->helpers_only);
}

int ow_arm(onward_context *context, int64_t deadline)
{
    eventfd_t kicks;
    eventfd_read(context->loop.wake_fd, &kicks);
    context->kicked = false;
    context->countdown = 1;
    context->loop_due = true;
    bool nested = ow_dispatch_begin(context);
    int status = ow_callbacks_arm(context, &deadline);
    ow_dispatch_end(context, nested);
    /* A post that this load misses writes to wake_fd after the read above. */
    if (status != ONWARD_OK || context->posted || !onward_list_empty(&context->tasks))
        return ONWARD_AGAIN;
    ow_loop_set_alarm(&context->loop, deadline);
    return ONWARD_OK;
}

/* Returns whether another thread ended the sleep. */
static bool sleep_until(onward_context *context, struct ow_waiter *waiter, int64_t deadline)
{
    if (ow_arm(context, deadline) != ONWARD_OK) {
        give_way(context, onward_now(), false); /* what is on its way may need this CPU */
        return false;
    }
    if (finished(context, waiter))
        return false;
    context->asleep = true;
    unsigned depth = suspend(context);
    ow_loop_sleep(&context->loop);
    resume(context, depth);
    context->asleep = false;
    return context->kicked;
}

static int64_t idle_policy(onward_context *context, int64_t now, int64_t idle)
{
    if (context->strategy.idle)
        return context->strategy.idle(context->plan.state, idle);
    if (idle >= context->sleep_after)
        return ONWARD_FOREVER;
    bool yield = context->yield_when_idle || idle >= ow_progress_params.spin ||
                 context->waking > 0 || !onward_list_empty(&context->followers);
    if (!yield)
        return ONWARD_IDLE_SPIN;
    return now < context->shun_yields_until ? ONWARD_FOREVER : ONWARD_IDLE_YIELD;
}

static bool others_need_lock(onward_context *context)
{
    if (!onward_list_empty(&context->followers))
        ow_release_finished(context);
    return context->to_wake || ow_lock_wanted(context->lock);
}

/* Polls until the wait is over, the role is lost, or `until`. */
static void poll_until(onward_context *context, struct ow_waiter *waiter, int64_t until)
{
    int64_t idle_since = 0;
    unsigned spins = context->yield_when_idle || context->strategy.idle ? 0 : PASSES_PER_CLOCK;
    for (unsigned yields = 0; context->poller == waiter && !context->helpers_only;) {
        if (ow_pass(context)) {
            context->stirred = true;
            idle_since = 0;
        }
        if (finished(context, waiter))
            return;
        if (context->locking && others_need_lock(context)) {
            give_way(context, onward_now(), false);
            spins = 0;
        }
        if (spins > 0) {
            spins--;
            continue;
        }
        int64_t now = onward_now();
        if (now >= until || finished(context, waiter) || context->poller != waiter)
            return;
        bool busy = idle_since == 0;
        idle_since = busy ? now : idle_since;
        int64_t action = idle_policy(context, now, now - idle_since);
        if (action == ONWARD_IDLE_SPIN) {
            spins = PASSES_PER_CLOCK;
        } else if (action == ONWARD_IDLE_YIELD) {
            context->loop_due |= ++yields % YIELDS_PER_LOOP == 0;
            give_way(context, now, false);
            int64_t took = onward_now() - now;
            idle_since += took > SLOW_YIELD ? took : 0; /* others had the CPU, so none was wasted */
        } else if (sleep_until(context, waiter, action > until - now ? until : now + action)) {
            idle_since = 0;
        }
    }
}

static bool is_released(struct ow_waiter *waiter)
{
    return atomic_load_explicit(&waiter->state, memory_order_acquire) == RELEASED;
}

static void sleep_until_released(struct ow_waiter *waiter, int64_t until)
{
    struct timespec end = {until / ONWARD_SECOND, until % ONWARD_SECOND};
    atomic_compare_exchange_strong(&waiter->state, &(unsigned){YIELDING}, SLEEPING);
    while (!is_released(waiter) && onward_now() < until)
        syscall(SYS_futex, &waiter->state, FUTEX_WAIT_BITSET_PRIVATE, SLEEPING,
                until == ONWARD_FOREVER ? NULL : &end, NULL, FUTEX_BITSET_MATCH_ANY);
}

/* A follower yields before it sleeps. Releasing it then needs no system call, and does not take the
 * CPU from a thread that is getting on well. */
static void follow(onward_context *context, struct ow_waiter *waiter, int64_t until)
{
    int64_t now = onward_now(), last_yield = now;
    int64_t patience =
        now < context->shun_yields_until ? 0 : OW_MIN(context->sleep_after, until - now);
    uint64_t passes = context->passes;
    atomic_store_explicit(&waiter->state, YIELDING, memory_order_relaxed);
    onward_list_append(&context->followers, &waiter->node);
    kick(context);
    unsigned depth = suspend(context);
    for (int64_t start = now; !is_released(waiter) && now - start < patience; now = onward_now()) {
        last_yield = now;
        sched_yield();
    }
    sleep_until_released(waiter, until);
    resume(context, depth);
    judge_yield(context, last_yield, now, passes);
    if (!onward_list_empty(&waiter->node)) {
        onward_list_remove(&waiter->node);
        return;
    }
    /* Released just as the time ran out: the waker is about to touch this stack. */
    while (!is_released(waiter))
        sched_yield();
    context->waking--;
}

static int wait_for(onward_context *context, struct ow_waiter *waiter)
{
    if (OW_UNLIKELY(context->embedded))
        ow_end_embedding(context);
    int status = ONWARD_OK;
    context->waiting++;
    while (!finished(context, waiter)) {
        int64_t until = OW_MIN(waiter->deadline, waiter->report_at);
        if (role_is_free(context)) {
            context->poller = waiter;
            poll_until(context, waiter, until);
            if (context->poller == waiter)
                context->poller = NULL;
        } else {
            follow(context, waiter, until);
        }
        if (finished(context, waiter))
            break;
        int64_t now = onward_now();
        if (now >= waiter->deadline) {
            status = ONWARD_ERR_TIMEOUT;
            break;
        }
        if (now >= waiter->report_at) {
            onward_log("a wait has lasted longer than progress_base_stall");
            onward_context_report(context);
            waiter->report_at = ONWARD_FOREVER;
        }
    }
    context->waiting--;
    if (OW_UNLIKELY(!onward_list_empty(&context->errors)) && waiter->takes_errors)
        return ow_take_error(context);
    return status;
}

int ow_refuse_wait(void)
{
    return onward_fail(ONWARD_ERR_IN_CALLBACK,
                       "a callback may not wait: start the operation without blocking, and give "
                       "its request a continuation");
}

static struct ow_waiter new_waiter(bool (*done)(void *), void *argument, int64_t timeout)
{
    int64_t stall = ow_progress_params.stall;
    return (struct ow_waiter){
        .done = done,
        .argument = argument,
        .deadline = timeout == ONWARD_FOREVER ? ONWARD_FOREVER : ow_deadline(timeout),
        .report_at = stall ? ow_deadline(stall) : ONWARD_FOREVER,
    };
}

int ow_wait_at_length(onward_context *context, bool (*done)(void *), void *argument,
                      int64_t timeout)
{
    struct ow_waiter waiter = new_waiter(done, argument, timeout);
    waiter.takes_errors = true;
    return wait_for(context, &waiter);
}

int ow_wait(onward_context *context, bool (*done)(void *), void *argument, int64_t timeout)
{
    if (timeout <= 0) {
        int events = done(argument) ? 0 : ow_poll(context);
        return events < 0 ? events : done(argument) ? ONWARD_OK : ONWARD_ERR_TIMEOUT;
    }
    if (OW_UNLIKELY(ow_in_callback(context)))
        return ow_refuse_wait();
    if (timeout == ONWARD_FOREVER && onward_list_empty(&context->errors) &&
        (done(argument) || ow_wait_briefly(context, done, argument)))
        return ONWARD_OK;
    return ow_wait_at_length(context, done, argument, timeout);
}

void ow_wait_regardless(onward_context *context, bool (*done)(void *), void *argument)
{
    if (done(argument) || ow_wait_briefly(context, done, argument))
        return;
    struct ow_waiter waiter = new_waiter(done, argument, ONWARD_FOREVER);
    wait_for(context, &waiter);
}

int onward_wait_until(onward_context *context, bool (*done)(void *argument), void *argument,
                      int64_t timeout)
{
    ow_enter(context);
    int status = ow_wait(context, done, argument, timeout);
    ow_leave(context);
    return status == ONWARD_ERR_TIMEOUT ? ow_timed_out() : status;
}

int ow_timed_out(void)
{
    return ow_fail_plainly(ONWARD_ERR_TIMEOUT, "the wait timed out");
}

void ow_end_embedding(onward_context *context)
{
    if (pthread_equal(context->embedder, pthread_self()))
        context->embedded = context->asleep = false;
}

int onward_context_arm(onward_context *context)
{
    ow_enter(context);
    if (ow_in_callback(context)) {
        ow_unlock(context);
        return ow_refuse_wait();
    }
    if (context->embedded)
        context->embedded = context->asleep = false;
    /* Another thread may have finished something since the program last looked; and a waiter that
     * sleeps on the descriptor must wake, which the unlock sees to, before it gives up the role. */
    bool look_again = (context->locking && context->stirred) || context->asleep;
    context->stirred = false;
    if (look_again || !onward_list_empty(&context->errors) ||
        ow_arm(context, ONWARD_FOREVER) != ONWARD_OK) {
        ow_unlock(context);
        return ONWARD_AGAIN;
    }
    context->poller = NULL;
    context->embedder = pthread_self();
    context->embedded = context->asleep = true;
    if (context->locking)
        ow_release_lock(context);
    return ONWARD_OK;
}
