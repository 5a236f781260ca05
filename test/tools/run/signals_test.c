/* A launcher that is running: signals sent to it, and keys pressed at its terminal. */
#include "support/support.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { HUNG_MILLISECONDS = 60000 };

static pid_t launcher;
static int terminal, everyone;

/* Runs `onward-run ARGUMENTS` in the foreground of a new terminal. All that it starts holds the
 * far end of `everyone`. */
static void start(const char *arguments)
{
    char command[512];
    int ends[2];
    snprintf(command, sizeof command, "PATH=$1:$PATH; exec \"$0\" %s", arguments);
    terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_int_equal(unlockpt(terminal), 0);
    assert_int_equal(pipe(ends), 0);
    launcher = fork();
    if (launcher == 0) {
        struct termios modes;
        setsid();
        int fd = open(ptsname(terminal), O_RDWR | O_CLOEXEC);
        tcgetattr(fd, &modes);
        modes.c_lflag = (modes.c_lflag & ~(tcflag_t)ECHO) | NOFLSH;
        modes.c_oflag &= ~(tcflag_t)OPOST;
        tcsetattr(fd, TCSANOW, &modes);
        for (int standard = 0; standard < 3; standard++)
            dup2(fd, standard);
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
        execlp("sh", "sh", "-c", command, build_path("tools/onward-run"),
               build_path("test/tools/run"), NULL);
        _exit(127);
    }
    close(ends[1]);
    everyone = ends[0];
}

static ssize_t next_byte(int fd, char *byte)
{
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, HUNG_MILLISECONDS), 1);
    return read(fd, byte, 1);
}

static void expect(const char *text)
{
    char got[256] = "";
    for (size_t i = 0; text[i] && next_byte(terminal, &got[i]) == 1;)
        i++;
    assert_string_equal(got, text);
}

static void press(const char *keys)
{
    assert_int_equal(write(terminal, keys, strlen(keys)), strlen(keys));
}

/* Returns the launcher's wait status, once no process of the job is left. */
static int finish(void)
{
    int status;
    assert_int_equal(next_byte(everyone, &(char){0}), 0);
    assert_int_equal(waitpid(launcher, &status, 0), launcher);
    launcher = 0;
    return status;
}

static int clean_up(void **state)
{
    (void)state;
    if (launcher > 0 && kill(launcher, SIGKILL) == 0)
        waitpid(launcher, NULL, 0);
    close(terminal);
    close(everyone);
    return 0;
}

static void signals_arrive_once(void **state)
{
    start(*state);
    expect("up\nup\n");
    kill(launcher, SIGUSR1);
    expect("USR1\nUSR1\n");
    kill(launcher, SIGINT);
    expect("INT\nINT\n");
    kill(-launcher, SIGTERM);
    expect("TERM\nTERM\n");
    kill(launcher, SIGUSR2);
    expect("onward-run: rank");
    assert_int_equal(finish(), W_EXITCODE(5, 0));
}

static void a_second_ctrl_c_kills(void **state)
{
    start(*state);
    expect("up\nup\n");
    press("\3");
    expect("INT\nINT\n");
    pause_for(100 * ONWARD_MILLISECOND);
    press("\3");
    expect("onward-run: killed the job at the second interrupt\n");
    assert_int_equal(finish(), W_EXITCODE(0, SIGINT));
}

static void term_ends_the_job(void **state)
{
    start(*state);
    expect("up\nup\n");
    kill(launcher, SIGTERM);
    assert_int_equal(finish(), W_EXITCODE(128 + SIGTERM, 0));
}

static void a_slow_handler_finishes(void **state)
{
    start(*state);
    expect("up\nup\n");
    kill(launcher, SIGTERM);
    expect("saved\n");
    assert_int_equal(finish(), W_EXITCODE(128 + SIGTERM, 0));
}

static void sigkill_leaves_no_process(void **state)
{
    start(*state);
    expect("up\nup\n");
    kill(-launcher, SIGKILL);
    assert_int_equal(finish(), W_EXITCODE(0, SIGKILL));
}

static void ctrl_z_stops_the_job(void **state)
{
    int status;
    start(*state);
    expect("up\nup\n");
    press("\32");
    assert_int_equal(waitpid(launcher, &status, WUNTRACED), launcher);
    assert_true(WIFSTOPPED(status));
    kill(launcher, SIGCONT);
    expect("again\nagain\n");
    kill(launcher, SIGKILL);
    finish();
}

static void rank_0_talks_to_the_terminal(void **state)
{
    start(*state);
    expect("name? ");
    press("Ada\n");
    expect("Ada\n");
    press("\4");
    assert_int_equal(finish(), 0);
}

static void a_rank_that_takes_the_terminal_is_named(void **state)
{
    start(*state);
    expect("onward-run: rank 0 has stopped");
    kill(launcher, SIGKILL);
    finish();
}

#define CASE(function, arguments) \
    { \
#function ": " arguments, function, NULL, clean_up, (void *)(arguments) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(signals_arrive_once, "-n 2 rank shows_signals"),
        CASE(signals_arrive_once, "-n 2 sh -c 'timeout 99 rank shows_signals; exit $?'"),
        CASE(a_second_ctrl_c_kills, "-n 2 rank shows_signals"),
        CASE(term_ends_the_job, "-n 2 rank hangs"),
        CASE(term_ends_the_job, "-n 2 sh -c '(echo up; exec sleep 999); true'"),
        CASE(a_slow_handler_finishes,
             "-n 1 sh -c 'echo up; exec sleep 999' : -n 1 sh -c 'trap "
             "\"sleep 0.8; echo saved; exit\" TERM; (echo up; exec sleep 999) & wait'"),
        CASE(sigkill_leaves_no_process, "-n 2 rank hangs"),
        CASE(sigkill_leaves_no_process, "-n 2 sh -c 'sleep 999 & echo up; sleep 999; true'"),
        CASE(sigkill_leaves_no_process, "-n 2 sh -c 'setsid -w rank shows_signals; true'"),
        CASE(sigkill_leaves_no_process, "-n 1 \"$0\" -n 2 sh -c 'rank shows_signals; true'"),
        CASE(ctrl_z_stops_the_job,
             "-n 2 sh -c 'trap \"echo again\" CONT; (echo up; exec sleep 999) "
             "& wait; wait'"),
        CASE(rank_0_talks_to_the_terminal, "-n 2 sh -c '[ -t 1 ] || exit; [ $ONWARD_RANK = 1 ] || "
                                           "printf \"name? \"; cat'"),
        CASE(a_rank_that_takes_the_terminal_is_named, "-n 1 cat /dev/tty"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
