/* Collectives on pretended hosts, against a model. Each job has four hosts of three ranks, of which
 * it makes groups in many placements. */
#include "../../../tools/check/coll_trial.h"
#include "../../framework/rma/setting.h"

#include <onward/hang.h>
#include <signal.h>
#include <string.h>

enum { HOSTS = 4, PER_HOST = 3, RANKS = HOSTS * PER_HOST };

static onward_group *join(unsigned flags)
{
    onward_group *world;
    ranks_per_host = PER_HOST;
    assert_ok(onward_init(flags, &world));
    return world;
}

/* A group with a rank on the host of each letter; NULL for the ranks that are left over. */
static onward_group *place(onward_group *world, const char *hosts)
{
    int ranks[RANKS], taken[HOSTS] = {0}, count = 0;
    for (; hosts[count]; count++)
        ranks[count] = (hosts[count] - 'a') * PER_HOST + taken[hosts[count] - 'a']++;
    onward_group *group;
    assert_ok(onward_group_create(world, count, ranks, 0, &group));
    return group;
}

static void sweep(const char *const *placements, const size_t *lengths, size_t count)
{
    onward_group *world = join(0);
    for (uint64_t start = 1; *placements; placements++, start++) {
        onward_group *group = place(world, *placements);
        uint64_t seed = start;
        for (enum onward_collective_kind kind = 0; group && kind <= ONWARD_REDUCE_SCATTER; kind++) {
            unsigned ways = trial_reduces(kind) ? 4 : 2;
            for (unsigned i = 0; i < count * ways; i++) {
                uint64_t random = random_next(&seed);
                const char *complaint = try_collective(
                    group, &(struct trial_spec){kind, lengths[i / ways], i % ways & 1, i % ways & 2,
                                                random >> 20 & 1,
                                                random >> 21 & 3 ? MIXED : PERSISTENT, random});
                if (complaint)
                    fail_msg("on %s: %s", *placements, complaint);
            }
        }
        onward_group_free(group);
    }
    assert_ok(onward_finalize());
}

/* The job makes a lane worth 256 bytes, so these take one lane, some and all. */
static void any_placement(onward_group *unused)
{
    (void)unused;
    sweep(WORDS("aaabbbcccddd", "abcdabcdabcd", "cabbdacdbdca", "bbbaaddd", "aaabccc", "abacbab",
                "cacca", "aba", "dbca"),
          (size_t[]){0, 1, 3, 8, 41}, 5);
}

/* Beyond the eager limits, and the switches of algorithm between hosts. */
static void long_data(onward_group *unused)
{
    (void)unused;
    sweep(WORDS("bcacab", "aaabbcc"), (size_t[]){12001}, 1);
}

/* Rank 4 is the second on its host, so short data reaches no other host from it directly. */
static void a_death_reaches_every_host(onward_group *unused)
{
    (void)unused;
    static double data[RANKS * 4096];
    onward_group *world = join(ONWARD_INIT_SURVIVE), *living;
    int rank = onward_group_rank(world);
    assert_ok(onward_group_split(world, rank == 4, 0, &living));
    for (int i = 0; i < 20; i++)
        assert_ok(onward_barrier(world));
    if (rank == 4) {
        pause_for(50 * ONWARD_MILLISECOND);
        raise(SIGKILL);
    }
    for (size_t count = COUNT(data); count >= RANKS; count /= 4096) {
        size_t each = count / RANKS * sizeof *data;
        assert_int_equal(onward_allreduce(world, data, data, count, ONWARD_DOUBLE, ONWARD_SUM),
                         ONWARD_ERR_PEER_LOST);
        assert_int_equal(onward_broadcast(world, data, each * RANKS, 4), ONWARD_ERR_PEER_LOST);
        assert_int_equal(onward_collective_run(
                             world, &(struct onward_collective){ONWARD_ALLGATHER, .in_place = true,
                                                                .out = {data, each * RANKS}}),
                         ONWARD_ERR_PEER_LOST);
    }
    assert_int_equal(onward_barrier(world), ONWARD_ERR_PEER_LOST);
    int count = 1;
    assert_ok(onward_allreduce(living, &count, &count, 1, ONWARD_INT32, ONWARD_SUM));
    assert_int_equal(count, RANKS - 1);
    if (rank == 0)
        onward_log("the others went on");
    onward_finalize();
}

/* Rank 7 is rank 1 of its host's subgroup, which the program knows nothing of. */
static void an_error_names_the_rank(onward_group *unused)
{
    (void)unused;
    onward_group *world = join(0);
    int rank = onward_group_rank(world), data[2] = {0};
    /* By messages at first, and later in shared memory. */
    for (int i = 0; i < 20; i++) {
        int status = onward_allreduce(world, data, data, 1 + (rank == 7), ONWARD_INT32, ONWARD_SUM);
        assert_int_equal(status, rank == 6 ? ONWARD_ERR_TRUNCATED : ONWARD_ERR_PEER_LOST);
        if (rank == 6)
            assert_contains(onward_last_error(), "rank 7 of the job");
    }
    assert_ok(onward_barrier(world));
    assert_ok(onward_finalize());
}

/* Within a host, both begin with the same step. */
static void different_collectives_are_named(onward_group *unused)
{
    (void)unused;
    onward_group *world = join(0);
    int word = 0, sum;
    if (onward_group_rank(world) == 7)
        onward_reduce(world, &word, &sum, 1, ONWARD_INT32, ONWARD_SUM, 0);
    else
        onward_allreduce(world, &word, &sum, 1, ONWARD_INT32, ONWARD_SUM);
    onward_barrier(world);
    onward_finalize();
}

/* So collectives that run at once share the network's delay. Here the first host's part in a reduce
 * ends while the broadcast before it has not begun on its root. */
static void one_step_between_hosts_holds_up_no_other(onward_group *unused)
{
    (void)unused;
    onward_group *world = join(0);
    int rank = onward_group_rank(world), root = RANKS - 1, value = rank, sum = 1;
    onward_request *broadcast;
    for (int i = 0; i < 20; i++)
        assert_ok(onward_barrier(world));
    if (rank == root)
        assert_ok(onward_recv(world, NULL, 0, 2, 0, NULL));
    assert_ok(onward_ibroadcast(world, &value, sizeof value, root, &broadcast));
    assert_ok(onward_reduce(world, &sum, &sum, 1, ONWARD_INT32, ONWARD_SUM, root));
    if (rank == 2)
        assert_ok(onward_send(world, NULL, 0, root, 0));
    assert_ok(onward_wait(&broadcast, NULL));
    assert_int_equal(value, root);
    assert_int_equal(sum, rank == root ? RANKS : 1);
    assert_ok(onward_finalize());
}

int main(int argc, char **argv)
{
#define ON_HOSTS(function) SCENARIO(function), .ranks = RANKS, .own_init = true
    static const struct scenario scenarios[] = {
        {ON_HOSTS(any_placement), .mca = "coll_hier_lane_work=256 coll_base_verbose=1",
         .says = "of 12 ranks, uses hier"},
        {ON_HOSTS(long_data), .mca = "coll_hier_lane_work=256k progress=async"},
        {ON_HOSTS(a_death_reaches_every_host), .mca = "coll_hier_lane_work=64k",
         .status = 128 + SIGKILL, .says = "the others went on"},
        {ON_HOSTS(one_step_between_hosts_holds_up_no_other)},
        {ON_HOSTS(an_error_names_the_rank)},
        {ON_HOSTS(different_collectives_are_named), .mca = "hang_base_delay=4ms",
         .status = ONWARD_EXIT_DEADLOCK, .says = "rank 7 called reduce"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), WORDS(SEVERAL_HOSTS));
}
