/* Work that finishes while no rank makes a call, in every mode; and what the helpers cost. */
#include "support/support.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int finished;

static void note_finished(const struct onward_result *result, void *unused)
{
    (void)unused;
    assert_ok(result->status);
    finished++;
}

static void stay_away_until_finished(int count)
{
    while (finished < count)
        pause_for(200 * ONWARD_MICROSECOND);
}

static void finish_unattended(onward_request *request)
{
    finished = 0;
    assert_ok(onward_request_then(request, note_finished, NULL));
    stay_away_until_finished(1);
    assert_ok(onward_request_free(request));
}

static void the_first_message_ever(onward_group *world)
{
    const size_t length = 64 << 20, stride = 1 << 20, sample = 5000;
    char *buffer = calloc(1, length);
    onward_request *request;
    if (onward_group_rank(world) == 0) {
        for (size_t at = stride - sample; at < length; at += stride)
            paint(buffer + at, sample, at / stride);
        assert_ok(onward_isend(world, buffer, length, 1, 0, &request));
    } else {
        assert_ok(onward_irecv(world, buffer, length, 0, 0, &request));
    }
    finish_unattended(request);
    for (size_t at = stride - sample; at < length; at += stride)
        assert_painted(buffer + at, sample, at / stride);
    free(buffer);
}

static void an_allreduce_of_many_rounds(onward_group *world)
{
    enum { ELEMENTS = 50000 };
    static int32_t mine[ELEMENTS], total[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        mine[i] = i + onward_group_rank(world);
    onward_request *request;
    assert_ok(onward_iallreduce(world, mine, total, ELEMENTS, ONWARD_INT32, ONWARD_SUM, &request));
    finish_unattended(request);
    for (int i = 0; i < ELEMENTS; i++)
        assert_int_equal(total[i], 5 * i + 10);
}

struct rally {
    onward_group *world;
    int strokes, out, in;
};

static int stroke(onward_request *schedule, void *state)
{
    struct rally *rally = state;
    int other = 1 - onward_group_rank(rally->world);
    onward_request *requests[2];
    if (rally->strokes++ == 10)
        return ONWARD_OK;
    rally->out = rally->in + 1;
    assert_ok(onward_irecv(rally->world, &rally->in, sizeof rally->in, other, 0, &requests[0]));
    assert_ok(onward_isend(rally->world, &rally->out, sizeof rally->out, other, 0, &requests[1]));
    return onward_schedule_append(schedule, 2, requests, stroke);
}

static int note_arrival(int source, const void *data, size_t length, void *unused)
{
    (void)unused;
    assert_int_equal(length, sizeof source);
    assert_memory_equal(data, &source, length);
    finished++;
    return ONWARD_OK;
}

static int ask_for_three_passes(onward_callback *self, void *unused)
{
    (void)unused;
    if (++finished == 3)
        onward_callback_activate(self, false);
    return 0;
}

static void note_post(void *unused)
{
    (void)unused;
    assert_int_not_equal(syscall(SYS_gettid), getpid());
    finished++;
}

static void a_schedule_a_handler_a_hook_and_a_post(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    int rank = onward_group_rank(world);
    struct rally rally = {.world = world};
    onward_request *request;
    assert_ok(onward_schedule_create(context, "rally", &rally, NULL, &request));
    assert_ok(onward_schedule_append(request, 0, NULL, stroke));
    assert_ok(onward_schedule_start(request));
    finish_unattended(request);
    assert_int_equal(rally.in, 10);

    finished = 0;
    assert_ok(onward_handler_set(context, 0, note_arrival, NULL));
    pause_for(5 * ONWARD_MILLISECOND * rank);
    assert_ok(onward_isend_active(context, &rank, sizeof rank, 1 - rank, 0, &request));
    assert_ok(onward_request_free(request));
    stay_away_until_finished(1);

    onward_callback *hook;
    finished = 0;
    assert_ok(onward_callback_add(
        context, &(struct onward_callback_spec){.poll = ask_for_three_passes, .hook = true},
        &hook));
    onward_callback_activate(hook, true);
    stay_away_until_finished(3);
    assert_ok(onward_post(context, note_post, NULL));
    stay_away_until_finished(4);
}

static void a_paused_context_stands_still(onward_group *world)
{
    onward_context *context = onward_group_context(world);
    int other = 1 - onward_group_rank(world);
    onward_request *request;
    assert_ok(onward_send(world, NULL, 0, other, 1));
    assert_ok(onward_recv(world, NULL, 0, other, 1, NULL));
    if (other == 1) {
        assert_ok(onward_recv(world, NULL, 0, other, 2, NULL));
        pause_for(5 * ONWARD_MILLISECOND);
        assert_ok(onward_send(world, NULL, 0, other, 0));
        return;
    }
    assert_ok(onward_async_pause(context));
    assert_int_equal(onward_async_count(), 0);
    assert_ok(onward_irecv(world, NULL, 0, other, 0, &request));
    assert_ok(onward_request_then(request, note_finished, NULL));
    assert_ok(onward_request_free(request));
    assert_ok(onward_isend(world, NULL, 0, other, 2, &request));
    pause_for(30 * ONWARD_MILLISECOND);
    assert_int_equal(finished, 0);
    assert_ok(onward_async_resume(context));
    assert_int_equal(onward_async_count(), 1);
    stay_away_until_finished(1);
    assert_ok(onward_wait(&request, NULL));
}

static long sleeps_of_other_threads(void)
{
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

/* A helper that kept to its interval would wake 200 times; one that spun would never sleep. */
static void a_helper_settles_after_traffic(onward_group *world)
{
    onward_request *request;
    an_allreduce_of_many_rounds(world);
    assert_ok(onward_irecv(world, NULL, 0, ONWARD_ANY_SOURCE, 9, &request));
    long before = sleeps_of_other_threads();
    pause_for(200 * ONWARD_MILLISECOND);
    assert_in_range(sleeps_of_other_threads() - before, 1, 30);
    onward_cancel(request);
    assert_int_equal(onward_wait(&request, NULL), ONWARD_ERR_CANCELLED);
}

static void check_manners(void *unused)
{
    sigset_t blocked;
    (void)unused;
    assert_int_equal(sched_getscheduler(0), SCHED_BATCH);
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    assert_true(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGUSR1));
    finished++;
}

static void a_helper_neither_preempts_nor_takes_signals(onward_group *world)
{
    assert_ok(onward_post(onward_group_context(world), check_manners, NULL));
    stay_away_until_finished(1);
}

static void init_is_refused(onward_group *world)
{
    assert_int_equal(onward_init(0, &world), ONWARD_ERR_PARAM);
    onward_abort(2, "%s", onward_last_error());
}

int main(int argc, char **argv)
{
    static const struct scenario unattended[] = {
        {SCENARIO(the_first_message_ever), .ranks = 2},
        {SCENARIO(an_allreduce_of_many_rounds), .ranks = 5},
        {SCENARIO(a_schedule_a_handler_a_hook_and_a_post), .ranks = 2},
        {SCENARIO(a_paused_context_stands_still), .ranks = 2},
    };
    static const char *const modes[] = {"progress_async_mode=trigger", "progress_async_lock=global",
                                        "progress_async_mode=locked"};
    static const char *const wakeups[] = {"all", "interrupt", "timer"};
    static struct scenario scenarios[256] = {
        {SCENARIO(a_helper_settles_after_traffic), .ranks = 5, .mca = "progress=async"},
        {SCENARIO(a_helper_neither_preempts_nor_takes_signals), .ranks = 1,
         .mca = "progress=async"},
        {SCENARIO(init_is_refused), .ranks = 2, .own_init = true, .status = 2,
         .mca = "progress=async progress_async_mode=locked progress_async_lock=global",
         .says = "progress_async_lock=global contradicts"},
    };
    static char settings[COUNT(scenarios)][160];
    size_t count = 3;
    for (const char *const *variant = every_variant(); *variant; variant++) {
        if (!strstr(*variant, "async"))
            continue;
        /* Every mode on shared memory; on the network, each mode and each wake-up once. */
        bool all_modes = strstr(*variant, "sm");
        for (size_t mode = 0; mode < COUNT(modes) * COUNT(wakeups); mode++) {
            for (size_t i = 0; i < COUNT(unattended) && (all_modes || mode / 3 == mode % 3); i++) {
                snprintf(settings[count], sizeof *settings, "%s %s progress_async_wakeup=%s",
                         *variant, modes[mode / 3], wakeups[mode % 3]);
                scenarios[count] = unattended[i];
                scenarios[count].mca = settings[count];
                count++;
            }
        }
    }
    return scenarios_main(argc, argv, scenarios, count, NULL);
}
