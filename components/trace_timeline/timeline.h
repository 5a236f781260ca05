/* onward-trace. main.c looks after the folder of parts, merge.c reads them, and json.c writes. */
#ifndef TIMELINE_H
#define TIMELINE_H

#include "part.h"

#include <stdio.h>

struct event {
    struct record record;
    struct event *partner; /* the other end of its message, if both were kept */
    uint64_t arrow;        /* its number among the job's arrows, from 1; or 0 */
    int64_t shift;         /* what must be added to this rank's times from here on */
    int rank;
    bool lined_up, unfinished;
};

struct track_set {
    struct part *part; /* without its ring; NULL if the rank left none */
    struct event *events;
    size_t count, lined_up;
    uint64_t dropped;
    int64_t whole_from; /* no record is missing after this time */
};

struct timeline {
    struct track_set *ranks;
    int size, missing;
    uint64_t dropped;
};

/* main.c */
_Noreturn void die(const char *format, ...) ONWARD_PRINTF(1, 2);
void *allocate(size_t count, size_t size);

/* merge.c. Waits until no rank records in the folder. Returns false if the job never started.
 * `watching` says that it has only just ended, and that this is rank 0's host. */
bool timeline_read(int folder, bool watching, struct timeline *timeline);
void timeline_free(struct timeline *timeline);

/* json.c */
void timeline_write(const struct timeline *timeline, FILE *stream);

#endif
