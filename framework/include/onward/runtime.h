/* Joining and leaving a job. <onward.h> gives the rules for all calls. */
#ifndef ONWARD_RUNTIME_H
#define ONWARD_RUNTIME_H

#include <onward/message.h>

enum onward_init_flags {
    ONWARD_INIT_THREADS = 1, /* context 0 is ONWARD_THREAD_MULTIPLE */
    ONWARD_INIT_SURVIVE = 2, /* go on when a peer dies: only what involves it fails */
};

/* Joins the job, or makes a job of one. Blocks until every rank has called it. `world` holds every
 * rank, on context 0, and belongs to the library.
 *
 * Joining is counted, so that libraries and MPI can share the job: a later call returns at once
 * with the same world, and each needs its own onward_finalize(). If it is the first to ask for
 * threads, no other thread may be using context 0 meanwhile. Only the first call can ask to
 * survive, and a process that has left cannot join again. ONWARD_ERR_PARAM, _NOT_FOUND,
 * _UNREACHABLE, _PEER_LOST, _STATE, _MEMORY, _SYSTEM. */
ONWARD_API int onward_init(unsigned flags, onward_group **world);

/* Makes further context `id`, 1 or more, and the group of all ranks on it, which belongs to the
 * library. Blocks. Every rank makes the same calls in the same order, one at a time, from a thread
 * that may use context 0. Errors as for onward_init(), and ONWARD_ERR_ARGUMENT. */
ONWARD_API int onward_world_create(int id, enum onward_threads threads, onward_group **world);

/* Answers one onward_init(); with none to answer, it does nothing. The last blocks until every rank
 * is there. Sends complete, freed ones too, and those that no receive matches are cancelled. It
 * then frees the job's contexts with all that belongs to them, which no other thread may be using.
 * It returns ONWARD_ERR_PEER_LOST, or a callback's error that no other call has; everything is
 * still freed, but after a peer's loss the link to the launcher stays, for onward_abort(). */
ONWARD_API int onward_finalize(void);

/* Ends the whole job, with one message. The exit status is `status`, or 1 where that would read as
 * success. Any thread may call it, at any time. */
ONWARD_API void onward_abort(int status, const char *format, ...) ONWARD_PRINTF(2, 3)
    __attribute__((noreturn));

/* Which of the programs on the launcher's command line this rank runs, from 0. Any thread may ask,
 * after onward_init(). */
ONWARD_API int onward_app_number(void);

/* The lowest rank of the job on the same host as `rank`; ONWARD_ERR_RANK. Any thread may ask. */
ONWARD_API int onward_host_of(int rank);

/* The name of the transport to `rank` of the job, valid until finalize; NULL if there is no such
 * rank. Any thread may ask. */
ONWARD_API const char *onward_route_name(onward_context *context, int rank);

/* Whether that transport works in memory which the two ranks share; both find the same. It is false
 * for ranks of one host that were told to use a network. Any thread may ask. */
ONWARD_API bool onward_route_shares_memory(onward_context *context, int rank);

#endif
