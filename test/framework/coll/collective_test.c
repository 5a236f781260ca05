/* Every collective against a model, over a sweep of lengths, roots, layouts and ways to call it.
 * Each job runs the sweep on groups of several sizes. */
#include "../tools/check/coll_trial.h"
#include "support/support.h"

static void sweep(onward_group *group, const size_t *lengths, size_t count)
{
    uint64_t seed = (uint64_t)onward_group_size(group);
    assert_ok(trial_set_neighbours(group));
    for (enum onward_collective_kind kind = 0; kind < ONWARD_COLLECTIVE_KINDS; kind++) {
        unsigned ways = trial_reduces(kind) ? 4 : kind < ONWARD_NEIGHBOUR_ALLGATHER ? 2 : 1;
        for (unsigned i = 0; i < count * ways; i++) {
            uint64_t random = random_next(&seed);
            const char *complaint = try_collective(
                group, &(struct trial_spec){kind, lengths[i / ways], i % ways & 1, i % ways & 2,
                                            random >> 20 & 1, random >> 21 & 7 ? MIXED : PERSISTENT,
                                            random});
            if (complaint)
                fail_msg("%s", complaint);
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

/* Both allreduces for short data, between which the machine decides, do the same sums. The two
 * zeros compare equal, so the operands' order decides which is the maximum. */
static void short_sums_are_pinned(onward_group *world)
{
    int rank = onward_group_rank(world);
    double term = (double[]){1e16, 1, -1e16, 1, 3, 1e-3, -3}[rank], zero = rank % 2 ? 0.0 : -0.0;
    assert_ok(onward_allreduce(world, &term, &term, 1, ONWARD_DOUBLE, ONWARD_SUM));
    assert_true(term == ((1e16 + 1) + (-1e16 + 1)) + ((3 + 1e-3) + -3));
    assert_ok(onward_allreduce(world, &zero, &zero, 1, ONWARD_DOUBLE, ONWARD_MAX));
    assert_memory_equal(&zero, &(double){-0.0}, sizeof zero);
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
        {SCENARIO(many_ranks), .ranks = TRIAL_RANKS},
        {SCENARIO(common_cases), .ranks = 3},
        {SCENARIO(short_sums_are_pinned), .ranks = 7,
         .mca = "coll=basic coll_basic_allreduce_algorithm=linear"},
        {SCENARIO(short_sums_are_pinned), .ranks = 7,
         .mca = "coll=basic coll_basic_allreduce_algorithm=recursive_doubling"},
        {SCENARIO(finishes_in_the_background), .ranks = 5, .mca = "progress=async"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
