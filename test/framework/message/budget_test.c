/* Credits keep unexpected data within the budget, which grows only to end a deadlock. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, MIB = KIB * KIB };

static void a_sender_is_held_at_the_budget(onward_group *world)
{
    enum { MESSAGES = 4000 };
    static char buffer[KIB];
    static onward_request *requests[MESSAGES];
    if (onward_group_rank(world) == 0) {
        for (int i = 0; i < MESSAGES; i++)
            assert_ok(onward_isend(world, buffer, sizeof buffer, 1, 0, &requests[i]));
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        size_t complete = 0;
        for (int i = 0; i < MESSAGES; i++)
            complete += onward_request_peek(requests[i], NULL);
        /* Half of the budget is this sender's, and each message has its overhead. */
        assert_in_range(complete * sizeof buffer, MIB / 2, MIB);
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        assert_ok(onward_wait_all(MESSAGES, requests, ONWARD_FOREVER, NULL));
        return;
    }
    assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
    assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
    for (int i = 0; i < MESSAGES; i++)
        assert_ok(onward_recv(world, buffer, sizeof buffer, 0, 0, NULL));
}

static void send_before_any_receive(onward_group *world, int messages, bool blocking)
{
    static char buffer[8 * KIB];
    int other = 1 - onward_group_rank(world);
    onward_request **requests = calloc((size_t)messages, sizeof(onward_request *));
    paint(buffer, sizeof buffer, 4);
    for (int i = 0; i < messages; i++)
        assert_ok(blocking ? onward_send(world, buffer, sizeof buffer, other, i)
                           : onward_isend(world, buffer, sizeof buffer, other, i, &requests[i]));
    assert_ok(onward_wait_all((size_t)messages, requests, ONWARD_FOREVER, NULL));
    for (int i = 0; i < messages; i++) {
        struct onward_result result;
        memset(buffer, 0, sizeof buffer);
        assert_ok(onward_recv(world, buffer, sizeof buffer, other, ONWARD_ANY_TAG, &result));
        assert_int_equal(result.tag, i);
        assert_painted(buffer, sizeof buffer, 4);
    }
    free(requests);
}

static void the_budget_grows_for_blocking_sends(onward_group *world)
{
    send_before_any_receive(world, 200, true);
}

static void the_budget_grows_for_sends_that_are_waited_for(onward_group *world)
{
    send_before_any_receive(world, 200, false);
}

static void growth_stops_at_the_limit(onward_group *world)
{
    static char buffer[8 * KIB];
    static onward_request *requests[200];
    if (onward_group_rank(world) == 0) {
        for (size_t i = 0; i < COUNT(requests); i++)
            assert_ok(onward_isend(world, buffer, sizeof buffer, 1, 0, &requests[i]));
        assert_ok(onward_recv(world, NULL, 0, 1, 1, NULL));
        assert_false(onward_request_peek(requests[COUNT(requests) - 1], NULL));
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
        return;
    }
    assert_ok(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
    assert_int_equal(onward_probe(world, 0, 1, 2 * ONWARD_SECOND, NULL, NULL), ONWARD_ERR_TIMEOUT);
    assert_ok(onward_send(world, NULL, 0, 0, 1));
    assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
    for (size_t i = 0; i < COUNT(requests); i++)
        assert_ok(onward_recv(world, buffer, sizeof buffer, 0, 0, NULL));
}

/* The pending receive keeps a helper taking messages in, while the program itself is away. */
static void a_helper_does_not_grow_the_budget(onward_group *world)
{
    static char buffer[8 * KIB];
    static onward_request *requests[200];
    if (onward_group_rank(world) == 0) {
        for (size_t i = 0; i < COUNT(requests); i++)
            assert_ok(onward_isend(world, buffer, sizeof buffer, 1, 0, &requests[i]));
        assert_ok(onward_recv(world, NULL, 0, 1, 1, NULL));
        assert_false(onward_request_peek(requests[COUNT(requests) - 1], NULL));
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
        return;
    }
    assert_ok(onward_irecv(world, NULL, 0, 0, 1, &requests[0]));
    pause_for(1500 * ONWARD_MILLISECOND);
    assert_ok(onward_send(world, NULL, 0, 0, 1));
    assert_ok(onward_wait(&requests[0], NULL));
    for (size_t i = 0; i < COUNT(requests); i++)
        assert_ok(onward_recv(world, buffer, sizeof buffer, 0, 0, NULL));
}

/* The sender runs no pass in which to see its credit, or runs a whole window ahead. The budget may
 * not grow, so a send that is held would hang. */
static void a_little_buffering_is_always_there(onward_group *world)
{
    static char buffer[8 * KIB];
    int rank = onward_group_rank(world);
    for (int slow = 0; slow < 2; slow++) {
        for (int round = 0; round < 200; round++) {
            if (rank == slow)
                pause_for(100 * ONWARD_MICROSECOND);
            for (int i = 0; i < 3 && rank == 0; i++) {
                paint(buffer, sizeof buffer, (uint64_t)round + (uint64_t)i);
                assert_ok(onward_send(world, buffer, sizeof buffer, 1, i));
            }
            for (int i = 2; i >= 0 && rank == 1; i--) {
                assert_ok(onward_recv(world, buffer, sizeof buffer, 0, i, NULL));
                assert_painted(buffer, sizeof buffer, (uint64_t)round + (uint64_t)i);
            }
        }
    }
}

int main(int argc, char **argv)
{
#define SMALL "message_base_budget=2MiB"
    static const struct scenario scenarios[] = {
        {SCENARIO(a_sender_is_held_at_the_budget), .ranks = 2, .mca = SMALL},
        {SCENARIO(the_budget_grows_for_blocking_sends), .ranks = 2, .mca = SMALL,
         .says = "will be buffered"},
        {SCENARIO(the_budget_grows_for_sends_that_are_waited_for), .ranks = 2,
         .mca = SMALL " progress=async progress_async_mode=locked", .says = "will be buffered"},
        {SCENARIO(growth_stops_at_the_limit), .ranks = 2,
         .mca = SMALL " message_base_budget_limit=2MiB", .says = "raise message_base_budget_limit"},
        {SCENARIO(a_little_buffering_is_always_there), .ranks = 2,
         .mca = "message_base_budget=256KiB message_base_budget_limit=256KiB"},
        {SCENARIO(a_helper_does_not_grow_the_budget), .ranks = 2, .mca = SMALL " progress=async"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
