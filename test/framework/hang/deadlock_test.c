/* Jobs that are deadlocked end, and their reports say why. */
#include "framework/hang/log.h"
#include "mpi/support.h"

#include <fnmatch.h>
#include <onward/hang.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BIG = 2 << 20 };
static char big[BIG];

static void receive(int source, int tag, MPI_Comm comm)
{
    MPI_Recv(big, BIG, MPI_BYTE, source, tag, comm, MPI_STATUS_IGNORE);
}

/* Messages */

MPI_TEST(all_receive_first)
{
    receive((rank + 1) % size, 5, WORLD);
}

MPI_TEST(both_send_first)
{
    MPI_Send(big, BIG, MPI_BYTE, !rank, 7, WORLD);
}

MPI_TEST(wrong_tag)
{
    if (rank == 0) {
        MPI_Send(big, 8, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
        MPI_Send(big, 24, MPI_BYTE, 1, 6, MPI_COMM_WORLD);
    } else {
        receive(0, 1, WORLD);
        receive(0, 5, WORLD);
    }
}

MPI_TEST(wrong_source)
{
    if (rank == 0)
        MPI_Probe(1, 3, WORLD, MPI_STATUS_IGNORE);
    if (rank == 2)
        MPI_Ssend(big, 4, MPI_BYTE, 0, 3, WORLD);
}

MPI_TEST(wrong_communicator)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "%s\nreversed");
    if (rank == 0)
        MPI_Send(big, 4, MPI_BYTE, 1, 9, WORLD);
    else
        receive(1, 9, reversed);
}

MPI_TEST(nobody_sends)
{
    if (rank == 1)
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
}

MPI_TEST(only_what_is_awaited_counts)
{
    MPI_Request other, requests[6];
    MPI_Irecv(NULL, 0, MPI_BYTE, rank, 99, WORLD, &other);
    for (int i = 0; i < 6; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, !rank, i, WORLD, &requests[i]);
    MPI_Send(NULL, 0, MPI_BYTE, !rank, 0, WORLD);
    if (rank == 0)
        MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    else
        MPI_Waitany(5, requests + 1, &(int){0}, MPI_STATUS_IGNORE);
}

MPI_TEST(sendrecv_lacks_a_partner)
{
    if (rank == 0)
        MPI_Sendrecv(big, 1, MPI_BYTE, 1, 2, big + 1, 1, MPI_BYTE, 1, 3, WORLD, MPI_STATUS_IGNORE);
}

static void flood_from(int sender, int rank)
{
    for (int i = 0; rank == sender && i < 10000; i++)
        MPI_Send(big, 1000, MPI_BYTE, !sender, 0, WORLD);
    receive(sender, 1, WORLD);
}

/* Only one rank's lines keep their order. */
MPI_TEST(buffering_reaches_its_limit)
{
    flood_from(1, rank);
}

MPI_TEST(buffering_reaches_another_ranks_limit)
{
    flood_from(0, rank);
}

MPI_TEST(buffering_would_not_help)
{
    for (int i = 0; rank == 0 && i < 10000; i++)
        MPI_Send(big, 1000, MPI_BYTE, 1, 0, WORLD);
    receive(3 - rank, 1, WORLD);
}

/* Collectives and windows */

MPI_TEST(a_rank_skips_a_barrier)
{
    for (int i = rank == 2; i < 3; i++)
        MPI_Barrier(WORLD);
}

MPI_TEST(a_rank_skips_a_nonblocking_one)
{
    for (int i = rank == 1; i < 3; i++) {
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, big, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

MPI_TEST(different_collectives)
{
    if (rank == 3)
        MPI_Allreduce(MPI_IN_PLACE, big, 1, MPI_INT, MPI_SUM, WORLD);
    else
        MPI_Barrier(WORLD);
}

MPI_TEST(a_nonblocking_one_is_out_of_order)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Iallreduce(MPI_IN_PLACE, big, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Barrier(WORLD);
}

MPI_TEST(a_probe_is_no_collective)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Ibarrier(WORLD, &request);
        MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

MPI_TEST(different_roots)
{
    MPI_Bcast(big, 1, MPI_INT, !rank, WORLD);
}

MPI_TEST(a_root_has_gone_on)
{
    if (rank == 0)
        MPI_Bcast(big, 1, MPI_INT, 0, WORLD);
    else
        MPI_Reduce(big, big + 8, 1, MPI_INT, MPI_SUM, 1, WORLD);
}

MPI_TEST(a_rank_that_is_ahead_called_nothing_different)
{
    if (rank < 2)
        MPI_Gather(big, 1, MPI_INT, big + 8, 1, MPI_INT, 0, WORLD);
    if (rank < 2)
        MPI_Barrier(WORLD);
}

static MPI_Win new_window(void)
{
    MPI_Win window;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &(void *){NULL}, &window);
    return window;
}

MPI_TEST(a_rank_skips_a_fence)
{
    MPI_Win window = new_window();
    if (rank == 0)
        MPI_Win_fence(0, window);
}

MPI_TEST(locks_in_two_orders)
{
    MPI_Win window = new_window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !rank, 0, window);
    MPI_Win_flush(!rank, window);
}

/* Files */

MPI_TEST(one_rank_writes_for_all)
{
    MPI_File file;
    MPI_Request request;
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    assert_ok(MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    assert_ok(MPI_File_set_view(file, rank, MPI_BYTE, spaced, "native", MPI_INFO_NULL));
    if (rank == 0) {
        MPI_File_iwrite_at_all(file, 0, big, BIG, MPI_BYTE, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    receive(!rank, 0, WORLD);
}

/* Threads */

static void *sleeps(void *unused)
{
    for (;;)
        pause_for(ONWARD_MILLISECOND);
    return unused;
}

MPI_TEST_AT(MPI_THREAD_FUNNELED, other_threads_may_not_call)
{
    pthread_create(&(pthread_t){0}, NULL, sleeps, NULL);
    receive(!rank, 0, WORLD);
}

static void *idles_in_a_pool(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    for (pthread_mutex_lock(&mutex);;)
        pthread_cond_wait(&work, &mutex);
    return unused;
}

static void *receives(void *rank)
{
    receive(*(int *)rank, 0, WORLD);
    return NULL;
}

static void *probes(void *rank)
{
    MPI_Probe(*(int *)rank, 1, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, every_thread_is_blocked)
{
    pthread_t thread;
    int other = !rank;
    pthread_create(&thread, NULL, idles_in_a_pool, NULL);
    pthread_create(&thread, NULL, probes, &other);
    pthread_create(&thread, NULL, receives, &other);
    pthread_join(thread, NULL);
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, one_thread_is_in_a_collective)
{
    int other = !rank;
    if (rank == 0) {
        pthread_create(&(pthread_t){0}, NULL, receives, &other);
        MPI_Barrier(WORLD);
    }
}

/* The helper starts while the program has a thread, as it does after `import numpy`. */
static void a_pool_comes_before_the_helper(onward_group *world)
{
    pthread_create(&(pthread_t){0}, NULL, idles_in_a_pool, NULL);
    assert_ok(onward_init(0, &world));
    onward_recv(world, NULL, 0, !onward_group_rank(world), 0, NULL);
}

/* Native programs */

static void native_receive(onward_group *world)
{
    int next = (onward_group_rank(world) + 1) % onward_group_size(world);
    onward_recv(world, NULL, 0, next, 4, NULL);
}

static void on_a_further_context(onward_group *world)
{
    assert_ok(onward_world_create(1, ONWARD_THREAD_SINGLE, &world));
    native_receive(world);
}

static int do_nothing(onward_event *timer, unsigned ready, void *argument)
{
    (void)timer, (void)ready, (void)argument;
    return 0;
}

static void after_a_doubt_has_passed(onward_group *world)
{
    onward_event *timer;
    assert_ok(onward_timer_add(onward_group_context(world), 0, do_nothing, NULL, &timer));
    assert_ok(onward_timer_set(timer, 50 * ONWARD_MILLISECOND));
    native_receive(world);
}

/* For a debugger */

static void *ends_once_told(void *unused)
{
    char line[64];
    snprintf(line, sizeof line, ": gdb -p %d\n", getpid());
    while (!strstr(logged(), line))
        pause_for(ONWARD_MILLISECOND);
    pause_for(50 * ONWARD_MILLISECOND);
    _exit(count_of(logged(), "deadlock:") == 1 ? 9 : 1);
    return unused;
}

MPI_TEST(it_may_wait_instead)
{
    if (rank == 0) {
        capture_log();
        pthread_create(&(pthread_t){0}, NULL, ends_once_told, NULL);
    }
    receive(!rank, 0, WORLD);
}

/* Each line of `says` is a pattern that the report must have, or with a "!" must lack. */
static void judge_report(const char *errors, const char *says)
{
    char *lines = strdup(says), *rest = lines, pattern[256];
    for (const char *line; (line = strsep(&rest, "\n"));) {
        snprintf(pattern, sizeof pattern, "*%s*", line + (*line == '!'));
        if ((fnmatch(pattern, errors, 0) == 0) == (*line == '!'))
            fail_msg("\"%s\" does not hold of:\n%s", line, errors);
    }
    free(lines);
    assert_int_equal(count_of(errors, "deadlock:"), 1);
}

#define NATIVE(function) SCENARIO(function), .status = ONWARD_EXIT_DEADLOCK, .judge = judge_report
#define STUCK(function) NATIVE(function), .own_init = true
#define IN_MEMORY "coll_sm_set_up_after=0"
#define SMALL_BUDGET "message_base_budget=256KiB message_base_budget_limit=512KiB"
#define TCP "btl=self,tcp"
#define ASYNC "progress=async"

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {STUCK(all_receive_first), .ranks = 1, .says = "deadlock: rank 0 waits for itself"},
        {STUCK(all_receive_first), .ranks = 3, .mca = TCP " " ASYNC,
         .says = "deadlock: 3 ranks wait in a cycle, each for the next: 0 -> 1 -> 2 -> 0\n"
                 "rank 2 is in MPI_Recv, called at *_test+0x\n"
                 "it waits for a message from rank 0 with tag 5 on MPI_COMM_WORLD"},
        {STUCK(all_receive_first), .ranks = 11,
         .says = "0 -> 1 -> 2 -> 3 -> 4 -> 5 -> ... -> 10 -> 0\nranks 0-10 are in MPI_Recv\n"
                 "rank 0, for one, waits for a message from rank 1 with\n!from rank 2"},
        {STUCK(both_send_first), .ranks = 2, .mca = ASYNC " progress_async_mode=locked",
         .says = "deadlock: ranks 0 and 1 wait for each other\nrank 1 is in MPI_Send\n"
                 "a receive of the 2097152 bytes that it sends to rank 0 with tag 7"},
        {STUCK(wrong_tag), .ranks = 2,
         .says = "deadlock: rank 0 has reached MPI_Finalize, while rank 1 still waits for it\n"
                 "24 bytes from rank 0 with tag 6 on MPI_COMM_WORLD, * but for its tag"},
        {STUCK(wrong_source), .ranks = 3, .mca = TCP,
         .says = "rank 1 has reached\nrank 0 is in MPI_Probe\nrank 2 is in MPI_Ssend\n"
                 "4 bytes from rank 2 with tag 3 * but for its source"},
        {STUCK(wrong_communicator), .ranks = 2,
         .says = "from rank 0 with tag 9 on %s[?]reversed (where that is rank 1)\n"
                 "tag 9 on MPI_COMM_WORLD, which would match but for its communicator"},
        {STUCK(nobody_sends), .ranks = 4,
         .says = "ranks 0, 2, 3 have reached MPI_Finalize, while rank 1 still waits for any rank\n"
                 "from any rank with any tag"},
        {STUCK(only_what_is_awaited_counts), .ranks = 2,
         .says = "rank 0 is in MPI_Waitall\nrank 1 is in MPI_Waitany\ntag 3\nwaits for 2 more\n"
                 "!tag 0\n!tag 99"},
        {STUCK(sendrecv_lacks_a_partner), .ranks = 2,
         .says = "rank 0 is in MPI_Sendrecv\nfrom rank 1 with tag 3\nwhich no receive asks for"},
        {STUCK(buffering_reaches_its_limit), .ranks = 2, .mca = SMALL_BUDGET,
         .says = "they will be buffered*raise message_base_budget_limit*deadlock\n"
                 "budget for early messages is spent"},
        {STUCK(buffering_reaches_another_ranks_limit), .ranks = 2, .mca = SMALL_BUDGET,
         .says = "they will be buffered*raise message_base_budget_limit\n"
                 "budget for early messages is spent"},
        {STUCK(buffering_would_not_help), .ranks = 3, .mca = SMALL_BUDGET,
         .says = "ranks 1 and 2 wait for each other\n!buffered"},
        {STUCK(a_rank_skips_a_barrier), .ranks = 4, .mca = TCP,
         .says = "rank 2 has reached MPI_Finalize\nranks 0, 1, 3 are in MPI_Barrier\n"
                 "each waits in MPI_Barrier, collective 2 on MPI_COMM_WORLD"},
        {STUCK(a_rank_skips_a_barrier), .ranks = 4, .mca = IN_MEMORY,
         .says = "rank 2 has reached MPI_Finalize, while ranks 0, 1, 3 still wait for it\n"
                 "each waits in MPI_Barrier, collective 2 on MPI_COMM_WORLD"},
        {STUCK(a_rank_skips_a_nonblocking_one), .ranks = 2, .mca = IN_MEMORY " " ASYNC,
         .says = "rank 1 has reached\nrank 0 is in MPI_Wait\nin MPI_Allreduce, collective 2"},
        {STUCK(different_collectives), .ranks = 4,
         .says = "deadlock: ranks called different collectives on MPI_COMM_WORLD: ranks 0-2 called "
                 "MPI_Barrier, but rank 3 called MPI_Allreduce"},
        {STUCK(a_nonblocking_one_is_out_of_order), .ranks = 2,
         .says = "rank 1 called MPI_Barrier, but rank 0 called MPI_Allreduce\n"
                 "in MPI_Allreduce, collective 0\nin MPI_Barrier, collective 1"},
        {STUCK(a_probe_is_no_collective), .ranks = 2,
         .says = "rank 0 is in MPI_Probe\nit waits in MPI_Barrier, collective 0"},
        {STUCK(a_probe_is_no_collective), .ranks = 2, .mca = IN_MEMORY,
         .says = "rank 0 is in MPI_Probe\nit waits in MPI_Barrier, collective 0"},
        {STUCK(different_roots), .ranks = 2,
         .says =
             "ranks gave MPI_Bcast different roots on MPI_COMM_WORLD: rank 0 gave 1, but rank 1 "
             "gave 0\nit waits in MPI_Bcast with root 1, collective 0"},
        {STUCK(a_root_has_gone_on), .ranks = 2,
         .says = "rank 0 called MPI_Bcast, but rank 1 called MPI_Reduce"},
        {STUCK(a_rank_that_is_ahead_called_nothing_different), .ranks = 3,
         .says = "deadlock: rank 2 has reached MPI_Finalize\n!different"},
        {STUCK(a_rank_skips_a_fence), .ranks = 2,
         .says = "rank 1 has reached\nrank 0 is in MPI_Win_fence\nwaits on a window for rank 1"},
        {STUCK(locks_in_two_orders), .ranks = 2, .mca = TCP,
         .says = "deadlock: ranks 0 and 1 wait for each other\n"
                 "waits for the lock of rank 1's part of a window*holds the lock of rank 0's"},
        {STUCK(other_threads_may_not_call), .ranks = 2, .says = "wait for each other"},
        {STUCK(one_rank_writes_for_all), .ranks = 2, .says = "rank 0 is in MPI_Wait"},
        {STUCK(a_pool_comes_before_the_helper), .ranks = 2, .mca = ASYNC,
         .says = "ranks 0 and 1 wait for each other"},
        {STUCK(every_thread_is_blocked), .ranks = 2, .mca = ASYNC,
         .says = "wait for each other\nrank 0 is in MPI_* and MPI_\ntag 0\ntag 1"},
        {STUCK(one_thread_is_in_a_collective), .ranks = 2,
         .says = "rank 0 is in MPI_* and MPI_\nit waits in MPI_Barrier, collective 0"},
        {NATIVE(native_receive), .ranks = 2,
         .says = "rank 0 is in onward_recv\nfrom rank 1 with tag 4 on the world"},
        {NATIVE(on_a_further_context), .ranks = 2, .says = "on the world of context 1"},
        {NATIVE(after_a_doubt_has_passed), .ranks = 2, .says = "wait for each other"},
        {MPI_SCENARIO(it_may_wait_instead), .ranks = 2, .mca = "hang_base_action=wait",
         .status = 9},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), WORDS("hang_base_delay=4ms"));
}
