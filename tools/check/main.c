/* onward-check: holds a component to its contract. */
#include "check.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE = 10, PATIENCE_MAX = 86400 };

#define LETTERS "abcdefghijklmnopqrstuvwxyz"

static const char usage[] =
    "usage: onward-check [OPTION...] btl NAME\n"
    "       onward-check [OPTION...] progress NAME\n"
    "       onward-check [OPTION...] coll NAME\n"
    "       onward-check [OPTION...] trace NAME\n"
    "\n"
    "Holds a transport, a progress strategy, collectives or a tracer to the contract, rule by "
    "rule.\n"
    "\n"
    "  --hosts LETTERS     for coll, pretend that the ranks are on these hosts, such as aabcabb\n"
    "  --mca NAME VALUE    set a parameter\n"
    "  --rule RULE         check only this rule\n"
    "  --timeout SECONDS   fail a rule when nothing has moved for this long (10)\n"
    "  --help, --version\n"
    "\n"
    "The status is 0 if no rule failed, 1 if one did, and 2 if nothing could be checked.\n";

struct options {
    const char *framework, *rule, *hosts;
    int patience;
};

static void set_parameter(const char *name, const char *value)
{
    char *variable;
    if (!*name || strchr(name, '='))
        errx(2, "'%s' is not a parameter's name; write --mca NAME VALUE", name);
    if (asprintf(&variable, "ONWARD_CLI_%s", name) < 0 || setenv(variable, value, 1) != 0)
        err(2, "cannot set %s", name);
    free(variable);
}

static int parse_seconds(const char *text)
{
    char *end;
    long seconds = strtol(text, &end, 10);
    if (*end || seconds < 1 || seconds > PATIENCE_MAX)
        errx(2, "--timeout takes 1 to %d whole seconds, not '%s'", PATIENCE_MAX, text);
    return (int)seconds;
}

static const char *take_value(char ***words, const char *form)
{
    if (!*++*words)
        errx(2, "a value is missing; write %s", form);
    return **words;
}

static struct options parse(char **words)
{
    struct options options = {.patience = PATIENCE};
    for (; *words; words++) {
        if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) {
            fputs(usage, stdout);
            exit(0);
        } else if (strcmp(*words, "--version") == 0) {
            printf("onward-check %s\n", onward_version());
            exit(0);
        } else if (strcmp(*words, "--mca") == 0) {
            const char *name = take_value(&words, "--mca NAME VALUE");
            set_parameter(name, take_value(&words, "--mca NAME VALUE"));
        } else if (strcmp(*words, "--hosts") == 0) {
            options.hosts = take_value(&words, "--hosts LETTERS");
            if (!*options.hosts || options.hosts[strspn(options.hosts, LETTERS)])
                errx(2, "--hosts takes a small letter for each rank, such as aabb, not '%s'",
                     options.hosts);
        } else if (strcmp(*words, "--rule") == 0) {
            options.rule = take_value(&words, "--rule RULE");
        } else if (strcmp(*words, "--timeout") == 0) {
            options.patience = parse_seconds(take_value(&words, "--timeout SECONDS"));
        } else if (**words == '-' || part.component) {
            errx(2, "unexpected '%s'; see onward-check --help", *words);
        } else if (options.framework) {
            part.component = *words;
        } else {
            options.framework = *words;
        }
    }
    if (!options.framework || !part.component)
        errx(2, "name a framework and a component, as in: onward-check btl sm");
    return options;
}

static const struct suite *find_suite(const char *framework)
{
    const struct suite *suites[] = {&btl_suite, &progress_suite, &coll_suite, &trace_suite, NULL};
    for (const struct suite **suite = suites; *suite; suite++)
        if (strcmp((*suite)->framework->name, framework) == 0)
            return *suite;
    errx(2, "there are rules for btl, progress, coll and trace, not for '%s'", framework);
}

static _Noreturn void refuse_rule(const char *name)
{
    fprintf(stderr, "onward-check: there is no rule '%s'; choose from:", name);
    for (const struct rule *rule = part.suite->rules; rule->name; rule++)
        fprintf(stderr, " %s", rule->name);
    fputc('\n', stderr);
    exit(2);
}

int main(int argc, char **argv)
{
    static const char *const verdicts[] = {
        [PASSED] = "passed", [FAILED] = "failed", [SKIPPED] = "skipped"};
    struct options options = parse(argv + (argc > 0));
    part.suite = find_suite(options.framework);
    if (options.hosts && part.suite != &coll_suite)
        errx(2, "--hosts is for coll alone; leave it out for %s", options.framework);

    for (const struct rule *rule = part.suite->rules; options.rule && rule->name; rule++)
        if (strcmp(options.rule, rule->name) == 0)
            play_if_in_job(rule);

    if (part.suite == &trace_suite)
        make_scratch_folder();
    struct finding finding;
    run_rule(&preflight, options.patience, &finding);
    int counts[COUNT(verdicts)] = {0};
    for (const struct rule *rule = part.suite->rules; rule->name; rule++) {
        if (options.rule && strcmp(options.rule, rule->name) != 0)
            continue;
        if (finding.verdict != UNLOADABLE)
            run_rule_on(options.hosts, rule, options.patience, &finding);
        if (finding.verdict == UNLOADABLE)
            errx(2, "cannot check %s %s: %s", options.framework, part.component, finding.why);
        counts[finding.verdict]++;
        printf("%-8s%-14s%s\n", verdicts[finding.verdict], rule->name, rule->promise);
        if (finding.verdict != PASSED)
            printf("%22s%s\n", "", finding.why);
    }
    if (options.rule && counts[PASSED] + counts[FAILED] + counts[SKIPPED] == 0)
        refuse_rule(options.rule);
    printf("%s %s: %d passed, %d failed, %d skipped\n", options.framework, part.component,
           counts[PASSED], counts[FAILED], counts[SKIPPED]);
    return counts[FAILED] > 0;
}
