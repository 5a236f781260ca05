/* Checks the models with Spin, and that each check can fail. */
#include "support/support.h"

#include <stdlib.h>

static struct outcome check_model(const char *model, const char *option)
{
    static const char script[] =
        "command -v spin || exit 77; folder=$(mktemp -d); cp \"$1\" \"$folder\"; "
        "cd \"$folder\" && spin \"$2\" -a *.pml && cc -w -o pan pan.c && ./pan; "
        "status=$?; rm -r \"$folder\"; exit $status";
    struct outcome outcome =
        run_command(WORDS("sh", "-c", script, "sh", source_path(model), option));
    if (outcome.status == 77) {
        outcome_free(&outcome);
        skip();
    }
    assert_int_equal(outcome.status, 0);
    return outcome;
}

static void expect(const char *model, const char *option, const char *says)
{
    struct outcome outcome = check_model(model, option);
    assert_contains(outcome.out, says);
    outcome_free(&outcome);
}

static void a_sleeper_loses_no_wake_up(void **state)
{
    (void)state;
    static const char model[] = "test/framework/progress/sleep.pml";
    expect(model, "-DAS_BUILT", "errors: 0");
    expect(model, "-DNO_LAST_LOOK", "invalid end state (at depth");
}

static void the_hand_off_strands_no_waiter(void **state)
{
    (void)state;
    static const char model[] = "test/framework/progress/hand_off.pml";
    expect(model, "-DAS_BUILT", "errors: 0");
    expect(model, "-DNO_HAND_OFF", "invalid end state (at depth");
    expect(model, "-DNO_WAKE", "invalid end state (at depth");
    expect(model, "-DNO_SECOND_BLOCK", "assertion violated");
}

static void the_waves_find_no_false_deadlock(void **state)
{
    (void)state;
    static const char model[] = "test/framework/hang/waves.pml";
    expect(model, "-DAS_BUILT", "errors: 0");
    expect(model, "-DNO_MARKERS", "assertion violated");
    expect(model, "-DNO_SNAPSHOTS", "assertion violated");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_sleeper_loses_no_wake_up),
                                       cmocka_unit_test(the_hand_off_strands_no_waiter),
                                       cmocka_unit_test(the_waves_find_no_false_deadlock)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
