/* Checks sleep.pml with Spin, and that the check can fail. */
#include "support/support.h"

#include <stdlib.h>

static struct outcome check_model(const char *option)
{
    static const char script[] =
        "command -v spin || exit 77; folder=$(mktemp -d); cp \"$1\" \"$folder\"; "
        "cd \"$folder\" && spin \"$2\" -a sleep.pml && cc -w -o pan pan.c && ./pan; "
        "status=$?; rm -r \"$folder\"; exit $status";
    struct outcome outcome = run_command(WORDS(
        "sh", "-c", script, "sh", source_path("test/components/progress_async/sleep.pml"), option));
    if (outcome.status == 77) {
        outcome_free(&outcome);
        skip();
    }
    assert_int_equal(outcome.status, 0);
    return outcome;
}

static void no_wake_up_is_lost(void **state)
{
    (void)state;
    struct outcome outcome = check_model("-DAS_BUILT");
    assert_contains(outcome.out, "errors: 0");
    outcome_free(&outcome);
}

static void without_the_last_look_one_is(void **state)
{
    (void)state;
    struct outcome outcome = check_model("-DNO_LAST_LOOK");
    assert_contains(outcome.out, "invalid end state (at depth");
    outcome_free(&outcome);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_wake_up_is_lost),
                                       cmocka_unit_test(without_the_last_look_one_is)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
