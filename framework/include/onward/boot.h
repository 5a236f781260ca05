/* The `boot` framework: how the ranks of a job find each other. */
#ifndef ONWARD_BOOT_H
#define ONWARD_BOOT_H

#include <onward/mca.h>
#include <onward/progress.h>
#include <onward/topology.h>

struct onward_blob {
    const void *data;
    size_t length;
};

struct onward_boot_setup {
    /* For the component's watches and waits. It is ONWARD_THREAD_MULTIPLE only if the program
     * asked, so a thread of the component's own signals it through a watched descriptor. */
    onward_context *context;
    bool survive; /* this rank asks to outlive its peers */
    /* Both are called from a callback of the context. */
    void (*lost)(int rank, const char *why); /* a rank died or left without finalize */
    void (*report)(void);                    /* the launcher asks what this rank waits for */
};

/* The operations up to abort() are required, but publish() and fetch() can replace exchange(). They
 * fail through onward_fail(). */
struct onward_boot {
    size_t size;
    /* Learns this process's place. *allowed holds the process's CPUs; a component that knows those
     * of the whole job on this host puts them there. */
    int (*join)(int *rank, int *size, struct onward_cpus *allowed);
    /* Called once, before the first exchange. The setup is valid until leave(). */
    int (*attach)(const struct onward_boot_setup *setup);
    /* Gives each rank every rank's blob, and so is a fence. It waits in onward_boot_wait(). The
     * caller provides all[size]; the bytes, of any alignment, are the component's and last until
     * its next call. ONWARD_ERR_PEER_LOST if a rank is gone; all[] is then undefined. */
    int (*exchange)(struct onward_blob mine, struct onward_blob *all);
    /* Undoes join() and attach(), while the context still exists. `finalized` tells the launcher
     * that this rank may now exit. */
    void (*leave)(bool finalized);
    /* Asks for the job's end, from any thread, at any time after join(). Returns true if the
     * launcher will show the message. The caller then exits. */
    bool (*abort)(int status, const char *message);
    /* Optional, for ranks of one host that may have different network namespaces. Gives a new Unix
     * datagram socket of a namespace that is the same for them all, close-on-exec; or -1 with
     * errno. Any thread may call it, at any time after join(). */
    int (*local_socket)(void);
    /* Optional: which of the job's programs this rank runs, from 0. Called after join(). */
    int (*app_number)(void);
    /* Optional, as a pair, for a launcher with a key-value store: a rank of a large job then reads
     * few of the blobs. Stores this rank's for the round, unless its data is NULL, and then is a
     * fence that waits and fails as exchange() does. Rounds count from 0. */
    int (*publish)(unsigned round, struct onward_blob mine);
    /* Gives the blob that `rank` stored in a round that has ended, in memory from malloc(). It may
     * block for the launcher's answer, but needs nothing of that rank and runs no pass. Until
     * leave(), any thread may call it, also from a callback and while publish() waits. */
    int (*fetch)(unsigned round, int rank, struct onward_blob *blob);
};

/* onward_wait_until() on the setup's context, with no timeout and with the event loop running. */
ONWARD_API int onward_boot_wait(const struct onward_boot_setup *setup, bool (*done)(void *unused));

/* For a launcher that may let a job run on after a rank's death. Called from attach(), it has the
 * ranks watch each other, over the network that reaches the numeric address `toward`; with NULL it
 * does nothing. One that sees a death calls abort() and exits, or lost() if it asked to survive.
 * Neither call can fail: a rank that cannot be reached is not watched. Close it from leave(). */
ONWARD_API void onward_keepalive_open(const struct onward_boot_setup *setup, const char *toward,
                                      bool (*abort)(int status, const char *message));
ONWARD_API void onward_keepalive_close(bool finalized);

ONWARD_API const struct onward_framework_spec onward_boot_framework;

#endif
