/* Every bundled component with rules goes through onward-check. The totals are pinned, so that
 * no rule is skipped unnoticed. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct entry {
    const char *arguments;
    const char *totals;
} entries[] = {
    {"btl self", "16 passed, 0 failed, 11 skipped"},
    {"btl sm", "24 passed, 0 failed, 3 skipped"},
    {"btl sm --mca progress async --mca btl_sm_single_copy false",
     "24 passed, 0 failed, 3 skipped"},
    {"btl tcp", "23 passed, 0 failed, 4 skipped"},
    {"btl tcp --mca progress async --mca btl_tcp_gather false", "23 passed, 0 failed, 4 skipped"},
    {"btl mx --mca btl_mx_driver myrinet", "22 passed, 0 failed, 5 skipped"},
#ifdef WITH_FABRIC
    {"btl mx --mca btl_mx_driver libfabric", "24 passed, 0 failed, 3 skipped"},
    {"btl mx --mca btl_mx_driver libfabric --mca btl_mx_provider tcp --mca progress async",
     "24 passed, 0 failed, 3 skipped"},
#endif
    {"coll basic", "16 passed, 0 failed, 0 skipped"},
    {"coll hier --mca coll_hier_lane_work 16k", "15 passed, 0 failed, 1 skipped"},
    {"coll sm --mca coll_sm_set_up_after 0", "15 passed, 0 failed, 1 skipped"},
    {"trace stats", "12 passed, 0 failed, 0 skipped"},
    {"trace timeline", "12 passed, 0 failed, 0 skipped"},
    {"progress default", "11 passed, 0 failed, 7 skipped"},
#define ASYNC(mode, lock, wakeup, threads) \
    { \
        "progress async --mca progress_async_mode " #mode " --mca progress_async_lock " #lock \
        " --mca progress_async_wakeup " #wakeup " --mca progress_async_threads " #threads, \
            "16 passed, 0 failed, 2 skipped" \
    }
    ASYNC(trigger, context, all, 1),
    ASYNC(trigger, context, interrupt, 2),
    ASYNC(trigger, context, timer, 1),
    ASYNC(trigger, global, all, 2),
    ASYNC(trigger, global, interrupt, 1),
    ASYNC(trigger, global, timer, 1),
    ASYNC(locked, context, all, 1),
    ASYNC(locked, context, interrupt, 1),
    ASYNC(locked, context, timer, 2),
};

static void conforms(void **state)
{
    const struct entry *entry = *state;
    const char *words[32] = {build_path("tools/onward-check"), "--timeout", "60"};
    char arguments[256], *rest = arguments;
    snprintf(arguments, sizeof arguments, "%s", entry->arguments);
    for (size_t count = 3; (words[count] = strtok_r(rest, " ", &rest));)
        count++;

    /* The copy of btl_mx there runs on a stand-in for Myrinet Express. */
    setenv("ONWARD_MCA_mca_base_component_path",
           strstr(entry->arguments, "myrinet") ? build_path("test/components/btl_mx/.libs") : "",
           1);
    struct outcome outcome = run_command(words);
    fputs(outcome.err, stderr);
    assert_contains(outcome.out, entry->totals);
    assert_int_equal(outcome.status, 0);
    outcome_free(&outcome);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[COUNT(entries)];
    for (size_t i = 0; i < COUNT(entries); i++)
        tests[i] = (struct CMUnitTest){entries[i].arguments, conforms,
                                       .initial_state = (void *)&entries[i]};
    setenv("LONG", "1", 1); /* one command runs every rule, and tells a hang by itself */
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
