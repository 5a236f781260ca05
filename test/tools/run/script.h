/* Tests that are a line or two of bash, as a user would type them. */
#ifndef TEST_SCRIPT_H
#define TEST_SCRIPT_H

#include "support/support.h"

/* It runs in an empty folder, with pipefail, and with onward-run and its own neighbours in PATH.
 * The test ends only when every process that it started has, so one that is left behind is a hang.
 */
struct script {
    const char *name, *text;
    int status;       /* 77 skips */
    const char *out;  /* all of standard output; NULL for none */
    const char *says; /* a pattern for the one line of standard error; NULL for none */
    bool variants;    /* once for each transport and strategy */
};

int scripts_main(int argc, char **argv, const struct script *scripts, size_t count);
/* The same, with other variants than every_variant(). */
int scripts_main_over(int argc, char **argv, const struct script *scripts, size_t count,
                      const char *const *variants);

#endif
