/* Fragments and bulk transfers on a connection, and the system calls that they cost. */
#include "pair.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These stand in front of the C library's, to count the component's and libevent's calls. */
static size_t reads, loops;
static int written_fd;

ONWARD_API ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    written_fd = fd;
    return sendto(fd, buf, n, flags, NULL, 0);
}

ONWARD_API ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    reads++;
    return recvfrom(fd, buf, n, flags, NULL, NULL);
}

ONWARD_API ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    reads++;
    return syscall(SYS_recvmsg, fd, message, flags);
}

ONWARD_API int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    loops++;
    return epoll_pwait(epfd, events, maxevents, timeout, NULL);
}

static struct tcp_info last_written(void)
{
    struct tcp_info info;
    assert_ok(getsockopt(written_fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    return info;
}

static void open_connected_pair(void)
{
    open_sides(2);
    carry(0, 1);
    carry(1, 0);
}

static void drain(int rank, int peer)
{
    while (sides[peer].delivered[rank] < sides[rank].numbered[peer] ||
           sides[rank].sent < sides[rank].queued)
        pass_all();
}

static void a_full_socket_queues_then_refuses_then_wakes(void **state)
{
    (void)state;
    open_connected_pair();
    assert_int_equal(send_next(0, 1, TCP_PAYLOAD_MAX / 8, 0), ONWARD_OK);
    for (int refusals = 0; refusals < 3; refusals += send_next(0, 1, 50001, 0) == ONWARD_AGAIN)
        pass(0);
    assert_true(sides[0].sent < sides[0].queued);

    /* From here the sender runs only when its descriptor says so. */
    onward_context *context = sides[0].setup.context;
    struct pollfd sleeper = {onward_context_fd(context), POLLIN};
    while (sides[0].sent < sides[0].queued) {
        if (onward_context_arm(context) == ONWARD_OK)
            while (poll(&sleeper, 1, 0) == 0)
                pass(1);
        pass(0);
    }
    while (sides[1].delivered[0] < sides[0].numbered[1])
        pass(1);
}

static void random_fragments_and_bulk_share_a_connection(void **state)
{
    (void)state;
    static const size_t lengths[] = {
        9 * TCP_PIECE_MAX + 1, 1, 4095, TCP_PIECE_MAX - 1, TCP_PIECE_MAX, TCP_PIECE_MAX + 1};
    enum { BULKS = COUNT(lengths) };
    struct onward_bulk out[2][BULKS], in[2][BULKS];
    open_sides(2);
    for (int rank = 0; rank < 2; rank++) {
        for (size_t i = 0; i < BULKS; i++) {
            in[rank][i] = (struct onward_bulk){malloc(lengths[i]), lengths[i], i};
            out[rank][i] = (struct onward_bulk){malloc(lengths[i]), lengths[i], i};
            paint(out[rank][i].data, lengths[i], i);
            assert_ok(tcp->bulk_receive(sides[!rank].links[rank], &in[rank][i]));
            assert_ok(tcp->bulk_send(sides[rank].links[!rank], &out[rank][i]));
        }
    }
    uint64_t seed = 5;
    for (int step = 0; step < 3000; step++) {
        int rank = (int)(random_next(&seed) % 2);
        size_t most = (size_t)TCP_PAYLOAD_MAX >> random_next(&seed) % 17;
        size_t length = random_next(&seed) % 2 ? most : random_next(&seed) % most;
        assert_true(send_next(rank, !rank, length, random_next(&seed) % 2) >= ONWARD_AGAIN);
        if (random_next(&seed) % 16 == 0)
            pass(rank);
    }
    while (sides[0].bulks_done < 2 * BULKS || sides[1].bulks_done < 2 * BULKS)
        pass_all();
    for (int rank = 0; rank < 2; rank++) {
        drain(rank, !rank);
        assert_true(in[rank][1].key < in[rank][0].key); /* the long one held up no other */
        for (size_t i = 0; i < BULKS; i++) {
            assert_painted(in[rank][i].data, lengths[i], i);
            free(in[rank][i].data);
            free(out[rank][i].data);
        }
    }
}

static void frames_may_arrive_a_byte_at_a_time(void **state)
{
    (void)state;
    open_sides(2);
    int fd = play_rank_1();
    char data[20], landed[20];
    struct onward_bulk bulk = {landed, sizeof landed, 7};
    assert_ok(tcp->bulk_receive(sides[0].links[1], &bulk));
    for (uint64_t half = 0; half < 2; half++) {
        paint(data, sizeof data, half);
        dribble(fd, &(struct tcp_frame){TCP_FRAGMENT, 20, {{half, 20}}}, sizeof(struct tcp_frame));
        dribble(fd, data, sizeof data);
        paint(data, sizeof data, 7);
        dribble(fd, &(struct tcp_frame){TCP_PIECE, 10, {{7, 10 * half}}}, sizeof(struct tcp_frame));
        dribble(fd, data + 10 * half, 10);
    }
    while (!sides[0].bulks_done)
        pass(0);
    assert_int_equal(sides[0].delivered[1], 2);
    assert_painted(landed, sizeof landed, 7);
    close(fd);
}

static void a_piece_costs_one_read(void **state)
{
    (void)state;
    enum { PIECES = 6, LENGTH = 5000 };
    static char data[PIECES * LENGTH], landed[sizeof data];
    open_sides(2);
    int fd = play_rank_1();
    struct onward_bulk bulk = {landed, sizeof landed, 7};
    assert_ok(tcp->bulk_receive(sides[0].links[1], &bulk));
    paint(data, sizeof data, 7);
    for (size_t at = 0; at < sizeof data; at += LENGTH) {
        struct tcp_frame frame = {TCP_PIECE, LENGTH, {{7, at}}};
        assert_int_equal(write(fd, &frame, sizeof frame), sizeof frame);
        assert_int_equal(write(fd, data + at, LENGTH), LENGTH);
    }
    for (int unsent = 1; unsent; pause_for(ONWARD_MILLISECOND))
        assert_int_equal(ioctl(fd, SIOCOUTQ, &unsent), 0);
    for (reads = 0; !sides[0].bulks_done;)
        pass(0);
    /* One more finds the first frame, and one may find that nothing follows the last piece. */
    assert_in_range(reads, PIECES, PIECES + 2);
    assert_painted(landed, sizeof landed, 7);
    close(fd);
}

static void a_malformed_frame_loses_the_peer(void **state)
{
    static const struct tcp_frame frames[] = {
        {9, 1},
        {TCP_CHOSEN},
        {TCP_FRAGMENT, TCP_PAYLOAD_MAX + 1},
        {TCP_PIECE, 1, {{8, 0}}},  /* no such transfer */
        {TCP_PIECE, 1, {{7, 1}}},  /* a gap */
        {TCP_PIECE, 21, {{7, 0}}}, /* too long */
    };
    for (size_t i = 0; i < COUNT(frames); i++) {
        open_sides(2);
        int fd = play_rank_1();
        char landed[20];
        struct onward_bulk bulk = {landed, sizeof landed, 7};
        assert_ok(tcp->bulk_receive(sides[0].links[1], &bulk));
        assert_int_equal(write(fd, &frames[i], sizeof *frames), sizeof *frames);
        while (!*sides[0].lost)
            pass(0);
        assert_string_equal(sides[0].lost, "1: it sent a malformed TCP frame");
        close(fd);
        close_all(state);
    }
}

static void a_closed_peer_is_heard_out_and_raises_no_signal(void **state)
{
    (void)state;
    open_connected_pair();
    assert_int_equal(send_next(1, 0, 100, 0), ONWARD_OK);
    close_side(1);
    while (send_next(0, 1, 1000, 0) != ONWARD_AGAIN) {
    }
    while (!*sides[0].lost)
        pass(0);
    assert_string_equal(sides[0].lost, "1: its TCP connection closed");
    assert_int_equal(sides[0].delivered[1], sides[1].numbered[0]);
}

/* Returns how many packets side 0 sent for them. Side 1 is not reading, and after an exchange its
 * kernel delays acknowledgements. */
static uint32_t packets_for_burst(int count)
{
    for (int i = 0; i < 20; i++) {
        carry(0, 1);
        carry(1, 0);
    }
    assert_int_equal(send_next(0, 1, 8, 0), ONWARD_OK);
    uint32_t before = last_written().tcpi_segs_out;
    for (int i = 0; i < count; i++)
        assert_int_equal(send_next(0, 1, 8, ONWARD_BTL_MAY_GATHER), ONWARD_OK);
    return last_written().tcpi_segs_out - before;
}

static void a_gathered_burst_needs_neither_its_sender_nor_a_timer(void **state)
{
    (void)state;
    open_connected_pair();
    /* A loaded machine may break a burst up, or let the timer for delayed ACKs run. */
    for (bool released = false; !released; pass(0)) {
        bool held = packets_for_burst(64) < 16 && last_written().tcpi_notsent_bytes > 0;
        int64_t start = onward_now();
        while (sides[1].delivered[0] < sides[0].numbered[1])
            pass(1);
        released = held && onward_now() - start < 10 * ONWARD_MILLISECOND;
    }
}

static void a_pass_or_a_longer_fragment_ends_a_burst(void **state)
{
    (void)state;
    open_connected_pair();
    for (int longer = 0; longer < 2; longer++) {
        while (packets_for_burst(64) >= 16)
            pass(0);
        if (longer)
            assert_int_equal(send_next(0, 1, 9000, 0), ONWARD_OK);
        else
            pass(0);
        int no_delay;
        getsockopt(written_fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){sizeof no_delay});
        assert_true(no_delay);
    }
}

static void gathering_can_be_turned_off(void **state)
{
    (void)state;
    assert_ok(load("gather", "false"));
    open_connected_pair();
    assert_true(packets_for_burst(8) >= 8);
}

static void a_fragment_does_not_wait_behind_a_half_written_piece(void **state)
{
    (void)state;
    enum { LENGTH = 64 * TCP_PIECE_MAX };
    open_connected_pair();
    struct onward_bulk out = {calloc(1, LENGTH), LENGTH}, in = {malloc(LENGTH), LENGTH};
    assert_ok(tcp->bulk_receive(sides[1].links[0], &in));
    assert_ok(tcp->bulk_send(sides[0].links[1], &out));
    for (int i = 0; i < 64; i++)
        pass(0);
    assert_int_equal(sides[0].bulks_done, 0);
    /* Side 0 makes no pass. How much of the piece one write takes is up to the kernel. */
    while (sides[1].delivered[0] < 2) {
        pass(1);
        assert_true(send_next(0, 1, 8, ONWARD_BTL_MAY_GATHER) >= ONWARD_OK);
        pause_for(ONWARD_MILLISECOND);
    }
    while (!sides[0].bulks_done || !sides[1].bulks_done)
        pass_all();
    drain(0, 1);
    free(out.data);
    free(in.data);
}

static void quiet_sockets_cost_no_call_per_pass(void **state)
{
    (void)state;
    open_connected_pair();
    for (int i = 0; i < 2; i++) {
        pass(0);
        pause_for(ONWARD_MILLISECOND);
    }
    reads = loops = 0;
    int64_t start = onward_now();
    for (int i = 0; i < 100000; i++)
        onward_progress(sides[0].setup.context);
    assert_int_equal(reads, 0);
    assert_in_range(loops, 1, 2 + (onward_now() - start) / (25 * ONWARD_MICROSECOND));
    carry(1, 0);
    assert_true(reads > 0);
}

static void a_rare_pass_hears_every_peer(void **state)
{
    (void)state;
    open_sides(SIDES);
    for (int peer = 1; peer < SIDES; peer++)
        carry(peer, 0);
    for (int round = 0; round < 5; round++) {
        for (int peer = 1; peer < SIDES; peer++)
            assert_int_equal(send_next(peer, 0, 8, 0), ONWARD_OK);
        pause_for(20 * ONWARD_MILLISECOND);
        pass(0);
        for (int peer = 1; peer < SIDES; peer++)
            assert_int_equal(sides[0].delivered[peer], sides[peer].numbered[0]);
    }
}

#define TEST(function) cmocka_unit_test_teardown(function, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_full_socket_queues_then_refuses_then_wakes),
        TEST(random_fragments_and_bulk_share_a_connection),
        TEST(frames_may_arrive_a_byte_at_a_time),
        TEST(a_piece_costs_one_read),
        TEST(a_malformed_frame_loses_the_peer),
        TEST(a_closed_peer_is_heard_out_and_raises_no_signal),
        TEST(a_gathered_burst_needs_neither_its_sender_nor_a_timer),
        TEST(a_pass_or_a_longer_fragment_ends_a_burst),
        TEST(a_fragment_does_not_wait_behind_a_half_written_piece),
        TEST(gathering_can_be_turned_off),
        TEST(quiet_sockets_cost_no_call_per_pass),
        TEST(a_rare_pass_hears_every_peer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
