/* A tracer that ends the process if the framework breaks a promise of <onward/trace.h>. At the end,
 * rank 0 pairs every receive with its send, and logs what it was told. */
#include <onward/trace.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) ((condition) ? (void)0 : broken(#condition))

enum { THREADS_MAX = 256, OPEN_MAX = 1 << 16, SPANS = ONWARD_TRACE_POST / 2 };

/* One end of a message. */
struct end {
    int from, to, context_id, tag;
    uint64_t number, group_id, length, purpose;
    bool outgoing;
};

static const struct onward_trace_setup *job;
static int64_t latest;
static int depths[THREADS_MAX][SPANS];
static struct open {
    uint64_t id;
    enum onward_trace_kind reached;
} opens[OPEN_MAX];
static size_t open_count, end_count;
static struct end *ends;
static char calls[1024];
static unsigned kinds, purposes, by_helper; /* a bit for each that was seen */

static void broken(const char *promise)
{
    onward_log("audit: it is not true that %s", promise);
    abort();
}

static int start(const struct onward_trace_setup *setup)
{
    job = setup;
    return ONWARD_OK;
}

static void add_end(struct end end)
{
    if ((end_count & (end_count - 1)) == 0)
        MUST(ends = realloc(ends, (2 * end_count + 1) * sizeof *ends));
    ends[end_count++] = end;
}

static void on_transfer(enum onward_trace_kind kind, const struct onward_trace_transfer *told)
{
    struct open *open = opens;
    while (open < opens + open_count && open->id != told->id)
        open++;
    if (open == opens + open_count) {
        MUST(kind <= ONWARD_TRACE_START && ++open_count < OPEN_MAX);
        *open = (struct open){told->id};
    }
    MUST(kind > open->reached && (kind != ONWARD_TRACE_END || told->reached == open->reached));
    MUST(kind != (told->outgoing ? ONWARD_TRACE_POST : ONWARD_TRACE_MATCH));
    MUST(kind != ONWARD_TRACE_START || (told->transport && told->peer < job->size));
    open->reached = kind;
    if (kind != ONWARD_TRACE_END)
        return;
    *open = opens[--open_count];
    purposes |= 1U << told->purpose;
    if (told->purpose <= ONWARD_TRACE_ACTIVE && told->status == ONWARD_OK)
        add_end((struct end){told->outgoing ? job->rank : told->peer,
                             told->outgoing ? told->peer : job->rank, told->context_id, told->tag,
                             told->number, told->group_id, told->length, told->purpose,
                             told->outgoing});
}

static void on_event(const struct onward_trace_event *event)
{
    MUST(event->time >= latest && event->thread >= 0 && event->thread < THREADS_MAX);
    latest = event->time;
    kinds |= 1U << event->kind;
    by_helper |= event->helper ? 1U << event->kind : 0;
    if (event->kind < ONWARD_TRACE_POST) {
        int *depth = &depths[event->thread][event->kind / 2];
        *depth += event->kind % 2 ? -1 : 1;
        MUST(*depth >= 0 && (event->kind > ONWARD_TRACE_CALL_END || (*depth <= 1 && event->call)));
    } else if (event->kind <= ONWARD_TRACE_END) {
        on_transfer(event->kind, event->transfer);
    }
    if (event->thread == 0 &&
        (event->kind == ONWARD_TRACE_CALL_BEGIN || event->kind == ONWARD_TRACE_NAME))
        snprintf(calls + strlen(calls), sizeof calls - strlen(calls), " %s",
                 event->transfer ? event->transfer->group_name : event->call);
}

static void take(int rank, const void *data, size_t length, void *next)
{
    MUST(rank >= *(int *)next);
    *(int *)next = rank + 1;
    for (size_t i = 0; rank > 0 && i < length / sizeof *ends; i++)
        add_end(((const struct end *)data)[i]);
}

static int by_message(const void *first, const void *second)
{
    int order = memcmp(first, second, offsetof(struct end, tag));
    const struct end *a = first, *b = second;
    if (order || a->number != b->number)
        return order ? order : a->number < b->number ? -1 : 1;
    return b->outgoing - a->outgoing;
}

/* Of the program's own. Finalize may end before a rank has seen its last send complete. */
static size_t count_pairs(void)
{
    size_t pairs = 0;
    if (end_count > 0)
        qsort(ends, end_count, sizeof *ends, by_message);
    for (size_t i = 1; i < end_count; i++) {
        struct end send = ends[i - 1];
        send.outgoing = ends[i].outgoing;
        if (by_message(&send, &ends[i]) != 0)
            continue;
        MUST(ends[i - 1].outgoing && !ends[i].outgoing);
        MUST(memcmp(&send, &ends[i], offsetof(struct end, outgoing)) == 0);
        pairs += send.purpose != ONWARD_TRACE_COLLECTIVE && send.tag < 100;
    }
    return pairs;
}

static int finish(void)
{
    MUST(depths[0][0] == 0);
    int status = job->gather(ends, end_count * sizeof *ends, take, &(int){0});
    if (job->rank == 0)
        onward_log("audit:%s; %zu paired;%s%s%s%s%s%s%s%s", calls, count_pairs(),
                   purposes >> ONWARD_TRACE_ACTIVE & 1 ? " active" : "",
                   purposes >> ONWARD_TRACE_ACCESS & 1 ? " access" : "",
                   purposes >> ONWARD_TRACE_SHARED & 1 ? " shared" : "",
                   purposes >> ONWARD_TRACE_COLLECTIVE & 1 ? " collective" : "",
                   by_helper >> ONWARD_TRACE_END & 1 ? " helped" : "",
                   kinds >> ONWARD_TRACE_SLEEP_END & 1 ? " slept" : "",
                   kinds >> ONWARD_TRACE_AWAIT & 1 ? " awaited" : "",
                   status == ONWARD_ERR_PEER_LOST ? " lost" : "");
    free(ends);
    return ONWARD_OK;
}

static const struct onward_tracer tracer = {sizeof tracer, start, on_event, finish};

ONWARD_COMPONENT(trace, audit) = {
    .abi = ONWARD_COMPONENT_ABI, .framework = "trace", .name = "audit", .ops = &tracer};
