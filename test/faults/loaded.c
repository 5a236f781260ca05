/* Jobs that send a great deal. Each rank checks its own peak of memory. */
#include "roles.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

enum { KIB = 1024, MIB = KIB * KIB, BUDGET = 16 * MIB };

static long peak(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * KIB;
}

/* A sanitizer holds on to freed memory. */
static void assert_grown_at_most(long before, long bytes)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    bytes *= 100;
#endif
    assert_in_range(peak() - before, 0, bytes);
}

/* Takes in all that the senders will give, and receives none of it. */
static void dawdle(void)
{
    assert_int_equal(onward_probe(world, 0, 1, 20 * ONWARD_MILLISECOND, NULL, NULL),
                     ONWARD_ERR_TIMEOUT);
}

/* The pending receive keeps a helper at work while the receiver sleeps. */
static void floods(void)
{
    onward_request *last = NULL;
    talk();
    long before = peak();
    if (rank == 1)
        check(onward_irecv(world, NULL, 0, 0, 2, &last));
    for (long i = 0, got; i < number; i++) {
        if (rank == 0) {
            check(onward_send(world, &i, sizeof i, 1, 0));
            continue;
        }
        if (i % (number / 20) == 0) {
            pause_for(50 * ONWARD_MILLISECOND);
            dawdle();
        }
        check(onward_recv(world, &got, sizeof got, 0, 0, NULL));
        assert_int_equal(got, i);
    }
    check(rank == 0 ? onward_send(world, NULL, 0, 1, 2) : onward_wait(&last, NULL));
    assert_grown_at_most(before, BUDGET);
}

static void broadcasts(void)
{
    talk();
    long before = peak();
    for (long i = 0; i < number; i++) {
        long values[8] = {rank == 0 ? i : -1};
        if (rank == size - 1 && i % (number / 20) == 0)
            dawdle();
        check(onward_broadcast(world, values, sizeof values, 0));
        assert_int_equal(values[0], i);
    }
    assert_grown_at_most(before, BUDGET);
}

/* Rank 1 first waits for the message that rank 0 sends last. */
static void relies_on_buffering(void)
{
    static char buffer[8 * KIB];
    long before = peak(), messages = number * MIB / (long)sizeof buffer;
    if (rank == 1)
        check(onward_recv(world, NULL, 0, 0, 1, NULL));
    for (long i = 0; i < messages; i++) {
        if (rank == 0) {
            paint(buffer, sizeof buffer, (uint64_t)i);
            check(onward_send(world, buffer, sizeof buffer, 1, 0));
        } else {
            check(onward_recv(world, buffer, sizeof buffer, 0, 0, NULL));
            assert_painted(buffer, sizeof buffer, (uint64_t)i);
        }
    }
    if (rank == 0)
        check(onward_send(world, NULL, 0, 1, 1));
    assert_grown_at_most(before, (rank == 1 ? number * MIB * 5 / 4 : 0) + BUDGET);
}

/* Most of the sends have no credit, and the script lets the budget grow no further. Work in the
 * square of their number would take far more CPU time than this allows. */
static void last_first(void)
{
    long *values = calloc((size_t)number, sizeof *values);
    onward_request **requests = calloc((size_t)number, sizeof(onward_request *));
    for (int tag = 0; rank == 0 && tag < number; tag++) {
        values[tag] = tag;
        check(onward_isend(world, &values[tag], sizeof *values, 1, tag, &requests[tag]));
    }
    if (rank == 1)
        check(onward_recv(world, &values[number - 1], sizeof *values, 0, (int)number - 1, NULL));
    for (int tag = 0; rank == 1 && tag < number - 1; tag++)
        check(onward_irecv(world, &values[tag], sizeof *values, 0, tag, &requests[tag]));
    check(onward_wait_all((size_t)number, requests, ONWARD_FOREVER, NULL));
    for (long tag = 0; tag < number; tag++)
        assert_int_equal(values[tag], tag);
    assert_in_range(clock() / CLOCKS_PER_SEC, 0, 20);
    free(requests);
    free(values);
}

/* 2^number + 1 bytes. Every word differs, so a piece that lands at a wrapped offset shows. */
static void huge(void)
{
    size_t words = ((size_t)1 << number) / sizeof(uint64_t), length = words * sizeof(uint64_t) + 1;
    uint64_t *buffer =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct onward_result result;
    assert_true(buffer != MAP_FAILED);
    madvise(buffer, length, MADV_HUGEPAGE); /* page faults are most of the time */
    if (rank == 0) {
        for (size_t i = 0; i <= words; i++)
            buffer[i] = ~i;
        check(onward_send(world, buffer, length, 1, 0));
    } else {
        check(onward_recv(world, buffer, length + 7, 0, 0, &result));
        assert_int_equal(result.length, length);
        for (size_t i = 0; i < words; i++)
            if (buffer[i] != ~i)
                fail_msg("word %zu is wrong", i);
        const uint64_t last = ~words;
        const char end[sizeof last] = {*(const char *)&last};
        assert_memory_equal(&buffer[words], end, sizeof end);
    }
    munmap(buffer, length);
}

int main(int argc, char **argv)
{
    static const struct role roles[] = {
        {ROLE(floods)},     {ROLE(broadcasts)}, {ROLE(relies_on_buffering)},
        {ROLE(last_first)}, {ROLE(huge)},
    };
    return roles_main(argc, argv, roles, COUNT(roles));
}
