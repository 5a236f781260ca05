/* A job is not ended while one of its threads waits for the launcher to give an address. */
#include "framework/hang/during_init.h"
#include "tools/run/script.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

static onward_group *world, *further;
static sem_t asked, answered;
static atomic_bool launcher_is_slow;

/* Stands in for the C library's. It hands a question to a thread and waits, as libpmix does. */
__attribute__((visibility("default"))) ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    if (memmem(buf, n, "cmd=get ", 8) && atomic_exchange(&launcher_is_slow, false)) {
        sem_post(&asked);
        ONWARD_RETRY(sem_wait(&answered));
    }
    return sendto(fd, buf, n, flags, NULL, 0);
}

static void *answers(void *unused)
{
    ONWARD_RETRY(sem_wait(&asked));
    pause_for(300 * ONWARD_MILLISECOND);
    sem_post(&answered);
    return unused;
}

static void start_answering(void)
{
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    start_without_signals(answers);
}

static void *sends_on_both_contexts(void *unused)
{
    onward_request *request;
    launcher_is_slow = true;
    assert_ok(onward_isend(further, NULL, 0, 1, 0, &request));
    onward_request_free(request);
    assert_false(launcher_is_slow);
    for (int rank = 0; rank < 2; rank++)
        assert_ok(onward_send(world, NULL, 0, rank, 0));
    return unused;
}

static void run_rank(void)
{
    pthread_t thread;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    during_init = start_answering;
    assert_ok(onward_init(ONWARD_INIT_THREADS, &world));
    assert_ok(onward_world_create(1, ONWARD_THREAD_MULTIPLE, &further));
    assert_ok(onward_barrier(world));
    bool sends = onward_group_rank(world) == 0;
    if (sends)
        pthread_create(&thread, NULL, sends_on_both_contexts, NULL);
    assert_ok(onward_recv(world, NULL, 0, 0, 0, NULL));
    if (sends)
        pthread_join(thread, NULL);
    assert_ok(onward_finalize());
}

int main(int argc, char **argv)
{
    static const struct script scripts[] = {
        {"a slow launcher",
         "type -P mpiexec.hydra >/dev/null || exit 77;"
         "export ONWARD_MCA_hang_base_delay=1ms ONWARD_MCA_boot_base_eager_ranks=0 "
         "ONWARD_MCA_btl=self,tcp ONWARD_MCA_btl_tcp_if_include=lo;"
         "mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2 "
         "fetch_test --rank 2>&1",
         0, ""},
    };
    if (argc < 2 || strcmp(argv[1], "--rank") != 0)
        return scripts_main(argc, argv, scripts, COUNT(scripts));
    run_rank();
    return 0;
}
