/* Helper threads that drive contexts while the program is away. A helper stands aside while the
 * program polls, keeps going while work moves, and otherwise sleeps until it is called. */
#include <onward/component.h>

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MODE_TRIGGER, MODE_LOCKED };
enum { LOCK_CONTEXT, LOCK_GLOBAL };
enum { WAKEUP_ALL, WAKEUP_INTERRUPT, WAKEUP_TIMER };
enum { BIND_SPARE, BIND_RANK, BIND_NONE };
enum { HELPERS_MAX = 64, CONTEXTS_PER_HELPER = 1024 };

/* The first pause of a helper that stands aside; it doubles up to the interval. */
#define SHORTEST_PAUSE (50 * ONWARD_MICROSECOND)
/* With wakeup=all, the clock only backs up the interrupts: its period doubles up to this. */
#define LONGEST_PERIOD (100 * ONWARD_MILLISECOND)

static struct {
    int mode, lock, wakeup, bind;
    int64_t threads, batch, interval;
} params;

/* One context, as its helper sees it. */
struct client {
    struct onward_list node;
    struct helper *helper;
    onward_context *context;
    atomic_bool summoned;
    bool armed;
    int64_t due, pause;
};

struct helper {
    pthread_t thread;
    int doorbell;
    pthread_mutex_t mutex; /* guards the rest; the helper holds it except while it sleeps */
    atomic_int callers;    /* threads that want the mutex */
    struct onward_list clients;
    int count;
    bool stopping;
};

static pthread_mutex_t helpers_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct helper helpers[HELPERS_MAX];

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Runs a batch of passes, and decides when to come back. */
static enum onward_help help(onward_context *context)
{
    /* Where helpers alone drive, nobody would run passes in their place. */
    enum onward_help give_way = params.mode == MODE_LOCKED ? ONWARD_HELP_AGAIN : ONWARD_HELP_LATER;
    struct onward_visit visit;
    if (!onward_visit_begin(context, &visit))
        return give_way;
    /* Staying near a program that polls spares its calls the system call of a summons. */
    if (!visit.needed)
        return onward_visit_end(context,
                                visit.program_polls ? ONWARD_HELP_LATER : ONWARD_HELP_PARKED);
    int events = 0;
    for (int pass = 0; pass < params.batch && visit.needed && !visit.contended; pass++)
        events += onward_visit_pass(context, &visit) > 0;

    enum onward_help next = params.wakeup == WAKEUP_TIMER ? ONWARD_HELP_UNARMED : ONWARD_HELP_ARMED;
    if (visit.contended)
        next = give_way;
    else if (!visit.needed)
        next = ONWARD_HELP_PARKED;
    else if (events)
        next = ONWARD_HELP_AGAIN;
    else if (visit.program_polls)
        next = ONWARD_HELP_LATER;
    return onward_visit_end(context, next);
}

static void visit(struct client *client, bool by_clock)
{
    enum onward_help next = help(client->context);
    client->armed = next == ONWARD_HELP_ARMED;
    if (next == ONWARD_HELP_LATER)
        client->pause =
            smaller(client->pause ? 2 * client->pause : SHORTEST_PAUSE, params.interval);
    else if (next == ONWARD_HELP_UNARMED)
        client->pause = params.interval;
    else if (client->armed && params.wakeup == WAKEUP_ALL)
        client->pause =
            params.interval + (by_clock ? smaller(2 * client->pause, LONGEST_PERIOD) : 0);
    else
        client->pause = 0;
    bool by_summons_only = client->pause == 0 && next != ONWARD_HELP_AGAIN;
    client->due = by_summons_only ? ONWARD_FOREVER : onward_now() + client->pause;
}

/* Visits the contexts that are due. Returns when the next one will be, and what to sleep on. */
static int64_t make_round(struct helper *helper, struct pollfd *fds, nfds_t *count)
{
    int64_t now = onward_now(), next = ONWARD_FOREVER;
    nfds_t slept_on = *count;
    ONWARD_LIST_EACH (node, &helper->clients) {
        struct client *client = ONWARD_CONTAINER(node, struct client, node);
        bool called = atomic_exchange(&client->summoned, false);
        for (nfds_t i = 1; i < slept_on && client->armed; i++)
            called |= fds[i].revents && fds[i].fd == onward_context_fd(client->context);
        if (called || client->due <= now)
            visit(client, !called);
    }
    *count = 1;
    ONWARD_LIST_EACH (node, &helper->clients) {
        struct client *client = ONWARD_CONTAINER(node, struct client, node);
        next = smaller(next, client->due);
        if (client->armed)
            fds[(*count)++] = (struct pollfd){onward_context_fd(client->context), POLLIN};
    }
    return next;
}

static void *run_helper(void *argument)
{
    struct helper *helper = argument;
    /* A batch thread that wakes does not preempt: the call that summoned it returns first. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_setname_np(pthread_self(), "onward-helper");
    struct pollfd fds[1 + CONTEXTS_PER_HELPER];
    fds[0] = (struct pollfd){helper->doorbell, POLLIN};
    nfds_t count = 1;
    pthread_mutex_lock(&helper->mutex);
    while (!helper->stopping) {
        int64_t due = make_round(helper, fds, &count), left = due - onward_now();
        pthread_mutex_unlock(&helper->mutex);
        if (left <= 0)
            sched_yield();
        if (left > 0 || count > 1) {
            left = left > 0 ? left : 0;
            struct timespec limit = {left / ONWARD_SECOND, left % ONWARD_SECOND};
            eventfd_t rings;
            if (ppoll(fds, count, due == ONWARD_FOREVER ? NULL : &limit, NULL) > 0 &&
                fds[0].revents)
                eventfd_read(helper->doorbell, &rings);
        }
        while (helper->callers > 0)
            sched_yield();
        pthread_mutex_lock(&helper->mutex);
    }
    pthread_mutex_unlock(&helper->mutex);
    return NULL;
}

static void lock_helper(struct helper *helper)
{
    helper->callers++;
    pthread_mutex_lock(&helper->mutex);
    helper->callers--;
}

/* A spare core or hardware thread near the rank; failing that, wherever the job may run, so that
 * the kernel can give it the CPU of a rank that waits. */
static struct onward_cpus place(const struct onward_placement *placement, int index)
{
    struct onward_cpus spare;
    if (params.bind == BIND_RANK)
        return placement->mine;
    int nth = placement->sharing_index * (int)params.threads + index;
    if (params.bind == BIND_SPARE &&
        onward_cpus_count(&placement->allowed) > onward_cpus_count(&placement->taken) &&
        onward_topology_spare(&placement->mine, &placement->allowed, &placement->taken, nth,
                              &spare) == ONWARD_OK)
        return spare;
    return placement->allowed;
}

static int start_helper(struct helper *helper, const struct onward_placement *placement)
{
    *helper = (struct helper){.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    onward_list_init(&helper->clients);
    if (helper->doorbell < 0)
        return onward_fail_errno("cannot start a progress helper");
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&helper->thread, NULL, run_helper, helper);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        close(helper->doorbell);
        errno = error;
        return onward_fail_errno("cannot start a progress helper, for lack of memory or threads "
                                 "(raise `ulimit -u` or `-v`, or "
                                 "use --mca progress default)");
    }
    /* A cpuset may forbid these CPUs, and then the helper stays where its rank is. */
    struct onward_cpus cpus = place(placement, (int)(helper - helpers));
    pthread_setaffinity_np(helper->thread, sizeof cpus, (cpu_set_t *)cpus.words);
    return ONWARD_OK;
}

static int attach(onward_context *context, enum onward_threads threads,
                  const struct onward_placement *placement, struct onward_plan *plan)
{
    (void)threads;
    struct client *client = malloc(sizeof *client);
    if (!client)
        return onward_fail_errno("cannot give a context a progress helper");
    pthread_mutex_lock(&helpers_mutex);
    struct helper *helper = helpers;
    for (int i = 1; i < params.threads; i++)
        if (helpers[i].count < helper->count)
            helper = &helpers[i];
    int status = helper->count == 0 ? start_helper(helper, placement) : ONWARD_OK;
    if (helper->count == CONTEXTS_PER_HELPER)
        status = onward_fail(ONWARD_ERR_STATE,
                             "a helper serves at most %d contexts; raise progress_async_threads",
                             CONTEXTS_PER_HELPER);
    if (status == ONWARD_OK) {
        *client = (struct client){.helper = helper, .context = context, .due = ONWARD_FOREVER};
        lock_helper(helper);
        onward_list_append(&helper->clients, &client->node);
        helper->count++;
        pthread_mutex_unlock(&helper->mutex);
        *plan = (struct onward_plan){
            .locking = params.lock == LOCK_GLOBAL ? ONWARD_LOCK_GLOBAL : ONWARD_LOCK_CONTEXT,
            .driver = params.mode == MODE_LOCKED ? ONWARD_DRIVER_HELPERS : ONWARD_DRIVER_BOTH,
            .state = client,
        };
    } else {
        free(client);
    }
    pthread_mutex_unlock(&helpers_mutex);
    return status;
}

static void detach(void *state)
{
    struct client *client = state;
    struct helper *helper = client->helper;
    pthread_mutex_lock(&helpers_mutex);
    lock_helper(helper);
    onward_list_remove(&client->node);
    helper->stopping = --helper->count == 0;
    pthread_mutex_unlock(&helper->mutex);
    eventfd_write(helper->doorbell, 1);
    if (helper->count == 0) {
        pthread_join(helper->thread, NULL);
        close(helper->doorbell);
    }
    pthread_mutex_unlock(&helpers_mutex);
    free(client);
}

static void summon(void *state)
{
    struct client *client = state;
    if (!atomic_exchange(&client->summoned, true))
        eventfd_write(client->helper->doorbell, 1);
}

static int check_params(void)
{
    if (params.mode == MODE_LOCKED && params.lock == LOCK_GLOBAL)
        return onward_fail(
            ONWARD_ERR_PARAM,
            "progress_async_mode=locked gives each helper contexts of its own, which "
            "progress_async_lock=global contradicts; change one of them");
    return ONWARD_OK;
}

static const struct onward_param table[] = {
    {"mode", ONWARD_PARAM_CHOICE, &params.mode, "trigger", .choices = "trigger,locked", .level = 3,
     .help = "trigger: helpers stand aside while the program is in the library. locked: helpers "
             "alone run passes"},
    {"lock", ONWARD_PARAM_CHOICE, &params.lock, "context", .choices = "context,global", .level = 4,
     .help = "A lock for each context, or one for all; global is refused in locked mode"},
    {"wakeup", ONWARD_PARAM_CHOICE, &params.wakeup, "all", .choices = "all,interrupt,timer",
     .level = 4, .help = "What wakes a helper that has work pending: arrivals, the clock, or both"},
    {"threads", ONWARD_PARAM_INT, &params.threads, "1", .min = 1, .max = HELPERS_MAX, .level = 3,
     .help = "The most helpers to start; each context has one of them"},
    {"batch", ONWARD_PARAM_INT, &params.batch, "100", .min = 1, .max = 1000000, .level = 5,
     .help = "The most passes that a helper runs each time it takes a lock"},
    {"interval", ONWARD_PARAM_DURATION, &params.interval, "1ms", .min = ONWARD_MICROSECOND,
     .max = 3600 * ONWARD_SECOND, .level = 4,
     .help = "The timer's period, and the longest that a helper stands aside"},
    {"bind", ONWARD_PARAM_CHOICE, &params.bind, "spare", .choices = "spare,rank,none", .level = 4,
     .help = "Where helpers run: on a spare core or hardware thread near the rank if there is one, "
             "on the rank's own CPUs, or on any of the job's"},
    {0},
};

static const struct onward_strategy strategy = {
    .size = sizeof strategy, .attach = attach, .detach = detach, .summon = summon};

ONWARD_COMPONENT(progress, async) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "progress",
    .name = "async",
    .version = PACKAGE_VERSION,
    .summary = "Helper threads that finish operations in the background",
    .priority = 10,
    .params = table,
    .open = check_params,
    .ops = &strategy,
};
