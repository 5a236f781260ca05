/* What Onward needs to know to find a deadlock and explain it, from those who build on it. A
 * program needs none of this. <onward.h> gives the rules for all calls. */
#ifndef ONWARD_HANG_H
#define ONWARD_HANG_H

#include <onward/coll.h>

enum { ONWARD_EXIT_DEADLOCK = 123 }; /* the exit status of such a job */

/* Where a callback's part in a collective has got to. */
struct onward_stall {
    uint64_t steps;            /* differs from every earlier answer if it has done anything since */
    const onward_group *group; /* NULL if it waits only for requests */
    int rank;                  /* of the group, which it waits for; or ONWARD_ANY_SOURCE */
};

/* An active callback could end a wait at any time, so Onward ends no job that has one. This
 * promises that one depends on other ranks alone. is_stalled() is a callback too, with the same
 * argument: it fills in *stall, and returns false if a poll would now get on. It cannot fail. */
ONWARD_API void onward_callback_vouch(onward_callback *callback,
                                      bool (*is_stalled)(void *argument,
                                                         struct onward_stall *stall));

/* An interface on top of Onward, as MPI is. Its functions run as callbacks, and are all required.
 */
struct onward_front {
    size_t size;
    /* Whether other threads may call it while one waits. If not, and if the front alone has joined
     * the job, the process's other threads are no reason to let a job run. */
    bool (*admits_threads)(void);
    /* NULL, or static words for what else could end a wait, such as "has a request that it
     * completes itself". */
    const char *(*doubt)(void);
    /* Writes what users call the group with this id on context 0, or returns false. */
    bool (*name_group)(uint64_t id, char *name, size_t capacity);
    const char *(*name_collective)(enum onward_collective_kind kind);
};

/* Sets the process's one front, or with NULL none. It is borrowed until finalize. Any thread may
 * call it. */
ONWARD_API void onward_set_front(const struct onward_front *front);

#endif
