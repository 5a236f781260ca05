/* The tracer's start and finish, and its CSV file. */
#include "stats.h"

#include <inttypes.h>
#include <onward/progress.h>
#include <stdlib.h>
#include <unistd.h>

static const struct onward_trace_setup *job;
static const char *csv_path;
static FILE *csv; /* rank 0's */
static struct core_times at_start;

static const char *const kind_names[] = {
    [ROW_TIME] = "time",
    [ROW_CALL] = "call",
    [ROW_LATE_PEER] = "late_peer",
    [ROW_TRANSPORT] = "transport",
};

static const char *const measure_names[MEASURES] = {
    [ELAPSED] = "elapsed",
    [IN_CALLS] = "in_calls",
    [LOST] = "lost",
    [EXPOSED] = "exposed",
    [HIDDEN] = "hidden",
    [HELPED] = "helped",
    [RUNNING] = "running",
    [QUEUED] = "queued",
    [RECEIVES_UNATTENDED] = "receives_unattended",
    [SENDS_HELD] = "sends_held",
};

/* Zero if the kernel does not say. */
static struct core_times core_times_since(struct core_times before)
{
    struct core_times times = {0};
    char line[80], *rest;
    FILE *file = fopen("/proc/self/schedstat", "re");
    if (file && fgets(line, sizeof line, file)) {
        times.running = strtoll(line, &rest, 10) - before.running;
        times.queued = strtoll(rest, NULL, 10) - before.queued;
    }
    if (file)
        fclose(file);
    return times;
}

/* The file is opened now, so that a bad path costs no run, and keeps what it has until the end. */
static int start(const struct onward_trace_setup *setup)
{
    job = setup;
    if (job->rank == 0 && *csv_path && !(csv = fopen(csv_path, "ae")))
        return onward_fail_errno("cannot write %s, which trace_stats_csv names", csv_path);
    at_start = core_times_since((struct core_times){0});
    return stats_begin(job->size, onward_now());
}

static void write_row(int rank, const struct row *row)
{
    fprintf(csv, "%d,%s,", rank, kind_names[row->kind]);
    if (row->kind == ROW_LATE_PEER)
        fprintf(csv, "%d", row->index);
    else
        fputs(row->kind == ROW_TIME ? measure_names[row->index] : row->name, csv);
    fprintf(csv, ",%" PRId64 ",%" PRIu64 ",%" PRIu64 "\n", row->time, row->count, row->bytes);
}

static void take(int rank, const void *data, size_t length, void *argument)
{
    struct summary *summary = argument;
    const struct row *rows = data;
    size_t count = length / sizeof *rows;
    for (size_t i = 0; csv && i < count; i++)
        write_row(rank, &rows[i]);
    if (count > 0 && summary->ranks && !stats_add(summary, rank, rows, count)) {
        free(summary->ranks);
        summary->ranks = NULL;
    }
}

/* In one piece, so that no other rank's output comes between its lines. */
static int show(struct summary *summary)
{
    char *text = NULL;
    size_t length;
    FILE *screen = summary->ranks && summary->heard ? open_memstream(&text, &length) : NULL;
    if (screen) {
        stats_sort(summary);
        stats_show(summary, screen);
    }
    bool whole = screen && fclose(screen) == 0;
    if (whole)
        fputs(text, stderr);
    free(text);
    return whole ? ONWARD_OK : onward_fail(ONWARD_ERR_MEMORY, "no memory to sum up the figures");
}

static void begin_csv(void)
{
    /* A pipe or a terminal has nothing to cut. */
    if (ftruncate(fileno(csv), 0) != 0 && errno != EINVAL)
        onward_log("trace_stats: %s keeps its old lines, since it cannot be emptied", csv_path);
    fputs("rank,kind,name,nanoseconds,count,bytes\n", csv);
}

static int end_csv(void)
{
    bool failed = ferror(csv);
    failed |= fclose(csv) != 0;
    csv = NULL;
    return failed ? onward_fail_errno("cannot write %s", csv_path) : ONWARD_OK;
}

static int finish(void)
{
    struct summary summary = {.size = job->size, .has_helper = onward_async_count() > 0};
    size_t count;
    struct row *rows = stats_end(core_times_since(at_start), &count);
    if (job->rank == 0)
        summary.ranks = calloc((size_t)job->size, sizeof *summary.ranks);
    if (csv)
        begin_csv();
    /* If some rank's rows do not come, the screen says so. */
    job->gather(rows, count * sizeof *rows, take, &summary);
    int status = job->rank == 0 ? show(&summary) : ONWARD_OK;
    int written = csv ? end_csv() : ONWARD_OK;
    free(summary.totals);
    free(summary.ranks);
    free(rows);
    return written == ONWARD_OK ? status : written;
}

static const struct onward_param params[] = {
    {"csv", ONWARD_PARAM_STRING, &csv_path, "", .level = 2,
     .help = "A file to which rank 0 also writes every rank's figures"},
    {0},
};

static const struct onward_tracer tracer = {
    .size = sizeof tracer, .start = start, .event = stats_record, .finish = finish};

ONWARD_COMPONENT(trace, stats) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "trace",
    .name = "stats",
    .version = PACKAGE_VERSION,
    .summary = "One screen that says where the time went",
    .priority = 50,
    .params = params,
    .ops = &tracer,
};
