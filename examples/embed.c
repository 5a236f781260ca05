/* Onward inside a program's own epoll loop. Two ranks take turns to send after a random pause, and
 * each sleeps with no timeout until the other's message comes: one lost wake-up would hang it.
 *
 *     cc embed.c $(pkg-config --cflags --libs onward) && onward-run -n 2 ./a.out [MESSAGES] */
#include <onward.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static void check(int status)
{
    if (status < 0)
        onward_abort(1, "%s", onward_last_error());
}

/* Where a real program would serve its other descriptors too. Returns how often it slept. */
static long run_loop_until(onward_request **request, onward_context *context, int loop)
{
    long sleeps = 0;
    while (!onward_request_peek(*request, NULL)) {
        int events = onward_progress(context);
        check(events);
        if (events == 0 && onward_context_arm(context) == ONWARD_OK) {
            struct epoll_event ready;
            sleeps += epoll_wait(loop, &ready, 1, -1) == 1;
            /* Before long work of its own, a program calls onward_context_disarm() here. */
        }
    }
    check(onward_wait(request, NULL));
    return sleeps;
}

int main(int argc, char **argv)
{
    onward_group *world;
    check(onward_init(0, &world));
    onward_context *context = onward_group_context(world);
    int loop = epoll_create1(EPOLL_CLOEXEC), rank = onward_group_rank(world);
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(loop, EPOLL_CTL_ADD, onward_context_fd(context), &readable) != 0)
        check(onward_fail_errno("epoll"));

    long messages = argc > 1 ? strtol(argv[1], NULL, 10) : 1000, sleeps = 0;
    unsigned seed = (unsigned)rank;
    for (long turn = 0, number; turn < messages; turn++) {
        onward_request *request;
        if (turn % 2 == rank) {
            for (int64_t end = onward_now() + rand_r(&seed) % 8000; onward_now() < end;) {
            }
            number = turn;
            check(onward_isend(world, &number, sizeof number, 1 - rank, 0, &request));
        } else {
            check(onward_irecv(world, &number, sizeof number, 1 - rank, 0, &request));
        }
        sleeps += run_loop_until(&request, context, loop);
        if (number != turn)
            onward_abort(1, "message %ld came in place of %ld", number, turn);
    }
    printf("rank %d: %ld messages, %ld sleeps\n", rank, messages, sleeps);
    check(onward_finalize());
    return 0;
}
