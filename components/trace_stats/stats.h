/* Where a job's time went. Each rank adds up its events (record.c), and ends with a table of rows.
 * Rank 0 gathers those, sums them up (summary.c), and shows one screen (screen.c). No figure
 * compares the clocks of two ranks. */
#ifndef TRACE_STATS_H
#define TRACE_STATS_H

#include <onward/trace.h>

#include <stdio.h>

enum {
    NAME_SIZE = 48,
    LONG_TRANSFER = 64 << 10, /* a shorter one has no time worth hiding */
};

/* The times that a rank measures, besides those of its calls. */
enum measure {
    ELAPSED,
    IN_CALLS, /* some thread was in one */
    LOST,     /* to peers that were late */
    EXPOSED,  /* long transfers moved while the program was in a call */
    HIDDEN,   /* they moved while it computed */
    HELPED,   /* helpers visited */
    RUNNING,  /* the main thread was on a core */
    QUEUED,   /* it waited for one */
    /* Where both of these are long, messages stood still for lack of progress. */
    RECEIVES_UNATTENDED, /* the program computed, with a long receive open */
    SENDS_HELD,          /* a long send was not yet matched, or the program computed */
    MEASURES
};

enum row_kind { ROW_TIME, ROW_CALL, ROW_LATE_PEER, ROW_TRANSPORT };

struct row {
    enum row_kind kind;
    int index;            /* the measure, or the late peer */
    char name[NAME_SIZE]; /* of the call or transport */
    int64_t time;
    uint64_t count, bytes;
};

/* The measures that the kernel takes. */
struct core_times {
    int64_t running, queued;
};

/* record.c */

int stats_begin(int size, int64_t now);
void stats_record(const struct onward_trace_event *event);
/* Gives this rank's rows, which the caller frees. NULL if memory ran out, now or earlier. */
struct row *stats_end(struct core_times core, size_t *count);

/* summary.c */

/* The rows of one call or transport, over all ranks. */
struct total {
    struct row sum;
    int ranks; /* that have such a row */
    int64_t least, most;
    int rank_of_most;
};

struct rank_summary {
    int rank;
    int64_t times[MEASURES];
    int64_t awaited; /* the longest that any one rank waited for it */
};

/* It starts as all zero, but for `size`, that many `ranks`, and `has_helper`. */
struct summary {
    int size, heard; /* the job's ranks, and those whose rows are here */
    struct rank_summary *ranks;
    bool has_helper;
    int64_t sums[MEASURES];
    struct total *totals;
    size_t total_count;
};

/* False if memory ran out. */
bool stats_add(struct summary *summary, int rank, const struct row *rows, size_t count);
/* Puts calls before transports, each with the largest first, and the latest rank first. */
void stats_sort(struct summary *summary);

/* A rank that was kept waiting itself only passes the delay on. */
static inline int64_t stats_lateness(const struct rank_summary *rank)
{
    return rank->awaited - rank->times[LOST];
}

/* screen.c */

void stats_show(const struct summary *summary, FILE *screen);

#endif
