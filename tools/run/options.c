/* The command line: Onward's own options, and the common ones of Open MPI's mpirun and MPICH's
 * mpiexec. One dash works as well as two. */
#include "run.h"

#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "usage: onward-run [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n"
    "\n"
    "Runs a job of several ranks.\n"
    "\n"
    "For every program, or after a colon for that one:\n"
    "  -n, -np N          how many ranks; one for each core or slot by default\n"
    "  --mca NAME VALUE   set a parameter; `onward-info --all` lists them\n"
    "  --tune FILE        read parameters from lines of `name = value`\n"
    "  -x NAME[=VALUE]    set a variable; ranks inherit the whole environment anyway\n"
    "  --wdir FOLDER      run in this folder\n"
    "  -H, --host LIST    run on these hosts, as in a:4,b:4 or node[01-08]\n"
    "  --hostfile FILE    the same, from lines such as `a:4` or `a slots=4`\n"
    "\n"
    "For the job:\n"
    "  -N, --ppn N        ranks on each host\n"
    "  --map-by WHAT      slot, node, a LEVEL or ppr:N:LEVEL; add :PE=N for N cores a rank\n"
    "  --bind-to LEVEL    none, hwthread, core, l1cache, l2cache, l3cache, numa or package;\n"
    "                     by default, ranks that can share the cores equally get their shares\n"
    "  --report-bindings  show each rank's CPUs\n"
    "  -l, --tag-output   put the rank before each line\n"
    "  --timeout TIME     after 90, 1.5m or 2h, show what each rank waits for and end\n"
    "  --stats            at the end, show where the time went\n"
    "  --stats-csv FILE   the same, and write every rank's figures to this file\n"
    "  --trace FILE       write a timeline for Perfetto, however the job ends\n"
    "  --in-place         become one rank of the launcher that started this, as in\n"
    "                     `srun onward-run --in-place PROGRAM`\n"
    "  -h, --help         show this; launcher.md has the other spellings\n"
    "  -V, --version      show the version\n"
    "\n"
    "The exit status is that of the first rank to fail, or 128 plus its signal;\n"
    "123 on a deadlock, 124 on a timeout, 126 or 127 if the program cannot run,\n"
    "and 2 for bad usage.\n";

/* One use of an option. */
struct use {
    struct job *job;
    struct program *program; /* whose settings it changes */
    const char *name;        /* as it was typed */
    const char *values[2];
    const char *variable;
};

enum scope {
    LEADING, /* before the first program it applies to all; after a colon, to that program */
    OWN,     /* only to the program that follows */
    ALL,     /* to all, wherever it stands */
};

struct option {
    const char *names; /* with a space after each */
    int values;
    void (*apply)(const struct use *use); /* NULL if Onward needs no such option */
    enum scope scope;
    const char *variable; /* for set_named() */
};

static int count_in(const struct use *use)
{
    int count = to_count(use->values[0]);
    if (!count)
        die(EXIT_USAGE, "%s takes a number from 1 to %d, not '%s'", use->name, JOB_RANKS_MAX,
            use->values[0]);
    return count;
}

static void set_count(const struct use *use)
{
    use->program->count = count_in(use);
}

static void add_variable(const struct use *use, const char *prefix, const char *name,
                         const char *value)
{
    char *text = format_text("%s%s=%s", prefix, name, value);
    add_word(&use->program->variables, text);
    free(text);
}

static void set_parameter(const struct use *use)
{
    const char *name = use->values[0];
    if (!*name || *name == '-' || strchr(name, '='))
        die(EXIT_USAGE, "%s takes a name and a value, as in `--mca progress async`; got '%s'",
            use->name, name);
    add_variable(use, "ONWARD_CLI_", name, use->values[1]);
}

static void set_named(const struct use *use)
{
    add_variable(use, "", use->variable, use->values[0]);
}

static void add_tracer(struct job *job, const char *name)
{
    char *before = job->tracers;
    job->tracers = format_text("%s%s%s", before ? before : "", before ? "," : "", name);
    free(before);
}

/* It is one if the option's own value was forgotten. Some file systems call every file executable,
 * so an empty one, or one with a fitting ending, does not count. */
static bool is_program(const char *name)
{
    struct stat file;
    const char *ending = strrchr(name, '.');
    if (ending && (strcmp(ending, ".json") == 0 || strcmp(ending, ".csv") == 0))
        return false;
    char *found = lstat(name, &file) == 0 ? NULL : find_in_path(name, NULL);
    const char *path = found ? found : name;
    bool runs = stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
                access(path, X_OK) == 0;
    free(found);
    return runs;
}

/* Ranks may run in another folder. A job that was handed on has the variable already. */
static void set_file(const struct use *use)
{
    const char *name = use->values[0];
    if (!*name || *name == '-')
        die(EXIT_USAGE, "%s takes the name of a file, not '%s'", use->name, name);
    if (use->job->handed_on && getenv(use->variable))
        return;
    if (is_program(name))
        die(EXIT_USAGE, "%s takes the name of a file to write, and '%s' is a program", use->name,
            name);
    char *folder = *name == '/' ? NULL : getcwd(NULL, 0);
    char *path = format_text("%s%s%s", folder ? folder : "", folder ? "/" : "", name);
    add_variable(use, "", use->variable, path);
    free(path);
    free(folder);
}

static void write_timeline(const struct use *use)
{
    add_tracer(use->job, "timeline");
    set_file(use);
    use->job->timeline = use->values[0];
}

static void show_stats(const struct use *use)
{
    add_tracer(use->job, "stats");
    if (use->variable)
        set_file(use);
}

static void add_tune_file(const struct use *use)
{
    const char *name = use->values[0];
    struct stat file;
    if (stat(name, &file) != 0 || access(name, R_OK) != 0)
        die(EXIT_USAGE, "cannot read the --tune file '%s': %s", name, strerror(errno));
    char *path = realpath(name, NULL);
    if (!path || S_ISDIR(file.st_mode) || S_ISFIFO(file.st_mode))
        die(EXIT_USAGE, "--tune takes a file that each rank can read, and '%s' is a %s", name,
            S_ISDIR(file.st_mode) ? "folder" : "pipe");
    add_word(&use->program->tune_files, path);
    free(path);
}

static void export_variable(const struct use *use)
{
    const char *text = use->values[0];
    if (!*text || *text == '=')
        die(EXIT_USAGE, "%s takes NAME or NAME=VALUE, not '%s'", use->name, text);
    if (!strpbrk(text, "=*") && !getenv(text) && !use->job->handed_on)
        fprintf(stderr, "onward-run: %s %s has no effect, since that variable is not set\n",
                use->name, text);
    add_word(&use->program->variables, text);
}

static void set_variable(const struct use *use)
{
    if (!*use->values[0] || *use->values[0] == '=')
        die(EXIT_USAGE, "%s takes a name and a value, not '%s'", use->name, use->values[0]);
    if (use->values[1])
        add_variable(use, "", use->values[0], use->values[1]);
    else
        add_word(&use->program->variables, use->values[0]);
}

static void inherit_only(const struct use *use)
{
    char *list = must_have(strdup(use->values[0] ? use->values[0] : "")), *rest = list;
    for (const char *name; (name = strtok_r(rest, ", ", &rest));)
        add_word(&use->program->variables, name);
    free(list);
    use->program->inherits_nothing = true;
}

static void set_folder(const struct use *use)
{
    use->program->folder = use->values[0];
}

static void set_path(const struct use *use)
{
    use->program->path = use->values[0];
}

/* The ranks of a job that was handed on are on their hosts, and may not see the file. */
static void add_hosts(const struct use *use, bool from_file)
{
    struct hosts *hosts = &use->program->hosts;
    if (use->job->handed_on)
        return;
    if (hosts->count && hosts->from_file != from_file)
        die(EXIT_USAGE, "%s: give either a list of hosts or a host file", use->name);
    hosts->from_file = from_file;
    if (from_file)
        read_host_file(hosts, use->values[0]);
    else
        read_host_list(hosts, use->name, use->values[0]);
}

static void add_host_list(const struct use *use)
{
    add_hosts(use, false);
}

static void add_host_file(const struct use *use)
{
    add_hosts(use, true);
}

static void set_per_host(const struct use *use)
{
    use->job->mapping.per_host = use->values[0] ? count_in(use) : 1;
}

static void set_per_package(const struct use *use)
{
    use->job->mapping.map_level = ONWARD_LEVEL_PACKAGE;
    use->job->mapping.per_object = count_in(use);
}

static void set_cpus_per_rank(const struct use *use)
{
    use->job->mapping.cpus_per_rank = count_in(use);
}

static void use_hwthreads(const struct use *use)
{
    use->job->mapping.hwthreads_are_cpus = true;
}

static void map_by(const struct use *use)
{
    parse_map_by(&use->job->mapping, use->values[0]);
}

static void bind_to(const struct use *use)
{
    parse_bind_to(&use->job->mapping, use->values[0]);
}

static void rank_by(const struct use *use)
{
    parse_rank_by(&use->job->mapping, use->values[0]);
}

static void report_bindings(const struct use *use)
{
    if (use->values[0] && strncasecmp(use->values[0], "bind", 4) != 0)
        die(EXIT_USAGE, "%s takes `bindings`, not '%s'", use->name, use->values[0]);
    use->job->report_bindings = true;
}

static void tag_output(const struct use *use)
{
    if (use->values[0] && strcasecmp(use->values[0], "tag") != 0)
        die(EXIT_USAGE, "%s takes `tag`, not '%s'", use->name, use->values[0]);
    use->job->tag_output = true;
}

static void merge_output(const struct use *use)
{
    use->job->merge_output = true;
}

static void stay_in_place(const struct use *use)
{
    use->job->in_place = true;
}

/* As for timeout(1), a bare number is seconds and `m` is minutes. */
static void set_timeout(const struct use *use)
{
    static const struct onward_param row = {"timeout", ONWARD_PARAM_DURATION,
                                            .max = 1000000000 * ONWARD_SECOND};
    const char *text = use->values[0], *unit = text + strspn(text, "0123456789.");
    char *whole = format_text("%s%s", text, !*unit ? "s" : strcmp(unit, "m") == 0 ? "in" : "");
    if (onward_param_parse(&row, whole, &use->job->timeout) != ONWARD_OK)
        die(EXIT_USAGE, "%s takes a time such as 90, 500ms, 1.5m or 2h, not '%s'", use->name, text);
    free(whole);
}

static void finish_printing(void)
{
    must(fflush(stdout), "write to standard output");
    exit(EXIT_SUCCESS);
}

static void show_help(const struct use *use)
{
    (void)use;
    fputs(help, stdout);
    finish_printing();
}

static void show_version(const struct use *use)
{
    (void)use;
    printf("onward-run (Onward) %s\n", onward_version());
    finish_printing();
}

static const struct option options[] = {
    {"n np c ", 1, set_count, OWN},
    {"mca ", 2, set_parameter, LEADING},
    {"gmca prtemca ", 2, set_parameter, ALL},
    {"tune ", 1, add_tune_file, LEADING},
    {"x ", 1, export_variable, LEADING},
    {"env ", 2, set_variable, OWN},
    {"genv ", 2, set_variable, ALL},
    {"envlist ", 1, inherit_only, OWN},
    {"genvlist ", 1, inherit_only, ALL},
    {"envnone ", 0, inherit_only, OWN},
    {"genvnone ", 0, inherit_only, ALL},
    {"wdir wd ", 1, set_folder, LEADING},
    {"path ", 1, set_path, LEADING},
    {"H host hosts hostlist ", 1, add_host_list, LEADING},
    {"f hostfile machinefile ", 1, add_host_file, LEADING},
    {"N ppn npernode perhost ", 1, set_per_host},
    {"pernode ", 0, set_per_host},
    {"npersocket ", 1, set_per_package},
    {"cpus-per-proc cpus-per-rank ", 1, set_cpus_per_rank},
    {"use-hwthread-cpus ", 0, use_hwthreads},
    {"map-by ", 1, map_by},
    {"bind-to ", 1, bind_to},
    {"rank-by ", 1, rank_by},
    {"report-bindings ", 0, report_bindings},
    {"display ", 1, report_bindings},
    {"l tag-output prepend-rank label ", 0, tag_output},
    {"output ", 1, tag_output},
    {"merge-stderr-to-stdout ", 0, merge_output},
    {"timeout ", 1, set_timeout},
    {"stats ", 0, show_stats, ALL},
    {"stats-csv ", 1, show_stats, ALL, "ONWARD_CLI_trace_stats_csv"},
    {"trace ", 1, write_timeline, ALL, "ONWARD_CLI_trace_timeline_file"},
    {"in-place ", 0, stay_in_place},
    {"iface ", 1, set_named, ALL, "ONWARD_CLI_btl_tcp_if_include"},
    {"launcher bootstrap ", 1, set_named, ALL, "HYDRA_LAUNCHER"},
    {"launcher-exec bootstrap-exec ", 1, set_named, ALL, "HYDRA_LAUNCHER_EXEC"},
    {"oversubscribe allow-run-as-root envall genvall q quiet ", 0},
    {"h help ", 0, show_help},
    {"V version ", 0, show_version},
};

static const struct option *find_option(const char *name, size_t length)
{
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        for (const char *at = options[i].names; *at; at = strchr(at, ' ') + 1)
            if (strcspn(at, " ") == length && strncmp(at, name, length) == 0)
                return &options[i];
    return NULL;
}

/* Applies the option that `words` starts with, and returns what follows it. */
static char **take_option(struct job *job, struct program *program, char **words)
{
    struct use use = {.job = job, .name = *words++};
    const char *name = use.name + (use.name[1] == '-' ? 2 : 1), *end = strchrnul(name, '=');
    const struct option *option = find_option(name, (size_t)(end - name));
    int given = 0;
    if (option && *end) {
        use.values[given++] = end + 1;
    } else if (!option && name[0] == 'n' && name[1] >= '0' && name[1] <= '9') {
        option = find_option(name, 1); /* -n4 */
        use.values[given++] = name + 1;
    }
    if (!option)
        die(EXIT_USAGE, "unknown option '%s'; see --help", use.name);
    if (given > option->values)
        die(EXIT_USAGE, "'%s' takes no value; see --help", use.name);
    for (; given < option->values && *words; given++) {
        if (given && option->apply == set_variable && strchr(use.values[0], '='))
            break; /* -genv NAME=VALUE */
        use.values[given] = *words++;
    }
    if (given < option->values && !(given && strchr(use.values[0], '=')))
        die(EXIT_USAGE, "%s needs %s; see --help", use.name,
            option->values == 1 ? "a value" : "a name and a value");
    bool shared = option->scope == ALL || (option->scope == LEADING && program == job->programs);
    use.program = shared ? &job->common : program;
    use.variable = option->variable;
    if (option->apply)
        option->apply(&use);
    return words;
}

/* Returns what follows the program's colon, or NULL if it is the last. */
static char **take_program(struct job *job, struct program *program, char **words)
{
    bool verbatim = false; /* after --, a colon is an ordinary argument */
    while (!verbatim && *words && **words == '-') {
        verbatim = strcmp(*words, "--") == 0;
        words = verbatim ? words + 1 : take_option(job, program, words);
    }
    if (!*words || (!verbatim && strcmp(*words, ":") == 0))
        die(EXIT_USAGE, "no program is named%s",
            program == job->programs
                ? "; try `onward-run -n 2 hostname`, or --help"
                : " after a colon; to pass a colon to a program, put -- before its name");
    for (program->command = words; !verbatim && *words; words++) {
        if (strcmp(*words, ":") == 0) {
            *words = NULL;
            return words + 1;
        }
    }
    return NULL;
}

void parse_options(struct job *job, char **words)
{
    job->mapping = (struct mapping){.map_level = LEVEL_UNSET, .bind_level = LEVEL_UNSET};
    job->timeout = -1;
    while (words) {
        size_t count = (size_t)++job->program_count;
        job->programs = must_have(realloc(job->programs, count * sizeof *job->programs));
        job->programs[count - 1] = (struct program){0};
        words = take_program(job, &job->programs[count - 1], words);
    }
    /* In place, the variable is meant for the other launcher. */
    const char *limit = job->in_place ? NULL : getenv("MPIEXEC_TIMEOUT");
    if (job->timeout < 0)
        set_timeout(&(struct use){job, .name = "MPIEXEC_TIMEOUT",
                                  .values = {limit && *limit && *limit != '-' ? limit : "0"}});
}
