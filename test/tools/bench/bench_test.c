#include "support/support.h"

#include <stdlib.h>
#include <string.h>

#define BENCH(ranks, ...) \
    run_command(WORDS(build_path("tools/onward-run"), "-n", ranks, \
                      build_path("tools/onward-bench"), __VA_ARGS__))

static void the_table_has_every_measure(void **state)
{
    (void)state;
    struct outcome outcome = BENCH("3", NULL);
    assert_int_equal(outcome.status, 0);
    for (const char *const *part =
             WORDS("rank 0 to rank 2 over sm", "\nlatency ", " 4 MiB ", "\nbandwidth ", "\nrate ",
                   "\noverlap ", "\natomic ", "\nidle ", "\npass ");
         *part; part++)
        assert_contains(outcome.out, *part);
    outcome_free(&outcome);
}

static void csv_has_only_what_was_asked(void **state)
{
    static const char start[] = "measure,bytes,value,unit\nrate,8,";
    char *rest;
    (void)state;
    struct outcome outcome = BENCH("2", "--csv", "rate");
    assert_int_equal(outcome.status, 0);
    assert_memory_equal(outcome.out, start, strlen(start));
    assert_true(strtod(outcome.out + strlen(start), &rest) > 0);
    assert_string_equal(rest, ",M/s\n");
    outcome_free(&outcome);
}

static void refused(struct outcome outcome, const char *why)
{
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, why);
    outcome_free(&outcome);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    refused(BENCH("2", "speed"), "no measure \"speed\"");
    refused(BENCH("2", "--fast"), "no option --fast");
    refused(BENCH("1", NULL), "needs two ranks");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_table_has_every_measure),
                                       cmocka_unit_test(csv_has_only_what_was_asked),
                                       cmocka_unit_test(mistakes_are_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
