#include "support/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUNG_SECONDS = 120 };

static const char *const strategies[] = {
    "progress=default",
    "progress=async",
    "progress=async progress_async_wakeup=interrupt progress_async_lock=global",
    "progress=async progress_async_wakeup=timer progress_async_threads=2",
    "progress=async progress_async_mode=locked",
    "progress=async progress_async_mode=locked progress_async_wakeup=interrupt",
    "progress=async progress_async_mode=locked progress_async_wakeup=timer",
};

static const struct trial {
    const struct engine_test *test;
    const char *strategy;
    enum onward_threads threads;
    char name[256];
} * current;

/* The library reads the environment whenever it opens its first framework. */
static void export(const char *settings, bool set)
{
    char copy[256], variable[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", settings ? settings : "");
    for (char *value; (value = strtok_r(rest, " ", &rest));) {
        snprintf(variable, sizeof variable, "ONWARD_MCA_%s", strsep(&value, "="));
        assert_int_equal(set ? setenv(variable, value, 1) : unsetenv(variable), 0);
    }
}

static void run_trial(void **state)
{
    current = *state;
    alarm(HUNG_SECONDS);
    export(current->strategy, true);
    export(current->test->mca, true);
    onward_context *context;
    assert_ok(onward_context_create(current->threads, &context));
    assert_int_equal(onward_async_count(), has_helpers());
    if (current->test->flags & PAUSED && has_helpers())
        assert_ok(onward_async_pause(context));
    current->test->run(context);
    onward_context_destroy(context);
    export(current->strategy, false);
    export(current->test->mca, false);
    alarm(0);
}

static bool applies(const struct trial *trial)
{
    unsigned flags = trial->test->flags;
    bool plain = trial->strategy == strategies[0], varied = strstr(trial->strategy, "wakeup");
    if (flags & HELPED && plain)
        return false;
    /* Paused, only the locks differ. A helper in locked mode may still drop in once, and a pass
     * that meets it returns at once, which would spoil the count. */
    if (flags & PAUSED && (strstr(trial->strategy, "locked") || strstr(trial->strategy, "timer")))
        return false;
    /* With helpers, both levels have a lock, so one of them is enough for the rarer modes. */
    if (trial->threads == ONWARD_THREAD_SINGLE)
        return !(flags & MULTIPLE);
    return !(flags & SINGLE) && (flags & MULTIPLE || !varied);
}

int engine_main(int argc, char **argv, const struct engine_test *tests, size_t count)
{
    static struct trial trials[512];
    static struct CMUnitTest chosen[COUNT(trials)];
    size_t used = 0;
    for (size_t i = 0; i < count * COUNT(strategies) * 2; i++) {
        assert_true(used < COUNT(trials));
        struct trial *trial = &trials[used];
        *trial = (struct trial){&tests[i / 2 % count], strategies[i / 2 / count], i % 2};
        snprintf(trial->name, sizeof trial->name, "%s %s %s", trial->test->name,
                 trial->threads ? "multiple" : "single", trial->strategy);
        if (applies(trial) && (argc < 2 || strstr(trial->name, argv[1])))
            chosen[used++] = (struct CMUnitTest){trial->name, run_trial, .initial_state = trial};
    }
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    return _cmocka_run_group_tests(argv[0], chosen, used, NULL, NULL);
}

bool has_helpers(void)
{
    return strstr(current->strategy, "async");
}

bool helpers_alone(void)
{
    return strstr(current->strategy, "locked");
}

struct goal {
    atomic_long *counter;
    long value;
};

static bool reached(void *argument)
{
    const struct goal *goal = argument;
    return *goal->counter >= goal->value;
}

int wait_for_count(onward_context *context, atomic_long *counter, long goal, int64_t timeout)
{
    return onward_wait_until(context, reached, &(struct goal){counter, goal}, timeout);
}

void watch_for_count(atomic_long *counter, long goal)
{
    while (*counter < goal)
        pause_for(20 * ONWARD_MICROSECOND);
}

void count_call(void *counter)
{
    ++*(atomic_long *)counter;
}

int count_idle_poll(onward_callback *self, void *counter)
{
    (void)self;
    count_call(counter);
    return 0;
}

int count_once(onward_callback *self, void *counter)
{
    onward_callback_activate(self, false);
    count_call(counter);
    return 1;
}

int count_event(onward_event *self, unsigned ready, void *counter)
{
    (void)self, (void)ready;
    count_call(counter);
    return 1;
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

void run_threads(size_t count, void *(*function)(void *), void *argument)
{
    pthread_t threads[16];
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(function, argument);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

void dither(uint64_t *seed)
{
    int64_t longest = 50 * ONWARD_MICROSECOND >> random_next(seed) % 8;
    for (int64_t end = onward_now() + (int64_t)random_next(seed) % longest; onward_now() < end;) {
    }
}

const char *stderr_of(void (*function)(void *), void *argument)
{
    static char text[8192];
    int saved = dup(STDERR_FILENO), file = memfd_create("stderr", MFD_CLOEXEC);
    dup2(file, STDERR_FILENO);
    function(argument);
    dup2(saved, STDERR_FILENO);
    ssize_t length = pread(file, text, sizeof text - 1, 0);
    assert_true(length >= 0);
    text[length] = '\0';
    close(file);
    close(saved);
    return text;
}
