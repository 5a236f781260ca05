/* A collective of one's own, as a schedule: values travel round a ring, and each rank adds them up.
 * With --mca progress async, it runs while the program does something else.
 *
 *     cc schedule.c $(pkg-config --cflags --libs onward) && onward-run -n 4 ./a.out */
#include <onward.h>
#include <stdio.h>

struct ring_sum {
    onward_group *group;
    int tag, hops;
    long sum, outgoing, incoming;
};

static void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

/* Runs when the previous hop is complete, and starts the next. */
static int hop(onward_request *schedule, void *state)
{
    struct ring_sum *ring = state;
    int rank = onward_group_rank(ring->group), size = onward_group_size(ring->group);
    ring->sum += ring->incoming;
    if (++ring->hops == size)
        return ONWARD_OK;
    ring->outgoing = ring->incoming;
    onward_request *requests[2];
    check(onward_irecv(ring->group, &ring->incoming, sizeof(long), (rank + size - 1) % size,
                       ring->tag, &requests[0]));
    check(onward_isend(ring->group, &ring->outgoing, sizeof(long), (rank + 1) % size, ring->tag,
                       &requests[1]));
    return onward_schedule_append(schedule, 2, requests, hop);
}

int main(void)
{
    onward_group *world;
    check(onward_init(0, &world));
    struct ring_sum ring = {
        .group = world, .tag = onward_reserve_tag(world), .incoming = onward_group_rank(world) + 1};

    onward_request *schedule;
    check(onward_schedule_create(onward_group_context(world), "ring sum", &ring, NULL, &schedule));
    check(onward_schedule_append(schedule, 0, NULL, hop));
    check(onward_schedule_start(schedule));
    /* The program is free to compute here. */
    check(onward_wait(&schedule, NULL));

    printf("rank %d has the sum %ld\n", onward_group_rank(world), ring.sum);
    check(onward_finalize());
    return 0;
}
