/* The trace framework: loading the tracers, and telling them of events, one at a time. */
#include "trace/trace.h"

#include "util/util.h"

#include <pthread.h>
#include <stdatomic.h>

const struct onward_framework_spec onward_trace_framework = {
    .name = "trace",
    .help = "Who is told of calls, transfers and waits",
    ONWARD_REQUIRES(ONWARD_OPERATION(onward_tracer, event)),
    .only_named = true,
};

static onward_framework *framework;
static atomic_size_t count;
static size_t started;
static atomic_bool active; /* from the last start() to the first finish() */

/* A leaf among the locks. It is held for each event, and to change `active`. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int threads;

static _Thread_local struct thread {
    int number; /* from 1; 0 until its first event */
    unsigned depth;
    const char *call; /* the outermost */
    bool visiting;
    int events; /* of the visit */
} self;

static const struct onward_component *component_at(size_t index)
{
    return onward_framework_candidate(framework, index)->component;
}

/* An operation beyond the table's own size counts as unset. */
#define HAS(tracer, operation) \
    ((tracer)->size > offsetof(struct onward_tracer, operation) && (tracer)->operation)

int ow_tracers_open(uint32_t *digest)
{
    int status = onward_framework_open(&onward_trace_framework, &framework);
    *digest = 0;
    for (; status == ONWARD_OK && onward_framework_candidate(framework, count); count++)
        for (const char *letter = component_at(count)->name; *letter; letter++)
            *digest = *digest * 31 + (unsigned char)*letter;
    return status;
}

bool onward_tracing(void)
{
    return count > 0;
}

static void set_active(bool on)
{
    pthread_mutex_lock(&mutex);
    active = on;
    pthread_mutex_unlock(&mutex);
}

/* A child may have been given the mutex locked, and shares what the tracers have mapped. */
static void stop_in_child(void)
{
    active = false;
}

int ow_tracers_start(const struct onward_trace_setup *setup)
{
    if (count > 0 && (errno = pthread_atfork(NULL, NULL, stop_in_child)) != 0)
        return onward_fail_errno("cannot keep the tracers from this rank's children");
    for (; started < count; started++) {
        const struct onward_tracer *tracer = component_at(started)->ops;
        int status = tracer->start ? tracer->start(setup) : ONWARD_OK;
        if (status != ONWARD_OK)
            return onward_fail(status, "trace_%s: %s", component_at(started)->name,
                               onward_last_error());
    }
    self.number = ++threads;
    set_active(count > 0);
    return ONWARD_OK;
}

void ow_tracers_finish(void)
{
    if (self.depth > 0)
        ow_trace_span(ONWARD_TRACE_CALL_END); /* of the call that finalizes */
    set_active(false);
    for (size_t i = 0; i < started; i++) {
        const struct onward_tracer *tracer = component_at(i)->ops;
        if (HAS(tracer, finish) && tracer->finish() != ONWARD_OK)
            onward_log("trace_%s: %s", component_at(i)->name, onward_last_error());
    }
    started = 0;
}

void ow_tracers_close(void)
{
    onward_framework_close(framework);
    framework = NULL;
    count = 0;
}

static bool is_active(void)
{
    return atomic_load_explicit(&active, memory_order_relaxed);
}

void onward_trace_tell(enum onward_trace_kind kind, const struct onward_trace_transfer *transfer)
{
    if (!is_active())
        return;
    struct thread *thread = &self;
    int saved_errno = errno;
    pthread_mutex_lock(&mutex);
    if (!thread->number)
        thread->number = ++threads;
    struct onward_trace_event event = {.kind = kind,
                                       .time = onward_now(),
                                       .thread = thread->number - 1,
                                       .helper = thread->visiting,
                                       .call = thread->call,
                                       .events =
                                           kind == ONWARD_TRACE_VISIT_END ? thread->events : 0,
                                       .transfer = transfer};
    for (size_t i = 0; is_active() && i < count; i++)
        ((const struct onward_tracer *)component_at(i)->ops)->event(&event);
    pthread_mutex_unlock(&mutex);
    errno = saved_errno;
}

void ow_trace_span(enum onward_trace_kind kind)
{
    onward_trace_tell(kind, NULL);
}

void ow_trace_whole(struct onward_trace_transfer transfer)
{
    transfer.id = (uintptr_t)&transfer;
    transfer.reached = ONWARD_TRACE_START;
    onward_trace_tell(ONWARD_TRACE_START, &transfer);
    onward_trace_tell(ONWARD_TRACE_END, &transfer);
}

void ow_trace_await(int rank)
{
    onward_trace_tell(ONWARD_TRACE_AWAIT, &(struct onward_trace_transfer){.peer = rank});
}

void onward_trace_call_begin(const char *name)
{
    if (self.depth++ > 0)
        return;
    self.call = name;
    ow_trace_span(ONWARD_TRACE_CALL_BEGIN);
}

void onward_trace_call_end(void)
{
    if (self.depth == 1) {
        ow_trace_span(ONWARD_TRACE_CALL_END);
        self.call = NULL;
    }
    self.depth -= self.depth > 0; /* a task may have begun its call on another thread */
}

/* A helper runs before the tracers start, and they must hear of no end without a beginning. */
void ow_trace_visit_begin(void)
{
    self.visiting = is_active();
    self.events = 0;
    if (self.visiting)
        ow_trace_span(ONWARD_TRACE_VISIT_BEGIN);
}

void ow_trace_visit_pass(int events)
{
    self.events += events;
}

void ow_trace_visit_end(void)
{
    if (self.visiting)
        ow_trace_span(ONWARD_TRACE_VISIT_END);
    self.visiting = false;
}
