/* job SCENE [HOW]: the ranks that the timeline's tests trace. */
#include <mpi.h>
#include <onward/inspect.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
static char data[1 << 20];

/* With ELSEWHERE, the library takes this rank for one of another host, whose clock is a day ahead
 * and loses a twentieth. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-redundant-declaration)
ONWARD_API int gethostname(char *name, size_t length);
ONWARD_API int clock_gettime(clockid_t clock, struct timespec *time);

int gethostname(char *name, size_t length)
{
    snprintf(name, length, "%s", getenv("ELSEWHERE") ? "far" : "near");
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    static int64_t first;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_MONOTONIC && getenv("ELSEWHERE")) {
        int64_t now = time->tv_sec * ONWARD_SECOND + time->tv_nsec;
        first = first ? first : now;
        now += 86400 * ONWARD_SECOND - (now - first) / 20;
        *time = (struct timespec){now / ONWARD_SECOND, now % ONWARD_SECOND};
    }
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-redundant-declaration)

/* Each rank passes tags 0 to `count` - 1 to the next, and takes the last first. */
static void pass_round(MPI_Comm comm, int count, int length)
{
    MPI_Request requests[8];
    for (int tag = 0; tag < count; tag++)
        MPI_Isend(data, length + tag, MPI_BYTE, (rank + 1) % size, tag, comm, &requests[tag]);
    for (int tag = count - 1; tag >= 0; tag--)
        MPI_Recv(data + sizeof data / 2, length + tag, MPI_BYTE, MPI_ANY_SOURCE, tag, comm,
                 MPI_STATUS_IGNORE);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void chatter(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        MPI_Send(data, 1, MPI_BYTE, (rank + 1) % size, round, WORLD);
        MPI_Recv(data, 1, MPI_BYTE, (rank + size - 1) % size, round, WORLD, MPI_STATUS_IGNORE);
    }
}

static void *talk_under_name(void *name)
{
    MPI_Comm comm;
    pthread_setname_np(pthread_self(), name);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    pass_round(comm, 1, 8);
    MPI_Comm_free(&comm);
    return NULL;
}

/* It outlives the job. It leaves a mark if the timeline seems to wait for it. */
static void start_daemon(void)
{
    if (fork() != 0)
        return;
    setsid();
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    for (int turn = 0; access("t.json.onward-parts", F_OK) == 0; turn++) {
        if (turn == 1000)
            _exit(mkdir("awaited", 0700));
        usleep(10000);
    }
    _exit(0);
}

/* Rank 1 ends the job in the given way, while rank 0 waits for it. */
static void come_to_grief(const char *how)
{
    if (rank == 0 && strcmp(how, "kill") == 0)
        start_daemon();
    chatter(3);
    if (size == 1)
        pause();
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Sendrecv(data, 0, MPI_BYTE, 1, 98, data, 0, MPI_BYTE, 1, 99, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(data, 0, MPI_BYTE, 0, 98, WORLD, MPI_STATUS_IGNORE);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(WORLD, 7);
    if (strcmp(how, "deadlock") == 0)
        MPI_Recv(data, 0, MPI_BYTE, 0, 97, WORLD, MPI_STATUS_IGNORE);
    if (strcmp(how, "launcher") == 0)
        kill(getppid(), SIGKILL);
    if (strcmp(how, "terminate") == 0)
        kill(getppid(), SIGTERM);
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    pause();
}

/* The program's thread makes no call until the helper has brought the message. */
static void leave_to_helper(void)
{
    MPI_Request request;
    size_t pending = 0;
    while (strcmp(onward_counter_at(pending)->name, "progress_pending") != 0)
        pending++;
    MPI_Irecv(data + 1, 1, MPI_BYTE, 0, 0, WORLD, &request);
    MPI_Send(data, 0, MPI_BYTE, 0, 0, WORLD);
    while (onward_counter_read(onward_counter_at(pending)) > 0)
        usleep(100);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* One child makes a call that its parent does not, and the other becomes a job of one. */
static void have_children(void)
{
    int status;
    if (fork() == 0)
        _exit(MPI_Initialized(&(int){0}));
    wait(NULL);
    if (fork() == 0)
        _exit(execlp("job", "job", (char *)NULL));
    if (wait(&status) < 0 || status != 0)
        MPI_Abort(WORLD, 1);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "", *how = argc > 2 ? argv[2] : "";
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (strcmp(scene, "ring") == 0) {
        pass_round(WORLD, 4, 8);
        MPI_Barrier(WORLD);
        pass_round(WORLD, 2, 400000);
    } else if (strcmp(scene, "chatter") == 0) {
        chatter(2000);
    } else if (strcmp(scene, "late") == 0) {
        usleep(rank ? 0 : 100000);
        chatter(2);
    } else if (strcmp(scene, "poll") == 0) {
        for (int i = 0; i < 20000; i++)
            MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    } else if (strcmp(scene, "names") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, talk_under_name, argv[2]);
        pthread_join(thread, NULL);
    } else if (strcmp(scene, "helper") == 0 && rank == 1) {
        leave_to_helper();
    } else if (strcmp(scene, "helper") == 0) {
        MPI_Recv(data, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        usleep(20000);
        MPI_Send("!", 1, MPI_BYTE, 1, 0, WORLD);
    } else if (strcmp(scene, "fork") == 0) {
        have_children();
    } else if (strcmp(scene, "grief") == 0) {
        come_to_grief(how);
    }
    return MPI_Finalize();
}
