/* onward-run. main.c reads the command line, bind.c places the ranks and spawn.c starts them. Then
 * job.c decides how the job ends, while links.c serves the ranks and output.c carries their text.
 */
#ifndef RUN_H
#define RUN_H

#include "../../components/boot_local/protocol.h"

#include <signal.h>
#include <sys/types.h>

enum { EXIT_USAGE = 2, EXIT_TIMEOUT = 124, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

enum binding { BIND_SHARE, BIND_CORE, BIND_HWTHREAD, BIND_NONE };

enum stage { STAGE_OUTSIDE, STAGE_JOINED, STAGE_QUIT, STAGE_FINALIZED };

struct rank {
    char **command;
    struct onward_cpus cpus; /* none if it is not bound */
    pid_t pid;               /* what the launcher started, which leads a process group */
    bool reaped;
    int wait_status;
    int out, err;

    pid_t member; /* the process that joined: `pid`, or one that it started */
    int joins;    /* how many programs have joined in its name */
    bool kept;    /* its place was refused to a child of the program that should take it */
    enum stage stage;
    int link; /* -1 unless the member is connected */
    struct launch_buffer received, unsent, blob;
    bool survives, owes_report;

    int64_t fell; /* when it first showed a sign of failure, or 0 */
    bool judged;
    char *abort_message;
    int abort_status;
};

struct job {
    int size;
    struct rank *ranks;
    struct onward_cpus allowed;
    enum binding binding;
    bool tag_output, report_bindings;
    int64_t timeout;
    int waiting; /* how many ranks are in an exchange */
    bool broken; /* a rank has fallen, so no exchange can complete */
};

/* main.c. For a failure of the launcher itself; the guard then kills any ranks. */
void die(int status, const char *format, ...) ONWARD_PRINTF(2, 3) __attribute__((noreturn));
int must(int result, const char *what);
void *must_have(void *memory);
void append(struct launch_buffer *buffer, const void *bytes, size_t length);

/* bind.c */
int count_cores(const struct onward_cpus *allowed);
void place_ranks(struct job *job);

/* mpi.c */
void prefer_own_mpi(const struct job *job);
bool runs_onward_program(pid_t pid);

/* spawn.c. The guard kills each rank's group and member if the launcher dies. */
void guard_start(const struct job *job);
void guard_member(int rank, pid_t member);
void guard_stop(void);
void spawn_ranks(struct job *job, const sigset_t *mask);
void signal_group(int rank, int signal);
bool any_group_left(const struct job *job);
/* A process's parent, or 0 if it has gone, and its flags; see proc(5). */
enum { PF_EXITING = 0x4, PF_FORKNOEXEC = 0x40 };
pid_t inspect_process(pid_t pid, unsigned long *flags);

/* links.c. links_open() returns a descriptor that is readable when links_serve() has work. */
int links_open(void);
void links_serve(struct job *job);
void link_tell(struct rank *rank, enum launch_kind kind, int value, const void *data,
               size_t length);

/* output.c. After output_finish(), its descriptor becomes readable when all is written. */
int input_for_rank_0(void);
int output_start(const struct job *job);
void say(const char *format, ...) ONWARD_PRINTF(1, 2);
void output_finish(void);
bool output_was_closed(void);
bool output_was_lost(void);

/* job.c. run_job() returns the launcher's exit status. */
void rank_fell(struct job *job, struct rank *rank);
int run_job(struct job *job);

#endif
