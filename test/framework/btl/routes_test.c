/* Both ends of a pair arrive at one transport, or the job fails with the reason. */
#include "../rma/setting.h"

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

static void other_hosts_use_tcp(onward_group *unused)
{
    onward_group *worlds[2];
    (void)unused;
    ranks_per_host = 2;
    offer_refusing_transport();
    assert_ok(onward_init(0, &worlds[0]));
    assert_ok(onward_world_create(1, ONWARD_THREAD_SINGLE, &worlds[1]));
    for (int i = 0; i < 2; i++) {
        int rank = onward_group_rank(worlds[i]), ranks[4], mine[4] = {rank, rank, rank, rank};
        for (int peer = 0; peer < 4; peer++)
            assert_string_equal(onward_route_name(onward_group_context(worlds[i]), peer),
                                peer == rank           ? "self"
                                : peer / 2 == rank / 2 ? "sm"
                                                       : "tcp");
        assert_ok(onward_alltoall(worlds[i], mine, ranks, sizeof rank));
        assert_true(ranks[0] == 0 && ranks[1] == 1 && ranks[2] == 2 && ranks[3] == 3);
    }
    assert_ok(onward_finalize());
}

static void one_rank_lacks_the_best_between_hosts(onward_group *unused)
{
    if (is_rank("3"))
        assert_ok(onward_param_set("btl_refusing_opens", "no"));
    other_hosts_use_tcp(unused);
}

static void only_rank_0_calls_the_job_large(onward_group *unused)
{
    if (is_rank("0"))
        assert_ok(onward_param_set("boot_base_eager_ranks", "3"));
    other_hosts_use_tcp(unused);
}

static void nothing_reaches_another_host(onward_group *world)
{
    ranks_per_host = 2;
    a_refusal_fails_the_job(world);
}

static void a_peer_dies_before_it_is_connected(onward_group *world)
{
    ranks_per_host = 1;
    assert_ok(onward_init(ONWARD_INIT_SURVIVE, &world));
    if (is_rank("2"))
        _exit(5);
    assert_int_equal(onward_recv(world, NULL, 0, 2, 0, NULL), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_send(world, NULL, 0, 2, 0), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    fputs("went on\n", stderr);
}

int main(int argc, char **argv)
{
#define THREE .ranks = 3, .own_init = true
#define FOUR .ranks = 4, .own_init = true
#define LARGE SEVERAL_HOSTS " btl_base_verbose=1 boot_base_eager_ranks=0 "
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
        {SCENARIO(other_hosts_use_tcp), FOUR, .mca = LARGE, .says = "connected on first use"},
        {SCENARIO(other_hosts_use_tcp), FOUR,
         .mca = LARGE "btl_refusing_far=yes btl_refusing_opens=no",
         .says = "connected on first use"},
        {SCENARIO(other_hosts_use_tcp), FOUR, .mca = LARGE "btl_refusing_far=yes",
         .says = "cannot wait for first use"},
        {SCENARIO(one_rank_lacks_the_best_between_hosts), FOUR, .mca = LARGE "btl_refusing_far=yes",
         .says = "differ in their networks"},
        {SCENARIO(only_rank_0_calls_the_job_large), FOUR,
         .mca = SEVERAL_HOSTS " btl_base_verbose=1", .says = "connected on first use"},
        {SCENARIO(nothing_reaches_another_host), FOUR, .mca = LARGE "btl=sm", .status = 3,
         .says = "no route from rank 0 to rank 2 (on another host)"},
        {SCENARIO(nothing_reaches_another_host), FOUR,
         .mca = LARGE "btl=sm,tcp,refusing btl_refusing_far=yes btl_refusing_opens=no", .status = 3,
         .says = "asks for refusing, which rank 0 cannot open"},
        {SCENARIO(a_peer_dies_before_it_is_connected), THREE, .mca = LARGE, .status = 5,
         .says = "went on"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
