/* Two ranks pass a number back and forth.
 *
 *     cc ping_pong.c $(pkg-config --cflags --libs onward) && onward-run -n 2 ./a.out */
#include <onward.h>
#include <stdio.h>

enum { TRIPS = 10000, TAG = 0 };

static void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

int main(void)
{
    onward_group *world;
    check(onward_init(0, &world));
    if (onward_group_size(world) != 2)
        onward_abort(2, "this needs two ranks: onward-run -n 2");
    int rank = onward_group_rank(world), ball = 0;

    int64_t start = onward_now();
    for (int trip = 0; trip < TRIPS; trip++) {
        if (rank == 0)
            check(onward_send(world, &ball, sizeof ball, 1, TAG));
        check(onward_recv(world, &ball, sizeof ball, 1 - rank, TAG, NULL));
        ball++;
        if (rank == 1)
            check(onward_send(world, &ball, sizeof ball, 0, TAG));
    }
    if (rank == 0)
        printf("%d messages, %.0f ns each\n", ball, (double)(onward_now() - start) / ball);
    check(onward_finalize());
    return 0;
}
