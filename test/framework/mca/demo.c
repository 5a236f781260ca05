#include "framework/mca/demo.h"
#include "support/support.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char home[PATH_MAX];
static int real_stderr;

static void run(const char *const *words)
{
    struct outcome outcome = run_command(words);
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
    outcome_free(&outcome);
}

const char *home_path(const char *relative)
{
    static char paths[4][2 * PATH_MAX];
    static size_t next;
    char *path = paths[next++ % COUNT(paths)];
    snprintf(path, sizeof *paths, "%s/%s", home, relative);
    return path;
}

void home_write(const char *relative, const char *text)
{
    FILE *file = fopen(relative, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void home_install(const char *component, const char *relative)
{
    char built[128];
    snprintf(built, sizeof built, "test/framework/mca/.libs/mca_demo_%s.so", component);
    run(WORDS("install", "-D", build_path(built), relative));
}

int home_enter(void **state)
{
    (void)state;
    for (size_t i = 0; environ[i];) {
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(environ[i], "="), environ[i]);
        if (strncmp(name, "ONWARD_", 7) == 0 || strncmp(name, "DEMO_", 5) == 0 ||
            strncmp(name, "OMPI_", 5) == 0)
            unsetenv(name);
        else
            i++;
    }
    snprintf(home, sizeof home, "%s", build_path("test/framework/mca/home-XXXXXX"));
    assert_non_null(mkdtemp(home));
    assert_int_equal(chdir(home), 0);
    home_install("red", ".onward/components/mca_demo_red.so");
    home_install("green", ".onward/components/mca_demo_green.so");
    home_install("blue", ".onward/components/mca_demo_blue.so");
    return setenv("HOME", home, 1);
}

int home_leave(void **state)
{
    (void)state;
    assert_int_equal(chdir(build_path("")), 0);
    run(WORDS("rm", "-rf", home));
    return 0;
}

void capture_start(void)
{
    int file = memfd_create("stderr", 0);
    real_stderr = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    close(file);
}

const char *capture_end(void)
{
    static char text[16384];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    assert_true(length >= 0);
    text[length] = '\0';
    return text;
}

size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}
