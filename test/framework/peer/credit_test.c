/* Credits keep unexpected data within the budget, which grows only to end a deadlock. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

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

enum { FLOOD_COUNT = 200, FLOOD_LENGTH = 8 * KIB };

/* The last send must still be waiting when rank 1 gives the word. */
static void flood_and_be_held(onward_group *world)
{
    static char buffer[FLOOD_LENGTH];
    static onward_request *requests[FLOOD_COUNT];
    for (size_t i = 0; i < COUNT(requests); i++)
        assert_ok(onward_isend(world, buffer, sizeof buffer, 1, 0, &requests[i]));
    assert_ok(onward_recv(world, NULL, 0, 1, 1, NULL));
    assert_false(onward_request_peek(requests[COUNT(requests) - 1], NULL));
    assert_ok(onward_send(world, NULL, 0, 1, 1));
    assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
}

static void take_flood(onward_group *world)
{
    static char buffer[FLOOD_LENGTH];
    for (int i = 0; i < FLOOD_COUNT; i++)
        assert_ok(onward_recv(world, buffer, sizeof buffer, 0, 0, NULL));
}

static void growth_stops_at_the_limit(onward_group *world)
{
    if (onward_group_rank(world) == 0) {
        flood_and_be_held(world);
        return;
    }
    assert_ok(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
    assert_int_equal(onward_probe(world, 0, 1, 2 * ONWARD_SECOND, NULL, NULL), ONWARD_ERR_TIMEOUT);
    assert_ok(onward_send(world, NULL, 0, 0, 1));
    assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
    take_flood(world);
}

/* The pending receive keeps a helper taking messages in, while the program itself is away. */
static void a_helper_does_not_grow_the_budget(onward_group *world)
{
    if (onward_group_rank(world) == 0) {
        flood_and_be_held(world);
        return;
    }
    onward_request *request;
    assert_ok(onward_irecv(world, NULL, 0, 0, 1, &request));
    pause_for(1500 * ONWARD_MILLISECOND);
    assert_ok(onward_send(world, NULL, 0, 0, 1));
    assert_ok(onward_wait(&request, NULL));
    take_flood(world);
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

static size_t count_complete(onward_request **requests, size_t count)
{
    size_t complete = 0;
    for (size_t i = 0; i < count; i++)
        complete += onward_request_peek(requests[i], NULL);
    return complete;
}

/* Rank 2 sends more than its window to rank 0, which waits for the late rank 1. */
static void flood_beside_a_late_rank(onward_group *world, int awaited)
{
    static char buffer[8 * KIB];
    static onward_request *requests[400];
    int rank = onward_group_rank(world);
    if (rank == 1) {
        pause_for(900 * ONWARD_MILLISECOND);
        assert_ok(onward_send(world, NULL, 0, 2, 1));
        assert_ok(onward_recv(world, NULL, 0, 2, 1, NULL));
        assert_ok(onward_send(world, NULL, 0, 0, 1));
    } else if (rank == 2) {
        for (size_t i = 0; i < COUNT(requests); i++)
            assert_ok(onward_isend(world, buffer, sizeof buffer, 0, 0, &requests[i]));
        assert_ok(onward_recv(world, NULL, 0, 1, 1, NULL));
        assert_in_range(count_complete(requests, COUNT(requests)) * sizeof buffer, 1, 2 * MIB / 3);
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
    } else {
        assert_ok(onward_recv(world, NULL, 0, awaited, 1, NULL));
        for (size_t i = 0; i < COUNT(requests); i++)
            assert_ok(onward_recv(world, buffer, sizeof buffer, 2, 0, NULL));
    }
}

static void a_late_rank_does_not_grow_the_budget(onward_group *world)
{
    flood_beside_a_late_rank(world, 1);
}

static void nor_does_it_behind_a_wildcard(onward_group *world)
{
    flood_beside_a_late_rank(world, ONWARD_ANY_SOURCE);
}

static void send_many(onward_group *world, int count, int rank)
{
    for (int i = 0; i < count; i++)
        assert_ok(onward_send(world, &i, sizeof i, rank, 0));
}

static void receive_many(onward_group *world, int count, int rank)
{
    for (int i = 0, value = -1; i < count; i++) {
        assert_ok(onward_recv(world, &value, sizeof value, rank, 0, NULL));
        assert_int_equal(value, i);
    }
}

enum { OVER_THE_SMALLEST_WINDOW = 3000 };

/* Rank 0 waits for 1, which waits for 2, which waits for rank 0 to buffer. Rank 3 is away. */
static void the_budget_grows_by_way_of_other_ranks(onward_group *world)
{
    int rank = onward_group_rank(world);
    if (rank == 2)
        send_many(world, OVER_THE_SMALLEST_WINDOW, 0);
    if (rank < 2)
        assert_ok(onward_recv(world, NULL, 0, rank + 1, 1, NULL));
    if (rank == 1 || rank == 2)
        assert_ok(onward_send(world, NULL, 0, rank - 1, 1));
    if (rank == 0)
        receive_many(world, OVER_THE_SMALLEST_WINDOW, 2);
    if (rank == 3)
        pause_for(ONWARD_SECOND);
}

static void the_budget_grows_for_a_receiver_that_polls(onward_group *world)
{
    onward_request *last;
    if (onward_group_rank(world) == 1) {
        send_many(world, OVER_THE_SMALLEST_WINDOW, 0);
        assert_ok(onward_send(world, NULL, 0, 0, 1));
        return;
    }
    assert_ok(onward_irecv(world, NULL, 0, ONWARD_ANY_SOURCE, 1, &last));
    while (onward_test(&last, NULL) == ONWARD_AGAIN)
        pause_for(200 * ONWARD_MICROSECOND);
    receive_many(world, OVER_THE_SMALLEST_WINDOW, 1);
}

static void the_budget_grows_for_sends_to_oneself(onward_group *world)
{
    send_many(world, OVER_THE_SMALLEST_WINDOW, 0);
    receive_many(world, OVER_THE_SMALLEST_WINDOW, 0);
}

static void count_completion(const struct onward_result *result, void *count)
{
    assert_ok(result->status);
    ++*(int *)count;
}

/* It makes no call but to send, until most of its sends have completed. */
static void a_rank_that_only_sends_reads_its_credit(onward_group *world)
{
    static const size_t lengths[] = {4, 200 * KIB};
    static char buffer[200 * KIB];
    static int completed;
    for (size_t i = 0; i < COUNT(lengths); i++) {
        struct onward_result result = {0};
        while (onward_group_rank(world) == 1 && result.tag == 0)
            assert_ok(onward_recv(world, buffer, sizeof buffer, 0, ONWARD_ANY_TAG, &result));
        if (onward_group_rank(world) == 1)
            continue;
        for (completed = 0; completed < (i ? 100 : 3 * OVER_THE_SMALLEST_WINDOW);) {
            onward_request *request;
            assert_ok(onward_isend(world, buffer, lengths[i], 1, 0, &request));
            assert_ok(onward_request_then(request, count_completion, &completed));
            assert_ok(onward_request_free(request));
        }
        assert_ok(onward_send(world, NULL, 0, 1, 1));
    }
}

static size_t peak_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss * KIB;
}

static void an_early_send_costs_its_receiver_little(onward_group *world)
{
    enum { SENDS = 200000, BYTES_EACH = 100 };
#ifdef __SANITIZE_ADDRESS__
    const size_t copies = 3; /* it keeps what realloc() leaves behind */
#else
    const size_t copies = 1;
#endif
    static int values[SENDS];
    static onward_request *requests[SENDS];
    if (onward_group_rank(world) == 0) {
        for (int i = 0; i < SENDS; i++) {
            values[i] = i;
            assert_ok(onward_isend(world, &values[i], sizeof *values, 1, 0, &requests[i]));
        }
        assert_ok(onward_send(world, NULL, 0, 1, 1));
        assert_ok(onward_wait_all(SENDS, requests, ONWARD_FOREVER, NULL));
        return;
    }
    size_t before = peak_bytes();
    assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
    assert_in_range(peak_bytes() - before, 0, copies * SENDS * BYTES_EACH);
    receive_many(world, SENDS, 0);
}

/* The receiver takes every other message while credit lets the sender push the rest, and the sender
 * takes back the last third, newest first. */
static void pushes_matches_and_cancels_cross(onward_group *world)
{
    enum { SENDS = 60000, KEPT = 2 * SENDS / 3 };
    static int values[SENDS];
    static onward_request *requests[SENDS];
    static struct onward_result results[SENDS];
    if (onward_group_rank(world) == 0) {
        for (int i = 0; i < SENDS; i++) {
            values[i] = i;
            assert_ok(onward_isend(world, &values[i], sizeof *values, 1, i < KEPT ? i % 2 : 2,
                                   &requests[i]));
        }
        assert_ok(onward_send(world, NULL, 0, 1, 3));
        assert_ok(onward_recv(world, NULL, 0, 1, 3, NULL));
        for (int i = SENDS; i-- > KEPT;)
            onward_cancel(requests[i]);
        assert_ok(onward_send(world, NULL, 0, 1, 3));
        assert_int_equal(onward_wait_all(SENDS, requests, ONWARD_FOREVER, results),
                         ONWARD_ERR_CANCELLED);
        for (int i = 0; i < SENDS; i++)
            assert_int_equal(results[i].status, i < KEPT ? ONWARD_OK : ONWARD_ERR_CANCELLED);
        return;
    }
    assert_ok(onward_recv(world, NULL, 0, 0, 3, NULL));
    assert_ok(onward_send(world, NULL, 0, 0, 3));
    assert_ok(onward_recv(world, NULL, 0, 0, 3, NULL));
    for (int tag = 1; tag >= 0; tag--) {
        for (int i = tag; i < KEPT; i += 2)
            assert_ok(onward_irecv(world, &values[i], sizeof *values, 0, tag, &requests[i]));
    }
    assert_ok(onward_wait_all(KEPT, requests, ONWARD_FOREVER, NULL));
    for (int i = 0; i < KEPT; i++)
        assert_int_equal(values[i], i);
    assert_int_equal(onward_probe(world, 0, 2, 0, NULL, NULL), ONWARD_ERR_TIMEOUT);
}

/* There is credit for the last send, but it waits behind one for which there is none. */
static void a_match_frees_the_starved_sends_behind_it(onward_group *world)
{
    static char buffer[50 * KIB];
    onward_request *requests[4];
    if (onward_group_rank(world) == 1) {
        assert_ok(onward_probe(world, 0, 3, ONWARD_FOREVER, NULL, NULL));
        assert_ok(onward_recv(world, buffer, sizeof buffer, 0, 2, NULL));
        assert_ok(onward_recv(world, NULL, 0, 0, 4, NULL));
        return;
    }
    for (int tag = 0; tag < 4; tag++)
        assert_ok(onward_isend(world, buffer, tag < 3 ? sizeof buffer : 8, 1, tag, &requests[tag]));
    assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
    assert_ok(onward_send(world, NULL, 0, 1, 4));
}

int main(int argc, char **argv)
{
#define SMALL "message_base_budget=2MiB"
#define LEAST "message_base_budget=0"
#define GROWS .says = "will be buffered"
    static const struct scenario scenarios[] = {
        {SCENARIO(a_sender_is_held_at_the_budget), .ranks = 2, .mca = SMALL},
        {SCENARIO(the_budget_grows_for_blocking_sends), .ranks = 2, .mca = SMALL, GROWS},
        {SCENARIO(the_budget_grows_for_sends_that_are_waited_for), .ranks = 2,
         .mca = SMALL " progress=async progress_async_mode=locked", GROWS},
        {SCENARIO(growth_stops_at_the_limit), .ranks = 2,
         .mca = SMALL " message_base_budget_limit=2MiB", .says = "raise message_base_budget_limit"},
        {SCENARIO(a_little_buffering_is_always_there), .ranks = 2,
         .mca = "message_base_budget=256KiB message_base_budget_limit=256KiB"},
        {SCENARIO(a_helper_does_not_grow_the_budget), .ranks = 2, .mca = SMALL " progress=async"},
        {SCENARIO(a_late_rank_does_not_grow_the_budget), .ranks = 3, .mca = SMALL},
        {SCENARIO(nor_does_it_behind_a_wildcard), .ranks = 3, .mca = SMALL " progress=async"},
        {SCENARIO(the_budget_grows_by_way_of_other_ranks), .ranks = 4, .mca = LEAST, GROWS},
        {SCENARIO(the_budget_grows_for_a_receiver_that_polls), .ranks = 2, .mca = LEAST, GROWS},
        {SCENARIO(the_budget_grows_for_a_receiver_that_polls), .ranks = 2,
         .mca = LEAST " progress=async", GROWS},
        {SCENARIO(the_budget_grows_for_sends_to_oneself), .ranks = 1, .mca = LEAST, GROWS},
        {SCENARIO(a_rank_that_only_sends_reads_its_credit), .ranks = 2, .mca = LEAST},
        {SCENARIO(a_rank_that_only_sends_reads_its_credit), .ranks = 2,
         .mca = LEAST " btl=self,tcp"},
        {SCENARIO(an_early_send_costs_its_receiver_little), .ranks = 2,
         .mca = LEAST " message_base_budget_limit=0"},
        {SCENARIO(pushes_matches_and_cancels_cross), .ranks = 2,
         .mca = LEAST " message_base_budget_limit=0"},
        {SCENARIO(a_match_frees_the_starved_sends_behind_it), .ranks = 2,
         .mca = LEAST " message_base_budget_limit=0"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
