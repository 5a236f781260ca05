#include "support/support.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define HUNG_AFTER (120 * ONWARD_SECOND)

void support_assert_ok(int status, const char *call, const char *file, int line)
{
    if (status == ONWARD_OK)
        return;
    print_error("%s: %s: %s\n", call, onward_status_text(status), onward_last_error());
    _fail(file, line);
}

void support_assert_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    fprintf(stderr, "expected \"%s\" in:\n%s\n", part, text);
    _fail(file, line);
}

static const char *path_in(const char *folder, const char *relative)
{
    static char paths[8][PATH_MAX];
    static size_t next;
    char *path = paths[next++ % COUNT(paths)];
    snprintf(path, PATH_MAX, "%s/%s", folder, relative);
    return path;
}

const char *build_path(const char *relative)
{
    return path_in(BUILD_DIR, relative);
}

const char *source_path(const char *relative)
{
    return path_in(SOURCE_DIR, relative);
}

const char *own_path(void)
{
    static char path[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", path));
    return path;
}

uint64_t random_next(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 33;
}

static unsigned char pattern(size_t at, uint64_t seed)
{
    return (unsigned char)(seed * 31 + at * 7 + (at >> 8) + (at >> 16) + (at >> 24) + (at >> 32));
}

void paint(void *buffer, size_t length, uint64_t seed)
{
    for (size_t at = 0; at < length; at++)
        ((unsigned char *)buffer)[at] = pattern(at, seed);
}

void assert_painted(const void *buffer, size_t length, uint64_t seed)
{
    for (size_t at = 0; at < length; at++)
        if (((const unsigned char *)buffer)[at] != pattern(at, seed))
            fail_msg("byte %zu of %zu is wrong", at, length);
}

void pause_for(int64_t nanoseconds)
{
    struct timespec left = {nanoseconds / ONWARD_SECOND, nanoseconds % ONWARD_SECOND};
    while (nanosleep(&left, &left) != 0) {
    }
}

size_t heap_in_use(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return (size_t)heap.uordblks + (size_t)heap.hblkhd;
}

static char *contents(int fd)
{
    size_t length = (size_t)lseek(fd, 0, SEEK_END);
    char *text = calloc(1, length + 1);
    assert_int_equal(pread(fd, text, length, 0), length);
    close(fd);
    return text;
}

/* A list of the leaks that were overlooked would spoil the tests that read standard error. */
ONWARD_API const char *__lsan_default_options(void);
const char *__lsan_default_options(void)
{
    return "suppressions='" SOURCE_DIR "/test/support/leaks':print_suppressions=0";
}

struct outcome run_command(const char *const *words)
{
    setenv("LSAN_OPTIONS", __lsan_default_options(), 0); /* for programs without this file */
    int out = memfd_create("out", MFD_CLOEXEC), err = memfd_create("err", MFD_CLOEXEC), status;
    fcntl(out, F_SETFL, O_APPEND);
    fcntl(err, F_SETFL, O_APPEND);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
    pid_t child;
    assert_int_equal(posix_spawnp(&child, words[0], &files, NULL, (char **)words, environ), 0);
    posix_spawn_file_actions_destroy(&files);

    int64_t deadline = onward_now() + HUNG_AFTER * (getenv("LONG") ? 5 : 1);
    bool hung = false;
    while (waitpid(child, &status, WNOHANG) == 0) {
        pause_for(ONWARD_MILLISECOND);
        if ((hung = onward_now() > deadline))
            kill(child, SIGKILL);
    }
    struct outcome outcome = {
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .out = contents(out),
        .err = contents(err),
    };
    if (hung)
        fail_msg("%s hung:\n%s", words[0], outcome.err);
    return outcome;
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->out);
    free(outcome->err);
}
