#include "support/support.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static sem_t held;

static void *hold_streams(void *unused)
{
    flockfile(stdin);
    flockfile(stderr);
    sem_post(&held);
    pause();
    return unused;
}

/* What the program left in the buffer of a file of its own still arrives. */
static void abort_passes_locked_streams(onward_group *world)
{
    (void)world;
    pthread_t holder;
    FILE *log = fdopen(dup(STDERR_FILENO), "w");
    fputs("the last words\n", log);
    sem_init(&held, 0, 0);
    pthread_create(&holder, NULL, hold_streams, NULL);
    sem_wait(&held);
    onward_abort(7, "giving up");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(abort_passes_locked_streams), .ranks = 1, .own_init = true, .status = 7,
         .says = "the last words\nonward ["},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
