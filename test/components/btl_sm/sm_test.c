/* What is particular to shared memory. onward-check holds it to the common contract. */
#include "support/support.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BIG = 4 << 20 };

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
    static const size_t offsets[] = {0, 1, 16, 63, 4095};
    char *memory = malloc(300000);
    for (size_t i = 0; i < COUNT(offsets) * COUNT(offsets); i++) {
        size_t offset = offsets[onward_group_rank(world) ? i / COUNT(offsets) : i % COUNT(offsets)];
        transfer(world, memory + offset, 200000 + i * 37, 0, 0);
    }
    free(memory);
}

/* The absent rank makes no call until the other, which has finished alone, signals it. */
static void finishes_without(onward_group *world, int absent)
{
    static char buffer[BIG];
    int rank = onward_group_rank(world), pids[2], pid = getpid(), caught, probe = 0;
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wake, NULL);
    assert_ok(onward_allgather(world, &pid, pids, sizeof pid));
    /* Where the kernel forbids it, there is nothing to test. */
    struct iovec here = {&probe, 1}, there = {NULL, 1};
    int forbidden = process_vm_readv(pids[1 - rank], &here, 1, &there, 1, 0) < 0 && errno != EFAULT;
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
    finishes_without(world, 0);
}

static void a_sender_pushes_to_a_busy_receiver(onward_group *world)
{
    finishes_without(world, 1);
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

static void senders_sleep_until_there_is_room(onward_group *world)
{
    enum { MESSAGES = 5000 };
    struct rusage before, after;
    if (onward_group_rank(world) == 0) {
        int next[4] = {0}, value;
        struct onward_result result;
        pause_for(200 * ONWARD_MILLISECOND);
        for (int i = 0; i < 3 * MESSAGES; i++) {
            assert_ok(onward_recv(world, &value, sizeof value, ONWARD_ANY_SOURCE, 0, &result));
            assert_int_equal(value, next[result.source]++);
        }
        return;
    }
    getrusage(RUSAGE_THREAD, &before);
    for (int i = 0; i < MESSAGES; i++)
        assert_ok(onward_send(world, &i, sizeof i, 0, 0));
    getrusage(RUSAGE_THREAD, &after);
    assert_true(after.ru_nvcsw > before.ru_nvcsw);
}

static void die(int signal_number)
{
    (void)signal_number;
    raise(SIGKILL);
}

/* The payload ends in a page that cannot be read, so the sender dies holding a slot. */
static void a_sender_that_dies_halfway_blocks_nobody(onward_group *world)
{
    static char buffer[8192];
    assert_ok(onward_barrier(world));
    if (onward_group_rank(world) == 2) {
        char *pages = mmap(NULL, 2 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_int_equal(mprotect(pages + (1 << 16), 1 << 16, PROT_NONE), 0);
        assert_ok(onward_send(world, "last", 4, 0, 0));
        assert_ok(onward_recv(world, NULL, 0, 1, 0, NULL));
        assert_ok(onward_recv(world, NULL, 0, 0, 0, NULL));
        signal(SIGSEGV, die);
        onward_send(world, pages + (1 << 16) - 4096, sizeof buffer, 0, 0);
        fail_msg("the send read a protected page");
    }
    assert_ok(onward_send(world, NULL, 0, 2, 0));
    if (onward_group_rank(world) == 1) {
        assert_int_equal(onward_recv(world, NULL, 0, 2, 0, NULL), ONWARD_ERR_PEER_LOST);
        paint(buffer, sizeof buffer, 6);
        for (int i = 0; i < 300; i++)
            assert_ok(onward_send(world, buffer, sizeof buffer, 0, 0));
    } else {
        for (int i = 0; i < 300; i++) {
            assert_ok(onward_recv(world, buffer, sizeof buffer, 1, 0, NULL));
            assert_painted(buffer, sizeof buffer, 6);
        }
        assert_ok(onward_recv(world, buffer, 4, 2, 0, NULL));
        assert_memory_equal(buffer, "last", 4);
        fputs("all of rank 1's messages came\n", stderr);
    }
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    memcpy(piece, (char *)from->state + offset, length);
}

/* One pass's fragments fill a ring of 256 KiB to the byte, and the first to find no room is tried
 * on the way into sleep. */
static void a_sender_that_has_just_filled_the_ring_is_woken(onward_group *world)
{
    static char buffer[1 << 20];
    onward_request *request;
    if (onward_group_rank(world) == 1) {
        assert_ok(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
        pause_for(100 * ONWARD_MILLISECOND);
        assert_ok(onward_irecv(world, buffer, sizeof buffer, 0, 0, &request));
        pause_for(200 * ONWARD_MILLISECOND);
        assert_ok(onward_wait(&request, NULL));
        assert_painted(buffer, sizeof buffer, 1);
        return;
    }
    paint(buffer, sizeof buffer, 1);
    struct onward_buffer packed = {NULL, sizeof buffer, &(struct onward_layout){pack}, buffer};
    assert_ok(onward_isend_buffer(world, &packed, 1, 0, 0, &request));
    assert_ok(onward_wait_all(1, &request, 20 * ONWARD_SECOND, NULL));
}

static void a_bell_rings_with_no_descriptor_left(onward_group *world)
{
    if (onward_group_rank(world) == 1) {
        for (int i = 0; i < 3; i++)
            assert_ok(onward_recv(world, NULL, 0, 0, 0, NULL));
        assert_ok(onward_send(world, NULL, 0, 0, 0));
        return;
    }
    int fds[128], count = 0;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT(fds), COUNT(fds)}), 0);
    while ((fds[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    for (int i = 0; i < 3; i++) {
        pause_for(20 * ONWARD_MILLISECOND);
        assert_ok(onward_send(world, NULL, 0, 1, 0));
    }
    assert_ok(onward_recv(world, NULL, 0, 1, 0, NULL));
    while (count > 0)
        close(fds[--count]);
}

static int segments_mapped(void)
{
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "onward-sm") != NULL;
    fclose(maps);
    return count;
}

/* A rank starts with its own segment and that of its lowest peer. */
static void a_peer_is_mapped_by_the_first_send_to_it(onward_group *world)
{
    int rank = onward_group_rank(world), fds[128], count = 0;
    assert_int_equal(segments_mapped(), 2);
    if (rank == 5)
        assert_ok(onward_recv(world, NULL, 0, 4, 0, NULL));
    if (rank == 4) {
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT(fds), COUNT(fds)}), 0);
        while ((fds[count] = dup(STDERR_FILENO)) >= 0)
            count++;
        assert_ok(onward_send(world, NULL, 0, 5, 0));
        while (count > 0)
            close(fds[--count]);
    }
    assert_int_equal(segments_mapped(), rank == 4 ? 3 : 2);
}

/* Rank 2 is out of the others' reach, though ranks on both sides of it are not. */
static void a_rank_in_another_namespace_gets_another_route(onward_group *world)
{
    const char *rank = getenv("ONWARD_RANK");
    int apart = rank && *rank == '2' && unshare(CLONE_NEWUSER) == 0;
    assert_ok(onward_init(0, &world));
    assert_ok(onward_broadcast(world, &apart, sizeof apart, 2));
    for (int me = onward_group_rank(world), peer = 0; peer < 4; peer++)
        if (peer != me)
            assert_string_equal(onward_route_name(onward_group_context(world), peer),
                                apart && (me == 2 || peer == 2) ? "tcp" : "sm");
    assert_ok(onward_finalize());
}

/* Enough rounds of each size for every rank to have been all round every inbox. */
static void sixty_four_ranks_stay_small(onward_group *world)
{
    static char out[64 * 20000], in[sizeof out];
    static const size_t lengths[] = {8, 1000, 4096, 16000, 20000};
    int rank = onward_group_rank(world);
    for (size_t round = 0; round < 4 * COUNT(lengths); round++) {
        size_t length = lengths[round % COUNT(lengths)];
        onward_request *requests[2][64];
        memset(out, rank + (int)round, length);
        for (int peer = 0; peer < 64; peer++) {
            assert_ok(onward_irecv(world, in + (size_t)peer * length, length, peer, 0,
                                   &requests[0][peer]));
            assert_ok(onward_isend(world, out, length, peer, 0, &requests[1][peer]));
        }
        assert_ok(onward_wait_all(64, requests[0], ONWARD_FOREVER, NULL));
        assert_ok(onward_wait_all(64, requests[1], ONWARD_FOREVER, NULL));
        for (size_t peer = 0; peer < 64; peer++)
            assert_int_equal(in[peer * length + length - 1], peer + round);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (rank == 0)
        printf("%ld KiB resident\n", usage.ru_maxrss);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    assert_in_range(usage.ru_maxrss, 1, 10 << 10);
#endif
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(any_alignment_arrives_whole), .ranks = 2},
        {SCENARIO(a_receiver_pulls_from_a_busy_sender), .ranks = 2},
        {SCENARIO(a_sender_pushes_to_a_busy_receiver), .ranks = 2},
        {SCENARIO(single_copy_is_denied_from_the_start), .ranks = 2, .mca = "btl_base_verbose=1",
         .says = "the ring alone"},
        {SCENARIO(single_copy_is_denied_in_mid_run), .ranks = 2, .mca = "btl_base_verbose=1",
         .says = "the ring alone"},
        {SCENARIO(the_ring_alone_suffices), .ranks = 2,
         .mca = "btl_sm_single_copy=no btl_sm_ring_size=64k progress_base_sleep_after=0s"},
        {SCENARIO(more_transfers_than_tickets), .ranks = 2},
        {SCENARIO(senders_sleep_until_there_is_room), .ranks = 4},
        {SCENARIO(a_sender_that_has_just_filled_the_ring_is_woken), .ranks = 2,
         .mca = "btl_sm_ring_size=256KiB progress_base_sleep_after=0"},
        {SCENARIO(a_sender_that_dies_halfway_blocks_nobody), .ranks = 3,
         .flags = ONWARD_INIT_SURVIVE, .status = 128 + SIGKILL,
         .says = "all of rank 1's messages came"},
        {SCENARIO(a_bell_rings_with_no_descriptor_left), .ranks = 2},
        {SCENARIO(a_peer_is_mapped_by_the_first_send_to_it), .ranks = 6},
        {SCENARIO(a_rank_in_another_namespace_gets_another_route), .ranks = 4, .own_init = true,
         .mca = "btl=self,sm,tcp"},
        {SCENARIO(sixty_four_ranks_stay_small), .ranks = 64},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), WORDS("btl=self,sm"));
}
