#ifndef BENCH_H
#define BENCH_H

#include <onward.h>

struct bench {
    onward_group *pair; /* the first rank and the last */
    int rank;
    char *out, *in;
    size_t capacity; /* of each buffer */
    size_t bytes;    /* of one message */
};

/* Both ranks run it, and rank 0 has the figure. */
struct measure {
    const char *name, *unit, *help;
    double (*run)(struct bench *bench);
    size_t sizes[4]; /* by default; the unused are 0 */
    bool sweeps;
};

/* Ends with a measure that has no name. */
extern const struct measure measures[];

void check(int status);

#endif
