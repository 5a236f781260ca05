/* trace_timeline: gives each rank a part to record in, and the ranks one clock. See part.h. */
#include "record.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <onward/message.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SMALLEST_RING = 64 << 10,
    PINGS = 16,
    TAG =
        0, /* a reserved one would shift the numbers that reports give the program's collectives */
};

static const char *file;
static int64_t memory;

static const struct onward_param params[] = {
    {"file", ONWARD_PARAM_STRING, &file, "onward-trace.json", .level = 1,
     .help = "Where the timeline goes, as rank 0 sees it"},
    {"memory", ONWARD_PARAM_SIZE, &memory, "64MiB", .max = INT64_C(1) << 40, .level = 2,
     .help = "Room for the latest events, shared evenly among the ranks; each gets at least 64KiB"},
    {0},
};

/* What rank 0 tells each rank. */
struct orders {
    int64_t origin;
    int64_t skew; /* the rank's clock, less rank 0's */
    uint64_t capacity;
    char folder[PATH_MAX];
};

static const struct onward_trace_setup *job;
static struct orders orders;
static struct part *part;
static int part_fd = -1; /* it stays so for a part that is only in memory */
static int watcher = -1; /* rank 0's socket to onward-trace */

static size_t part_size(void)
{
    return sizeof *part + orders.capacity * sizeof *part->ring;
}

static int open_part(int rank, int flags)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%d", orders.folder, rank);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

/* Reads what the watcher says, up to a zero byte. Returns whether one came. */
static bool hear_watcher(char text[PATH_MAX])
{
    size_t length = 0;
    for (char byte; ONWARD_RETRY(read(watcher, &byte, 1)) == 1;) {
        text[length] = byte;
        if (!byte)
            return true;
        length += length < PATH_MAX - 1;
    }
    text[length - (length && text[length - 1] == '\n')] = '\0';
    return false;
}

/* A forked child does this too, or the watcher would wait for it after a crash. */
static void hang_up(void)
{
    if (watcher >= 0)
        close(watcher);
    watcher = -1;
}

/* The program lies beside this component. It leaves its caller's session at once, by a fork. */
static int start_watcher(void)
{
    Dl_info self;
    char path[PATH_MAX];
    int ends[2];
    if (!dladdr(params, &self) || (errno = pthread_atfork(NULL, NULL, hang_up)) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return onward_fail_errno("cannot start onward-trace");
    snprintf(path, sizeof path, "%.*s/onward-trace",
             (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
    const char *words[] = {path, "--watch", file, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
    pid_t child;
    int error = posix_spawn(&child, path, &actions, NULL, (char **)(uintptr_t)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    watcher = ends[0];
    errno = error;
    if (error)
        return onward_fail_errno("cannot run %s", path);
    ONWARD_RETRY(waitpid(child, NULL, 0));
    if (hear_watcher(orders.folder))
        return ONWARD_OK;
    return *orders.folder
               ? onward_fail(ONWARD_ERR_PARAM, "%s", orders.folder)
               : onward_fail(ONWARD_ERR_SYSTEM, "%s did not start; run it to see why", path);
}

/* Another host may lack the folder, or have one of its own under that name. */
static bool sees_folder(void)
{
    int64_t origin = 0;
    int fd = open_part(0, O_RDONLY);
    if (fd < 0)
        return false;
    bool same = pread(fd, &origin, sizeof origin, offsetof(struct part, origin)) > 0 &&
                origin == orders.origin;
    close(fd);
    return same;
}

/* The blocks are taken now, since a store that found the disk full would end the rank. */
static int create_part_file(void)
{
    if ((part_fd = open_part(job->rank, O_RDWR | O_CREAT | O_EXCL)) < 0 ||
        fcntl(part_fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0 ||
        (errno = posix_fallocate(part_fd, 0, (off_t)part_size())))
        return onward_fail(ONWARD_ERR_SYSTEM,
                           "cannot keep %zu bytes in %s: %s; lower trace_timeline_memory, or trace "
                           "to another folder",
                           part_size(), orders.folder, strerror(errno));
    return ONWARD_OK;
}

static int make_part(void)
{
    int status = job->rank == 0 || sees_folder() ? create_part_file() : ONWARD_OK;
    if (status != ONWARD_OK)
        return status;
    void *mapped = mmap(NULL, part_size(), PROT_READ | PROT_WRITE,
                        part_fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, part_fd, 0);
    if (mapped == MAP_FAILED)
        return onward_fail_errno("cannot map %zu bytes; lower trace_timeline_memory", part_size());
    part = mapped;
    part->origin = orders.origin;
    part->ranks = job->size;
    part->capacity = orders.capacity;
    gethostname(part->host, sizeof part->host - 1);
    part->magic = PART_MAGIC;
    if (job->rank == 0 && job->size > 1)
        msync(part, offsetof(struct part, open), MS_SYNC); /* for sees_folder() on other hosts */
    record_into(part, orders.origin + orders.skew);
    return ONWARD_OK;
}

/* Cristian's algorithm: the quickest round trip bounds the error by half its length. */
static int measure_skew(int rank, int64_t *skew)
{
    int status = ONWARD_OK;
    int64_t quickest = ONWARD_FOREVER, theirs = 0;
    for (int ping = 0; ping < PINGS && status == ONWARD_OK; ping++) {
        int64_t sent = onward_now();
        status = onward_send(job->world, NULL, 0, rank, TAG);
        if (status == ONWARD_OK)
            status = onward_recv(job->world, &theirs, sizeof theirs, rank, TAG, NULL);
        int64_t trip = onward_now() - sent;
        if (trip < quickest)
            *skew = theirs - (sent + trip / 2);
        quickest = MIN(quickest, trip);
    }
    return status;
}

static int give_orders(void)
{
    int64_t *skews = calloc((size_t)job->size, sizeof *skews);
    if (!skews)
        return onward_fail_errno("cannot line up the clocks");
    orders = (struct orders){.origin = onward_now(),
                             .capacity = (uint64_t)MAX(memory / job->size, SMALLEST_RING) /
                                         sizeof *part->ring};
    int status = start_watcher();
    if (status == ONWARD_OK)
        status = make_part();
    for (int rank = 1; rank < job->size && status == ONWARD_OK; rank++) {
        if (job->hosts[rank] == rank)
            status = measure_skew(rank, &skews[rank]);
        orders.skew = skews[job->hosts[rank]];
        if (status == ONWARD_OK)
            status = onward_send(job->world, &orders, sizeof orders, rank, TAG);
    }
    free(skews);
    /* The job has started only if every rank has a part. */
    for (int rank = 1; rank < job->size && status == ONWARD_OK; rank++)
        status = onward_recv(job->world, NULL, 0, rank, TAG, NULL);
    if (status == ONWARD_OK)
        part->started = true;
    return status;
}

static int take_orders(void)
{
    int status = ONWARD_OK, pings = job->hosts[job->rank] == job->rank ? PINGS : 0;
    while (pings-- > 0 && status == ONWARD_OK)
        if ((status = onward_recv(job->world, NULL, 0, 0, TAG, NULL)) == ONWARD_OK)
            status = onward_send(job->world, &(int64_t){onward_now()}, sizeof(int64_t), 0, TAG);
    if (status == ONWARD_OK)
        status = onward_recv(job->world, &orders, sizeof orders, 0, TAG, NULL);
    if (status == ONWARD_OK)
        status = make_part();
    return status == ONWARD_OK ? onward_send(job->world, NULL, 0, 0, TAG) : status;
}

/* This frees its lock too. */
static void close_part(void)
{
    if (part)
        munmap(part, part_size());
    if (part_fd >= 0)
        close(part_fd);
    part = NULL;
    part_fd = -1;
}

static int start(const struct onward_trace_setup *setup)
{
    job = setup;
    int status = job->rank == 0 ? give_orders() : take_orders();
    if (status != ONWARD_OK) {
        close_part();
        hang_up();
    }
    return status;
}

static void keep_part(int rank, const void *data, size_t length, void *unused)
{
    (void)unused;
    if (!length)
        return;
    int fd = open_part(rank, O_WRONLY | O_CREAT | O_EXCL);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");
    bool written = stream && fwrite(data, length, 1, stream) == 1;
    if (!stream || fclose(stream) != 0 || !written)
        onward_log("trace_timeline: cannot keep rank %d's events in %s: %s", rank, orders.folder,
                   strerror(errno));
}

static int finish(void)
{
    char said[PATH_MAX];
    int status = job->gather(part, part_fd < 0 ? part_extent(part) : 0, keep_part, NULL);
    if (status != ONWARD_OK && !part->recorded)
        part->started = false; /* a later tracer could not start */
    close_part();
    if (watcher < 0)
        return status;
    shutdown(watcher, SHUT_WR);
    /* If the job is breaking up, the other ranks keep their locks until this one has gone. */
    if (status == ONWARD_OK) {
        bool written = hear_watcher(said);
        if (*said)
            onward_log("trace_timeline: %s", said);
        else if (!written)
            status = onward_fail(ONWARD_ERR_SYSTEM, "its watcher was killed; run `onward-trace %s`",
                                 file);
    }
    hang_up();
    return status == ONWARD_ERR_PEER_LOST ? ONWARD_OK : status;
}

static const struct onward_tracer tracer = {
    .size = sizeof tracer, .start = start, .event = record_event, .finish = finish};

ONWARD_COMPONENT(trace, timeline) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "trace",
    .name = "timeline",
    .version = PACKAGE_VERSION,
    .summary = "A timeline of calls, sleeps and messages, for Perfetto",
    .priority = 10,
    .params = params,
    .ops = &tracer,
};
