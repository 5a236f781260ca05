/* Middle-sized messages, whose data follows their RTS without waiting for a receive. */
#include "support/support.h"

#include <onward/segment.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { KIB = 1024, LONGEST = 128 * KIB, DATA = 1, WORD = 2, GUARD = 0x5a };

static char out[LONGEST], in[LONGEST + 1];

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    memcpy(piece, (char *)from->state + offset, length);
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    assert_int_equal(offset % ONWARD_PIECE_ALIGNMENT, 0);
    memcpy((char *)to->state + offset, piece, length);
}

static struct onward_buffer buffer_of(char *bytes, size_t length, bool with_layout)
{
    static const struct onward_layout layout = {pack, unpack};
    return with_layout ? (struct onward_buffer){NULL, length, &layout, bytes}
                       : (struct onward_buffer){bytes, length};
}

/* Connects the two ranks, and lets the receiver say that the ring is its way. */
static void warm_up(onward_group *world)
{
    for (size_t length = LONGEST; length >= LONGEST / 4; length /= 2) {
        if (onward_group_rank(world) == 0)
            assert_ok(onward_send(world, out, length * 15 / 16, 1, DATA));
        else
            assert_ok(onward_recv(world, in, length, 0, DATA, NULL));
    }
    assert_ok(onward_barrier(world));
}

static void a_send_ends_before_its_receive_is_posted(onward_group *world)
{
    enum { LENGTH = 100 * KIB };
    warm_up(world);
    if (onward_group_rank(world) == 0) {
        paint(out, LENGTH, 1);
        assert_ok(onward_send(world, out, LENGTH, 1, DATA));
        memset(out, 0, LENGTH);
        assert_ok(onward_send(world, NULL, 0, 1, WORD));
        /* Nobody receives this one, and finalize must free it. */
        assert_ok(onward_send(world, out, LENGTH, 1, DATA));
        return;
    }
    assert_ok(onward_recv(world, NULL, 0, 0, WORD, NULL));
    assert_ok(onward_recv(world, in, LENGTH, 0, DATA, NULL));
    assert_painted(in, LENGTH, 1);
}

/* Of 64 messages, a window of 512 KiB holds four. */
static void the_budget_bounds_them(onward_group *world)
{
    enum { LENGTH = 100 * KIB, MESSAGES = 64 };
    onward_request *requests[MESSAGES];
    warm_up(world);
    if (onward_group_rank(world) == 1) {
        assert_ok(onward_recv(world, NULL, 0, 0, WORD, NULL));
        assert_ok(onward_send(world, NULL, 0, 0, WORD));
        assert_ok(onward_recv(world, NULL, 0, 0, WORD, NULL));
        for (int i = 0; i < MESSAGES; i++)
            assert_ok(onward_recv(world, in, LENGTH, 0, DATA, NULL));
        return;
    }
    for (int i = 0; i < MESSAGES; i++)
        assert_ok(onward_isend(world, out, LENGTH, 1, DATA, &requests[i]));
    assert_ok(onward_send(world, NULL, 0, 1, WORD));
    assert_ok(onward_recv(world, NULL, 0, 1, WORD, NULL));
    assert_ok(onward_wait_all(1, requests, ONWARD_FOREVER, NULL));
    size_t complete = 1;
    for (int i = 1; i < MESSAGES; i++)
        complete += onward_request_peek(requests[i], NULL);
    assert_in_range(complete, 1, 4);
    assert_ok(onward_send(world, NULL, 0, 1, WORD));
    assert_ok(onward_wait_all(MESSAGES - 1, requests + 1, ONWARD_FOREVER, NULL));
}

/* Far more is started than a ring or a socket holds. Each rank in turn makes no call until the
 * other signals it, and that must hold up nothing that it would not if all had waited for a CTS. */
static void a_burst_waits_for_no_busy_rank(onward_group *world)
{
    enum { LENGTH = 120 * KIB, MESSAGES = 60, SHORT = 40 * KIB };
    static const struct timespec patience = {60};
    int rank = onward_group_rank(world), pids[2], pid = getpid();
    onward_request *requests[MESSAGES];
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wake, NULL);
    assert_ok(onward_allgather(world, &pid, pids, sizeof pid));
    warm_up(world);
    if (rank == 0) {
        paint(out, LENGTH, 2);
        for (int i = 0; i < MESSAGES; i++)
            assert_ok(onward_isend(world, out, LENGTH, 1, DATA, &requests[i]));
        assert_ok(onward_send(world, out, SHORT, 1, WORD));
        kill(pids[1], SIGUSR1);
        assert_int_equal(sigtimedwait(&wake, NULL, &patience), SIGUSR1);
        assert_ok(onward_wait_all(MESSAGES, requests, ONWARD_FOREVER, NULL));
        return;
    }
    assert_int_equal(sigtimedwait(&wake, NULL, &patience), SIGUSR1);
    assert_ok(onward_recv(world, in, SHORT, 0, WORD, NULL));
    bool pulls =
        onward_route_shares_memory(onward_group_context(world), 0) && onward_kernel_reaches(0);
    if (!pulls)
        kill(pids[0], SIGUSR1);
    for (int i = 0; i < MESSAGES; i++) {
        assert_ok(onward_recv(world, in, LENGTH, 0, DATA, NULL));
        assert_painted(in, LENGTH, 2);
    }
    if (pulls)
        kill(pids[0], SIGUSR1);
}

enum timing { POSTED_FIRST, AFTER_A_PROBE, AFTER_SOME_PASSES, TIMINGS };

static void send_one(onward_group *world, size_t length, uint64_t choices)
{
    paint(out, length, choices);
    assert_ok(onward_recv(world, NULL, 0, 1, WORD, NULL));
    onward_request *request;
    if (choices >> 8 & 1) {
        assert_ok(onward_send(world, out, length, 1, DATA));
        return;
    }
    struct onward_buffer buffer = buffer_of(out, length, choices >> 9 & 1);
    assert_ok(onward_isend_buffer(world, &buffer, 1, DATA, 0, &request));
    assert_ok(onward_wait(&request, NULL));
}

static void receive_one(onward_group *world, size_t length, uint64_t choices)
{
    enum timing timing = (enum timing)((choices >> 16) % TIMINGS);
    size_t room = choices >> 10 & 3 ? length : length / 3;
    struct onward_buffer buffer = buffer_of(in, room, choices >> 12 & 1);
    struct onward_result result;
    onward_request *request;
    memset(in, GUARD, sizeof in);
    if (timing != POSTED_FIRST) {
        assert_ok(onward_send(world, NULL, 0, 0, WORD));
        assert_ok(onward_probe(world, 0, DATA, ONWARD_FOREVER, &result, NULL));
        assert_int_equal(result.length, length);
    }
    for (uint64_t i = 0; timing == AFTER_SOME_PASSES && i < (choices >> 24) % 64; i++)
        assert_true(onward_progress(onward_group_context(world)) >= 0);
    assert_ok(onward_irecv_buffer(world, &buffer, 0, DATA, &request));
    if (timing == POSTED_FIRST)
        assert_ok(onward_send(world, NULL, 0, 0, WORD));
    assert_int_equal(onward_wait(&request, &result),
                     room < length ? ONWARD_ERR_TRUNCATED : ONWARD_OK);
    assert_int_equal(result.length, room);
    paint(out, length, choices);
    assert_memory_equal(in, out, room);
    assert_int_equal(in[room], GUARD);
}

/* Far more than a window goes, so credit that was not returned would show as well. */
static void receives_of_every_timing_and_shape(onward_group *world)
{
    uint64_t seed = 5;
    for (int i = 0; i < 300; i++) {
        size_t length = 16 * KIB + random_next(&seed) % (LONGEST - 16 * KIB);
        (onward_group_rank(world) == 0 ? send_one : receive_one)(world, length, random_next(&seed));
    }
    a_send_ends_before_its_receive_is_posted(world);
}

int main(int argc, char **argv)
{
#define SMALL .ranks = 2, .mca = "message_base_budget=1MiB message_base_budget_limit=0"
    static const struct scenario scenarios[] = {
        {SCENARIO(a_send_ends_before_its_receive_is_posted), SMALL},
        {SCENARIO(the_budget_bounds_them), SMALL},
        {SCENARIO(a_burst_waits_for_no_busy_rank), .ranks = 2},
        {SCENARIO(receives_of_every_timing_and_shape), SMALL},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("btl=self,sm btl_sm_way=ring", "btl=self,tcp",
                                "btl=self,sm btl_sm_way=ring progress=async",
                                "btl=self,tcp progress=async"));
}
