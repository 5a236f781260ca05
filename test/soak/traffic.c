/* One rank of a soak: random traffic, with every byte checked. Each thread has a group of its own.
 * Its ranks draw the same plan for a round from one seed, and their own timing from another. */
#include "soak.h"

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGES = 48, THREADS_MAX = 2 };

struct worker {
    pthread_t thread;
    onward_group *group, *idle;
    unsigned index;
    uint64_t plan, own;
    int64_t deadline, messages, bytes, actives_due;
    _Atomic int64_t actives_run;
};

struct message {
    int from, to, tag;
    size_t length;
    uint64_t seed;
    char *out, *in;
};

static int rank, size;
static _Thread_local struct worker *self;

static unsigned below(uint64_t *seed, unsigned limit)
{
    return (unsigned)(random_next(seed) % limit);
}

static size_t some_length(void)
{
    unsigned most = below(&self->plan, 32) == 0 ? 22 : 17;
    return below(&self->plan, 1U << below(&self->plan, most + 1));
}

/* Long enough, now and then, for the peers to fall asleep and a helper to take over. */
static void dawdle(void)
{
    if (below(&self->own, 200) == 0)
        pause_for(below(&self->own, 1500) * ONWARD_MICROSECOND);
    else if (below(&self->own, 8) == 0)
        assert_true(onward_progress(onward_group_context(self->group)) >= 0);
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    memcpy(piece, (char *)from->state + offset, length);
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    memcpy((char *)to->state + offset, piece, length);
}

static struct onward_buffer some_buffer(char *memory, size_t length)
{
    static const struct onward_layout layout = {pack, unpack};
    return below(&self->own, 6) == 0 ? (struct onward_buffer){NULL, length, &layout, memory}
                                     : (struct onward_buffer){memory, length};
}

static int on_active(int source, const void *data, size_t length, void *worker)
{
    assert_painted(data, length, length + (size_t)source);
    ((struct worker *)worker)->actives_run++;
    return ONWARD_OK;
}

static bool actives_are_in(void *argument)
{
    const struct worker *worker = argument;
    return worker->actives_run >= worker->actives_due;
}

static void start_send(struct message *message, onward_request **request)
{
    message->out = malloc(message->length + 1);
    paint(message->out, message->length, message->seed);
    struct onward_buffer buffer = some_buffer(message->out, message->length);
    assert_ok(onward_isend_buffer(self->group, &buffer, message->to, message->tag,
                                  below(&self->own, 8) == 0 ? ONWARD_SYNCHRONOUS : 0, request));
}

/* Receives are posted in the order of the sends, so a wildcard tag must get this very message. */
static void start_receive(struct message *message, onward_request **request)
{
    message->in = calloc(message->length + 1, 1);
    struct onward_buffer buffer = some_buffer(message->in, message->length + 1);
    int tag = below(&self->own, 4) == 0 ? ONWARD_ANY_TAG : message->tag;
    onward_message *taken;
    if (below(&self->own, 4) == 0 &&
        onward_probe(self->group, message->from, tag, 0, NULL, &taken) == 0)
        assert_ok(onward_irecv_message(taken, &buffer, request));
    else
        assert_ok(onward_irecv_buffer(self->group, &buffer, message->from, tag, request));
}

static void exchange_messages(void)
{
    struct message messages[MESSAGES];
    onward_request *sends[MESSAGES] = {0}, *receives[MESSAGES] = {0};
    size_t count = 1 + below(&self->plan, MESSAGES);
    for (struct message *message = messages; message < messages + count; message++) {
        *message = (struct message){.from = (int)below(&self->plan, (unsigned)size)};
        message->to = (int)below(&self->plan, (unsigned)size);
        message->tag = (int)below(&self->plan, 4);
        message->length = some_length();
        message->seed = self->plan;
        self->messages++;
        self->bytes += (int64_t)message->length;
    }
    for (size_t sent = 0, posted = 0; sent < count || posted < count; dawdle()) {
        bool send = posted == count || (sent < count && below(&self->own, 2));
        size_t i = send ? sent++ : posted++;
        if (send && messages[i].from == rank)
            start_send(&messages[i], &sends[i]);
        if (!send && messages[i].to == rank)
            start_receive(&messages[i], &receives[i]);
    }
    for (size_t i = 0; i < count; i++) {
        struct message *message = &messages[i];
        struct onward_result result;
        assert_ok(onward_wait(&sends[i], NULL));
        if (message->out)
            memset(message->out, 0, message->length); /* a complete send needs it no more */
        assert_ok(onward_wait(&receives[i], &result));
        if (message->in) {
            assert_true(result.source == message->from && result.tag == message->tag);
            assert_true(result.length == message->length && message->in[message->length] == 0);
            assert_painted(message->in, message->length, message->seed);
        }
        free(message->out);
        free(message->in);
    }
}

/* Their tags differ, so both of these must come back cancelled. */
static void cancel_a_pair(void)
{
    onward_request *send, *receive;
    uint64_t word = 0;
    assert_ok(onward_irecv(self->idle, &word, sizeof word, ONWARD_ANY_SOURCE, 0, &receive));
    assert_ok(onward_isend_buffer(self->idle, &(struct onward_buffer){&word, sizeof word},
                                  (int)below(&self->own, (unsigned)size), 1, ONWARD_SYNCHRONOUS,
                                  &send));
    dawdle();
    onward_cancel(send);
    onward_cancel(receive);
    assert_int_equal(onward_wait(&send, NULL), ONWARD_ERR_CANCELLED);
    assert_int_equal(onward_wait(&receive, NULL), ONWARD_ERR_CANCELLED);
}

/* The messages move while a broadcast, a reduction and an active message are under way. */
static void run_round(void)
{
    onward_context *context = onward_group_context(self->group);
    onward_request *requests[3] = {0};
    int root = (int)below(&self->plan, (unsigned)size),
        target = (int)below(&self->plan, (unsigned)size);
    size_t length = some_length(), active_length = length % ONWARD_ACTIVE_MAX;
    char *cast = calloc(length + 1, 1), *active = malloc(active_length + 1);
    uint64_t seed = self->plan, sum = seed + (uint64_t)rank;
    if (rank == root) {
        paint(cast, length, seed);
        paint(active, active_length, active_length + (size_t)rank);
        assert_ok(
            onward_isend_active(context, active, active_length, target, self->index, &requests[0]));
    }
    self->actives_due += rank == target;
    assert_ok(onward_ibroadcast(self->group, cast, length, root, &requests[1]));
    assert_ok(
        onward_iallreduce(self->group, &sum, &sum, 1, ONWARD_UINT64, ONWARD_SUM, &requests[2]));
    exchange_messages();
    if (below(&self->own, 4) == 0)
        cancel_a_pair();
    assert_ok(onward_wait_all(3, requests, ONWARD_FOREVER, NULL));
    assert_ok(onward_wait_until(context, actives_are_in, self, ONWARD_FOREVER));
    assert_painted(cast, length, seed);
    assert_int_equal(sum, seed * (uint64_t)size + (uint64_t)(size * (size - 1) / 2));
    free(active);
    free(cast);
}

static void *work(void *worker)
{
    self = worker;
    for (bool more = true; more;) {
        run_round();
        more = onward_now() < self->deadline;
        assert_ok(onward_broadcast(self->group, &more, sizeof more, 0));
    }
    assert_int_equal(self->actives_run, self->actives_due);
    return NULL;
}

static void work_for(int64_t time, struct worker *workers, int threads)
{
    for (int i = 0; i < threads; i++) {
        workers[i].deadline = onward_now() + time;
        if (i > 0)
            assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    work(workers);
    for (int i = 1; i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    assert_ok(onward_barrier(workers->group));
}

/* All but the last in KiB. UNTOUCHED is heap that is allocated and not yet resident. */
enum { HEAP, RESIDENT, UNTOUCHED, DESCRIPTORS, GAUGES };

static void measure(int64_t gauges[GAUGES])
{
    malloc_trim(0);
    gauges[HEAP] = (int64_t)heap_in_use() / 1024;
    char text[128];
    FILE *statm = fopen("/proc/self/statm", "re");
    assert_non_null(fgets(text, sizeof text, statm));
    fclose(statm);
    char *rest;
    gauges[RESIDENT] = strtol(strchr(text, ' '), &rest, 10) * getpagesize() / 1024;
    int64_t anonymous = gauges[RESIDENT] - strtol(rest, NULL, 10) * getpagesize() / 1024;
    gauges[UNTOUCHED] = gauges[HEAP] > anonymous ? gauges[HEAP] - anonymous : 0;
    DIR *descriptors = opendir("/proc/self/fd");
    for (gauges[DESCRIPTORS] = 0; readdir(descriptors);)
        gauges[DESCRIPTORS]++;
    closedir(descriptors);
}

/* Pools and rings reach their full size only after some seconds. */
static void judge_growth(int64_t time, int64_t untouched, const int64_t growth[GAUGES])
{
    if (time < 10 * ONWARD_SECOND) {
        assert_null(getenv("IDLE")); /* `make check-idle` must allow for every job */
        return;
    }
    assert_true(growth[HEAP] < 1024 && growth[DESCRIPTORS] < size); /* one for a peer may be late */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    (void)untouched; /* these hoard freed memory */
#else
    /* libfabric allocates its pools and queues whole, and takes minutes to go once round them. */
    assert_true(growth[RESIDENT] < 4096 + untouched);
#endif
}

void soak_rank(int64_t time, int threads, uint64_t seed)
{
    onward_group *world;
    mallopt(M_ARENA_MAX, 1); /* malloc_trim() leaves the top of any other arena resident */
    assert_ok(onward_init(threads > 1 ? ONWARD_INIT_THREADS : 0, &world));
    rank = onward_group_rank(world);
    size = onward_group_size(world);
    static struct worker workers[THREADS_MAX];
    for (struct worker *worker = workers; worker < workers + threads; worker++) {
        worker->index = (unsigned)(worker - workers);
        worker->plan = random_next(&seed);
        worker->own = worker->plan + 1 + (uint64_t)rank;
        assert_ok(onward_group_dup(world, &worker->group));
        assert_ok(onward_group_dup(world, &worker->idle));
        assert_ok(
            onward_handler_set(onward_group_context(world), worker->index, on_active, worker));
    }
    int64_t settled[GAUGES], last[GAUGES], growth[GAUGES];
    work_for(time / 4, workers, threads);
    measure(settled);
    assert_ok(onward_barrier(world));
    work_for(time - time / 4, workers, threads);
    measure(last);
    for (int i = 0; i < GAUGES; i++)
        growth[i] = last[i] - settled[i];
    assert_ok(onward_allreduce(world, growth, growth, GAUGES, ONWARD_INT64, ONWARD_MAX));
    assert_ok(onward_allreduce(world, settled, settled, GAUGES, ONWARD_INT64, ONWARD_MAX));
    assert_ok(onward_allreduce(world, last, last, GAUGES, ONWARD_INT64, ONWARD_MAX));
    if (rank == 0)
        printf("%" PRId64 " messages, %" PRId64 " MiB; heap %" PRId64 " KiB (%+" PRId64
               "), resident %" PRId64 " KiB (%+" PRId64 "), descriptors %+" PRId64 "\n",
               workers[0].messages + workers[1].messages,
               (workers[0].bytes + workers[1].bytes) >> 20, last[HEAP], growth[HEAP],
               last[RESIDENT], growth[RESIDENT], growth[DESCRIPTORS]);
    assert_ok(onward_finalize());
    if (rank == 0)
        judge_growth(time, settled[UNTOUCHED], growth);
}
