/* --trace. The job's own copy of onward-trace writes the file. The launcher makes sure beforehand
 * that it can, and afterwards that it has, so the file is there when the launcher exits. */
#include "run.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct stat before;

static int status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* Returns whether it succeeded; if not, it has said why. */
static bool run_onward_trace(const char *option, const char *file)
{
    int status = 0;
    char *path = format_text("%s/onward/onward-trace", library_folder());
    signal(SIGCHLD, SIG_DFL);
    pid_t child = must(fork(), "start onward-trace");
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        execl(path, path, option, file, (char *)NULL);
        die(EXIT_FAILURE, "cannot run '%s': %s", path, strerror(errno));
    }
    free(path);
    ONWARD_RETRY(waitpid(child, &status, 0));
    return status == 0;
}

void timeline_check(const struct job *job)
{
    if (!run_onward_trace("--check", job->timeline))
        _exit(EXIT_USAGE);
    stat(job->timeline, &before);
}

int timeline_await(const struct job *job, int status)
{
    struct stat after = {0};
    if (!run_onward_trace("--await", job->timeline))
        return status ? status : EXIT_FAILURE;
    stat(job->timeline, &after);
    if (after.st_ino == before.st_ino && after.st_ctime == before.st_ctime && status == 0)
        fprintf(stderr,
                "onward-run: '%s' was not written here: the job did not use Onward, or rank 0's "
                "host does not share that folder\n",
                job->timeline);
    return status;
}

void timeline_stay_behind(const struct job *job)
{
    static const int heard[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t set, original;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof heard / sizeof *heard; i++)
        sigaddset(&set, heard[i]);
    sigprocmask(SIG_BLOCK, &set, &original);
    pid_t child = must(fork(), "start the other launcher");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &original, NULL);
        return;
    }
    int status;
    /* What the terminal sends reaches the child by itself. */
    for (siginfo_t info; waitpid(child, &status, WNOHANG) == 0;)
        if (sigwaitinfo(&set, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
            kill(child, info.si_signo);
    _exit(timeline_await(job, status_of(status)));
}
