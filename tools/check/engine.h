/* Stands in for a program that runs under the strategy. */
#ifndef CHECK_ENGINE_H
#define CHECK_ENGINE_H

#include "check.h"

enum { NAP = 50 * ONWARD_MICROSECOND };

/* A context with one source of each kind. Each counts its events in `events`. */
struct engine {
    onward_context *context;
    int bell;
    onward_event *watch, *timer;
    onward_callback *hook;
    int hook_status;
    atomic_long events;
    atomic_bool inside;
    long steps; /* taken by posts, or by the countdown */
};

struct goal {
    struct engine *engine;
    long events;
};

extern const struct onward_strategy *strategy;

struct engine *engine_start(enum onward_threads threads);
/* Starts to watch the bell. */
void engine_listen(struct engine *engine);
void engine_stop(struct engine *engine);

/* Attaches the strategy once more, and never summons it, so that a rule can call it directly. */
struct onward_plan attach_again(struct engine *engine, enum onward_threads threads);
void detach_and_stop(struct engine *engine, const struct onward_plan *plan);

/* waiter_rules.c */
void block_rule(void);
void tasks_rule(void);

/* A second thread between these two fails the rule. */
void enter(struct engine *engine);
void leave(struct engine *engine);
int count_event(struct engine *engine);
void on_post(void *engine);

/* Whether a struct goal is met. */
bool reached(void *argument);
void wait_for(struct engine *engine, long events);
/* The same with no call, so that only a helper can bring it about. */
void watch_for(struct engine *engine, long events);

#endif
