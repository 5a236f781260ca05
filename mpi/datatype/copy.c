#include "mpi/datatype/copy.h"

#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

/* Beyond this length, a call of memcpy costs less than its wider registers gain. */
enum { LONG_RUN = 96 };

/* Every processor has vectors of 16 bytes. */
typedef uint32_t quad __attribute__((vector_size(16)));
typedef uint64_t pair __attribute__((vector_size(16)));

/* One end of a copy: run i is at base + i * stride, or at base + places[i]. */
struct side {
    uintptr_t base;
    size_t stride;
    const MPI_Aint *places;
};

/* What is constant in a loop. A run is moved as its first `head` and its last `tail` bytes, which
 * may overlap. A head of 0 leaves the run to memcpy. */
struct form {
    bool listed_to, listed_from;
    size_t head, tail;
};

INLINE char *run_at(struct side side, bool listed, size_t i)
{
    return (char *)(side.base + (listed ? (uintptr_t)side.places[i] : i * side.stride));
}

INLINE void copy_run(struct form form, struct side to, struct side from, size_t length, size_t i)
{
    char *target = run_at(to, form.listed_to, i);
    const char *source = run_at(from, form.listed_from, i);
    memcpy(target, source, form.head ? form.head : length);
    if (form.tail)
        memcpy(target + length - form.tail, source + length - form.tail, form.tail);
}

INLINE uint64_t load(struct form form, struct side from, size_t i)
{
    uint32_t narrow;
    uint64_t wide;
    memcpy(form.head == 4 ? (void *)&narrow : (void *)&wide, run_at(from, form.listed_from, i),
           form.head);
    return form.head == 4 ? narrow : wide;
}

/* Stores limit these loops, so four runs of 4 or 8 bytes go into a stream as whole vectors. */
INLINE void pack_four(struct form form, char *to, struct side from)
{
    uint64_t a = load(form, from, 0), b = load(form, from, 1);
    uint64_t c = load(form, from, 2), d = load(form, from, 3);
    if (form.head == 4) {
        memcpy(to, &(quad){(uint32_t)a, (uint32_t)b, (uint32_t)c, (uint32_t)d}, sizeof(quad));
    } else {
        memcpy(to, &(pair){a, b}, sizeof(pair));
        memcpy(to + sizeof(pair), &(pair){c, d}, sizeof(pair));
    }
}

/* Goes on by four runs in one addition. If the compiler could see through the step, it would make
 * four that depend on one another, and so allow only one run in each cycle. */
INLINE void skip_four(struct side *side, bool listed)
{
    size_t step = 4 * side->stride;
    __asm__("" : "+r"(step));
    if (listed)
        side->places += 4;
    else
        side->base += step;
}

INLINE void copy_fours(struct form form, bool vectors, struct side *to, struct side *from,
                       size_t length, size_t count)
{
    for (; count >= 4; count -= 4) {
        if (vectors) {
            pack_four(form, (char *)to->base, *from);
        } else {
            copy_run(form, *to, *from, length, 0);
            copy_run(form, *to, *from, length, 1);
            copy_run(form, *to, *from, length, 2);
            copy_run(form, *to, *from, length, 3);
        }
        skip_four(to, form.listed_to);
        skip_four(from, form.listed_from);
    }
}

INLINE void copy_runs(struct form form, size_t head, size_t tail, struct side to, struct side from,
                      size_t length, size_t count)
{
    form.head = head;
    form.tail = tail;
    if (head && head <= 16) {
        if (!tail && (head == 4 || head == 8) && !form.listed_to && to.stride == head)
            copy_fours(form, true, &to, &from, length, count);
        else
            copy_fours(form, false, &to, &from, length, count);
        count %= 4;
    }
    for (size_t i = 0; i < count; i++)
        copy_run(form, to, from, length, i);
}

INLINE void copy_by_length(struct form form, struct side to, struct side from, size_t length,
                           size_t count)
{
    if (length == 8)
        copy_runs(form, 8, 0, to, from, length, count);
    else if (length == 4)
        copy_runs(form, 4, 0, to, from, length, count);
    else if (length == 16)
        copy_runs(form, 16, 0, to, from, length, count);
    else if (length > LONG_RUN)
        copy_runs(form, 0, 0, to, from, length, count);
    else if (length > 64)
        copy_runs(form, 64, 32, to, from, length, count);
    else if (length > 48)
        copy_runs(form, 48, 16, to, from, length, count);
    else if (length > 32)
        copy_runs(form, 32, 16, to, from, length, count);
    else if (length > 24)
        copy_runs(form, 16, 16, to, from, length, count);
    else if (length > 16)
        copy_runs(form, 16, 8, to, from, length, count);
    else if (length > 8)
        copy_runs(form, 8, 8, to, from, length, count);
    else if (length > 4)
        copy_runs(form, 4, 4, to, from, length, count);
    else if (length > 1)
        copy_runs(form, 2, 2, to, from, length, count);
    else
        copy_runs(form, 1, 0, to, from, length, count);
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
