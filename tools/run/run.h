/* onward-run. options.c reads the command line, hosts.c gives each rank a host, and remote.c hands
 * a job with other hosts to another launcher. For a job on this one, bind.c places the ranks and
 * spawn.c starts them, in what environment.c prepares. Then job.c decides how the job ends, while
 * links.c serves the ranks and output.c carries their text. */
#ifndef RUN_H
#define RUN_H

#include <onward/launch.h>
#include <signal.h>
#include <sys/types.h>

enum { EXIT_USAGE = 2, EXIT_TIMEOUT = 124, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

enum { JOB_RANKS_MAX = 1 << 24 }; /* on all hosts together */

/* A list that grows. Unless it is empty, NULL follows the last. */
struct words {
    char **items;
    size_t count;
};

struct host {
    char *name;
    int slots, max_slots; /* a maximum of 0 is none */
    int ranks;            /* given to it so far */
};

struct hosts {
    struct host *items;
    int count;
    int next, round; /* where the next rank goes; each round fills every slot once more */
    bool from_file;
};

/* One part of the command line, between colons; or what applies to them all. */
struct program {
    char **command;
    int count; /* of its ranks; 0 until that is known */
    const char *folder, *path;
    struct words variables; /* NAME=VALUE to set, or NAME to keep */
    struct words tune_files;
    bool inherits_nothing; /* but those variables */
    struct hosts hosts;
};

enum { LEVEL_UNSET = -2, LEVEL_NONE = -1 };

/* Levels are an enum onward_level, or one of the two above. */
struct mapping {
    int map_level, bind_level;
    int per_object;    /* ranks on each object of map_level, or 0 */
    int per_host;      /* or 0 */
    int cpus_per_rank; /* or 0 */
    bool by_host;      /* neighbouring ranks go to different hosts */
    bool fill;         /* neighbouring ranks share an object of map_level */
    bool hwthreads_are_cpus;
};

/* Which rank of a job a process is. */
struct position {
    int rank, size, local_rank, local_size;
};

enum stage { STAGE_OUTSIDE, STAGE_JOINED, STAGE_QUIT, STAGE_FINALIZED };

struct rank {
    const struct program *program;
    struct onward_cpus cpus; /* none if it is not bound */
    pid_t pid;               /* what the launcher started, which leads a process group */
    bool reaped;
    int wait_status;
    int out, err;

    pid_t member;       /* the process that joined: `pid`, or one that it started */
    int joins;          /* how many programs have joined in its name */
    bool refused_child; /* its place was refused to a child of the program that should take it */
    enum stage stage;
    int link; /* -1 unless the member is connected */
    struct onward_launch_buffer received, unsent, blob;
    bool survives, owes_report;

    int64_t failed_at; /* when it first showed a sign of failure, or 0 */
    bool handled;
    char *abort_message;
    int abort_status;
};

struct job {
    struct program common, *programs;
    int program_count;
    struct mapping mapping;
    bool tag_output, merge_output, report_bindings;
    bool in_place;         /* this process is one rank of another launcher's job */
    const char *handed_on; /* if onward-run gave it that job, the ranks' hosts; see remote.c */
    int64_t timeout;
    char *tracers;        /* that options ask for, as a,b; or NULL */
    const char *timeline; /* the file of --trace, or NULL */
    struct onward_launch_params params;
    struct onward_cpus allowed;

    int size;
    struct rank *ranks;
    int waiting; /* how many ranks are in an exchange */
    bool broken; /* a rank has failed, so no exchange can complete */
};

/* main.c. For a failure of the launcher itself; the guard then kills any ranks. */
void die(int status, const char *format, ...) ONWARD_PRINTF(2, 3) __attribute__((noreturn));
int must(int result, const char *what);
void *must_have(void *memory);
void append(struct onward_launch_buffer *buffer, const void *bytes, size_t length);
char *format_text(const char *format, ...) ONWARD_PRINTF(1, 2);
void add_word(struct words *words, const char *word);
/* A whole number from 1 to JOB_RANKS_MAX, or 0. */
int to_count(const char *text);

/* options.c. `words` ends with NULL, and is cut into the programs' commands. */
void parse_options(struct job *job, char **words);

/* hosts.c */
void read_host_list(struct hosts *hosts, const char *option, const char *list);
void read_host_file(struct hosts *hosts, const char *path);
void read_allocation(struct hosts *hosts);
/* Entry `index` of one of Slurm's lists such as "4(x2),3", or 0. */
int slurm_count(const char *list, int index);
/* Settles each program's count and the job's size. Returns each rank's host, or NULL if they are
 * all on this one. */
char **assign_hosts(struct job *job);

/* remote.c */
#define HANDED_ON "--handed-on="
void hand_on(const struct job *job, char **hosts, char **arguments) __attribute__((noreturn));
void parse_handed_on(struct job *job, char **words);
void run_in_place(struct job *job) __attribute__((noreturn));

/* bind.c */
void parse_map_by(struct mapping *mapping, const char *text);
void parse_bind_to(struct mapping *mapping, const char *text);
void parse_rank_by(struct mapping *mapping, const char *text);
/* How many ranks this host has room for. */
int count_slots(const struct job *job);
/* No CPUs, if the rank is not to be bound. */
struct onward_cpus cpus_of_rank(const struct job *job, struct position position);

/* environment.c */
void set_variables(const struct program *program);
void hide_outer_launcher(void);
/* Where libonward is. */
const char *library_folder(void);
void refuse_open_mpi(const struct job *job);
/* Returns a descriptor that becomes readable if a rank turns out to be a program of another MPI. */
int listen_for_other_mpi(const struct job *job);
bool runs_onward_program(pid_t pid);
/* The file that PATH has under this name, skipping any for which `skip` holds; or NULL. */
char *find_in_path(const char *name, bool (*skip)(const char *path));
/* Makes this process the rank. Returns only if that fails, and die_of() then says why. */
struct failure {
    enum { CANNOT_BIND, CANNOT_ENTER, CANNOT_INTERPRET, CANNOT_RUN } step;
    int rank, error;
};
struct failure become_rank(const struct job *job, const struct rank *rank,
                           struct position position);
void die_of(const struct job *job, const struct rank *rank, struct failure failure)
    __attribute__((noreturn));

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
void link_tell(struct rank *rank, enum onward_launch_kind kind, int value, const void *data,
               size_t length);

/* output.c. After output_finish(), its descriptor becomes readable when all is written. */
int input_for_rank_0(void);
int output_start(const struct job *job);
void say(const char *format, ...) ONWARD_PRINTF(1, 2);
void output_finish(void);
bool output_was_closed(void);
bool output_was_lost(void);

/* timeline.c, for a job with --trace. The second takes and returns the launcher's exit status. The
 * third returns in a child, and does the second when that has ended. */
void timeline_check(const struct job *job);
int timeline_await(const struct job *job, int status);
void timeline_stay_behind(const struct job *job);

/* job.c. run_job() returns the launcher's exit status. */
void rank_failed(struct job *job, struct rank *rank);
int run_job(struct job *job);

#endif
