/* What the tests of threads and of helpers share. */
#ifndef TEST_STAGE_H
#define TEST_STAGE_H

#include "support/engine.h"

#define SPEC(...) (&(struct onward_callback_spec){__VA_ARGS__})
#define MS ONWARD_MILLISECOND

enum { THREADS = 4, ROUNDS = 100 };

/* What the threads of one test share. */
extern struct stage {
    onward_context *context;
    atomic_long next_id, stop, total, counts[THREADS];
    int bell;
    onward_event *watch;
    long guarded; /* by the context's lock alone, which ThreadSanitizer checks */
    pthread_t main, runner;
} stage;

struct victim {
    atomic_long runs;
    atomic_bool running, gone;
};

void set_stage(onward_context *context);
void hang_bell(unsigned flags);
void ring(void);
void remove_bell(void);
void *wait_for_rings(void *goal);
void *relay(void *argument);
int run_victim(onward_callback *self, void *argument);
void release_victim(void *victim);
int touch_guarded(onward_callback *self, void *argument);
void read_letter(void *letter);

#endif
