/* Each algorithm, when it is asked for: that it is the one planned, as a simulated job of 100,000
 * ranks shows; and that it gives right results, by onward-check. */
#include "support/support.h"

#include <onward/coll_plan.h>
#include <stdio.h>
#include <string.h>

enum { RANKS = 100000, LOG = 17, PASSES = 6 };

/* With what rank 0, the root, then sends and receives. In one pass of onward-check, the same
 * collective has only one of them. */
static const struct algorithm {
    const char *collective, *name;
    enum onward_collective_kind kind;
    int pass, sends, receives;
    bool one_word; /* rank 0 would need room for every rank's data */
} algorithms[] = {
    {"barrier", "dissemination", ONWARD_BARRIER, 0, LOG, LOG},
    {"barrier", "linear", ONWARD_BARRIER, 1, RANKS - 1, RANKS - 1},
    {"barrier", "direct", ONWARD_BARRIER, 2, RANKS - 1, RANKS - 1},
    {"bcast", "binomial", ONWARD_BROADCAST, 0, LOG, 0},
    {"bcast", "linear", ONWARD_BROADCAST, 1, RANKS - 1, 0},
    {"bcast", "scatter_allgather", ONWARD_BROADCAST, 2, 2 * LOG, 0},
    {"bcast", "direct_blocks", ONWARD_BROADCAST, 3, RANKS / 2, 0},
    {"gather", "binomial", ONWARD_GATHER, 0, 0, LOG},
    {"gather", "linear", ONWARD_GATHER, 1, 0, RANKS - 1},
    {"scatter", "binomial", ONWARD_SCATTER, 0, LOG, 0},
    {"scatter", "linear", ONWARD_SCATTER, 1, RANKS - 1, 0},
    {"allgather", "bruck", ONWARD_ALLGATHER, 0, LOG, LOG},
    {"allgather", "linear", ONWARD_ALLGATHER, 1, RANKS - 1, RANKS - 1},
    {"allgather", "ring", ONWARD_ALLGATHER, 2, RANKS - 1, RANKS - 1},
    {"allgather", "direct", ONWARD_ALLGATHER, 3, RANKS - 1, RANKS - 1},
    {"alltoall", "bruck", ONWARD_ALLTOALL, 0, LOG, LOG},
    {"alltoall", "linear", ONWARD_ALLTOALL, 1, RANKS - 1, RANKS - 1},
    {"alltoall", "pairwise", ONWARD_ALLTOALL, 2, RANKS - 1, RANKS - 1},
    {"reduce", "binomial", ONWARD_REDUCE, 0, 0, LOG},
    {"reduce", "rabenseifner", ONWARD_REDUCE, 1, LOG, 2 * LOG},
    {"reduce", "linear", ONWARD_REDUCE, 2, 0, RANKS - 1, true},
    {"allreduce", "recursive_doubling", ONWARD_ALLREDUCE, 0, LOG, LOG},
    {"allreduce", "rabenseifner", ONWARD_ALLREDUCE, 1, 2 * LOG, 2 * LOG},
    {"allreduce", "ring", ONWARD_ALLREDUCE, 2, 2 * RANKS - 2, 2 * RANKS - 2},
    {"allreduce", "linear", ONWARD_ALLREDUCE, 3, RANKS - 1, RANKS - 1, true},
    {"allreduce", "direct", ONWARD_ALLREDUCE, 4, RANKS - 1, RANKS - 1, true},
    {"allreduce", "direct_blocks", ONWARD_ALLREDUCE, 5, 2 * RANKS - 2, 2 * RANKS - 2},
    {"reduce_scatter", "direct", ONWARD_REDUCE_SCATTER, 4, RANKS - 1, RANKS - 1},
    {"reduce_scatter", "linear", ONWARD_REDUCE_SCATTER, 3, RANKS - 1, RANKS - 1, true},
    {"reduce_scatter", "recursive_halving", ONWARD_REDUCE_SCATTER, 0, LOG, LOG},
    {"reduce_scatter", "recursive_doubling", ONWARD_REDUCE_SCATTER, 1, LOG, LOG},
    {"reduce_scatter", "pairwise", ONWARD_REDUCE_SCATTER, 2, RANKS - 1, RANKS - 1},
    {"scan", "recursive_doubling", ONWARD_SCAN, 0, LOG, 0},
    {"scan", "pipeline", ONWARD_SCAN, 1, 49, 0},
    {"exscan", "pipeline", ONWARD_EXSCAN, 0, 49, 0},
    {"exscan", "recursive_doubling", ONWARD_EXSCAN, 1, LOG, 0},
};

static const char *parameter_of(const struct algorithm *algorithm)
{
    static char names[COUNT(algorithms)][64];
    char *name = names[algorithm - algorithms];
    snprintf(name, sizeof *names, "coll_basic_%s_algorithm", algorithm->collective);
    return name;
}

static void expect_messages(onward_group *world, const struct algorithm *algorithm)
{
    enum { BLOCK = 64, ALL = BLOCK * RANKS };
    static char in[ALL], out[ALL];
    static size_t one_word[RANKS] = {sizeof(int64_t)};
    struct onward_collective_shape shape;
    enum onward_collective_kind kind = algorithm->kind;
    assert_ok(onward_collective_shape(world, kind, 0, &shape));
    bool blocks = shape.in.blocks == ONWARD_BLOCKS_ALL || shape.out.blocks == ONWARD_BLOCKS_ALL;
    struct onward_collective collective = {
        kind, .in = {in, blocks && shape.in.blocks == ONWARD_BLOCKS_ONE ? BLOCK : ALL},
        .out = {out, blocks && shape.out.blocks == ONWARD_BLOCKS_ONE ? BLOCK : ALL},
        .reduction = kind >= ONWARD_REDUCE ? onward_reduction_of(ONWARD_INT64, ONWARD_SUM) : NULL};

    if (algorithm->one_word) {
        collective.in.length = sizeof(int64_t);
        collective.out.length = sizeof(int64_t);
        collective.lengths = kind == ONWARD_REDUCE_SCATTER ? one_word : NULL;
    }

    onward_coll_plan *plan;
    onward_request *request;
    struct onward_coll_action action;
    int counts[ONWARD_COLL_WAIT + 1] = {0};
    assert_ok(onward_collective_init(world, &collective, &plan));
    for (size_t i = 0; onward_coll_plan_read(plan, i, &action); i++)
        counts[action.verb]++;
    int receives = counts[ONWARD_COLL_RECEIVE] + counts[ONWARD_COLL_ABSORB];
    if (counts[ONWARD_COLL_SEND] != algorithm->sends || receives != algorithm->receives)
        fail_msg("%s %s has %d sends and %d receives", algorithm->collective, algorithm->name,
                 counts[ONWARD_COLL_SEND], receives);
    assert_int_equal(onward_coll_plan_start(plan, &request), ONWARD_ERR_STATE);
    onward_coll_plan_free(plan);
}

static void each_is_planned_when_asked_for(void **state)
{
    (void)state;
    static int hosts[RANKS];
    assert_ok(onward_param_set("coll", "basic"));
    for (const struct algorithm *each = algorithms; each < algorithms + COUNT(algorithms); each++) {
        onward_context *context;
        onward_group *world;
        assert_ok(onward_param_set(parameter_of(each), each->name));
        assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &context));
        assert_ok(onward_coll_simulate(context, 0, RANKS, hosts, &world));
        expect_messages(world, each);
        onward_context_destroy(context);
    }
}

static void each_gives_right_results(void **state)
{
    (void)state;
    static const char *const rules[] = {"results", "in-place", "order", "layouts"};
    for (size_t i = 0; i < PASSES * COUNT(rules); i++) {
        const char *words[48] = {build_path("tools/onward-check"),
                                 "--timeout",
                                 "60",
                                 "--rule",
                                 rules[i / PASSES],
                                 "coll",
                                 "basic"},
                   **next = words + 7;
        for (const struct algorithm *each = algorithms; each < algorithms + COUNT(algorithms);
             each++) {
            if (each->pass != (int)(i % PASSES))
                continue;
            *next++ = "--mca";
            *next++ = parameter_of(each);
            *next++ = each->name;
        }
        struct outcome outcome = run_command(words);
        assert_contains(outcome.out, "1 passed");
        outcome_free(&outcome);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_planned_when_asked_for),
        cmocka_unit_test(each_gives_right_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
