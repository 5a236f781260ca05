/* What a component has done to the process, as /proc tells it; and small shared chores. */
#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STATUS_MAX = 8192 };

/* Sums a function over the numbered entries of a folder. */
static int sum_over(const char *folder, int (*function)(int number))
{
    DIR *entries = opendir(folder);
    if (!entries)
        fail("cannot read %s: %s", folder, strerror(errno));
    int sum = 0;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            sum += function((int)strtol(entry->d_name, NULL, 10));
    closedir(entries);
    return sum;
}

static int one(int number)
{
    (void)number;
    return 1;
}

static int is_inheritable(int fd)
{
    return !(fcntl(fd, F_GETFD) & FD_CLOEXEC);
}

/* Reads the status of a thread other than the first; false if there is no such thread now. */
static bool read_status(int thread, char *text, size_t size)
{
    snprintf(text, size, "/proc/self/task/%d/status", thread);
    FILE *status = thread == getpid() ? NULL : fopen(text, "re");
    if (!status)
        return false;
    text[fread(text, 1, size - 1, status)] = '\0';
    fclose(status);
    return !strstr(text, "\nThreads:\t0\n"); /* as one that is exiting says */
}

static int takes_signals(int thread)
{
    const unsigned long long usual = 1ULL << (SIGHUP - 1) | 1ULL << (SIGINT - 1) |
                                     1ULL << (SIGUSR1 - 1) | 1ULL << (SIGALRM - 1) |
                                     1ULL << (SIGTERM - 1) | 1ULL << (SIGCHLD - 1);
    char text[STATUS_MAX];
    const char *mask = read_status(thread, text, sizeof text) ? strstr(text, "\nSigBlk:") : NULL;
    return mask && (strtoull(mask + strlen("\nSigBlk:"), NULL, 16) & usual) != usual;
}

static int is_running(int thread)
{
    char text[STATUS_MAX];
    return read_status(thread, text, sizeof text) && strstr(text, "\nState:\tR");
}

static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        fail("cannot read /proc/self/maps: %s", strerror(errno));
    int count = 0;
    for (char mode[5]; fscanf(maps, "%*s %4s %*[^\n]", mode) == 1;)
        count += mode[3] == 's';
    fclose(maps);
    return count;
}

void census_take(struct census *census)
{
    *census = (struct census){
        .descriptors = sum_over("/proc/self/fd", one),
        .inheritable = sum_over("/proc/self/fd", is_inheritable),
        .threads = sum_over("/proc/self/task", one),
        .shared_mappings = count_shared_mappings(),
    };
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &census->actions[number]);
    pthread_sigmask(SIG_BLOCK, NULL, &census->blocked);
}

void expect_no_leak(const struct census *before, const char *culprit)
{
    /* A thread stays listed for a moment after it has been joined. */
    doing("waiting for a thread to end, which %s left running", culprit);
    while (sum_over("/proc/self/task", one) > before->threads)
        nap(ONWARD_MILLISECOND);
    struct census now;
    census_take(&now);
    if (now.descriptors > before->descriptors)
        fail("%s left descriptors open: %d", culprit, now.descriptors - before->descriptors);
    if (now.shared_mappings > before->shared_mappings)
        fail("%s left shared memory mapped", culprit);
}

void expect_manners(const struct census *before, const char *culprit)
{
    struct census now;
    census_take(&now);
    for (int number = 1; number < NSIG; number++) {
        if (now.actions[number].sa_handler != before->actions[number].sa_handler)
            fail("%s changed the handling of signal %d (%s)", culprit, number, strsignal(number));
        if (sigismember(&now.blocked, number) != sigismember(&before->blocked, number))
            fail("%s changed its caller's signal mask", culprit);
    }
    if (sum_over("/proc/self/task", takes_signals) > 0)
        fail("%s started a thread that does not block all signals", culprit);
    if (output_length() > 0)
        fail("%s wrote to standard output; use onward_log()", culprit);
}

void expect_close_on_exec(const struct census *before)
{
    int count = sum_over("/proc/self/fd", is_inheritable) - before->inheritable;
    if (count > 0)
        fail("descriptors that a program started by exec would inherit: %d", count);
}

bool other_threads_run(void)
{
    return sum_over("/proc/self/task", is_running) > 0;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        fail("onward-check is out of memory");
    return memory;
}

void nap(int64_t nanoseconds)
{
    nanosleep(&(struct timespec){nanoseconds / ONWARD_SECOND, nanoseconds % ONWARD_SECOND}, NULL);
}

void dither(uint64_t seed)
{
    uint64_t random = scramble(seed);
    int64_t end = onward_now() + ((int64_t)(random % 100000) >> (random >> 61));
    while (onward_now() < end) {
    }
}

uint64_t scramble(uint64_t value)
{
    for (int round = 0; round < 2; round++) {
        value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
        value ^= value >> 29;
    }
    return value;
}
