/* A wait at length. One waiter holds the polling role: it runs passes, and in between does what the
 * strategy's idle() says. The others follow, until they are due or the role is vacant. Each yields
 * and blocks through the strategy, with the lock released. */
#include "progress/wait.h"

#include "trace/trace.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { PASSES_PER_CLOCK = 64, YIELDS_PER_LOOP = 8 };

static void trace(const onward_context *context, enum onward_trace_kind kind)
{
    if (ow_is_traced(context))
        ow_trace_span(kind);
}

/* Returns the time after it. */
static int64_t yield(onward_context *context, int64_t now)
{
    void (*own)(void *) = context->strategy.yield;
    context->yields++;
    unsigned depth = ow_suspend(context);
    if (own)
        own(context->plan.state);
    else
        now = ow_thread_yield(context, now);
    ow_resume(context, depth);
    return own ? onward_now() : now;
}

/* A pass is no wait, so a lock that the program holds stays held, unless helpers need it to run. */
void ow_yield_after_pass(onward_context *context)
{
    context->polled_idly = true;
    if (context->lock->depth > 1 && !context->helpers_only)
        onward_thread_yield(context);
    else
        yield(context, onward_now());
}

/* Unlike ow_suspend(), it leaves a sleeper alone, since that may be the caller. */
static bool block(onward_context *context, struct ow_waiter *waiter)
{
    bool (*own)(void *, struct onward_waiter *) = context->strategy.block;
    unsigned depth = context->locking ? context->lock->depth : 0;
    if (depth) {
        context->lock->depth = 1;
        ow_summon_if_needed(context);
        ow_release_lock(context);
    }
    trace(context, ONWARD_TRACE_SLEEP_BEGIN);
    bool unblocked =
        own ? own(context->plan.state, &waiter->blocked) : onward_thread_block(&waiter->blocked);
    trace(context, ONWARD_TRACE_SLEEP_END);
    ow_resume(context, depth);
    return unblocked;
}

/* Returns whether another call ended the sleep. */
static bool sleep_until(onward_context *context, struct ow_waiter *waiter, int64_t deadline)
{
    if (ow_arm(context, deadline) != ONWARD_OK) {
        yield(context, onward_now()); /* what is on its way may need this CPU */
        return false;
    }
    if (ow_waiter_is_due(context, waiter))
        return false;
    context->role = OW_ASLEEP;
    waiter->blocked = (struct onward_waiter){
        .context = context, .fd = onward_context_fd(context), .deadline = ONWARD_FOREVER};
    int64_t began = onward_now();
    context->sleeps++;
    block(context, waiter);
    context->slept += (uint64_t)(onward_now() - began);
    bool woken = context->role == OW_WOKEN;
    context->role = OW_POLLING;
    return woken;
}

/* For a strategy without idle(): spin, then yield, then sleep. */
static int64_t usual_idle(const onward_context *context, int64_t now, int64_t idle)
{
    if (idle >= context->sleep_after)
        return ONWARD_FOREVER;
    bool others = context->waking > 0 || !onward_list_empty(&context->followers);
    if (!context->yield_when_idle && idle < ow_progress_params.spin && !others)
        return ONWARD_IDLE_SPIN;
    return now < context->shun_yields_until ? ONWARD_FOREVER : ONWARD_IDLE_YIELD;
}

static int64_t ask_idle(onward_context *context, int64_t now, int64_t idle)
{
    if (!context->strategy.idle)
        return usual_idle(context, now, idle);
    context->idling = true;
    int64_t action = context->strategy.idle(context->plan.state, idle);
    context->idling = false;
    return action;
}

static bool others_need_lock(onward_context *context)
{
    if (!onward_list_empty(&context->followers))
        ow_release_followers(context);
    return context->to_wake || ow_lock_wanted(context->lock);
}

static bool may_poll(const onward_context *context, const struct ow_waiter *waiter)
{
    return context->poller == waiter && !context->helpers_only;
}

/* Polls until the waiter is due, the role is lost, or `until`. */
static void poll_until(onward_context *context, struct ow_waiter *waiter, int64_t until)
{
    int64_t idle_since = 0;
    unsigned spins = context->yield_when_idle || context->strategy.idle ? 0 : PASSES_PER_CLOCK;
    for (unsigned yields = 0; may_poll(context, waiter);) {
        if (ow_pass(context, waiter->goal.sending && *waiter->goal.sending))
            idle_since = 0;
        if (ow_waiter_is_due(context, waiter))
            return;
        if (context->locking && others_need_lock(context)) {
            yield(context, onward_now());
            spins = 0;
        }
        if (spins > 0) {
            spins--;
            continue;
        }
        int64_t now = onward_now();
        if (now >= until || ow_waiter_is_due(context, waiter) || !may_poll(context, waiter))
            return;
        idle_since = idle_since ? idle_since : now;
        int64_t action = ask_idle(context, now, now - idle_since);
        if (action == ONWARD_IDLE_SPIN) {
            spins = PASSES_PER_CLOCK;
        } else if (action == ONWARD_IDLE_YIELD) {
            context->loop_due |= ++yields % YIELDS_PER_LOOP == 0;
            int64_t took = yield(context, now) - now;
            idle_since += took > OW_SLOW_YIELD ? took : 0; /* others had the CPU: none was wasted */
        } else if (sleep_until(context, waiter, action > until - now ? until : now + action)) {
            idle_since = 0;
        }
    }
}

static void hold_role(onward_context *context, struct ow_waiter *waiter, int64_t until)
{
    context->role = OW_POLLING;
    context->poller = waiter;
    poll_until(context, waiter, until);
    if (context->poller == waiter) {
        context->role = OW_VACANT;
        context->poller = NULL;
    }
}

static void follow(onward_context *context, struct ow_waiter *waiter, int64_t until)
{
    waiter->blocked = (struct onward_waiter){.context = context, .fd = -1, .deadline = until};
    onward_list_append(&context->followers, &waiter->node);
    ow_wake_sleeper(context);
    bool unblocked = block(context, waiter);
    if (!onward_list_empty(&waiter->node)) {
        onward_list_remove(&waiter->node);
        return;
    }
    /* If it was released just as the time ran out, the waker is about to touch this stack. */
    waiter->blocked.deadline = ONWARD_FOREVER;
    while (!unblocked)
        unblocked = block(context, waiter);
    context->waking--;
}

/* A caller must be able to tell its own timeout from a callback's. */
static int as_callbacks_error(int status)
{
    return status == ONWARD_ERR_TIMEOUT
               ? onward_fail(ONWARD_ERR_STATE, "a callback failed: %s", onward_last_error())
               : status;
}

static void enlist(onward_context *context, struct ow_waiter *waiter)
{
    static _Thread_local pid_t this_thread;
    if (OW_UNLIKELY(!this_thread))
        this_thread = (pid_t)syscall(SYS_gettid);
    waiter->thread = this_thread;
    onward_list_append(&context->waiters, &waiter->among_all);
    context->wait_changes++;
    if (OW_UNLIKELY(context->wait_timer))
        onward_timer_set(context->wait_timer, context->wait_timer_delay);
    context->wait_timer = NULL;
}

static void find_site(onward_context *context, struct ow_waiter *waiter, struct ow_call_site *site)
{
    unsigned depth = ow_suspend(context);
    ow_find_call_site(site);
    ow_resume(context, depth);
    waiter->site = site;
    waiter->site_wanted = false;
}

int ow_wait_at_length(onward_context *context, struct ow_goal goal, int64_t timeout)
{
    struct ow_waiter waiter = {.goal = goal, .timed = timeout != ONWARD_FOREVER};
    struct ow_call_site site;
    int64_t stall = ow_progress_params.stall, deadline = ow_deadline(timeout);
    int64_t report_at = stall ? ow_deadline(stall) : ONWARD_FOREVER;
    if (OW_UNLIKELY(context->idling))
        ow_raise(context, onward_fail(ONWARD_ERR_STATE,
                                      "a wait began inside the strategy's idle(), which holds the "
                                      "context: switch tasks in yield() and block() instead"));
    ow_end_loop_sleep(context);
    int status = ONWARD_OK;
    enlist(context, &waiter);
    trace(context, ONWARD_TRACE_WAIT_BEGIN);
    for (bool waited = false;; waited = true) {
        if (OW_UNLIKELY(context->for_program))
            ow_run_program_tasks(context, false);
        if (OW_UNLIKELY(waiter.site_wanted))
            find_site(context, &waiter, &site);
        if (ow_waiter_is_due(context, &waiter))
            break;
        int64_t now = waited ? onward_now() : 0;
        if (now >= deadline) {
            status = ONWARD_ERR_TIMEOUT;
            break;
        }
        if (now >= report_at) {
            onward_log("a wait has lasted longer than progress_base_stall");
            onward_context_report(context);
            report_at = ONWARD_FOREVER;
        }
        if (ow_role_is_free(context))
            hold_role(context, &waiter, OW_MIN(deadline, report_at));
        else
            follow(context, &waiter, OW_MIN(deadline, report_at));
    }
    trace(context, ONWARD_TRACE_WAIT_END);
    onward_list_remove(&waiter.among_all);
    context->wait_changes++;
    if (ow_error_is_pending(context) && !goal.regardless)
        return as_callbacks_error(ow_take_error(context));
    return status;
}

int ow_wait_or_test(onward_context *context, struct ow_goal goal, int64_t timeout)
{
    if (timeout > 0)
        return ow_wait_for(context, goal, timeout);
    if (goal.done(goal.argument))
        return ONWARD_OK;
    int events = ow_poll(context, goal.sending && *goal.sending);
    if (events < 0)
        return as_callbacks_error(events);
    return goal.done(goal.argument) ? ONWARD_OK : ONWARD_ERR_TIMEOUT;
}

int ow_wait(onward_context *context, bool (*done)(void *), void *argument, int64_t timeout)
{
    return ow_wait_or_test(context, (struct ow_goal){done, argument}, timeout);
}

void ow_wait_regardless(onward_context *context, bool (*done)(void *), void *argument)
{
    ow_wait_or_test(context, (struct ow_goal){done, argument, .regardless = true}, ONWARD_FOREVER);
}

int onward_wait_until(onward_context *context, bool (*done)(void *argument), void *argument,
                      int64_t timeout)
{
    int status;
    ow_enter(context);
    OW_CALL_OUT(status = ow_wait(context, done, argument, timeout));
    ow_leave(context);
    return status == ONWARD_ERR_TIMEOUT ? ow_timed_out() : status;
}

int ow_timed_out(void)
{
    return ow_fail_plainly(ONWARD_ERR_TIMEOUT, "the wait timed out");
}

int ow_refuse_wait(void)
{
    return onward_fail(ONWARD_ERR_IN_CALLBACK,
                       "a callback may not wait: start the operation without blocking, and give "
                       "its request a continuation");
}
