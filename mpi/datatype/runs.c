#include "mpi/datatype/runs.h"

void om_runs_begin(struct om_runs *runs, const struct om_type *type, size_t offset, size_t length)
{
    runs->type = type;
    runs->offset = offset;
    runs->end = offset + length;
    runs->next = runs->count = runs->taken = 0;
}

static bool refill(struct om_runs *runs)
{
    runs->next = 0;
    runs->count = om_type_list(runs->type, &runs->offset, runs->end, runs->list,
                               sizeof runs->list / sizeof *runs->list);
    return runs->count > 0;
}

bool om_runs_next(struct om_runs *runs, size_t most, struct om_run *run)
{
    uintptr_t start = 0;
    size_t length = 0;
    while (length < most && (runs->next < runs->count || refill(runs))) {
        struct om_strided *entry = &runs->list[runs->next];
        uintptr_t place = (uintptr_t)entry->displacement + runs->taken;
        if (length == 0)
            start = place;
        else if (place != start + length)
            break;
        size_t part = om_smaller(entry->length - runs->taken, most - length);
        length += part;
        runs->taken += part;
        if (runs->taken == entry->length) {
            runs->taken = 0;
            entry->displacement =
                (MPI_Aint)((uintptr_t)entry->displacement + (uintptr_t)entry->stride);
            runs->next += --entry->count == 0;
        }
    }
    *run = (struct om_run){(MPI_Aint)start, length};
    return length > 0;
}
