#include "framework/rma/setting.h"

#include <onward/segment.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum { WORDS_EACH = 16, KINDS = 5, LARGE = (3 << 20) + 8 };

/* A window of each kind in turn, and then one on onward_alloc(). A part's offsets start at `bases`.
 */
struct trial {
    onward_window *window;
    uint64_t *own, bases[4];
    void *memory;
    int kind;
};

static bool next_trial(onward_group *world, size_t length, struct trial *trial)
{
    if (trial->window) {
        assert_ok(onward_window_free(trial->window));
        if (++trial->kind == KINDS)
            assert_ok(onward_free(trial->memory));
        else
            free(trial->memory);
    }
    if (trial->kind == KINDS)
        return false;
    if (trial->kind == KINDS - 1)
        assert_ok(onward_alloc(length, &trial->memory));
    else
        trial->memory = malloc(length);
    assert_non_null(trial->memory);
    memset(trial->memory, 0, length);
    struct onward_window_spec spec = {trial->kind % (KINDS - 1), trial->memory, length};
    struct onward_part part;
    assert_ok(onward_window_create(world, &spec, &trial->window));
    assert_ok(onward_window_part(trial->window, onward_group_rank(world), &part));
    uint64_t base = spec.kind == ONWARD_WINDOW_DYNAMIC ? (uintptr_t)trial->memory : 0;
    if (base)
        assert_ok(onward_window_attach(trial->window, trial->memory, length));
    trial->own = base ? trial->memory : part.address;
    assert_ok(onward_allgather(world, &base, trial->bases, sizeof base));
    return true;
}

static bool has_route(onward_group *world, const char *name)
{
    int other = (onward_group_rank(world) + 1) % onward_group_size(world);
    return strcmp(onward_route_name(onward_group_context(world), other), name) == 0;
}

/* Memory that the test's ranks share, outside any pass. */
static atomic_int *shared_flag(onward_group *world)
{
    struct onward_window_spec spec = {ONWARD_WINDOW_SHARED, .length = sizeof(atomic_int)};
    onward_window *window; /* left to finalize */
    struct onward_part part;
    assert_ok(onward_window_create(world, &spec, &window));
    assert_ok(onward_window_part(window, 0, &part));
    return part.address;
}

/* The target makes no call until the origin has finished, so an origin that waited would hang. */
static void reach_absent_target(onward_group *world)
{
    atomic_int *finished = shared_flag(world);
    for (struct trial t = {0}; next_trial(world, 8 * WORDS_EACH, &t);) {
        uint64_t value = 5, old = 1, got = 0;
        if (onward_group_rank(world) == 0) {
            assert_ok(onward_window_lock(t.window, 1, ONWARD_LOCK_EXCLUSIVE));
            for (int i = 0; i < 100; i++)
                assert_ok(onward_fetch_op(t.window, &value, &old, ONWARD_UINT64, ONWARD_SUM, 1,
                                          t.bases[1]));
            assert_ok(onward_put(t.window, &value, 8, 1, t.bases[1] + 8));
            assert_ok(onward_flush(t.window, 1));
            assert_ok(onward_get(t.window, &got, 8, 1, t.bases[1] + 8));
            assert_ok(onward_window_unlock(t.window, 1));
            assert_true(old == 495 && got == 5);
            ++*finished;
        }
        while (*finished <= t.kind)
            pause_for(200 * ONWARD_MICROSECOND);
        assert_ok(onward_window_fence(t.window));
        assert_int_equal(t.own[0], onward_group_rank(world) * 500);
    }
}

static void nothing_waits_for_the_target(onward_group *world)
{
    if (onward_async_count() > 0 || has_route(world, "sm"))
        reach_absent_target(world);
}

static void helpers_stand_in_for_kernel_copies(onward_group *world)
{
    assert_ok(onward_init(0, &world));
    kernel_copies_denied = true;
    reach_absent_target(world);
    assert_ok(onward_finalize());
}

static void kernel_copies_may_end_at_any_time(onward_group *world)
{
    static uint64_t own[4096], ones[COUNT(own)] = {1};
    onward_window *window;
    assert_ok(onward_init(0, &world));
    assert_ok(onward_window_expose(world, own, sizeof own, &window));
    for (int i = 0; i < 4; i++) {
        kernel_copies_denied = i >= 2;
        assert_ok(onward_accumulate(window, ones, COUNT(ones), ONWARD_UINT64, ONWARD_SUM,
                                    1 - onward_group_rank(world), 0));
    }
    assert_ok(onward_window_free(window));
    assert_int_equal(own[0], 4);
    assert_ok(onward_finalize());
}

/* In a dynamic window, the error may be the flush's. */
static void expect_range_error(onward_window *window, int rank, int status)
{
    int flushed = onward_flush(window, rank);
    assert_int_equal(status != ONWARD_OK ? status : flushed, ONWARD_ERR_RANGE);
    assert_contains(onward_last_error(), "window");
    assert_ok(onward_flush(window, rank));
}

static void outside_the_window_nothing_changes(onward_group *world)
{
    static uint64_t data[LARGE / 8 + 1], zeros[LARGE / 8];
    int other = 1 - onward_group_rank(world);
    for (struct trial t = {0}; next_trial(world, LARGE, &t);) {
        onward_window *w = t.window;
        uint64_t base = t.bases[other];
        memset(data, 1, sizeof data);
        expect_range_error(w, other, onward_put(w, data, LARGE + 1, other, base));
        expect_range_error(w, other, onward_put(w, data, 8, other, base + LARGE - 7));
        expect_range_error(w, other, onward_put(w, data, 8, other, base - 1));
        expect_range_error(w, other, onward_get(w, data, 8, other, UINT64_MAX - 3));
        expect_range_error(
            w, other,
            onward_accumulate(w, data, COUNT(data), ONWARD_UINT64, ONWARD_SUM, other, base));
        expect_range_error(w, other,
                           onward_compare_swap(w, zeros, data, data, 8, other, base + LARGE));
        assert_int_equal(data[0], 0x0101010101010101);
        assert_ok(onward_window_fence(w));
        assert_int_equal(memcmp(t.own, zeros, LARGE), 0);
        assert_ok(onward_window_fence(w));

        paint(data, LARGE, 7);
        assert_ok(onward_put_notify(w, data, LARGE, other, base, 1));
        assert_ok(onward_notice_wait(w, other, 1, ONWARD_FOREVER, NULL));
        assert_painted(t.own, LARGE, 7);
    }
}

static void mistakes_are_named(onward_group *world)
{
    static char own[64];
    onward_window *window = NULL;
    int rank = onward_group_rank(world);
    double x = 0;
    assert_int_equal(onward_window_expose(world, rank == 1 ? NULL : own, 8, &window),
                     ONWARD_ERR_ARGUMENT);
    assert_contains(onward_last_error(), rank == 1 ? "NULL" : "rank 1 could not");
    assert_int_equal(onward_window_allocate(world, rank ? SIZE_MAX - 9 : 0, &(void *){0}, &window),
                     ONWARD_ERR_MEMORY);
    assert_int_equal(onward_window_create(world, &(struct onward_window_spec){rank}, &window),
                     ONWARD_ERR_ARGUMENT);
    assert_null(window);

    assert_ok(onward_window_expose(world, own, sizeof own, &window));
    assert_int_equal(onward_put(window, &x, 8, 2, 0), ONWARD_ERR_RANK);
    assert_int_equal(onward_flush(window, -2), ONWARD_ERR_RANK);
    assert_int_equal(onward_get(window, NULL, 8, 0, 0), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_accumulate(window, &x, 1, ONWARD_DOUBLE, ONWARD_BIT_OR, 0, 0),
                     ONWARD_ERR_ARGUMENT);
    assert_int_equal(
        onward_access_start(
            window, &(struct onward_access){ONWARD_REPLACE, .in = {&x, 8}, .element = 3}, NULL),
        ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_notify(window, 0, ONWARD_NOTICE_TAGS), ONWARD_ERR_ARGUMENT);
    assert_int_equal(onward_notice_wait(window, ONWARD_ANY_SOURCE, 0, 0, NULL), ONWARD_ERR_TIMEOUT);
    assert_int_equal(onward_window_attach(window, &x, 8), ONWARD_ERR_STATE);
    assert_int_equal(onward_window_unlock(window, 0), ONWARD_ERR_STATE);
    assert_ok(onward_window_lock(window, ONWARD_ALL_RANKS, ONWARD_LOCK_SHARED));
    assert_int_equal(onward_window_lock(window, 1, ONWARD_LOCK_SHARED), ONWARD_ERR_STATE);
    assert_ok(onward_window_unlock(window, ONWARD_ALL_RANKS));
    assert_ok(onward_window_free(window));
}

static void attached_memory_comes_and_goes(onward_group *world)
{
    static uint64_t own[300];
    uint64_t base = (uintptr_t)own, bases[2], pair[] = {1, 2};
    int other = 1 - onward_group_rank(world);
    onward_window *window;
    assert_ok(
        onward_window_create(world, &(struct onward_window_spec){ONWARD_WINDOW_DYNAMIC}, &window));
    for (size_t i = 0; i < COUNT(own); i++)
        assert_ok(onward_window_attach(window, &own[i * 7 % COUNT(own)], 8));
    assert_int_equal(onward_window_attach(window, (char *)own + 4, 1), ONWARD_ERR_RANGE);
    assert_ok(onward_window_attach(window, NULL, 0));
    assert_ok(onward_window_detach(window, NULL));
    assert_ok(onward_allgather(world, &base, bases, sizeof base));
    assert_ok(onward_put(window, pair, sizeof pair, other, bases[other] + 8 * 100));
    assert_ok(onward_window_fence(window));
    assert_int_equal(own[101], 2);
    assert_ok(onward_window_detach(window, &own[101]));
    assert_int_equal(onward_window_detach(window, &own[101]), ONWARD_ERR_RANGE);
    assert_ok(onward_window_fence(window));
    expect_range_error(window, other,
                       onward_put(window, pair, sizeof pair, other, bases[other] + 8 * 100));
    assert_ok(onward_window_free(window));
}

/* Both ranks poll, so they do much of each other's work. */
static void present_targets_do_it_once(onward_group *world)
{
    static uint32_t own[80000], ones[COUNT(own) / 2], got[COUNT(ones)];
    static const size_t counts[] = {1, 1000, 3500, 9001, COUNT(ones)};
    enum { ROUNDS = 20 };
    int other = 1 - onward_group_rank(world);
    onward_window *window;
    for (size_t i = 0; i < COUNT(ones); i++)
        ones[i] = 1;
    assert_ok(onward_window_expose(world, own, sizeof own, &window));
    for (size_t i = 0; i < ROUNDS * COUNT(counts); i++) {
        size_t count = counts[i / ROUNDS];
        paint(got, 4 * count, i);
        assert_ok(onward_accumulate(window, ones, count, ONWARD_UINT32, ONWARD_SUM, other, 0));
        assert_ok(onward_put(window, got, 4 * count, other, sizeof ones));
        assert_ok(onward_window_fence(window));
        memset(got, 0, 4 * count);
        assert_ok(onward_get(window, got, 4 * count, other, sizeof ones));
        assert_ok(onward_window_fence(window));
        assert_painted(got, 4 * count, i);
    }
    assert_ok(onward_window_free(window));
    for (size_t i = 0, passed = 0; i < COUNT(ones); i++) {
        passed += i == counts[passed];
        assert_int_equal(own[i], ROUNDS * (COUNT(counts) - passed));
    }
}

/* One window's memory may serve the next, but only among the same ranks. */
static void each_window_starts_afresh(onward_group *world)
{
    int rank = onward_group_rank(world);
    onward_group *pair;
    assert_ok(onward_group_split(world, rank / 2, 0, &pair));
    for (size_t round = 0; round < 12; round++) {
        size_t length = 9000 - 3000 * ((round + (size_t)rank) % 3);
        onward_window *window;
        void *base;
        assert_ok(onward_window_allocate(round % 4 ? world : pair, length, &base, &window));
        for (size_t i = 0; i < length; i++)
            assert_int_equal(((char *)base)[i], 0);
        memset(base, 1, length);
        assert_ok(onward_window_fence(window));
        assert_ok(onward_window_free(window));
    }
    onward_group_free(pair);
}

/* More than a channel holds, and than a target keeps replies for. */
static void a_flood_keeps_its_order(onward_group *world)
{
    enum { FLOOD = 20000 };
    static uint64_t olds[FLOOD], own, one = 1;
    onward_window *window;
    int source;
    assert_ok(onward_window_expose(world, &own, sizeof own, &window));
    for (int i = 0; i < FLOOD; i++)
        assert_ok(onward_fetch_op(window, &one, &olds[i], ONWARD_UINT64, ONWARD_SUM,
                                  1 - onward_group_rank(world), 0));
    assert_ok(onward_notify(window, 1 - onward_group_rank(world), 3));
    assert_ok(onward_notice_wait(window, ONWARD_ANY_SOURCE, 3, ONWARD_FOREVER, &source));
    assert_true(source == 1 - onward_group_rank(world) && own == FLOOD);
    assert_ok(onward_window_free(window));
    for (int i = 0; i < FLOOD; i++)
        assert_int_equal(olds[i], i);
}

static void waiting_for_a_lock_sleeps(onward_group *world)
{
    onward_window *window;
    assert_ok(onward_window_expose(world, NULL, 0, &window));
    if (onward_group_rank(world) == 0)
        assert_ok(onward_window_lock(window, 0, ONWARD_LOCK_EXCLUSIVE));
    assert_ok(onward_barrier(world));
    clock_t before = clock();
    if (onward_group_rank(world) == 0)
        pause_for(150 * ONWARD_MILLISECOND);
    else
        assert_ok(onward_window_lock(window, 0, ONWARD_LOCK_SHARED));
    assert_in_range(clock() - before, 0, CLOCKS_PER_SEC / 20);
    assert_ok(onward_window_unlock(window, 0));
    assert_ok(onward_window_free(window));
}

static void die_in_combine(const void *left, const void *right, void *out, size_t count,
                           void *state)
{
    (void)left, (void)right, (void)out, (void)count, (void)state;
    raise(SIGKILL);
}

static const struct onward_reduction *find_deadly(unsigned operation)
{
    static const struct onward_reduction deadly = {die_in_combine, 8, .unaligned = true};
    return operation == 1 ? &deadly : onward_reduction_of(ONWARD_UINT64, ONWARD_SUM);
}

/* Within a host it dies with a stripe too. */
static void a_dead_holder_hangs_nobody(onward_group *world)
{
    struct onward_window_spec spec = {ONWARD_WINDOW_ALLOCATED, .length = 8,
                                      .find_operation = find_deadly};
    onward_window *window;
    uint64_t one = 1, old;
    int rank = onward_group_rank(world);
    assert_ok(onward_window_create(world, &spec, &window));
    if (rank == 2) {
        assert_ok(onward_window_lock(window, 0, ONWARD_LOCK_EXCLUSIVE));
        assert_ok(onward_notify(window, 0, 0));
        assert_ok(onward_notify(window, 1, 0));
        assert_ok(onward_flush_local(window, ONWARD_ALL_RANKS));
        pause_for(20 * ONWARD_MILLISECOND);
        struct onward_access access = {ONWARD_COMBINE, has_route(world, "sm") ? 0 : 2,
                                       .in = {&one, 8}, .operation = 1};
        onward_access_start(window, &access, NULL);
    }
    assert_ok(onward_notice_wait(window, 2, 0, ONWARD_FOREVER, NULL));
    assert_ok(onward_window_lock(window, 0, ONWARD_LOCK_EXCLUSIVE));
    assert_ok(onward_fetch_op(window, &one, &old, ONWARD_UINT64, ONWARD_SUM, 0, 0));
    assert_ok(onward_window_unlock(window, 0));
    assert_in_range(old, 0, 1);
    assert_int_equal(onward_notice_wait(window, 2, 0, ONWARD_FOREVER, NULL), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_window_lock(window, 2, ONWARD_LOCK_SHARED), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_flush(window, 2), ONWARD_ERR_PEER_LOST);
    assert_ok(onward_notify(window, 1 - rank, 0));
    assert_ok(onward_notice_wait(window, 1 - rank, 0, ONWARD_FOREVER, NULL));
    assert_int_equal(onward_window_free(window), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    fprintf(stderr, "rank %d went on\n", rank);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(nothing_waits_for_the_target), .ranks = 2},
        {SCENARIO(outside_the_window_nothing_changes), .ranks = 2},
        {SCENARIO(mistakes_are_named), .ranks = 2},
        {SCENARIO(attached_memory_comes_and_goes), .ranks = 2},
        {SCENARIO(present_targets_do_it_once), .ranks = 2},
        {SCENARIO(each_window_starts_afresh), .ranks = 3},
        {SCENARIO(a_flood_keeps_its_order), .ranks = 2},
        {SCENARIO(waiting_for_a_lock_sleeps), .ranks = 2},
        {SCENARIO(a_dead_holder_hangs_nobody), .ranks = 3, .flags = ONWARD_INIT_SURVIVE,
         .status = 128 + SIGKILL, .says = "rank 1 went on"},
        {SCENARIO(helpers_stand_in_for_kernel_copies), .ranks = 2, .own_init = true,
         .mca = "progress=async"},
        {SCENARIO(kernel_copies_may_end_at_any_time), .ranks = 2, .own_init = true},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("btl=self,sm", "btl=self,tcp", "btl=self,tcp progress=async"));
}
