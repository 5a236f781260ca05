/* A small library of fibers, which stands for the one that your runtime has. It knows nothing of
 * Onward. All fibers run on one thread, the first to spawn one, whose own stack becomes a fiber. */
#ifndef FIBER_H
#define FIBER_H

#include <stdbool.h>
#include <stdint.h>

struct fiber;

/* The new fiber runs when the caller yields or sleeps. False if there is no memory for it. */
bool fiber_spawn(void (*function)(void *argument), void *argument);

/* NULL on a thread that has no fibers. The calls below, but for fiber_wake(), need one. */
struct fiber *fiber_self(void);

/* Returns whether another fiber ran. */
bool fiber_yield(void);

/* Runs other fibers until this one is woken, `fd` is readable unless it is -1, or CLOCK_MONOTONIC
 * reaches `deadline` nanoseconds. INT64_MAX is never. */
void fiber_sleep(int fd, int64_t deadline);

/* Ends the fiber's current sleep, or else its next. From any thread. */
void fiber_wake(struct fiber *fiber);

/* For the first fiber: sleeps until all the others have ended. */
void fiber_join_all(void);

#endif
