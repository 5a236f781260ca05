/* Plans of a program's own, and what happens while a component sets up. */
#include "support/support.h"

#include <fenv.h>
#include <onward/coll_plan.h>
#include <stdlib.h>

enum { MESSAGES = 100, LENGTH = 20000 };

static char out[MESSAGES][LENGTH], in[MESSAGES][LENGTH];

/* No send can end before the receives have been posted, so a round that was cut would hang. */
static void write_long_round(void *unused, onward_coll_plan *plan)
{
    (void)unused;
    for (int i = 0; i < MESSAGES; i++)
        onward_coll_send(plan, 1 - plan->rank, onward_position_at(out[i]), LENGTH);
    for (int i = 0; i < MESSAGES; i++)
        onward_coll_receive(plan, 1 - plan->rank, onward_position_at(in[i]), LENGTH);
}

static void a_round_has_no_limit(onward_group *world)
{
    onward_coll_plan *plan;
    onward_request *request, *second;
    uint64_t rank = (uint64_t)onward_group_rank(world);
    assert_ok(onward_coll_plan_create(world, NULL, write_long_round, NULL, &plan));
    for (uint64_t run = 0; run < 4; run += 2) {
        paint(out, sizeof out, run + rank);
        if (rank == 1)
            assert_ok(onward_barrier(world));
        assert_ok(onward_coll_plan_start(plan, &request));
        if (rank == 0) {
            assert_int_equal(onward_coll_plan_start(plan, &second), ONWARD_ERR_STATE);
            assert_ok(onward_barrier(world));
        }
        assert_ok(onward_wait(&request, NULL));
        assert_painted(in, sizeof in, run + 1 - rank);
    }
    onward_coll_plan_free(plan);
}

static int started, given_up;

static int fail_at_first(void *unused, onward_request **request)
{
    (void)unused, (void)request;
    return started++ == 0 ? onward_fail(ONWARD_ERR_SYSTEM, "the step broke") : ONWARD_OK;
}

static void count_given_up(void *unused)
{
    (void)unused;
    given_up++;
}

static void write_steps_and_sum(void *sum, onward_coll_plan *plan)
{
    static const struct onward_coll_step step = {fail_at_first, count_given_up};
    for (int i = 0; plan->rank == 1 && i < 2; i++)
        onward_coll_add_step(plan, &step, NULL);
    onward_coll_nest(
        plan, plan->group,
        &(struct onward_collective){ONWARD_ALLREDUCE, .in_place = true, .out = {sum, sizeof(int)},
                                    .reduction = onward_reduction_of(ONWARD_INT32, ONWARD_SUM)});
}

static void a_failed_run_tells_the_others_and_the_next_works(onward_group *world)
{
    onward_coll_plan *plan;
    onward_request *request;
    int sum = 1, breaks = onward_group_rank(world) == 1;
    assert_ok(onward_coll_plan_create(world, NULL, write_steps_and_sum, &sum, &plan));
    assert_ok(onward_coll_plan_start(plan, &request));
    assert_int_equal(onward_wait(&request, NULL),
                     breaks ? ONWARD_ERR_SYSTEM : ONWARD_ERR_PEER_LOST);
    assert_contains(onward_last_error(), breaks ? "the step broke" : "gave up");
    assert_int_equal(given_up, breaks);
    sum = 1;
    assert_ok(onward_coll_plan_start(plan, &request));
    onward_coll_plan_free(plan);
    assert_ok(onward_wait(&request, NULL));
    assert_int_equal(sum, 3);
}

static void write_nested_sum(void *sum, onward_coll_plan *plan)
{
    onward_coll_nest(plan, plan->group,
                     &(struct onward_collective){
                         ONWARD_ALLREDUCE, .in_place = true, .out = {sum, sizeof(double)},
                         .reduction = onward_reduction_of(ONWARD_DOUBLE, ONWARD_SUM)});
}

static void a_nested_sum_rounds_as_its_starter_does(onward_group *world)
{
    onward_coll_plan *plan;
    onward_request *request;
    double sum = onward_group_rank(world) ? 1e-30 : 1;
    assert_ok(onward_coll_plan_create(world, NULL, write_nested_sum, &sum, &plan));
    fesetround(FE_UPWARD);
    assert_ok(onward_coll_plan_start(plan, &request));
    fesetround(FE_TONEAREST);
    assert_ok(onward_wait(&request, NULL));
    assert_true(sum > 1 && fegetround() == FE_TONEAREST);
}

/* The component sets up after two collectives, and cannot finish that until rank 0 has come. */
static void a_held_collective_can_be_cancelled(onward_group *world)
{
    int rank = onward_group_rank(world), sums[2] = {1, 1};
    onward_request *requests[2];
    assert_ok(onward_barrier(world));
    assert_ok(onward_barrier(world));
    if (rank == 0)
        assert_ok(onward_recv(world, NULL, 0, 1, 0, NULL));
    for (int i = 0; i < 2; i++)
        assert_ok(onward_iallreduce(world, &sums[i], &sums[i], 1, ONWARD_INT32, ONWARD_SUM,
                                    &requests[i]));
    if (rank == 1)
        onward_cancel(requests[0]);
    assert_int_equal(onward_wait(&requests[0], NULL),
                     rank == 1 ? ONWARD_ERR_CANCELLED : ONWARD_ERR_PEER_LOST);
    if (rank == 1)
        assert_ok(onward_send(world, NULL, 0, 0, 0));
    assert_ok(onward_wait(&requests[1], NULL));
    assert_int_equal(sums[1], 3);
}

static void finalize_ends_a_set_up_that_some_never_reach(onward_group *world)
{
    onward_request *request;
    assert_ok(onward_barrier(world));
    assert_ok(onward_barrier(world));
    if (onward_group_rank(world) == 1)
        assert_ok(onward_ibarrier(world, &request));
}

static int refuse(int source, const void *data, size_t length, void *argument)
{
    (void)source, (void)data, (void)length, (void)argument;
    return onward_fail(ONWARD_ERR_NOT_FOUND, "the handler refused");
}

/* Rank 0 is waiting for rank 1's part when that rank's active message comes. */
static void a_callbacks_error_waits_for_the_collective(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    onward_request *request;
    onward_group *made;
    int rank = onward_group_rank(world), sum = 1;
    assert_ok(onward_handler_set(context, 0, refuse, NULL));
    for (int making = 0; making < 2; making++) {
        assert_ok(onward_barrier(world));
        if (rank == 1) {
            pause_for(5 * ONWARD_MILLISECOND);
            assert_ok(onward_isend_active(context, "", 1, 0, 0, &request));
            assert_ok(onward_wait(&request, NULL));
        }
        assert_ok(making ? onward_group_create(world, 2, (int[]){1, 0}, 0, &made)
                         : onward_allreduce(world, &sum, &sum, 1, ONWARD_INT32, ONWARD_SUM));
        int status = 0;
        while (rank == 0 && (status = onward_progress(context)) >= 0) {
        }
        assert_int_equal(status, rank == 0 ? ONWARD_ERR_NOT_FOUND : 0);
    }
    assert_int_equal(sum, 2);
}

int main(int argc, char **argv)
{
#define LATE "coll=broken coll_broken_priority=100"
    static const struct scenario scenarios[] = {
        {SCENARIO(a_round_has_no_limit), .ranks = 2},
        {SCENARIO(a_failed_run_tells_the_others_and_the_next_works), .ranks = 3},
        {SCENARIO(a_nested_sum_rounds_as_its_starter_does), .ranks = 2},
        {SCENARIO(a_held_collective_can_be_cancelled), .ranks = 3, .mca = LATE},
        {SCENARIO(finalize_ends_a_set_up_that_some_never_reach), .ranks = 3,
         .mca = LATE " coll_base_verbose=1",
         .says = "of 3 ranks, uses broken for barrier, allreduce"},
        {SCENARIO(a_callbacks_error_waits_for_the_collective), .ranks = 2},
    };
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/tools/check/.libs"), 1);
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("progress=default", "progress=async"));
}
