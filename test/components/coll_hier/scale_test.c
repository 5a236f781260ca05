/* The plans of a simulated job of 100,000 ranks, with and without coll_hier: what the ranks of one
 * host send to and get from the others, in how many rounds, and with how much memory. Whatever took
 * quadratic time would not end. */
#include "../../../bench/hosts/tally.h"
#include "support/support.h"

#include <sys/param.h>

enum { RANKS = 100000, LOG_RANKS = 17, PER_HOST = 20, HOSTS = RANKS / PER_HOST, LOG_HOSTS = 13 };
enum { WORD = 8, LONG = 1 << 20, ALL_WORDS = RANKS * WORD };

static const struct call {
    enum onward_collective_kind kind;
    size_t length;
    size_t most_received; /* by a host, under coll_hier */
    size_t phases;        /* each takes a logarithmic number of rounds */
    size_t sums;          /* the memory that they may take */
} calls[] = {
    {ONWARD_BARRIER, 0, LOG_HOSTS, 1},
    {ONWARD_BROADCAST, WORD, WORD, 1},
    {ONWARD_BROADCAST, 16 * LONG, 17 * LONG, 2},
    {ONWARD_ALLREDUCE, WORD, (size_t)LOG_HOSTS *WORD, 1},
    {ONWARD_ALLREDUCE, LONG, 3 * LONG, 2, LONG}, /* twice, but the blocks are uneven */
    {ONWARD_ALLGATHER, WORD, ALL_WORDS, 1},
    {ONWARD_ALLGATHER, 4096, (size_t)RANKS * 4096, 1},
};

struct cost {
    struct tally traffic; /* of the whole host, but the rounds of its busiest rank */
    size_t memory;        /* the most of any rank, for its context, its world and the plan */
};

static int hosts[RANKS];

static void count_rank(int rank, struct cost *costs)
{
    onward_context *context;
    onward_group *world;
    size_t before = heap_in_use();
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
    assert_ok(onward_coll_simulate(context, rank, RANKS, hosts, &world));
    for (size_t i = 0; i < COUNT(calls); i++) {
        onward_coll_plan *plan = NULL;
        struct tally *traffic = &costs[i].traffic;
        size_t rounds = traffic->rounds;
        traffic->rounds = 0;
        assert_ok(tally_collective(world, calls[i].kind, calls[i].length, traffic, &plan));
        traffic->rounds = MAX(traffic->rounds, rounds);
        costs[i].memory = MAX(costs[i].memory, heap_in_use() - before);
        onward_coll_plan_free(plan);
    }
    onward_context_destroy(context);
}

/* For the host of the last rank. */
static void count_host(const char *components, struct cost *costs)
{
    assert_ok(onward_param_set("coll", components));
    for (int rank = 0; rank < RANKS; rank++)
        if (hosts[rank] == hosts[RANKS - 1])
            count_rank(rank, costs);
    for (size_t i = 0; i < COUNT(calls); i++)
        print_message("%-5s %-9s %8zu bytes: %2zu rounds, %4zu messages out, %10zu bytes in, "
                      "%4zu KiB of memory\n",
                      components, onward_collective_name(calls[i].kind), calls[i].length,
                      costs[i].traffic.rounds, costs[i].traffic.messages, costs[i].traffic.received,
                      costs[i].memory >> 10);
}

/* `hosts` has numbers, which become lowest ranks. */
static void compare(size_t memory_a_rank)
{
    static int lowest[HOSTS];
    for (int rank = RANKS; rank-- > 0;)
        lowest[hosts[rank]] = rank;
    for (int rank = 0; rank < RANKS; rank++)
        hosts[rank] = lowest[hosts[rank]];

    struct cost basic[COUNT(calls)] = {0}, hier[COUNT(calls)] = {0};
    count_host("basic", basic);
    count_host("hier", hier);
    for (size_t i = 0; i < COUNT(calls); i++) {
        assert_in_range(basic[i].traffic.rounds, 1, calls[i].phases * (LOG_RANKS + 1));
        assert_in_range(hier[i].traffic.rounds, 1, calls[i].phases * (LOG_HOSTS + 1));
        assert_in_range(hier[i].traffic.received, 1, calls[i].most_received);
        assert_in_range(hier[i].traffic.received, 1, basic[i].traffic.received);
        assert_in_range(basic[i].memory, 0, 128 << 10);
        assert_in_range(hier[i].memory, 0, (256 << 10) + calls[i].sums + memory_a_rank * RANKS);
    }
}

static void in_blocks(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++)
        hosts[rank] = rank / PER_HOST;
    compare(4);
}

static void in_turn(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++)
        hosts[rank] = rank % HOSTS;
    compare(12);
}

static void at_random_and_unevenly(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int rank = 0; rank < RANKS; rank++)
        hosts[rank] = (int)(random_next(&seed) % HOSTS);
    compare(16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_blocks),
        cmocka_unit_test(in_turn),
        cmocka_unit_test(at_random_and_unevenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
