/* Whatever goes wrong in a collective, every rank comes out of it, and the group still works. */
#include "coll/plan.h"
#include "support/support.h"

#include <signal.h>
#include <stdlib.h>

static void assert_still_works(onward_group *group)
{
    int count = 1;
    assert_ok(onward_allreduce(group, &count, &count, 1, ONWARD_INT32, ONWARD_SUM));
    assert_int_equal(count, onward_group_size(group));
}

static int releases;

static void count_release(const struct onward_buffer *buffer)
{
    (void)buffer;
    releases++;
}

/* Only one rank makes these calls, so any that started would upset the last. */
static void bad_arguments_start_nothing(onward_group *world)
{
    static const struct onward_layout counted = {.release = count_release};
    double x[3] = {0};
    onward_request *request = NULL;
    if (onward_group_rank(world) == 1) {
        assert_int_equal(onward_broadcast(world, x, 8, 2), ONWARD_ERR_RANK);
        assert_contains(onward_last_error(), "root of this broadcast is 2");
        assert_int_equal(onward_ibroadcast(world, NULL, 8, 0, &request), ONWARD_ERR_ARGUMENT);
        assert_int_equal(onward_allreduce(world, x, x, 1, ONWARD_DOUBLE, ONWARD_BIT_OR),
                         ONWARD_ERR_ARGUMENT);
        const struct onward_reduction *sum = onward_reduction_of(ONWARD_DOUBLE, ONWARD_SUM);
        struct onward_buffer in = {x, 9, &counted};
        const struct onward_collective bad[] = {
            {ONWARD_COLLECTIVE_KINDS, .in = in},
            {ONWARD_ALLTOALL, .in = in, .out = {x, 9}},
            {ONWARD_ALLGATHERV, .in = in},
            {ONWARD_GATHER, .in_place = true, .in = in},
            {ONWARD_SCAN, .in = in, .out = {x, 9}, .reduction = sum},
            {ONWARD_REDUCE_SCATTER, .in = in, .reduction = sum, .lengths = (size_t[]){8, 0}},
        };
        for (size_t i = 0; i < COUNT(bad); i++) {
            assert_int_equal(onward_collective_run(world, &bad[i]), ONWARD_ERR_ARGUMENT);
            assert_int_equal(onward_collective_start(world, &bad[i], &request),
                             ONWARD_ERR_ARGUMENT);
        }
        assert_int_equal(releases, 2 * COUNT(bad));
        assert_null(request);
    }
    assert_still_works(world);
}

static void try_blocking(void *argument)
{
    onward_group **world = argument, *made;
    assert_int_equal(onward_barrier(*world), ONWARD_ERR_IN_CALLBACK);
    assert_int_equal(onward_group_dup(*world, &made), ONWARD_ERR_IN_CALLBACK);
    assert_int_equal(onward_group_create(*world, 2, (int[]){0, 1}, 0, &made),
                     ONWARD_ERR_IN_CALLBACK);
    *world = NULL;
}

static bool is_null(void *argument)
{
    return !*(onward_group **)argument;
}

static void callbacks_may_not_block(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    onward_group *handed = world;
    if (onward_group_rank(world) == 0) {
        assert_ok(onward_post(context, try_blocking, &handed));
        assert_ok(onward_wait_until(context, is_null, &handed, ONWARD_FOREVER));
    }
    assert_still_works(world);
}

/* Rank 2 is rank 3's parent in the tree. */
static void lengths_that_disagree(onward_group *world)
{
    static char data[100000];
    static const int statuses[] = {ONWARD_OK, ONWARD_OK, ONWARD_ERR_TRUNCATED,
                                   ONWARD_ERR_PEER_LOST};
    int rank = onward_group_rank(world);
    for (size_t length = 10; length < sizeof data; length *= 9000) {
        assert_int_equal(onward_broadcast(world, data, length - (rank == 2), 0), statuses[rank]);
        if (rank == 2)
            assert_contains(onward_last_error(), "rank 0 of the group sent more");
        onward_request *request;
        assert_ok(onward_ibroadcast(world, data, length + (rank == 2), 0, &request));
        assert_int_equal(onward_wait(&request, NULL), statuses[rank]);
        if (rank >= 2)
            assert_contains(onward_last_error(),
                            rank == 2 ? "sent less" : "rank 2 of the group gave up");
    }
    struct onward_collective own = {ONWARD_ALLGATHER, .in = {data, rank == 1 ? 9 : 8},
                                    .out = {data + 16, 32}};
    assert_int_equal(onward_collective_run(world, &own),
                     rank == 1 ? ONWARD_ERR_TRUNCATED : ONWARD_ERR_PEER_LOST);
    assert_still_works(world);
}

static void cancelling_tells_the_others(onward_group *world)
{
    static double data[50000];
    onward_group *aside;
    assert_ok(onward_group_dup(world, &aside));
    for (size_t count = 1; count <= COUNT(data); count *= COUNT(data)) {
        onward_request *request;
        bool first = onward_group_rank(world) == 2;
        if (!first)
            assert_ok(onward_barrier(aside));
        assert_ok(onward_iallreduce(world, data, data, count, ONWARD_DOUBLE, ONWARD_SUM, &request));
        if (first)
            onward_cancel(request);
        int status = onward_wait(&request, NULL);
        if (first)
            assert_ok(onward_barrier(aside));
        /* What the rank had sent by then may have been enough for a few. */
        assert_true(first ? status == ONWARD_ERR_CANCELLED
                          : status == ONWARD_ERR_PEER_LOST || (status == ONWARD_OK && count == 1));
    }
    assert_still_works(world);
}

/* Most ranks never talk to the dead one, and learn of it only from those that do. */
static void a_death_reaches_everyone(onward_group *world)
{
    static double data[40000];
    int rank = onward_group_rank(world);
    onward_group *living, *made;
    assert_ok(onward_group_split(world, rank == 5, 0, &living));
    assert_ok(onward_barrier(world));
    if (rank == 5) {
        pause_for(50 * ONWARD_MILLISECOND);
        raise(SIGKILL);
    }
    for (size_t count = COUNT(data); count > 0; count /= 200) {
        onward_request *request;
        ow_collectives_of(ow_group_of(world))->oversubscribed = count == 1;
        assert_int_equal(onward_allreduce(world, data, data, count, ONWARD_DOUBLE, ONWARD_SUM),
                         ONWARD_ERR_PEER_LOST);
        assert_ok(onward_iallreduce(world, data, data, count, ONWARD_DOUBLE, ONWARD_SUM, &request));
        assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_PEER_LOST);
    }
    assert_int_equal(onward_barrier(world), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_alltoall(world, data, data, 8), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_broadcast(world, data, sizeof data, 5), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_group_split(world, 0, 0, &made), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_group_create(world, 7, (int[]){5, 0, 1, 2, 3, 4, 6}, 0, &made),
                     ONWARD_ERR_PEER_LOST);
    assert_still_works(living);
    if (rank == 0)
        onward_log("the others went on");
    onward_finalize();
}

static void touch_nothing(const void *left, const void *right, void *out, size_t count, void *state)
{
    (void)left, (void)right, (void)out, (void)count, (void)state;
    fail();
}

static void pack_nothing(const struct onward_buffer *from, size_t offset, void *piece,
                         size_t length)
{
    (void)from, (void)offset, (void)piece, (void)length;
    fail();
}

/* These tell the sanitizers to let malloc() fail. */
// NOLINTNEXTLINE(readability-redundant-declaration): this one exports it
ONWARD_API const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

const char *__tsan_default_options(void) __attribute__((visibility("default")));
const char *__tsan_default_options(void)
{
    return "allocator_may_return_null=1";
}

/* One rank's elements are too large to find room for. */
static void running_out_of_memory(onward_group *world)
{
    static const struct onward_layout untouched = {.pack = pack_nothing};
    for (int blocking = 0; blocking < 2; blocking++) {
        bool greedy = onward_group_rank(world) == 1;
        struct onward_reduction reduction = {touch_nothing, greedy ? SIZE_MAX / 8 : 8};
        struct onward_collective collective = {
            ONWARD_ALLREDUCE, .in_place = true, .reduction = &reduction,
            .out = {&(double){0}, reduction.element, greedy ? &untouched : NULL}};
        onward_request *request = NULL;
        int status = blocking ? onward_collective_run(world, &collective)
                              : onward_collective_start(world, &collective, &request);
        assert_int_equal(request ? onward_wait(&request, NULL) : status,
                         greedy ? ONWARD_ERR_MEMORY : ONWARD_ERR_PEER_LOST);
        assert_still_works(world);
    }
}

static void broadcasts_do_not_pile_up(onward_group *world)
{
    enum { BROADCASTS = 200000 };
    size_t before = heap_in_use(), most = before;
    for (int i = 0; i < BROADCASTS; i++) {
        int value[64] = {onward_group_rank(world) == 0 ? i : -1};
        assert_ok(onward_broadcast(world, value, sizeof value, 0));
        assert_int_equal(value[0], i);
        if (i % 10000 == 0 && onward_group_rank(world) == 2) {
            for (int64_t end = onward_now() + 10 * ONWARD_MILLISECOND; onward_now() < end;)
                onward_progress(onward_group_context(world));
            size_t now = heap_in_use();
            most = now > most ? now : most;
        }
    }
    assert_in_range(most - before, 0, 16 << 20);
}

static void finalize_ends_what_still_runs(onward_group *world)
{
    static double data[50000];
    onward_group *copy;
    onward_request *request;
    assert_ok(onward_group_dup(world, &copy));
    if (onward_group_rank(world) == 0)
        assert_ok(
            onward_iallreduce(copy, data, data, COUNT(data), ONWARD_DOUBLE, ONWARD_SUM, &request));
    onward_group_free(copy);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(bad_arguments_start_nothing), .ranks = 2},
        {SCENARIO(callbacks_may_not_block), .ranks = 2},
        {SCENARIO(lengths_that_disagree), .ranks = 4},
        {SCENARIO(cancelling_tells_the_others), .ranks = 5},
        {SCENARIO(a_death_reaches_everyone), .ranks = 7, .flags = ONWARD_INIT_SURVIVE,
         .status = 128 + SIGKILL, .says = "the others went on"},
        {SCENARIO(running_out_of_memory), .ranks = 2},
        {SCENARIO(broadcasts_do_not_pile_up), .ranks = 3},
        {SCENARIO(finalize_ends_what_still_runs), .ranks = 3},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
