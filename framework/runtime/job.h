/* The job that this process belongs to. None of it is on the data path. */
#ifndef OW_JOB_H
#define OW_JOB_H

#include "active/active.h"
#include "boot/hosts.h"
#include "message/messenger.h"

/* One context of the job. */
struct ow_world {
    struct ow_world *next; /* the newest comes first, and context 0 last */
    int id;
    onward_context *context;
    struct ow_peers *peers;
    struct ow_active *active;
    onward_group *group;
    onward_event *launcher_watch;
};

struct ow_job {
    _Atomic enum { OW_JOB_NEW, OW_JOB_FAILED, OW_JOB_RUNNING, OW_JOB_ENDED } state;
    unsigned flags; /* that context 0 has */
    int users;      /* calls of onward_init() that no onward_finalize() has answered */
    onward_framework *boot_framework, *btl_framework, *message_framework, *hang_framework;
    _Atomic(const struct onward_boot *) boot; /* from join() to leave() */
    struct onward_boot_setup boot_setup;
    struct ow_store store;
    struct ow_hosts hosts;
    _Atomic(struct ow_world *) worlds;
    struct ow_world first;
    atomic_bool *lost, any_lost; /* by rank, as the launcher has reported */
};

extern struct ow_job ow_job;

/* A stretch of the job's list, up to but not including `end`. */
struct ow_worlds {
    struct ow_world *first, *end;
};

enum ow_parting {
    OW_FINALIZED, /* this rank may exit */
    OW_QUIT,      /* it has failed */
    /* Another has died, and the launcher is about to say so and end the job. Through it,
     * onward_abort() adds no second message. */
    OW_STAY_JOINED,
};

/* launcher.c */
int ow_launcher_attach(bool survive);
/* Has a world's context listen to the launcher. */
int ow_launcher_watch(struct ow_world *world);
/* Joins every world's helpers, and parts from the launcher. */
void ow_launcher_detach(enum ow_parting parting);
/* A callback's poll: one pass of each of some struct ow_worlds. Errors stay in their contexts. */
int ow_drive_worlds(onward_callback *self, void *argument);
/* Runs a function that may call the boot component. Its waits drive `worlds`, a tail of the job's
 * list that the calling thread may use. */
int ow_with_launcher(int (*function)(void *argument), void *argument, struct ow_world *worlds);
void ow_lose_reported_ranks(void *argument); /* a struct ow_world */

/* calls.awk: from now on, tracers are told of native calls. */
void ow_trace_calls(void);

/* counters.c */
/* Keeps their last values, before the worlds are freed. */
void ow_counters_freeze(void);

/* tracers.c */
int ow_start_tracing(void);
/* Only the first call counts. `together` says that every rank that lives makes it now. */
void ow_finish_tracing(bool together);

/* finalize.c */
void ow_world_free(struct ow_world *world);
/* The last user's onward_finalize(). */
int ow_leave_job(void);

#endif
