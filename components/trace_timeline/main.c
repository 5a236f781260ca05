/* onward-trace: looks after the folder of a timeline's parts, and makes one file of them. The file
 * is replaced only by a whole timeline. part.h says how a job uses it. */
#include "timeline.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".onward-parts"
#define LOCK "lock"
#define DRAFT "draft"

static const char usage[] = "usage: onward-trace FILE\n"
                            "       onward-trace --check FILE\n"
                            "\n"
                            "Writes the timeline FILE from what a job has left in FILE" SUFFIX ".\n"
                            "With --check, only tells whether a job could write it.\n";

static const char *given, *prefix = "onward-trace: ";
static char target[PATH_MAX], folder_path[PATH_MAX];

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%scannot write the timeline '%s': ", prefix, given);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

static int must(long result, const char *path)
{
    if (result < 0)
        die("%s: %s", path, strerror(errno));
    return (int)result;
}

/* A link is followed, so that it stays one. */
static void find_paths(void)
{
    char copy[PATH_MAX], parent[PATH_MAX];
    const char *name = strrchr(given, '/') ? strrchr(given, '/') + 1 : given;
    if (!*name)
        die("give the name of a file, such as run.json");
    snprintf(copy, sizeof copy, "%s", given);
    if (!realpath(given, target)) {
        const char *folder = dirname(copy);
        must(realpath(folder, parent) ? 0 : -1, folder);
        if (snprintf(target, sizeof target, "%s/%s", parent, name) >= (int)sizeof target)
            die("its path is too long");
    }
    if (snprintf(folder_path, sizeof folder_path, "%s" SUFFIX, target) >= (int)sizeof folder_path)
        die("its path is too long");
}

static void check_target(void)
{
    struct stat about;
    if (lstat(given, &about) != 0)
        return;
    if (stat(given, &about) != 0)
        die("it is a link that leads nowhere; create its file, or remove it");
    if (!S_ISREG(about.st_mode))
        die("it is %s; give the name of a file, such as run.json",
            S_ISDIR(about.st_mode) ? "a folder" : "a device or a pipe");
    must(access(target, W_OK), target);
}

/* Whoever works on the folder holds its lock until it exits. -1 if there is no folder. */
static int enter_folder(bool wait)
{
    struct stat about;
    int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        return -1;
    must(fstat(must(folder, folder_path), &about), folder_path);
    if (about.st_mode & S_IWOTH && about.st_uid != geteuid())
        die("%s is another user's", folder_path);
    int lock = openat(folder, LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock < 0 && errno == ENOENT)
        return -1;
    long locked = ONWARD_RETRY(fcntl(must(lock, folder_path), wait ? F_SETLKW : F_SETLK,
                                     &(struct flock){.l_type = F_WRLCK}));
    if (locked != 0 && (errno == EAGAIN || errno == EACCES))
        die("another job is writing it; choose another name");
    must(locked, "its file system gives no locks");
    return fstat(lock, &about) == 0 && about.st_nlink > 0 ? folder : -1;
}

static int make_folder(void)
{
    check_target();
    int folder;
    while ((folder = enter_folder(false)) < 0)
        must(mkdir(folder_path, 0700) == 0 || errno == EEXIST ? 0 : -1, folder_path);
    return folder;
}

static bool is_number(const char *name)
{
    return !name[strspn(name, "0123456789")];
}

static void remove_parts(int folder)
{
    DIR *entries = opendir(folder_path);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (is_number(entry->d_name))
            unlinkat(folder, entry->d_name, 0);
    if (entries)
        closedir(entries);
}

/* The folder stays if it has parts. */
static void leave_folder(int folder)
{
    unlinkat(folder, DRAFT, 0);
    unlinkat(folder, LOCK, 0);
    rmdir(folder_path);
}

static void replace_target(int folder, const struct timeline *timeline)
{
    struct stat old;
    check_target();
    int fd = openat(folder, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    FILE *stream = fdopen(must(fd, folder_path), "w");
    if (stat(target, &old) == 0)
        fchmod(fd, old.st_mode & 0777);
    if (stream)
        timeline_write(timeline, stream);
    if (!stream || ferror(stream) || fclose(stream) != 0 ||
        renameat(folder, DRAFT, AT_FDCWD, target) != 0) {
        const char *why = strerror(errno);
        leave_folder(folder);
        die("%s; its events are kept, so mend that and run `onward-trace %s`", why, target);
    }
}

static void assemble(int folder, bool watching)
{
    struct timeline timeline;
    if (timeline_read(folder, watching, &timeline))
        replace_target(folder, &timeline);
    remove_parts(folder);
    leave_folder(folder);
    if (timeline.dropped)
        fprintf(stderr,
                "%s%s lacks the %" PRIu64 " earliest events; to keep more, raise "
                "trace_timeline_memory%s",
                prefix, given, timeline.dropped, watching ? "" : "\n");
    timeline_free(&timeline);
}

/* A launcher waits for whoever holds its descriptors. */
static void close_inherited(void)
{
    DIR *entries = opendir("/proc/self/fd");
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(entries))
            close(fd);
    }
    if (entries)
        closedir(entries);
}

/* Standard input is a socket to rank 0. A zero byte ends each answer that is no error.
 * This outlives the job, so it leaves the rank's session, and lets requests to end pass. */
static void watch(void)
{
    if (must(fork(), "cannot start a process") > 0)
        _exit(EXIT_SUCCESS);
    setsid();
    close_inherited();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    int folder = make_folder();
    remove_parts(folder);
    fwrite(folder_path, strlen(folder_path) + 1, 1, stderr);
    for (char byte; ONWARD_RETRY(read(STDIN_FILENO, &byte, 1)) > 0;) {
    }
    assemble(folder, true);
    fputc('\0', stderr);
}

int main(int argc, char **argv)
{
    const char *option = argc > 1 && argv[1][0] == '-' ? argv[1] : "";
    bool watching = strcmp(option, "--watch") == 0, checking = strcmp(option, "--check") == 0;
    bool awaiting = strcmp(option, "--await") == 0; /* onward-run's, after any job */
    if (strcmp(option, "--version") == 0 || strcmp(option, "-V") == 0)
        return puts("onward-trace " PACKAGE_VERSION) < 0;
    if (argc != 2 + (watching || checking || awaiting) || (*option && argc == 2)) {
        bool asked = strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0;
        fputs(usage, asked ? stdout : stderr);
        return asked ? EXIT_SUCCESS : 2;
    }
    given = argv[argc - 1];
    if (watching) {
        prefix = "";
        dup2(STDIN_FILENO, STDERR_FILENO); /* only now, since the dynamic linker may write there */
    }
    signal(SIGXFSZ, SIG_IGN);
    find_paths();
    if (watching) {
        watch();
    } else if (checking) {
        leave_folder(make_folder());
    } else {
        int folder = enter_folder(true);
        if (folder >= 0)
            assemble(folder, false);
        else if (!awaiting && access(target, F_OK) != 0)
            die("no job has left events in %s", folder_path);
    }
    return EXIT_SUCCESS;
}
