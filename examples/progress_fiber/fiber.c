/* Fibers take turns round a ring. When none can run, the thread sleeps for all of them. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "fiber.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <ucontext.h>

enum { STACK_SIZE = 256 << 10, DESCRIPTORS = 64, SECOND = 1000000000 };

struct fiber {
    struct fiber *next, *previous;
    void (*function)(void *argument);
    void *argument, *stack;
    bool sleeping;
    int fd;
    int64_t deadline;
    atomic_bool woken;
    ucontext_t registers;
};

static struct fiber first = {.next = &first, .previous = &first}, *ended;
static _Thread_local struct fiber *current;
static int doorbell = -1; /* for wakes from other threads */

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (int64_t)SECOND + time.tv_nsec;
}

static bool can_run(struct fiber *fiber)
{
    return !fiber->sleeping || fiber->woken ||
           (fiber->deadline != INT64_MAX && now() >= fiber->deadline) ||
           (fiber->fd >= 0 && poll(&(struct pollfd){.fd = fiber->fd, .events = POLLIN}, 1, 0) > 0);
}

static void sleep_for_all(void)
{
    struct pollfd fds[DESCRIPTORS] = {{.fd = doorbell, .events = POLLIN}};
    nfds_t count = 1;
    int64_t start = now(), left = SECOND;
    struct fiber *fiber = &first;
    do {
        if (fiber->fd >= 0 && count < DESCRIPTORS)
            fds[count++] = (struct pollfd){.fd = fiber->fd, .events = POLLIN};
        if (fiber->deadline - start < left)
            left = fiber->deadline > start ? fiber->deadline - start : 0;
    } while ((fiber = fiber->next) != &first);
    eventfd_t rings;
    if (ppoll(fds, count, &(struct timespec){left / SECOND, left % SECOND}, NULL) > 0)
        eventfd_read(doorbell, &rings);
}

static struct fiber *next_to_run(struct fiber *start)
{
    for (;; sleep_for_all()) {
        struct fiber *fiber = start;
        do {
            if (can_run(fiber))
                return fiber;
        } while ((fiber = fiber->next) != start);
    }
}

/* A fiber cannot free the stack that it runs on, so the next one does. */
static void free_ended(void)
{
    if (ended)
        free(ended->stack);
    free(ended);
    ended = NULL;
}

bool fiber_yield(void)
{
    struct fiber *self = current;
    current = next_to_run(self->next);
    if (current == self)
        return false;
    swapcontext(&self->registers, &current->registers);
    free_ended();
    return true;
}

static void run_current(void)
{
    struct fiber *self = current;
    free_ended();
    self->function(self->argument);
    self->previous->next = self->next;
    self->next->previous = self->previous;
    if (first.next == &first)
        fiber_wake(&first);
    ended = self;
    current = next_to_run(self->next);
    setcontext(&current->registers);
}

bool fiber_spawn(void (*function)(void *argument), void *argument)
{
    if (!current && (doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return false;
    current = current ? current : &first;
    struct fiber *fiber = malloc(sizeof *fiber);
    if (!fiber)
        return false;
    *fiber = (struct fiber){
        .next = &first, .previous = first.previous, .function = function, .argument = argument};
    if (getcontext(&fiber->registers) != 0 || !(fiber->stack = malloc(STACK_SIZE))) {
        free(fiber);
        return false;
    }
    fiber->registers.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    makecontext(&fiber->registers, run_current, 0);
    fiber->previous->next = fiber;
    first.previous = fiber;
    return true;
}

struct fiber *fiber_self(void)
{
    return current;
}

void fiber_sleep(int fd, int64_t deadline)
{
    struct fiber *self = current;
    self->sleeping = true;
    self->fd = fd;
    self->deadline = deadline;
    fiber_yield();
    self->sleeping = false;
    self->woken = false;
}

void fiber_wake(struct fiber *fiber)
{
    fiber->woken = true;
    if (!current)
        eventfd_write(doorbell, 1);
}

void fiber_join_all(void)
{
    while (first.next != &first)
        fiber_sleep(-1, INT64_MAX);
}
