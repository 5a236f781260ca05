/* A helper for each context, with one fault, chosen by progress_broken_fault. */
#include <onward/component.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FAULTS "none,lockless,babble,absent,deaf,timid,busy,leak,exposed,forgetful,nested"
enum { NONE, LOCKLESS, BABBLE, ABSENT, DEAF, TIMID, BUSY, LEAK, EXPOSED, FORGETFUL, NESTED };

static int fault;

/* Those that spawn() has queued. */
static struct task {
    void (*function)(void *argument);
    void *argument;
} tasks[1000];
static size_t task_count;

struct helper {
    onward_context *context;
    pthread_t thread;
    int bell;
    atomic_bool stop;
};

static void *help(void *argument)
{
    struct helper *helper = argument;
    for (enum onward_help next = ONWARD_HELP_PARKED;;) {
        struct pollfd fds[] = {{helper->bell, POLLIN},
                               {onward_context_fd(helper->context), POLLIN}};
        int timeout = next == ONWARD_HELP_LATER && fault != TIMID ? 1 : -1;
        if (next == ONWARD_HELP_AGAIN || (next == ONWARD_HELP_PARKED && fault == BUSY))
            timeout = 0;
        bool woken = poll(fds, next == ONWARD_HELP_ARMED && fault != DEAF ? 2 : 1, timeout) > 0;
        eventfd_t rings;
        if (fds[0].revents)
            eventfd_read(helper->bell, &rings);
        if (helper->stop)
            return NULL;
        if (woken || next != ONWARD_HELP_PARKED)
            next = onward_context_help(helper->context, 10, true);
    }
}

static int attach(onward_context *context, enum onward_threads threads,
                  const struct onward_placement *placement, struct onward_plan *plan)
{
    (void)threads, (void)placement;
    struct helper *helper = malloc(sizeof *helper);
    if (!helper)
        return onward_fail_errno("cannot attach");
    *helper = (struct helper){.context = context, .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(fault == EXPOSED ? SIG_UNBLOCK : SIG_BLOCK, &all, &before);
    pthread_create(&helper->thread, NULL, help, helper);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *plan = (struct onward_plan){fault == LOCKLESS ? ONWARD_LOCK_NONE : ONWARD_LOCK_CONTEXT,
                                 ONWARD_DRIVER_BOTH, helper};
    return ONWARD_OK;
}

static void summon(void *state)
{
    struct helper *helper = state;
    if (fault != ABSENT)
        eventfd_write(helper->bell, 1);
}

static void detach(void *state)
{
    struct helper *helper = state;
    helper->stop = true;
    eventfd_write(helper->bell, 1);
    pthread_join(helper->thread, NULL);
    if (fault != LEAK)
        close(helper->bell);
    free(helper);
}

static int64_t idle(void *state, int64_t time)
{
    (void)state;
    if (task_count) { /* as a strategy for fibers would, that knew of nothing but idle() */
        struct task task = tasks[--task_count];
        task.function(task.argument);
    }
    return fault == BABBLE && time > ONWARD_SECOND ? -time : ONWARD_FOREVER;
}

static bool block(void *state, struct onward_waiter *waiter)
{
    (void)state;
    if (fault == FORGETFUL)
        waiter->word = 0;
    return onward_thread_block(waiter);
}

static void unblock(void *state, struct onward_waiter *waiter)
{
    (void)state;
    onward_thread_unblock(waiter);
}

static int spawn(void *state, void (*function)(void *argument), void *argument)
{
    (void)state;
    tasks[task_count++] = (struct task){function, argument};
    return ONWARD_OK;
}

static struct onward_strategy operations = {
    sizeof operations, attach, detach, summon, idle, .block = block, .unblock = unblock};

static int choose_operations(void)
{
    operations.spawn = fault == NESTED ? spawn : NULL;
    return ONWARD_OK;
}

static const struct onward_param params[] = {
    {"fault", ONWARD_PARAM_CHOICE, &fault, "none", .choices = FAULTS, .level = 9,
     .help = "What to do wrong"},
    {0},
};

ONWARD_COMPONENT(progress, broken) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "progress",
    .name = "broken",
    .version = "1",
    .summary = "Wrong on purpose",
    .params = params,
    .open = choose_operations,
    .ops = &operations,
};
