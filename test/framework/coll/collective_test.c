/* Every collective against a model, over a sweep of lengths, roots, layouts and ways to call it.
 * Each job runs the sweep on groups of several sizes. */
#include "coll/plan.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 19, GAP = 0x5a };

/* A layout with a gap after every RUN bytes, which divides no element, block or piece. */
enum { RUN = 13, STRIDE = 16 };

static int unreleased;

static size_t spread(size_t offset)
{
    return offset / RUN * STRIDE + offset % RUN;
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    assert_true(offset + length <= from->length);
    for (size_t i = 0; i < length; i++)
        ((char *)piece)[i] = ((char *)from->data)[spread(offset + i)];
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    assert_true(offset + length <= to->length);
    for (size_t i = 0; i < length; i++)
        ((char *)to->data)[spread(offset + i)] = ((const char *)piece)[i];
}

static void release(const struct onward_buffer *buffer)
{
    (void)buffer;
    unreleased--;
}

static const struct onward_layout gapped = {pack, unpack, release};

/* An element is the map x -> ax + b, as two halves. Composing maps does not commute. */
static uint64_t compose(uint64_t first, uint64_t then)
{
    uint32_t a = (uint32_t)(first >> 32) | 1, b = (uint32_t)first;
    uint32_t c = (uint32_t)(then >> 32) | 1, d = (uint32_t)then;
    return (uint64_t)(a * c) << 32 | (uint32_t)(b * c + d);
}

static void compose_all(const void *left, const void *right, void *out, size_t count, void *state)
{
    for (size_t i = 0; i < count * *(size_t *)state; i++)
        ((uint64_t *)out)[i] = compose(((const uint64_t *)left)[i], ((const uint64_t *)right)[i]);
}

static void release_reduction(void *state)
{
    (void)state;
    unreleased--;
}

struct trial {
    onward_group *group;
    int rank, size;
    struct onward_collective collective;
    size_t words;  /* in an average block */
    size_t width;  /* words in an element */
    bool ordered;  /* the reduction does not commute */
    bool uneven;   /* blocks differ in length, and some are empty */
    bool blocking; /* which ranks need not agree on */
    uint64_t layouts;
    struct onward_buffer buffers[2 * MAX_RANKS + 2], ins[MAX_RANKS], outs[MAX_RANKS];
    size_t buffer_count;
};

/* Word `i` of what rank `from` has for rank `to`. */
static uint64_t word(int from, int to, size_t i)
{
    uint64_t seed = (uint64_t)(from * MAX_RANKS + to + 1) << 32 | i;
    return seed * UINT64_C(0x9e3779b97f4a7c15) | UINT64_C(1) << 32;
}

/* The same either way round, as an exchange in place needs. */
static size_t words_between(const struct trial *trial, int a, int b)
{
    return trial->width * (trial->uneven ? trial->words * (size_t)((a + b) % 3) : trial->words);
}

static struct onward_buffer new_buffer(struct trial *trial, size_t words)
{
    size_t length = words * sizeof(uint64_t);
    bool gaps = trial->layouts && random_next(&trial->layouts) >> 20 & 1;
    size_t room = (gaps ? spread(length) : length) + 1;
    struct onward_buffer buffer = {memset(malloc(room), GAP, room), length, gaps ? &gapped : NULL};
    unreleased += gaps;
    return trial->buffers[trial->buffer_count++] = buffer;
}

static void put(const struct onward_buffer *buffer, size_t at, uint64_t value)
{
    if (buffer->layout)
        unpack(buffer, at * sizeof value, &value, sizeof value);
    else
        ((uint64_t *)buffer->data)[at] = value;
}

static void fill(const struct onward_buffer *buffer, size_t at, size_t words, int from, int to)
{
    for (size_t i = 0; i < words; i++)
        put(buffer, at + i, word(from, to, i));
}

/* Checks for the words of ranks `from` up to `end`, reduced in order if there are several. */
static void expect(const struct trial *trial, const struct onward_buffer *buffer, size_t at,
                   size_t words, int from, int end, int to)
{
    for (size_t i = 0; i < words; i++) {
        uint64_t wanted = word(from, to, i), found;
        for (int rank = from + 1; rank < end; rank++)
            wanted =
                trial->ordered ? compose(wanted, word(rank, to, i)) : wanted + word(rank, to, i);
        if (buffer->layout)
            pack(buffer, (at + i) * sizeof found, &found, sizeof found);
        else
            found = ((uint64_t *)buffer->data)[at + i];
        if (found != wanted)
            fail_msg("kind %d, rank %d of %d, root %d, %zu words, in place %d: word %zu is wrong",
                     trial->collective.kind, trial->rank, trial->size, trial->collective.root,
                     trial->words, trial->collective.in_place, at + i);
    }
}

static void run(struct trial *trial)
{
    if (trial->blocking) {
        assert_ok(onward_collective_run(trial->group, &trial->collective));
        return;
    }
    /* The description need not outlive the call. */
    struct onward_collective copy = trial->collective;
    struct onward_buffer ins[MAX_RANKS], outs[MAX_RANKS];
    copy.ins = copy.ins ? memcpy(ins, copy.ins, sizeof ins) : NULL;
    copy.outs = copy.outs ? memcpy(outs, copy.outs, sizeof outs) : NULL;
    onward_request *request;
    assert_ok(onward_collective_start(trial->group, &copy, &request));
    explicit_bzero(&copy, sizeof copy);
    explicit_bzero(ins, sizeof ins);
    explicit_bzero(outs, sizeof outs);
    assert_ok(onward_wait(&request, NULL));
}

/* A block for each rank: in a list if they are uneven, or else in one buffer. */
struct blocks {
    const struct onward_buffer *buffers[MAX_RANKS];
    size_t at[MAX_RANKS], words[MAX_RANKS];
};

static struct blocks new_blocks(struct trial *trial, bool in, int partner)
{
    struct onward_collective *collective = &trial->collective;
    struct onward_buffer *list = in ? trial->ins : trial->outs;
    struct onward_buffer *all = in ? &collective->in : &collective->out;
    struct blocks blocks;
    if (trial->uneven)
        *(in ? &collective->ins : &collective->outs) = list;
    else
        *all = new_buffer(trial, words_between(trial, 0, 0) * (size_t)trial->size);
    for (int i = 0; i < trial->size; i++) {
        blocks.words[i] = words_between(trial, i, partner);
        blocks.at[i] = trial->uneven ? 0 : blocks.words[i] * (size_t)i;
        blocks.buffers[i] = trial->uneven ? &list[i] : all;
        if (trial->uneven)
            list[i] = new_buffer(trial, blocks.words[i]);
    }
    return blocks;
}

static void try_broadcast(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    size_t words = trial->words * (size_t)trial->size + trial->words % 7;
    collective->out = new_buffer(trial, words);
    if (trial->rank == collective->root)
        fill(&collective->out, 0, words, trial->rank, 0);
    run(trial);
    expect(trial, &collective->out, 0, words, collective->root, 0, 0);
}

static void try_gather(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    int me = trial->rank;
    bool receives = collective->kind >= ONWARD_ALLGATHER || me == collective->root;
    struct blocks out = receives ? new_blocks(trial, false, 0) : (struct blocks){0};
    size_t words = words_between(trial, me, 0);
    if ((collective->in_place &= receives)) {
        fill(out.buffers[me], out.at[me], words, me, 0);
    } else {
        collective->in = new_buffer(trial, words);
        fill(&collective->in, 0, words, me, 0);
    }
    run(trial);
    for (int i = 0; receives && i < trial->size; i++)
        expect(trial, out.buffers[i], out.at[i], out.words[i], i, 0, 0);
}

static void try_scatter(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    bool root = trial->rank == collective->root;
    struct blocks in = root ? new_blocks(trial, true, 0) : (struct blocks){0};
    for (int i = 0; root && i < trial->size; i++)
        fill(in.buffers[i], in.at[i], in.words[i], 0, i);
    size_t words = words_between(trial, trial->rank, 0);
    if (!(collective->in_place &= root))
        collective->out = new_buffer(trial, words);
    run(trial);
    if (!collective->in_place)
        expect(trial, &collective->out, 0, words, 0, 0, trial->rank);
}

static void try_alltoall(struct trial *trial)
{
    struct blocks out = new_blocks(trial, false, trial->rank);
    struct blocks in = trial->collective.in_place ? out : new_blocks(trial, true, trial->rank);
    for (int i = 0; i < trial->size; i++)
        fill(in.buffers[i], in.at[i], in.words[i], trial->rank, i);
    run(trial);
    for (int i = 0; i < trial->size; i++)
        expect(trial, out.buffers[i], out.at[i], out.words[i], i, 0, trial->rank);
}

static void try_reduce(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    enum onward_collective_kind kind = collective->kind;
    size_t words = (trial->words * (size_t)trial->size + trial->words % 7) * trial->width;
    bool writes = kind != ONWARD_REDUCE || trial->rank == collective->root;
    if (writes)
        collective->out = new_buffer(trial, words);
    if (!(collective->in_place &= writes))
        collective->in = new_buffer(trial, words);
    fill(collective->in_place ? &collective->out : &collective->in, 0, words, trial->rank, 0);
    run(trial);
    int end = kind == ONWARD_SCAN     ? trial->rank + 1
              : kind == ONWARD_EXSCAN ? trial->rank
                                      : trial->size;
    if (writes && (end > 0 || collective->in_place))
        expect(trial, &collective->out, 0, words, 0, end, 0);
    if (!collective->in_place)
        expect(trial, &collective->in, 0, words, trial->rank, 0, 0);
}

static void try_reduce_scatter(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    size_t lengths[MAX_RANKS], total = 0, own = words_between(trial, trial->rank, 0);
    for (int i = 0; i < trial->size; i++) {
        lengths[i] = words_between(trial, i, 0) * sizeof(uint64_t);
        total += words_between(trial, i, 0);
    }
    collective->lengths = trial->uneven ? lengths : NULL;
    collective->out = new_buffer(trial, collective->in_place ? total : own);
    if (!collective->in_place)
        collective->in = new_buffer(trial, total);
    size_t at = 0;
    for (int i = 0; i < trial->size; at += words_between(trial, i++, 0))
        fill(collective->in_place ? &collective->out : &collective->in, at,
             words_between(trial, i, 0), trial->rank, i);
    run(trial);
    collective->lengths = NULL;
    expect(trial, &collective->out, 0, own, 0, trial->size, trial->rank);
}

static void free_buffers(const struct trial *trial)
{
    for (size_t i = 0; i < trial->buffer_count; i++) {
        const struct onward_buffer *buffer = &trial->buffers[i];
        const char *bytes = buffer->data;
        size_t end = buffer->layout ? spread(buffer->length) : buffer->length;
        for (size_t at = RUN; buffer->layout && at < end; at += STRIDE)
            assert_true(bytes[at] == GAP && bytes[at + 2] == GAP);
        assert_int_equal(bytes[end], GAP);
        free(buffer->data);
    }
}

/* The bits of `way` choose what all ranks agree on; `seed` chooses the rest. */
static void try_one(onward_group *group, enum onward_collective_kind kind, size_t words,
                    unsigned way, uint64_t seed)
{
    static void (*const tries[ONWARD_COLLECTIVE_KINDS])(struct trial *) = {
        [ONWARD_BARRIER] = run,           [ONWARD_BROADCAST] = try_broadcast,
        [ONWARD_GATHER] = try_gather,     [ONWARD_GATHERV] = try_gather,
        [ONWARD_SCATTER] = try_scatter,   [ONWARD_SCATTERV] = try_scatter,
        [ONWARD_ALLGATHER] = try_gather,  [ONWARD_ALLGATHERV] = try_gather,
        [ONWARD_ALLTOALL] = try_alltoall, [ONWARD_ALLTOALLV] = try_alltoall,
        [ONWARD_REDUCE] = try_reduce,     [ONWARD_ALLREDUCE] = try_reduce,
        [ONWARD_SCAN] = try_reduce,       [ONWARD_REDUCE_SCATTER] = try_reduce_scatter,
        [ONWARD_EXSCAN] = try_reduce,
    };
    struct trial trial = {group, onward_group_rank(group), onward_group_size(group),
                          .words = words};
    trial.collective = (struct onward_collective){
        kind, (int)(random_next(&seed) >> 33) % trial.size, .in_place = way & 1};
    trial.ordered = way & 2;
    trial.width = trial.ordered && random_next(&seed) >> 20 & 1 ? 3 : 1;
    trial.uneven = kind == ONWARD_GATHERV || kind == ONWARD_SCATTERV || kind == ONWARD_ALLGATHERV ||
                   kind == ONWARD_ALLTOALLV ||
                   (kind == ONWARD_REDUCE_SCATTER && random_next(&seed) >> 20 & 1);
    bool layouts = random_next(&seed) >> 20 & 1;
    seed += (uint64_t)trial.rank * 7919;
    trial.blocking = random_next(&seed) >> 20 & 1;
    trial.layouts = layouts ? random_next(&seed) | 1 : 0;

    struct onward_reduction composing = {compose_all, trial.width * sizeof(uint64_t),
                                         .state = &trial.width, .release = release_reduction};
    if (kind >= ONWARD_REDUCE)
        trial.collective.reduction =
            trial.ordered ? &composing : onward_reduction_of(ONWARD_UINT64, ONWARD_SUM);
    unreleased += trial.collective.reduction == &composing;
    tries[kind](&trial);
    assert_int_equal(unreleased, 0);
    free_buffers(&trial);
}

/* Picks between the algorithms for ranks that share CPUs and those for ranks that do not, so that
 * both are tested on any machine. */
static void pretend_oversubscribed(onward_group *group, bool oversubscribed)
{
    ow_collectives_of(ow_group_of(group))->oversubscribed = oversubscribed;
}

static void sweep(onward_group *group, const size_t *lengths, size_t count)
{
    uint64_t seed = (uint64_t)onward_group_size(group);
    for (enum onward_collective_kind kind = 0; kind <= ONWARD_EXSCAN; kind++) {
        unsigned ways = kind == ONWARD_ALLREDUCE ? 8 : kind >= ONWARD_REDUCE ? 4 : 2;
        for (unsigned i = 0; i < count * ways; i++) {
            pretend_oversubscribed(group, i % ways & 4);
            try_one(group, kind, lengths[i / ways], i % ways, random_next(&seed));
        }
    }
}

/* Cuts the world in two at each point, so that every size up to its own is swept. */
static void sweep_sizes(onward_group *world, const size_t *lengths, size_t count)
{
    int rank = onward_group_rank(world);
    for (int cut = 0; cut <= onward_group_size(world) / 2; cut++) {
        onward_group *part;
        assert_ok(onward_group_split(world, rank < cut, -rank, &part));
        sweep(part, lengths, count);
        onward_group_free(part);
    }
}

static void small_data(onward_group *world)
{
    sweep_sizes(world, (size_t[]){0, 1, 37}, 3);
}

/* Beyond every switch of algorithm, and the transports' switch to rendezvous. */
static void large_data(onward_group *world)
{
    sweep_sizes(world, (size_t[]){600, 9001}, 2);
}

static void many_ranks(onward_group *world)
{
    sweep(world, (size_t[]){0, 3, 150}, 3);
}

static void common_cases(onward_group *world)
{
    enum { SIZE = 3 };
    int rank = onward_group_rank(world), value = rank == 1 ? 42 : 0, all[SIZE] = {0}, got[SIZE];
    assert_ok(onward_broadcast(world, &value, sizeof value, 1));
    assert_int_equal(value, 42);
    assert_ok(onward_gather(world, &rank, rank == 2 ? all : NULL, sizeof rank, 2));
    assert_memory_equal(all, rank == 2 ? ((int[]){0, 1, 2}) : ((int[]){0, 0, 0}), sizeof all);
    assert_ok(onward_scatter(world, rank == 0 ? (int[]){5, 6, 7} : NULL, &value, sizeof value, 0));
    assert_int_equal(value, 5 + rank);
    assert_ok(onward_allgather(world, &value, all, sizeof value));
    assert_memory_equal(all, ((int[]){5, 6, 7}), sizeof all);
    assert_ok(onward_alltoall(world, all, got, sizeof *all));
    assert_ok(onward_alltoall(world, all, all, sizeof *all));
    assert_memory_equal(got, ((int[]){value, value, value}), sizeof got);
    assert_memory_equal(all, got, sizeof got);
    assert_ok(onward_reduce(world, &value, &value, 1, ONWARD_INT32, ONWARD_PRODUCT, 1));
    assert_int_equal(value, rank == 1 ? 210 : 5 + rank);
    assert_ok(onward_allreduce(world, &value, &value, 1, ONWARD_INT32, ONWARD_MAX));
    assert_int_equal(value, 210);
    assert_ok(onward_allreduce(world, NULL, NULL, 0, ONWARD_INT32, ONWARD_MAX));
}

static void barrier_holds_everyone(onward_group *world)
{
    int size = onward_group_size(world);
    for (int late = 0; late < 2 * size; late++) {
        pretend_oversubscribed(world, late >= size);
        if (onward_group_rank(world) == late % size)
            pause_for(5 * ONWARD_MILLISECOND);
        int64_t entered = onward_now(), last_entry;
        onward_request *request = NULL;
        assert_ok(late % 2 ? onward_barrier(world) : onward_ibarrier(world, &request));
        assert_ok(onward_wait(&request, NULL));
        int64_t left = onward_now();
        assert_ok(onward_allreduce(world, &entered, &last_entry, 1, ONWARD_INT64, ONWARD_MAX));
        assert_true(left >= last_entry);
    }
}

/* Sums whose rounding depends on their order, with ranks arriving in a different order each time.
 */
static void sums_repeat_exactly(onward_group *world)
{
    enum { LONGEST = 20000 };
    static double mine[LONGEST], first[LONGEST], again[LONGEST];
    uint64_t seed = (uint64_t)onward_group_rank(world) + 1;
    for (size_t i = 0; i < LONGEST; i++)
        mine[i] = (double)(int64_t)random_next(&seed) / (double)(random_next(&seed) >> 40 | 1);
    for (size_t count = 20; count <= LONGEST; count *= 1000) {
        assert_ok(onward_allreduce(world, mine, first, count, ONWARD_DOUBLE, ONWARD_SUM));
        assert_ok(onward_broadcast(world, first, count * sizeof *first, 0));
        for (int round = 0; round < 6; round++) {
            onward_request *request = NULL;
            pretend_oversubscribed(world, round < 3);
            pause_for((int64_t)(random_next(&seed) % 500) * ONWARD_MICROSECOND);
            assert_ok(round % 2
                          ? onward_allreduce(world, mine, again, count, ONWARD_DOUBLE, ONWARD_SUM)
                          : onward_iallreduce(world, mine, again, count, ONWARD_DOUBLE, ONWARD_SUM,
                                              &request));
            assert_ok(onward_wait(&request, NULL));
            assert_memory_equal(first, again, count * sizeof *first);
        }
    }
    /* The two zeros compare equal, so the operands' order decides which is the maximum. */
    pretend_oversubscribed(world, false);
    double zero = onward_group_rank(world) % 2 ? 0.0 : -0.0;
    assert_ok(onward_allreduce(world, &zero, again, 1, ONWARD_DOUBLE, ONWARD_MAX));
    first[0] = again[0];
    assert_ok(onward_broadcast(world, first, sizeof *first, 0));
    assert_memory_equal(first, again, sizeof *first);
}

static void many_at_once(onward_group *world)
{
    enum { RUNNING = 200 };
    int rank = onward_group_rank(world), size = onward_group_size(world), values[RUNNING];
    onward_request *requests[RUNNING], *stray;
    assert_ok(onward_irecv(world, NULL, 0, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, &stray));
    for (int i = 0; i < RUNNING; i++) {
        values[i] = i + rank;
        assert_ok(i % 2 ? onward_ibroadcast(world, &values[i], sizeof(int), i % size, &requests[i])
                        : onward_iallreduce(world, &values[i], &values[i], 1, ONWARD_INT32,
                                            ONWARD_MAX, &requests[i]));
    }
    assert_ok(onward_barrier(world));
    for (int i = RUNNING; i-- > 0;) {
        assert_ok(onward_wait(&requests[i], NULL));
        assert_int_equal(values[i], i + (i % 2 ? i % size : size - 1));
    }
    onward_cancel(stray);
    assert_int_equal(onward_wait(&stray, NULL), ONWARD_ERR_CANCELLED);
}

/* Peeking runs no pass, so only the helpers can have done the rounds. */
static void finishes_in_the_background(onward_group *world)
{
    enum { WORDS = 300000 };
    static uint32_t mine[WORDS], sum[WORDS];
    for (uint32_t i = 0; i < WORDS; i++)
        mine[i] = i + (uint32_t)onward_group_rank(world);
    onward_request *request;
    assert_ok(onward_iallreduce(world, mine, sum, WORDS, ONWARD_UINT32, ONWARD_SUM, &request));
    while (!onward_request_peek(request, NULL))
        pause_for(ONWARD_MILLISECOND);
    assert_ok(onward_wait(&request, NULL));
    for (uint32_t i = 0; i < WORDS; i++)
        assert_int_equal(sum[i], 5 * i + 10);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(small_data), .ranks = 9},
        {SCENARIO(large_data), .ranks = 7},
        {SCENARIO(many_ranks), .ranks = MAX_RANKS},
        {SCENARIO(common_cases), .ranks = 3},
        {SCENARIO(barrier_holds_everyone), .ranks = 5},
        {SCENARIO(sums_repeat_exactly), .ranks = 11},
        {SCENARIO(many_at_once), .ranks = 5},
        {SCENARIO(finishes_in_the_background), .ranks = 5, .mca = "progress=async"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
