/* The command line, and the environment that it gives the ranks. */
#include "run.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "usage: onward-run [OPTION...] PROGRAM [ARGUMENT...] [: -n N PROGRAM [ARGUMENT...]]...\n"
    "\n"
    "Runs a job of several ranks on this host.\n"
    "\n"
    "  -n, -np N          how many ranks; one for each core by default\n"
    "  --mca NAME VALUE   set a parameter; `onward-info --all` lists them\n"
    "  --tune FILE        read parameters from lines of `name = value`\n"
    "  -x NAME[=VALUE]    set a variable; ranks inherit the whole environment anyway\n"
    "  --wdir FOLDER      run in this folder\n"
    "  --bind-to WHAT     core, hwthread or none; by default, ranks that can share\n"
    "                     all the cores equally are bound to their shares\n"
    "  --report-bindings  show each rank's CPUs\n"
    "  --tag-output       put the rank before each line\n"
    "  --timeout TIME     after 90, 1.5m or 2h, show what each rank waits for and end\n"
    "  -h, --help         show this\n"
    "  -V, --version      show the version\n"
    "\n"
    "The exit status is that of the first rank to fail, or 128 plus its signal;\n"
    "124 on a timeout, 126 or 127 if the program cannot run, and 2 for bad usage.\n";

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

void append(struct launch_buffer *buffer, const void *bytes, size_t length)
{
    if (!launch_reserve(buffer, length))
        die(EXIT_FAILURE, "out of memory");
    if (length)
        memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
}

static int parse_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > LAUNCH_RANKS_MAX)
        die(EXIT_USAGE, "-n takes a number of ranks from 1 to %d, not '%s'", LAUNCH_RANKS_MAX,
            text);
    return (int)count;
}

static int64_t parse_timeout(const char *text)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},     {"ms", 1e-3}, {"s", 1},    {"m", 60},
                 {"min", 60}, {"h", 3600},  {"d", 86400}};
    char *end;
    double number = strtod(text, &end);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double seconds = number * units[i].seconds;
        if (end != text && strcmp(end, units[i].name) == 0 && seconds >= 0 && seconds < 1e9)
            return (int64_t)(seconds * 1e9);
    }
    die(EXIT_USAGE, "--timeout takes a time such as 90, 500ms, 1.5m or 2h, not '%s'", text);
}

static enum binding parse_binding(const char *text)
{
    static const char *const names[] = {
        [BIND_CORE] = "core", [BIND_HWTHREAD] = "hwthread", [BIND_NONE] = "none"};
    size_t length = strcspn(text, ":"); /* overloading is always allowed */
    if (!text[length] || strcmp(text + length, ":overload-allowed") == 0)
        for (enum binding binding = BIND_CORE; binding <= BIND_NONE; binding++)
            if (strlen(names[binding]) == length && strncasecmp(text, names[binding], length) == 0)
                return binding;
    die(EXIT_USAGE, "--bind-to takes core, hwthread or none, not '%s'", text);
}

static void set_parameter(const char *name, const char *value)
{
    if (!value || !*name || *name == '-' || strchr(name, '='))
        die(EXIT_USAGE, "--mca takes a name and a value, as in `--mca progress async`; got '%s'",
            name);
    char *variable;
    must(asprintf(&variable, "ONWARD_CLI_%s", name), "set a parameter");
    must(setenv(variable, value, 1), "set a parameter");
    free(variable);
}

/* It goes after those of any launcher that started this one. */
static void add_tune_file(const char *name)
{
    char variable[32], *path = realpath(name, NULL);
    struct stat file;
    if (stat(name, &file) != 0 || access(name, R_OK) != 0)
        die(EXIT_USAGE, "cannot read the --tune file '%s': %s", name, strerror(errno));
    if (!path || S_ISDIR(file.st_mode) || S_ISFIFO(file.st_mode))
        die(EXIT_USAGE, "--tune takes a file that each rank can read, and '%s' is a %s", name,
            S_ISDIR(file.st_mode) ? "folder" : "pipe");
    int index = 0;
    do
        snprintf(variable, sizeof variable, "ONWARD_TUNE_%d", index++);
    while (getenv(variable));
    must(setenv(variable, path, 1), "set a variable");
    free(path);
}

static void export_variable(char *text)
{
    if (!*text || *text == '=')
        die(EXIT_USAGE, "-x takes NAME or NAME=VALUE, not '%s'", text);
    if (strchr(text, '='))
        must(putenv(text), "set a variable");
    else if (!getenv(text) && !strchr(text, '*'))
        fprintf(stderr, "onward-run: -x %s has no effect, since that variable is not set\n", text);
}

/* Ranks must not take a launcher that started this one for their own. */
static void hide_outer_launcher(void)
{
    static const char *const prefixes[] = {"PMIX_", "PMI_", "OMPI_COMM_WORLD_",
                                           "SLURM_STEP_NUM_TASKS="};
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        bool foreign = false;
        for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
            foreign |= strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0;
        if (!foreign || strncmp(*entry, "PMIX_MCA_", strlen("PMIX_MCA_")) == 0)
            *kept++ = *entry;
    }
    *kept = NULL;
}

static void add_ranks(struct job *job, int count, char **command)
{
    if (!*command)
        die(EXIT_USAGE, "no program is named; try `onward-run -n 2 hostname`, or --help");
    if (job->size && **command == '-')
        die(EXIT_USAGE, "%s belongs before the first program, and applies to all ranks", *command);
    if (job->size + count > LAUNCH_RANKS_MAX)
        die(EXIT_USAGE, "a job has at most %d ranks", LAUNCH_RANKS_MAX);
    job->ranks = must_have(realloc(job->ranks, (size_t)(job->size + count) * sizeof *job->ranks));
    while (count-- > 0)
        job->ranks[job->size++] = (struct rank){.command = command, .link = -1};
}

/* A colon is an ordinary argument unless a count follows it. */
static void add_programs(struct job *job, int count, char **words)
{
    add_ranks(job, count, words);
    for (words++; *words; words++) {
        if (strcmp(*words, ":") != 0 || !words[1] ||
            (strcmp(words[1], "-n") != 0 && strcmp(words[1], "-np") != 0) || !words[2])
            continue;
        *words = NULL;
        add_ranks(job, parse_count(words[2]), words + 3);
        words += 3;
    }
}

static void finish_printing(void)
{
    must(fflush(stdout), "write to standard output");
    exit(EXIT_SUCCESS);
}

static void parse(struct job *job, int argc, char **argv)
{
    enum { MCA = 256, TUNE, WDIR, BIND, REPORT, TAG, TIMEOUT, NEEDLESS, HOSTS };
    static const struct option options[] = {
        {"n", required_argument, NULL, 'n'},
        {"np", required_argument, NULL, 'n'},
        {"mca", required_argument, NULL, MCA},
        {"tune", required_argument, NULL, TUNE},
        {"wdir", required_argument, NULL, WDIR},
        {"wd", required_argument, NULL, WDIR},
        {"bind-to", required_argument, NULL, BIND},
        {"report-bindings", no_argument, NULL, REPORT},
        {"tag-output", no_argument, NULL, TAG},
        {"timeout", required_argument, NULL, TIMEOUT},
        {"oversubscribe", no_argument, NULL, NEEDLESS},
        {"allow-run-as-root", no_argument, NULL, NEEDLESS},
        {"H", required_argument, NULL, HOSTS},
        {"host", required_argument, NULL, HOSTS},
        {"hostfile", required_argument, NULL, HOSTS},
        {"machinefile", required_argument, NULL, HOSTS},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    const char *folder = NULL;
    int count = 0;
    for (int option, at = 1;
         (option = getopt_long_only(argc, argv, "+:n:x:hV", options, NULL)) != -1; at = optind) {
        switch (option) {
        case 'n':
            count = parse_count(optarg);
            break;
        case 'x':
            export_variable(optarg);
            break;
        case MCA:
            set_parameter(optarg, argv[optind++]);
            break;
        case TUNE:
            add_tune_file(optarg);
            break;
        case WDIR:
            folder = optarg;
            break;
        case BIND:
            job->binding = parse_binding(optarg);
            break;
        case REPORT:
            job->report_bindings = true;
            break;
        case TAG:
            job->tag_output = true;
            break;
        case TIMEOUT:
            job->timeout = parse_timeout(optarg);
            break;
        case NEEDLESS:
            break;
        case HOSTS:
            die(EXIT_USAGE,
                "%s: ranks start on this host only; across hosts, use `srun --mpi=pmix`, "
                "mpirun or prterun",
                argv[at]);
        case 'h':
            fputs(help, stdout);
            finish_printing();
            break;
        case 'V':
            printf("onward-run (Onward) %s\n", onward_version());
            finish_printing();
            break;
        case ':':
            die(EXIT_USAGE, "%s needs a value; see --help", argv[at]);
        default:
            die(EXIT_USAGE, "unknown option '%s'; see --help", argv[at]);
        }
    }
    if (folder && chdir(folder) != 0)
        die(EXIT_USAGE, "cannot enter the --wdir folder '%s': %s", folder, strerror(errno));
    if (folder) {
        char *path = must_have(get_current_dir_name());
        must(setenv("PWD", path, 1), "set a variable");
        free(path);
    }
    add_programs(job, count ? count : count_cores(&job->allowed), argv + optind);
}

int main(int argc, char **argv)
{
    static struct job job;
    /* A closed standard descriptor must not be reused for a pipe. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            must(open("/dev/null", O_RDWR), "open /dev/null");
    if (onward_cpus_get(&job.allowed) != ONWARD_OK)
        die(EXIT_FAILURE, "%s", onward_last_error());
    if (environ)
        hide_outer_launcher();
    parse(&job, argc, argv);
    prefer_own_mpi(&job);
    place_ranks(&job);
    return run_job(&job);
}
