/* docs/mpi.md lists the functions that are missing, as shell patterns. The build makes a stub for
 * each function that no source defines. The two must agree. */
#include "support/support.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

struct names {
    size_t count;
    char each[1024][64];
};

static void add(struct names *names, const char *text)
{
    assert_true(names->count < COUNT(names->each));
    assert_int_equal(sscanf(text, "%63[A-Za-z0-9_*]", names->each[names->count++]), 1);
}

static void read_stubs(struct names *stubs)
{
    char line[1024];
    FILE *file = fopen(build_path("mpi/stubs.c"), "r");
    assert_non_null(file);
    while (fgets(line, sizeof line, file))
        if (strstr(line, "int PMPI_") == line)
            add(stubs, line + strlen("int P"));
    fclose(file);
}

/* The first column of the section's table. */
static void read_patterns(struct names *patterns)
{
    char line[1024];
    bool inside = false;
    FILE *file = fopen(source_path("docs/mpi.md"), "r");
    assert_non_null(file);
    while (fgets(line, sizeof line, file)) {
        if (line[0] == '#')
            inside = strcmp(line, "## What is missing\n") == 0;
        const char *end = inside && line[0] == '|' ? strchr(line + 1, '|') : NULL;
        for (const char *at = line; end && (at = strstr(at + 1, "`MPI_")) && at < end;)
            add(patterns, at + 1);
    }
    fclose(file);
}

static void the_manual_lists_what_is_missing(void **state)
{
    static struct names stubs, patterns;
    static bool used[COUNT(patterns.each)];
    (void)state;
    read_stubs(&stubs);
    read_patterns(&patterns);
    for (size_t s = 0; s < stubs.count; s++) {
        size_t p = 0;
        while (p < patterns.count && fnmatch(patterns.each[p], stubs.each[s], 0) != 0)
            p++;
        if (p == patterns.count)
            fail_msg("%s is missing, but docs/mpi.md does not say so", stubs.each[s]);
        used[p] = true;
    }
    for (size_t p = 0; p < patterns.count; p++)
        if (!used[p])
            fail_msg("docs/mpi.md says that %s is missing, but it is not", patterns.each[p]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_manual_lists_what_is_missing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
