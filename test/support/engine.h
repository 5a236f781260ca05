/* Tests of a context with no job, run under each strategy and each valid mode of async. */
#ifndef TEST_ENGINE_H
#define TEST_ENGINE_H

#include "support/support.h"

#include <pthread.h>
#include <stdatomic.h>

enum engine_flags {
    PAUSED = 1,   /* helpers are kept out, so that the test can count passes */
    HELPED = 2,   /* only under strategies that have helpers */
    MULTIPLE = 4, /* only at ONWARD_THREAD_MULTIPLE; otherwise at both levels */
    SINGLE = 8,
};

struct engine_test {
    const char *name;
    void (*run)(onward_context *context); /* the context is destroyed afterwards */
    unsigned flags;
    const char *mca; /* "name=value name=value" */
};

/* {SCENARIO(function), PAUSED} is a test. Any thread may assert, so a failure aborts the program,
 * as does a hang. A command-line argument picks the tests whose names contain it. */
int engine_main(int argc, char **argv, const struct engine_test *tests, size_t count);

/* About the strategy of the running test. */
bool has_helpers(void);
bool helpers_alone(void);

/* Waits until *counter is at least `goal`: in the library, or with no call. */
int wait_for_count(onward_context *context, atomic_long *counter, long goal, int64_t timeout);
void watch_for_count(atomic_long *counter, long goal);

/* Sources that add one to the atomic_long that is their argument. */
int count_idle_poll(onward_callback *self, void *counter); /* reports no event */
int count_once(onward_callback *self, void *counter);      /* then switches itself off */
int count_event(onward_event *self, unsigned ready, void *counter);
void count_call(void *counter);

pthread_t start_thread(void *(*function)(void *), void *argument);
/* Runs `count` threads, at most 16, to their end. */
void run_threads(size_t count, void *(*function)(void *), void *argument);
/* Spins for up to 50 microseconds. */
void dither(uint64_t *seed);

/* What `function` writes to standard error; valid until the next call. */
const char *stderr_of(void (*function)(void *), void *argument);

#endif
