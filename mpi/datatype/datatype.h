/* Datatypes. A type is a tree that mirrors its constructors, so its memory does not grow with
 * their counts. The packed data of consecutive elements is their "stream". */
#ifndef OW_MPI_DATATYPE_H
#define OW_MPI_DATATYPE_H

#include "mpi/core/error.h"

#include <stdatomic.h>

enum { OW_TYPE_MAGIC = 0x54797065, OW_PREDEFINED_TYPES = 256 };

/* `length` consecutive elements of `type`. */
struct ow_block {
    MPI_Aint displacement;
    size_t length;
    struct ow_type *type;
    size_t offset; /* where it starts in the stream */
};

struct ow_type {
    int magic;
    bool committed;
    bool dense;   /* one element's stream lies in memory as it is, at true_lb */
    bool plain;   /* committed, and any number of elements are their own stream */
    bool resized; /* its bounds were set, by itself or by a part */
    size_t size;
    MPI_Aint lb, extent, true_lb, true_extent;
    MPI_Datatype handle;
    /* The one predefined type that all its data has, where a pair such as MPI_DOUBLE_INT counts as
     * one; MPI_DATATYPE_NULL if it mixes several or is empty. */
    MPI_Datatype basic;
    size_t elements; /* as MPI_Get_elements counts them */
    size_t alignment;

    /* The blocks, none of them empty, come `repeats` times, `stride` bytes apart. A predefined
     * type that is no pair has none. */
    size_t block_count, repeats;
    MPI_Aint stride;
    struct ow_block *blocks;

    atomic_long references;   /* not counted for a predefined type */
    atomic_int handles;       /* how many of those are the program's */
    struct ow_recipe *recipe; /* the constructor's arguments */
    struct ow_attribute *attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

/* What MPI_Type_get_contents gives back. The type holds a reference to each of `types`. */
struct ow_recipe {
    int combiner;
    size_t integer_count, address_count, large_count, type_count;
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *larges;
    struct ow_type **types;
};

/* By handle, from MPI_DATATYPE_NULL on. */
extern struct ow_type *const ow_predefined_types[OW_PREDEFINED_TYPES];

/* NULL if the handle is not a datatype's. */
static inline struct ow_type *ow_type_peek(MPI_Datatype handle)
{
    uintptr_t index = (uintptr_t)handle - (uintptr_t)MPI_DATATYPE_NULL;
    if (OW_LIKELY(index < OW_PREDEFINED_TYPES))
        return ow_predefined_types[index];
    struct ow_type *type = (struct ow_type *)handle;
    return ow_is_object(handle) && type->magic == OW_TYPE_MAGIC ? type : NULL;
}

/* MPI_ERR_TYPE if there is no such type. The pointer is borrowed from the handle. */
int ow_type_get(MPI_Datatype handle, struct ow_type **type);

/* Any thread may make these calls, also from a callback. */
void ow_type_hold(struct ow_type *type);
void ow_type_release(struct ow_type *type);

/* Whether the stream of `count` elements lies in memory as it is, at true_lb. */
static inline bool ow_is_run(const struct ow_type *type, size_t count)
{
    return type->dense && (count == 1 || type->extent == (MPI_Aint)type->size);
}

/* Copy part of the stream of the elements that start at `data`, which may be MPI_BOTTOM. */
void ow_type_pack(const struct ow_type *type, const void *data, size_t offset, void *piece,
                  size_t length);
void ow_type_unpack(const struct ow_type *type, void *data, size_t offset, const void *piece,
                    size_t length);

/* The fast path: whether the arguments are valid and simply mean *length bytes at `data`. */
static inline bool ow_is_plain(const void *data, MPI_Count count, MPI_Datatype handle,
                               size_t *length)
{
    const struct ow_type *type = ow_type_peek(handle);
    return OW_LIKELY(type) && OW_LIKELY(type->plain) && OW_LIKELY(count >= 0) &&
           (OW_LIKELY(ow_is_object(data)) || count == 0) &&
           OW_LIKELY(!__builtin_mul_overflow(count, (ptrdiff_t)type->size, (ptrdiff_t *)length));
}

/* Checks the three arguments that describe data to be moved, and gives the type, borrowed.
 * MPI_IN_PLACE is refused. MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_BUFFER. */
int ow_check_data(const void *data, MPI_Count count, MPI_Datatype handle, struct ow_type **type);

/* Describes checked data. A buffer that needs a layout holds a reference to the type, which its
 * `release` drops: give it to one operation, or to ow_buffer_release(). */
struct onward_buffer ow_buffer_of(const void *data, MPI_Count count, struct ow_type *type);

/* ow_check_data(), then ow_buffer_of(). */
int ow_buffer_make(const void *data, MPI_Count count, MPI_Datatype handle,
                   struct onward_buffer *buffer);

static inline void ow_buffer_release(const struct onward_buffer *buffer)
{
    if (buffer->layout)
        buffer->layout->release(buffer);
}

#endif
