/* Ranks share out uneven tasks by drawing numbers from a counter on rank 0. That rank works too,
 * and nobody waits for it.
 *
 *     cc work_queue.c $(pkg-config --cflags --libs onward) && onward-run -n 4 ./a.out */
#include <onward.h>
#include <stdio.h>

enum { TASKS = 200, NUMBERS_PER_TASK = 2000 };

/* Rank 0's part of the window. */
struct board {
    int64_t next_task, primes;
};

static void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

static int64_t count_primes(int64_t from, int64_t to)
{
    int64_t count = 0;
    for (int64_t number = from < 2 ? 2 : from; number < to; number++) {
        int64_t divisor = 2;
        while (divisor * divisor <= number && number % divisor != 0)
            divisor++;
        count += divisor * divisor > number;
    }
    return count;
}

static int64_t draw_task(onward_window *window)
{
    int64_t one = 1, task;
    check(onward_fetch_op(window, &one, &task, ONWARD_INT64, ONWARD_SUM, 0,
                          offsetof(struct board, next_task)));
    check(onward_flush(window, 0));
    return task;
}

int main(void)
{
    onward_group *world;
    onward_window *window;
    void *base;
    check(onward_init(0, &world));
    int rank = onward_group_rank(world);
    check(onward_window_allocate(world, rank == 0 ? sizeof(struct board) : 0, &base, &window));

    int64_t primes = 0;
    for (int64_t task; (task = draw_task(window)) < TASKS;)
        primes += count_primes(task * NUMBERS_PER_TASK, (task + 1) * NUMBERS_PER_TASK);

    check(onward_accumulate(window, &primes, 1, ONWARD_INT64, ONWARD_SUM, 0,
                            offsetof(struct board, primes)));
    check(onward_window_fence(window));
    if (rank == 0)
        printf("%lld primes below %d\n", (long long)((struct board *)base)->primes,
               TASKS * NUMBERS_PER_TASK);
    check(onward_window_free(window));
    check(onward_finalize());
    return 0;
}
