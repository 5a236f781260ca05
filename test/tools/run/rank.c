/* The program that the launcher's tests run: `rank ROLE [ARGUMENT]`. Rank 1 is the one to fail. */
#include "support/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static onward_group *world;
static int rank, number;
static const char *argument;

/* As most programs do, whoever is to blame. */
static void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

static void wait_for_ever(void)
{
    check(onward_recv(world, NULL, 0, rank == 1 ? 0 : 1, 4242, NULL));
}

static void hello(void)
{
    printf("%d/%d\n", rank, onward_group_size(world));
}

static void app(void)
{
    printf("%d:%d\n", rank, onward_app_number());
}

static void notes_then_killed(void)
{
    puts("after");
    check(onward_barrier(world));
    if (rank == 1)
        raise(SIGKILL);
    wait_for_ever();
}

static void exits(void)
{
    if (rank == 1)
        _exit(number);
    wait_for_ever();
}

static void aborts(void)
{
    if (rank == 1)
        onward_abort(number, "100%% wrong");
    wait_for_ever();
}

static void all_abort(void)
{
    onward_abort(number, "bad input");
}

static void killed(void)
{
    if (rank == 1)
        raise(number);
    wait_for_ever();
}

/* The others see rank 1 go before the launcher can, and abort at once; with an argument they
 * exit instead. Rank 1 is killed, or exits if the argument is 3. */
static void killed_and_noticed(void)
{
    int line[2];
    char path[64];
    if (rank == 1) {
        assert_int_equal(pipe(line), 0);
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), line[0]);
        for (int peer = 0; peer < onward_group_size(world); peer += peer ? 1 : 2)
            check(onward_send(world, path, sizeof path, peer, 0));
    } else {
        check(onward_recv(world, path, sizeof path, 1, 0, NULL));
    }
    FILE *lifeline = rank == 1 ? NULL : fopen(path, "re");
    check(onward_barrier(world));
    if (!lifeline && number == 3)
        _exit(3);
    if (!lifeline)
        raise(SIGKILL);
    if (fgetc(lifeline) == EOF && number)
        _exit(1);
    onward_abort(1, "peer lost");
}

static void pack_then_die(const struct onward_buffer *from, size_t offset, void *piece,
                          size_t length)
{
    memset(piece, 0, length);
    if (offset >= from->length / 2)
        raise(SIGKILL);
}

static void killed_in_transfer(void)
{
    static char data[16 << 20];
    static const struct onward_layout layout = {.pack = pack_then_die};
    struct onward_buffer buffer = {.length = sizeof data, .layout = &layout};
    onward_request *request;
    if (rank == 1)
        check(onward_isend_buffer(world, &buffer, 0, 0, 0, &request));
    if (rank == 0)
        check(onward_recv(world, data, sizeof data, 1, 0, NULL));
    wait_for_ever();
}

static void killed_in_collective(void)
{
    if (rank == 1)
        ualarm(20000, 0);
    for (;;)
        check(onward_barrier(world));
}

static void killed_in_finalize(void)
{
    if (rank == 1)
        ualarm(20000, 0);
    if (rank == 0)
        wait_for_ever();
}

static void fails_after_finalize(void)
{
    check(onward_finalize());
    if (rank == 1)
        exit(number);
    pause_for(150 * ONWARD_MILLISECOND);
    puts("results");
}

static void outlives(void)
{
    if (rank == 1)
        raise(SIGKILL);
    assert_int_equal(onward_recv(world, NULL, 0, 1, 0, NULL), ONWARD_ERR_PEER_LOST);
    check(rank == 0 ? onward_send(world, "on", 3, 2, 0)
                    : onward_recv(world, (char[3]){0}, 3, 0, 0, NULL));
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    puts("went on");
}

static void hangs(void)
{
    puts("up");
    if (rank == 2)
        pause();
    wait_for_ever();
}

static void runs(void)
{
    if (rank == 0)
        assert_int_equal(system(argument), 0);
    check(onward_barrier(world));
}

static void forks(void)
{
    pid_t child = fork();
    int status;
    if (child == 0) {
        if (number)
            pause();
        exit(0);
    }
    if (number)
        killed();
    assert_int_equal(waitpid(child, &status, 0), child);
    check(onward_barrier(world));
}

static void show_signal(int signal)
{
    const char *line = signal == SIGINT ? "INT\n" : signal == SIGTERM ? "TERM\n" : "USR1\n";
    if (signal == SIGUSR2 || write(STDOUT_FILENO, line, strlen(line)) < 0)
        _exit(5);
}

static void shows_signals(void)
{
    for (const int *each = (const int[]){SIGINT, SIGTERM, SIGUSR1, SIGUSR2, 0}; *each; each++)
        sigaction(*each, &(struct sigaction){.sa_handler = show_signal}, NULL);
    for (puts("up");;)
        pause();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } roles[] = {
#define ROLE(function) {#function, function}
        ROLE(hello),
        ROLE(app),
        ROLE(notes_then_killed),
        ROLE(exits),
        ROLE(aborts),
        ROLE(all_abort),
        ROLE(killed),
        ROLE(killed_and_noticed),
        ROLE(killed_in_transfer),
        ROLE(killed_in_collective),
        ROLE(killed_in_finalize),
        ROLE(fails_after_finalize),
        ROLE(outlives),
        ROLE(hangs),
        ROLE(runs),
        ROLE(forks),
        ROLE(shows_signals),
    };
    size_t role = 0;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setenv("ONWARD_MCA_hang_base_action", "ignore", 1); /* these jobs are the launcher's to end */
    if (getenv("BEFORE"))
        puts("before");
    for (; argc < 2 || strcmp(roles[role].name, argv[1]) != 0; role++)
        assert_true(role + 1 < COUNT(roles));
    argument = argc > 2 ? argv[2] : "0";
    number = (int)strtol(argument, NULL, 10);
    check(onward_init(getenv("SURVIVE") ? ONWARD_INIT_SURVIVE : 0, &world));
    rank = onward_group_rank(world);
    roles[role].play();
    check(onward_finalize());
    return 0;
}
