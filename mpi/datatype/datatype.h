/* Datatypes. A type is a tree that mirrors its constructors, so its memory does not grow with
 * their counts. The packed data of consecutive elements is their "stream". */
#ifndef OM_DATATYPE_H
#define OM_DATATYPE_H

#include "mpi/core/error.h"
#include "mpi/datatype/shape.h"

#include <stdatomic.h>

enum { OM_TYPE_MAGIC = 0x54797065, OM_PREDEFINED_TYPES = 256 };

/* How deeply types may nest. It keeps every recursion over one within 100 KiB of stack. */
enum { OM_TYPE_DEPTH = 500 };

static inline size_t om_smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* `length` consecutive elements of `type`. */
struct om_block {
    MPI_Aint displacement;
    size_t length;
    struct om_type *type;
    size_t offset; /* where it starts in the stream */
};

struct om_type {
    int magic;
    bool committed;
    bool dense;     /* one element's stream lies in memory as it is, at true_lb */
    bool plain;     /* committed, and any number of elements are their own stream */
    bool permanent; /* of a Fortran kind: made on demand, but predefined */
    bool resized;   /* its bounds were set, by itself or by a part */
    bool overlaps;  /* some part starts before the end of an earlier one */
    bool descends;  /* some part starts before the start of the one before it */
    size_t size;
    MPI_Aint lb, extent, true_lb, true_extent;
    MPI_Datatype handle;
    /* The one predefined type that all its data has, where a pair such as MPI_DOUBLE_INT counts as
     * one; MPI_DATATYPE_NULL if it mixes several or is empty. */
    MPI_Datatype basic;
    size_t elements; /* as MPI_Get_elements counts them */
    size_t alignment;
    int depth; /* 0 if it is predefined, else 1 more than that of its deepest part */

    /* The blocks, none of them empty, come `repeats` times, `stride` bytes apart. A predefined
     * type that is no pair has none. Consecutive blocks of one type share a reference to it. */
    size_t block_count, repeats;
    MPI_Aint stride;
    struct om_block *blocks;

    struct om_shape shape;
    void *table; /* the memory of the shape's table, unless that is a part's */

    atomic_long references;           /* not counted for a predefined type */
    atomic_int handles;               /* how many of those are the program's */
    struct om_recipe *recipe;         /* the constructor's arguments */
    struct om_type *_Atomic external; /* see external.h; made when first needed */
    struct om_attribute *attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

/* What MPI_Type_get_contents gives back. The type holds a reference to each of `types`. */
struct om_recipe {
    int combiner;
    size_t integer_count, address_count, large_count, type_count;
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *larges;
    struct om_type **types;
    struct om_argument *arguments; /* the same numbers, as the constructor took them */
};

/* By handle, from MPI_DATATYPE_NULL on. */
extern struct om_type *const om_predefined_types[OM_PREDEFINED_TYPES];

/* NULL if the handle is not a datatype's. */
static inline struct om_type *om_type_peek(MPI_Datatype handle)
{
    uintptr_t index = (uintptr_t)handle - (uintptr_t)MPI_DATATYPE_NULL;
    if (OM_LIKELY(index < OM_PREDEFINED_TYPES))
        return om_predefined_types[index];
    struct om_type *type = (struct om_type *)handle;
    return om_is_object(handle) && type->magic == OM_TYPE_MAGIC ? type : NULL;
}

static inline bool om_type_is_predefined(const struct om_type *type)
{
    return !om_is_object(type->handle) || type->permanent;
}

/* MPI_ERR_TYPE if there is no such type. The pointer is borrowed from the handle. */
int om_type_get(MPI_Datatype handle, struct om_type **type);

/* Any thread may make these calls, also from a callback. */
void om_type_hold(struct om_type *type);
void om_type_release(struct om_type *type);

/* One more handle for the program, which frees it unless the type is predefined. */
MPI_Datatype om_type_give(struct om_type *type);

/* Whether the stream of `count` elements lies in memory as it is, at true_lb. */
static inline bool om_is_run(const struct om_type *type, size_t count)
{
    return type->dense && (count == 1 || type->extent == (MPI_Aint)type->size);
}

/* Copy part of the stream of the elements that start at `data`, which may be MPI_BOTTOM. */
void om_type_pack(const struct om_type *type, const void *data, size_t offset, void *piece,
                  size_t length);
void om_type_unpack(const struct om_type *type, void *data, size_t offset, const void *piece,
                    size_t length);

/* The fast path: whether the arguments are valid and simply mean *length bytes at `data`. */
static inline bool om_is_plain(const void *data, MPI_Count count, MPI_Datatype handle,
                               size_t *length)
{
    const struct om_type *type = om_type_peek(handle);
    return OM_LIKELY(type) && OM_LIKELY(type->plain) && OM_LIKELY(count >= 0) &&
           (OM_LIKELY(om_is_object(data)) || count == 0) &&
           OM_LIKELY(!__builtin_mul_overflow(count, (ptrdiff_t)type->size, (ptrdiff_t *)length));
}

/* Checks the three arguments that describe data to be moved, and gives the type, borrowed.
 * MPI_IN_PLACE is refused. MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_BUFFER. */
int om_check_data(const void *data, MPI_Count count, MPI_Datatype handle, struct om_type **type);

/* Describes checked data. A buffer that needs a layout holds a reference to the type, which its
 * `release` drops: give it to one operation, or to om_buffer_release(). */
struct onward_buffer om_buffer_of(const void *data, MPI_Count count, struct om_type *type);

/* om_check_data(), then om_buffer_of(). */
int om_buffer_make(const void *data, MPI_Count count, MPI_Datatype handle,
                   struct onward_buffer *buffer);

static inline void om_buffer_release(const struct onward_buffer *buffer)
{
    if (buffer->layout)
        buffer->layout->release(buffer);
}

#endif
