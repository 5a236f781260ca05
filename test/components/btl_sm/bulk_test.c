/* Large messages in shared memory, by each way. */
#include "stopped.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BIG = 4 << 20 };

static char private_buffer[BIG];

static void transfer(onward_group *world, char *buffer, size_t length, int from, int64_t pause)
{
    int rank = onward_group_rank(world);
    onward_request *request;
    if (rank == from) {
        paint(buffer, length, length);
        assert_ok(onward_isend(world, buffer, length, 1 - rank, 0, &request));
    } else {
        memset(buffer, 0, length);
        assert_ok(onward_probe(world, from, 0, ONWARD_FOREVER, NULL, NULL));
        assert_ok(onward_irecv(world, buffer, length, from, 0, &request));
    }
    pause_for(pause);
    assert_ok(onward_wait(&request, NULL));
    assert_painted(buffer, length, length);
}

static void any_alignment_arrives_whole(onward_group *world)
{
    static const size_t offsets[] = {0, 1, 16, 63, 2032, 4095};
    char *memory = aligned_alloc(4096, 75 * 4096);
    for (size_t i = 0; i < COUNT(offsets) * COUNT(offsets); i++) {
        size_t offset = offsets[onward_group_rank(world) ? i / COUNT(offsets) : i % COUNT(offsets)];
        transfer(world, memory + offset, 200000 + i * 37, 0, 0);
    }
    free(memory);
}

/* The absent rank makes no call until the other, which has finished alone, signals it. */
static void finishes_without(onward_group *world, int absent, void *buffer)
{
    int rank = onward_group_rank(world), pids[2], pid = getpid(), caught;
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wake, NULL);
    assert_ok(onward_allgather(world, &pid, pids, sizeof pid));
    /* Where the kernel forbids it, there is nothing to test. */
    int forbidden = buffer == private_buffer && !onward_kernel_reaches(1 - rank);
    assert_ok(onward_allreduce(world, &forbidden, &forbidden, 1, ONWARD_INT32, ONWARD_MAX));
    onward_request *request;
    if (rank == 0) {
        paint(buffer, BIG, 8);
        assert_ok(onward_isend(world, buffer, BIG, 1, 0, &request));
    } else {
        assert_ok(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
        assert_ok(onward_irecv(world, buffer, BIG, 0, 0, &request));
    }
    if (rank == absent && !forbidden)
        sigwait(&wake, &caught);
    assert_ok(onward_wait(&request, NULL));
    if (rank != absent)
        kill(pids[absent], SIGUSR1);
    assert_painted(buffer, BIG, 8);
}

static void a_receiver_pulls_from_a_busy_sender(onward_group *world)
{
    finishes_without(world, 0, private_buffer);
}

static void a_sender_writes_to_a_busy_receiver(onward_group *world)
{
    finishes_without(world, 1, private_buffer);
}

static void forbid_single_copy(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}), 0);
}

static void transfers_with_pauses(onward_group *world, int rounds, int forbidden_from)
{
    static char buffer[BIG];
    for (int round = 0; round < rounds; round++) {
        if (round == forbidden_from)
            forbid_single_copy();
        int64_t pause = onward_group_rank(world) == round / 2 % 2 ? 20 * ONWARD_MILLISECOND : 0;
        transfer(world, buffer, BIG - (size_t)round, round % 2, pause);
    }
}

static void single_copy_is_denied_from_the_start(onward_group *world)
{
    transfers_with_pauses(world, 4, 0);
}

static void single_copy_is_denied_in_mid_run(onward_group *world)
{
    transfers_with_pauses(world, 8, 4);
}

static void the_ring_alone_suffices(onward_group *world)
{
    transfers_with_pauses(world, 4, -1);
}

static void more_transfers_than_tickets(onward_group *world)
{
    enum { TRANSFERS = 200, LENGTH = 20000 };
    static char buffers[TRANSFERS][LENGTH];
    onward_request *requests[TRANSFERS];
    for (size_t i = 0; i < TRANSFERS && onward_group_rank(world) == 0; i++) {
        paint(buffers[i], LENGTH, i);
        assert_ok(onward_isend(world, buffers[i], LENGTH, 1, 0, &requests[i]));
    }
    assert_ok(onward_barrier(world));
    for (size_t i = 0; i < TRANSFERS && onward_group_rank(world) == 1; i++)
        assert_ok(onward_irecv(world, buffers[i], LENGTH, 0, 0, &requests[i]));
    assert_ok(onward_wait_all(TRANSFERS, requests, ONWARD_FOREVER, NULL));
    for (size_t i = 0; i < TRANSFERS; i++)
        assert_painted(buffers[i], LENGTH, i);
}

/* Every mix of private and shared buffers, with either side late. */
static void any_buffers_arrive_whole(onward_group *world)
{
    enum { ROOM = 1500000 };
    void *buffers[2] = {malloc(ROOM)};
    int rank = onward_group_rank(world);
    assert_ok(onward_alloc(ROOM, &buffers[1]));
    for (int i = 0; i < 48; i++) {
        char *buffer = (char *)buffers[i >> rank & 1] + i;
        int64_t pause = i / 4 % 3 == rank ? ONWARD_MILLISECOND : 0;
        transfer(world, buffer, (ROOM - 100) >> i / 12, i / 24, pause);
    }
    assert_ok(onward_free(buffers[1]));
    free(buffers[0]);
}

/* With the kernel ruled out, only a plain copy can finish without the other rank. */
static void shared_buffers_need_no_kernel(onward_group *world)
{
    void *buffer;
    assert_ok(onward_alloc(BIG, &buffer));
    finishes_without(world, 1, buffer);
    assert_ok(onward_free(buffer));
}

static void unpack_in_order(const struct onward_buffer *to, size_t offset, const void *piece,
                            size_t length)
{
    size_t *due = to->state;
    assert_int_equal(offset, *due);
    memcpy(private_buffer + offset, piece, length);
    *due += length;
}

/* The sender has no part after it has heard of the receive, unless its buffer cannot be mapped. */
static void a_layout_unpacks_straight_from_shared_memory(onward_group *world)
{
    void *source;
    int pid = getpid();
    onward_request *request;
    struct rlimit before;
    assert_ok(onward_broadcast(world, &pid, sizeof pid, 0));
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    for (int round = 0; round < 2; round++) {
        size_t due = 0;
        if (onward_group_rank(world) == 0) {
            assert_ok(onward_alloc(BIG, &source));
            paint(source, BIG, (uint64_t)round);
            assert_ok(onward_isend(world, source, BIG, 1, 0, &request));
            assert_ok(onward_recv(world, NULL, 0, 1, 1, NULL));
            if (round == 0)
                raise(SIGSTOP);
            assert_ok(onward_wait(&request, NULL));
            assert_ok(onward_free(source));
            continue;
        }
        struct onward_buffer buffer = {NULL, BIG,
                                       &(struct onward_layout){.unpack = unpack_in_order}, &due};
        assert_ok(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
        assert_ok(onward_irecv_buffer(world, &buffer, 0, 0, &request));
        assert_ok(onward_send(world, NULL, 0, 0, 1));
        while (round == 0 && !is_stopped(pid))
            pause_for(ONWARD_MILLISECOND);
        if (round == 1)
            assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){0, before.rlim_max}), 0);
        assert_ok(onward_wait(&request, NULL));
        assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
        kill(pid, SIGCONT);
        assert_painted(private_buffer, BIG, (uint64_t)round);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(any_alignment_arrives_whole), .ranks = 2},
        {SCENARIO(a_receiver_pulls_from_a_busy_sender), .ranks = 2},
        {SCENARIO(a_sender_writes_to_a_busy_receiver), .ranks = 2},
        {SCENARIO(single_copy_is_denied_from_the_start), .ranks = 2, .mca = "btl_base_verbose=1",
         .says = "the ring alone"},
        {SCENARIO(single_copy_is_denied_in_mid_run), .ranks = 2, .mca = "btl_base_verbose=1",
         .says = "the ring alone"},
        {SCENARIO(the_ring_alone_suffices), .ranks = 2,
         .mca = "btl_sm_single_copy=no btl_sm_ring_size=64k progress_base_sleep_after=0s"},
        {SCENARIO(more_transfers_than_tickets), .ranks = 2},
        {SCENARIO(any_buffers_arrive_whole), .ranks = 2},
        {SCENARIO(any_buffers_arrive_whole), .ranks = 2, .mca = "btl_sm_way=ring"},
        {SCENARIO(any_buffers_arrive_whole), .ranks = 2, .mca = "btl_sm_way=split"},
        {SCENARIO(any_buffers_arrive_whole), .ranks = 2, .mca = "btl_sm_way=pull"},
        {SCENARIO(any_buffers_arrive_whole), .ranks = 2,
         .mca = "btl_sm_way=pull btl_sm_single_copy=no"},
        {SCENARIO(a_layout_unpacks_straight_from_shared_memory), .ranks = 2},
        {SCENARIO(shared_buffers_need_no_kernel), .ranks = 2, .mca = "btl_sm_single_copy=no"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), WORDS("btl=self,sm"));
}
