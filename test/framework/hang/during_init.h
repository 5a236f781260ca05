/* Lets a test start threads in the middle of onward_init(), as a component does. Include it once.
 */
#ifndef TEST_HANG_DURING_INIT_H
#define TEST_HANG_DURING_INIT_H

#include <onward/status.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void (*during_init)(void);

/* The library finds this before the C library's. Under Hydra, each rank is on a host of its own. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
// NOLINTNEXTLINE(readability-redundant-declaration): this one exports it
ONWARD_API int gethostname(char *name, size_t length);
int gethostname(char *name, size_t length)
{
    void (*once)(void) = during_init;
    const char *rank = getenv("PMI_RANK");
    during_init = NULL;
    if (once)
        once();
    snprintf(name, length, "host%s", rank ? rank : "");
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static inline void start_without_signals(void *(*function)(void *unused))
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, function, NULL);
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

#endif
