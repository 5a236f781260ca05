/* Where a type's data lies. A "run" is bytes that are consecutive both in the stream and in memory
 * (or in a file). Windows and files walk a type with these calls, from any thread. */
#ifndef OM_RUNS_H
#define OM_RUNS_H

#include "mpi/datatype/datatype.h"

struct om_run {
    MPI_Aint displacement; /* from where the first element starts */
    size_t length;
};

/* `count` runs of `length` bytes, which start `stride` apart. */
struct om_strided {
    MPI_Aint displacement, stride;
    size_t length, count;
};

/* Of ascending runs. */
static inline MPI_Aint om_strided_end(const struct om_strided *runs)
{
    return runs->displacement + (MPI_Aint)(runs->count - 1) * runs->stride + (MPI_Aint)runs->length;
}

/* Lists the stream of consecutive elements from byte *offset up to `end`, or as much of it as
 * `capacity` entries describe. Advances *offset, and returns the number of entries. */
size_t om_type_list(const struct om_type *type, size_t *offset, size_t end, struct om_strided *list,
                    size_t capacity);

/* An iterator over runs, in the order of the stream. It borrows the type, and needs no cleanup. */
struct om_runs {
    const struct om_type *type;
    size_t offset, end; /* of the stream that is still to be listed */
    size_t next, count; /* of `list` */
    size_t taken;       /* bytes of the first run of list[next] */
    struct om_strided list[16];
};

/* Starts on `length` bytes from byte `offset` of the stream of consecutive elements. */
void om_runs_begin(struct om_runs *runs, const struct om_type *type, size_t offset, size_t length);

/* Gives the next run, with adjoining ones merged, or its first `most` bytes; false at the end. */
bool om_runs_next(struct om_runs *runs, size_t most, struct om_run *run);

/* Where the next run starts, or OM_NO_RUN. */
#define OM_NO_RUN INTPTR_MIN
MPI_Aint om_runs_place(struct om_runs *runs);

/* Gives the next runs that lie in the `span` bytes from `low`, ascending, and cut to that range and
 * to `most` bytes in all. A single run has a stride of 0. False if the next byte is outside. */
bool om_runs_within(struct om_runs *runs, MPI_Aint low, size_t span, size_t most,
                    struct om_strided *part);

#endif
