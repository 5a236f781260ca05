/* The rules of <onward/trace.h>. Each is a real job with the tracer active. The events that a short
 * job would not have are told through the calls that fronts and components use. */
#include "check.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <onward.h>
#include <onward/trace.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCRATCH_VARIABLE "ONWARD_CHECK_SCRATCH"

enum { MANY_EVENTS = 2000, MANY_THREADS = 300, LONG_MESSAGE = 1 << 20 };

static onward_group *world;
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place)
{
    (void)about, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_scratch(void)
{
    const char *scratch = getenv(SCRATCH_VARIABLE);
    if (scratch && getpid() == scratch_owner)
        nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void make_scratch_folder(void)
{
    char path[PATH_MAX];
    const char *parent = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/onward-check-XXXXXX",
             parent && *parent == '/' ? parent : "/tmp");
    if (!mkdtemp(path) || setenv(SCRATCH_VARIABLE, path, 1) != 0)
        err(2, "cannot make the folder %s", path);
    scratch_owner = getpid();
    atexit(remove_scratch);
}

/* What the tracer reports, in its folder or on standard error, is of no interest. */
static void join(unsigned flags)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%d", getenv(SCRATCH_VARIABLE),
             (int)(part.size > 1 ? getppid() : getpid()));
    mkdir(folder, 0700);
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (chdir(folder) != 0 || (part.size == 1 && dup2(nowhere, STDERR_FILENO) < 0))
        fail("onward-check cannot enter %s: %s", folder, strerror(errno));
    close(nowhere);
    doing("joining the job, which calls start()");
    must(onward_init(flags, &world), "joining the job");
}

static void leave(void)
{
    doing("leaving the job, which calls finish()");
    must(onward_finalize(), "leaving the job");
}

static void pass_round(size_t length)
{
    char *data = allocate(2 * length + 1);
    onward_request *send;
    doing("passing %zu bytes round the ranks", length);
    must(onward_isend(world, data, length, (part.rank + 1) % part.size, 0, &send), "a send");
    must(onward_recv(world, data + length, length, ONWARD_ANY_SOURCE, 0, NULL), "a receive");
    must(onward_wait(&send, NULL), "a send");
    free(data);
}

static void start_rule(void)
{
    int tags[JOB_RANKS_MAX];
    join(0);
    int tag = onward_reserve_tag(world), next = (part.rank + 1) % part.size;
    doing("comparing the ranks' next reserved tags");
    must(onward_send(world, &tag, sizeof tag, next, INT_MAX), "a send");
    must(onward_recv(world, tags, sizeof tag, ONWARD_ANY_SOURCE, INT_MAX, NULL), "a receive");
    if (*tags != tag)
        fail("start() reserved more tags on some ranks than on others");
    must(onward_barrier(world), "a barrier");
    struct onward_result found;
    if (onward_probe(world, ONWARD_ANY_SOURCE, ONWARD_ANY_TAG, 0, &found, NULL) == ONWARD_OK)
        fail("start() left a message with tag %d for the program to find; use onward_reserve_tag()",
             found.tag);
    leave();
}

static void traffic(void)
{
    join(0);
    for (size_t length = 0; length <= LONG_MESSAGE; length = 16 * length + 1) {
        pass_round(length);
        nap(part.rank ? 0 : ONWARD_MILLISECOND); /* so that the others sleep */
        must(onward_barrier(world), "a barrier");
    }
    leave();
}

static const struct onward_trace_transfer usual = {
    .id = UINT64_MAX, .outgoing = true, .number = 1, .length = 8, .transport = "self"};

static void tell_whole(struct onward_trace_transfer *transfer)
{
    onward_trace_tell(ONWARD_TRACE_START, transfer);
    transfer->reached = ONWARD_TRACE_START;
    onward_trace_tell(ONWARD_TRACE_END, transfer);
}

static void unknown_kinds(void)
{
    static const unsigned kinds[] = {100, 1U << 30};
    join(0);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        doing("being told of an event of kind %u, which has no transfer", kinds[i]);
        onward_trace_tell((enum onward_trace_kind)kinds[i], NULL);
    }
    leave();
}

static void rare_events(void)
{
    struct onward_trace_transfer transfer = {
        .id = 1, .peer = ONWARD_ANY_SOURCE, .tag = ONWARD_ANY_TAG, .capacity = SIZE_MAX};
    join(0);
    doing("being told of a receive from any source that ends with no START and no transport");
    onward_trace_tell(ONWARD_TRACE_POST, &transfer);
    transfer.status = ONWARD_ERR_CANCELLED;
    transfer.reached = ONWARD_TRACE_POST;
    onward_trace_tell(ONWARD_TRACE_END, &transfer);
    doing("being told of data in shared memory, whose peer is -1");
    transfer = usual;
    transfer.purpose = ONWARD_TRACE_SHARED;
    transfer.peer = -1;
    tell_whole(&transfer);
    doing("being told of the waits of tasks that take turns on a thread");
    for (int task = 0; task < 100; task++) {
        onward_trace_tell(ONWARD_TRACE_WAIT_BEGIN, NULL);
        onward_trace_tell(ONWARD_TRACE_SLEEP_BEGIN, NULL);
    }
    for (int task = 0; task < 100; task++) {
        onward_trace_tell(ONWARD_TRACE_SLEEP_END, NULL);
        onward_trace_tell(ONWARD_TRACE_WAIT_END, NULL);
    }
    leave();
}

static void borrowed(void)
{
    join(0);
    struct onward_trace_transfer *transfer =
        mmap(NULL, sizeof *transfer, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (transfer == MAP_FAILED)
        fail("onward-check is out of memory");
    *transfer = usual;
    tell_whole(transfer);
    mprotect(transfer, sizeof *transfer, PROT_NONE);
    doing("going on after an event's transfer has been freed");
    must(onward_barrier(world), "a barrier");
    must(onward_finalize(), "leaving the job");
}

static void odd_names(void)
{
    static char long_name[5000], numbered[MANY_EVENTS][8];
    memset(long_name, 'x', sizeof long_name - 1);
    const char *const names[] = {"%n%s%s%s%s%s%s%n", "\"\\\n,\xff", "", long_name};
    join(0);
    doing("being told of calls and groups with odd names");
    for (size_t i = 0; i < MANY_EVENTS; i++) {
        snprintf(numbered[i], sizeof numbered[i], "%zu", i);
        struct onward_trace_transfer transfer = usual;
        transfer.group_id = i;
        transfer.group_name = i < COUNT(names) ? names[i] : numbered[i];
        onward_trace_tell(ONWARD_TRACE_NAME, &transfer);
        onward_trace_call_begin(transfer.group_name);
        transfer.group_name = NULL;
        tell_whole(&transfer);
        nap(i < COUNT(names) ? ONWARD_MILLISECOND : 0); /* to be among the longest */
        onward_trace_call_end();
    }
    leave();
}

/* The last leaves its call open. */
static void *make_call(void *last)
{
    onward_trace_call_begin("check");
    if (!*(bool *)last)
        onward_trace_call_end();
    return NULL;
}

static void threads(void)
{
    join(ONWARD_INIT_THREADS);
    for (int number = 1; number <= MANY_THREADS; number++) {
        pthread_t thread;
        doing("being told of a call on thread %d", number);
        bool last = number == MANY_THREADS;
        if (pthread_create(&thread, NULL, make_call, &last) != 0)
            fail("onward-check cannot start a thread");
        pthread_join(thread, NULL);
    }
    leave();
}

static long count_blocks(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void quick(void)
{
    join(0);
    long blocks = count_blocks();
    doing("being told of transfers, where a call on a context would never return");
    for (int i = 0; i < MANY_EVENTS; i++) {
        struct onward_trace_transfer transfer = usual;
        tell_whole(&transfer);
    }
    if (count_blocks() - blocks > MANY_EVENTS / 2)
        fail("event() blocked %ld times in %d transfers", count_blocks() - blocks, MANY_EVENTS);
    leave();
}

static void lost_peer(void)
{
    join(ONWARD_INIT_SURVIVE);
    pass_round(8);
    if (part.rank == 1) {
        must(onward_recv(world, NULL, 0, 0, 1, NULL), "a receive");
        must(onward_recv(world, NULL, 0, 2, 1, NULL), "a receive");
        die();
    }
    doing("waiting for rank 1, which dies");
    onward_send(world, NULL, 0, 1, 1);
    onward_recv(world, NULL, 0, 1, 1, NULL);
    doing("leaving the job, where finish() can gather nothing from rank 1");
    onward_finalize();
}

static void manners(void)
{
    struct census before;
    census_take(&before);
    join(0);
    pass_round(8);
    expect_manners(&before, "start() or event()");
    expect_close_on_exec(&before);
    leave();
    expect_manners(&before, "finish()");
}

static void finish_rule(void)
{
    struct census before;
    census_take(&before);
    join(0);
    pass_round(8);
    leave();
    unload();
    expect_no_leak(&before, "finish()");
}

/* The loader has checked the table. */
static void prepare(const void *operations)
{
    (void)operations;
}

const struct suite trace_suite = {
    .framework = &onward_trace_framework,
    .prepare = prepare,
    .needs_job = true,
    .rules =
        (const struct rule[]){
            {"load", NULL, 1, "Loading it changes nothing in the process"},
            {"start", start_rule, 3, "What start() sends does not disturb the program"},
            {"lost-peer", lost_peer, 3, "finish() returns although a rank has died"},
            {"traffic", traffic, 3, "It follows a job's calls, transfers and sleeps to the end"},
            {"kinds", unknown_kinds, 1, "It ignores the kinds of event that it does not know"},
            {"rare", rare_events, 2, "It takes wildcards, failures, and waits that do not nest"},
            {"borrowed", borrowed, 1, "It keeps no pointer to what an event lends it"},
            {"names", odd_names, 1, "Calls and groups may have any names, and many"},
            {"threads", threads, 1, "Threads may be many, and be in a call at finish()"},
            {"quick", quick, 1, "event() neither blocks nor uses a context"},
            {"manners", manners, 1, "It leaves signals and standard output alone"},
            {"finish", finish_rule, 1, "It leaves no descriptor, mapping or thread behind"},
            {0},
        },
};
