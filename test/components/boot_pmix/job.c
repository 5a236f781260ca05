/* `job NAME [ARGUMENT]`: what the ranks do under other launchers, for mpirun_test and for
 * test/cluster. Rank 0 prints "done" and the job's size. */
#include "support/support.h"

#include <dlfcn.h>
#include <onward/inspect.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pmix.h>

enum { LARGE = 32 << 20, RANKS_MAX = 16, HOST_SIZE = 64 };

static onward_group *world;
static int rank, size;
static const char *argument;
static char out[LARGE], in[LARGE];

/* As a program would that does not expect errors. */
static void must(int status)
{
    if (status != ONWARD_OK)
        onward_abort(3, "%s", onward_last_error());
}

static void swap(int peer, size_t length)
{
    onward_request *requests[2];
    paint(out, length, (uint64_t)rank);
    must(onward_irecv(world, in, length, peer, 0, &requests[0]));
    must(onward_isend(world, out, length, peer, 0, &requests[1]));
    must(onward_wait_all(2, requests, ONWARD_FOREVER, NULL));
    assert_painted(in, length, (uint64_t)peer);
}

/* The argument names the transport between hosts. */
static void mixed(void)
{
    char host[HOST_SIZE] = "", hosts[RANKS_MAX][HOST_SIZE];
    gethostname(host, sizeof host - 1);
    must(onward_allgather(world, host, hosts, sizeof host));
    int remote = 0, total;
    for (int peer = 0; peer < size; peer++) {
        bool near = strcmp(host, hosts[peer]) == 0;
        remote += !near;
        assert_string_equal(onward_route_name(onward_group_context(world), peer),
                            peer == rank ? "self"
                            : near       ? "sm"
                                         : argument);
        for (size_t length = 1; length <= 4 << 20; length *= 8)
            swap(peer, length);
    }
    must(onward_reduce(world, &remote, &total, 1, ONWARD_INT32, ONWARD_SUM, 0));
    if (rank == 0)
        printf("%d pairs between hosts\n", total / 2);
}

static void first_contact(void)
{
    int64_t start = onward_now();
    swap(!rank, 8);
    assert_in_range(onward_now() - start, 0, 2 * ONWARD_SECOND);
}

/* Rank 0 runs the argument, a command that cuts the link, in the middle of a stream. */
static void cut(void)
{
    for (int round = 0;; round++) {
        onward_request *request;
        must(rank == 0 ? onward_isend(world, out, LARGE, 1, 0, &request)
                       : onward_irecv(world, in, LARGE, 0, 0, &request));
        if (rank == 0 && round == 2) {
            onward_wait_all(1, &request, ONWARD_MILLISECOND, NULL);
            assert_int_equal(run_command(WORDS("sh", "-c", argument)).status, 0);
        }
        struct onward_result result;
        if (onward_wait(&request, &result) == ONWARD_OK)
            continue;
        assert_int_equal(result.status, ONWARD_ERR_PEER_LOST);
        assert_int_equal(result.source, !rank);
        must(result.status);
    }
}

/* Rank 0 waits for three ranks on another host, which stay out of the library for the argument's
 * seconds: one with its socket full, one with it idle, and one before it has answered the call. */
static void compute(void)
{
    enum { FULL = 3, IDLE, UNANSWERED };
    int64_t away = strtol(argument, NULL, 10) * ONWARD_SECOND;
    onward_request *requests[3];
    if (rank == 0) {
        assert_int_not_equal(onward_host_of(FULL), 0);
        swap(IDLE, 8);
        pause_for(ONWARD_SECOND / 2);
        paint(out, LARGE, 1);
        must(onward_isend(world, out, LARGE, FULL, 0, &requests[0]));
        must(onward_irecv(world, NULL, 0, IDLE, 0, &requests[1]));
        must(onward_isend(world, NULL, 0, UNANSWERED, 0, &requests[2]));
        must(onward_wait_all(3, requests, ONWARD_FOREVER, NULL));
    } else if (rank == FULL) {
        must(onward_probe(world, 0, 0, ONWARD_FOREVER, NULL, NULL));
        must(onward_irecv(world, in, LARGE, 0, 0, &requests[0]));
        pause_for(away);
        must(onward_wait(&requests[0], NULL));
        assert_painted(in, LARGE, 1);
    } else if (rank == IDLE) {
        swap(0, 8);
        pause_for(away);
        must(onward_send(world, NULL, 0, 0, 0));
    } else if (rank == UNANSWERED) {
        pause_for(away);
        must(onward_recv(world, NULL, 0, 0, 0, NULL));
    }
}

static void killed(void)
{
    must(onward_barrier(world));
    if (rank == size - 1)
        raise(SIGKILL);
    must(onward_recv(world, NULL, 0, size - 1, 0, NULL));
}

/* No rank has exchanged a message with the one that dies, or waits for it. */
static void unseen(void)
{
    if (rank == size - 1)
        raise(SIGKILL);
    must(onward_recv(world, NULL, 0, !rank, 0, NULL));
}

static void deadlocked(void)
{
    must(onward_recv(world, NULL, 0, (rank + 1) % size, 0, NULL));
}

static void show_priority(const struct onward_param_info *param, void *unused)
{
    (void)unused;
    if (strcmp(param->name, "btl_sm_priority") == 0 || strcmp(param->name, "btl_tcp_priority") == 0)
        sprintf(out + strlen(out), " %s", param->value);
}

static void where(void)
{
    char host[HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    must(onward_inspect(onward_builtin_frameworks,
                        &(struct onward_inspector){.param = show_priority}));
    printf("%d %s %s/%s %d%s\n", rank, host, getenv("ONWARD_LOCAL_RANK"),
           getenv("ONWARD_LOCAL_SIZE"), onward_app_number(), out);
}

static void app(void)
{
    printf("%d:%d\n", rank, onward_app_number());
}

/* Rank 0 kills the daemon that mpirun started for it, which is its PMIx server. */
static void orphaned(void)
{
    if (rank == 0)
        kill(getppid(), SIGKILL);
    must(onward_recv(world, NULL, 0, !rank, 0, NULL));
}

/* Rank 1 raises the event by which a launcher that spares survivors reports a death. */
static void mourned(void)
{
    __typeof__(PMIx_Notify_event) *notify = dlsym(RTLD_DEFAULT, "PMIx_Notify_event");
    static pmix_proc_t dead = {.rank = 1};
    static pmix_info_t info = {PMIX_EVENT_AFFECTED_PROC, .value = {PMIX_PROC, .data.proc = &dead}};
    if (rank == 0)
        must(onward_recv(world, NULL, 0, 1, 0, NULL));
    snprintf(dead.nspace, sizeof dead.nspace, "%s", getenv("PMIX_NAMESPACE"));
    notify(PMIX_ERR_PROC_ABORTED, &dead, PMIX_RANGE_LOCAL, &info, 1, NULL, NULL);
    pause();
}

static void aborted(void)
{
    if (rank == 1)
        onward_abort(7, "rank %d gives up", rank);
    must(onward_recv(world, NULL, 0, 1, 0, NULL));
}

static void unfinished(void)
{
    if (rank == 1)
        _exit(0);
    must(onward_recv(world, NULL, 0, 1, 0, NULL));
}

/* Rank 1's send can end only if rank 0 makes progress inside finalize's fence. */
static void late(void)
{
    onward_request *request;
    if (rank == 0) {
        must(onward_irecv(world, in, LARGE, 1, 0, &request));
        must(onward_request_free(request));
    } else {
        pause_for(200 * ONWARD_MILLISECOND);
        must(onward_send(world, out, LARGE, 0, 0));
    }
}

/* Rank 0 first hears of each other rank while it waits in the launcher's fence, which those enter
 * only once it has answered. */
static void fenced(void)
{
    onward_group *further;
    onward_request *requests[RANKS_MAX];
    for (int peer = 1; rank == 0 && peer < size; peer++)
        must(onward_irecv(world, in + ((size_t)peer << 20), 1 << 20, peer, 0, &requests[peer]));
    if (rank != 0) {
        pause_for(200 * ONWARD_MILLISECOND);
        must(onward_send(world, out, 1 << 20, 0, 0));
    }
    must(onward_world_create(1, ONWARD_THREAD_SINGLE, &further));
    if (rank == 0)
        must(onward_wait_all((size_t)size - 1, requests + 1, ONWARD_FOREVER, NULL));
    must(onward_barrier(further));
}

/* Says whether libpmix is loaded, and checks that no thread of it takes signals. */
static void manners(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    assert_int_equal(sigwaitinfo(&signals, NULL), SIGUSR1);
    printf("libpmix is %s\n", dlopen("libpmix.so.2", RTLD_NOW | RTLD_NOLOAD) ? "loaded" : "absent");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"mixed", mixed},     {"first-contact", first_contact},
                {"cut", cut},         {"compute", compute},
                {"killed", killed},   {"aborted", aborted},
                {"late", late},       {"unfinished", unfinished},
                {"manners", manners}, {"orphaned", orphaned},
                {"mourned", mourned}, {"unseen", unseen},
                {"where", where},     {"app", app},
                {"fenced", fenced},   {"deadlocked", deadlocked}};
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; argc > 1 && i < COUNT(jobs); i++) {
        if (strcmp(argv[1], jobs[i].name) != 0)
            continue;
        must(onward_init(0, &world));
        rank = onward_group_rank(world);
        size = onward_group_size(world);
        assert_in_range(size, 1, RANKS_MAX);
        argument = argv[2];
        jobs[i].run();
        must(onward_finalize());
        if (rank == 0)
            printf("done with %d ranks\n", size);
        return 0;
    }
    return 2;
}
