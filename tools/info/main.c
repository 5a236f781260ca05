/* onward-info: what is installed, what is set, and where each came from. */
#include "info.h"

#include <getopt.h>
#include <onward/topology.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEVEL_MAX = 9, FILTERS_MAX = 64, FRAMEWORKS_MAX = 16, USAGE = 2 };

static const char usage[] =
    "usage: onward-info [OPTION]...\n"
    "Shows this host, the components, and the parameters that are set, each with its source.\n"
    "\n"
    "  -a, --all                    show every parameter too\n"
    "  --param FRAMEWORK COMPONENT  show only these, with their parameters; either may be\n"
    "                               `all`, and `base` is the framework itself\n"
    "  -l, --level N                show parameters up to level N: 1 to 3 are for users,\n"
    "                               4 to 6 for tuners, 7 to 9 for developers\n"
    "  --parsable                   print one fact a line, with colons between fields\n"
    "  --mca NAME VALUE             set a parameter, as for onward-run\n"
    "  --tune FILE                  read parameters from a file, as for onward-run\n"
    "  -h, --help                   show this text\n"
    "  -V, --version                show the version\n";

struct filter {
    const char *framework, *component;
    bool used;
};

struct report {
    const struct format *format;
    bool all;
    int level; /* 0 shows only what has been set */
    struct filter filters[FILTERS_MAX];
    size_t filter_count;
    onward_framework *open[FRAMEWORKS_MAX]; /* the library's own; NULL where that failed */
    onward_framework *current;
    char error[2048]; /* the first */
};

static bool fits(const char *pattern, const char *name)
{
    return strcmp(pattern, "all") == 0 || strcmp(pattern, name) == 0;
}

/* A NULL component asks whether anything of the framework is. */
static bool is_shown(struct report *report, const char *framework, const char *component)
{
    bool shown = report->filter_count == 0;
    for (size_t i = 0; i < report->filter_count; i++) {
        struct filter *filter = &report->filters[i];
        if (fits(filter->framework, framework) &&
            (!component || fits(filter->component, component))) {
            filter->used |= component != NULL;
            shown = true;
        }
    }
    return shown;
}

static void on_place(const struct onward_place_info *place, void *argument)
{
    const struct report *report = argument;
    if (report->filter_count == 0)
        report->format->place(place);
}

static void on_framework(const struct onward_framework_spec *spec, void *argument)
{
    struct report *report = argument;
    report->current = NULL;
    for (size_t i = 0; i < FRAMEWORKS_MAX && onward_builtin_frameworks[i]; i++)
        if (onward_builtin_frameworks[i] == spec)
            report->current = report->open[i];
    if (is_shown(report, spec->name, NULL))
        report->format->framework(spec);
}

static void on_component(const struct onward_component_info *info, void *argument)
{
    struct report *report = argument;
    char state[64] = "left out or unavailable here";
    const struct onward_candidate *candidate;
    for (size_t i = 0;
         report->current && (candidate = onward_framework_candidate(report->current, i)); i++)
        if (candidate->component == info->component)
            snprintf(state, sizeof state, "choice %zu with priority %d", i + 1,
                     candidate->priority);
    if (is_shown(report, info->framework, info->name))
        report->format->component(info, report->current ? state : NULL);
}

static void on_param(const struct onward_param_info *param, void *argument)
{
    struct report *report = argument;
    if (is_shown(report, param->framework, param->component) &&
        (report->level ? param->row->level <= report->level
                       : strcmp(param->source, "default") != 0))
        report->format->param(param);
}

static void note(struct report *report, int status)
{
    if (status != ONWARD_OK && !*report->error)
        snprintf(report->error, sizeof report->error, "%s", onward_last_error());
}

static void show_host(struct report *report)
{
    const struct format *format = report->format;
    format->fact("onward:version:full", "Onward", onward_version());
    char text[1024];
    int status = onward_topology_describe(text, sizeof text);
    format->fact("host:topology", "Topology", status ? onward_last_error() : text);
    struct onward_cpus cpus;
    format->fact("host:cpus", "Usable CPUs",
                 onward_cpus_get(&cpus) ? onward_last_error()
                                        : onward_cpus_format(&cpus, text, sizeof text));
    double quota = onward_cpu_quota();
    snprintf(text, sizeof text, "%g", quota);
    format->fact("host:quota", "CPU quota", quota > 0 ? text : "none");
}

/* Reports as much as it can despite an error, since that is when the report is wanted. */
static void show(struct report *report)
{
    for (size_t i = 0; i < FRAMEWORKS_MAX && onward_builtin_frameworks[i]; i++)
        note(report, onward_framework_open(onward_builtin_frameworks[i], &report->open[i]));
    if (!*report->error)
        note(report, onward_params_check(onward_builtin_frameworks));
    if (report->filter_count == 0)
        show_host(report);
    const struct onward_inspector inspector = {
        .place = on_place,
        .framework = on_framework,
        .component = on_component,
        .param = on_param,
        .argument = report,
    };
    note(report, onward_inspect(onward_builtin_frameworks, &inspector));
    for (size_t i = 0; i < report->filter_count; i++)
        if (!report->filters[i].used)
            note(report, onward_fail(ONWARD_ERR_NOT_FOUND,
                                     "--param %s %s: there is no such framework or component; "
                                     "onward-info alone lists them",
                                     report->filters[i].framework, report->filters[i].component));
    for (size_t i = FRAMEWORKS_MAX; i-- > 0;)
        onward_framework_close(report->open[i]);
}

/* --mca and --tune reach the library as they do in a rank: through the environment. */
static int pass_mca(const char *name, const char *value)
{
    char variable[512];
    if (!*name || strchr(name, '=') ||
        snprintf(variable, sizeof variable, "ONWARD_CLI_%s", name) >= (int)sizeof variable)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "\"%.200s\" is no parameter's name; write --mca NAME VALUE", name);
    return setenv(variable, value, 1) ? onward_fail_errno("cannot set %s", name) : ONWARD_OK;
}

static int pass_tune(const char *path)
{
    char variable[32];
    int n = 0;
    do
        snprintf(variable, sizeof variable, "ONWARD_TUNE_%d", n++);
    while (getenv(variable));
    return setenv(variable, path, 1) ? onward_fail_errno("cannot pass on %s", path) : ONWARD_OK;
}

/* `second` is the word after the option's first argument, or NULL. */
static int take_option(struct report *report, int option, const char *second)
{
    switch (option) {
    case 'a':
        report->all = true;
        return ONWARD_OK;
    case 'P':
        report->format = &parsable;
        return ONWARD_OK;
    case 'l':
        if (strlen(optarg) != 1 || *optarg < '1' || *optarg > '9')
            return onward_fail(ONWARD_ERR_ARGUMENT, "--level is \"%s\", but must be from 1 to 9",
                               optarg);
        report->level = *optarg - '0';
        return ONWARD_OK;
    case 't':
        return pass_tune(optarg);
    case 'm':
        return second ? pass_mca(optarg, second)
                      : onward_fail(ONWARD_ERR_ARGUMENT, "write --mca NAME VALUE");
    default:
        if (!second || *second == '-')
            return onward_fail(ONWARD_ERR_ARGUMENT,
                               "write --param FRAMEWORK COMPONENT, as in --param btl all");
        if (report->filter_count == FILTERS_MAX)
            return onward_fail(ONWARD_ERR_ARGUMENT, "give --param at most %d times", FILTERS_MAX);
        report->filters[report->filter_count++] = (struct filter){optarg, second};
        return ONWARD_OK;
    }
}

static int refuse(const char *why)
{
    if (why)
        fprintf(stderr, "onward-info: %s\n", why);
    fputs("Try `onward-info --help`.\n", stderr);
    return USAGE;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"all", no_argument, NULL, 'a'},         {"param", required_argument, NULL, 'p'},
        {"level", required_argument, NULL, 'l'}, {"parsable", no_argument, NULL, 'P'},
        {"parseable", no_argument, NULL, 'P'},   {"mca", required_argument, NULL, 'm'},
        {"tune", required_argument, NULL, 't'},  {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},     {0},
    };
    static struct report report = {.format = &pretty};
    for (int option; (option = getopt_long_only(argc, argv, "+al:hV", options, NULL)) != -1;) {
        if (option == 'h')
            return fputs(usage, stdout) < 0;
        if (option == 'V')
            return printf("onward-info %s\n", onward_version()) < 0;
        if (option == '?')
            return refuse(NULL);
        bool pair = (option == 'm' || option == 'p') && optind < argc;
        if (take_option(&report, option, pair ? argv[optind++] : NULL) != ONWARD_OK)
            return refuse(onward_last_error());
    }
    if (optind < argc) {
        onward_fail(ONWARD_ERR_ARGUMENT, "\"%s\" belongs to no option", argv[optind]);
        return refuse(onward_last_error());
    }
    if (!report.level && (report.all || report.filter_count))
        report.level = LEVEL_MAX;

    show(&report);
    if (fflush(stdout) != 0 || ferror(stdout))
        note(&report, onward_fail_errno("cannot write the report"));
    if (*report.error)
        fprintf(stderr, "onward-info: %s\n", report.error);
    return *report.error ? EXIT_FAILURE : EXIT_SUCCESS;
}
