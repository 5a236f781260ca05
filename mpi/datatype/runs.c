#include "mpi/datatype/runs.h"

void om_runs_begin(struct om_runs *runs, const struct om_type *type, size_t offset, size_t length)
{
    runs->type = type;
    runs->offset = offset;
    runs->end = offset + length;
    runs->next = runs->count = runs->taken = 0;
}

/* The entry that holds the next byte, or NULL. */
static inline struct om_strided *current(struct om_runs *runs)
{
    if (runs->next == runs->count) {
        runs->next = 0;
        runs->count = om_type_list(runs->type, &runs->offset, runs->end, runs->list,
                                   sizeof runs->list / sizeof *runs->list);
    }
    return runs->count ? &runs->list[runs->next] : NULL;
}

/* Passes `length` bytes of one run, or `count` whole runs. */
static inline void pass(struct om_runs *runs, struct om_strided *entry, size_t length, size_t count)
{
    if ((runs->taken += length) < entry->length)
        return;
    runs->taken = 0;
    entry->displacement = (MPI_Aint)((size_t)entry->displacement + count * (size_t)entry->stride);
    runs->next += (entry->count -= count) == 0;
}

bool om_runs_next(struct om_runs *runs, size_t most, struct om_run *run)
{
    size_t start = 0, length = 0;
    for (struct om_strided *entry; length < most && (entry = current(runs));) {
        size_t place = (size_t)entry->displacement + runs->taken;
        if (length == 0)
            start = place;
        else if (place != start + length)
            break;
        size_t part = om_smaller(entry->length - runs->taken, most - length);
        length += part;
        pass(runs, entry, part, 1);
    }
    *run = (struct om_run){(MPI_Aint)start, length};
    return length > 0;
}

MPI_Aint om_runs_place(struct om_runs *runs)
{
    const struct om_strided *entry = current(runs);
    return entry ? entry->displacement + (MPI_Aint)runs->taken : OM_NO_RUN;
}

bool om_runs_within(struct om_runs *runs, MPI_Aint low, size_t span, size_t most,
                    struct om_strided *part)
{
    struct om_strided *entry = current(runs);
    if (!entry || most == 0)
        return false;
    MPI_Aint place = entry->displacement + (MPI_Aint)runs->taken;
    if (place < low || (size_t)(place - low) >= span)
        return false;
    size_t room = span - (size_t)(place - low), count = 1;
    size_t length = om_smaller(entry->length - runs->taken, om_smaller(room, most));
    if (entry->count > 1 && length == entry->length && entry->stride >= (MPI_Aint)length)
        count = om_smaller(om_smaller(entry->count, most / length),
                           (room - length) / (size_t)entry->stride + 1);
    *part = (struct om_strided){place, count > 1 ? entry->stride : 0, length, count};
    pass(runs, entry, length, count);
    return true;
}
