#include "mpi/datatype/copy.h"

#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

/* From this length on, a call of memcpy costs less than its wider registers gain. */
enum { LONG_RUN = 128 };

/* One end of a copy: run i is at base + i * stride, or at base + places[i]. */
struct side {
    uintptr_t base;
    size_t stride;
    const MPI_Aint *places;
};

/* What is constant in a loop. A run of `width` to 2 * `width` bytes takes two moves that overlap;
 * an `exact` one takes one. A width of 0 leaves the run to memcpy. */
struct form {
    bool listed_to, listed_from, exact;
    size_t width;
};

INLINE char *run_at(struct side side, bool listed, size_t i)
{
    return (char *)(side.base + (listed ? (uintptr_t)side.places[i] : i * side.stride));
}

INLINE void copy_run(struct form form, struct side to, struct side from, size_t length, size_t i)
{
    char *target = run_at(to, form.listed_to, i);
    const char *source = run_at(from, form.listed_from, i);
    memcpy(target, source, form.width ? form.width : length);
    if (!form.exact)
        memcpy(target + length - form.width, source + length - form.width, form.width);
}

INLINE void copy_runs(struct form form, size_t width, bool exact, struct side to, struct side from,
                      size_t length, size_t count)
{
    size_t i = 0;
    form.width = width;
    form.exact = exact;
    for (; width && width <= 16 && i + 4 <= count; i += 4) {
        copy_run(form, to, from, length, i);
        copy_run(form, to, from, length, i + 1);
        copy_run(form, to, from, length, i + 2);
        copy_run(form, to, from, length, i + 3);
    }
    for (; i < count; i++)
        copy_run(form, to, from, length, i);
}

INLINE void copy_by_length(struct form form, struct side to, struct side from, size_t length,
                           size_t count)
{
    if (length == 8)
        copy_runs(form, 8, true, to, from, length, count);
    else if (length == 4)
        copy_runs(form, 4, true, to, from, length, count);
    else if (length == 16)
        copy_runs(form, 16, true, to, from, length, count);
    else if (length > LONG_RUN)
        copy_runs(form, 0, true, to, from, length, count);
    else if (length > 64)
        copy_runs(form, 64, false, to, from, length, count);
    else if (length > 32)
        copy_runs(form, 32, false, to, from, length, count);
    else if (length > 16)
        copy_runs(form, 16, false, to, from, length, count);
    else if (length > 8)
        copy_runs(form, 8, false, to, from, length, count);
    else if (length > 4)
        copy_runs(form, 4, false, to, from, length, count);
    else if (length > 1)
        copy_runs(form, 2, false, to, from, length, count);
    else
        copy_runs(form, 1, true, to, from, length, count);
}

void om_copy_strided(uintptr_t to, size_t to_stride, uintptr_t from, size_t from_stride,
                     size_t length, size_t count)
{
    copy_by_length((struct form){0}, (struct side){to, to_stride}, (struct side){from, from_stride},
                   length, count);
}

void om_copy_equal(bool packing, uintptr_t stream, uintptr_t memory, const MPI_Aint *places,
                   size_t length, size_t count)
{
    struct side packed = {stream, length}, listed = {memory, 0, places};
    if (packing)
        copy_by_length((struct form){.listed_from = true}, packed, listed, length, count);
    else
        copy_by_length((struct form){.listed_to = true}, listed, packed, length, count);
}

void om_copy_varied(bool packing, uintptr_t stream, uintptr_t memory, const MPI_Aint *places,
                    const size_t *offsets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = offsets[i + 1] - offsets[i];
        uintptr_t place = memory + (uintptr_t)places[i];
        copy_by_length((struct form){0}, (struct side){packing ? stream : place},
                       (struct side){packing ? place : stream}, length, 1);
        stream += length;
    }
}
