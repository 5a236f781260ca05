/* Starting the ranks, and making sure that none outlives the launcher.
 *
 * Each rank leads a process group. That keeps the terminal's signals from reaching it twice, and
 * lets one kill() reach whatever it started. It gets no session of its own: the kernel may schedule
 * each session apart, and ranks that share a core could then not yield to each other. */
#include "run.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* Shared with the guard. An entry is cleared when it is over, since its number may be reused. */
static struct target {
    _Atomic pid_t group, member;
} * targets;
static pid_t guard;
static struct rlimit user_limit;

/* Takes all the descriptors that may be had. Ranks get the user's limit back. */
static void raise_descriptor_limit(const struct job *job)
{
    must(getrlimit(RLIMIT_NOFILE, &user_limit), "read the limit on descriptors");
    rlim_t needed = 3 * (rlim_t)job->size + 24;
    if (user_limit.rlim_max < needed)
        die(EXIT_FAILURE,
            "%d ranks need %ju file descriptors, and the limit is %ju; raise it with `ulimit -n`",
            job->size, (uintmax_t)needed, (uintmax_t)user_limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){user_limit.rlim_max, user_limit.rlim_max});
}

/* Nothing can be done about SIGKILL from inside, so another process waits for a pipe to close. */
void guard_start(const struct job *job)
{
    int lifeline[2];
    raise_descriptor_limit(job);
    targets = mmap(NULL, (size_t)job->size * sizeof *targets, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must_have(targets == MAP_FAILED ? NULL : targets);
    must(pipe2(lifeline, O_CLOEXEC), "make a pipe");
    guard = must(fork(), "start a process");
    if (guard > 0) {
        setpgid(guard, guard); /* out of reach of a signal to the launcher's group */
        close(lifeline[0]);
        return;
    }
    prctl(PR_SET_NAME, "onward-guard");
    close(STDIN_FILENO);
    close(lifeline[1]);
    for (char byte; read(lifeline[0], &byte, 1) < 0 && errno == EINTR;) {
    }
    for (int rank = 0; rank < job->size; rank++)
        signal_group(rank, SIGKILL);
    _exit(EXIT_SUCCESS);
}

void guard_member(int rank, pid_t member)
{
    targets[rank].member = member;
}

void guard_stop(void)
{
    if (waitpid(guard, NULL, WNOHANG) == 0 && kill(guard, SIGKILL) == 0)
        waitpid(guard, NULL, 0);
}

/* A wrapper such as `timeout` or gdb may have moved the member to another group. */
void signal_group(int rank, int signal)
{
    pid_t group = targets[rank].group, member = targets[rank].member;
    if (member > 0 && getpgid(member) != group)
        kill(member, signal);
    if (group > 0)
        kill(-group, signal);
}

bool any_group_left(const struct job *job)
{
    bool left = false;
    for (int rank = 0; rank < job->size; rank++) {
        struct target *target = &targets[rank];
        if (target->group && job->ranks[rank].reaped && kill(-target->group, 0) != 0)
            target->group = 0;
        left |= target->group != 0;
    }
    return left;
}

pid_t inspect_process(pid_t pid, unsigned long *flags)
{
    enum { PARENT_FIELD = 2, FLAGS_FIELD = 7 }; /* after the name */
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *at = strrchr(text, ')');
    pid_t parent = 0;
    for (int field = 1; at && field <= FLAGS_FIELD; field++)
        if ((at = strchr(at + 1, ' ')) && field == PARENT_FIELD)
            parent = (pid_t)strtol(at, NULL, 10);
    *flags = at ? strtoul(at, NULL, 10) : 0;
    return parent;
}

/* On a terminal, ranks write to one too, so that stdio gives up each line as it ends. */
static bool open_terminal(int ends[2])
{
    struct termios modes;
    struct winsize window;
    if (!isatty(STDOUT_FILENO) || (ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return false;
    if (unlockpt(ends[0]) != 0 ||
        (ends[1] = ioctl(ends[0], TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC)) < 0) {
        close(ends[0]);
        return false;
    }
    if (tcgetattr(ends[1], &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)OPOST;
        tcsetattr(ends[1], TCSANOW, &modes);
    }
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0)
        ioctl(ends[1], TIOCSWINSZ, &window);
    return true;
}

static struct failure start_rank(const struct job *job, int index, const int standard[3],
                                 const sigset_t *mask)
{
    setpgid(0, 0);
    targets[index].group = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* in case the guard is killed as well */
    for (int fd = 0; fd < 3; fd++)
        dup2(standard[fd], fd);
    setrlimit(RLIMIT_NOFILE, &user_limit);
    sigprocmask(SIG_SETMASK, mask, NULL);
    return become_rank(job, &job->ranks[index],
                       (struct position){index, job->size, index, job->size});
}

static void give_up(const struct job *job, struct failure failure)
{
    for (int rank = 0; rank < job->size; rank++)
        signal_group(rank, SIGKILL);
    for (int rank = 0; rank < job->size; rank++)
        waitpid(job->ranks[rank].pid, NULL, 0);
    guard_stop();
    die_of(job, &job->ranks[failure.rank], failure);
}

void spawn_ranks(struct job *job, const sigset_t *mask)
{
    int failures[2], input = input_for_rank_0();
    int nothing = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
    must(pipe2(failures, O_CLOEXEC), "make a pipe");
    fcntl(failures[1], F_SETFL, O_NONBLOCK); /* only the first is read */
    for (int index = 0; index < job->size; index++) {
        struct rank *rank = &job->ranks[index];
        int out[2], err[2];
        if (!open_terminal(out))
            must(pipe2(out, O_CLOEXEC), "make a pipe");
        must(pipe2(err, O_CLOEXEC), "make a pipe");
        rank->pid = must(fork(), "start a rank (see `ulimit -u`)");
        if (rank->pid == 0) {
            int standard[] = {index == 0 ? input : nothing, out[1], err[1]};
            struct failure failure = start_rank(job, index, standard, mask);
            _exit(write(failures[1], &failure, sizeof failure) < 0 ? EXIT_FAILURE : EXIT_NOT_FOUND);
        }
        /* The child does the same, and whichever comes first counts. */
        setpgid(rank->pid, rank->pid);
        targets[index].group = rank->pid;
        rank->out = out[0];
        rank->err = err[0];
        close(out[1]);
        close(err[1]);
    }
    /* With its input only in rank 0's hands, a writer learns when that rank stops reading. */
    if (input == STDIN_FILENO)
        dup2(nothing, input);
    else
        close(input);
    close(nothing);
    close(failures[1]);
    struct failure failure;
    if (ONWARD_RETRY(read(failures[0], &failure, sizeof failure)) == sizeof failure)
        give_up(job, failure);
    close(failures[0]);
}
