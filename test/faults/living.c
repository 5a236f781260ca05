/* Jobs in which nobody is killed: they run short of something, start children, or hang. */
#include "roles.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BIG = 4 << 20 };

static char big[BIG];

static void hello(void)
{
    printf("%d/%d\n", rank, size);
}

/* Rank 0 waits for none of its sends, and is in finalize before rank 1 makes a call. */
static void sends_and_leaves(void)
{
    static int values[5000];
    onward_request *request;
    if (rank == 1)
        pause_for(200 * ONWARD_MILLISECOND);
    for (int i = 0; i < (int)COUNT(values); i++) {
        values[i] = rank == 0 ? i : -1;
        if (rank == 0) {
            check(onward_isend(world, &values[i], sizeof i, 1, 0, &request));
            check(onward_request_free(request));
        } else {
            check(onward_recv(world, &values[i], sizeof i, 0, 0, NULL));
            assert_int_equal(values[i], i);
        }
    }
    if (rank == 0) {
        paint(big, BIG, 1);
        check(onward_isend(world, big, BIG, 1, 0, &request));
        check(onward_request_free(request));
    } else {
        check(onward_recv(world, big, BIG, 0, 0, NULL));
        assert_painted(big, BIG, 1);
    }
}

static double cpu_seconds(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

/* Its scripts allow a wait a long spin. Ranks that took it on one CPU would each use up their
 * time slice in every round. */
static void takes_turns(void)
{
    enum { ROUNDS = 200 };
    double before = cpu_seconds();
    for (int round = 0; round < ROUNDS; round++)
        check(onward_barrier(world));
    assert_true(cpu_seconds() - before < ROUNDS * 500e-6);
    assert_true(onward_context_set_yield(onward_group_context(world), true));
}

/* Prints the microseconds of CPU time that a long wait takes. */
static void waits(void)
{
    enum { ROUNDS = 200 };
    double before = cpu_seconds();
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 1)
            pause_for(5 * ONWARD_MILLISECOND);
        check(onward_barrier(world));
    }
    if (rank == 0)
        printf("%.0f\n", (cpu_seconds() - before) / ROUNDS * 1e6);
}

/* The rank that the number names has no descriptor left when the ranks first talk. Rank 0 starts.
 */
static void talks_without_descriptors(void)
{
    if (rank == number) {
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}), 0);
        while (dup(STDERR_FILENO) >= 0) {
        }
        assert_int_equal(mkdir("exhausted", 0700), 0);
    }
    while (access("exhausted", F_OK) != 0)
        pause_for(ONWARD_MILLISECOND);
    check(onward_broadcast(world, big, 8, 0));
    talk();
    for (int fd = 100; rank == number && fd < 128; fd++)
        close(fd); /* for a sanitizer, at the exit */
}

static void run_child(void)
{
    assert_int_equal(system(getenv("CHILD")), 0);
}

static void fork_and_exit(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        exit(0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Rank 0 has its children in the middle of a transfer. If a helper runs, it must then finish
 * another transfer alone. */
static void has_children(void)
{
    onward_request *request;
    bool helped = onward_async_count() > 0;
    talk();
    for (uint64_t round = 0; round < 2; round++) {
        if (rank == 1) {
            paint(big, BIG, round);
            check(onward_send(world, big, BIG, 0, 0));
            continue;
        }
        check(onward_irecv(world, big, BIG, 1, 0, &request));
        if (round == 0) {
            fork_and_exit();
            run_child();
        }
        while (helped && !onward_request_peek(request, NULL))
            pause_for(ONWARD_MILLISECOND);
        check(onward_wait(&request, NULL));
        assert_painted(big, BIG, round);
    }
    talk();
}

static void run_child_on_rank_0(void)
{
    if (rank == 0)
        run_child();
}

static void has_a_child_before_init(void)
{
    hello();
}

static void run_child_and_exit(void)
{
    run_child();
    exit(0);
}

static void leave_it_to_a_copy(void)
{
    int status;
    pid_t child = fork();
    if (child > 0)
        _exit(waitpid(child, &status, 0) != child || status != 0);
}

/* Rank 0 is stuck in a collective that rank 1 never starts. Rank 1 has the wrong tag. */
static void hangs(void)
{
    onward_request *request;
    talk();
    if (rank == 1) {
        check(onward_probe(world, 0, 6, ONWARD_FOREVER, NULL, NULL));
        check(onward_recv(world, big, 100, 0, 7, NULL));
    }
    check(onward_isend(world, big, BIG, 1, 5, &request));
    check(onward_send(world, big, 24, 1, 6));
    check(onward_ibarrier(world, &request));
    check(onward_wait(&request, NULL));
}

int main(int argc, char **argv)
{
    static const struct role roles[] = {
        {ROLE(hello)},
        {ROLE(talk)},
        {ROLE(sends_and_leaves)},
        {ROLE(takes_turns)},
        {ROLE(waits)},
        {ROLE(talks_without_descriptors)},
        {ROLE(has_children)},
        {ROLE(has_a_child_before_init), run_child_on_rank_0},
        {"never_joins", hello, run_child_and_exit},
        {"joins_in_a_copy", hello, leave_it_to_a_copy},
        {ROLE(hangs)},
    };
    return roles_main(argc, argv, roles, COUNT(roles));
}
