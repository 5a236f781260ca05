/* Seeded random traffic between real processes, against a simple model of MPI's matching. Every
 * rank reads the same script. Rank 0 receives, and calls on one sender at a time, so that the order
 * of arrival is the script's. */
#include "support/support.h"

#include <stdlib.h>

enum { STEPS = 600 };

struct step {
    bool is_receive, synchronous;
    int source, tag;
    size_t length;
    int partner; /* the step that the model matches it with, or -1 */
    char *buffer;
};

static size_t random_length(uint64_t *seed)
{
    static const size_t limits[] = {48, 48, 48, 5000, 70000, 300000};
    size_t limit = limits[random_next(seed) % COUNT(limits)];
    return random_next(seed) % limit;
}

static bool fits(const struct step *receive, const struct step *send)
{
    return (receive->source == ONWARD_ANY_SOURCE || receive->source == send->source) &&
           (receive->tag == ONWARD_ANY_TAG || receive->tag == send->tag);
}

static void write_script(struct step *steps, uint64_t seed, int size)
{
    for (int i = 0; i < STEPS; i++) {
        struct step *step = &steps[i];
        *step = (struct step){.partner = -1};
        step->is_receive = random_next(&seed) % 100 < (i / 75 % 2 ? 80U : 20U);
        step->synchronous = random_next(&seed) % 8 == 0;
        step->source = (int)(random_next(&seed) % (uint64_t)size);
        step->tag = (int)(random_next(&seed) % 4);
        step->length = random_length(&seed);
        if (step->is_receive && random_next(&seed) % 3 == 0)
            step->source = ONWARD_ANY_SOURCE;
        if (step->is_receive && random_next(&seed) % 3 == 0)
            step->tag = ONWARD_ANY_TAG;
        for (int j = 0; j < i && step->partner < 0; j++) {
            struct step *old = &steps[j];
            if (old->partner < 0 && old->is_receive != step->is_receive &&
                (step->is_receive ? fits(step, old) : fits(old, step))) {
                old->partner = i;
                step->partner = j;
            }
        }
    }
}

static void play(onward_group *world, onward_group *cues, struct step *steps, int i,
                 onward_request **request)
{
    struct step *step = &steps[i];
    int rank = onward_group_rank(world);
    if (step->is_receive && rank == 0) {
        size_t capacity = step->partner < 0 ? 0 : steps[step->partner].length;
        step->buffer = malloc(capacity + 1);
        assert_ok(onward_irecv(world, step->buffer, capacity, step->source, step->tag, request));
    }
    if (step->is_receive)
        return;
    if (rank == 0)
        assert_ok(onward_send(cues, NULL, 0, step->source, 0));
    if (rank == step->source) {
        assert_ok(onward_recv(cues, NULL, 0, 0, 0, NULL));
        step->buffer = malloc(step->length + 1);
        paint(step->buffer, step->length, (uint64_t)i);
        assert_ok(onward_isend_buffer(world, &(struct onward_buffer){step->buffer, step->length}, 0,
                                      step->tag, step->synchronous ? ONWARD_SYNCHRONOUS : 0,
                                      request));
        assert_ok(onward_send(cues, NULL, 0, 0, 1));
    }
    if (rank == 0)
        assert_ok(onward_recv(cues, NULL, 0, step->source, 1, NULL));
}

static void check_receive(const struct step *steps, int i, onward_request **request)
{
    struct onward_result result;
    if (steps[i].partner < 0) {
        onward_cancel(*request);
        assert_int_equal(onward_wait(request, NULL), ONWARD_ERR_CANCELLED);
        return;
    }
    const struct step *send = &steps[steps[i].partner];
    assert_ok(onward_wait(request, &result));
    assert_int_equal(result.source, send->source);
    assert_int_equal(result.tag, send->tag);
    assert_int_equal(result.length, send->length);
    assert_painted(steps[i].buffer, send->length, (uint64_t)steps[i].partner);
}

static void receive_leftover(onward_group *world, const struct step *send, int i)
{
    char *buffer = malloc(send->length + 1);
    struct onward_result result;
    assert_ok(onward_recv(world, buffer, send->length, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, &result));
    assert_true(result.source == send->source && result.tag == send->tag);
    assert_painted(buffer, send->length, (uint64_t)i);
    free(buffer);
}

static void traffic_matches_the_model(onward_group *world)
{
    static struct step steps[STEPS];
    static onward_request *requests[STEPS];
    onward_group *cues;
    assert_ok(onward_group_dup(world, &cues));
    for (uint64_t seed = 1; seed <= 3; seed++) {
        write_script(steps, seed, onward_group_size(world));
        for (int i = 0; i < STEPS; i++)
            play(world, cues, steps, i, &requests[i]);
        for (int i = 0; onward_group_rank(world) == 0 && i < STEPS; i++)
            if (steps[i].is_receive)
                check_receive(steps, i, &requests[i]);
        for (int i = 0; onward_group_rank(world) == 0 && i < STEPS; i++)
            if (!steps[i].is_receive && steps[i].partner < 0)
                receive_leftover(world, &steps[i], i);
        assert_ok(onward_wait_all(STEPS, requests, ONWARD_FOREVER, NULL));
        for (int i = 0; i < STEPS; i++)
            free(steps[i].buffer);
    }
}

/* No cues here: everyone floods everyone, and only each pair's order is known. */
static void all_flood_all(onward_group *world)
{
    enum { EACH = 60, RANKS = 5 };
    static onward_request *requests[2][RANKS][EACH];
    static char *buffers[2][RANKS][EACH];
    static size_t lengths[EACH];
    int rank = onward_group_rank(world);
    uint64_t seed = 99;
    for (int i = 0; i < EACH; i++) {
        lengths[i] = random_length(&seed);
        for (int peer = 0; peer < RANKS; peer++) {
            buffers[0][peer][i] = malloc(lengths[i] + 1);
            buffers[1][peer][i] = malloc(lengths[i] + 1);
            paint(buffers[0][peer][i], lengths[i], (uint64_t)(rank * EACH) + (uint64_t)i);
            assert_ok(onward_isend(world, buffers[0][peer][i], lengths[i], peer, i,
                                   &requests[0][peer][i]));
            assert_ok(onward_irecv(world, buffers[1][peer][i], lengths[i], peer, ONWARD_ANY_TAG,
                                   &requests[1][peer][i]));
        }
    }
    for (int peer = 0; peer < RANKS; peer++) {
        assert_ok(onward_wait_all(EACH, requests[0][peer], ONWARD_FOREVER, NULL));
        assert_ok(onward_wait_all(EACH, requests[1][peer], ONWARD_FOREVER, NULL));
        for (int i = 0; i < EACH; i++) {
            assert_painted(buffers[1][peer][i], lengths[i], (uint64_t)(peer * EACH) + (uint64_t)i);
            free(buffers[0][peer][i]);
            free(buffers[1][peer][i]);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(traffic_matches_the_model), .ranks = 2},
        {SCENARIO(traffic_matches_the_model), .ranks = 4, .mca = "message_base_budget=0"},
        {SCENARIO(all_flood_all), .ranks = 5},
        {SCENARIO(all_flood_all), .ranks = 5,
         .mca = "message_base_budget=0 progress_base_sleep_after=0s"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
