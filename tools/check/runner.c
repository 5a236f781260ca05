/* Starts a rule's processes, watches them, and gives them the means to report. */
#include "check.h"

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <onward/inspect.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOKS_A_SECOND = 10 };

struct board {
    atomic_ulong headway;
    atomic_bool decided;
    _Atomic enum verdict verdict;
    char why[WORDS_MAX];
    struct {
        char doing[WORDS_MAX / 2];
        atomic_int arrivals[LANES_MAX];
        atomic_bool dying, finished;
    } ranks[JOB_RANKS_MAX];
};

/* Tells the ranks of a job where the board is. */
#define BOARD_VARIABLE "ONWARD_CHECK_BOARD"

struct part part;
static struct board *board;

/* The ranks' side */

static _Noreturn void decide(enum verdict verdict, const char *why)
{
    /* The first to object is heard; the parent then ends the others. */
    if (atomic_exchange(&board->decided, true))
        for (;;)
            pause();
    if (verdict == FAILED && part.size > 1)
        snprintf(board->why, sizeof board->why, "rank %d: %.480s", part.rank, why);
    else
        snprintf(board->why, sizeof board->why, "%s", why);
    board->verdict = verdict;
    _exit(1);
}

void fail(const char *format, ...)
{
    char why[WORDS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    decide(FAILED, why);
}

void skip(const char *format, ...)
{
    char why[WORDS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    decide(SKIPPED, why);
}

void must(int status, const char *what)
{
    if (status < 0)
        fail("%s failed (%s): %s", what, onward_status_text(status), onward_last_error());
}

void headway(void)
{
    atomic_fetch_add_explicit(&board->headway, 1, memory_order_relaxed);
}

void doing(const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    vsnprintf(board->ranks[part.rank].doing, sizeof board->ranks->doing, format, arguments);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
    headway();
}

void arrive(int lane)
{
    board->ranks[part.rank].arrivals[lane]++;
}

bool all_arrived(int lane)
{
    for (int rank = 0; rank < part.size; rank++)
        if (!board->ranks[rank].dying &&
            board->ranks[rank].arrivals[lane] < board->ranks[part.rank].arrivals[lane])
            return false;
    return true;
}

void die(void)
{
    board->ranks[part.rank].dying = true;
    raise(SIGKILL);
    abort();
}

static const void *find_component(void)
{
    const struct onward_candidate *candidate;
    for (size_t i = 0; (candidate = onward_framework_candidate(part.framework, i)); i++)
        if (strcmp(candidate->component->name, part.component) == 0)
            return candidate->component->ops;
    return NULL;
}

/* Unless it is to be `alone`, the others are loaded as in a job, if that includes this one. */
static const void *load(bool alone)
{
    doing("loading the component");
    if (!alone && onward_framework_open(part.suite->framework, &part.framework) == ONWARD_OK) {
        if (find_component())
            return find_component();
        onward_framework_close(part.framework);
    }
    if (onward_param_set(part.suite->framework->name, part.component) != ONWARD_OK ||
        onward_framework_open(part.suite->framework, &part.framework) != ONWARD_OK)
        decide(UNLOADABLE, onward_last_error());
    if (!find_component())
        decide(UNLOADABLE, "that is not one component's name; onward-info lists them");
    return find_component();
}

static void check_settings(void)
{
    if (onward_params_check(onward_builtin_frameworks) != ONWARD_OK)
        decide(UNLOADABLE, onward_last_error());
}

const struct rule preflight = {"preflight", check_settings, 1};

void unload(void)
{
    doing("unloading the component");
    onward_framework_close(part.framework);
    part.framework = NULL;
}

size_t output_length(void)
{
    struct stat output;
    fflush(stdout);
    return fstat(STDOUT_FILENO, &output) == 0 ? (size_t)output.st_size : 0;
}

static void prepare_child(pid_t parent, int output)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(1);
    /* A component must cope with the default dispositions, whatever this tool inherited. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    dup2(output, STDOUT_FILENO);
}

static _Noreturn void play(const struct rule *rule)
{
    struct census before;
    census_take(&before);
    part.suite->prepare(load(!part.suite->may_be_layered || !rule->run || rule == &preflight));
    if (!rule->run) {
        expect_manners(&before, "loading");
        expect_no_leak(&before, "loading");
    } else if (part.rank < part.size) {
        rule->run();
    }
    unload();
    doing("exiting");
    board->ranks[part.rank].finished = true;
    exit(0);
}

/* Maps a file, or new memory if `fd` is -1. */
static void *share(size_t size, int fd)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (memory == MAP_FAILED)
        err(2, "cannot map memory");
    return memory;
}

void play_if_in_job(const struct rule *rule)
{
    const char *path = getenv(BOARD_VARIABLE), *rank = getenv("ONWARD_RANK");
    if (!path || !rank)
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        err(2, "cannot open %s", path);
    board = share(sizeof *board, fd);
    close(fd);
    part.rank = (int)strtol(rank, NULL, 10);
    part.size = rule->ranks;
    /* The component is asked first, and may build on the others. */
    char priority[WORDS_MAX];
    snprintf(priority, sizeof priority, "%s_%s_priority", part.suite->framework->name,
             part.component);
    must(onward_param_set(priority, "1000000"), "setting its priority");
    play(rule);
}

/* The parent's side */

static int file_in_memory(size_t size)
{
    int fd = memfd_create("onward-check", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0)
        err(2, "cannot make a file in memory");
    return fd;
}

/* Becomes the onward-run that lies beside this program. What it says goes to standard output. */
static _Noreturn void launch(const struct rule *rule, int board_fd)
{
    char self[PATH_MAX] = "", folder[PATH_MAX], launcher[PATH_MAX + 16], path[64], ranks[16];
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        decide(UNLOADABLE, "it cannot read /proc/self/exe");
    snprintf(launcher, sizeof launcher, "%s/onward-run",
             dirname(memcpy(folder, self, sizeof self)));
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getppid(), board_fd);
    snprintf(ranks, sizeof ranks, "%d", rule->ranks);
    setenv(BOARD_VARIABLE, path, 1);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    execl(launcher, launcher, "-n", ranks, self, "--rule", rule->name, part.suite->framework->name,
          part.component, (char *)NULL);
    decide(UNLOADABLE, "it needs onward-run, in the same folder as onward-check");
}

static void object(struct finding *finding, int rank, const char *what)
{
    size_t used = strlen(finding->why);
    finding->verdict = FAILED;
    snprintf(finding->why + used, sizeof finding->why - used, "%srank %d %s while %s",
             used ? "; " : "", rank, what, board->ranks[rank].doing);
}

/* Names the ranks of a job that have not come to their end, after the launcher's last line. */
static void judge_job(int output, struct finding *finding)
{
    char said[WORDS_MAX] = "";
    bool stuck = *finding->why;
    off_t end = lseek(output, 0, SEEK_END) - 1, length = MIN(end, (off_t)sizeof said - 1);
    if (!stuck && length > 0 && pread(output, said, (size_t)length, end - length) > 0)
        snprintf(finding->why, sizeof finding->why, "%s",
                 strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said);
    for (int rank = 0; rank < part.size; rank++)
        if (!board->ranks[rank].finished && !board->ranks[rank].dying)
            object(finding, rank, stuck ? "stuck" : "ended");
}

/* Whether the rule can go on after this rank's end. */
static bool judge_end(int rank, int status, struct finding *finding)
{
    char what[64];
    if (board->ranks[rank].dying || (status == 0 && board->ranks[rank].finished))
        return true;
    if (WIFEXITED(status) && board->verdict != PASSED)
        return false;
    if (WIFSIGNALED(status))
        snprintf(what, sizeof what, "died (%s)", strsignal(WTERMSIG(status)));
    else
        snprintf(what, sizeof what, "exited with status %d", WEXITSTATUS(status));
    object(finding, rank, what);
    return false;
}

/* Returns when every rank or the launcher has ended, one has objected, or headway has stopped. Time
 * is counted in looks, so that suspending the tool does not fail a rule. */
static void supervise(pid_t *ranks, bool job, int patience, const sigset_t *ended,
                      struct finding *finding)
{
    unsigned long seen = 0;
    for (int running = part.size, still = 0; running > 0;) {
        struct timespec look = {.tv_nsec = ONWARD_SECOND / LOOKS_A_SECOND};
        sigtimedwait(ended, NULL, &look);
        for (int rank = 0, status; rank < part.size; rank++) {
            if (!ranks[rank] || waitpid(ranks[rank], &status, WNOHANG) <= 0)
                continue;
            ranks[rank] = 0;
            running--;
            if (job || !judge_end(rank, status, finding))
                return;
        }
        if (job && board->verdict != PASSED)
            return;
        unsigned long now = board->headway;
        still = now == seen ? still + 1 : 0;
        seen = now;
        if (still > patience * LOOKS_A_SECOND) {
            snprintf(finding->why, sizeof finding->why, "nothing moved for %d s", patience);
            for (int rank = 0; !job && rank < part.size; rank++)
                if (ranks[rank])
                    object(finding, rank, "stuck");
            return;
        }
    }
}

void run_rule(const struct rule *rule, int patience, struct finding *finding)
{
    sigset_t ended;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, NULL);
    signal(SIGCHLD, SIG_DFL);

    *finding = (struct finding){.verdict = PASSED};
    int board_fd = file_in_memory(sizeof *board), output = file_in_memory(0);
    board = share(sizeof *board, board_fd);
    part.shared = share(part.suite->shared_size + 1, -1);
    part.size = rule->ranks;
    fflush(stdout);

    bool job = part.suite->needs_job && rule->ranks > 1;
    pid_t parent = getpid(), ranks[JOB_RANKS_MAX] = {0};
    for (part.rank = 0; part.rank < (job ? 1 : part.size); part.rank++) {
        ranks[part.rank] = fork();
        if (ranks[part.rank] < 0)
            err(2, "cannot start a process");
        if (ranks[part.rank] > 0)
            continue;
        prepare_child(parent, output);
        if (job)
            launch(rule, board_fd);
        play(rule);
    }
    supervise(ranks, job, patience, &ended, finding);
    if (job && board->verdict == PASSED)
        judge_job(output, finding);

    /* A rank that had crashed already is the likely cause of another's complaint. */
    for (int rank = 0, status; rank < part.size; rank++)
        if (ranks[rank] && kill(ranks[rank], SIGKILL) == 0 &&
            waitpid(ranks[rank], &status, 0) > 0 && WIFSIGNALED(status) &&
            WTERMSIG(status) != SIGKILL)
            judge_end(rank, status, finding);
    if (finding->verdict == PASSED) {
        finding->verdict = board->verdict;
        memcpy(finding->why, board->why, sizeof board->why);
    }
    close(output);
    close(board_fd);
    munmap(part.shared, part.suite->shared_size + 1);
    munmap(board, sizeof *board);
}
