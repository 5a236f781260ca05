/* What the programs here share. Each is run as `PROGRAM ROLE [NUMBER]`, by a test's script. */
#ifndef TEST_ROLES_H
#define TEST_ROLES_H

#include "support/support.h"

struct role {
    const char *name;
    void (*play)(void);
    void (*before_init)(void);
};

#define ROLE(function) .name = #function, .play = (function)

extern onward_group *world;
extern int rank, size;
extern long number;

/* Joins the job, with ONWARD_INIT_SURVIVE if SURVIVE is set, plays the role and finalizes. */
int roles_main(int argc, char **argv, const struct role *roles, size_t count);

/* Aborts on an error, as most programs do. */
void check(int status);

/* Every rank exchanges a short and a long message with every other. */
void talk(void);

#endif
