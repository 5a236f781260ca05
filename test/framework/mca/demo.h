/* The framework `demo`, and a scratch home in which tests arrange its components and files. */
#ifndef TEST_DEMO_H
#define TEST_DEMO_H

#include <onward/mca.h>

struct demo_values {
    int64_t count, room, delay;
    bool eager;
    const char *label;
    const char *const *items;
};

struct demo {
    size_t size;
    const struct demo_values *values;
    void (*absent)(void); /* no component sets it */
};

void demo_missing_function(void);

/* cmocka fixtures. The home is the current directory, and has red, green and blue installed; the
 * environment has no parameter. */
int home_enter(void **state);
int home_leave(void **state);
#define HOME_TEST(function) cmocka_unit_test_setup_teardown(function, home_enter, home_leave)

/* Paths are relative to the home. That of home_path() is valid for the next three calls. */
const char *home_path(const char *relative);
void home_write(const char *relative, const char *text);
void home_install(const char *component, const char *relative);

/* What the process writes to standard error between the two; valid until the next time. */
void capture_start(void);
const char *capture_end(void);

size_t occurrences(const char *text, const char *part);

#endif
