#include "script.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every process inherits descriptor 9, and `cat` waits for the last to close it. */
static const char frame[] =
    "PATH=$1:${2%/*}:$PATH; for setting in $3; do export ONWARD_MCA_$setting; "
    "done; folder=$(mktemp -d) && cd \"$folder\" || exit; ulimit -c 0; "
    "{ bash -o pipefail -c \"$4\" 9>&1 >&8 | cat; } 8>&1; "
    "status=${PIPESTATUS[0]}; rm -rf \"$folder\"; exit $status";

struct run {
    const struct script *script;
    const char *variant;
    char name[256];
};

static void run_script(void **state)
{
    const struct run *run = *state;
    const struct script *script = run->script;
    const char *variant = run->variant;
    struct outcome got = run_command(WORDS("bash", "-o", "pipefail", "-c", frame, "bash",
                                           build_path("tools"), own_path(), variant, script->text));
    char *newline = strchr(got.err, '\n');
    bool said =
        script->says ? newline && !newline[1] && fnmatch(script->says, got.err, 0) == 0 : !*got.err;
    bool passed = said && got.status == script->status &&
                  strcmp(got.out, script->out ? script->out : "") == 0;
    bool skipped = got.status == 77;
    if (!passed && !skipped)
        fprintf(stderr, "%s %s\ngave %d, with output\n%.2000s\nand errors\n%.4000s\n", variant,
                script->text, got.status, got.out, got.err);
    outcome_free(&got);
    if (skipped)
        skip();
    assert_true(passed);
}

int scripts_main(int argc, char **argv, const struct script *scripts, size_t count)
{
    return scripts_main_over(argc, argv, scripts, count, every_variant());
}

int scripts_main_over(int argc, char **argv, const struct script *scripts, size_t count,
                      const char *const *variants)
{
    /* Each variant is a test of its own, so that a skip or failure hides no other. */
    static struct run runs[512];
    static struct CMUnitTest tests[COUNT(runs)];
    const char *const *plain = WORDS("");
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        for (const char *const *each = scripts[i].variants ? variants : plain; *each; each++) {
            assert_true(chosen < COUNT(runs));
            struct run *run = &runs[chosen];
            *run = (struct run){&scripts[i], *each};
            snprintf(run->name, sizeof run->name, "%s%s%s", scripts[i].name, **each ? ": " : "",
                     *each);
            if (argc < 2 || strstr(run->name, argv[1]))
                tests[chosen++] = (struct CMUnitTest){run->name, run_script, .initial_state = run};
        }
    }
    return run_chosen(argv[0], tests, chosen);
}
