/* Parameters and components in real jobs. This program is also their ranks. */
#include "framework/mca/demo.h"
#include "support/support.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOB(...) run(WORDS(build_path("tools/onward-run"), "-n", "4", __VA_ARGS__))

static struct outcome last;

static void run(const char *const *words)
{
    outcome_free(&last);
    last = run_command(words);
}

/* Opens its own framework "before" or "after" onward_init(), or else not at all. */
static int be_rank(const char *when)
{
    static int64_t depth;
    static const struct onward_param params[] = {{"depth", ONWARD_PARAM_INT, &depth, "1"}, {0}};
    static const struct onward_framework_spec spec = {.name = "demo", .params = params};
    static const struct onward_framework_spec bare = {
        .name = "bare", .params = params, .no_components = true};
    onward_framework *framework = NULL;
    onward_group *world;
    if ((strcmp(when, "before") == 0 && onward_framework_open(&bare, &framework)) ||
        onward_init(0, &world))
        return fprintf(stderr, "%s\n", onward_last_error()) > 0;
    if (strcmp(when, "after") == 0 && onward_framework_open(&spec, &framework))
        onward_abort(1, "%s", onward_last_error());
    if (strcmp(when, "route") == 0)
        puts(onward_route_name(onward_group_context(world), onward_group_rank(world) ^ 1));
    const struct onward_candidate *best = framework ? onward_framework_candidate(framework, 0) : 0;
    printf("%d<%s>\n", (int)depth,
           best ? ((const struct demo *)best->component->ops)->values->label : "");
    onward_framework_close(framework);
    return onward_finalize() != ONWARD_OK;
}

static void assert_said_once(bool failed, const char *words)
{
    if ((last.status != 0) != failed || occurrences(last.err, words) != 1)
        fail_msg("expected \"%s\" once; got status %d and:\n%s", words, last.status, last.err);
}

static void assert_one_message_for_each_mistake(const char *kind)
{
    JOB("--mca", "btl_base_verbos", "1", own_path(), kind);
    assert_said_once(true, "the nearest is btl_base_verbose");
    JOB("--mca", "progres", "async", own_path(), kind);
    assert_said_once(true, "the nearest is progress");
    JOB("--mca", "btl_sm_priority", "12x", own_path(), kind);
    assert_said_once(true, "btl_sm_priority is \"12x\"");
    JOB("--mca", "btl", "vadr", own_path(), kind);
    assert_said_once(true, "no such component");
    home_write("tune", "\nbtl self\n");
    JOB("--tune", "tune", own_path(), kind);
    assert_said_once(true, "tune:2: expected");
}

static void mistakes_end_a_native_job_with_one_message(void **state)
{
    (void)state;
    assert_one_message_for_each_mistake("never");
}

static void mistakes_end_an_mpi_job_with_one_message(void **state)
{
    (void)state;
    assert_one_message_for_each_mistake("mpi");
}

static void warnings_come_once_for_the_job(void **state)
{
    (void)state;
    setenv("ONWARD_MCA_progres", "async", 1);
    home_write(".onward/mca-params.conf", "btl_base_verbos = 1\nprogress_async_priority = 1\n");
    home_write(".onward/components/mca_btl_junk.so", "junk");
    JOB("--mca", "progress", "default", own_path(), "never");
    assert_said_once(false, "\"progres\", from the environment");
    assert_said_once(false, "mca-params.conf:1); the nearest is btl_base_verbose");
    assert_said_once(false, "mca_btl_junk.so cannot be loaded");
    assert_int_equal(occurrences(last.err, "\n"), 3);
}

static void open_mpi_settings_carry_over_or_are_named(void **state)
{
    (void)state;
    setenv("OMPI_MCA_btl", "self,tcp", 1);
    setenv("OMPI_MCA_osc", "^ucx", 1);
    JOB("--mca", "pml", "ob1", "--mca", "coll", "^hcoll", own_path(), "route");
    assert_string_equal(last.err, "");
    assert_int_equal(occurrences(last.out, "tcp\n"), 4);
    for (const char *const *list = WORDS("self,vader", "^openib,smcuda"); *list; list++) {
        JOB("--mca", "btl", *list, own_path(), "route");
        assert_string_equal(last.err, "");
        assert_int_equal(occurrences(last.out, "sm\n"), 4);
    }
    JOB("--mca", "btl", "^vader", own_path(), "route");
    assert_int_equal(occurrences(last.out, "tcp\n") + occurrences(last.out, "mx\n"), 4);
    JOB("--mca", "btl", "self,openib", own_path(), "route");
    assert_said_once(false, "has no effect here, since openib is Open MPI's");
    assert_int_equal(occurrences(last.out, "sm\n"), 4);

    setenv("OMPI_MCA_progress", "x", 1);
    JOB("--mca", "btl_vader_single_copy_mechanism", "none", "--mca", "pml", "ucx", own_path(),
        "route");
    assert_said_once(false,
                     "no effect here: OMPI_MCA_progress, btl_vader_single_copy_mechanism, pml\n");
    assert_int_equal(occurrences(last.err, "\n"), 1);
    JOB("--mca", "btl_tcp_if_includ", "lo", own_path(), "route");
    assert_said_once(true, "the nearest is btl_tcp_if_include");
}

static void own_frameworks_get_values_byte_for_byte(void **state)
{
    (void)state;
    JOB("--mca", "bare_base_depth", "7", own_path(), "before");
    assert_string_equal(last.err, "");
    assert_int_equal(occurrences(last.out, "7<>\n"), 4);
    JOB("--mca", "demo", "red", "--mca", "demo_base_depth", "8", "--mca", "demo_red_label",
        "-n a='b' \"c\" $d %s\\ #\xff ", own_path(), "after");
    assert_string_equal(last.err, "");
    assert_int_equal(occurrences(last.out, "8<-n a='b' \"c\" $d %s\\ #\xff >\n"), 4);
    JOB("--mca", "demo_base_dept", "8", own_path(), "after");
    assert_said_once(true, "the nearest is demo_base_depth");
}

static void verbosity_explains_the_choices(void **state)
{
    (void)state;
    JOB("--mca", "btl_base_verbose", "1", "--mca", "progress_base_verbose", "1", "--mca",
        "progress", "^async", own_path(), "never");
    assert_int_equal(last.status, 0);
    assert_int_equal(occurrences(last.err, "btl: sm is usable, with priority"), 4);
    assert_int_equal(occurrences(last.err, "progress: async is left out by the command line"), 4);
}

static void python_loads_the_library_locally(void **state)
{
    (void)state;
    /* A sanitizer's runtime must come first in the process, and Python leaks. */
    char preload[4096] = "LD_PRELOAD=";
    Dl_info runtime;
    if (dladdr(dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace"), &runtime))
        snprintf(preload, sizeof preload, "LD_PRELOAD=%s", runtime.dli_fname);
    JOB("env", "-u", "LD_LIBRARY_PATH", preload, "ASAN_OPTIONS=detect_leaks=0", "python3",
        source_path("test/framework/mca/ctypes_job.py"), build_path(".libs"));
    if (strstr(last.err, "python3") && last.status == 127)
        skip();
    assert_string_equal(last.err, "");
    assert_int_equal(last.status, 0);
    assert_int_equal(occurrences(last.out, "passed the barrier"), 4);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "mpi") == 0)
        return MPI_Init(&argc, &argv) || MPI_Finalize();
    if (argc == 2)
        return be_rank(argv[1]);
    const struct CMUnitTest tests[] = {
        HOME_TEST(mistakes_end_a_native_job_with_one_message),
        HOME_TEST(mistakes_end_an_mpi_job_with_one_message),
        HOME_TEST(warnings_come_once_for_the_job),
        HOME_TEST(open_mpi_settings_carry_over_or_are_named),
        HOME_TEST(own_frameworks_get_values_byte_for_byte),
        HOME_TEST(verbosity_explains_the_choices),
        HOME_TEST(python_loads_the_library_locally),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
