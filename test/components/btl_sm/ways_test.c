/* The choice among the ways, against a machine whose clock and costs are made up. */
#include "support/support.h"

static int64_t clock_now;

static int64_t made_up_now(void)
{
    return clock_now;
}

#define onward_now made_up_now
// NOLINTNEXTLINE(bugprone-suspicious-include): the source, so that it reads this clock
#include "../../../components/btl_sm/ways.c"

struct sm_params sm_params;
static struct endpoint endpoint;
static struct link peer = {.endpoint = &endpoint, .peer = 1, .their_class = -1};

static int unasked, questions; /* the sender's leave to pipeline; the transfers that had a CTS */
static bool synchronous;       /* so the sender cannot use that leave */

bool sm_kernel_copies(struct link *link)
{
    return !link->denied;
}

/* Of each way: how long the transfer takes, and what it costs the program afterwards. */
struct machine {
    int64_t transfer[WAYS], afterwards[WAYS];
};

/* Returns how many of a thousand transfers went that way. One in ten is held up. */
static int count_way(struct machine machine, enum way counted)
{
    enum { LENGTH = 100000 };
    int count = 0, class = sm_class_of(LENGTH, false);
    uint64_t seed = 3;
    for (int i = 0; i < 1000; i++) {
        bool timed;
        if (unasked > 0 && !synchronous) {
            unasked--;
            endpoint.position += (uint64_t)LENGTH << 32;
            clock_now += machine.transfer[BY_RING] + machine.afterwards[BY_RING];
            count += counted == BY_RING;
            continue;
        }
        struct choice choice = sm_choose_way(&peer, class, LENGTH, &timed);
        enum way way = choice.way;
        unasked = choice.unasked;
        questions++;
        endpoint.position += way == BY_RING ? (uint64_t)LENGTH << 32 : 0;
        clock_now += machine.transfer[way] + (random_next(&seed) % 10 ? 0 : 100000);
        if (timed)
            sm_timed_transfer_ended(&endpoint, class);
        clock_now += machine.afterwards[way];
        count += way == counted;
    }
    return count;
}

static int start_afresh(void **state)
{
    static const struct onward_btl_setup setup;
    (void)state;
    endpoint = (struct endpoint){.setup = &setup};
    peer.denied = synchronous = false;
    sm_params.eager_limit = unasked = questions = 0;
    return 0;
}

static void the_fastest_way_takes_nearly_all(void **state)
{
    for (enum way fastest = 0; fastest < WAYS; fastest++) {
        struct machine machine = {{10000, 10000, 10000}};
        machine.transfer[fastest] = 6000;
        start_afresh(state);
        assert_in_range(count_way(machine, fastest), 940, 1000);
    }
}

static void a_way_that_slows_the_program_afterwards_loses(void **state)
{
    (void)state;
    assert_in_range(count_way((struct machine){{10000, 6000, 8000}, {0, 9000, 9000}}, BY_RING), 940,
                    1000);
}

static void the_ring_returns_when_the_program_changes(void **state)
{
    (void)state;
    assert_in_range(count_way((struct machine){{40000, 20000, 6000}}, BY_PULL), 940, 1000);
    assert_in_range(count_way((struct machine){{10000, 20000, 30000}}, BY_RING), 940, 1000);
}

static void a_winning_ring_is_pipelined_until_the_next_trial(void **state)
{
    (void)state;
    sm_params.eager_limit = 128 << 10;
    assert_in_range(count_way((struct machine){{6000, 10000, 10000}}, BY_RING), 940, 1000);
    assert_in_range(questions, 10, 150);
    count_way((struct machine){{40000, 20000, 6000}}, BY_PULL);
    assert_in_range(count_way((struct machine){{40000, 20000, 6000}}, BY_PULL), 940, 1000);
}

static void trials_stay_rare_if_the_sender_cannot_pipeline(void **state)
{
    (void)state;
    sm_params.eager_limit = 128 << 10;
    synchronous = true;
    assert_in_range(count_way((struct machine){{6000, 10000, 10000}}, BY_RING), 940, 1000);
}

static void without_the_kernel_there_is_only_the_ring(void **state)
{
    (void)state;
    peer.denied = true;
    assert_int_equal(count_way((struct machine){{10000, 1000, 1000}}, BY_RING), 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_way_takes_nearly_all),
        cmocka_unit_test_setup(a_way_that_slows_the_program_afterwards_loses, start_afresh),
        cmocka_unit_test_setup(the_ring_returns_when_the_program_changes, start_afresh),
        cmocka_unit_test_setup(a_winning_ring_is_pipelined_until_the_next_trial, start_afresh),
        cmocka_unit_test_setup(trials_stay_rare_if_the_sender_cannot_pipeline, start_afresh),
        cmocka_unit_test_setup(without_the_kernel_there_is_only_the_ring, start_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
