/* The engine and the Myrinet driver, on a stand-in library that misbehaves to order. */
#include "../../../components/btl_mx/wire.h"
#include "rig.h"
#include "standin/standin.h"

#include <stdlib.h>
#include <time.h>

#define MYRINET "driver=myrinet "

static int calm(void **state)
{
    (void)state;
    standin = (struct standin){0};
    return 0;
}

static size_t fill(int from, int to)
{
    size_t count = 0;
    while (send_next(from, to, 8) == ONWARD_BTL_QUEUED)
        count++;
    return count;
}

static void reaches_its_own_host_only_when_named(void **state)
{
    (void)state;
    assert_ok(rig_load(MYRINET));
    assert_true(btl->reaches(ONWARD_OTHER_HOST, false));
    assert_false(btl->reaches(ONWARD_SAME_HOST, false));
    assert_true(btl->reaches(ONWARD_SAME_HOST, true));
    assert_false(btl->reaches(ONWARD_SAME_PROCESS, true));
    assert_int_equal(standin.inits, 0);
}

static void steps_aside_when_mx_init_fails(void **state)
{
    (void)state;
    standin.init_fails = MX_NO_DEV;
    assert_ok(rig_load(MYRINET));
    assert_int_equal(rig_open(0, false), ONWARD_ERR_UNSUPPORTED);
    assert_contains(onward_last_error(), "mx_init: no MX device");
}

static void starts_mx_once_and_posts_receives_ahead(void **state)
{
    (void)state;
    assert_ok(rig_load(MYRINET "receives=9"));
    assert_ok(rig_open(0, false));
    assert_ok(rig_open(1, false));
    assert_int_equal(standin.inits, 1);
    assert_int_equal(standin.receives_posted, 18);
}

static void refuses_a_timeout_below_its_resolution(void **state)
{
    (void)state;
    assert_int_not_equal(rig_load("timeout=5ms"), ONWARD_OK);
    assert_contains(onward_last_error(), "btl_mx_timeout must be at least");
}

static void refuses_addresses_that_do_not_fit(void **state)
{
    (void)state;
    rig_start(2, MYRINET);
    assert_ok(rig_open(2, true));
    struct onward_btl_endpoint *other = &ranks[2].endpoint;
    void *link, *self = ranks[0].endpoint.state;
    for (size_t length = 0; length <= ONWARD_BTL_ADDRESS_MAX; length++)
        if (length != other->address_length)
            assert_int_equal(
                btl->connect(self, 2, (struct onward_blob){other->address, length}, &link),
                ONWARD_ERR_PROTOCOL);

    struct onward_blob address = {other->address, other->address_length};
    other->address[sizeof(uint32_t)]++;
    assert_int_equal(btl->connect(self, 2, address, &link), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "btl_mx_cell_size");
    memcpy(memmem(other->address, other->address_length, "Myrinet", 7), "Another", 7);
    assert_int_equal(btl->connect(self, 2, address, &link), ONWARD_ERR_UNREACHABLE);
    assert_contains(onward_last_error(), "it uses Another Express");
}

static void keeps_order_among_late_and_refused_operations(void **state)
{
    (void)state;
    standin = (struct standin){.lateness = 40, .refuse_every = 5};
    rig_start(3,
              MYRINET "receives=8 cell_size=64k piece_size=64k"); /* some cells wait for a match */
    fill(2, 1);
    stream(0, 1, 1000);
    settle(2, 1);
    transfer_many(0, 1, 65536);
    assert_int_equal(ranks[0].losses + ranks[1].losses, 0);
}

static void works_with_one_cell_each_way(void **state)
{
    (void)state;
    rig_start(2, MYRINET "cells=1 receives=1 cell_size=2k piece_size=4k");
    stream(0, 1, 100);
    transfer_many(1, 0, 4096);
}

static void a_send_is_not_sent_before_its_connection_is_up(void **state)
{
    (void)state;
    rig_start_unmet(2, MYRINET);
    ranks[1].away = true;
    assert_int_equal(send_next(0, 1, 8), ONWARD_BTL_QUEUED);
    drive_for(20 * ONWARD_MILLISECOND);
    assert_int_equal(ranks[0].sent[1], 0);
    assert_in_range(btl->arm(ranks[0].endpoint.state), 1, 1000);
    ranks[1].away = false;
    settle(0, 1);
}

static void a_first_send_needs_no_further_call(void **state)
{
    (void)state;
    standin.connecting = CONNECTS_AT_ONCE;
    rig_start_unmet(2, MYRINET);
    ranks[0].away = true;
    send_next(0, 1, 8);
    DRIVE_UNTIL(ranks[1].delivered[0] == 1);
}

static void start_with_tcp(int count)
{
    with_tcp = true;
    rig_start_unmet(count, MYRINET "proof_timeout=1ms");
}

static bool streams_by_nic(int from, int to)
{
    standin.fail_send = 1000;
    stream(from, to, 100);
    return standin.fail_send < 1000;
}

static void assert_takes_a_detour(void)
{
    struct transfer transfer;
    fill(0, 1);
    settle(0, 1);
    assert_false(streams_by_nic(0, 1));
    assert_false(streams_by_nic(1, 0));
    assert_int_equal(transfer_expect(&transfer, 0, 1, 100000), ONWARD_AGAIN);
    transfer_free(&transfer);
    assert_int_equal(ranks[0].losses + ranks[1].losses, 0);
}

static void a_pair_that_never_connects_goes_by_tcp(void **state)
{
    (void)state;
    standin.connecting = NEVER_CONNECTS;
    start_with_tcp(2);
    assert_takes_a_detour();
    rig_close(1);
    DRIVE_UNTIL(ranks[0].losses);
    assert_contains(ranks[0].lost[1], "the fabric does not reach it, and over TCP: ");
}

static void a_pair_whose_sends_never_end_goes_by_tcp(void **state)
{
    (void)state;
    standin.holds_sends = true;
    start_with_tcp(2);
    fill(1, 0);
    assert_takes_a_detour();
}

/* The later cells arrive by both ways. */
static void a_pair_whose_first_send_fails_goes_by_tcp(void **state)
{
    (void)state;
    standin = (struct standin){.connecting = CONNECTS_AT_ONCE};
    start_with_tcp(2);
    standin.fail_send = 1;
    fill(0, 1);
    settle(0, 1);
    assert_false(streams_by_nic(0, 1));
    stream(1, 0, 100);
    assert_int_equal(ranks[0].losses + ranks[1].losses, 0);
}

static void a_peer_that_computes_keeps_the_fabric(void **state)
{
    (void)state;
    start_with_tcp(2);
    ranks[1].away = true;
    fill(0, 1);
    drive_for(1100 * ONWARD_MILLISECOND);
    ranks[1].away = false;
    settle(0, 1);
    assert_true(streams_by_nic(0, 1));
    assert_int_equal(ranks[0].losses + ranks[1].losses, 0);
}

static void caps_each_peer_and_keeps_cells_for_others(void **state)
{
    (void)state;
    rig_start(4, MYRINET "cells=12 peer_cells=5");
    assert_int_equal(fill(0, 1), 5);
    assert_int_equal(fill(0, 2), 4);
    assert_int_equal(fill(0, 3), 1);
    for (int peer = 1; peer < 4; peer++)
        settle(0, peer);
    assert_int_equal(fill(0, 3), 5);
}

static void polls_in_the_direction_asked(void **state)
{
    (void)state;
    rig_start(2, MYRINET);
    static const char *const orders[] = {[ONWARD_POLL_RECEIVE] = "ds", [ONWARD_POLL_SEND] = "sd"};
    for (enum onward_direction direction = 0; direction < COUNT(orders); direction++) {
        send_next(0, 1, 8);
        send_next(1, 0, 8);
        *ranks[0].order = 0;
        assert_int_equal(btl->poll(ranks[0].endpoint.state, direction), 2);
        assert_string_equal(ranks[0].order, orders[direction]);
    }
}

static void tests_a_receive_straight_after_posting_it(void **state)
{
    (void)state;
    rig_start(2, MYRINET "receives=1");
    for (int i = 0; i < 4; i++)
        send_next(0, 1, 8);
    for (size_t i = 1; i <= 4; i++) {
        btl->poll(ranks[1].endpoint.state, ONWARD_POLL_RECEIVE);
        assert_int_equal(ranks[1].delivered[0], 1 + i);
    }
}

static void does_not_sleep_on_fragments_in_hand(void **state)
{
    (void)state;
    rig_start(2, MYRINET);
    for (int i = 0; i < 8; i++)
        send_next(0, 1, 8);
    btl->poll(ranks[1].endpoint.state, ONWARD_POLL_RECEIVE);
    assert_int_equal(ranks[1].delivered[0], 7); /* the rig asks for an early end there */
    assert_int_equal(btl->arm(ranks[1].endpoint.state), ONWARD_AGAIN);
}

static void a_failed_send_is_reported_and_returns_its_cell(void **state)
{
    (void)state;
    rig_start(3, MYRINET "cells=3");
    standin.fail_send = 2;
    assert_int_equal(fill(0, 1), 3);
    DRIVE_UNTIL(ranks[0].losses);
    assert_contains(ranks[0].lost[1], "a send failed: aborted");
    assert_int_equal(ranks[0].sent[1], 2);
    assert_int_equal(send_next(0, 1, 8), ONWARD_ERR_PEER_LOST);
    btl->disconnect(ranks[0].links[1]);
    drive();
    assert_int_equal(fill(0, 2), 3);
    settle(0, 2);
}

static void a_failed_receive_is_reported_and_returns_its_cell(void **state)
{
    (void)state;
    rig_start(3, MYRINET "receives=1");
    standin.fail_receive = 1;
    send_next(0, 1, 8);
    DRIVE_UNTIL(ranks[1].losses);
    assert_contains(ranks[1].lost[0], "a receive failed: aborted");
    btl->disconnect(ranks[1].links[0]);
    fill(0, 1);
    stream(2, 1, 10);
}

static void a_failure_without_a_name_is_traced_to_its_link(void **state)
{
    (void)state;
    rig_start(2, MYRINET);
    standin.fail_receive = 1;
    standin.anonymous_failures = true;
    send_next(0, 1, 8);
    DRIVE_UNTIL(ranks[1].losses);
    assert_contains(ranks[1].lost[0], "never arrived: aborted");
}

static void a_missing_fragment_does_not_take_all_receives(void **state)
{
    (void)state;
    rig_start(3, MYRINET "receives=4");
    standin.lose_send = 1;
    fill(0, 1);
    DRIVE_UNTIL(ranks[1].losses);
    assert_contains(ranks[1].lost[0], "fragment 5 came when 1 was due");
    btl->disconnect(ranks[1].links[0]);
    stream(2, 1, 10);
}

static void a_failed_or_short_piece_is_reported(void **state)
{
    (void)state;
    rig_start(3, MYRINET);
    struct transfer failed, cut;
    assert_ok(transfer_expect(&failed, 0, 1, 100000));
    standin.fail_send = 1;
    transfer_send(&failed, 0, 1);
    assert_ok(transfer_expect(&cut, 2, 1, 100000));
    cut.out.length = 5;
    paint(cut.out.data, 5, 5);
    transfer_send(&cut, 2, 1);
    DRIVE_UNTIL(ranks[0].losses && ranks[1].losses);
    assert_contains(ranks[0].lost[1], "a large transfer failed: aborted");
    assert_contains(ranks[1].lost[2], "5 bytes came in place of 100000");
    assert_int_equal(ranks[0].bulks_done + ranks[1].bulks_done, 0);
    rig_teardown(NULL);
    transfer_free(&failed);
    transfer_free(&cut);
}

static void a_fragment_passes_a_large_transfer(void **state)
{
    (void)state;
    rig_start(2, MYRINET "piece_size=64k");
    struct transfer transfer;
    assert_ok(transfer_expect(&transfer, 0, 1, 8 << 20));
    transfer_send(&transfer, 0, 1);
    drive();
    stream(0, 1, 1);
    assert_int_equal(ranks[1].bulks_done, 0);
    DRIVE_UNTIL(ranks[0].bulks_done && ranks[1].bulks_done);
    transfer_free(&transfer);
}

static void assert_untouched(const struct transfer *transfer)
{
    for (size_t at = 0; at < transfer->in.length; at++)
        assert_int_equal(((char *)transfer->in.data)[at], 0);
}

static void disconnecting_takes_back_receives(void **state)
{
    (void)state;
    rig_start(3, MYRINET);
    struct transfer transfer;
    assert_ok(transfer_expect(&transfer, 0, 1, 100000));
    btl->disconnect(ranks[1].links[0]);
    transfer_send(&transfer, 0, 1);
    stream(2, 1, 100);
    assert_untouched(&transfer);
    rig_teardown(NULL);
    transfer_free(&transfer);
}

static void a_receive_that_cannot_be_taken_back_closes_the_endpoint(void **state)
{
    (void)state;
    rig_start(3, MYRINET);
    struct transfer transfer;
    assert_ok(transfer_expect(&transfer, 0, 1, 100000));
    transfer_send(&transfer, 0, 1);
    standin.stalled = true;
    drive();
    assert_int_equal(btl->let_go(ranks[1].links[0]), ONWARD_AGAIN);
    clock_t before = clock();
    btl->disconnect(ranks[1].links[0]);
    assert_true(clock() - before < CLOCKS_PER_SEC / 10); /* it waits twice as long, asleep */
    standin.stalled = false;
    DRIVE_UNTIL(ranks[1].losses && ranks[0].losses);
    assert_contains(ranks[1].lost[2], "endpoint had to be closed");
    assert_string_equal(ranks[1].lost[0], "");
    assert_untouched(&transfer);
    transfer_free(&transfer);
}

static void a_send_to_a_silent_peer_does_not_resume(void **state)
{
    (void)state;
    rig_start(2, MYRINET "silence_limit=250ms");
    struct transfer transfer;
    assert_ok(transfer_expect(&transfer, 0, 1, 100000));
    transfer_send(&transfer, 0, 1);
    ranks[1].away = true;
    DRIVE_UNTIL(ranks[0].losses);
    btl->disconnect(ranks[0].links[1]);
    ranks[1].away = false;
    DRIVE_UNTIL(ranks[1].losses);
    assert_untouched(&transfer);
    rig_teardown(NULL);
    transfer_free(&transfer);
}

static void a_probe_finds_a_peer_that_died_after_the_last_send(void **state)
{
    (void)state;
    rig_start(2, MYRINET);
    stream(0, 1, 1);
    rig_close(1);
    DRIVE_UNTIL(ranks[0].losses);
    assert_contains(ranks[0].lost[1], "endpoint unreachable");
}

static void the_silence_limit_spares_a_peer_that_answers(void **state)
{
    (void)state;
    rig_start(3, MYRINET "silence_limit=1s");
    ranks[2].away = true;
    send_next(0, 1, 8);
    send_next(0, 2, 8);
    DRIVE_UNTIL(ranks[0].losses);
    drive_for(300 * ONWARD_MILLISECOND);
    assert_contains(ranks[0].lost[2], "btl_mx_silence_limit");
    assert_int_equal(ranks[0].losses, 1);
}

static void another_job_cannot_connect(void **state)
{
    (void)state;
    assert_ok(rig_load(MYRINET));
    memset(ranks[0].setup.secret, 1, ONWARD_BTL_SECRET);
    assert_ok(rig_open(0, true));
    assert_ok(rig_open(1, true));
    rig_connect(0, 1);
    send_next(0, 1, 8);
    DRIVE_UNTIL(ranks[0].losses);
    assert_contains(ranks[0].lost[1], "connecting: bad key");
}

static void only_cells_of_the_job_have_a_sender(void **state)
{
    (void)state;
    struct wire_job job = {.token = 77, .tag = WIRE_JOB & 0x123456789abc, .size = 3};
    struct wire_head ours = {.token = 77}, theirs = {.token = 78};
    uint64_t tag = wire_cell_tag(&job, WIRE_ANSWER, 2);
    assert_int_equal(wire_kind(tag), WIRE_ANSWER);
    assert_int_equal(wire_sender(&job, tag, &ours, sizeof ours), 2);
    assert_int_equal(wire_sender(&job, tag, &theirs, sizeof theirs), -1);
    assert_int_equal(wire_sender(&job, tag, &ours, sizeof ours - 1), -1);
    assert_int_equal(wire_sender(&job, tag + 1, &ours, sizeof ours), -1);
    assert_int_equal(wire_sender(&job, tag ^ WIRE_BULK >> 2, &ours, sizeof ours), -1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, calm, rig_teardown)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(reaches_its_own_host_only_when_named),
        TEST(steps_aside_when_mx_init_fails),
        TEST(starts_mx_once_and_posts_receives_ahead),
        TEST(refuses_a_timeout_below_its_resolution),
        TEST(refuses_addresses_that_do_not_fit),
        TEST(keeps_order_among_late_and_refused_operations),
        TEST(works_with_one_cell_each_way),
        TEST(a_send_is_not_sent_before_its_connection_is_up),
        TEST(a_first_send_needs_no_further_call),
        TEST(a_pair_that_never_connects_goes_by_tcp),
        TEST(a_pair_whose_sends_never_end_goes_by_tcp),
        TEST(a_pair_whose_first_send_fails_goes_by_tcp),
        TEST(a_peer_that_computes_keeps_the_fabric),
        TEST(caps_each_peer_and_keeps_cells_for_others),
        TEST(polls_in_the_direction_asked),
        TEST(tests_a_receive_straight_after_posting_it),
        TEST(does_not_sleep_on_fragments_in_hand),
        TEST(a_failed_send_is_reported_and_returns_its_cell),
        TEST(a_failed_receive_is_reported_and_returns_its_cell),
        TEST(a_failure_without_a_name_is_traced_to_its_link),
        TEST(a_missing_fragment_does_not_take_all_receives),
        TEST(a_failed_or_short_piece_is_reported),
        TEST(a_fragment_passes_a_large_transfer),
        TEST(disconnecting_takes_back_receives),
        TEST(a_receive_that_cannot_be_taken_back_closes_the_endpoint),
        TEST(a_send_to_a_silent_peer_does_not_resume),
        TEST(a_probe_finds_a_peer_that_died_after_the_last_send),
        TEST(the_silence_limit_spares_a_peer_that_answers),
        TEST(another_job_cannot_connect),
        TEST(only_cells_of_the_job_have_a_sender),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
