/* The steps from a command line to a job, and what they all use. */
#include "run.h"

#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

void die(int status, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "onward-run: %s\n", text);
    _exit(status);
}

int must(int result, const char *what)
{
    if (result >= 0)
        return result;
    onward_fail_errno("cannot %s", what);
    die(EXIT_FAILURE, "%s", onward_last_error());
}

void *must_have(void *memory)
{
    if (!memory)
        die(EXIT_FAILURE, "out of memory");
    return memory;
}

void append(struct onward_launch_buffer *buffer, const void *bytes, size_t length)
{
    if (!onward_launch_reserve(buffer, length))
        die(EXIT_FAILURE, "out of memory");
    if (length)
        memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must_have(length < 0 ? NULL : text);
}

void add_word(struct words *words, const char *word)
{
    words->items = must_have(realloc(words->items, (words->count + 2) * sizeof *words->items));
    words->items[words->count++] = must_have(strdup(word));
    words->items[words->count] = NULL;
}

int to_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    return *end || count < 1 || count > JOB_RANKS_MAX ? 0 : (int)count;
}

static void list_ranks(struct job *job)
{
    if (job->size > ONWARD_LAUNCH_RANKS_MAX)
        die(EXIT_USAGE, "a host takes from 1 to %d ranks, not %d", ONWARD_LAUNCH_RANKS_MAX,
            job->size);
    job->ranks = must_have(calloc((size_t)job->size, sizeof *job->ranks));
    int index = 0;
    for (const struct program *program = job->programs; index < job->size; program++) {
        for (int i = 0; i < program->count; i++, index++) {
            struct position position = {index, job->size, index, job->size};
            job->ranks[index] =
                (struct rank){.program = program, .cpus = cpus_of_rank(job, position), .link = -1};
        }
    }
}

int main(int argc, char **argv)
{
    static struct job job;
    /* A closed standard descriptor must not be reused for a pipe. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            must(open("/dev/null", O_RDWR), "open /dev/null");
    static struct words arguments; /* as they were typed */
    for (int i = 1; i < argc; i++)
        add_word(&arguments, argv[i]);
    if (argc > 1 && strncmp(argv[1], HANDED_ON, strlen(HANDED_ON)) == 0)
        parse_handed_on(&job, argv + 1);
    else
        parse_options(&job, argv + (argc > 0));
    if (job.merge_output)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    /* Under the names that job scripts use, it fills a batch job's hosts, as they expect. */
    bool usual_name = strncmp(program_invocation_short_name, "mpi", 3) == 0;
    if (usual_name && !job.in_place && !job.common.hosts.count)
        read_allocation(&job.common.hosts);
    if (!job.in_place)
        hide_outer_launcher();
    set_variables(&job.common);
    if (onward_cpus_get(&job.allowed) != ONWARD_OK ||
        onward_launch_params(&job.params) != ONWARD_OK)
        die(EXIT_FAILURE, "%s", onward_last_error());
    if (job.in_place)
        run_in_place(&job);

    char **hosts = assign_hosts(&job);
    refuse_open_mpi(&job);
    if (job.timeline)
        timeline_check(&job);
    if (hosts && job.timeline)
        timeline_stay_behind(&job);
    if (hosts)
        hand_on(&job, hosts, arguments.items);
    list_ranks(&job);
    return run_job(&job);
}
