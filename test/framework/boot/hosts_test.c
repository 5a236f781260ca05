/* What the first round of wire-up finds out. */
#include "support/support.h"

#include <onward/topology.h>
#include <sched.h>

static void all_are_on_one_host(onward_group *world)
{
    for (int rank = 0; rank < onward_group_size(world); rank++)
        assert_int_equal(onward_host_of(rank), 0);
    assert_int_equal(onward_host_of(onward_group_size(world)), ONWARD_ERR_RANK);
}

static bool yields_on_lowest_cpu(void)
{
    cpu_set_t one;
    onward_group *world;
    CPU_ZERO(&one);
    for (size_t cpu = 0; CPU_COUNT(&one) == 0 || sched_setaffinity(0, sizeof one, &one) != 0;
         cpu++) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
    }
    assert_ok(onward_init(0, &world));
    bool yields = onward_context_set_yield(onward_group_context(world), true);
    assert_ok(onward_finalize());
    return yields;
}

static void ranks_that_share_a_cpu_yield(onward_group *unused)
{
    (void)unused;
    assert_true(yields_on_lowest_cpu());
}

static void a_rank_with_a_cpu_of_its_own_does_not(onward_group *unused)
{
    (void)unused;
    double quota = onward_cpu_quota();
    assert_int_equal(yields_on_lowest_cpu(), quota > 0 && quota < 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(all_are_on_one_host), .ranks = 3},
        {SCENARIO(ranks_that_share_a_cpu_yield), .ranks = 2, .own_init = true},
        {SCENARIO(a_rank_with_a_cpu_of_its_own_does_not), .ranks = 1, .own_init = true},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
