/* The workloads on which this project is compared with Open MPI and MPICH.
 *
 * Plain MPI, so that one source runs on every library. `cases NAME [BYTES]` prints
 * one figure on rank 0. After timing, the same step runs on fresh data,
 * and a wrong byte aborts the job. */
#include "timing.h"

#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

enum { WINDOW = 64, BATCHES = 9, THREADS = 4, TAG_ACK = 32000 };

static int rank;
static int size;

/* Stands for time spent outside the library with the core free: a GPU kernel, file I/O. */
static void stay_away(double duration)
{
    struct timespec t = {(time_t)duration, (long)((duration - (double)(time_t)duration) * 1e9)};
    nanosleep(&t, NULL);
}

/* Stands for time spent outside the library with the core busy. */
static void compute(double duration)
{
    for (double end = now() + duration; now() < end;) {
    }
}

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: wrong result: %s\n", rank, what);
        MPI_Abort(WORLD, 3);
    }
}

static char *filled(size_t bytes, int value)
{
    void *buffer = NULL;
    require(posix_memalign(&buffer, 4096, bytes) == 0, "allocation");
    return memset(buffer, value, bytes);
}

static char pattern(size_t at, int seed)
{
    return (char)((size_t)seed + at * 7 + (at >> 8) + (at >> 16));
}

static void paint(char *buffer, size_t bytes, int seed)
{
    for (size_t i = 0; i < bytes; i++)
        buffer[i] = pattern(i, seed);
}

static void require_painted(const char *buffer, size_t bytes, int seed)
{
    for (size_t i = 0; i < bytes; i++)
        require(buffer[i] == pattern(i, seed), "payload");
}

/* Median seconds per call of step, over batches that rank 0 sizes to about 10 ms. */
static double time_step(void (*step)(void *), void *state)
{
    double samples[BATCHES];
    int calls = 1;
    for (int batch = -3; batch < BATCHES; batch++) {
        MPI_Bcast(&calls, 1, MPI_INT, 0, WORLD);
        double start = now();
        for (int i = 0; i < calls; i++)
            step(state);
        double each = (now() - start) / calls;
        if (batch >= 0)
            samples[batch] = each;
        else
            calls = 1 + (int)(0.01 / each);
    }
    return median(samples, BATCHES);
}

struct transfer {
    char *out, *in;
    size_t bytes;
    int window, tag;
};

/* Each side answers from the buffer it received into, so the data really crosses between caches. */
static void ping_pong(void *state)
{
    struct transfer *t = state;
    if (rank == 0)
        MPI_Send(t->in, (int)t->bytes, MPI_BYTE, 1, 0, WORLD);
    MPI_Recv(t->in, (int)t->bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(t->in, (int)t->bytes, MPI_BYTE, 0, 0, WORLD);
}

static void polled_ping_pong(void *state)
{
    struct transfer *t = state;
    MPI_Request request;
    if (rank == 0)
        MPI_Send(t->in, (int)t->bytes, MPI_BYTE, 1, 0, WORLD);
    MPI_Irecv(t->in, (int)t->bytes, MPI_BYTE, 1 - rank, 0, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(t->in, (int)t->bytes, MPI_BYTE, 0, 0, WORLD);
}

static double one_way(void (*step)(void *), size_t page_offset, size_t bytes)
{
    char *pages = filled(page_offset + bytes, rank + 1);
    struct transfer t = {.in = pages + page_offset, .bytes = bytes};
    double round_trip = time_step(step, &t);
    if (rank == 0)
        paint(t.in, bytes, 5);
    step(&t);
    require_painted(t.in, bytes, 5);
    free(pages);
    return 1e6 * round_trip / 2;
}

static double latency(size_t bytes)
{
    return one_way(ping_pong, 0, bytes);
}

static double polled_latency(size_t bytes)
{
    return one_way(polled_ping_pong, 0, bytes);
}

/* Large blocks from malloc start 16 bytes into a page, which some copy routines handle badly. */
static double malloc_latency(size_t bytes)
{
    return one_way(ping_pong, 16, bytes);
}

static void stream_window(void *state)
{
    struct transfer *t = state;
    MPI_Request requests[WINDOW];
    for (int i = 0; i < t->window; i++) {
        size_t at = (size_t)i * t->bytes;
        if (rank == 0)
            MPI_Isend(t->out + at, (int)t->bytes, MPI_BYTE, 1, t->tag, WORLD, &requests[i]);
        else
            MPI_Irecv(t->in + at, (int)t->bytes, MPI_BYTE, 0, t->tag, WORLD, &requests[i]);
    }
    MPI_Waitall(t->window, requests, MPI_STATUSES_IGNORE);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_ACK + t->tag, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_ACK + t->tag, WORLD);
}

static double seconds_per_streamed_message(size_t bytes, int window)
{
    size_t total = bytes * (size_t)window;
    struct transfer t = {filled(total, 7), filled(total, 0), bytes, window, 0};
    double each = time_step(stream_window, &t) / window;
    paint(t.out, total, 5);
    stream_window(&t);
    if (rank == 1)
        require_painted(t.in, total, 5);
    free(t.out);
    free(t.in);
    return each;
}

static double message_gap(size_t bytes)
{
    return 1e9 * seconds_per_streamed_message(bytes, WINDOW);
}

static double stream(size_t bytes)
{
    return 1e6 * seconds_per_streamed_message(bytes, 8);
}

enum { THREAD_WINDOWS = 300 };

static void *stream_from_thread(void *state)
{
    struct transfer *t = state;
    for (int i = 1; i < THREAD_WINDOWS; i++)
        stream_window(t);
    paint(t->out, t->bytes * WINDOW, t->tag);
    stream_window(t);
    return NULL;
}

static double threaded_gap(size_t bytes)
{
    pthread_t threads[THREADS];
    struct transfer t[THREADS];
    size_t total = bytes * WINDOW;
    MPI_Barrier(WORLD);
    double start = now();
    for (int i = 0; i < THREADS; i++) {
        t[i] = (struct transfer){filled(total, i + 1), filled(total, 0), bytes, WINDOW, i};
        require(pthread_create(&threads[i], NULL, stream_from_thread, &t[i]) == 0, "thread start");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        if (rank == 1)
            require_painted(t[i].in, total, i);
        free(t[i].out);
        free(t[i].in);
    }
    return 1e9 * (now() - start) / (THREADS * THREAD_WINDOWS * WINDOW);
}

static void test_once(void *request)
{
    int done;
    MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

static double empty_poll(size_t unused)
{
    (void)unused;
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD, &request);
    double each = time_step(test_once, &request);
    MPI_Barrier(WORLD);
    MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return 1e9 * each;
}

/* Time per message when one side queues `depth` tags and the other then takes them in reverse. */
static double deep_queue(size_t depth, int queueing_rank)
{
    int count = (int)depth, receiving = rank == 0;
    MPI_Request *requests = malloc(depth * sizeof *requests);
    int *values = malloc(depth * sizeof *values);
    double samples[3];
    require(requests && values, "allocation");
    for (int round = 0; round < 3; round++) {
        MPI_Barrier(WORLD);
        double start = now();
        if (rank != queueing_rank)
            MPI_Barrier(WORLD);
        for (int i = 0; i < count; i++) {
            int tag = rank == queueing_rank ? i : count - 1 - i;
            values[tag] = receiving ? -1 : tag + round;
            if (receiving)
                MPI_Irecv(&values[tag], 1, MPI_INT, 1, tag, WORLD, &requests[i]);
            else
                MPI_Isend(&values[tag], 1, MPI_INT, 0, tag, WORLD, &requests[i]);
        }
        if (rank == queueing_rank)
            MPI_Barrier(WORLD);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        samples[round] = (now() - start) / count;
        for (int tag = 0; tag < count; tag++)
            require(values[tag] == tag + round, "matched value");
    }
    free(requests);
    free(values);
    return 1e9 * median(samples, 3);
}

static double deep_posted(size_t depth)
{
    return deep_queue(depth, 0);
}

static double deep_early(size_t depth)
{
    return deep_queue(depth, 1);
}

struct sum {
    double *mine, *total;
    int count;
};

static struct sum new_sum(size_t bytes)
{
    struct sum s = {(double *)filled(bytes, 0), (double *)filled(bytes, 0),
                    (int)(bytes / sizeof(double))};
    for (int i = 0; i < s.count; i++)
        s.mine[i] = rank + i;
    return s;
}

static void check_and_free_sum(struct sum *s)
{
    for (int i = 0; i < s->count; i++)
        require(s->total[i] == (double)size * i + size * (size - 1) / 2.0, "sum");
    free(s->mine);
    free(s->total);
}

static void sum_once(void *state)
{
    struct sum *s = state;
    MPI_Allreduce(s->mine, s->total, s->count, MPI_DOUBLE, MPI_SUM, WORLD);
}

static double allreduce(size_t bytes)
{
    struct sum s = new_sum(bytes);
    double each = time_step(sum_once, &s);
    memset(s.total, 0, bytes);
    sum_once(&s);
    check_and_free_sum(&s);
    return 1e6 * each;
}

/* Time inside the library when a non-blocking sum has had 20 ms to finish by itself. */
static double exposed_sum(size_t bytes)
{
    struct sum s = new_sum(bytes);
    double samples[BATCHES], worst;
    for (int i = 0; i < BATCHES; i++) {
        MPI_Request request;
        memset(s.total, 0, bytes);
        MPI_Barrier(WORLD);
        double start = now();
        MPI_Iallreduce(s.mine, s.total, s.count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
        samples[i] = now() - start;
        stay_away(0.02);
        start = now();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        samples[i] += now() - start;
    }
    double mine = median(samples, BATCHES);
    MPI_Allreduce(&mine, &worst, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    check_and_free_sum(&s);
    return 1e6 * worst;
}

/* How long a send takes whose receiver posted the receive and then computes for 50 ms. */
static double busy_receiver(size_t bytes)
{
    char *buffer = filled(bytes, 0);
    double samples[BATCHES] = {0};
    for (int i = 0; i < BATCHES; i++) {
        MPI_Request request;
        if (rank == 1)
            MPI_Irecv(buffer, (int)bytes, MPI_BYTE, 0, 0, WORLD, &request);
        else
            paint(buffer, bytes, i);
        MPI_Barrier(WORLD);
        if (rank == 1) {
            compute(0.05);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            require_painted(buffer, bytes, i);
        } else {
            compute(0.001);
            double start = now();
            MPI_Send(buffer, (int)bytes, MPI_BYTE, 1, 0, WORLD);
            samples[i] = now() - start;
        }
    }
    free(buffer);
    return 1e6 * median(samples, BATCHES);
}

static volatile uint64_t work_result;

/* Wall time of a fixed computation while a receive is pending: what progress steals from the
 * program. */
static double compute_time(size_t steps)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    double start = now();
    uint64_t x = 1;
    for (size_t i = 0; i < steps; i++)
        x = (x ^ (x >> 7)) * 6364136223846793005U + i;
    work_result = x;
    double elapsed = now() - start;
    MPI_Barrier(WORLD);
    MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return 1e3 * elapsed;
}

/* CPU that rank 0's process uses, as a share of one core, while it waits a second for a message. */
static double idle_cpu(size_t unused)
{
    (void)unused;
    MPI_Barrier(WORLD);
    double wall = now(), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        stay_away(1.0);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    }
    return 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (now() - wall);
}

/* One-way time to a receiver that has waited 20 ms: the price of going to sleep. */
static double wake_up(size_t unused)
{
    (void)unused;
    double samples[25] = {0}, sent;
    for (int i = 0; i < 25; i++) {
        if (rank == 0) {
            MPI_Recv(&sent, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE);
            samples[i] = now() - sent;
        } else {
            compute(0.02);
            sent = now();
            MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, WORLD);
        }
    }
    return 1e6 * median(samples, 25);
}

static double resident_peak_mib(void)
{
    char line[128];
    double kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    require(status != NULL, "/proc/self/status");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtod(line + 6, NULL);
    fclose(status);
    return kib / 1024;
}

/* Peak memory of both ranks when 1 KiB messages pour in while the receiver waits on something else.
 */
static double flood(size_t messages)
{
    char buffer[KIB] = {0};
    int arrived;
    MPI_Barrier(WORLD);
    for (double end = now() + 0.7; rank == 0 && now() < end;)
        MPI_Iprobe(0, 1, WORLD, &arrived, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < messages; i++) {
        if (rank == 1) {
            memcpy(buffer, &i, sizeof i);
            MPI_Send(buffer, sizeof buffer, MPI_BYTE, 0, 0, WORLD);
        } else {
            MPI_Recv(buffer, sizeof buffer, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
            require(memcmp(buffer, &i, sizeof i) == 0, "flood order");
        }
    }
    double mine = resident_peak_mib(), both;
    MPI_Allreduce(&mine, &both, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return both;
}

/* Does nothing: the caller times the whole job. */
static double start_up(size_t unused)
{
    (void)unused;
    MPI_Barrier(WORLD);
    return 0;
}

static const struct {
    const char *name;
    double (*run)(size_t);
    size_t argument;
} cases[] = {
    {"latency-8", latency, 8},
    {"polled-8", polled_latency, 8},
    {"latency-4k", latency, 4 * KIB},
    {"latency-64k", latency, 64 * KIB},
    {"latency-4m", latency, 4 * MIB},
    {"malloc-4m", malloc_latency, 4 * MIB},
    {"stream-1m", stream, MIB},
    {"gap-8", message_gap, 8},
    {"threads-8", threaded_gap, 8},
    {"empty-poll", empty_poll, 0},
    {"deep-posted", deep_posted, 10000},
    {"deep-early", deep_early, 10000},
    {"allreduce-8", allreduce, 8},
    {"allreduce-4m", allreduce, 4 * MIB},
    {"exposed-sum", exposed_sum, 4 * MIB},
    {"busy-receiver", busy_receiver, 4 * MIB},
    {"compute", compute_time, 200000000},
    {"idle-cpu", idle_cpu, 0},
    {"wake-up", wake_up, 0},
    {"flood", flood, 1000000},
    {"start-up", start_up, 0},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc >= 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        int wanted = cases[i].run == threaded_gap ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
            provided;
        MPI_Init_thread(&argc, &argv, wanted, &provided);
        MPI_Comm_rank(WORLD, &rank);
        MPI_Comm_size(WORLD, &size);
        require(provided >= wanted && size >= 2, "thread level and at least two ranks");
        double figure = cases[i].run(argc > 2 ? strtoul(argv[2], NULL, 10) : cases[i].argument);
        if (rank == 0)
            printf("figure %.6g\n", figure);
        MPI_Finalize();
        return 0;
    }
    fprintf(stderr, "usage: cases NAME [BYTES]\n");
    return 2;
}
