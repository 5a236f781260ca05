/* Joining a job: puts the layers together. */
#include "coll/world.h"
#include "hang/hang.h"
#include "hang/threads.h"
#include "mca/mca.h"
#include "runtime/job.h"
#include "segment/host.h"
#include "trace/trace.h"

#include <errno.h>
#include <onward/runtime.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct ow_job ow_job;
static pthread_mutex_t users_mutex = PTHREAD_MUTEX_INITIALIZER;

const struct onward_framework_spec *const onward_builtin_frameworks[] = {
    &onward_progress_framework, &onward_btl_framework,  &ow_message_framework,
    &onward_coll_framework,     &onward_boot_framework, &onward_trace_framework,
    &ow_hang_framework,         &ow_launch_framework,   NULL};

static int open_routes(void *world)
{
    struct ow_routes *routes = &((struct ow_world *)world)->peers->routes;
    routes->first = world == &ow_job.first ? NULL : &ow_job.first.peers->routes;
    return ow_routes_open(routes, ow_job.btl_framework, &ow_job.store);
}

static void end_deadlock(const char *words)
{
    onward_abort(ONWARD_EXIT_DEADLOCK, "%s", words);
}

static int connect_world(struct ow_world *world)
{
    const struct ow_hosts *hosts = &ow_job.hosts;
    struct onward_btl_setup setup = {.context = world->context,
                                     .rank = hosts->rank,
                                     .size = hosts->size,
                                     .context_id = world->id,
                                     .hosts = hosts->leaders,
                                     .crowded = hosts->placement.crowded};
    _Static_assert(sizeof setup.secret == sizeof hosts->secret, "one secret");
    memcpy(setup.secret, hosts->secret, sizeof setup.secret);
    struct ow_messenger *messenger = NULL;
    if (onward_tracing())
        ow_context_trace(world->context);
    int status = ow_peers_create(&setup, ow_job.boot_setup.survive, &world->peers);
    if (status == ONWARD_OK)
        status = ow_messenger_create(world->peers, &messenger);
    if (status == ONWARD_OK)
        status = ow_active_create(world->peers, &world->active);
    if (status == ONWARD_OK)
        status = ow_detector_create(world->peers, end_deadlock);
    if (status == ONWARD_OK)
        status =
            ow_with_launcher(open_routes, world, world == &ow_job.first ? NULL : &ow_job.first);
    if (status == ONWARD_OK)
        status = ow_launcher_watch(world);
    if (status == ONWARD_OK)
        status = ow_world_create(world->context, messenger, hosts, &world->group);
    if (status == ONWARD_OK)
        status = ow_context_drive(world->context, &hosts->placement);
    if (status != ONWARD_OK)
        return status;
    world->next = ow_job.worlds;
    ow_job.worlds = world;
    ow_lose_reported_ranks(world);
    return ONWARD_OK;
}

static int join(void)
{
    struct ow_hosts *hosts = &ow_job.hosts;
    int status = onward_framework_open(&onward_boot_framework, &ow_job.boot_framework);
    if (status == ONWARD_OK)
        status = onward_cpus_get(&hosts->placement.allowed);
    if (status != ONWARD_OK)
        return status;
    const struct onward_boot *boot =
        onward_framework_candidate(ow_job.boot_framework, 0)->component->ops;
    status = boot->join(&hosts->rank, &hosts->size, &hosts->placement.allowed);
    if (status != ONWARD_OK)
        return status;
    ow_job.boot = boot;
    ow_job.store = (struct ow_store){boot, hosts->rank, hosts->size};
    ow_log_set_rank(hosts->rank);
    return ONWARD_OK;
}

/* After an error the rank stays joined, so that onward_abort() can tell the launcher why. */
static int start(unsigned flags)
{
    enum onward_threads threads =
        flags & ONWARD_INIT_THREADS ? ONWARD_THREAD_MULTIPLE : ONWARD_THREAD_SINGLE;
    int status = join();
    if (status == ONWARD_OK)
        status = onward_framework_open(&ow_message_framework, &ow_job.message_framework);
    if (status == ONWARD_OK)
        status = onward_framework_open(&ow_hang_framework, &ow_job.hang_framework);
    if (status == ONWARD_OK)
        status = onward_framework_open(&onward_btl_framework, &ow_job.btl_framework);
    if (status == ONWARD_OK)
        status = ow_tracers_open(&ow_job.hosts.tracers);
    if (status == ONWARD_OK)
        status = ow_context_new(threads, &ow_job.first.context);
    if (status == ONWARD_OK)
        status = ow_params_check_names(onward_builtin_frameworks, ow_job.hosts.rank == 0);
    if (status == ONWARD_OK)
        status = ow_launcher_attach(flags & ONWARD_INIT_SURVIVE);
    if (status == ONWARD_OK)
        status = ow_hosts_exchange(&ow_job.hosts, &ow_job.store);
    if (status == ONWARD_OK)
        status = ow_host_join(ow_job.boot_setup.context, &ow_job.store, ow_job.hosts.leaders);
    if (status == ONWARD_OK)
        status = connect_world(&ow_job.first);
    return status == ONWARD_OK ? ow_start_tracing() : status;
}

/* A mistake in the parameters is nearly always every rank's. So that the user reads it once, the
 * others give rank 0 time to report it and end the job. */
static void let_rank_0_speak(void)
{
    struct timespec left = {.tv_sec = 3};
    if (!ow_speaks_for_job())
        ONWARD_RETRY(nanosleep(&left, &left));
}

static int join_first(unsigned flags)
{
    int status = start(flags);
    ow_job.flags = flags;
    ow_job.state = status == ONWARD_OK ? OW_JOB_RUNNING : OW_JOB_FAILED;
    if (status == ONWARD_ERR_PARAM || status == ONWARD_ERR_NOT_FOUND)
        let_rank_0_speak();
    return status;
}

static int join_again(unsigned flags)
{
    unsigned lacking = flags & ~ow_job.flags;
    if (ow_job.state != OW_JOB_RUNNING)
        return onward_fail(ONWARD_ERR_STATE, "this process cannot join its job again: it has %s",
                           ow_job.state == OW_JOB_ENDED ? "left it" : "failed to");
    if (lacking & ONWARD_INIT_SURVIVE)
        return onward_fail(ONWARD_ERR_STATE, "ONWARD_INIT_SURVIVE must come with a process's first "
                                             "onward_init(), before any MPI_Init()");
    int status =
        lacking ? ow_context_share(ow_job.first.context, &ow_job.hosts.placement) : ONWARD_OK;
    ow_front_is_not_alone();
    ow_job.flags |= status == ONWARD_OK ? flags : 0;
    return status;
}

static bool is_in_callback(void)
{
    return ow_job.state == OW_JOB_RUNNING && onward_in_callback(ow_job.first.context);
}

int onward_init(unsigned flags, onward_group **world)
{
    if (flags & ~(unsigned)(ONWARD_INIT_THREADS | ONWARD_INIT_SURVIVE))
        return onward_fail(ONWARD_ERR_ARGUMENT, "onward_init() has no flag %#x", flags);
    if (is_in_callback())
        return ow_refuse_wait();
    pthread_mutex_lock(&users_mutex);
    ow_own_threads_begin();
    int status = ow_job.state == OW_JOB_NEW ? join_first(flags) : join_again(flags);
    ow_own_threads_end();
    if (status == ONWARD_OK) {
        ow_job.users++;
        *world = ow_job.first.group;
    }
    pthread_mutex_unlock(&users_mutex);
    return status;
}

int onward_finalize(void)
{
    if (is_in_callback())
        return ow_refuse_wait();
    if (ow_job.state == OW_JOB_ENDED)
        return ONWARD_OK;
    pthread_mutex_lock(&users_mutex);
    bool last = ow_job.state == OW_JOB_FAILED || (ow_job.users > 0 && --ow_job.users == 0);
    int status = last ? ow_leave_job() : ONWARD_OK;
    pthread_mutex_unlock(&users_mutex);
    return status;
}

int onward_world_create(int id, enum onward_threads threads, onward_group **group)
{
    if (ow_job.state != OW_JOB_RUNNING)
        return onward_fail(ONWARD_ERR_STATE,
                           "further contexts are made between onward_init() and onward_finalize()");
    for (const struct ow_world *world = ow_job.worlds; world; world = world->next)
        if (world->id == id || id < 0)
            return onward_fail(
                ONWARD_ERR_ARGUMENT,
                "a further context needs an id of 1 or more that is not in use, unlike %d", id);
    struct ow_world *world = calloc(1, sizeof *world);
    if (!world)
        return onward_fail_errno("cannot make a context");
    world->id = id;
    int status = ow_context_new(threads, &world->context);
    if (status == ONWARD_OK)
        status = connect_world(world);
    if (status == ONWARD_OK)
        *group = world->group;
    else
        ow_world_free(world);
    return status;
}

int onward_app_number(void)
{
    return ow_job.hosts.app_number;
}

int onward_host_of(int rank)
{
    if (ow_job.state != OW_JOB_RUNNING || rank < 0 || rank >= ow_job.hosts.size)
        return onward_fail(ONWARD_ERR_RANK, "the job has no rank %d", rank);
    return ow_job.hosts.leaders[rank];
}
