/* Jobs of three ranks, in which rank 1 is killed. Just before, it writes the time to `death`. */
#include "roles.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { BIG = 8 << 20 };

static char big[2][BIG];
static long sends_to_live;

static void die_after(int64_t delay)
{
    struct timespec now;
    timer_t timer;
    clock_gettime(CLOCK_REALTIME, &now);
    FILE *file = fopen("death", "we");
    assert_non_null(file);
    fprintf(file, "%lld\n", (long long)now.tv_sec * ONWARD_SECOND + now.tv_nsec + delay);
    fclose(file);
    if (delay == 0)
        raise(SIGKILL);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    assert_int_equal(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, delay}}, NULL),
                     0);
}

/* Stands in for the C library's. Each round of wire-up sends the launcher a header and a body. */
__attribute__((visibility("default"))) ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    if (sends_to_live && --sends_to_live == 0)
        die_after(0);
    return sendto(fd, buf, n, flags, NULL, 0);
}

static void count_down(void)
{
    if (rank == 1)
        sends_to_live = number;
}

static void in_init(void)
{
    assert_int_not_equal(rank, 1);
    check(onward_barrier(world));
}

static void transfer_for_ever(int from, int to)
{
    for (int round = 0;; round++) {
        if (rank == 1 && round == 1)
            die_after(ONWARD_MILLISECOND);
        check(rank == from ? onward_send(world, big[0], BIG, to, 0)
                           : onward_recv(world, big[0], BIG, rank == to ? from : 1, 0, NULL));
    }
}

static void sending(void)
{
    transfer_for_ever(1, 0);
}

static void receiving(void)
{
    transfer_for_ever(0, 1);
}

static void in_a_collective(void)
{
    for (int round = 0;; round++) {
        if (rank == 1 && round == 1)
            die_after(ONWARD_MILLISECOND);
        check(onward_allreduce(world, big[0], big[1], 100000, ONWARD_DOUBLE, ONWARD_SUM));
    }
}

/* Rank 0 keeps the others in finalize, by waiting for what never comes. */
static void in_finalize(void)
{
    if (rank == 1)
        die_after(20 * ONWARD_MILLISECOND);
    if (rank == 0)
        check(onward_recv(world, NULL, 0, 1, 0, NULL));
}

static void assert_lost(onward_request **request)
{
    struct onward_result result;
    assert_int_equal(onward_wait(request, &result), ONWARD_ERR_PEER_LOST);
    assert_int_equal(result.source, 1);
    assert_contains(onward_last_error(), "rank 1 was lost");
}

static void go_on(void)
{
    onward_request *send;
    assert_ok(onward_isend(world, "", 1, 1, 0, &send));
    assert_lost(&send);
    paint(big[0], BIG, (uint64_t)rank);
    assert_ok(onward_isend(world, big[0], BIG, 2 - rank, 9, &send));
    assert_ok(onward_recv(world, big[1], BIG, 2 - rank, 9, NULL));
    assert_ok(onward_wait(&send, NULL));
    assert_painted(big[1], BIG, (uint64_t)(2 - rank));
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    puts("went on");
}

/* Rank 0 has each kind of request pending with the victim, and rank 2 has never spoken to it. */
static void with_requests_pending(void)
{
    onward_request *requests[3];
    if (rank == 1) {
        assert_ok(onward_recv(world, NULL, 0, 0, 4, NULL));
        die_after(0);
    }
    assert_ok(onward_irecv(world, big[1], BIG, 1, 1, &requests[0]));
    if (rank == 0) {
        assert_ok(onward_isend(world, big[0], BIG, 1, 2, &requests[1]));
        assert_ok(onward_isend_buffer(world, &(struct onward_buffer){big[0], 8}, 1, 3,
                                      ONWARD_SYNCHRONOUS, &requests[2]));
        onward_send(world, NULL, 0, 1, 4); /* the death may overtake its completion */
        assert_lost(&requests[1]);
        assert_lost(&requests[2]);
    }
    assert_lost(&requests[0]);
    go_on();
}

/* Ranks 1 and 2 both flood rank 0, and the first is killed at whatever it is doing. With an odd
 * number the messages are large. */
static void halfway(void)
{
    enum { AFTERWARDS = 20 };
    size_t length = number % 2 ? 1 << 20 : 12000;
    paint(big[0], length, (uint64_t)rank);
    for (int sent = 0; rank == 1; sent++) {
        if (sent == 2)
            die_after((1 + number) * 200 * ONWARD_MICROSECOND);
        assert_ok(onward_send(world, big[0], length, 0, sent));
    }
    for (int tag = 0, left = AFTERWARDS; left > 0; tag++) {
        if (rank == 2) {
            assert_ok(onward_send(world, big[0], length, 0, tag));
            assert_ok(onward_recv(world, &left, sizeof left, 0, 0, NULL));
            continue;
        }
        struct onward_result result;
        int status = onward_recv(world, big[1], length, 1, ONWARD_ANY_TAG, &result);
        if (status == ONWARD_OK) {
            assert_int_equal(result.tag, tag);
            assert_painted(big[1], length, 1);
        } else {
            assert_int_equal(status, ONWARD_ERR_PEER_LOST);
            left--;
        }
        assert_ok(onward_recv(world, big[1], length, 2, tag, NULL));
        assert_painted(big[1], length, 2);
        assert_ok(onward_send(world, &left, sizeof left, 2, 0));
    }
    assert_int_equal(onward_recv(world, NULL, 0, 1, INT32_MAX, NULL), ONWARD_ERR_PEER_LOST);
    go_on();
}

int main(int argc, char **argv)
{
    static const struct role roles[] = {
        {ROLE(in_init), count_down},
        {ROLE(sending)},
        {ROLE(receiving)},
        {ROLE(in_a_collective)},
        {ROLE(in_finalize)},
        {ROLE(with_requests_pending)},
        {ROLE(halfway)},
    };
    return roles_main(argc, argv, roles, COUNT(roles));
}
