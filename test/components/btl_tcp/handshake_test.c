/* Listening, dialling and strangers. Silent hosts need a network, and are in test/cluster. */
#include "pair.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void a_pair_connects_on_first_use_with_one_socket(void **state)
{
    for (uint64_t round = 0, seed = 1; round < 60; round++) {
        open_sides(2);
        int before = open_descriptors();
        pass_all();
        assert_int_equal(open_descriptors(), before);
        /* Each end dials at a random point of the other's handshake. */
        while (!sides[0].delivered[1] || !sides[1].delivered[0]) {
            int rank = (int)(random_next(&seed) % 2);
            if (!sides[rank].numbered[!rank] && random_next(&seed) % 3 == 0)
                assert_true(send_next(rank, !rank, 8, 0) >= ONWARD_OK);
            pause_for(30 * ONWARD_MICROSECOND);
            pass(rank);
        }
        pause_for(ONWARD_MILLISECOND);
        while (open_descriptors() != before + 2)
            pass_all();
        carry(0, 1);
        carry(1, 0);
        close_all(state);
    }
}

/* Whatever point the handshake has reached, and whoever dialled. */
static void early_fragments_need_no_further_call_of_their_sender(void **state)
{
    for (uint64_t round = 0, seed = 2; round < 300; round++) {
        open_sides(2);
        for (int step = 0; step < 10; step++) {
            int rank = (int)(random_next(&seed) % 2);
            if (random_next(&seed) % 2) {
                pause_for(30 * ONWARD_MICROSECOND);
                pass(rank);
                continue;
            }
            size_t length = random_next(&seed) % 2000;
            assert_true(send_next(rank, !rank, length, ONWARD_BTL_MAY_GATHER) >= ONWARD_OK);
            if (random_next(&seed) % 2)
                while (sides[!rank].delivered[rank] < sides[rank].numbered[!rank])
                    pass(!rank);
        }
        carry(0, 1);
        carry(1, 0);
        close_all(state);
    }
}

static void junk_closes_and_silence_harm_nothing(void **state)
{
    (void)state;
    open_sides(3);
    carry(1, 0);
    int silent[100], before = open_descriptors();
    char junk[200];
    for (size_t i = 0; i < COUNT(silent); i++) {
        close(plain_dial("127.0.0.1", sides[0].listing.port));
        int fd = plain_dial("127.0.0.1", sides[0].listing.port);
        paint(junk, sizeof junk, i);
        assert_int_equal(write(fd, junk, 2 * i + 1), 2 * i + 1);
        shutdown(fd, SHUT_WR);
        assert_int_equal(plain_read(fd, junk, sizeof junk), 0); /* and it is told nothing */
        close(fd);
        silent[i] = plain_dial("127.0.0.1", sides[0].listing.port);
    }
    carry(1, 0);
    carry(2, 0);
    assert_string_equal(sides[0].lost, "");
    assert_in_range(open_descriptors() - before - (int)COUNT(silent), 2, 50);
    for (size_t i = 0; i < COUNT(silent); i++)
        close(silent[i]);
}

static void a_caller_dropped_among_strangers_dials_again(void **state)
{
    (void)state;
    open_sides(2);
    assert_int_equal(send_next(1, 0, 8, 0), ONWARD_BTL_QUEUED);
    int silent[100];
    for (size_t i = 0; i < COUNT(silent); i++)
        silent[i] = plain_dial("127.0.0.1", sides[0].listing.port);
    while (poll(&(struct pollfd){silent[0], POLLIN}, 1, 0) == 0)
        pass(0);
    carry(1, 0);
    for (size_t i = 0; i < COUNT(silent); i++)
        close(silent[i]);
}

static void a_rank_of_another_job_is_refused(void **state)
{
    (void)state;
    open_sides(2);
    sides[1].setup.secret[0] ^= 1;
    assert_int_equal(send_next(1, 0, 8, 0), ONWARD_BTL_QUEUED);
    while (!*sides[1].lost)
        pass_all();
    assert_contains(sides[1].lost, "127.0.0.1 (closed without a greeting)");
    assert_int_equal(sides[0].delivered[1], 0);
    assert_string_equal(sides[0].lost, "");
}

/* Side 0 takes side 1 to be on another host, at these addresses. */
static void open_pair_at(const char *const *ips)
{
    open_sides(0);
    assert_ok(open_side(0, true));
    assert_ok(open_side(1, true));
    introduce(0, 1, ips);
    introduce(1, 0, NULL);
}

static int accept_after_passes(int listener)
{
    while (poll(&(struct pollfd){listener, POLLIN}, 1, 0) == 0)
        pass_all();
    return accept(listener, NULL, NULL);
}

static void a_silent_stranger_is_passed_over_and_learns_nothing(void **state)
{
    (void)state;
    open_pair_at(WORDS("127.0.0.2", "127.0.0.1"));
    int listener = plain_listen("127.0.0.2", &sides[1].listing.port);
    assert_int_equal(send_next(0, 1, 8, ONWARD_BTL_MAY_GATHER), ONWARD_BTL_QUEUED);
    int stranger = accept_after_passes(listener);
    char heard[100];
    assert_int_equal(plain_read(stranger, heard, sizeof heard), sizeof(struct tcp_greeting));
    for (size_t at = 0; at < ONWARD_BTL_SECRET; at += 4)
        assert_null(memmem(heard, sizeof(struct tcp_greeting), sides[0].setup.secret + at, 4));

    int again = plain_dial("127.0.0.1", sides[1].listing.port);
    assert_int_equal(write(again, heard, sizeof(struct tcp_greeting)), sizeof(struct tcp_greeting));
    assert_int_equal(plain_read(again, heard, sizeof heard), 0);
    carry(0, 1);
    assert_int_equal(plain_read(stranger, heard, sizeof heard), 0);
    close(again);
    close(stranger);
    close(listener);
}

static void the_error_lists_what_was_tried(void **state)
{
    (void)state;
    open_pair_at(WORDS("127.0.0.2", "127.0.0.3"));
    int listener = plain_listen("127.0.0.2", &sides[1].listing.port);
    assert_int_equal(send_next(0, 1, 8, 0), ONWARD_BTL_QUEUED);
    int echo = accept_after_passes(listener);
    struct tcp_greeting greeting;
    assert_int_equal(plain_read(echo, &greeting, sizeof greeting), sizeof greeting);
    assert_int_equal(write(echo, &greeting, sizeof greeting), sizeof greeting);
    while (!*sides[0].lost)
        pass_all();
    assert_contains(sides[0].lost, "cannot reach rank 1");
    assert_contains(sides[0].lost,
                    "127.0.0.2 (something else answered), 127.0.0.3 (Connection refused)");
    assert_int_equal(send_next(0, 1, 8, 0), ONWARD_ERR_PEER_LOST);
    close(echo);
    close(listener);
}

static void one_host_listens_on_loopback_only(void **state)
{
    (void)state;
    open_sides(1);
    assert_int_equal(sides[0].listing.count, 1);
    /* This would clash with a listener on every address. */
    close(plain_listen("127.0.0.2", &sides[0].listing.port));
}

static void ipv6_carries_fragments(void **state)
{
    for (int one_host = 0; one_host < 2; one_host++) {
        assert_ok(load("if_include", "::1/128"));
        if (open_side(0, one_host) == ONWARD_ERR_PARAM)
            skip(); /* this machine has no ::1 */
        assert_ok(open_side(1, one_host));
        const struct tcp_listing *listing = &sides[1].listing;
        assert_true(IN6_IS_ADDR_LOOPBACK(&listing->addresses[listing->count - 1].ip));
        introduce(0, 1, NULL);
        introduce(1, 0, NULL);
        carry(0, 1);
        carry(1, 0);
        close_all(state);
    }
}

static void interfaces_are_included_and_excluded(void **state)
{
    assert_ok(load("if_include", "nosuch0,127.0.0.0/8"));
    assert_ok(open_side(0, false));
    assert_int_equal(sides[0].listing.count, 2);
    assert_memory_equal(&sides[0].listing.addresses[1].ip, &sides[0].listing.addresses[0].ip, 16);
    /* An address that was left out is not served. */
    int fd = plain_dial("127.0.0.2", sides[0].listing.port);
    assert_int_equal(plain_read(fd, &(char){0}, 1), 0);
    close(fd);
    close_all(state);

    assert_ok(load("if_exclude", "0.0.0.0/0,::/0"));
    assert_ok(open_side(0, false));
    struct onward_blob address = {sides[0].endpoint.address, sides[0].endpoint.address_length};
    assert_int_equal(tcp->connect(sides[0].endpoint.state, 1, address, &sides[0].links[1]),
                     ONWARD_ERR_UNREACHABLE);
    assert_contains(onward_last_error(), "no address but loopback");
    close_all(state);

    assert_ok(load("if_include", "nosuch0"));
    assert_int_equal(open_side(0, false), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "btl_tcp_if_include (nosuch0)");
}

static void bad_parameters_are_refused_by_name(void **state)
{
    (void)state;
    static const char *const bad[] = {"10.0.0.0/33", "10.0.0/8",    "10.0.0",   "10.0.0.0/",
                                      "::/129",      "10.0.0.0/8x", "eth0 eth1"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_int_equal(load("if_exclude", bad[i]), ONWARD_ERR_PARAM);
        assert_contains(onward_last_error(), "btl_tcp_if_exclude");
        assert_contains(onward_last_error(), bad[i]);
    }
    assert_int_equal(load("port_max", "5000"), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "btl_tcp_port_min");
}

static void ports_come_from_the_range(void **state)
{
    (void)state;
    assert_ok(load("port_min", "65500"));
    int rank = 0, status, held[64], count = 0;
    for (; rank < 2; rank++) {
        assert_ok(open_side(rank, true));
        assert_in_range(sides[rank].listing.port, 65500, 65535);
    }
    /* Take the rest. */
    for (int port = 65500; port <= 65535; port++) {
        struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
        held[count] = socket(AF_INET, SOCK_STREAM, 0);
        if (bind(held[count], (struct sockaddr *)&address, sizeof address) == 0)
            count++;
        else
            close(held[count]);
    }
    status = open_side(rank, true);
    while (count > 0)
        close(held[--count]);
    assert_int_equal(status, ONWARD_ERR_SYSTEM);
    assert_contains(onward_last_error(), "ports 65500 to 65535 are all in use");
}

static void running_out_of_descriptors_says_so(void **state)
{
    (void)state;
    open_sides(3);
    assert_int_equal(send_next(1, 0, 8, 0), ONWARD_BTL_QUEUED);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    int dialling = send_next(2, 0, 8, 0), accepting = 0;
    bool explained = strstr(onward_last_error(), "ulimit -n");
    for (int64_t end = onward_now() + 60 * ONWARD_SECOND; accepting >= 0 && onward_now() < end;)
        accepting = onward_progress(sides[0].setup.context);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_true(dialling == ONWARD_ERR_UNREACHABLE && explained);
    assert_int_equal(accepting, ONWARD_ERR_SYSTEM);
    assert_contains(onward_last_error(), "ulimit -n");
    carry(1, 0);
}

#define TEST(function) cmocka_unit_test_teardown(function, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pair_connects_on_first_use_with_one_socket),
        TEST(early_fragments_need_no_further_call_of_their_sender),
        TEST(junk_closes_and_silence_harm_nothing),
        TEST(a_caller_dropped_among_strangers_dials_again),
        TEST(a_rank_of_another_job_is_refused),
        TEST(a_silent_stranger_is_passed_over_and_learns_nothing),
        TEST(the_error_lists_what_was_tried),
        TEST(one_host_listens_on_loopback_only),
        TEST(ipv6_carries_fragments),
        TEST(interfaces_are_included_and_excluded),
        TEST(bad_parameters_are_refused_by_name),
        TEST(ports_come_from_the_range),
        TEST(running_out_of_descriptors_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
