/* Threads of many ranks make seeded random accesses, and the window must end as a model says.
 *
 * Each part has a patch for each thread of the job, which only that thread uses, so it knows what
 * every access must return. It also has sums that all add to, which each rank can work out by
 * replaying every thread's seed; tickets, which must come out once each; and a pair of words that
 * are equal whenever the lock is free. */
#include "framework/rma/setting.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 4, THREADS = 2, PATCH = 40000, SUMS = 9000, RUN = 3, GAP = 2 };

static int ranks, steps = 100;

struct part {
    uint32_t patches[RANKS * THREADS][PATCH];
    uint32_t sums[SUMS];
    uint64_t tickets, swapped, pair[2];
};

struct worker {
    onward_window *window;
    const uint64_t *bases; /* of the parts, in a dynamic window */
    int id;
    uint64_t seed;
    uint64_t ticket_sums[RANKS];
    uint32_t model[RANKS][PATCH];
    uint32_t in[PATCH], out[PATCH];
};

static size_t some_count(uint64_t *seed, size_t most)
{
    static const size_t limits[] = {1, 4, 300, 300, 5000, PATCH};
    size_t limit = limits[random_next(seed) % COUNT(limits)];
    return 1 + random_next(seed) % (limit < most ? limit : most);
}

/* A shape of runs of words, with gaps between. */
static size_t list_runs(void *unused, size_t position, size_t length, struct onward_extent *extents,
                        size_t capacity)
{
    size_t count = 0;
    (void)unused;
    for (size_t end = position + length; position < end && count < capacity; count++) {
        size_t run = position / (4 * RUN), within = position % (4 * RUN), rest = 4 * RUN - within;
        size_t whole = within == 0 && run % 7 == 0 ? (end - position) / rest : 0;
        extents[count] = (struct onward_extent){
            run * 4 * (RUN + GAP) + within, rest < end - position ? rest : end - position,
            1 + (whole ? (whole - 1) % 50 : 0), 4 * (RUN + GAP)};
        position += extents[count].length * extents[count].count;
    }
    return count;
}

static const struct onward_shape runs = {list_runs};

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    memcpy(piece, (char *)from->state + offset, length);
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    memcpy((char *)to->state + offset, piece, length);
}

static struct onward_buffer some_buffer(uint64_t *seed, void *data, size_t length)
{
    static const struct onward_layout indirect = {pack, unpack};
    return random_next(seed) % 4 ? (struct onward_buffer){data, length}
                                 : (struct onward_buffer){NULL, length, &indirect, data};
}

static void use_patch(struct worker *worker, int rank)
{
    uint64_t *seed = &worker->seed;
    enum onward_verb verb = random_next(seed) % ONWARD_COMPARE_SWAP;
    bool shaped = random_next(seed) % 3 == 0, writes = verb != ONWARD_GET && verb != ONWARD_FETCH;
    bool fetches = !writes || (verb != ONWARD_PUT && random_next(seed) % 2);
    size_t count = some_count(seed, shaped ? PATCH / 8 : PATCH);
    size_t span = shaped ? (count / RUN + 1) * (RUN + GAP) : count;
    size_t first = random_next(seed) % (PATCH - span + 1);
    struct onward_access access = {
        verb,
        rank,
        worker->bases[rank] + 4 * ((size_t)worker->id * PATCH + first),
        .element = 4,
        .operation = ONWARD_PREDEFINED(ONWARD_UINT32, ONWARD_BIT_XOR),
        .shape = shaped ? &runs : NULL,
        .span = 4 * span,
    };
    uint32_t noise = (uint32_t)random_next(seed);
    for (size_t i = 0; i < count; i++)
        worker->in[i] = noise * (uint32_t)(i + 1);
    if (writes)
        access.in = some_buffer(seed, worker->in, 4 * count);
    if (fetches)
        access.out = some_buffer(seed, worker->out, 4 * count);

    onward_request *request = NULL;
    bool by_request = random_next(seed) % 2;
    assert_ok(onward_access_start(worker->window, &access, by_request ? &request : NULL));
    assert_ok(by_request ? onward_wait(&request, NULL) : onward_flush_local(worker->window, rank));
    for (size_t i = 0; i < count; i++) {
        uint32_t *word =
            &worker->model[rank][first + (shaped ? i / RUN * (RUN + GAP) + i % RUN : i)];
        if (fetches && worker->out[i] != *word)
            fail_msg("verb %d of %zu words to rank %d: word %zu is wrong", verb, count, rank, i);
        *word = verb == ONWARD_COMBINE ? *word ^ worker->in[i] : writes ? worker->in[i] : *word;
        worker->in[i] = 0; /* it is free */
    }
    assert_ok(onward_flush(worker->window, random_next(seed) % 4 ? rank : ONWARD_ALL_RANKS));
}

/* What thread `id` adds at one step. */
struct addition {
    int rank;
    size_t first, count;
};

static struct addition addition_at(int id, int step)
{
    uint64_t seed = 1 + (uint64_t)(id * steps + step) * 0x9e3779b97f4a7c15;
    struct addition addition = {(int)(random_next(&seed) % (unsigned)ranks), 0,
                                some_count(&seed, SUMS)};
    addition.first = random_next(&seed) % 2 ? 0 : random_next(&seed) % (SUMS - addition.count + 1);
    return addition;
}

static void add(struct worker *worker, struct addition addition)
{
    for (size_t i = 0; i < addition.count; i++)
        worker->in[i] = 1;
    assert_ok(onward_accumulate(
        worker->window, worker->in, addition.count, ONWARD_UINT32, ONWARD_SUM, addition.rank,
        worker->bases[addition.rank] + offsetof(struct part, sums) + 4 * addition.first));
    assert_ok(onward_flush_local(worker->window, addition.rank));
}

static void take_ticket(struct worker *worker, int rank)
{
    uint64_t one = 1, ticket, expected, found = 0, base = worker->bases[rank];
    assert_ok(onward_fetch_op(worker->window, &one, &ticket, ONWARD_UINT64, ONWARD_SUM, rank,
                              base + offsetof(struct part, tickets)));
    do {
        uint64_t desired = (expected = found) + 1;
        assert_ok(onward_compare_swap(worker->window, &expected, &desired, &found, 8, rank,
                                      base + offsetof(struct part, swapped)));
        assert_ok(onward_flush_local(worker->window, rank));
    } while (found != expected);
    worker->ticket_sums[rank] += ticket * ticket + found * found;
}

/* A lock belongs to a rank, so each thread has targets of its own. */
static void use_lock(struct worker *worker, int rank, bool writes)
{
    uint64_t pair[2], at = worker->bases[rank] + offsetof(struct part, pair);
    assert_ok(onward_window_lock(worker->window, rank,
                                 writes ? ONWARD_LOCK_EXCLUSIVE : ONWARD_LOCK_SHARED));
    assert_ok(onward_get(worker->window, pair, sizeof pair, rank, at));
    assert_ok(onward_flush(worker->window, rank));
    assert_int_equal(pair[0], pair[1]);
    for (int i = 0; writes && i < 2; i++) {
        pair[i]++;
        assert_ok(onward_put(worker->window, &pair[i], 8, rank, at + 8 * (size_t)i));
        if (i == 0)
            assert_ok(onward_flush(worker->window, rank));
    }
    assert_ok(onward_window_unlock(worker->window, rank));
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (int step = 0; step < steps; step++) {
        use_patch(worker, (int)(random_next(&worker->seed) % (unsigned)ranks));
        add(worker, addition_at(worker->id, step));
        take_ticket(worker, step % ranks);
        use_lock(worker, (step / 2 * THREADS + worker->id % THREADS) % ranks, step % 2);
    }
    return NULL;
}

static void check_part(const struct part *part, int rank, uint64_t ticket_sum)
{
    static uint32_t sums[SUMS];
    uint64_t tickets = 0, writes = 0, squares = 0;
    memset(sums, 0, sizeof sums);
    for (int id = 0; id < ranks * THREADS; id++) {
        for (int step = 0; step < steps; step++) {
            struct addition addition = addition_at(id, step);
            for (size_t i = 0; addition.rank == rank && i < addition.count; i++)
                sums[addition.first + i]++;
            if (step % ranks == rank) {
                squares += 2 * tickets * tickets;
                tickets++;
            }
            writes += step % 2 && (step / 2 * THREADS + id % THREADS) % ranks == rank;
        }
    }
    assert_memory_equal(part->sums, sums, sizeof sums);
    assert_int_equal(part->tickets, tickets);
    assert_int_equal(part->swapped, tickets);
    assert_int_equal(ticket_sum, squares);
    assert_int_equal(part->pair[0], writes);
}

static void run_model(onward_group *world, enum onward_window_kind kind)
{
    int rank = onward_group_rank(world);
    ranks = onward_group_size(world);
    struct part *own = calloc(1, sizeof *own);
    struct worker *workers = calloc(THREADS, sizeof *workers);
    uint64_t base = kind == ONWARD_WINDOW_DYNAMIC ? (uintptr_t)own : 0, bases[RANKS];
    onward_window *window;
    struct onward_part part;
    assert_true(own && workers);
    assert_ok(
        onward_window_create(world, &(struct onward_window_spec){kind, own, sizeof *own}, &window));
    if (base)
        assert_ok(onward_window_attach(window, own, sizeof *own));
    assert_ok(onward_window_part(window, rank, &part));
    assert_ok(onward_allgather(world, &base, bases, sizeof base));

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i].window = window;
        workers[i].bases = bases;
        workers[i].id = rank * THREADS + i;
        workers[i].seed = 0x5eed + 1000 * (uint64_t)workers[i].id + kind;
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    uint64_t ticket_sums[RANKS] = {0};
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        for (int target = 0; target < ranks; target++)
            ticket_sums[target] += workers[i].ticket_sums[target];
    }
    assert_ok(onward_window_fence(window));
    assert_ok(onward_allreduce(world, ticket_sums, ticket_sums, (size_t)ranks, ONWARD_UINT64,
                               ONWARD_SUM));
    check_part(base ? own : part.address, rank, ticket_sums[rank]);
    for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
        for (int target = 0; target < ranks; target++) {
            assert_ok(onward_get(window, worker->out, sizeof worker->out, target,
                                 bases[target] + (size_t)worker->id * sizeof worker->out));
            assert_ok(onward_flush(window, target));
            assert_int_equal(memcmp(worker->out, worker->model[target], sizeof worker->out), 0);
        }
    }
    assert_ok(onward_window_free(window));
    free(workers);
    free(own);
}

static void each_kind(onward_group *world)
{
    run_model(world, ONWARD_WINDOW_ALLOCATED);
    run_model(world, ONWARD_WINDOW_EXPOSED);
    run_model(world, ONWARD_WINDOW_DYNAMIC);
}

/* Each word is reached by its owner, by a rank of its host, and by fragments. */
static void across_hosts(onward_group *world)
{
    ranks_per_host = 2;
    steps = 50;
    assert_ok(onward_init(ONWARD_INIT_THREADS, &world));
    assert_string_equal(
        onward_route_name(onward_group_context(world), onward_group_rank(world) ^ 2), "tcp");
    each_kind(world);
    assert_ok(onward_finalize());
}

static void kernel_copies_denied_to_some(onward_group *world)
{
    assert_ok(onward_init(ONWARD_INIT_THREADS, &world));
    kernel_copies_denied = onward_group_rank(world) % 2;
    run_model(world, ONWARD_WINDOW_EXPOSED);
    assert_ok(onward_finalize());
}

#ifdef WITH_FABRIC
static void over_a_fabric(onward_group *world)
{
    steps = 16;
    run_model(world, ONWARD_WINDOW_EXPOSED);
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        /* Only ranks that have CPUs of their own hand accesses off. */
        {SCENARIO(each_kind), .ranks = 2, .flags = ONWARD_INIT_THREADS, .mca = "btl=self,sm"},
        {SCENARIO(each_kind), .ranks = RANKS, .flags = ONWARD_INIT_THREADS, .mca = "btl=self,sm"},
        {SCENARIO(across_hosts), .ranks = RANKS, .own_init = true,
         .mca = "btl=self,sm,tcp " SEVERAL_HOSTS},
        {SCENARIO(kernel_copies_denied_to_some), .ranks = RANKS, .own_init = true},
#ifdef WITH_FABRIC
        {SCENARIO(over_a_fabric), .ranks = RANKS, .flags = ONWARD_INIT_THREADS,
         .mca = "btl=self,mx"},
#endif
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("progress=default", "progress=async"));
}
