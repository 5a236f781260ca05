/* A tracer with one fault, which trace_broken_fault chooses. */
#include <fcntl.h>
#include <onward.h>
#include <onward/trace.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum fault {
    NONE,
    STRAY,
    UNEVEN,
    LONELY,
    BRITTLE,
    STRICT,
    TRUSTING,
    HOARDING,
    CRAMPED,
    FEW_THREADS,
    SLOW,
    PUSHY,
    SIGNAL,
    CHATTY,
    LEAK
};
static int fault;

static const struct onward_param params[] = {
    {"fault", ONWARD_PARAM_CHOICE, &fault, "none",
     .choices = "none,stray,uneven,lonely,brittle,strict,trusting,hoarding,cramped,few-threads,"
                "slow,pushy,signal,chatty,leak",
     .level = 9, .help = "What it does wrong"},
    {0},
};

static const struct onward_trace_setup *job;
static onward_context *context;
static const struct onward_trace_transfer *kept;
static size_t total;

static int start(const struct onward_trace_setup *setup)
{
    job = setup;
    context = onward_group_context(job->world);
    if (fault == UNEVEN && job->rank == 0)
        onward_reserve_tag(job->world);
    if (fault == SIGNAL)
        signal(SIGUSR2, SIG_IGN);
    if (fault == LEAK)
        open("/dev/null", O_RDONLY | O_CLOEXEC);
    return fault == STRAY ? onward_send(job->world, NULL, 0, (job->rank + 1) % job->size, 5)
                          : ONWARD_OK;
}

static bool cannot_take(const struct onward_trace_event *event)
{
    const struct onward_trace_transfer *transfer = event->transfer;
    return (fault == STRICT && event->kind > ONWARD_TRACE_NAME) ||
           (fault == TRUSTING && transfer && event->kind == ONWARD_TRACE_END &&
            !transfer->transport) ||
           (fault == CRAMPED && event->call && strlen(event->call) > 64) ||
           (fault == FEW_THREADS && event->thread >= 64);
}

static void event(const struct onward_trace_event *event)
{
    if (cannot_take(event))
        raise(SIGUSR1);
    if (fault == HOARDING && event->transfer && !kept)
        kept = event->transfer;
    if (fault == SLOW && event->kind == ONWARD_TRACE_START)
        usleep(1);
    if (fault == PUSHY && event->transfer)
        onward_progress(context);
}

static void count_part(int rank, const void *data, size_t length, void *argument)
{
    (void)rank, (void)data, (void)argument;
    total += length;
}

static int finish(void)
{
    if (fault == CHATTY)
        puts("done");
    if (fault == LONELY && job->rank == 2)
        raise(SIGUSR1);
    int status = job->gather("", kept ? kept->length % 2 : 1, count_part, NULL);
    if (fault == BRITTLE && job->rank == 0 && total != (size_t)job->size)
        raise(SIGUSR1);
    return status;
}

static const struct onward_tracer tracer = {sizeof tracer, start, event, finish};

ONWARD_COMPONENT(trace, broken) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "trace",
    .name = "broken",
    .version = "1",
    .summary = "A tracer with a fault",
    .params = params,
    .ops = &tracer,
};
