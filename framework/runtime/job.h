/* The job that this process belongs to. None of it is on the data path. */
#ifndef OW_JOB_H
#define OW_JOB_H

#include "boot/hosts.h"
#include "message/messenger.h"

/* One context of the job. */
struct ow_world {
    struct ow_world *next; /* the newest comes first, and context 0 last */
    int id;
    onward_context *context;
    struct ow_messenger *messenger;
    onward_group *group;
};

struct ow_job {
    enum { OW_JOB_NEW, OW_JOB_FAILED, OW_JOB_RUNNING, OW_JOB_ENDED } state;
    onward_framework *boot_framework, *btl_framework, *message_framework;
    _Atomic(const struct onward_boot *) boot; /* from join() to leave() */
    struct onward_boot_setup boot_setup;
    struct ow_hosts hosts;
    _Atomic(struct ow_world *) worlds;
    struct ow_world first;
    atomic_bool *lost;       /* by rank, as the launcher has reported */
    onward_callback *driver; /* of the further contexts, during finalize */
};

extern struct ow_job ow_job;

void ow_world_free(struct ow_world *world);

#endif
