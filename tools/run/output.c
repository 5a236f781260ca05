/* The ranks' standard streams. A pump is a thread that copies whole lines to one output, and simply
 * blocks when that is slow: the ranks then wait, memory stays flat, and the launcher still serves
 * the job. The launcher's descriptors are shared with its shell, so they stay blocking. */
#include "run.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HOLD_MAX = 256 << 10, /* a longer line is passed on as it comes, while the other ranks wait */
    PIPE_MAX = 1 << 20,   /* the most that a pipe can hold */
    PROMPT_MILLISECONDS = 100,
    STALL_MILLISECONDS = 1000,
    GROWTHS_OF_A_BAR = 5, /* a line that has grown in this many moments is a row of dots */
};

struct source {
    int fd, rank;                     /* the launcher's own words have rank -1 */
    struct onward_launch_buffer held; /* the start of a line */
    int64_t heard, shown;
    int64_t moment; /* the start of the latest PROMPT_MILLISECONDS in which the line grew */
    int growths;    /* how many of those it has had */
    bool is_bar;    /* it shows progress, and so cannot wait for its end */
};

static struct pump {
    int fd;
    struct source *sources;
    struct pollfd *polled;
    size_t count;
    bool prompts;        /* any unfinished line is shown after a moment */
    struct source *open; /* whose line is unfinished on the output */
    bool streaming;      /* that line is a long one, and has the output to itself */
    bool failed;
    struct onward_launch_buffer staged;
} pumps[2];

static bool tagged;
static int words = STDERR_FILENO, finish, finished, terminal_pipe = -1;
static atomic_int running;
static atomic_bool closed, lost;

void say(const char *format, ...)
{
    char text[4000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(words, "onward-run: %s\n", text);
}

static bool write_all(int fd, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(fd, bytes + done, length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static void close_source(struct source *source)
{
    if (source->fd >= 0)
        close(source->fd);
    source->fd = -1;
}

static void write_staged(struct pump *pump)
{
    if (!pump->failed && !write_all(pump->fd, pump->staged.bytes, pump->staged.length)) {
        pump->failed = true;
        if (errno == EPIPE) { /* pass it on, as though the ranks wrote there themselves */
            closed = true;
            for (size_t i = 0; i < pump->count; i++)
                close_source(&pump->sources[i]);
        } else {
            lost = true;
            /* The pump that carries say()'s words may have finished. */
            dprintf(STDERR_FILENO, "onward-run: the job's output is being lost: %s\n",
                    strerror(errno));
        }
    }
    pump->staged.length = 0;
}

/* Writes the first `length` bytes that the source holds. */
static void emit(struct pump *pump, struct source *source, size_t length)
{
    if (length == 0)
        return;
    if (pump->open && pump->open != source)
        append(&pump->staged, "\n", 1);
    const char *at = source->held.bytes, *end = at + length;
    for (bool fresh = pump->open != source; at < end; fresh = true) {
        const char *next = end;
        if (tagged && source->rank >= 0) {
            char tag[16];
            const char *newline = memchr(at, '\n', (size_t)(end - at));
            next = newline ? newline + 1 : end;
            if (fresh)
                append(&pump->staged, tag, (size_t)sprintf(tag, "[%d] ", source->rank));
        }
        append(&pump->staged, at, (size_t)(next - at));
        at = next;
    }
    pump->open = end[-1] == '\n' ? NULL : source;
    onward_launch_drop(&source->held, length);
    write_staged(pump);
}

/* A progress bar draws over itself, or grows slowly. */
static void note_growth(struct source *source, bool new_line)
{
    int64_t now = source->heard = onward_now();
    const struct onward_launch_buffer *held = &source->held;
    if (new_line || !source->growths) {
        source->shown = now;
        source->growths = 0;
        source->is_bar = false;
    }
    if (!source->growths || now - source->moment >= PROMPT_MILLISECONDS * ONWARD_MILLISECOND) {
        source->moment = now;
        source->growths++;
    }
    source->is_bar |= source->growths >= GROWTHS_OF_A_BAR ||
                      memchr(held->bytes, '\r', held->length) ||
                      memchr(held->bytes, '\b', held->length);
}

/* Takes what the source has now, but no more than was there, so that a flood starves nobody. */
static void drain(struct pump *pump, struct source *source)
{
    for (size_t taken = 0; source->fd >= 0 && taken <= PIPE_MAX;) {
        char bytes[65536];
        ssize_t length = read(source->fd, bytes, sizeof bytes);
        if (length < 0 && errno == EAGAIN)
            return;
        if (length <= 0) {
            close_source(source);
            emit(pump, source, source->held.length);
            pump->streaming = false;
            return;
        }
        taken += (size_t)length;
        append(&source->held, bytes, (size_t)length);
        const char *newline = memrchr(bytes, '\n', (size_t)length);
        pump->streaming = !newline && (pump->streaming || source->held.length > HOLD_MAX);
        if (newline)
            emit(pump, source, source->held.length - (size_t)(bytes + length - newline - 1));
        else if (pump->streaming)
            emit(pump, source, source->held.length);
        note_growth(source, newline);
    }
}

/* Returns how long to wait before the next is due. */
static int show_unfinished(struct pump *pump)
{
    int64_t due = onward_now() - PROMPT_MILLISECONDS * ONWARD_MILLISECOND;
    int timeout = -1;
    for (struct source *source = pump->sources; source < pump->sources + pump->count; source++) {
        if (!source->held.length || !(source->is_bar || pump->prompts))
            continue;
        if (source->is_bar ? source->shown <= due : source->heard <= due) {
            emit(pump, source, source->held.length);
            source->shown = onward_now();
        } else {
            timeout = PROMPT_MILLISECONDS;
        }
    }
    return timeout;
}

/* False once the job is over. */
static bool pump_once(struct pump *pump)
{
    struct source *only = pump->streaming ? pump->open : NULL;
    int timeout = only ? STALL_MILLISECONDS : show_unfinished(pump);
    for (size_t i = 0; i < pump->count; i++) {
        struct source *source = &pump->sources[i];
        pump->polled[i] = (struct pollfd){!only || source == only ? source->fd : -1, POLLIN, 0};
    }
    pump->polled[pump->count] = (struct pollfd){finish, POLLIN, 0};
    /* A rank that stalls in a long line may be waiting for one that is kept from writing. */
    if (poll(pump->polled, pump->count + 1, timeout) == 0)
        pump->streaming = false;
    for (size_t i = 0; i < pump->count; i++)
        if (pump->polled[i].revents && (!pump->streaming || pump->open == &pump->sources[i]))
            drain(pump, &pump->sources[i]);
    return !pump->polled[pump->count].revents;
}

static void drain_last(struct pump *pump, struct source *source)
{
    drain(pump, source);
    emit(pump, source, source->held.length);
    pump->streaming = false;
}

static void *run_pump(void *argument)
{
    struct pump *pump = argument;
    while (pump_once(pump)) {
    }
    if (pump->open)
        drain_last(pump, pump->open);
    for (size_t i = 0; i < pump->count; i++)
        drain_last(pump, &pump->sources[i]);
    if (--running == 0)
        eventfd_write(finished, 1);
    return NULL;
}

/* Rank 0 is not in the terminal's foreground group, so it cannot read there itself. */
int input_for_rank_0(void)
{
    int ends[2];
    if (!isatty(STDIN_FILENO))
        return STDIN_FILENO;
    must(pipe2(ends, O_CLOEXEC), "make a pipe");
    terminal_pipe = ends[1];
    return ends[0];
}

static void *forward_terminal(void *argument)
{
    for (;;) {
        char bytes[4096];
        ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
        /* With SIGTTIN blocked, a job in the background gets EIO and keeps running. */
        if (length < 0 && (errno == EAGAIN || (errno == EIO && tcgetpgrp(STDIN_FILENO) > 0)))
            poll(NULL, 0, PROMPT_MILLISECONDS);
        else if (length <= 0 || !write_all(terminal_pipe, bytes, (size_t)length))
            break;
    }
    close(terminal_pipe);
    return argument;
}

static void start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, function, argument);
    must(errno ? -1 : 0, "start a thread (see `ulimit -u`)");
    pthread_detach(thread);
}

static void add_source(struct pump *pump, int fd, int rank)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    pump->sources[pump->count++] = (struct source){.fd = fd, .rank = rank};
}

int output_start(const struct job *job)
{
    /* Two pumps on one file could mix their lines. */
    struct stat out, err;
    bool same = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    int count = same ? 1 : 2, ends[2];
    for (int i = 0; i < count; i++) {
        size_t most = 2 * (size_t)job->size + 2;
        pumps[i] = (struct pump){
            .fd = STDOUT_FILENO + i,
            .sources = must_have(calloc(most, sizeof(struct source))),
            .polled = must_have(calloc(most, sizeof(struct pollfd))),
            .prompts = isatty(STDOUT_FILENO + i) || (job->size == 1 && !same),
        };
    }
    for (int rank = 0; rank < job->size; rank++) {
        add_source(&pumps[0], job->ranks[rank].out, rank);
        add_source(&pumps[count - 1], job->ranks[rank].err, rank);
    }
    must(pipe2(ends, O_CLOEXEC | O_NONBLOCK), "make a pipe");
    add_source(&pumps[count - 1], ends[0], -1); /* last, to follow what the ranks wrote before */
    words = ends[1];
    tagged = job->tag_output;
    finish = must(eventfd(0, EFD_CLOEXEC), "make an eventfd");
    finished = must(eventfd(0, EFD_CLOEXEC), "make an eventfd");
    running = count;
    for (int i = 0; i < count; i++)
        start_thread(run_pump, &pumps[i]);
    if (terminal_pipe >= 0)
        start_thread(forward_terminal, NULL);
    return finished;
}

void output_finish(void)
{
    eventfd_write(finish, 1);
}

bool output_was_closed(void)
{
    return closed;
}

bool output_was_lost(void)
{
    return lost;
}
