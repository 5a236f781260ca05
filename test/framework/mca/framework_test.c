/* Sources, selection and loading, with the components of the framework `demo`. */
#include "framework/mca/demo.h"
#include "support/support.h"

#include <onward/inspect.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define USER_FILE ".onward/mca-params.conf"
#define INSTALLED(name) ".onward/components/mca_demo_" name ".so"

static int64_t depth;
static const struct onward_param params[] = {
    {"depth", ONWARD_PARAM_INT, &depth, "1", .level = 1, .help = "A depth"},
    {0},
};
static const struct onward_framework_spec demo = {
    .name = "demo", .params = params, .ops_size = sizeof(struct demo)};
static const struct onward_framework_spec other = {.name = "other", .no_components = true};
static const struct onward_framework_spec *const none[] = {NULL};

static void assert_chosen(const struct onward_framework_spec *spec, const char *expected)
{
    onward_framework *framework;
    assert_ok(onward_framework_open(spec, &framework));
    char names[128] = "", *end = names;
    const struct onward_candidate *candidate;
    for (size_t i = 0; (candidate = onward_framework_candidate(framework, i)); i++)
        end += sprintf(end, "%s%s%s", i ? " " : "", candidate->component->name,
                       candidate->named ? "!" : "");
    onward_framework_close(framework);
    assert_string_equal(names, expected);
}

static const char *logged_choosing(const char *expected)
{
    onward_framework *framework = NULL;
    capture_start();
    int status = onward_framework_open(&demo, &framework);
    const char *log = capture_end();
    assert_ok(status);
    assert_chosen(&demo, expected);
    onward_framework_close(framework);
    return log;
}

static void assert_fails(int status, const char *words)
{
    onward_framework *framework = NULL;
    assert_int_equal(onward_framework_open(&demo, &framework), status);
    assert_null(framework);
    assert_contains(onward_last_error(), words);
}

static void assert_depth(int64_t expected)
{
    assert_chosen(&demo, "green blue red");
    assert_int_equal(depth, expected);
}

static void each_source_beats_those_before_it(void **state)
{
    (void)state;
    assert_depth(1);
    home_write(USER_FILE, "demo_base_depth = 2\n");
    assert_depth(2);
    home_write("first", "demo_base_depth = 3\n");
    setenv("ONWARD_TUNE_0", home_path("first"), 1);
    assert_depth(3);
    home_write("second", "demo_base_depth = 4\n");
    setenv("ONWARD_TUNE_1", home_path("second"), 1);
    assert_depth(4);
    setenv("ONWARD_MCA_demo_base_depth", "5", 1);
    assert_depth(5);
    setenv("ONWARD_CLI_demo_base_depth", "6", 1);
    assert_depth(6);
    assert_ok(onward_param_set("demo_base_depth", "7"));
    assert_depth(7);
    assert_ok(onward_param_set("demo_base_depth", NULL));
    assert_depth(6);
}

static void every_type_reaches_the_component(void **state)
{
    (void)state;
    home_write(USER_FILE, "demo_green_room = 4MiB\ndemo_green_delay = 2s\ndemo_green_eager = YES\n"
                          "demo_green_items = x, y z\n");
    setenv("ONWARD_CLI_demo_green_label", " -a=\"b\" #c ", 1);
    onward_framework *framework;
    assert_ok(onward_framework_open(&demo, &framework));
    const struct demo *green = onward_framework_candidate(framework, 0)->component->ops;
    assert_int_equal(green->values->count, 3);
    assert_int_equal(green->values->room, 4 << 20);
    assert_int_equal(green->values->delay, 2 * ONWARD_SECOND);
    assert_true(green->values->eager);
    assert_string_equal(green->values->label, " -a=\"b\" #c ");
    assert_string_equal(green->values->items[1], "y z");
    assert_null(green->values->items[2]);
    assert_int_equal(onward_param_set("demo_green_label", "late"), ONWARD_ERR_STATE);
    onward_framework_close(framework);
}

static void bad_values_name_source_and_range(void **state)
{
    (void)state;
    home_write(USER_FILE, "\n\ndemo_red_count = 12x\n");
    assert_fails(ONWARD_ERR_PARAM, "demo_red_count is \"12x\", from the file (/");
    assert_contains(onward_last_error(), USER_FILE ":3), but must be an integer from -5 to 100");
    assert_string_equal(getenv("DEMO_green"), "closed");
    setenv("ONWARD_MCA_demo_red_count", "101", 1);
    assert_fails(ONWARD_ERR_PARAM, "\"101\", from the environment");
    setenv("ONWARD_MCA_demo", "green", 1);
    assert_fails(ONWARD_ERR_PARAM, "demo_red_count is \"101\"");
    setenv("ONWARD_CLI_demo_green_fate", "idle", 1);
    assert_fails(ONWARD_ERR_PARAM, "command line, but must be one of work,refuse,abstain,break");
}

static void bad_files_are_errors(void **state)
{
    (void)state;
    home_write(USER_FILE, "demo = red\ndemo = red\nONWARD_MCA_demo = blue\n");
    assert_fails(ONWARD_ERR_PARAM, USER_FILE ":3: demo has another value in file");
    unlink(USER_FILE);
    setenv("ONWARD_TUNE_0", home_path("tune"), 1);
    assert_fails(ONWARD_ERR_PARAM, "tune: No such file");
    assert_int_equal(mkfifo("tune", 0600), 0);
    assert_fails(ONWARD_ERR_PARAM, "tune is a pipe");
    setenv("ONWARD_TUNE_0", home_path(".onward"), 1);
    assert_fails(ONWARD_ERR_PARAM, ".onward is a folder");
    setenv("ONWARD_TUNE_0", "/dev/zero", 1);
    assert_fails(ONWARD_ERR_PARAM, "at most 1048576 bytes");
}

static void lists_and_priorities_select(void **state)
{
    (void)state;
    setenv("ONWARD_MCA_demo", "^green", 1);
    assert_chosen(&demo, "blue red");
    assert_null(getenv("DEMO_green"));
    setenv("ONWARD_MCA_demo", "red, green", 1);
    assert_chosen(&demo, "green! red!");
    setenv("ONWARD_MCA_demo_red_priority", "21", 1);
    assert_chosen(&demo, "red! green!");
    setenv("ONWARD_MCA_demo", "", 1);
    assert_chosen(&demo, "red green blue");
    const struct onward_framework_spec with_blue = {.name = "demo", .always = "blue"};
    setenv("ONWARD_MCA_demo", "^blue,red", 1);
    assert_chosen(&with_blue, "green blue");
    setenv("ONWARD_MCA_demo", "red", 1);
    assert_chosen(&with_blue, "red! blue");
}

static void bad_lists_are_explained(void **state)
{
    (void)state;
    setenv("ONWARD_MCA_demo", "red,^blue", 1);
    assert_fails(ONWARD_ERR_PARAM, "^ may only come first");
    setenv("ONWARD_MCA_demo", "red,pink", 1);
    assert_fails(ONWARD_ERR_NOT_FOUND, "no such component; choose from: blue, green, red");
    setenv("ONWARD_MCA_demo", "^red,green,blue", 1);
    assert_fails(ONWARD_ERR_NOT_FOUND, "leaves no usable component");
    setenv("ONWARD_MCA_demo", "^pink", 1);
    assert_contains(logged_choosing("green blue red"), "warning: demo, from the environment");
    setenv("ONWARD_CLI_demo", "^pink", 1);
    assert_fails(ONWARD_ERR_NOT_FOUND, "names \"pink\"");
}

static void components_may_abstain_or_fail(void **state)
{
    (void)state;
    setenv("ONWARD_MCA_demo_green_fate", "abstain", 1);
    assert_string_equal(logged_choosing("blue red"), "");
    assert_string_equal(getenv("DEMO_green"), "closed");
    setenv("ONWARD_MCA_demo_base_verbose", "1", 1);
    setenv("ONWARD_MCA_demo", "^red", 1);
    const char *log = logged_choosing("blue");
    assert_contains(log, "green is unavailable: told to abstain");
    assert_contains(log, "red is left out by the environment");
    assert_contains(log, "blue is usable, with priority 10");
    unsetenv("ONWARD_MCA_demo_base_verbose");
    setenv("ONWARD_MCA_demo", "green,red", 1);
    assert_fails(ONWARD_ERR_NOT_FOUND, "asks for green, but green is unavailable: told to abstain");
    setenv("ONWARD_MCA_demo_green_fate", "break", 1);
    assert_fails(ONWARD_ERR_SYSTEM, "told to break");
    setenv("ONWARD_MCA_demo_green_fate", "refuse", 1);
    assert_fails(ONWARD_ERR_PARAM, "told to refuse");
    assert_string_equal(getenv("DEMO_green"), "loaded");
}

static void assert_skipped(const char *name, const char *reason)
{
    char file[128];
    snprintf(file, sizeof file, INSTALLED("%s"), name);
    const char *log = logged_choosing("green blue red");
    assert_contains(log, home_path(file));
    assert_contains(log, reason);
    setenv("ONWARD_RANK", "1", 1);
    assert_string_equal(logged_choosing("green blue red"), "");
    unsetenv("ONWARD_RANK");
    setenv("ONWARD_MCA_demo", name, 1);
    assert_fails(ONWARD_ERR_NOT_FOUND, reason);
    assert_contains(onward_last_error(), home_path(file));
    unsetenv("ONWARD_MCA_demo");
    assert_int_equal(remove(file), 0);
}

static void broken_files_give_the_true_reason(void **state)
{
    (void)state;
    home_write(INSTALLED("text"), "hello\n");
    assert_skipped("text", "not a shared library");
    assert_int_equal(mkfifo(INSTALLED("pipe"), 0600), 0);
    assert_skipped("pipe", "not an ordinary file");
    assert_int_equal(symlink("nowhere", INSTALLED("link")), 0);
    assert_skipped("link", "No such file");
    home_install("red", INSTALLED("pink"));
    assert_skipped("pink", "lacks the symbol mca_demo_pink_component");
    home_install("future", INSTALLED("future"));
    assert_skipped("future", "ABI version 99, and this library has 1");
    home_install("unresolved", INSTALLED("unresolved"));
    assert_skipped("unresolved", "undefined symbol: demo_missing_function");

    struct stat whole;
    assert_int_equal(stat(INSTALLED("red"), &whole), 0);
    const off_t lengths[] = {0, 3, 63, 64, 1000, 4096, 9000, whole.st_size - 1};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        home_install("red", INSTALLED("cut"));
        assert_int_equal(truncate(INSTALLED("cut"), lengths[i]), 0);
        assert_skipped("cut", "cut short");
    }
}

static void a_table_without_a_required_entry_is_refused(void **state)
{
    (void)state;
    const struct onward_framework_spec specs[] = {
        {.name = "demo", ONWARD_REQUIRES(ONWARD_OPERATION(demo, absent))},
        {.name = "demo", ONWARD_REQUIRES(ONWARD_OPERATION_WITH(demo, absent, values))},
        {.name = "demo", ONWARD_REQUIRES({"absent", sizeof(struct demo), 0})},
    };
    const struct onward_framework_spec content = {
        .name = "demo",
        ONWARD_REQUIRES(ONWARD_OPERATION(demo, values),
                        ONWARD_OPERATION_WITH(demo, absent, absent))};
    onward_framework *framework;
    setenv("ONWARD_MCA_demo", "red", 1);
    for (size_t i = 0; i < COUNT(specs); i++) {
        assert_int_equal(onward_framework_open(&specs[i], &framework), ONWARD_ERR_NOT_FOUND);
        assert_contains(onward_last_error(), "lacks .absent, which the demo framework requires");
    }
    assert_ok(onward_framework_open(&content, &framework));
    onward_framework_close(framework);
}

static void short_tables_and_bad_specs_are_refused(void **state)
{
    (void)state;
    onward_framework *framework, *twin;
    struct onward_framework_spec spec = {.name = "demo", .ops_size = sizeof(struct demo) + 8};
    setenv("ONWARD_MCA_demo", "red", 1);
    assert_int_equal(onward_framework_open(&spec, &framework), ONWARD_ERR_NOT_FOUND);
    assert_contains(onward_last_error(), "table of operations");
    assert_ok(onward_framework_open(&demo, &framework));
    assert_int_equal(onward_framework_open(&spec, &twin), ONWARD_ERR_ARGUMENT);
    onward_framework_close(framework);
    spec.params = (const struct onward_param[]){{.name = "nowhere"}, {0}};
    assert_int_equal(onward_framework_open(&spec, &framework), ONWARD_ERR_ARGUMENT);
    spec = (struct onward_framework_spec){.name = "two_words"};
    assert_int_equal(onward_framework_open(&spec, &framework), ONWARD_ERR_ARGUMENT);
}

static void the_first_on_the_path_wins(void **state)
{
    (void)state;
    home_install("red", "one/mca_demo_red.so");
    home_install("red", "two/mca_demo_red.so");
    home_write(USER_FILE, "mca_base_component_path = ~/absent:~/two:~/one\ndemo_base_verbose = 1");
    const char *log = logged_choosing("green blue red");
    assert_contains(log, home_path("two/mca_demo_red.so"));
    assert_int_equal(occurrences(log, "mca_demo_red.so"), 1);
    assert_contains(log, "/absent: No such file");
}

static void the_current_directory_is_not_searched(void **state)
{
    (void)state;
    assert_int_equal(rename(INSTALLED("red"), "mca_demo_red.so"), 0);
    assert_chosen(&demo, "green blue");
    setenv("ONWARD_MCA_mca_base_component_path", "::", 1);
    assert_chosen(&demo, "green blue");
    unsetenv("ONWARD_MCA_mca_base_component_path");
    home_write(USER_FILE, "mca_base_component_path = .\n");
    assert_fails(ONWARD_ERR_PARAM, "relative folder");
    setenv("HOME", "", 1);
    assert_fails(ONWARD_ERR_NOT_FOUND, "no usable demo component");
}

static void unknown_names_get_the_nearest(void **state)
{
    (void)state;
    setenv("ONWARD_MCA_demo", "green", 1);
    setenv("ONWARD_CLI_demo_red_count", "1", 1);
    assert_string_equal(logged_choosing("green!"), "");
    assert_string_equal(getenv("DEMO_red"), "loaded");
    assert_null(getenv("DEMO_blue"));

    setenv("ONWARD_MCA_demo_blue_dealy", "1s", 1);
    const char *log = logged_choosing("green!");
    assert_int_equal(occurrences(log, "\n"), 1);
    assert_contains(log,
                    "\"demo_blue_dealy\", from the environment; the nearest is demo_blue_delay");
    setenv("ONWARD_RANK", "1", 1);
    unsetenv("DEMO_blue");
    assert_string_equal(logged_choosing("green!"), "");
    assert_null(getenv("DEMO_blue"));

    setenv("ONWARD_CLI_demo_base_dept", "1", 1);
    assert_fails(ONWARD_ERR_PARAM, "from the command line; the nearest is demo_base_depth");
}

static void a_framework_may_open_after_the_check(void **state)
{
    (void)state;
    onward_framework *framework;
    setenv("ONWARD_CLI_demo", "red", 1);
    setenv("ONWARD_CLI_demo_red_count", "1", 1);
    setenv("ONWARD_CLI_demo_base_depth", "9", 1);
    setenv("ONWARD_CLI_demo_base_width", "9", 1);
    assert_ok(onward_framework_open(&other, &framework));
    assert_ok(onward_params_check(none));
    assert_fails(ONWARD_ERR_PARAM, "unknown parameter \"demo_base_width\"");
    onward_framework_close(framework);
    setenv("ONWARD_CLI_DEMO", "red", 1);
    assert_int_equal(onward_params_check(none), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "\"DEMO\", from the command line; the nearest is demo,");
}

static void *open_and_close(void *failures)
{
    for (int i = 0; i < 200; i++) {
        onward_framework *framework = NULL;
        *(int *)failures += onward_framework_open(i % 2 ? &demo : &other, &framework) != ONWARD_OK;
        onward_framework_close(framework);
    }
    return NULL;
}

static void users_are_counted_from_any_thread(void **state)
{
    (void)state;
    onward_framework *framework;
    assert_ok(onward_framework_open(&demo, &framework));
    pthread_t threads[4];
    int failures[COUNT(threads)] = {0};
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, open_and_close, &failures[i]), 0);
    for (size_t i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(failures[i], 0);
    }
    assert_string_equal(getenv("DEMO_red"), "open");
    onward_framework_close(framework);
    assert_string_equal(getenv("DEMO_red"), "closed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOME_TEST(each_source_beats_those_before_it),
        HOME_TEST(every_type_reaches_the_component),
        HOME_TEST(bad_values_name_source_and_range),
        HOME_TEST(bad_files_are_errors),
        HOME_TEST(lists_and_priorities_select),
        HOME_TEST(bad_lists_are_explained),
        HOME_TEST(components_may_abstain_or_fail),
        HOME_TEST(broken_files_give_the_true_reason),
        HOME_TEST(a_table_without_a_required_entry_is_refused),
        HOME_TEST(short_tables_and_bad_specs_are_refused),
        HOME_TEST(the_first_on_the_path_wins),
        HOME_TEST(the_current_directory_is_not_searched),
        HOME_TEST(unknown_names_get_the_nearest),
        HOME_TEST(a_framework_may_open_after_the_check),
        HOME_TEST(users_are_counted_from_any_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
