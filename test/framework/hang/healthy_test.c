/* Jobs that only look stuck are never ended, though they are judged after a millisecond. */
#include "framework/hang/during_init.h"
#include "framework/hang/log.h"
#include "mpi/support.h"

#include <errno.h>
#include <mpi-ext.h>
#include <onward/hang.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define MS ONWARD_MILLISECOND
#define LONG (60 * MS)

enum { BIG = 3 << 20 };
static char big[BIG];

static void receive(int source)
{
    MPI_Recv(big, BIG, MPI_BYTE, source, 0, WORLD, MPI_STATUS_IGNORE);
}

static void compute(int64_t time)
{
    for (int64_t end = onward_now() + time; onward_now() < end;) {
    }
}

/* A slow link */

static const char slow[] = "this takes its time";
static int64_t link_delay = LONG;

/* Stands in for the C library's. A connection that has that text waiting stays silent for a while.
 */
__attribute__((visibility("default"))) ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    static int64_t due[1024];
    char waiting[256];
    ssize_t length = recvfrom(fd, waiting, sizeof waiting, MSG_PEEK | MSG_DONTWAIT, NULL, 0);
    if (length > 0 && memmem(waiting, (size_t)length, slow, sizeof slow)) {
        due[fd] = due[fd] ? due[fd] : onward_now() + link_delay;
        errno = EAGAIN;
        if (onward_now() < due[fd])
            return -1;
        due[fd] = 0;
    }
    return recvfrom(fd, buf, n, flags, NULL, 0);
}

/* No wave goes between ranks 1 and 2. */
MPI_TEST(a_message_is_in_flight)
{
    MPI_Allreduce(MPI_IN_PLACE, big, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 1) {
        MPI_Send(NULL, 0, MPI_BYTE, 2, 0, WORLD);
        receive(2);
        MPI_Send(slow, sizeof slow, MPI_BYTE, 2, 0, WORLD);
        receive(0);
    } else if (rank == 2) {
        receive(1);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
        receive(1);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    } else {
        receive(2);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    }
}

/* A slow disk */

/* Stands in for the C library's, and keeps only the start of the data. */
__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *buf, size_t n,
                                                      off_t offset)
{
    pause_for(2 * MS);
    return pwritev(fd, &(struct iovec){(void *)buf, n < 4096 ? n : 4096}, 1, offset) < 0
               ? -1
               : (ssize_t)n;
}

MPI_TEST(a_file_is_written_in_the_background)
{
    enum { LENGTH = 100 << 20 };
    char name[64];
    MPI_File file;
    MPI_Request request;
    if (rank > 0)
        return;
    void *zeros = mmap(NULL, LENGTH, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    snprintf(name, sizeof name, "/proc/self/fd/%d", memfd_create("file", 0));
    assert_ok(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    assert_ok(MPI_File_iwrite_at(file, 0, zeros, LENGTH, MPI_BYTE, &request));
    assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_File_close(&file);
}

/* The program's own code, run by a wait or a helper */

static void slow_sum(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    pause_for(LONG);
    *(int *)inout += *(int *)in;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, a_reduction_takes_long)
{
    MPI_Op op;
    MPI_Request request;
    int one = 1, sum = 0;
    MPI_Op_create(slow_sum, true, &op);
    if (rank == 1)
        pause_for(10 * MS);
    MPI_Ireduce(&one, &sum, 1, MPI_INT, op, 0, WORLD, &request);
    if (rank == 0)
        pause_for(30 * MS); /* so that a helper has begun it */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_int_equal(sum, 2);
    MPI_Op_free(&op);
}

MPI_TEST(a_rank_polls_and_gives_up)
{
    for (int64_t end = onward_now() + LONG; rank == 1 && onward_now() < end;)
        MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void a_wait_is_timed(onward_group *world)
{
    if (onward_group_rank(world) == 1)
        assert_int_equal(onward_probe(world, 0, 0, LONG, NULL, NULL), ONWARD_ERR_TIMEOUT);
}

static void *computes_and_sends(void *unused)
{
    compute(LONG);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    return unused;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, a_thread_computes)
{
    pthread_t thread;
    if (rank > 0)
        return;
    pthread_create(&thread, NULL, computes_and_sends, NULL);
    receive(0);
    pthread_join(thread, NULL);
}

MPI_TEST(the_program_relies_on_buffering)
{
    for (int i = 0; i < 1000; i++)
        MPI_Send(big, 1000, MPI_BYTE, !rank, 0, WORLD);
    for (int i = 0; i < 1000; i++)
        receive(!rank);
}

/* Doubts. Rank 0 waits for a message from itself, which it sends some time after the report. */

static onward_group *group;
static int real_errors;

static bool is_time(void)
{
    static int64_t reported;
    if (!reported && strstr(logged(), "the job runs on"))
        reported = onward_now();
    return reported && onward_now() > reported + LONG / 2;
}

static void await_time(void)
{
    while (!is_time())
        pause_for(MS);
}

static bool begin_doubt(onward_group *world)
{
    group = world;
    if (onward_group_rank(world) == 0)
        real_errors = capture_log();
    return onward_group_rank(world) == 0;
}

static void end_doubt(void)
{
    const char *text = logged();
    dup2(real_errors, STDERR_FILENO);
    assert_true(write(STDERR_FILENO, text, strlen(text)) > 0);
}

static void await_release(void)
{
    assert_ok(onward_recv(group, NULL, 0, 0, 0, NULL));
    end_doubt();
}

static void release(void *unused)
{
    onward_request *request;
    (void)unused;
    assert_ok(onward_isend(group, NULL, 0, 0, 0, &request));
    onward_request_free(request);
}

static int on_timer(onward_event *timer, unsigned ready, void *unused)
{
    (void)ready;
    if (!is_time())
        return onward_timer_set(timer, MS);
    return onward_post(onward_group_context(group), release, unused);
}

static void await_timer(onward_context *context, unsigned flags)
{
    onward_event *timer;
    assert_ok(onward_timer_add(context, flags, on_timer, NULL, &timer));
    assert_ok(onward_timer_set(timer, MS));
    await_release();
}

static void a_passive_timer_is_set(onward_group *world)
{
    if (begin_doubt(world))
        await_timer(onward_group_context(world), ONWARD_PASSIVE);
}

static void a_helper_drives_another_context(onward_group *world)
{
    onward_context *other;
    if (!begin_doubt(world))
        return;
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &other));
    await_timer(other, 0);
    onward_context_destroy(other);
}

static int on_input(onward_event *watch, unsigned ready, void *unused)
{
    (void)ready;
    onward_event_remove(watch);
    release(unused);
    return 1;
}

/* The input is the end of a pipe, which a child holds. */
static int input_in_time(void)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    if (fork() == 0) {
        await_time();
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

static void a_descriptor_is_watched(onward_group *world)
{
    if (!begin_doubt(world))
        return;
    assert_ok(onward_watch_add(onward_group_context(world), input_in_time(), ONWARD_READABLE,
                               on_input, NULL, &(onward_event *){NULL}));
    await_release();
}

static void *reads_and_posts(void *unused)
{
    assert_int_equal(read(input_in_time(), &(char){0}, 1), 0);
    assert_ok(onward_post(onward_group_context(group), release, NULL));
    return unused;
}

static void await_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    await_release();
    pthread_join(thread, NULL);
}

static void a_thread_waits_for_input(onward_group *world)
{
    if (begin_doubt(world))
        await_thread(reads_and_posts);
}

/* The thread level is MPI's alone, and does not bind a native library. */
MPI_TEST(a_native_thread_is_beside_mpi)
{
    onward_group *world;
    assert_ok(onward_init(0, &world));
    a_thread_waits_for_input(world);
    assert_ok(onward_finalize());
}

static sem_t *semaphore;

static void on_signal(int number)
{
    (void)number;
    sem_post(semaphore);
}

static void *awaits_semaphore(void *unused)
{
    ONWARD_RETRY(sem_wait(semaphore));
    assert_ok(onward_post(onward_group_context(group), release, NULL));
    return unused;
}

/* With no signal, the child posts the semaphore itself. */
static void await_child(int by_signal)
{
    static sem_t own;
    semaphore = by_signal ? &own
                          : mmap(NULL, sizeof own, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(semaphore, !by_signal, 0);
    if (by_signal)
        signal(by_signal, on_signal);
    if (fork() == 0) {
        await_time();
        _exit(by_signal ? kill(getppid(), by_signal) : sem_post(semaphore));
    }
    await_thread(awaits_semaphore);
}

static void a_signal_wakes_a_thread(onward_group *world)
{
    if (begin_doubt(world))
        await_child(SIGUSR1);
}

static void a_thread_serves_until_terminated(onward_group *world)
{
    if (begin_doubt(world))
        await_child(SIGTERM);
}

static void a_thread_serves_until_interrupted(onward_group *world)
{
    if (begin_doubt(world))
        await_child(SIGINT);
}

static void another_process_wakes_a_thread(onward_group *world)
{
    if (begin_doubt(world))
        await_child(0);
}

/* Threads that start during onward_init() */

static sem_t init_has_begun, thread_has_started, go;

static void init_semaphores(void)
{
    sem_init(&init_has_begun, 0, 0);
    sem_init(&thread_has_started, 0, 0);
    sem_init(&go, 0, 0);
}

static void *reads_and_posts_later(void *unused)
{
    ONWARD_RETRY(sem_wait(&go));
    return reads_and_posts(unused);
}

static void *starts_a_reader(void *unused)
{
    ONWARD_RETRY(sem_wait(&init_has_begun));
    start_without_signals(reads_and_posts_later);
    sem_post(&thread_has_started);
    return unused;
}

static void let_the_program_start_one(void)
{
    sem_post(&init_has_begun);
    ONWARD_RETRY(sem_wait(&thread_has_started));
}

static void the_program_starts_a_thread_meanwhile(onward_group *world)
{
    pthread_t thread;
    char name[16], name_after[16];
    prctl(PR_GET_NAME, name);
    init_semaphores();
    pthread_create(&thread, NULL, starts_a_reader, NULL);
    during_init = let_the_program_start_one;
    assert_ok(onward_init(0, &world));
    pthread_join(thread, NULL);
    prctl(PR_GET_NAME, name_after);
    assert_string_equal(name_after, name);
    if (begin_doubt(world)) {
        sem_post(&go);
        await_release();
    }
    assert_ok(onward_finalize());
}

static void *works_for_the_library(void *unused)
{
    ONWARD_RETRY(sem_wait(&go));
    while (!is_time()) {
    }
    sem_post(semaphore);
    return unused;
}

static void start_a_worker(void)
{
    start_without_signals(works_for_the_library);
}

/* As one does that joins a helper. */
static void a_thread_waits_for_the_librarys(onward_group *world)
{
    init_semaphores();
    semaphore = &thread_has_started;
    during_init = start_a_worker;
    assert_ok(onward_init(0, &world));
    if (begin_doubt(world)) {
        sem_post(&go);
        await_thread(awaits_semaphore);
    }
    assert_ok(onward_finalize());
}

static int poll_for_time(MPIX_Async_thing thing)
{
    (void)thing;
    if (!is_time())
        return MPIX_ASYNC_NOPROGRESS;
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_BYTE, 0, 0, WORLD, &request);
    MPI_Request_free(&request);
    return MPIX_ASYNC_DONE;
}

MPI_TEST(a_poll_function_runs)
{
    if (rank > 0)
        return;
    real_errors = capture_log();
    MPIX_Async_start(poll_for_time, NULL, MPIX_STREAM_NULL);
    receive(0);
    end_doubt();
}

static void *completes(void *request)
{
    await_time();
    MPI_Grequest_complete(request);
    return NULL;
}

/* Strictly it needs MPI_THREAD_MULTIPLE, but with a helper's lock it works. */
MPI_TEST(a_generalised_request_is_open)
{
    pthread_t thread;
    MPI_Request request;
    if (rank > 0)
        return;
    real_errors = capture_log();
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &request);
    pthread_create(&thread, NULL, completes, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    end_doubt();
}

/* Random programs. All ranks draw the same steps and take their parts in that order, so the program
 * is correct, unless a receive is planted that nothing matches. A child stops each rank at random,
 * as a debugger would. SEED and STEPS in the environment give other programs. */

static void stop_at_random(pid_t rank, int until_closed, uint64_t seed)
{
    while (poll(&(struct pollfd){until_closed, POLLIN}, 1, (int)(random_next(&seed) % 30)) == 0) {
        bool traces = random_next(&seed) % 2 && ptrace(PTRACE_SEIZE, rank, NULL, NULL) == 0;
        if (traces && ptrace(PTRACE_INTERRUPT, rank, NULL, NULL) == 0)
            waitpid(rank, NULL, __WALL);
        else
            kill(rank, SIGSTOP);
        pause_for((int64_t)(random_next(&seed) % 8) * MS);
        if (traces)
            ptrace(PTRACE_DETACH, rank, NULL, NULL);
        else
            kill(rank, SIGCONT);
    }
    _exit(0);
}

static void send_somehow(uint64_t how, int to)
{
    static const int lengths[] = {0, 100, 20000, 100000, BIG};
    if (how % 8 == 0)
        MPI_Ssend(big, 8, MPI_BYTE, to, 0, WORLD);
    else if (how % 8 < 3)
        MPI_Send(slow, sizeof slow, MPI_BYTE, to, 0, WORLD);
    else
        MPI_Send(big, lengths[how % 8 - 3], MPI_BYTE, to, 0, WORLD);
}

static void take_step(uint64_t *seed, int rank, int size, MPI_Win window)
{
    uint64_t what = random_next(seed) % 12, how = random_next(seed);
    int from = (int)(random_next(seed) % (unsigned)size);
    int to = (from + 1 + (int)(random_next(seed) % (unsigned)(size - 1))) % size;
    MPI_Request request;
    if (what < 6 && rank == from) {
        send_somehow(how, to);
    } else if (what < 6 && rank == to) {
        receive(from);
    } else if (what == 6 && rank == from) {
        pause_for((int64_t)(how % 6) * MS);
    } else if (what == 7) {
        MPI_Bcast(big, how % 2 ? 8 : 300000, MPI_BYTE, from, WORLD);
    } else if (what == 8) {
        MPI_Iallreduce(MPI_IN_PLACE, big, how % 2 ? 8 : BIG, MPI_BYTE, MPI_BAND, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (what == 9) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    } else if (what == 10) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, 0, window);
        MPI_Put(slow, sizeof slow, MPI_BYTE, to, 0, sizeof slow, MPI_BYTE, window);
        pause_for(rank == from ? (int64_t)(how % 4) * MS : 0);
        MPI_Win_unlock(to, window);
    }
}

static int setting(const char *name, int otherwise)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

static void run_at_random(int rank, int size, bool planted)
{
    uint64_t seed = (uint64_t)setting("SEED", 1);
    int steps = setting("STEPS", 60), ends[2];
    int flaw = planted ? (int)(random_next(&seed) % (unsigned)steps) : -1;
    MPI_Win window;
    MPI_Win_allocate(sizeof slow, 1, MPI_INFO_NULL, WORLD, &(void *){NULL}, &window);
    link_delay = 5 * MS;
    assert_int_equal(pipe(ends), 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pid_t self = getpid(), stopper = fork();
    if (stopper == 0) {
        close(ends[1]);
        stop_at_random(self, ends[0], seed + (unsigned)rank);
    }
    for (int step = 0; step < steps; step++) {
        if (step == flaw && rank == step % size)
            MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 77, WORLD, MPI_STATUS_IGNORE);
        take_step(&seed, rank, size, window);
    }
    close(ends[1]);
    ONWARD_RETRY(waitpid(stopper, NULL, 0));
    MPI_Win_free(&window);
}

MPI_TEST(a_random_program_ends_well)
{
    run_at_random(rank, size, false);
}

MPI_TEST(a_flaw_in_it_is_found)
{
    run_at_random(rank, size, true);
}

static void judge_silence(const char *errors, const char *unused)
{
    (void)unused;
    assert_string_equal(errors, "");
}

static void judge_doubt(const char *errors, const char *says)
{
    assert_contains(errors, says);
    assert_int_equal(count_of(errors, "the job may be stuck"), 1);
    assert_int_equal(count_of(errors, "deadlock"), 0);
}

#define SILENT .judge = judge_silence
#define DOUBTS(words) .ranks = 2, .judge = judge_doubt, .says = "runs on, since rank 0 " words
#define FLAWED .status = ONWARD_EXIT_DEADLOCK, .says = "from any rank with tag 77"
#define TCP "btl=self,tcp"
#define ASYNC "progress=async"

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(a_message_is_in_flight), .ranks = 3, .mca = TCP, SILENT},
        {MPI_SCENARIO(a_file_is_written_in_the_background), .ranks = 2, SILENT},
        {MPI_SCENARIO(a_reduction_takes_long), .ranks = 2, .mca = ASYNC, SILENT},
        {MPI_SCENARIO(a_rank_polls_and_gives_up), .ranks = 2, SILENT},
        {SCENARIO(a_wait_is_timed), .ranks = 2, SILENT},
        {MPI_SCENARIO(a_thread_computes), .ranks = 2, SILENT},
        {MPI_SCENARIO(the_program_relies_on_buffering), .ranks = 2,
         .mca = "message_base_budget=512KiB", .says = "they will be buffered"},
        {SCENARIO(a_passive_timer_is_set), DOUBTS("has set a timer")},
        {SCENARIO(a_helper_drives_another_context), DOUBTS("has another context"), .mca = ASYNC},
        {SCENARIO(a_descriptor_is_watched), DOUBTS("watches a descriptor"), .mca = TCP},
        {SCENARIO(a_thread_waits_for_input), DOUBTS("has another thread"), .mca = ASYNC},
        {MPI_SCENARIO(a_native_thread_is_beside_mpi), DOUBTS("has another thread")},
        {SCENARIO(a_signal_wakes_a_thread), DOUBTS("has another thread")},
        {SCENARIO(a_thread_serves_until_terminated), DOUBTS("has another thread")},
        {SCENARIO(a_thread_serves_until_interrupted), DOUBTS("has another thread")},
        {SCENARIO(the_program_starts_a_thread_meanwhile), DOUBTS("has another thread"),
         .own_init = true},
        {SCENARIO(a_thread_waits_for_the_librarys), DOUBTS("has another thread"), .own_init = true},
        {SCENARIO(another_process_wakes_a_thread), DOUBTS("has another thread")},
        {MPI_SCENARIO(a_poll_function_runs), DOUBTS("has a poll function")},
        {MPI_SCENARIO(a_generalised_request_is_open), DOUBTS("has a generalised"), .mca = ASYNC},
        {MPI_SCENARIO(a_random_program_ends_well), .ranks = 4, .mca = ASYNC, SILENT},
        {MPI_SCENARIO(a_random_program_ends_well), .ranks = 5, .mca = TCP, SILENT},
        {MPI_SCENARIO(a_flaw_in_it_is_found), .ranks = 4, FLAWED},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("hang_base_delay=1ms progress_base_tick=100us"));
}
