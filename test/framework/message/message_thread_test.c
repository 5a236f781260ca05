/* Messages from many threads, on one context and on several. */
#include "support/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 4, ROUNDS = 60, LONGEST = 100000 };

struct talker {
    pthread_t thread;
    onward_group *group;
    int tag;
};

/* Each thread has its own way of waiting. */
static void *talk(void *argument)
{
    const struct talker *talker = argument;
    int other = 1 - onward_group_rank(talker->group), status;
    uint64_t seed = (uint64_t)talker->tag;
    char *out = malloc(LONGEST), *in = malloc(LONGEST);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        size_t length = random_next(&seed) % (round % 10 ? 100 : LONGEST);
        onward_request *requests[2];
        paint(out, length, round);
        assert_ok(onward_isend(talker->group, out, length, other, talker->tag, &requests[0]));
        if (talker->tag % 3 == 0) {
            assert_ok(onward_recv(talker->group, in, length, other, talker->tag, NULL));
        } else {
            assert_ok(onward_irecv(talker->group, in, length, other, talker->tag, &requests[1]));
            while ((status = onward_wait_all(1, &requests[1],
                                             talker->tag % 3 == 1 ? 50 * ONWARD_MICROSECOND : 0,
                                             NULL)) == ONWARD_ERR_TIMEOUT)
                pause_for(ONWARD_MICROSECOND);
            assert_ok(status);
        }
        assert_ok(onward_wait(&requests[0], NULL));
        assert_painted(in, length, round);
    }
    free(in);
    free(out);
    return NULL;
}

static void run_talkers(onward_group **groups)
{
    struct talker talkers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        talkers[i] = (struct talker){.group = groups[i], .tag = i};
        assert_int_equal(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(talkers[i].thread, NULL);
}

static void threads_share_a_context(onward_group *world)
{
    run_talkers((onward_group *[THREADS]){world, world, world, world});
}

static void threads_have_contexts_of_their_own(onward_group *world)
{
    onward_group *groups[THREADS] = {world};
    for (int i = 1; i < THREADS; i++)
        assert_ok(onward_world_create(10 * i, ONWARD_THREAD_SINGLE, &groups[i]));
    assert_int_equal(onward_world_create(10, ONWARD_THREAD_SINGLE, &groups[0]),
                     ONWARD_ERR_ARGUMENT);
    run_talkers(groups);
}

static void *receive_from_self(void *world)
{
    for (int i = 0, value; i < 200; i++) {
        assert_ok(onward_recv(world, &value, sizeof value, onward_group_rank(world), 0, NULL));
        assert_int_equal(value, i);
    }
    return NULL;
}

static void a_thread_wakes_another_that_sleeps(onward_group *world)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, receive_from_self, world), 0);
    for (int i = 0; i < 200; i++) {
        pause_for(i % 20 * ONWARD_MICROSECOND);
        assert_ok(onward_send(world, &i, sizeof i, onward_group_rank(world), 0));
    }
    pthread_join(thread, NULL);
}

static atomic_bool stop;

static int count_passes(onward_callback *self, void *count)
{
    (void)self;
    ++*(int *)count;
    return 0;
}

/* The sanitizers object if the callback runs after its removal. */
static void *meddle(void *context)
{
    while (!stop) {
        onward_callback *callback;
        int *count = calloc(1, sizeof *count);
        assert_ok(onward_callback_add(
            context, &(struct onward_callback_spec){.poll = count_passes, .argument = count},
            &callback));
        int paused = onward_async_pause(context);
        assert_true(paused == ONWARD_OK || paused == ONWARD_ERR_UNSUPPORTED);
        pause_for(20 * ONWARD_MICROSECOND);
        assert_int_equal(onward_async_resume(context), paused);
        pause_for(20 * ONWARD_MICROSECOND);
        onward_callback_remove(callback);
        free(count);
    }
    return NULL;
}

static void pause_resume_and_removal_race_with_traffic(onward_group *world)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, meddle, onward_group_context(world)), 0);
    threads_share_a_context(world);
    stop = true;
    pthread_join(thread, NULL);
}

static int bounce(int source, const void *data, size_t length, void *context)
{
    static char ball[40000];
    onward_request *request;
    (void)data;
    assert_ok(
        onward_isend_active(context, ball, (length * 31 + 7) % sizeof ball, source, 0, &request));
    return onward_request_free(request);
}

static void finalize_races_with_traffic(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    assert_ok(onward_handler_set(context, 0, bounce, context));
    for (size_t i = 0; i < 4; i++)
        assert_ok(bounce(1 - onward_group_rank(world), NULL, i, context));
    pause_for(onward_group_rank(world) * ONWARD_MILLISECOND);
    assert_ok(onward_finalize());
    assert_int_equal(onward_async_count(), 0);
}

int main(int argc, char **argv)
{
#define THREADED .ranks = 2, .flags = ONWARD_INIT_THREADS
    static const struct scenario scenarios[] = {
        {SCENARIO(threads_share_a_context), THREADED},
        {SCENARIO(threads_share_a_context), THREADED, .mca = "progress_base_sleep_after=0s"},
        {SCENARIO(threads_share_a_context), THREADED, .mca = "progress_async_mode=locked"},
        {SCENARIO(threads_have_contexts_of_their_own), .ranks = 2,
         .mca = "progress_async_threads=2"},
        {SCENARIO(threads_have_contexts_of_their_own), .ranks = 2,
         .mca = "progress_async_lock=global"},
        {SCENARIO(a_thread_wakes_another_that_sleeps), THREADED,
         .mca = "progress_base_sleep_after=5us"},
        {SCENARIO(pause_resume_and_removal_race_with_traffic), THREADED},
        {SCENARIO(pause_resume_and_removal_race_with_traffic), THREADED,
         .mca = "progress_async_mode=locked"},
        {SCENARIO(finalize_races_with_traffic), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
