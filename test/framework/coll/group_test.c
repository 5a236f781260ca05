#include "support/support.h"

#include <pthread.h>

/* Checks who is in a group, by asking and by a collective. */
static void assert_members(onward_group *group, onward_group *world, int count, const int *ranks)
{
    int me = onward_group_rank(world), all[16];
    assert_int_equal(onward_group_size(group), count);
    assert_int_equal(onward_group_remote_size(group), 0);
    assert_int_equal(ranks[onward_group_rank(group)], me);
    assert_ok(onward_allgather(group, &me, all, sizeof me));
    for (int i = 0; i < count; i++) {
        assert_int_equal(all[i], ranks[i]);
        assert_int_equal(onward_group_job_rank(group, i), ranks[i]);
    }
    assert_int_equal(onward_group_job_rank(group, count), ONWARD_ERR_RANK);
    assert_int_equal(onward_group_remote_job_rank(group, 0), ONWARD_ERR_RANK);
}

static void copies_match_apart(onward_group *world)
{
    onward_group *groups[3] = {world};
    assert_ok(onward_group_dup(world, &groups[1]));
    assert_ok(onward_group_dup(groups[1], &groups[2]));
    assert_members(groups[2], world, 2, (int[]){0, 1});
    for (int i = 0; i < 3; i++) {
        int got;
        if (onward_group_rank(world) == 0) {
            assert_ok(onward_send(groups[i], &i, sizeof i, 1, 0));
            continue;
        }
        assert_ok(onward_recv(groups[2 - i], &got, sizeof got, 0, ONWARD_ANY_TAG, NULL));
        assert_int_equal(got, 2 - i);
    }
    /* The world stays, and the last copy is left for the end of the job to free. */
    onward_group_free(groups[0]);
    onward_group_free(groups[1]);
    onward_group_free(NULL);
    assert_ok(onward_barrier(world));
}

static void splits(onward_group *world)
{
    int rank = onward_group_rank(world);
    onward_group *part, *again;
    assert_ok(
        onward_group_split(world, rank == 6 ? -1 : rank % 2, rank == 4 ? INT32_MIN : 7, &part));
    if (rank == 6) {
        assert_null(part);
        return;
    }
    assert_members(part, world, 3, rank % 2 ? (int[]){1, 3, 5} : (int[]){4, 0, 2});
    assert_ok(onward_group_split(part, 0, -onward_group_rank(part), &again));
    onward_group_free(part);
    assert_members(again, world, 3, rank % 2 ? (int[]){5, 3, 1} : (int[]){2, 0, 4});
    onward_group_free(again);
}

/* Two groups that overlap are made under one tag, and the second one's leader is the earlier. */
static void creates_among_members(onward_group *world)
{
    static const int lists[][6] = {{0, 5, 3, 2, 6}, {1, 5, 4, 3, 2}};
    int rank = onward_group_rank(world);
    onward_request *stray;
    assert_ok(onward_irecv(world, NULL, 0, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, &stray));
    if (rank == 0)
        pause_for(20 * ONWARD_MILLISECOND);
    onward_group *groups[2];
    for (int i = 0; i < 2; i++)
        assert_ok(onward_group_create(world, 5, lists[i], 9, &groups[i]));
    assert_int_equal(groups[0] == NULL, rank == 1 || rank == 4);
    assert_int_equal(groups[1] == NULL, rank == 0 || rank == 6);
    for (int i = 0; i < 2; i++) {
        if (groups[i])
            assert_members(groups[i], world, 5, lists[i]);
        onward_group_free(groups[i]);
    }
    onward_cancel(stray);
    assert_int_equal(onward_wait(&stray, NULL), ONWARD_ERR_CANCELLED);

    assert_int_equal(onward_group_create(world, 2, (int[]){1, 1}, 0, groups), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_group_create(world, 1, (int[]){7}, 0, groups), ONWARD_ERR_RANK);
    assert_int_equal(onward_group_merge(world, false, groups), ONWARD_ERR_ARGUMENT);
}

/* Each rank greets all of the other side. */
static void assert_sides(onward_group *inter, onward_group *world, int count, const int *others)
{
    int me = onward_group_rank(world), got;
    assert_int_equal(onward_group_job_rank(inter, onward_group_rank(inter)), me);
    assert_int_equal(onward_group_remote_size(inter), count);
    for (int i = 0; i < count; i++) {
        assert_int_equal(onward_group_remote_job_rank(inter, i), others[i]);
        assert_ok(onward_send(inter, &me, sizeof me, i, 3));
    }
    for (int i = 0; i < count; i++) {
        struct onward_result result;
        assert_ok(onward_recv(inter, &got, sizeof got, ONWARD_ANY_SOURCE, 3, &result));
        assert_int_equal(got, others[result.source]);
    }
}

static void inter_groups(onward_group *world)
{
    int rank = onward_group_rank(world), all[5];
    bool odd = rank % 2;
    onward_group *side, *inter, *copy, *made;
    assert_ok(onward_group_split(world, odd, -rank, &side));
    bool leads = onward_group_rank(side) == 1;
    assert_ok(onward_group_connect(side, 1, leads ? world : NULL, odd ? 2 : 1, 5, &inter));
    assert_ok(onward_group_dup(inter, &copy));
    assert_sides(inter, world, odd ? 3 : 2, odd ? (int[]){4, 2, 0} : (int[]){3, 1});
    assert_sides(copy, world, odd ? 3 : 2, odd ? (int[]){4, 2, 0} : (int[]){3, 1});
    assert_ok(onward_allgather(inter, &rank, all, sizeof rank));
    assert_memory_equal(all, ((int[]){3, 1, 4, 2, 0}), sizeof all);

    assert_ok(onward_group_merge(inter, odd, &made));
    assert_members(made, world, 5, (int[]){4, 2, 0, 3, 1});
    assert_ok(onward_group_merge(inter, true, &made));
    assert_members(made, world, 5, (int[]){3, 1, 4, 2, 0});

    /* This turns the order of the sides around, and leaves rank 4 with a colour of its own. */
    assert_ok(onward_group_split(inter, rank == 4, rank, &made));
    if (rank == 4) {
        assert_null(made);
    } else {
        assert_sides(made, world, 2, odd ? (int[]){0, 2} : (int[]){1, 3});
        assert_ok(onward_allgather(made, &rank, all, sizeof rank));
        assert_memory_equal(all, ((int[]){0, 2, 1, 3}), 4 * sizeof *all);
    }

    assert_ok(onward_group_connect(side, 0, inter, 0, 5, &made));
    assert_sides(made, world, odd ? 3 : 2, odd ? (int[]){4, 2, 0} : (int[]){3, 1});
    assert_int_equal(onward_group_connect(side, 0, world, 5, 5, &made), ONWARD_ERR_RANK);
    assert_int_equal(onward_group_connect(world, 0, world, 0, 5, &made), ONWARD_ERR_ARGUMENT);
    assert_contains(onward_last_error(), "twice");
}

static void freed_while_running(onward_group *world)
{
    onward_group *copy, *unused;
    onward_request *requests[2];
    int count = 1;
    assert_ok(onward_group_split(world, 0, 0, &copy));
    if (onward_group_rank(world) == 0)
        pause_for(10 * ONWARD_MILLISECOND);
    assert_ok(onward_iallreduce(copy, &count, &count, 1, ONWARD_INT32, ONWARD_SUM, &requests[0]));
    assert_ok(onward_group_idup(copy, &unused, &requests[1]));
    onward_group_free(unused);
    onward_group_free(copy);
    assert_ok(onward_wait_all(2, requests, ONWARD_FOREVER, NULL));
    assert_int_equal(count, onward_group_size(world));
}

enum { THREADS = 4, COPIES = 25 };

struct copier {
    onward_group *parent;
    uint64_t ids[COPIES];
};

static void *copy_and_use(void *argument)
{
    struct copier *copier = argument;
    onward_group *copies[COPIES];
    onward_request *requests[COPIES];
    for (int i = 0; i < COPIES; i++)
        assert_ok(onward_group_idup(copier->parent, &copies[i], &requests[i]));
    for (int i = COPIES; i-- > 0;) {
        assert_ok(onward_wait(&requests[i], NULL));
        uint64_t id = onward_group_id(copies[i]);
        assert_ok(onward_allreduce(copies[i], &id, &copier->ids[i], 1, ONWARD_UINT64, ONWARD_MAX));
        assert_int_equal(copier->ids[i], id);
        onward_group_free(copies[i]);
    }
    return NULL;
}

static void threads_copy_at_once(onward_group *world)
{
    struct copier copiers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_ok(
            onward_group_split(world, 0, (onward_group_rank(world) + i) % 3, &copiers[i].parent));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, copy_and_use, &copiers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS * COPIES; i++)
        for (int j = 0; j < i; j++)
            assert_int_not_equal(copiers[i / COPIES].ids[i % COPIES],
                                 copiers[j / COPIES].ids[j % COPIES]);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(copies_match_apart), .ranks = 2},
        {SCENARIO(splits), .ranks = 7},
        {SCENARIO(creates_among_members), .ranks = 7},
        {SCENARIO(inter_groups), .ranks = 5},
        {SCENARIO(freed_while_running), .ranks = 3},
        {SCENARIO(threads_copy_at_once), .ranks = 3, .flags = ONWARD_INIT_THREADS},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
