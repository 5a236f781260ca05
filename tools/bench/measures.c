#include "bench.h"

#include <stdlib.h>
#include <time.h>

enum { KIB = 1024, MIB = KIB * KIB, WINDOW = 64, SAMPLES = 7, DATA = 0, ANSWER = 1 };
#define BATCH (10 * ONWARD_MILLISECOND)

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *samples)
{
    qsort(samples, SAMPLES, sizeof *samples, by_value);
    return samples[SAMPLES / 2];
}

/* Nanoseconds a step: the median of batches, after three that warm up and find their length. */
static double time_step(struct bench *bench, void (*step)(struct bench *))
{
    double samples[SAMPLES];
    long steps = 1;
    for (int batch = -3; batch < SAMPLES; batch++) {
        check(onward_broadcast(bench->pair, &steps, sizeof steps, 0));
        int64_t start = onward_now();
        for (long i = 0; i < steps; i++)
            step(bench);
        double each = (double)(onward_now() - start + 1) / (double)steps;
        if (batch < 0)
            steps = 1 + (long)((double)BATCH / each);
        else
            samples[batch] = each;
    }
    return median(samples);
}

/* Each side answers with what it received, so the data really crosses between caches. */
static void round_trip(struct bench *bench)
{
    if (bench->rank == 0)
        check(onward_send(bench->pair, bench->in, bench->bytes, 1, DATA));
    check(onward_recv(bench->pair, bench->in, bench->bytes, 1 - bench->rank, DATA, NULL));
    if (bench->rank == 1)
        check(onward_send(bench->pair, bench->in, bench->bytes, 0, DATA));
}

static double latency(struct bench *bench)
{
    return time_step(bench, round_trip) / 2e3;
}

static size_t window_of(const struct bench *bench)
{
    return bench->capacity / bench->bytes < WINDOW ? bench->capacity / bench->bytes : WINDOW;
}

static onward_request *start_transfer(struct bench *bench, size_t offset)
{
    onward_request *request;
    if (bench->rank == 0)
        check(onward_isend(bench->pair, bench->out + offset, bench->bytes, 1, DATA, &request));
    else
        check(onward_irecv(bench->pair, bench->in + offset, bench->bytes, 0, DATA, &request));
    return request;
}

static void stream_window(struct bench *bench)
{
    onward_request *requests[WINDOW];
    size_t window = window_of(bench);
    for (size_t i = 0; i < window; i++)
        requests[i] = start_transfer(bench, i * bench->bytes);
    check(onward_wait_all(window, requests, ONWARD_FOREVER, NULL));
    check(bench->rank == 0 ? onward_recv(bench->pair, NULL, 0, 1, ANSWER, NULL)
                           : onward_send(bench->pair, NULL, 0, 0, ANSWER));
}

static double rate(struct bench *bench)
{
    return 1e3 * (double)window_of(bench) / time_step(bench, stream_window);
}

static double bandwidth(struct bench *bench)
{
    return rate(bench) * (double)bench->bytes / 1e3;
}

static void stay_away(int64_t time)
{
    nanosleep(&(struct timespec){time / ONWARD_SECOND, time % ONWARD_SECOND}, NULL);
}

/* The slower rank's time inside the library, for a transfer that both leave alone for a while. It
 * is the least of the samples, since two medians on a busy machine differ by more than the effect.
 */
static double exposed_time(struct bench *bench, int64_t away)
{
    double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        check(onward_barrier(bench->pair));
        int64_t start = onward_now();
        onward_request *request = start_transfer(bench, 0);
        int64_t left = onward_now();
        if (away)
            stay_away(away);
        int64_t back = onward_now();
        check(onward_wait(&request, NULL));
        samples[i] = (double)(left - start + onward_now() - back);
    }
    check(onward_allreduce(bench->pair, samples, samples, SAMPLES, ONWARD_DOUBLE, ONWARD_MAX));
    qsort(samples, SAMPLES, sizeof *samples, by_value);
    return samples[0];
}

static double overlap(struct bench *bench)
{
    double whole = exposed_time(bench, 0);
    double exposed = exposed_time(bench, 5 * ONWARD_MILLISECOND + 4 * (int64_t)whole);
    return exposed < whole ? 100 * (1 - exposed / whole) : 0;
}

static double idle(struct bench *bench)
{
    check(onward_barrier(bench->pair));
    int64_t start = onward_now();
    clock_t cpu = clock();
    if (bench->rank == 0) {
        check(onward_recv(bench->pair, NULL, 0, 1, DATA, NULL));
    } else {
        stay_away(ONWARD_SECOND / 2);
        check(onward_send(bench->pair, NULL, 0, 0, DATA));
    }
    return 100 * ((double)(clock() - cpu) / CLOCKS_PER_SEC) /
           ((double)(onward_now() - start) / 1e9);
}

/* Where an origin must wait for its target, this gives about the time that the target is away. */
static double atomic(struct bench *bench)
{
    double samples[SAMPLES];
    int64_t one = 1, old;
    onward_window *window;
    check(onward_window_expose(bench->pair, bench->in, sizeof one, &window));
    for (int i = 0; i < SAMPLES; i++) {
        check(onward_barrier(bench->pair));
        stay_away(bench->rank == 0 ? ONWARD_MILLISECOND : 21 * ONWARD_MILLISECOND);
        int64_t start = onward_now();
        if (bench->rank == 0) {
            check(onward_window_lock(window, 1, ONWARD_LOCK_SHARED));
            check(onward_fetch_op(window, &one, &old, ONWARD_INT64, ONWARD_SUM, 1, 0));
            check(onward_window_unlock(window, 1));
        }
        samples[i] = (double)(onward_now() - start) / 1e3;
    }
    check(onward_window_free(window));
    return median(samples);
}

static void ten_passes(struct bench *bench)
{
    onward_context *context = onward_group_context(bench->pair);
    for (int i = 0; i < 10; i++)
        check(onward_progress(context));
}

static double pass(struct bench *bench)
{
    return time_step(bench, ten_passes) / 10;
}

const struct measure measures[] = {
    {"latency", "us", "half of a round trip", latency, {8, 4 * KIB, 64 * KIB, 4 * MIB}, true},
    {"bandwidth",
     "GB/s",
     "a one-way stream, up to 64 messages at a time",
     bandwidth,
     {4 * KIB, 64 * KIB, MIB},
     true},
    {"rate", "M/s", "short messages in such a stream", rate, {8}},
    {"overlap",
     "%",
     "the share of a transfer that happens while both ranks are away",
     overlap,
     {4 * MIB}},
    {"atomic", "us", "a lock, fetch-and-add and unlock while the target is away for 20 ms", atomic},
    {"idle", "% CPU", "what a rank uses while it waits half a second", idle},
    {"pass", "ns", "one pass that finds nothing", pass},
    {0},
};
