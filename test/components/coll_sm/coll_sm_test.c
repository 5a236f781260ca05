/* What onward-check leaves out: outboxes that fill and wrap, ranks that sleep, and operations that
 * are given up out of turn. */
#include "support/support.h"

#include <stdlib.h>

enum { IN_FLIGHT = 6, WORDS_MAX = 90000 };

struct trial {
    enum onward_collective_kind kind;
    int root;
    size_t count;
    uint32_t salt, *in, *out;
    onward_request *request;
};

static uint32_t word(const struct trial *trial, int rank, size_t at)
{
    return trial->salt + (uint32_t)rank * 2654435761U + (uint32_t)at;
}

static size_t blocks_of(struct onward_side_shape side)
{
    return side.blocks == ONWARD_BLOCKS_ALL ? (size_t)side.count : side.blocks == ONWARD_BLOCKS_ONE;
}

static void begin(onward_group *world, struct trial *trial, bool blocking)
{
    int rank = onward_group_rank(world);
    size_t size = (size_t)onward_group_size(world), length = trial->count * sizeof(uint32_t);
    struct onward_collective_shape shape;
    assert_ok(onward_collective_shape(world, trial->kind, trial->root, &shape));
    trial->in = malloc(size * length);
    trial->out = calloc(size, length);
    for (size_t at = 0; at < size * trial->count; at++)
        trial->in[at] = word(trial, rank, at);
    bool reduces = trial->kind >= ONWARD_REDUCE,
         is_source = trial->kind == ONWARD_BROADCAST && rank == trial->root;
    struct onward_collective collective = {
        trial->kind, trial->root, .in = {trial->in, blocks_of(shape.in) * length},
        .out = {is_source ? trial->in : trial->out, blocks_of(shape.out) * length},
        .reduction = reduces ? onward_reduction_of(ONWARD_UINT32, ONWARD_SUM) : NULL};
    assert_ok(blocking ? onward_collective_run(world, &collective)
                       : onward_collective_start(world, &collective, &trial->request));
}

static uint32_t sum_below(const struct trial *trial, int ranks, size_t at)
{
    uint32_t sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += word(trial, rank, at);
    return sum;
}

static uint32_t expected(const struct trial *trial, int rank, int size, size_t at)
{
    size_t count = trial->count, own = (size_t)rank * count + at % count;
    int block = (int)(at / count);
    bool is_root = rank == trial->root;
    switch (trial->kind) {
    case ONWARD_GATHER:
    case ONWARD_ALLGATHER:
        return is_root || trial->kind == ONWARD_ALLGATHER ? word(trial, block, at % count) : 0;
    case ONWARD_ALLTOALL:
        return word(trial, block, own);
    case ONWARD_BROADCAST:
        return block || is_root ? 0 : word(trial, trial->root, at);
    case ONWARD_SCATTER:
        return block ? 0 : word(trial, trial->root, own);
    case ONWARD_REDUCE:
    case ONWARD_ALLREDUCE:
        return block || !(is_root || trial->kind == ONWARD_ALLREDUCE) ? 0
                                                                      : sum_below(trial, size, at);
    case ONWARD_REDUCE_SCATTER:
        return block ? 0 : sum_below(trial, size, own);
    default:
        return block ? 0 : sum_below(trial, rank + (trial->kind == ONWARD_SCAN), at);
    }
}

static void end(onward_group *world, struct trial *trial)
{
    int rank = onward_group_rank(world), size = onward_group_size(world);
    assert_ok(onward_wait(&trial->request, NULL));
    for (size_t at = 0; at < (size_t)size * trial->count; at++)
        if (trial->out[at] != expected(trial, rank, size, at))
            fail_msg("%s of %zu words: word %zu is wrong", onward_collective_name(trial->kind),
                     trial->count, at);
    free(trial->in);
    free(trial->out);
    *trial = (struct trial){0};
}

/* Each rank chooses for itself when to block, and when to be late. */
static void a_long_mixture_gives_the_right_data(onward_group *world)
{
    static const enum onward_collective_kind kinds[] = {
        ONWARD_BROADCAST, ONWARD_GATHER, ONWARD_SCATTER,   ONWARD_ALLGATHER,
        ONWARD_ALLTOALL,  ONWARD_REDUCE, ONWARD_ALLREDUCE, ONWARD_REDUCE_SCATTER,
        ONWARD_SCAN,      ONWARD_EXSCAN};
    struct trial trials[IN_FLIGHT] = {0};
    uint64_t shared = 11, own = 100 + (uint64_t)onward_group_rank(world);
    for (int round = 0; round < 700; round++) {
        struct trial *trial = &trials[round % IN_FLIGHT];
        end(world, trial);
        size_t most = round % 16 == 0 ? WORDS_MAX : round % 3 == 0 ? 3000 : 14;
        trial->kind = kinds[random_next(&shared) % COUNT(kinds)];
        trial->root = (int)(random_next(&shared) % (unsigned)onward_group_size(world));
        trial->count = 1 + random_next(&shared) % most;
        trial->salt = (uint32_t)random_next(&shared);
        if (random_next(&own) % 50 == 0)
            pause_for(ONWARD_MILLISECOND);
        begin(world, trial, random_next(&own) % 3 == 0);
    }
    for (int i = 0; i < IN_FLIGHT; i++)
        end(world, &trials[i]);
}

/* The root fills its cells, and then its ring, and sleeps until the others have read them. */
static void a_root_waits_for_room(onward_group *world)
{
    static const size_t lengths[] = {8, 5000};
    static char data[5000];
    for (size_t i = 0; i < COUNT(lengths); i++) {
        if (onward_group_rank(world) > 0)
            pause_for(20 * ONWARD_MILLISECOND);
        for (uint64_t round = 0; round < 1000; round++) {
            if (onward_group_rank(world) == 0)
                paint(data, lengths[i], round);
            assert_ok(onward_broadcast(world, data, lengths[i], 0));
            assert_painted(data, lengths[i], round);
        }
    }
}

/* Rank 0 cancels a collective that is queued behind another. */
static void a_cancel_out_of_turn_spoils_only_its_collective(onward_group *world)
{
    onward_request *first, *second;
    int rank = onward_group_rank(world), sum = 0;
    assert_ok(onward_barrier(world));
    if (rank > 0)
        assert_ok(onward_recv(world, NULL, 0, 0, 0, NULL));
    assert_ok(onward_ibarrier(world, &first));
    assert_ok(onward_ibarrier(world, &second));
    if (rank == 0)
        onward_cancel(second);
    for (int other = 1; rank == 0 && other < onward_group_size(world); other++)
        assert_ok(onward_send(world, NULL, 0, other, 0));
    assert_int_equal(onward_wait(&second, NULL),
                     rank ? ONWARD_ERR_PEER_LOST : ONWARD_ERR_CANCELLED);
    assert_ok(onward_wait(&first, NULL));
    assert_ok(onward_allreduce(world, &(int){1}, &sum, 1, ONWARD_INT32, ONWARD_SUM));
    assert_int_equal(sum, onward_group_size(world));
}

static void different_collectives_are_named(onward_group *world)
{
    int word = 0;
    assert_ok(onward_barrier(world));
    if (onward_group_rank(world) == 0) {
        assert_ok(onward_broadcast(world, &word, sizeof word, 0));
        return;
    }
    assert_int_equal(onward_allreduce(world, &word, &word, 1, ONWARD_INT32, ONWARD_SUM),
                     ONWARD_ERR_TRUNCATED);
    assert_contains(onward_last_error(), "rank 0 of the job has a broadcast of 4");
}

/* It does not commute: each word stands for x -> (high half) * x + (low half). */
static uint32_t compose(uint32_t first, uint32_t then)
{
    uint32_t factor = then >> 16;
    return (factor * (first >> 16)) << 16 | ((factor * first + then) & 0xffff);
}

static void compose_all(const void *left, const void *right, void *out, size_t count, void *state)
{
    (void)state;
    for (size_t i = 0; i < count; i++)
        ((uint32_t *)out)[i] = compose(((const uint32_t *)left)[i], ((const uint32_t *)right)[i]);
}

static void an_unlocked_allreduce_keeps_the_order(onward_group *world)
{
    static const struct onward_reduction composing = {compose_all, sizeof(uint32_t)};
    static const size_t counts[] = {3, 206, 1001, WORDS_MAX - 1};
    static uint32_t in[WORDS_MAX], out[WORDS_MAX];
    struct trial trial = {.salt = 0x10001};
    for (size_t i = 0; i < 2 * COUNT(counts); i++) {
        size_t count = counts[i / 2], length = count * sizeof *in;
        bool in_place = i % 2;
        for (size_t at = 0; at < count; at++)
            (in_place ? out : in)[at] = word(&trial, onward_group_rank(world), at) | 1 << 16;
        out[count] = 7;
        assert_ok(onward_collective_run(
            world, &(struct onward_collective){ONWARD_ALLREDUCE | ONWARD_UNLOCKED,
                                               .in_place = in_place, .in = {in, length},
                                               .out = {out, length}, .reduction = &composing}));
        for (size_t at = 0; at < count; at++) {
            uint32_t right = word(&trial, 0, at) | 1 << 16;
            for (int rank = 1; rank < onward_group_size(world); rank++)
                right = compose(right, word(&trial, rank, at) | 1 << 16);
            assert_int_equal(out[at], right);
        }
        assert_int_equal(out[count], 7);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_long_mixture_gives_the_right_data), .ranks = 2},
        {SCENARIO(a_long_mixture_gives_the_right_data), .ranks = 5,
         .mca = "progress_base_sleep_after=5us"},
        {SCENARIO(an_unlocked_allreduce_keeps_the_order), .ranks = 5},
        {SCENARIO(a_root_waits_for_room), .ranks = 3},
        {SCENARIO(a_cancel_out_of_turn_spoils_only_its_collective), .ranks = 3},
        {SCENARIO(different_collectives_are_named), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("coll_sm_set_up_after=0", "coll_sm_set_up_after=0 progress=async"));
}
