/* Both ends of a pair arrive at one transport, or the job fails with the reason. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

static bool is_rank(const char *number)
{
    const char *rank = getenv("ONWARD_RANK");
    return rank && strcmp(rank, number) == 0;
}

/* Pairs with rank 1 in them use `odd_one`, and the others shared memory. */
static void check_routes(const char *odd_one)
{
    onward_group *world;
    assert_ok(onward_init(0, &world));
    int rank = onward_group_rank(world), ranks[3], mine[3] = {rank, rank, rank};
    for (int peer = 0; peer < 3; peer++)
        assert_string_equal(onward_route_name(onward_group_context(world), peer),
                            peer == rank             ? "self"
                            : peer == 1 || rank == 1 ? odd_one
                                                     : "sm");
    assert_null(onward_route_name(onward_group_context(world), 3));
    assert_ok(onward_alltoall(world, mine, ranks, sizeof rank));
    assert_true(ranks[0] == 0 && ranks[1] == 1 && ranks[2] == 2);
    assert_ok(onward_finalize());
}

static void the_highest_priority_wins(onward_group *unused)
{
    (void)unused;
    check_routes("sm");
}

static void one_end_lacks_the_best(onward_group *unused)
{
    (void)unused;
    if (is_rank("1"))
        assert_ok(onward_param_set("btl", "tcp"));
    check_routes("tcp");
}

static void the_ends_differ_in_priorities(onward_group *unused)
{
    (void)unused;
    if (is_rank("1"))
        assert_ok(onward_param_set("btl_tcp_priority", "200"));
    check_routes("tcp");
}

static void offer_refusing_transport(void)
{
    assert_ok(onward_param_set("mca_base_component_path", build_path("test/framework/btl/.libs")));
}

static void a_refusal_leads_to_the_next(onward_group *unused)
{
    (void)unused;
    offer_refusing_transport();
    check_routes("sm");
}

static void nothing_reaches(onward_group *world)
{
    assert_int_equal(onward_init(0, &world), ONWARD_ERR_UNREACHABLE);
    onward_abort(3, "%s", onward_last_error());
}

static void a_refusal_fails_the_job(onward_group *world)
{
    offer_refusing_transport();
    nothing_reaches(world);
}

int main(int argc, char **argv)
{
#define THREE .ranks = 3, .own_init = true
    static const struct scenario scenarios[] = {
        {SCENARIO(the_highest_priority_wins), THREE, .mca = "btl_base_verbose=1",
         .says = "not tcp to rank 2: its priority is lower"},
        {SCENARIO(one_end_lacks_the_best), THREE, .mca = "btl_base_verbose=1",
         .says = "not sm to rank 1: that rank lacks it"},
        {SCENARIO(the_ends_differ_in_priorities), THREE},
        {SCENARIO(a_refusal_leads_to_the_next), THREE, .mca = "btl_base_verbose=1",
         .says = "not refusing to rank 0: that rank cannot use it"},
        {SCENARIO(a_refusal_leads_to_the_next), THREE,
         .mca = "btl_base_verbose=1 btl_refusing_opens=no",
         .says = "not refusing to rank 0: there is no such device"},
        {SCENARIO(nothing_reaches), THREE, .mca = "btl=self", .status = 3,
         .says = "no route from rank 0 to rank 1 (on the same host)"},
        {SCENARIO(a_refusal_fails_the_job), THREE, .mca = "btl=refusing", .status = 3,
         .says = "rank 1 is out of reach"},
        {SCENARIO(a_refusal_fails_the_job), THREE, .mca = "btl=refusing,sm btl_refusing_opens=no",
         .status = 3,
         .says = "asks for refusing, which rank 0 cannot open: there is no such device"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
