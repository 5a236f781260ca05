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

static const char *const *all_variants;

static void run_variant(const struct script *script, const char *variant)
{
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

static void run_script(void **state)
{
    const struct script *script = *state;
    const char *const *plain = WORDS("");
    for (const char *const *each = script->variants ? all_variants : plain; *each; each++)
        run_variant(script, *each);
}

int scripts_main(int argc, char **argv, const struct script *scripts, size_t count)
{
    return scripts_main_over(argc, argv, scripts, count, every_variant());
}

int scripts_main_over(int argc, char **argv, const struct script *scripts, size_t count,
                      const char *const *variants)
{
    static struct CMUnitTest tests[128];
    size_t chosen = 0;
    all_variants = variants;
    assert_true(count <= COUNT(tests));
    for (size_t i = 0; i < count; i++)
        if (argc < 2 || strstr(scripts[i].name, argv[1]))
            tests[chosen++] = (struct CMUnitTest){scripts[i].name, run_script,
                                                  .initial_state = (void *)&scripts[i]};
    return _cmocka_run_group_tests(argv[0], tests, chosen, NULL, NULL);
}
