/* Hearing from the launcher. The boot component has a context of its own, which every context of
 * the job watches: so whichever of them a thread waits on, it learns of a rank's death. */
#include "runtime/job.h"

#include <pthread.h>
#include <stdlib.h>

/* Its holder may use the boot component and its context. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* The world whose context the holder may use too, if any. */
static struct ow_world *hearer;

void ow_lose_reported_ranks(void *argument)
{
    struct ow_world *world = argument;
    ow_enter(world->context);
    for (int rank = 0; ow_job.any_lost && rank < ow_job.hosts.size; rank++)
        if (ow_job.lost[rank])
            ow_peer_lost(world->peers, rank, "the launcher reported its end");
    ow_unlock(world->context);
}

static void report(void *world)
{
    onward_context_report(((struct ow_world *)world)->context);
}

/* Any other context may be another thread's alone, so it hears of things by post. */
static void tell_other_worlds(void (*function)(void *world))
{
    for (struct ow_world *world = ow_job.worlds; world; world = world->next)
        if (world != hearer && ow_post_later(world->context, function, world) != ONWARD_OK)
            ow_raise(ow_job.boot_setup.context, ONWARD_ERR_MEMORY);
}

static void on_lost(int rank, const char *why)
{
    if (rank < 0 || rank >= ow_job.hosts.size)
        return;
    ow_job.lost[rank] = true;
    ow_job.any_lost = true;
    if (hearer) {
        ow_enter(hearer->context);
        ow_peer_lost(hearer->peers, rank, why);
        ow_unlock(hearer->context);
    }
    tell_other_worlds(ow_lose_reported_ranks);
}

static void on_report(void)
{
    if (hearer)
        report(hearer);
    tell_other_worlds(report);
}

/* Leaves the boot context's descriptor readable only once there is more to do. */
static int serve_boot_context(void)
{
    onward_context *context = ow_job.boot_setup.context;
    int status = ONWARD_OK;
    onward_loop_add_users(context, 1);
    do {
        int events = onward_progress(context);
        status = events < 0 ? events : status;
    } while (onward_context_arm(context) == ONWARD_AGAIN);
    onward_context_disarm(context);
    onward_loop_add_users(context, -1);
    return status;
}

static int on_news(onward_event *watch, unsigned ready, void *world)
{
    (void)watch, (void)ready;
    if (pthread_mutex_trylock(&mutex) != 0)
        return 0;
    hearer = world;
    int status = serve_boot_context();
    hearer = NULL;
    pthread_mutex_unlock(&mutex);
    return status == ONWARD_OK ? 1 : status;
}

int ow_launcher_attach(bool survive)
{
    ow_job.boot_setup =
        (struct onward_boot_setup){.survive = survive, .lost = on_lost, .report = on_report};
    ow_job.lost = calloc((size_t)ow_job.hosts.size, sizeof *ow_job.lost);
    if (!ow_job.lost)
        return onward_fail_errno("cannot join the job");
    int status = ow_context_new(ONWARD_THREAD_SINGLE, &ow_job.boot_setup.context);
    const struct onward_boot *boot = ow_job.boot;
    return status == ONWARD_OK ? boot->attach(&ow_job.boot_setup) : status;
}

int ow_launcher_watch(struct ow_world *world)
{
    return onward_watch_add(world->context, onward_context_fd(ow_job.boot_setup.context),
                            ONWARD_READABLE | ONWARD_PASSIVE, on_news, world,
                            &world->launcher_watch);
}

void ow_launcher_detach(enum ow_parting parting)
{
    for (struct ow_world *world = ow_job.worlds; world; world = world->next) {
        ow_context_stop(world->context);
        onward_event_remove(world->launcher_watch);
    }
    ow_job.store.boot = NULL;
    const struct onward_boot *boot =
        parting == OW_STAY_JOINED ? NULL : atomic_exchange(&ow_job.boot, NULL);
    if (boot)
        boot->leave(parting == OW_FINALIZED);
    onward_context_destroy(ow_job.boot_setup.context);
}

int ow_drive_worlds(onward_callback *self, void *argument)
{
    const struct ow_worlds *worlds = argument;
    int events = 0;
    (void)self;
    for (struct ow_world *world = worlds->first; world != worlds->end; world = world->next) {
        ow_enter(world->context);
        events += ow_pass_in_passing(world->context);
        ow_leave(world->context);
    }
    return events;
}

int ow_with_launcher(int (*function)(void *argument), void *argument, struct ow_world *worlds)
{
    onward_callback *driver = NULL;
    struct onward_callback_spec spec = {.poll = ow_drive_worlds,
                                        .argument = &(struct ow_worlds){worlds, NULL}};
    pthread_mutex_lock(&mutex);
    int status =
        worlds ? onward_callback_add(ow_job.boot_setup.context, &spec, &driver) : ONWARD_OK;
    hearer = worlds ? &ow_job.first : NULL;
    if (status == ONWARD_OK)
        status = function(argument);
    onward_callback_remove(driver);
    if (status == ONWARD_OK)
        status = serve_boot_context();
    hearer = NULL;
    pthread_mutex_unlock(&mutex);
    return status;
}
