/* One read or write, from its checked arguments to its result. */
#ifndef OM_ACCESS_H
#define OM_ACCESS_H

#include "mpi/datatype/runs.h"
#include "mpi/file/file.h"

struct om_access {
    struct om_file *file;
    bool writing;
    bool ended;                  /* early, by an error or at the end of the file */
    int error;                   /* its words are those of the thread that met it */
    struct onward_buffer memory; /* the bytes as the file holds them */
    size_t position, done;       /* where it starts in the view, and the bytes moved */
    MPI_Offset low, high;        /* see om_view_bounds() */
    char *stage, *sieve;         /* made when first needed */

    /* In external32, `memory` is a converted copy of these. */
    struct om_type *type;
    void *data;

    struct om_runs runs; /* what is left, counted from the view's displacement */
};

/* access.c */

/* Checks the arguments. On an error the access is empty and has that error, so that a rank can
 * still take its part in a collective. Then place it, move it, and close it. */
void om_access_open(struct om_access *access, struct om_file *file, bool writing, const void *data,
                    MPI_Count count, MPI_Datatype datatype);
void om_access_fail(struct om_access *access, int error);
void om_access_place(struct om_access *access, size_t position);

/* Gives the bytes moved as the program counts them. */
size_t om_access_close(struct om_access *access);

/* Moves about `most` bytes without other ranks, and tells whether the access is over. */
bool om_access_step(struct om_access *access, size_t most);

/* Moves all of it so, under a lock in atomic mode. */
void om_access_run(struct om_access *access);

/* Reads or writes all of a run. Returns how much of it, and sets *code to errno after a failure. */
size_t om_transfer(int fd, bool writing, char *data, size_t length, MPI_Offset place, int *code);

/* gather.c: an access that ranks make together, in steps. Before each, `requests` must complete. */

struct om_gather {
    struct om_access *access;
    void (*step)(struct om_gather *gather); /* NULL once it is over */
    onward_request **requests;
    size_t request_count;
    bool declined; /* it was not worth it: each rank is to move its own data */
    bool broken;   /* a message has failed */
};

/* Collective: gives the file the memory for gathering, if its view and hints call for that. Without
 * memory on some rank, all ranks move their own data. */
void om_gather_prepare(struct om_file *file);

/* Whether the ranks must confer about a collective access; all find the same. */
static inline bool om_may_gather(const struct om_file *file)
{
    return file->view.any_short && file->exchange && !file->atomic;
}

/* A file has one at a time. */
void om_gather_begin(struct om_gather *gather, struct om_access *access);

/* Takes the next step if its requests complete within `timeout`; returns whether it did. */
bool om_gather_step(struct om_gather *gather, int64_t timeout);

/* background.c */

/* Takes over an access, and gives the request for it. `handle` may be NULL. */
int om_background_start(struct om_access *access, bool together, MPI_Request *handle);

/* Blocks until the file has no running request. */
int om_background_finish(struct om_file *file);

/* The same, and then gives the error of any request that was freed. */
int om_background_report(struct om_file *file);

#endif
