/* The `trace` framework. A tracer is told of calls, transfers, waits and helpers' visits, on the
 * contexts of a job. Only those that the `trace` parameter names are active, and every rank must
 * name the same. docs/components.md has an example. */
#ifndef ONWARD_TRACE_H
#define ONWARD_TRACE_H

#include <onward/mca.h>

/* Later versions may add kinds, so a tracer ignores those that it does not know. */
enum onward_trace_kind {
    /* Each of these pairs begins and ends on one thread. They nest, unless a strategy runs several
     * tasks on a thread. What is open on other threads at finish() gets no end. */

    /* An MPI call, or a native one that communicates, polls or waits; not one within another. */
    ONWARD_TRACE_CALL_BEGIN,
    ONWARD_TRACE_CALL_END,
    /* A wait that its first microseconds of polling did not end. */
    ONWARD_TRACE_WAIT_BEGIN,
    ONWARD_TRACE_WAIT_END,
    /* Within a wait: the thread blocks. */
    ONWARD_TRACE_SLEEP_BEGIN,
    ONWARD_TRACE_SLEEP_END,
    /* A helper's visit to a context that needs it. */
    ONWARD_TRACE_VISIT_BEGIN,
    ONWARD_TRACE_VISIT_END,

    /* These come in this order for one transfer, each on the thread that made the progress. */

    /* A receive is posted. Its peer and tag may be wildcards. */
    ONWARD_TRACE_POST,
    /* A send's turn has come to leave, or a receive has met its message. */
    ONWARD_TRACE_START,
    /* The data of a send that is not eager begins to move: as a rule, its receive is there. */
    ONWARD_TRACE_MATCH,
    /* The buffer is free or filled, or the transfer has failed, perhaps with no START. */
    ONWARD_TRACE_END,

    /* The rank waits for `transfer->peer` by other means than a receive. It may repeat. */
    ONWARD_TRACE_AWAIT,
    /* From now on, this rank calls `transfer->group_id` of context 0 `transfer->group_name`. */
    ONWARD_TRACE_NAME,
};

enum onward_trace_purpose {
    ONWARD_TRACE_MESSAGE,    /* the program's own */
    ONWARD_TRACE_COLLECTIVE, /* a message with a reserved tag */
    ONWARD_TRACE_ACTIVE,     /* an active message; its tag is the handler's id */
    /* The other side is told nothing of the next two. */
    ONWARD_TRACE_ACCESS, /* to remote memory; its END follows its START at once */
    ONWARD_TRACE_SHARED, /* what a collective leaves in shared memory, for all; its peer is -1 */
};

struct onward_trace_transfer {
    uint64_t id; /* no other transfer of this rank has it before this one's END */
    enum onward_trace_purpose purpose;
    bool outgoing;
    int context_id;
    int peer; /* a rank of the job */
    int tag;
    int status; /* at END */
    uint64_t group_id;
    /* From START on: a message's place, from 1, among those from its sender to its receiver on this
     * context. Both ends find the same. A send that fails may leave its number to the next. */
    uint64_t number;
    size_t length;
    const char *transport;          /* lasts until finish() returns; NULL until a receive's START */
    size_t capacity;                /* of a receive */
    enum onward_trace_kind reached; /* at END: the last kind that was told of it before */
    const char *group_name;         /* at NAME: the program's text, of any bytes */
};

struct onward_trace_event {
    enum onward_trace_kind kind;
    int64_t time; /* by onward_now() */
    int thread;   /* the process's threads count from 0, which is the one that joined the job */
    bool helper;  /* the thread is in a visit */
    /* Such as "MPI_Send" or "onward_send", if the thread is in a call; else NULL. The text lasts,
     * at the same address, until finish() returns. */
    const char *call;
    int events;                                   /* at a visit's end: what its passes reported */
    const struct onward_trace_transfer *transfer; /* from ONWARD_TRACE_POST on; else NULL */
};

/* Sees one rank's part of a gather. The bytes are borrowed, and aligned as by malloc(). */
typedef void onward_trace_part_fn(int rank, const void *data, size_t length, void *argument);

/* Valid until finish() returns. */
struct onward_trace_setup {
    int rank, size;
    const int *hosts; /* for each rank, the lowest rank on its host */
    /* All ranks, for start() alone. It must take all of its own messages, and no others. */
    struct onward_group *world;
    /* For finish(), which may call it several times, as often on every rank. Rank 0's `take` is
     * given each rank's bytes in order of rank, one part at a time. Blocks. Where ranks are lost,
     * it gives what can still be had, and returns ONWARD_ERR_PEER_LOST. ONWARD_ERR_MEMORY. */
    int (*gather)(const void *data, size_t length, onward_trace_part_fn *take, void *argument);
};

/* Only event() is required. No two of these calls overlap, so a tracer needs no lock. They fail
 * through onward_fail(). */
struct onward_tracer {
    size_t size;
    /* On every rank, as it joins the job. An error is fatal. */
    int (*start)(const struct onward_trace_setup *setup);
    /* Between start() and finish(), from any thread, in order of time, perhaps with a context
     * locked. It is quick, keeps no pointer to the event, and makes no call on any context. */
    void (*event)(const struct onward_trace_event *event);
    /* If start() succeeded: once all ranks are in finalize, or some are lost. An error is logged.
     * A rank that aborts or crashes does not get here. */
    int (*finish)(void);
};

ONWARD_API const struct onward_framework_spec onward_trace_framework;

/* For those who have something to tell. Any thread may make these calls, at any time. */

/* Whether the job has tracers. The answer holds from before any context is set up to finalize. */
ONWARD_API bool onward_tracing(void);

/* A front brackets each of its calls with these. `name` is static. */
ONWARD_API void onward_trace_call_begin(const char *name);
ONWARD_API void onward_trace_call_end(void);

/* For a component that moves data by its own means, or a front that names a group. */
ONWARD_API void onward_trace_tell(enum onward_trace_kind kind,
                                  const struct onward_trace_transfer *transfer);

#endif
