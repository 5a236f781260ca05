/* The life of a job: signals, deaths, whose fault it was, and the end. */
#include "run.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long the launcher waits, in milliseconds. Each wait ends early when its reason does. */
enum {
    FOR_LAST_WORDS = 100, /* for the other ranks to print why they are failing too */
    FOR_RESULTS = 1000,   /* the same after finalize, and for what ranks leave in the background */
    FOR_WRAPPER = 1000,   /* for a wrapper to pass on the status of its dead program */
    FOR_EXIT = 5000,      /* for a process that is on its way out */
    FOR_REPORTS = 2000,
    FOR_TERM = 500,
    FOR_CONSEQUENCES = 2000, /* an abort or exit this soon after a death is put down to it */
    FOR_REPEAT = 20,         /* timeout(1) signals its child and then its group: that counts once */
};

enum phase { RUNNING, REPORTING, GRACE, TERMINATING, KILLING, LINGERING, FLUSHING };

static struct {
    enum phase phase;
    int64_t deadline; /* of the phase */
    int64_t limit;    /* from --timeout */
    int status;
    char cause[4000]; /* said last, below the ranks' own output */
    int64_t last_death;
    bool asked_to_end; /* by a signal, which the ranks have been given */
    int interrupts;
    bool from_keyboard;
} life;

static int64_t after(int milliseconds)
{
    return onward_now() + milliseconds * ONWARD_MILLISECOND;
}

static void enter(enum phase phase, int milliseconds)
{
    life.phase = phase;
    life.deadline = after(milliseconds);
}

static void signal_all(const struct job *job, int signal)
{
    for (int rank = 0; rank < job->size; rank++)
        signal_group(rank, signal);
}

static void kill_all(const struct job *job)
{
    signal_all(job, SIGKILL);
    enter(KILLING, FOR_EXIT);
}

/* The first cause gives the job its status. */
ONWARD_PRINTF(2, 3) static void set_cause(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(life.cause, sizeof life.cause, format, arguments);
    va_end(arguments);
    if (!life.status)
        life.status = status;
}

static void say_cause(void)
{
    if (*life.cause)
        say("%s", life.cause);
    *life.cause = '\0';
}

void rank_failed(struct job *job, struct rank *rank)
{
    static int64_t latest; /* keeps the order under a coarse clock */
    int64_t now = onward_now();
    if (!rank->failed_at)
        rank->failed_at = latest = now > latest ? now : latest + 1;
    job->broken = true;
}

/* Whether the kernel is taking the process apart. Peers can notice that before its parent does. */
static bool is_dying(pid_t pid)
{
    unsigned long flags;
    return inspect_process(pid, &flags) && (flags & PF_EXITING);
}

static bool any_dying(const struct job *job)
{
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
        if (rank->stage == STAGE_JOINED && !rank->reaped && !rank->handled &&
            is_dying(rank->member))
            return true;
    return false;
}

/* Among ranks that fail together, the cause is the one that most looks like it, and then the first.
 * A rank that aborts stays alive until its failure is handled, so it cannot have caused a death. */
enum failure_kind { ABORTED, EXITED, KILLED };

static enum failure_kind failure_kind(const struct rank *rank)
{
    if (rank->abort_message)
        return ABORTED;
    bool killed = WIFSIGNALED(rank->wait_status) && WTERMSIG(rank->wait_status) != SIGABRT;
    return killed ? KILLED : EXITED;
}

static struct rank *next_failure(struct job *job)
{
    struct rank *best = NULL;
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        bool absent =
            rank->stage == STAGE_JOINED ? rank->member == rank->pid : job->waiting && !job->broken;
        if (rank->reaped &&
            (rank->wait_status != 0 || absent || (rank->refused_child && job->size > 1)))
            rank_failed(job, rank);
        if (rank->failed_at && !rank->handled &&
            (!best || failure_kind(rank) > failure_kind(best) ||
             (failure_kind(rank) == failure_kind(best) && rank->failed_at < best->failed_at)))
            best = rank;
    }
    return best;
}

/* Returns the status that the rank's end gives the job. */
static int describe_death(const struct rank *rank, char *text, size_t size)
{
    int status = WEXITSTATUS(rank->wait_status);
    if (WIFSIGNALED(rank->wait_status)) {
        int signal = WTERMSIG(rank->wait_status);
        snprintf(text, size, "was killed by signal %d (%s)%s", signal, strsignal(signal),
                 WCOREDUMP(rank->wait_status) ? " and dumped core" : "");
        return 128 + signal;
    }
    if (status > 128 && status < 128 + SIGSYS && rank->member && rank->member != rank->pid)
        snprintf(text, size, "exited with status %d, a wrapper's word for signal %d (%s)", status,
                 status - 128, strsignal(status - 128));
    else if (status)
        snprintf(text, size, "exited with status %d", status);
    else if (rank->stage == STAGE_JOINED || rank->stage == STAGE_QUIT)
        snprintf(text, size, "left without finalize; call onward_finalize() or MPI_Finalize()");
    else if (rank->refused_child)
        snprintf(text, size,
                 "exited without joining the job, and a program that it started was a job of one; "
                 "to give that one the rank's place, exec it");
    else
        snprintf(text, size, "exited without joining the job, while other ranks wait for it");
    return status ? status : EXIT_FAILURE;
}

static bool others_survive(const struct job *job)
{
    int survivors = 0;
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (rank->handled || (rank->reaped && rank->link < 0 && !rank->failed_at))
            continue;
        if (!rank->survives)
            return false;
        survivors++;
    }
    return survivors > 0;
}

static void handle_failure(struct job *job, struct rank *rank)
{
    int index = (int)(rank - job->ranks);
    char host[HOST_NAME_MAX + 1] = "", how[160], why[200];
    gethostname(host, sizeof host - 1);
    rank->handled = true;
    bool consequence = life.last_death && failure_kind(rank) != KILLED &&
                       rank->failed_at < life.last_death + FOR_CONSEQUENCES * ONWARD_MILLISECOND;
    if (rank->abort_message) {
        if (!consequence)
            set_cause(rank->abort_status, "rank %d on %s aborted with status %d: %s", index, host,
                      rank->abort_status, rank->abort_message);
        enter(GRACE, life.asked_to_end ? FOR_EXIT : FOR_LAST_WORDS);
        return;
    }
    int status = describe_death(rank, how, sizeof how);
    if (!consequence)
        set_cause(status, "rank %d on %s %s", index, host, how);
    if (status == 128 + SIGPIPE && output_was_closed())
        *life.cause = '\0'; /* as quiet as any command before `| head` */
    if (others_survive(job)) {
        say_cause();
        life.last_death = onward_now();
        int length = snprintf(why, sizeof why, "it %s", how);
        /* A rank that had finalized is missed only by a script's later programs. */
        for (struct rank *other = job->ranks; other < job->ranks + job->size; other++)
            if (other != rank && (rank->stage != STAGE_FINALIZED || other->joins > rank->joins))
                link_tell(other, ONWARD_LAUNCH_LOST, index, why, (size_t)length);
        signal_group(index, SIGKILL);
    } else if (life.asked_to_end) {
        enter(GRACE, FOR_EXIT);
    } else if (rank->stage == STAGE_FINALIZED) {
        enter(GRACE, FOR_RESULTS);
    } else {
        enter(GRACE, WIFSIGNALED(rank->wait_status) ? 0 : FOR_LAST_WORDS);
    }
}

static void ask_for_reports(struct job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        rank->owes_report = rank->link >= 0;
        link_tell(rank, ONWARD_LAUNCH_REPORT, 0, NULL, 0);
    }
    set_cause(EXIT_TIMEOUT, "the job timed out after %g s", (double)job->timeout / 1e9);
    enter(REPORTING, FOR_REPORTS);
}

static void name_silent_ranks(const struct job *job)
{
    bool any_joined = false;
    for (int index = 0; index < job->size; index++)
        any_joined |= job->ranks[index].stage == STAGE_JOINED;
    for (int index = 0; any_joined && index < job->size; index++) {
        const struct rank *rank = &job->ranks[index];
        if (rank->owes_report)
            say("rank %d (process %d) did not report: it is busy or blocked outside Onward", index,
                rank->member);
        else if (rank->stage == STAGE_OUTSIDE && !rank->reaped)
            say("rank %d (process %d) has not joined the job", index, rank->pid);
    }
}

static void check_ranks(struct job *job)
{
    life.deadline = life.limit;
    for (struct rank *rank; life.phase == RUNNING && (rank = next_failure(job));) {
        bool wrapped = rank->stage == STAGE_JOINED && rank->member != rank->pid;
        int64_t due = rank->failed_at + (wrapped ? FOR_WRAPPER : FOR_EXIT) * ONWARD_MILLISECOND;
        if (onward_now() < due && (!(rank->reaped || rank->abort_message) || any_dying(job))) {
            life.deadline = due;
            return;
        }
        handle_failure(job, rank);
    }
    bool alive = false;
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
        alive |= !rank->reaped || rank->link >= 0;
    if (life.phase == RUNNING && !alive)
        enter(life.status ? GRACE : LINGERING, FOR_RESULTS);
    else if (life.phase == RUNNING && onward_now() >= life.limit)
        ask_for_reports(job);
}

/* Moves the job towards its end, as far as it can go now. */
static void advance(struct job *job)
{
    bool left = any_group_left(job), reports_owed = false;
    if (life.phase == RUNNING)
        check_ranks(job);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        left |= rank->link >= 0;
        reports_owed |= rank->owes_report;
        if (life.phase != RUNNING && rank->abort_message && rank->link >= 0)
            shutdown(rank->link, SHUT_WR);
    }
    if (life.phase == RUNNING || life.phase == FLUSHING)
        return;
    bool due = onward_now() >= life.deadline;
    if (!left || (due && life.phase >= KILLING)) {
        guard_stop();
        say_cause();
        output_finish();
        enter(FLUSHING, FOR_RESULTS);
        /* Output waits for its reader, unless the user wanted the job to end. */
        if (!(life.asked_to_end && life.status) && life.deadline < life.limit)
            life.deadline = life.limit;
    } else if (due && (life.phase == TERMINATING || (life.phase == GRACE && life.asked_to_end))) {
        kill_all(job);
    } else if (due || (life.phase == REPORTING && !reports_owed)) {
        if (life.phase == REPORTING)
            name_silent_ranks(job);
        signal_all(job, SIGTERM);
        signal_all(job, SIGCONT);
        enter(TERMINATING, FOR_TERM);
    }
}

static void reap(struct job *job)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
            if (rank->pid != pid || rank->reaped)
                continue;
            if (!WIFSTOPPED(status)) {
                rank->reaped = true;
                rank->wait_status = status;
            } else if (WSTOPSIG(status) == SIGTTIN || WSTOPSIG(status) == SIGTTOU) {
                say("rank %d has stopped, since it used /dev/tty; ranks can use only their "
                    "standard input and output",
                    (int)(rank - job->ranks));
            }
        }
    }
}

/* A program that has joined gets the signal alone: its wrapper might die of it, or repeat it. */
static void forward(const struct job *job, int signal)
{
    for (int index = 0; index < job->size; index++) {
        const struct rank *rank = &job->ranks[index];
        if (rank->link >= 0 && rank->member > 0)
            kill(rank->member, signal);
        else
            signal_group(index, signal);
    }
}

static void on_request_to_end(struct job *job, const struct signalfd_siginfo *info)
{
    static int64_t repeats_until[NSIG];
    int signal = (int)info->ssi_signo;
    struct sigaction inherited;
    sigaction(signal, NULL, &inherited);
    /* Under nohup, or behind a script's &, what the terminal sends is not meant for this job. */
    if (inherited.sa_handler == SIG_IGN && (signal == SIGHUP || info->ssi_code == SI_KERNEL))
        return;
    if (onward_now() < repeats_until[signal])
        return;
    repeats_until[signal] = after(FOR_REPEAT);
    life.asked_to_end = true;
    life.from_keyboard |= signal == SIGINT && info->ssi_code == SI_KERNEL;
    if (life.phase == FLUSHING) {
        life.status = life.status ? life.status : 128 + signal;
        life.deadline = 0;
    } else if (signal == SIGINT && ++life.interrupts > 1) {
        if (!*life.cause)
            set_cause(128 + SIGINT, "killed the job at the second interrupt");
        kill_all(job);
    } else {
        forward(job, signal);
    }
}

static void on_other_mpi(void)
{
    if (life.phase != RUNNING)
        return;
    set_cause(
        EXIT_CANNOT_RUN,
        "a rank is a program of another MPI, so each would be a job of one; link it dynamically "
        "and leave launch_base_redirect on, or build it with onward-mpicc");
    enter(GRACE, 0);
}

static void take_signals(struct job *job, int signals)
{
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        switch (info.ssi_signo) {
        case SIGCHLD:
            reap(job);
            break;
        case SIGTSTP:
            signal_all(job, SIGTSTP);
            raise(SIGSTOP);
            signal_all(job, SIGCONT);
            break;
        case SIGUSR1:
        case SIGUSR2:
            forward(job, (int)info.ssi_signo);
            break;
        default:
            on_request_to_end(job, &info);
        }
    }
}

/* The dispositions stay as they were, for the ranks to inherit. */
static int catch_signals(sigset_t *original)
{
    static const int caught[] = {SIGCHLD, SIGINT,  SIGTERM, SIGHUP,
                                 SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
        sigaddset(&set, caught[i]);
    int fd = must(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "catch signals");
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGTTIN);
    sigprocmask(SIG_BLOCK, &set, original);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the ranks' statuses would be lost */
    return fd;
}

static int milliseconds_until(int64_t deadline)
{
    int64_t left = (deadline - onward_now()) / ONWARD_MILLISECOND + 1;
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

int run_job(struct job *job)
{
    sigset_t mask;
    int signals = catch_signals(&mask);
    guard_start(job);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* to hear when a rank's orphans end */
    int links = links_open(), other_mpi = listen_for_other_mpi(job);
    life.deadline = life.limit = job->timeout ? onward_now() + job->timeout : ONWARD_FOREVER;
    spawn_ranks(job, &mask);
    struct pollfd polled[] = {
        {output_start(job), POLLIN}, {signals, POLLIN}, {links, POLLIN}, {other_mpi, POLLIN}};
    while (!polled[0].revents && (life.phase != FLUSHING || onward_now() < life.deadline)) {
        poll(polled, sizeof polled / sizeof *polled, milliseconds_until(life.deadline));
        /* In this order, whatever a reaped rank said has been heard before its end is handled. */
        take_signals(job, signals);
        links_serve(job);
        if (polled[3].revents) {
            polled[3].fd = -1;
            on_other_mpi();
        }
        advance(job);
    }
    if (job->timeline)
        life.status = timeline_await(job, life.status);
    if (life.from_keyboard && life.status == 128 + SIGINT) {
        /* A shell leaves its loop or script only if the command died of the interrupt. */
        raise(SIGINT);
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    }
    if (life.status)
        return life.status;
    return !polled[0].revents ? EXIT_TIMEOUT : output_was_lost() ? EXIT_FAILURE : EXIT_SUCCESS;
}
