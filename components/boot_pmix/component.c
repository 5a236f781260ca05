/* boot_pmix: wire-up through the PMIx server of srun, mpirun or prterun.
 *
 * libpmix is opened by join(), since loading it would slow every start under onward-run. It calls
 * back on a thread of its own, which hands each piece of news to the context through a pipe.
 *
 * In a small job, each fence brings every rank's blob to every host. In a large one, the servers
 * fetch a blob from each other when a rank asks for it: PMIx's direct modex. */
#include <onward/boot.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pmix.h>

#define LIBRARY "libpmix.so.2"

enum { GET_SECONDS = 60 };

static int64_t collect_ranks;

static struct {
    __typeof__(PMIx_Abort) *Abort;
    __typeof__(PMIx_Commit) *Commit;
    __typeof__(PMIx_Error_string) *Error_string;
    __typeof__(PMIx_Fence_nb) *Fence_nb;
    __typeof__(PMIx_Finalize) *Finalize;
    __typeof__(PMIx_Get) *Get;
    __typeof__(PMIx_Init) *Init;
    __typeof__(PMIx_Put) *Put;
    __typeof__(PMIx_Register_event_handler) *Register_event_handler;
} pmix;

struct news {
    enum { FENCE_ENDED, RANK_LOST, SERVER_LOST } kind;
    int value; /* the fence's status, or the rank */
};

static struct {
    pmix_proc_t self, everyone;
    int size;
    const struct onward_boot_setup *setup;
    int pipe[2];
    onward_event *watch;
    int fences; /* under way; a callback's error may have cut short the wait for one */
    pmix_status_t fence_status;
    int lost; /* a rank that is gone, or -1 */
    const char *why;
} job;

static int fail(const char *what, pmix_status_t status)
{
    return onward_fail(ONWARD_ERR_SYSTEM, "cannot %s through PMIx: %s; see the launcher's messages",
                       what, pmix.Error_string(status));
}

static int load(void)
{
    /* Its plugins look for its symbols in the global scope. */
    void *library = dlopen(PMIX_LIBDIR "/" LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
#define FIND(name) (pmix.name = (__typeof__(pmix.name))dlsym(library, "PMIx_" #name))
    if (library && FIND(Abort) && FIND(Commit) && FIND(Error_string) && FIND(Fence_nb) &&
        FIND(Finalize) && FIND(Get) && FIND(Init) && FIND(Put) && FIND(Register_event_handler))
        return ONWARD_OK;
    return onward_fail(ONWARD_ERR_NOT_FOUND,
                       "the launcher speaks PMIx, but %s; install PMIx on every host", dlerror());
}

static int join(int *rank, int *size, struct onward_cpus *allowed)
{
    (void)allowed;
    int loaded = load();
    if (loaded != ONWARD_OK)
        return loaded;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* for the threads that it starts */
    pmix_status_t status = pmix.Init(&job.self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status != PMIX_SUCCESS)
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "PMIX_NAMESPACE is set, but no PMIx server takes this process (%s); "
                           "start it with `srun --mpi=pmix` or mpirun, or unset PMIX_NAMESPACE to "
                           "run it alone",
                           pmix.Error_string(status));

    job.everyone = job.self;
    job.everyone.rank = PMIX_RANK_WILDCARD;
    pmix_value_t *value;
    if ((status = pmix.Get(&job.everyone, PMIX_JOB_SIZE, NULL, 0, &value)) != PMIX_SUCCESS)
        return fail("learn the job's size", status);
    uint32_t count = value->type == PMIX_UINT32 ? value->data.uint32 : 0;
    free(value);
    if (count > INT32_MAX || job.self.rank >= count)
        return fail("learn the job's size", PMIX_ERR_BAD_PARAM);
    job.lost = -1;
    *rank = (int)job.self.rank;
    *size = job.size = (int)count;
    return ONWARD_OK;
}

/* On PMIx's thread */

static void tell(struct news news)
{
    if (write(job.pipe[1], &news, sizeof news) < 0)
        onward_log("news from the launcher was dropped");
}

static void fence_ended(pmix_status_t status, void *argument)
{
    (void)argument;
    tell((struct news){FENCE_ENDED, status});
}

static void notified(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t *info,
                     size_t count, pmix_info_t *results, size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void *argument)
{
    (void)id, (void)source, (void)results, (void)result_count;
    if (code == PMIX_ERR_LOST_CONNECTION)
        tell((struct news){SERVER_LOST});
    for (size_t i = 0; code != PMIX_ERR_LOST_CONNECTION && i < count; i++) {
        if (strcmp(info[i].key, PMIX_EVENT_AFFECTED_PROC) != 0 || info[i].value.type != PMIX_PROC)
            continue;
        const pmix_proc_t *proc = info[i].value.data.proc;
        if (strcmp(proc->nspace, job.self.nspace) == 0 && proc->rank < (pmix_rank_t)job.size)
            tell((struct news){RANK_LOST, (int)proc->rank});
    }
    if (done)
        done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, argument);
}

/* On the context */

static void lose(int rank, const char *why)
{
    job.lost = rank;
    job.why = why;
    job.setup->lost(rank, why);
}

static int hear(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready, (void)argument;
    struct news news;
    if (read(job.pipe[0], &news, sizeof news) != sizeof news)
        return 0;
    if (news.kind == SERVER_LOST) {
        for (int rank = 0; rank < job.size; rank++)
            if (rank != (int)job.self.rank)
                lose(rank, "the launcher's PMIx server has gone");
    } else if (news.kind == RANK_LOST) {
        lose(news.value, "the launcher says that it died");
    } else {
        job.fences--;
        job.fence_status = news.value;
    }
    return 1;
}

/* The message goes first: launchers do not show it, and may kill this process at once. */
static bool abort_job(int status, const char *message)
{
    onward_log("%s", message);
    pmix.Abort(status, message, NULL, 0);
    return true;
}

static int attach(const struct onward_boot_setup *setup)
{
    job.setup = setup;
    if (pipe2(job.pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        return onward_fail_errno("cannot listen to PMIx");
    onward_keepalive_open(setup, getenv("SLURM_LAUNCH_NODE_IPADDR"), abort_job);
    static pmix_status_t codes[] = {
        PMIX_ERR_LOST_CONNECTION,
        PMIX_ERR_PROC_ABORTED,
        PMIX_ERR_PROC_TERM_WO_SYNC,
#ifdef PMIX_ERR_PROC_ABORTED_BY_SIG /* from PMIx 4.2 on */
        PMIX_ERR_PROC_ABORTED_BY_SIG,
#endif
    };
    pmix_status_t id = pmix.Register_event_handler(codes, sizeof codes / sizeof *codes, NULL, 0,
                                                   notified, NULL, NULL);
    if (id < 0)
        return fail("ask for news of deaths", id);
    return onward_watch_add(setup->context, job.pipe[0], ONWARD_READABLE | ONWARD_PASSIVE, hear,
                            NULL, &job.watch);
}

struct key {
    pmix_key_t text;
};

static struct key key_of(unsigned round)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "onward.%u", round);
    return key;
}

/* A byte follows the blob, since PMIx does not carry an empty one everywhere. */
static int put(unsigned round, struct onward_blob mine)
{
    char *bytes = calloc(1, mine.length + 1);
    if (!bytes)
        return onward_fail_errno("cannot publish this rank's address");
    if (mine.length)
        memcpy(bytes, mine.data, mine.length);
    pmix_value_t value = {PMIX_BYTE_OBJECT, .data.bo = {bytes, mine.length + 1}};
    pmix_status_t status = pmix.Put(PMIX_GLOBAL, key_of(round).text, &value);
    free(bytes);
    if (status == PMIX_SUCCESS)
        status = pmix.Commit();
    return status == PMIX_SUCCESS ? ONWARD_OK : fail("publish this rank's address", status);
}

static bool fence_is_over(void *argument)
{
    (void)argument;
    return job.fences == 0 || job.lost >= 0;
}

static int fence(void)
{
    static const pmix_info_t collect = {PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = true}};
    /* Slurm's fence is no barrier between hosts unless it collects data. */
    bool collects = job.size <= collect_ranks || strncmp(job.self.nspace, "slurm.", 6) == 0;
    onward_context *context = job.setup->context;
    int status = ONWARD_OK;
    onward_context_lock(context);
    if (job.lost < 0) {
        job.fence_status = pmix.Fence_nb(&job.everyone, 1, collects ? &collect : NULL, collects,
                                         fence_ended, NULL);
        job.fences += job.fence_status == PMIX_SUCCESS;
        status = onward_boot_wait(job.setup, fence_is_over);
    }
    if (status == ONWARD_OK && job.lost >= 0)
        status = onward_fail(ONWARD_ERR_PEER_LOST, "rank %d is lost: %s", job.lost, job.why);
    if (status == ONWARD_OK && job.fence_status != PMIX_SUCCESS &&
        job.fence_status != PMIX_OPERATION_SUCCEEDED)
        status = onward_fail(ONWARD_ERR_PEER_LOST, "not every rank reached the fence (PMIx: %s)",
                             pmix.Error_string(job.fence_status));
    onward_context_unlock(context);
    return status;
}

static int publish(unsigned round, struct onward_blob mine)
{
    int status = mine.data ? put(round, mine) : ONWARD_OK;
    return status == ONWARD_OK ? fence() : status;
}

/* A fence can succeed without a rank that has died; its missing blob shows that. */
static int fetch(unsigned round, int rank, struct onward_blob *blob)
{
    static const pmix_info_t limit = {PMIX_TIMEOUT,
                                      .value = {PMIX_INT, .data.integer = GET_SECONDS}};
    pmix_proc_t peer = job.self;
    peer.rank = (pmix_rank_t)rank;
    pmix_value_t *value;
    pmix_status_t status = pmix.Get(&peer, key_of(round).text, &limit, 1, &value);
    if (status != PMIX_SUCCESS)
        return onward_fail(ONWARD_ERR_PEER_LOST, "the launcher has no word from rank %d (PMIx: %s)",
                           rank, pmix.Error_string(status));
    bool sound = value->type == PMIX_BYTE_OBJECT && value->data.bo.size > 0;
    if (sound)
        *blob = (struct onward_blob){value->data.bo.bytes, value->data.bo.size - 1};
    free(value);
    return sound ? ONWARD_OK : fail("read a peer's address", PMIX_ERR_TYPE_MISMATCH);
}

static void leave(bool finalized)
{
    /* PMIx 5's server never answers a request for the blob of a rank that has left, so none leaves
     * until all have stopped fetching. */
    if (finalized && job.setup)
        fence();
    onward_keepalive_close(finalized);
    onward_event_remove(job.watch);
    /* An exit without PMIx_Finalize is how the launcher learns of a failure. */
    if (!finalized)
        return;
    pmix.Finalize(NULL, 0);
    close(job.pipe[0]);
    close(job.pipe[1]);
}

static int app_number(void)
{
    pmix_value_t *value;
    if (pmix.Get(&job.self, PMIX_APPNUM, NULL, 0, &value) != PMIX_SUCCESS)
        return 0;
    int number = value->type == PMIX_UINT32 ? (int)value->data.uint32 : value->data.integer;
    free(value);
    return number;
}

static int query(void)
{
    if (!getenv("PMIX_NAMESPACE"))
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "PMIX_NAMESPACE is not set");
    return ONWARD_OK;
}

static const struct onward_boot ops = {
    .size = sizeof ops,
    .join = join,
    .attach = attach,
    .leave = leave,
    .abort = abort_job,
    .app_number = app_number,
    .publish = publish,
    .fetch = fetch,
};

static const struct onward_param params[] = {
    {"collect_ranks", ONWARD_PARAM_INT, &collect_ranks, "64", .level = 5,
     .help = "In a job of up to this many ranks, and always under Slurm, every host is sent all "
             "wire-up data; otherwise hosts fetch what they need. The same on all ranks"},
    {0},
};

ONWARD_COMPONENT(boot, pmix) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "boot",
    .name = "pmix",
    .version = PACKAGE_VERSION,
    .summary = "Wire-up under srun --mpi=pmix, mpirun and prterun",
    .priority = 50,
    .params = params,
    .query = query,
    .ops = &ops,
};
