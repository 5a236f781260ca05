/* What is particular to shared memory. onward-check holds it to the common contract. */
#include "stopped.h"

#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
enum { UNDER_SANITIZER = true };
#else
enum { UNDER_SANITIZER = false };
#endif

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
        count += strstr(line, "memfd:onward") != NULL;
    fclose(maps);
    return count;
}

static void a_peer_is_mapped_by_the_first_send_to_it(onward_group *world)
{
    int rank = onward_group_rank(world), fds[128], count = 0, before = segments_mapped();
    assert_in_range(before, 1, 2);
    if (rank == 5)
        assert_ok(onward_recv(world, NULL, 0, 2, 0, NULL));
    if (rank == 2) {
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT(fds), COUNT(fds)}), 0);
        while ((fds[count] = dup(STDERR_FILENO)) >= 0)
            count++;
        assert_ok(onward_send(world, NULL, 0, 5, 0));
        while (count > 0)
            close(fds[--count]);
    }
    assert_int_equal(segments_mapped(), before + (rank == 2));
}

/* Small and large messages between all pairs, each to a rank that has fallen asleep. */
static void all_pairs_talk(onward_group *world)
{
    static char buffer[1 << 20];
    int rank = onward_group_rank(world), size = onward_group_size(world);
    for (int pair = 0; pair < size * size; pair++) {
        int from = pair / size, to = pair % size;
        for (size_t length = 8; from != to && length <= sizeof buffer; length <<= 17) {
            if (rank == from) {
                assert_string_equal(onward_route_name(onward_group_context(world), to), "sm");
                paint(buffer, length, (uint64_t)pair);
                pause_for(2 * ONWARD_MILLISECOND);
                assert_ok(onward_send(world, buffer, length, to, 0));
            } else if (rank == to) {
                assert_ok(onward_recv(world, buffer, length, from, 0, NULL));
                assert_painted(buffer, length, (uint64_t)pair);
            }
        }
    }
}

/* In its own PID namespace each rank is process 1, so a pid taken on trust would name oneself. */
static void ranks_in_namespaces_of_their_own_share_memory(onward_group *world)
{
    int status;
    const char *rank = getenv("ONWARD_RANK");
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS) != 0)
        perror("no namespaces here, so the ranks stay as they are");
    else if (rank && *rank == '1' && !UNDER_SANITIZER &&
             mount("none", "/proc", "tmpfs", 0, NULL) != 0)
        perror("rank 1 keeps its /proc");
    if (fork() != 0)
        _exit(wait(&status) < 0 || status != 0);
    assert_ok(onward_init(0, &world));
    all_pairs_talk(world);
    assert_ok(onward_finalize());
    _exit(0);
}

/* Each rank cuts itself off in another way, as far as it is allowed to. */
static void ranks_that_change_credentials_keep_talking(onward_group *world)
{
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (onward_group_rank(world) == 0 && geteuid() == 0 && setgid(54321) == 0)
        assert_int_equal(setuid(54321), 0);
    if (onward_group_rank(world) == 1)
        assert_int_equal(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
    if (onward_group_rank(world) == 2)
        assert_int_equal(syscall(SYS_capset,
                                 &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3},
                                 none),
                         0);
    all_pairs_talk(world);
    assert_ok(onward_finalize());
    _exit(0); /* LeakSanitizer could not inspect it now */
}

static void *talk_and_end(void *world)
{
    pause_for(10 * ONWARD_MILLISECOND);
    all_pairs_talk(world);
    assert_ok(onward_finalize());
    _exit(0);
}

static void ranks_that_lose_their_first_thread_keep_talking(onward_group *world)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, talk_and_end, world), 0);
    pthread_exit(NULL);
}

/* Each sender's numbered messages, of mixed lengths, arrive whole and in order. */
static void order_survives_new_inboxes(onward_group *world)
{
    const int count = 5000;
    static char buffer[100000];
    int rank = onward_group_rank(world), size = onward_group_size(world), next[8] = {0};
    for (int i = 0; rank > 0 && i < count; i++) {
        uint64_t seed = (uint64_t)i;
        size_t length = random_next(&seed) % sizeof buffer >> random_next(&seed) % 24;
        paint(buffer, length, (uint64_t)i);
        assert_ok(onward_send(world, buffer, length, 0, i));
    }
    for (int i = 0; rank == 0 && i < count * (size - 1); i++) {
        struct onward_result result;
        assert_ok(
            onward_recv(world, buffer, sizeof buffer, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, &result));
        assert_int_equal(result.tag, next[result.source]++);
        assert_painted(buffer, result.length, (uint64_t)result.tag);
    }
}

/* Rank 2 knows only the first inbox, which has been replaced many times when it speaks again. */
static void a_long_silent_sender_overwrites_nothing(onward_group *world)
{
    int rank = onward_group_rank(world), value;
    assert_ok(onward_barrier(world));
    if (rank == 2)
        assert_ok(onward_send(world, NULL, 0, 0, 2));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; rank == 1 && i < 4096 - 4000 * round; i++)
            assert_ok(onward_send(world, &i, sizeof i, 0, 0));
        if (rank == 1 && round == 1)
            assert_ok(onward_send(world, NULL, 0, 2, 0));
        if (rank == 2 && round == 1) {
            assert_ok(onward_recv(world, NULL, 0, 1, 0, NULL));
            assert_ok(onward_send(world, NULL, 0, 0, 1));
        }
        if (rank == 0 && round == 1)
            assert_ok(onward_recv(world, NULL, 0, 2, 1, NULL));
        for (int i = 0; rank == 0 && i < 4096 - 4000 * round; i++) {
            assert_ok(onward_recv(world, &value, sizeof value, 1, 0, NULL));
            assert_int_equal(value, i);
        }
    }
}

static char *trap;

static void stop_then_allow(int signal_number)
{
    (void)signal_number;
    raise(SIGSTOP);
    mprotect(trap, 1 << 16, PROT_READ); // NOLINT(bugprone-signal-handler): a plain system call
}

/* Rank 1's payload ends in a page that cannot be read yet, so it stops while it holds a slot. */
static void stop_a_sender(onward_group *world, bool polling)
{
    enum { LENGTH = 8192 };
    static char buffer[LENGTH];
    int rank = onward_group_rank(world), pid = getpid();
    assert_ok(onward_broadcast(world, &pid, sizeof pid, 1));
    if (rank == 1) {
        char *pages =
            mmap(NULL, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        trap = pages + (1 << 16);
        paint(trap - LENGTH / 2, LENGTH, 1);
        assert_int_equal(mprotect(trap, 1 << 16, PROT_NONE), 0);
        signal(SIGSEGV, stop_then_allow);
        assert_ok(onward_send(world, trap - LENGTH / 2, LENGTH, 0, 0));
        assert_ok(onward_send(world, NULL, 0, 0, 0));
        return;
    }
    while (rank == 2 && !is_stopped(pid))
        pause_for(ONWARD_MILLISECOND);
    paint(buffer, LENGTH, 2);
    for (int i = 0; i < 300; i++) {
        onward_request *request;
        assert_ok(rank == 2 ? onward_isend(world, buffer, LENGTH, 0, 0, &request)
                            : onward_irecv(world, buffer, LENGTH, 2, 0, &request));
        while (polling && !onward_request_peek(request, NULL))
            onward_progress(onward_group_context(world));
        assert_ok(onward_wait(&request, NULL));
        assert_painted(buffer, LENGTH, 2);
    }
    if (rank == 0) {
        kill(pid, SIGCONT);
        assert_ok(onward_recv(world, buffer, LENGTH, 1, 0, NULL));
        assert_painted(buffer, LENGTH, 1);
        assert_ok(onward_recv(world, NULL, 0, 1, 0, NULL));
    }
}

static void a_stopped_sender_blocks_no_waiter(onward_group *world)
{
    stop_a_sender(world, false);
}

static void a_stopped_sender_blocks_no_poller(onward_group *world)
{
    stop_a_sender(world, true);
}

static long kibibytes_of(const char *field)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    while (fgets(line, sizeof line, status) && strncmp(line, field, strlen(field)) != 0) {
    }
    fclose(status);
    return strtol(line + strlen(field), NULL, 10);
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
        for (int peer = 0; peer < 64; peer++)
            assert_ok(onward_irecv(world, in + (size_t)peer * length, length, peer, 0,
                                   &requests[0][peer]));
        /* How many messages are unexpected would depend on the scheduler. */
        assert_ok(onward_barrier(world));
        for (int peer = 0; peer < 64; peer++)
            assert_ok(onward_isend(world, out, length, peer, 0, &requests[1][peer]));
        assert_ok(onward_wait_all(64, requests[0], ONWARD_FOREVER, NULL));
        assert_ok(onward_wait_all(64, requests[1], ONWARD_FOREVER, NULL));
        for (size_t peer = 0; peer < 64; peer++)
            assert_int_equal(in[peer * length + length - 1], peer + round);
    }
    long resident = kibibytes_of("RssAnon:") + kibibytes_of("RssShmem:");
    if (rank == 0)
        printf("%ld KiB resident, besides code\n", resident);
    if (!UNDER_SANITIZER)
        assert_in_range(resident, 1, 7 << 10);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(senders_sleep_until_there_is_room), .ranks = 4},
        {SCENARIO(a_sender_that_has_just_filled_the_ring_is_woken), .ranks = 2,
         .mca = "btl_sm_ring_size=256KiB progress_base_sleep_after=0"},
        {SCENARIO(a_sender_that_dies_halfway_blocks_nobody), .ranks = 3,
         .flags = ONWARD_INIT_SURVIVE, .status = 128 + SIGKILL,
         .says = "all of rank 1's messages came"},
        {SCENARIO(a_bell_rings_with_no_descriptor_left), .ranks = 2},
        {SCENARIO(a_peer_is_mapped_by_the_first_send_to_it), .ranks = 6},
        {SCENARIO(ranks_in_namespaces_of_their_own_share_memory), .ranks = 3, .own_init = true},
        {SCENARIO(ranks_that_change_credentials_keep_talking), .ranks = 4},
        {SCENARIO(ranks_that_lose_their_first_thread_keep_talking), .ranks = 2},
        {SCENARIO(order_survives_new_inboxes), .ranks = 5, .mca = "btl_sm_inbox_life=100"},
        {SCENARIO(order_survives_new_inboxes), .ranks = 5,
         .mca = "btl_sm_stall_timeout=1us progress_base_sleep_after=0"},
        {SCENARIO(a_long_silent_sender_overwrites_nothing), .ranks = 3,
         .mca = "btl_sm_inbox_life=1024"},
        {SCENARIO(a_stopped_sender_blocks_no_waiter), .ranks = 3},
        {SCENARIO(a_stopped_sender_blocks_no_poller), .ranks = 3},
        {SCENARIO(sixty_four_ranks_stay_small), .ranks = 64},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), WORDS("btl=self,sm"));
}
