/* onward-check itself: its command line, and that it finds each fault under the right rule. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(...) run_command(WORDS(build_path("tools/onward-check"), __VA_ARGS__))

static const struct fault {
    const char *framework, *name, *rule, *says;
    bool hangs;
} faults[] = {
    {"btl", "reorder", "order", "fragment 777 from rank"},
    {"btl", "drop", "order", "dropped or overtaken"},
    {"btl", "repeat", "mesh", "it came twice"},
    {"btl", "boundary", "sizes", "8176 bytes arrived as 8175"},
    {"btl", "overflow", "back-pressure", "to receive", true},
    {"btl", "wasteful", "packed", "packed a fragment that it did not take"},
    {"btl", "hoard", "hand-over", "from a sender that has stopped", true},
    {"btl", "silent", "reply", "waiting for sent()", true},
    {"btl", "jammed", "gate", "waiting for the gate to open", true},
    {"btl", "wordless", "open", "the gate has no word"},
    {"btl", "deaf", "wake-arrival", "asleep, although a fragment was sent", true},
    {"btl", "deaf", "wake-race", "as it fell asleep", true},
    {"btl", "late", "wake-arrival", "asleep, although a fragment was sent", true},
    {"btl", "stuffy", "wake-room", "although room was made", true},
    {"btl", "restless", "rest", "arm() refuses", true},
    {"btl", "upcall", "order", "deliver() was called from send()"},
    {"btl", "hollow", "bulk", "the receiver's 1 bytes are wrong"},
    {"btl", "hasty", "put", "the target's 1 bytes are wrong"},
    {"btl", "hasty", "get", "the receiver's 1 bytes are wrong"},
    {"btl", "haunted", "disconnect", "after disconnect()"},
    {"btl", "blind", "lost-peer", "waiting for lost()", true},
    {"btl", "crash", "threads", "died (User defined signal 1) while"},
    {"btl", "leak", "close", "close() left descriptors open: 1"},
    {"btl", "litter", "close", "after close() and unloading"},
    {"btl", "signal", "manners", "signal 13"},
    {"btl", "exec", "exec", "would inherit: 1"},
    {"btl", "chatty", "manners", "standard output"},
    {"progress", "lockless", "plan", "no lock"},
    {"progress", "babble", "plan", "idle() gave an answer that means nothing"},
    {"progress", "absent", "summon", "with a hook for a helper to run", true},
    {"progress", "deaf", "background", "making no call", true},
    {"progress", "timid", "background", "making no call", true},
    {"progress", "busy", "rest", "nothing to do to sleep", true},
    {"progress", "forgetful", "block", "unblock() came before it", true},
    {"progress", "nested", "tasks", "inside the strategy's idle()"},
    {"progress", "leak", "close", "left descriptors open"},
    {"progress", "exposed", "manners", "does not block all signals"},
    {"coll", "even", "results", "allreduce on 7 ranks"},
    {"coll", "overwrites", "in-place", "in-place allreduce"},
    {"coll", "unordered", "order", "of a buffer is wrong"},
    {"coll", "flat", "layouts", "of a buffer is wrong"},
    {"coll", "blocking-only", "forms", "stuck while in a barrier", true},
    {"coll", "stale", "restart", "of a buffer is wrong"},
    {"coll", "shared", "at-once", "among others than alone"},
    {"coll", "shared", "any-order", "among others than alone"},
    {"coll", "hasty", "barrier", "another rank had not entered"},
    {"coll", "hasty", "lost-peer", "succeeded although rank 1 had died"},
    {"coll", "fickle", "same-bits", "other bits than it had before"},
    {"coll", "locked", "unlocked", "waits for the context's lock", true},
    {"coll", "silent", "cancel", "which rank 2 cancels", true},
    {"coll", "leak", "release", "left descriptors open"},
    {"coll", "crash", "results", "signal"},
    {"trace", "stray", "start", "a message with tag 5"},
    {"trace", "uneven", "start", "more tags on some ranks"},
    {"trace", "lonely", "traffic", "rank 2 ended while leaving the job"},
    {"trace", "brittle", "lost-peer", "rank 0 ended while leaving the job"},
    {"trace", "strict", "kinds", "which has no transfer"},
    {"trace", "trusting", "rare", "no START and no transport"},
    {"trace", "hoarding", "borrowed", "transfer has been freed"},
    {"trace", "cramped", "names", "odd names"},
    {"trace", "few-threads", "threads", "on thread 64"},
    {"trace", "slow", "quick", "event() blocked"},
    {"trace", "pushy", "quick", "a call on a context", true},
    {"trace", "signal", "manners", "signal 12"},
    {"trace", "chatty", "manners", "finish() wrote to standard output"},
    {"trace", "leak", "finish", "left descriptors open: 1"},
};

static void finds_fault(void **state)
{
    const struct fault *fault = *state;
    char parameter[64], line[64];
    snprintf(parameter, sizeof parameter, "%s_broken_fault", fault->framework);
    snprintf(line, sizeof line, "failed  %s ", fault->rule);
    /* On a busy machine a short timeout may strike before the fault does, so it is doubled. */
    for (int seconds = fault->hangs ? 1 : 64;; seconds *= 2) {
        char timeout[16];
        snprintf(timeout, sizeof timeout, "%d", seconds);
        struct outcome outcome = CHECK("--mca", parameter, fault->name, "--rule", fault->rule,
                                       "--timeout", timeout, fault->framework, "broken");
        assert_contains(outcome.out, line);
        assert_int_equal(outcome.status, 1);
        bool last = seconds >= 8 || strstr(outcome.out, fault->says);
        if (last)
            assert_contains(outcome.out, fault->says);
        outcome_free(&outcome);
        if (last)
            return;
    }
}

static void expect(struct outcome outcome, int status, const char *out, const char *err)
{
    assert_contains(outcome.err, err);
    assert_contains(outcome.out, out);
    assert_int_equal(outcome.status, status);
    outcome_free(&outcome);
}

static void without_a_fault_they_pass(void **state)
{
    (void)state;
    expect(CHECK("--timeout", "60", "btl", "broken"), 0, "20 passed, 0 failed, 7 skipped", "");
    expect(CHECK("--mca", "btl_broken_fault", "gated", "--timeout", "60", "--rule", "gate", "btl",
                 "broken"),
           0, "1 passed", "");
    expect(CHECK("--timeout", "60", "progress", "broken"), 0, "17 passed, 0 failed, 1 skipped", "");
    expect(CHECK("--timeout", "60", "coll", "broken"), 0, "15 passed, 0 failed, 1 skipped", "");
    expect(CHECK("--hosts", "a", "--rule", "barrier", "coll", "hier"), 0, "1 skipped", "");
    expect(CHECK("--hosts", "abb", "--timeout", "60", "--rule", "barrier", "coll", "hier"), 0,
           "1 passed", "");
    expect(CHECK("--timeout", "60", "trace", "broken"), 0, "12 passed, 0 failed, 0 skipped", "");
}

static void a_transport_between_hosts_is_checked_too(void **state)
{
    (void)state;
    expect(CHECK("--mca", "btl_broken_fault", "far", "--timeout", "60", "--rule", "mesh", "btl",
                 "broken"),
           0, "1 passed", "");
}

static void a_layered_transport_finds_the_one_beneath(void **state)
{
    (void)state;
    expect(CHECK("--timeout", "60", "btl", "layered"), 0, "20 passed, 0 failed", "");
    expect(CHECK("--mca", "btl_layered_over", "broken", "--mca", "btl_broken_fault", "drop",
                 "--timeout", "60", "--rule", "order", "btl", "layered"),
           1, "dropped or overtaken", "");
    expect(CHECK("--mca", "btl", "layered", "--rule", "open", "btl", "layered"), 1, "it needs sm",
           "");
}

static void a_failure_ends_only_its_own_rule(void **state)
{
    (void)state;
    struct outcome outcome =
        CHECK("--mca", "btl_broken_fault", "crash", "--timeout", "60", "btl", "broken");
    assert_contains(outcome.out, "failed  order ");
    assert_contains(outcome.out, "skipped bulk ");
    assert_contains(outcome.out, "it has no bulk path");
    expect(outcome, 1, "passed  manners ", "");
}

static void explains_itself(void **state)
{
    (void)state;
    expect(CHECK("--help"), 0, "usage: onward-check", "");
    expect(CHECK("--version"), 0, onward_version(), "");
}

static void refuses_bad_input(void **state)
{
    (void)state;
    expect(CHECK("btl"), 2, "", "name a framework and a component");
    expect(CHECK("boot", "local"), 2, "", "btl, progress, coll and trace");
    expect(CHECK("btl", "broken", "extra"), 2, "", "unexpected 'extra'");
    expect(CHECK("--fast", "btl", "broken"), 2, "", "unexpected '--fast'");
    expect(CHECK("btl", "nonesuch"), 2, "", "nonesuch");
    expect(CHECK("btl", "^broken"), 2, "", "not one component's name");
    expect(CHECK("btl", "broken", "--mca", "btl_broken_fault"), 2, "", "a value is missing");
    expect(CHECK("--mca", "a=b", "btl", "broken"), 2, "", "--mca NAME VALUE");
    expect(CHECK("--mca", "btl_broken_fault", "odd", "btl", "broken"), 2, "", "command line");
    expect(CHECK("--mca", "btl_broken_falt", "drop", "btl", "broken"), 2, "", "btl_broken_fault");
    expect(CHECK("--timeout", "0", "btl", "broken"), 2, "", "whole seconds");
    expect(CHECK("--timeout", "5s", "btl", "broken"), 2, "", "whole seconds");
    expect(CHECK("--hosts", "a,b", "coll", "hier"), 2, "", "a small letter for each rank");
    expect(CHECK("--hosts", "ab", "btl", "sm"), 2, "", "for coll alone");
    expect(CHECK("--rule", "ordre", "btl", "broken"), 2, "", "choose from: load open");
}

int main(int argc, char **argv)
{
    enum { PLAIN = 6 };
    static char names[COUNT(faults)][64];
    struct CMUnitTest tests[PLAIN + COUNT(faults)] = {
        cmocka_unit_test(explains_itself),
        cmocka_unit_test(refuses_bad_input),
        cmocka_unit_test(without_a_fault_they_pass),
        cmocka_unit_test(a_transport_between_hosts_is_checked_too),
        cmocka_unit_test(a_layered_transport_finds_the_one_beneath),
        cmocka_unit_test(a_failure_ends_only_its_own_rule),
    };
    for (size_t i = 0; i < COUNT(faults); i++) {
        snprintf(names[i], sizeof names[i], "%s %s fails %s", faults[i].framework, faults[i].name,
                 faults[i].rule);
        tests[PLAIN + i] =
            (struct CMUnitTest){names[i], finds_fault, .initial_state = (void *)&faults[i]};
    }
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/tools/check/.libs"), 1);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
