/* One collective, run on made-up data and judged against a model. */
#ifndef CHECK_COLL_TRIAL_H
#define CHECK_COLL_TRIAL_H

#include <onward/coll.h>

enum { TRIAL_RANKS = 19 }; /* at most */

enum form {
    BLOCKING,
    NON_BLOCKING,
    MIXED, /* every other rank blocks */
    PERSISTENT,
};

/* The same on every rank. */
struct trial_spec {
    enum onward_collective_kind kind;
    size_t words; /* of 8 bytes, in an average block */
    bool in_place;
    bool ordered; /* the reduction does not commute */
    bool layouts; /* some buffers have gaps */
    enum form form;
    uint64_t seed; /* picks the root, and whatever else is left open */
};

static inline bool trial_reduces(enum onward_collective_kind kind)
{
    return kind >= ONWARD_REDUCE && kind <= ONWARD_EXSCAN;
}

/* Gives a group the neighbours that the trials expect. */
int trial_set_neighbours(onward_group *group);

/* Returns NULL, or what went wrong on this rank, in words that last until the next call. */
const char *try_collective(onward_group *group, const struct trial_spec *spec);

#endif
