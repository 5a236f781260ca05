#include "hang/threads.h"

#include "progress/blocked.h"

#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/futex.h>, which not every C library has. */
enum { FUTEX_WAIT = 0, FUTEX_WAIT_BITSET = 9, FUTEX_COMMAND = 0x7f, FUTEX_PRIVATE = 0x80 };

/* One beyond this counts as the program's, which is the safe side. */
enum { OWN_THREADS_MAX = 256 };
#define OWN_NAME "onward-" /* the start of it */

static _Atomic pid_t own_threads[OWN_THREADS_MAX];
static atomic_int own_count;
static struct dirent **threads_before;
static int count_before;
static char name_before[16];

static int is_thread(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int list_threads(struct dirent ***threads)
{
    *threads = NULL;
    return scandir("/proc/self/task", threads, is_thread, NULL);
}

static void free_threads(struct dirent **threads, int count)
{
    for (int i = 0; i < count; i++)
        free(threads[i]);
    free(threads);
}

static pid_t id_of(const struct dirent *entry)
{
    return (pid_t)strtol(entry->d_name, NULL, 10);
}

static bool read_about(pid_t thread, const char *name, char *text, size_t capacity)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, capacity - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return *text;
}

/* Another thread of the program's may start one meanwhile. A thread inherits its name, so then the
 * caller takes one that marks its offspring. */
void ow_own_threads_begin(void)
{
    count_before = list_threads(&threads_before);
    if (count_before > 1 && prctl(PR_GET_NAME, name_before) == 0)
        prctl(PR_SET_NAME, OWN_NAME "init");
}

static bool was_started_by_caller(const struct dirent *thread)
{
    char name[sizeof OWN_NAME];
    for (int i = 0; i < count_before; i++)
        if (strcmp(thread->d_name, threads_before[i]->d_name) == 0)
            return false;
    return count_before == 1 ||
           (read_about(id_of(thread), "comm", name, sizeof name) && strcmp(name, OWN_NAME) == 0);
}

void ow_own_threads_end(void)
{
    struct dirent **threads = NULL;
    int count = count_before > 0 ? list_threads(&threads) : 0;
    for (int i = 0; i < count && own_count < OWN_THREADS_MAX; i++)
        if (was_started_by_caller(threads[i]))
            own_threads[own_count++] = id_of(threads[i]);
    if (count_before > 1 && *name_before)
        prctl(PR_SET_NAME, name_before);
    free_threads(threads, count);
    free_threads(threads_before, count_before);
}

static const char *field_of(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return line ? line + strlen(name) : "";
}

/* An id may have been used again, but the library's threads block every signal. */
static bool is_own(pid_t thread, const char *status)
{
    const uint64_t usual = 0x7fffffff & ~(1U << (SIGKILL - 1) | 1U << (SIGSTOP - 1));
    for (int i = 0; i < own_count; i++)
        if (own_threads[i] == thread)
            return (strtoull(field_of(status, "\nSigBlk:\t"), NULL, 16) & usual) == usual;
    return false;
}

static bool is_private_memory(uint64_t address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *rest;
    bool found = false;
    for (size_t capacity = 0; maps && !found && getline(&line, &capacity, maps) > 0;)
        found = strtoull(line, &rest, 16) <= address && address < strtoull(rest + 1, &rest, 16) &&
                rest[sizeof " rwx" - 1] == 'p';
    free(line);
    if (maps)
        fclose(maps);
    return found;
}

/* Mutexes, condition variables, semaphores and joins all end in a futex. With no timeout, and in
 * private memory, only another thread of this process can end the wait. */
static bool is_parked(pid_t thread)
{
    enum { NUMBER, ADDRESS, OPERATION, VALUE, TIMEOUT, WORDS };
    char text[256], *rest = text;
    uint64_t words[WORDS];
    read_about(thread, "syscall", text, sizeof text);
    for (int i = 0; i < WORDS; i++)
        words[i] = strtoull(rest, &rest, 0);
    uint64_t command = words[OPERATION] & FUTEX_COMMAND;
    return words[NUMBER] == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           !words[TIMEOUT] &&
           (words[OPERATION] & FUTEX_PRIVATE || is_private_memory(words[ADDRESS]));
}

/* Fortran's runtime and the sanitizers catch these, only to say where a process died. */
static bool is_fatal(int number)
{
    static const int fatal[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                SIGFPE,  SIGSEGV, SIGSYS,  SIGXCPU, SIGXFSZ};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (number == fatal[i])
            return true;
    return false;
}

/* A handler may post a semaphore. Python always has one for SIGINT, but Python's wake the main
 * thread alone. */
static bool signal_may_wake(pid_t thread)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        bool caught = !is_fatal(number) && sigaction(number, NULL, &action) == 0 &&
                      action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
        if (caught && (thread == getpid() || !ow_is_python_code((uintptr_t)action.sa_handler)))
            return true;
    }
    return false;
}

struct findings {
    uint64_t fingerprint;
    bool program_sleeps, library_runs;
};

static enum ow_threads look_at(pid_t thread, struct findings *findings)
{
    char status[8 << 10];
    if (!read_about(thread, "status", status, sizeof status))
        return OW_THREADS_BUSY; /* it has just ended */
    char state = *field_of(status, "\nState:\t");
    if (state == 'Z')
        return OW_THREADS_PARKED;
    if (is_own(thread, status)) {
        findings->library_runs |= state != 'S' && thread != syscall(SYS_gettid);
        return OW_THREADS_PARKED;
    }
    if (state != 'S')
        return OW_THREADS_BUSY;
    const char *sleeps = field_of(status, "\nvoluntary_ctxt_switches:\t");
    findings->fingerprint += ((uint64_t)thread << 32) + strtoull(sleeps, NULL, 10);
    findings->program_sleeps = true;
    return *sleeps && is_parked(thread) && !signal_may_wake(thread) ? OW_THREADS_PARKED
                                                                    : OW_THREADS_ASLEEP;
}

static bool is_waiting(onward_context *context, pid_t thread)
{
    ONWARD_LIST_EACH (node, ow_waiters(context))
        if (ow_waiter_at(node)->thread == thread)
            return true;
    return false;
}

enum ow_threads ow_look_at_threads(onward_context *context, uint64_t *fingerprint)
{
    struct dirent **threads;
    int count = list_threads(&threads), waiting = 0;
    enum ow_threads worst = OW_THREADS_PARKED;
    struct findings findings = {0};
    for (int i = 0; i < count && worst != OW_THREADS_BUSY; i++) {
        if (is_waiting(context, id_of(threads[i]))) {
            waiting++;
            continue;
        }
        enum ow_threads found = look_at(id_of(threads[i]), &findings);
        worst = OW_MAX(worst, found);
    }
    free_threads(threads, count);
    *fingerprint = findings.fingerprint;
    /* With no waiter among them, this /proc is missing or that of another namespace. And a thread
     * may be parked until one of the library's has finished, as when it joins a helper. */
    bool unsure = waiting == 0 || (findings.program_sleeps && findings.library_runs);
    return unsure ? OW_MAX(worst, OW_THREADS_ASLEEP) : worst;
}
