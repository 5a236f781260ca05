/* What <onward/message.h> promises, on each transport and under each strategy. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { BIG = 3 << 20 };

static void every_size_arrives_whole(onward_group *world)
{
    int rank = onward_group_rank(world);
    char *memory = malloc(BIG + 128);
    for (size_t power = 1; power <= BIG; power *= 2) {
        for (size_t length = power - 1; length <= power + 1; length++) {
            char *buffer = memory + (length * 7 + (size_t)rank * 13) % 64;
            struct onward_result result;
            buffer[length] = 'x';
            if (rank == 0) {
                paint(buffer, length, length);
                assert_ok(onward_send(world, buffer, length, 1, 5));
                memset(buffer, 0, length);
            }
            assert_ok(onward_recv(world, buffer, length + 1, 1 - rank, 5, &result));
            assert_int_equal(result.length, length);
            assert_int_equal(result.source, 1 - rank);
            assert_int_equal(buffer[length], 'x');
            assert_painted(buffer, length, length);
            if (rank == 1)
                assert_ok(onward_send(world, buffer, length, 0, 5));
        }
    }
    free(memory);
}

static void a_short_buffer_gets_the_start(onward_group *world)
{
    static const size_t sizes[][2] = {{10, 4}, {10, 0}, {BIG, 0}, {BIG, 100}, {BIG, BIG - 1}};
    char *buffer = malloc(BIG);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct onward_result result;
        size_t length = sizes[i][0], capacity = sizes[i][1];
        if (onward_group_rank(world) == 0) {
            paint(buffer, length, i);
            assert_ok(onward_send(world, buffer, length, 1, 0));
            continue;
        }
        buffer[capacity] = 'x';
        assert_int_equal(onward_recv(world, buffer, capacity, 0, 0, &result), ONWARD_ERR_TRUNCATED);
        assert_contains(onward_last_error(), "receive from rank 0, tag 0: message truncated");
        assert_int_equal(result.length, capacity);
        assert_painted(buffer, capacity, i);
        assert_int_equal(buffer[capacity], 'x');
    }
    free(buffer);
}

static void bad_arguments_are_named(onward_group *world)
{
    onward_request *request;
    assert_int_equal(onward_send(world, "", 0, 2, 0), ONWARD_ERR_RANK);
    assert_contains(onward_last_error(), "no rank 2");
    assert_int_equal(onward_isend(world, "", 0, ONWARD_ANY_SOURCE, 0, &request), ONWARD_ERR_RANK);
    assert_int_equal(onward_recv(world, NULL, 0, -2, 0, NULL), ONWARD_ERR_RANK);
    assert_int_equal(onward_send(world, "", 0, 0, ONWARD_ANY_TAG), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_irecv(world, NULL, 8, 0, 0, &request), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_probe(world, 7, 0, 0, NULL, NULL), ONWARD_ERR_RANK);
    assert_int_equal(
        onward_isend_active(onward_group_context(world), "", 0, 0, ONWARD_HANDLERS, &request),
        ONWARD_ERR_ARGUMENT);
}

static void a_synchronous_send_waits_for_its_receive(onward_group *world)
{
    int value = 42;
    onward_request *request;
    for (size_t length = 0; length <= sizeof value; length += sizeof value) {
        if (onward_group_rank(world) == 0) {
            assert_ok(onward_isend_buffer(world, &(struct onward_buffer){&value, length}, 1, 0,
                                          ONWARD_SYNCHRONOUS, &request));
            assert_ok(onward_recv(world, NULL, 0, 1, 1, NULL));
            assert_int_equal(onward_wait_all(1, &request, 5 * ONWARD_MILLISECOND, NULL),
                             ONWARD_ERR_TIMEOUT);
            assert_ok(onward_send(world, NULL, 0, 1, 1));
            assert_ok(onward_wait(&request, NULL));
        } else {
            value = 0;
            assert_ok(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
            assert_ok(onward_send(world, NULL, 0, 0, 1));
            assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
            assert_ok(onward_recv(world, &value, length, 0, 0, NULL));
            assert_int_equal(value, length ? 42 : 0);
        }
    }
}

static void probes_see_and_take(onward_group *world)
{
    char *buffer = malloc(BIG);
    if (onward_group_rank(world) == 0) {
        paint(buffer, BIG, 1);
        assert_ok(onward_send(world, buffer, 9, 1, onward_reserve_tag(world)));
        assert_ok(onward_send(world, buffer, 10, 1, 3));
        assert_ok(onward_send(world, buffer, BIG, 1, 4));
    } else {
        struct onward_result result;
        onward_message *messages[2];
        assert_ok(
            onward_probe(world, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, ONWARD_FOREVER, &result, NULL));
        assert_true(result.source == 0 && result.tag == 3 && result.length == 10);
        assert_ok(onward_probe(world, 0, ONWARD_ANY_TAG, 0, &result, &messages[0]));
        assert_ok(onward_probe(world, 0, ONWARD_ANY_TAG, ONWARD_FOREVER, &result, &messages[1]));
        assert_true(result.tag == 4 && result.length == BIG);
        assert_int_equal(onward_probe(world, 0, ONWARD_ANY_TAG, 0, NULL, NULL), ONWARD_ERR_TIMEOUT);
        for (int i = 1; i >= 0; i--) {
            onward_request *request;
            memset(buffer, 0, BIG);
            assert_ok(
                onward_irecv_message(messages[i], &(struct onward_buffer){buffer, BIG}, &request));
            assert_ok(onward_wait(&request, &result));
            assert_true(result.tag == 3 + i && result.length == (i ? BIG : 10));
            assert_painted(buffer, result.length, 1);
        }
        assert_ok(onward_recv(world, buffer, 9, 0, onward_reserve_tag(world), NULL));
    }
    free(buffer);
}

static void unmatched_operations_can_be_cancelled(onward_group *world)
{
    int other = 1 - onward_group_rank(world);
    char *buffer = calloc(1, BIG);
    onward_request *requests[2];
    struct onward_result results[2];
    assert_ok(onward_irecv(world, NULL, 0, other, 1, &requests[0]));
    assert_ok(onward_isend(world, buffer, BIG, other, 2, &requests[1]));
    assert_ok(onward_barrier(world));
    onward_cancel(requests[0]);
    onward_cancel(requests[1]);
    assert_int_equal(onward_wait_all(2, requests, ONWARD_FOREVER, results), ONWARD_ERR_CANCELLED);
    assert_int_equal(results[1].status, ONWARD_ERR_CANCELLED);
    assert_ok(onward_barrier(world));
    assert_int_equal(onward_probe(world, other, ONWARD_ANY_TAG, 0, NULL, NULL), ONWARD_ERR_TIMEOUT);

    /* With the receive posted first, the cancel comes too late. */
    char *in = malloc(BIG);
    paint(buffer, BIG, 3);
    assert_ok(onward_irecv(world, in, BIG, other, 2, &requests[0]));
    assert_ok(onward_barrier(world));
    assert_ok(onward_isend(world, buffer, BIG, other, 2, &requests[1]));
    assert_ok(onward_barrier(world));
    onward_cancel(requests[1]);
    assert_ok(onward_wait_all(2, requests, ONWARD_FOREVER, NULL));
    assert_painted(in, BIG, 3);
    free(in);
    free(buffer);
}

/* The stream is every other byte of the memory. */
static void pack_odd(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    assert_int_equal(offset % ONWARD_PIECE_ALIGNMENT, 0);
    for (size_t i = 0; i < length; i++)
        ((char *)piece)[i] = ((const char *)from->data)[2 * (offset + i)];
}

static void unpack_odd(const struct onward_buffer *to, size_t offset, const void *piece,
                       size_t length)
{
    assert_int_equal(offset % ONWARD_PIECE_ALIGNMENT, 0);
    for (size_t i = 0; i < length; i++)
        ((char *)to->data)[2 * (offset + i)] = ((const char *)piece)[i];
}

static void count_release(const struct onward_buffer *buffer)
{
    ++*(int *)buffer->state;
}

static void layouts_mix_with_plain_buffers(onward_group *world)
{
    static const struct onward_layout odd = {pack_odd, unpack_odd, count_release};
    static const size_t lengths[] = {0, 5, 3000, 1000001};
    int rank = onward_group_rank(world);
    for (size_t i = 0; i < 3 * COUNT(lengths); i++) {
        size_t length = lengths[i / 3];
        int released = 0;
        bool strided = (i % 3 + 1) >> rank & 1;
        char *plain = calloc(1, length + 1), *spread = calloc(2, length + 1);
        struct onward_buffer odd_bytes = {spread, length, &odd, &released};
        struct onward_buffer buffer = strided ? odd_bytes : (struct onward_buffer){plain, length};
        onward_request *request;
        if (rank == 0) {
            paint(plain, length, i);
            unpack_odd(&odd_bytes, 0, plain, length);
            assert_ok(onward_isend_buffer(world, &buffer, 1, 0, 0, &request));
        } else {
            assert_ok(onward_irecv_buffer(world, &buffer, 0, 0, &request));
        }
        assert_ok(onward_wait(&request, NULL));
        if (strided)
            pack_odd(&odd_bytes, 0, plain, length);
        assert_painted(plain, length, i);
        assert_int_equal(released, strided);
        free(spread);
        free(plain);
    }
}

static const size_t active_lengths[] = {0, 8, ONWARD_ACTIVE_MAX, 1, 70000, 4000, 3};

static int check_active(int source, const void *data, size_t length, void *argument)
{
    size_t *seen = argument;
    assert_int_equal(source, 0);
    assert_int_equal(length, active_lengths[*seen % COUNT(active_lengths)]);
    assert_painted(data, length, 9);
    ++*seen;
    return ONWARD_OK;
}

static bool seen_two_rounds(void *seen)
{
    return *(size_t *)seen == 2 * COUNT(active_lengths);
}

static void active_messages_wait_for_their_handler_and_keep_order(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    onward_request *requests[2 * COUNT(active_lengths)];
    char *buffer = malloc(ONWARD_ACTIVE_MAX);
    paint(buffer, ONWARD_ACTIVE_MAX, 9);
    if (onward_group_rank(world) == 0) {
        for (size_t i = 0; i < COUNT(requests); i++) {
            if (i == COUNT(active_lengths))
                assert_ok(onward_send(world, NULL, 0, 1, 0));
            assert_ok(onward_isend_active(
                context, buffer, active_lengths[i % COUNT(active_lengths)], 1, 7, &requests[i]));
        }
        assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
    } else {
        size_t seen = 0;
        assert_ok(onward_recv(world, NULL, 0, 0, 0, NULL));
        assert_ok(onward_handler_set(context, 7, check_active, &seen));
        assert_ok(onward_wait_until(context, seen_two_rounds, &seen, ONWARD_FOREVER));
    }
    free(buffer);
}

static int try_to_block(int source, const void *data, size_t length, void *world)
{
    (void)data;
    (void)length;
    assert_int_equal(onward_send(world, NULL, 0, source, 0), ONWARD_ERR_IN_CALLBACK);
    assert_int_equal(onward_recv(world, NULL, 0, source, 0, NULL), ONWARD_ERR_IN_CALLBACK);
    return onward_fail(-77, "the handler's own words");
}

static void a_handlers_error_ends_a_blocking_receive(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    onward_request *request;
    if (onward_group_rank(world) == 0) {
        assert_ok(onward_isend_active(context, NULL, 0, 1, 0, &request));
        assert_ok(onward_wait(&request, NULL));
    } else {
        assert_ok(onward_handler_set(context, 0, try_to_block, world));
        assert_int_equal(onward_recv(world, NULL, 0, 0, 0, NULL), -77);
        assert_string_equal(onward_last_error(), "the handler's own words");
    }
}

static void the_last_of_many_sends_is_received_first(onward_group *world)
{
    enum { MANY = 100000 };
    int *values = malloc(MANY * sizeof *values);
    onward_request **requests = malloc(MANY * sizeof(onward_request *));
    for (int i = 0; i < MANY; i++) {
        values[i] = onward_group_rank(world) == 0 ? i : -1;
        if (onward_group_rank(world) == 0)
            assert_ok(onward_isend(world, &values[i], sizeof *values, 1, i, &requests[i]));
    }
    if (onward_group_rank(world) == 1) {
        assert_ok(onward_recv(world, &values[MANY - 1], sizeof *values, 0, MANY - 1, NULL));
        requests[MANY - 1] = NULL;
        for (int i = MANY - 2; i >= 0; i--)
            assert_ok(onward_irecv(world, &values[i], sizeof *values, 0, i, &requests[i]));
    }
    assert_ok(onward_wait_all(MANY, requests, ONWARD_FOREVER, NULL));
    for (int i = 0; i < MANY; i++)
        assert_int_equal(values[i], i);
    free(requests);
    free(values);
}

/* The delays straddle the moment at which the other side gives up polling. A lost wake-up hangs. */
static void messages_land_as_the_receiver_falls_asleep(onward_group *world)
{
    int rank = onward_group_rank(world);
    uint64_t seed = 17;
    for (int i = 0, value = 0; i < 3000; i++) {
        if (i % 2 != rank) {
            assert_ok(onward_recv(world, &value, sizeof value, 1 - rank, 0, NULL));
            assert_int_equal(value, i);
            continue;
        }
        for (int64_t end = onward_now() + (int64_t)(random_next(&seed) % 20000);
             onward_now() < end;) {
        }
        assert_ok(onward_send(world, &i, sizeof i, 1 - rank, 0));
    }
}

static void messages_sent_just_before_finalize_reach_a_late_receiver(onward_group *world)
{
    static char buffer[BIG];
    onward_request *request;
    if (onward_group_rank(world) == 0) {
        paint(buffer, BIG, 2);
        assert_ok(onward_send(world, buffer, 100, 1, 0));
        assert_ok(onward_isend(world, buffer, BIG, 1, 0, &request));
        assert_ok(onward_request_free(request));
        return;
    }
    pause_for(100 * ONWARD_MILLISECOND);
    assert_ok(onward_recv(world, buffer, 100, 0, 0, NULL));
    assert_painted(buffer, 100, 2);
    assert_ok(onward_recv(world, buffer, BIG, 0, 0, NULL));
    assert_painted(buffer, BIG, 2);
}

/* Short and long, standard and synchronous, with either side first. */
static void a_message_to_oneself_completes_at_once(onward_group *world)
{
    static const struct onward_layout odd = {pack_odd, unpack_odd};
    static const size_t lengths[] = {0, 4, 70000};
    int rank = onward_group_rank(world);
    for (unsigned way = 0; way < 16 * COUNT(lengths); way++) {
        size_t length = lengths[way / 16];
        char *plain = calloc(1, length + 1),
             *spread[2] = {calloc(2, length + 1), calloc(2, length + 1)};
        struct onward_buffer buffers[2];
        onward_request *requests[2];
        paint(plain, length, way);
        for (int i = 0; i < 2; i++)
            buffers[i] = (struct onward_buffer){spread[i], length, way >> i & 1 ? &odd : NULL};
        if (buffers[0].layout)
            unpack_odd(&buffers[0], 0, plain, length);
        else
            memcpy(spread[0], plain, length);
        for (unsigned turn = 0; turn < 2; turn++)
            assert_ok(turn == (way >> 2 & 1)
                          ? onward_isend_buffer(world, &buffers[0], rank, 0,
                                                way & 8 ? ONWARD_SYNCHRONOUS : 0, &requests[0])
                          : onward_irecv_buffer(world, &buffers[1], rank, 0, &requests[1]));
        assert_true(onward_request_peek(requests[0], NULL) &&
                    onward_request_peek(requests[1], NULL));
        assert_ok(onward_wait_all(2, requests, 0, NULL));
        memset(plain, 0, length);
        if (buffers[1].layout)
            pack_odd(&buffers[1], 0, plain, length);
        assert_painted(buffers[1].layout ? plain : spread[1], length, way);
        free(spread[0]), free(spread[1]), free(plain);
    }
}

static void a_short_synchronous_send_can_be_cancelled(onward_group *world)
{
    onward_request *request;
    if (onward_group_rank(world) == 0) {
        assert_ok(onward_isend_buffer(world, &(struct onward_buffer){(char[20]){0}, 20}, 1, 0,
                                      ONWARD_SYNCHRONOUS, &request));
        onward_cancel(request);
        assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_CANCELLED);
    }
    assert_ok(onward_barrier(world));
    assert_int_equal(onward_probe(world, 0, 0, 0, NULL, NULL), ONWARD_ERR_TIMEOUT);
}

static void finalize_does_not_wait_for_sends_that_nobody_receives(onward_group *world)
{
    static char buffer[BIG];
    for (int i = 0; i < 3000; i++) {
        onward_request *request;
        assert_ok(onward_isend(world, buffer, i % 2 ? BIG : 1000, i % 3 % 2, 0, &request));
        assert_ok(onward_request_free(request));
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(every_size_arrives_whole), .ranks = 2},
        {SCENARIO(a_short_buffer_gets_the_start), .ranks = 2},
        {SCENARIO(bad_arguments_are_named), .ranks = 2},
        {SCENARIO(a_synchronous_send_waits_for_its_receive), .ranks = 2},
        {SCENARIO(probes_see_and_take), .ranks = 2},
        {SCENARIO(unmatched_operations_can_be_cancelled), .ranks = 2},
        {SCENARIO(layouts_mix_with_plain_buffers), .ranks = 2},
        {SCENARIO(active_messages_wait_for_their_handler_and_keep_order), .ranks = 2},
        {SCENARIO(a_handlers_error_ends_a_blocking_receive), .ranks = 2},
        {SCENARIO(the_last_of_many_sends_is_received_first), .ranks = 2},
        {SCENARIO(messages_land_as_the_receiver_falls_asleep), .ranks = 2,
         .mca = "progress_base_sleep_after=5us"},
        {SCENARIO(messages_sent_just_before_finalize_reach_a_late_receiver), .ranks = 2},
        {SCENARIO(a_message_to_oneself_completes_at_once), .ranks = 1},
        {SCENARIO(a_short_synchronous_send_can_be_cancelled), .ranks = 2},
        {SCENARIO(finalize_does_not_wait_for_sends_that_nobody_receives), .ranks = 2,
         .mca = "message_base_budget=0"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
