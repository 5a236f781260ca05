#include "framework/mca/demo.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INFO(status, ...) run(status, WORDS(build_path("tools/onward-info"), __VA_ARGS__))

static struct outcome last;

static void run(int status, const char *const *words)
{
    outcome_free(&last);
    last = run_command(words);
    if (last.status != status)
        fail_msg("status %d:\n%s", last.status, last.err);
}

/* `before`, a path in the home, then `after`. */
static void assert_shows(const char *before, const char *relative, const char *after)
{
    char *text;
    assert_true(asprintf(&text, "%s%s%s", before, home_path(relative), after) > 0);
    assert_contains(last.out, text);
    free(text);
}

static void shows_host_places_and_components(void **state)
{
    (void)state;
    INFO(0, "--mca", "btl", "^sm");
    assert_string_equal(last.err, "");
    assert_contains(last.out, "Topology ");
    assert_contains(last.out, "Usable CPUs ");
    assert_contains(last.out, "/onward-mca-params.conf (");
    assert_shows("", ".onward/mca-params.conf", " (No such file or directory)\n");
    assert_shows("", ".onward/components", " (read)\n");
    assert_contains(last.out, "btl = \"^sm\", from the command line\n");
    assert_contains(last.out, "MCA demo: red 1.2\n");
    assert_null(strstr(last.out, "from the default"));
    INFO(0, "--parsable", "--mca", "btl", "^sm");
    assert_contains(last.out, "\nmca:btl:self:state:choice 1 with priority ");
    assert_contains(last.out, "\nmca:btl:sm:state:left out");
}

static void every_value_has_its_source(void **state)
{
    (void)state;
    home_write(".onward/mca-params.conf", "# mine\ndemo_red_room = 1k\ndemo_red_count = 1\n");
    home_write("a", "demo_red_delay = 1s\ndemo_red_eager = YES\n");
    home_write("b", "demo_red_delay = 0.5s\n");
    setenv("ONWARD_MCA_demo_red_count", "-2", 1);
    INFO(0, "--param", "demo", "red", "--parsable", "--tune", "a", "--tune", "b", "--mca",
         "demo_red_label", "-x: 'y'\n");
    assert_contains(last.out, "mca:demo:red:param:demo_red_room:value:1024\n");
    assert_shows("demo_red_room:source:file (", ".onward/mca-params.conf", ":2)\n");
    assert_contains(last.out, "demo_red_delay:value:500ms\n");
    assert_contains(last.out, "demo_red_delay:source:file (b:1)\n");
    assert_contains(last.out, "demo_red_eager:value:true\n");
    assert_contains(last.out, "demo_red_count:source:environment\n");
    assert_contains(last.out, "demo_red_label:value:\"-x: 'y'\\n\"\n");
    assert_contains(last.out, "demo_red_label:source:command line\n");
    assert_contains(last.out, "demo_red_fate:enumerator:value:3:break\n");
    assert_contains(last.out, "demo_red_priority:source:default\n");
    assert_null(strstr(last.out, "green"));
}

static void levels_and_filters_narrow(void **state)
{
    (void)state;
    INFO(0, "--all");
    assert_contains(last.out, "demo_blue_eager = false, from the default\n");
    assert_contains(last.out, "mca_base_component_path");
    INFO(0, "--param", "demo", "all", "--level", "4");
    assert_contains(last.out, "demo_blue_room = 64KiB");
    assert_null(strstr(last.out, "demo_blue_eager"));
    assert_null(strstr(last.out, "btl"));
    INFO(0, "--param", "btl", "base");
    assert_contains(last.out, "btl_base_verbose = 0");
    INFO(1, "--param", "btl", "nothing");
    assert_contains(last.err, "no such framework or component");
}

static void broken_and_hidden_files_are_shown(void **state)
{
    (void)state;
    home_install("red", "first/mca_demo_red.so");
    home_install("future", "first/mca_demo_future.so");
    home_write("first/mca_btl_junk.so", "junk");
    INFO(0, "--mca", "mca_base_component_path", home_path("first"));
    assert_shows("red is ignored in ", ".onward/components/mca_demo_red.so", "\n");
    assert_shows("hidden by ", "first/mca_demo_red.so", "\n");
    assert_shows("failed to load from ", "first/mca_demo_future.so",
                 "\n        it has ABI version");
    assert_shows("failed to load from ", "first/mca_btl_junk.so", "\n        it is not a shared");
    INFO(1, "--mca", "mca_base_component_path", home_path("first"), "--mca", "btl", "junk");
}

static void settings_are_checked(void **state)
{
    (void)state;
    INFO(1, "--mca", "demo_red_count", "abc");
    assert_contains(last.err, "demo_red_count is \"abc\", from the command line, but must be");
    assert_contains(last.out, "which is not allowed");
    INFO(1, "--mca", "progres", "async");
    assert_contains(last.err, "the nearest is progress,");
    INFO(1, "--tune", "absent");
    assert_contains(last.err, "absent: No such file");
    setenv("ONWARD_MCA_btl_base_verbos", "1", 1);
    INFO(0, "--all");
    assert_int_equal(occurrences(last.err, "\n"), 1);
    assert_contains(last.err, "the nearest is btl_base_verbose,");
}

static void options_are_checked(void **state)
{
    (void)state;
    INFO(0, "--help");
    assert_contains(last.out, "--parsable");
    INFO(0, "--version");
    assert_contains(last.out, onward_version());
    INFO(2, "--nonsense");
    INFO(2, "btl");
    INFO(2, "--level", "10");
    INFO(2, "--param", "btl");
    INFO(2, "--param", "btl", "--all");
    INFO(2, "--mca", "btl=sm");
    INFO(2, "--mca", "btl=sm", "--all");
    assert_contains(last.err, "--mca NAME VALUE");
}

/* Compares the real page with what the generator makes of `page`. */
static void assert_generates_real_page(const char *info, const char *page)
{
    run(0, WORDS(source_path("docs/parameters.sh"), info, page));
    home_write("fresh.md", last.out);
    struct outcome diff = run_command(WORDS("diff", source_path("docs/parameters.md"), "fresh.md"));
    if (diff.status != 0)
        fail_msg("docs/parameters.md is stale; run `make parameters`:\n%s", diff.out);
    outcome_free(&diff);
}

static void the_reference_is_fresh(void **state)
{
    (void)state;
    assert_generates_real_page(build_path("tools/onward-info"), source_path("docs/parameters.md"));
}

static void the_generator_mends_a_stale_page(void **state)
{
    (void)state;
    run(0, WORDS("sed", "-e", "/^| `btl_sm_priority/d", "-e", "$a### btl_gone\\n\\nOld.",
                 source_path("docs/parameters.md")));
    home_write("stale.md", last.out);
    assert_generates_real_page(build_path("tools/onward-info"), "stale.md");
}

static void the_generator_keeps_what_is_not_built(void **state)
{
    (void)state;
    run(0, WORDS("ln", "-s", build_path("tools/onward-info"), "real"));
    home_write("partial", "#!/bin/sh\n\"$(readlink real)\" \"$@\" | grep -v ^mca:btl:sm:\n");
    run(0, WORDS("chmod", "+x", "partial"));
    assert_generates_real_page("./partial", source_path("docs/parameters.md"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOME_TEST(shows_host_places_and_components),
        HOME_TEST(every_value_has_its_source),
        HOME_TEST(levels_and_filters_narrow),
        HOME_TEST(broken_and_hidden_files_are_shown),
        HOME_TEST(settings_are_checked),
        HOME_TEST(options_are_checked),
        HOME_TEST(the_reference_is_fresh),
        HOME_TEST(the_generator_mends_a_stale_page),
        HOME_TEST(the_generator_keeps_what_is_not_built),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
