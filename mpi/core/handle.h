/* Handles as ints, for Fortran and MPICH's ABI. A predefined handle is its own number. Any other is
 * an address, which gets a number when it is first asked for, so objects keep nothing for this.
 * Numbers are never taken back: a later object at that address has the same one, so objects cost
 * nothing to free, and the tables grow no faster than the heap. Looking up takes no lock. */
#ifndef OM_HANDLE_H
#define OM_HANDLE_H

#include "mpi/core/shared.h"

#include <stdatomic.h>

/* MPICH's predefined handles start at the limit. */
enum { OM_FIRST_NUMBER = 4096, OM_NUMBER_LIMIT = 1 << 26 };

/* A table is replaced when it is half full, and never freed, as a reader may still be in it. */
struct om_numbers {
    size_t capacity; /* a power of two */
    struct om_numbers *previous;
    struct om_number {
        void *_Atomic handle; /* the handle that has this index, after OM_FIRST_NUMBER */
        void *_Atomic key;    /* a hash table with linear probing, from handles... */
        int number;           /* ...to their numbers */
    } slots[];
};

OM_SHARED extern struct om_numbers *_Atomic om_numbers;

/* Finds or gives the number of a handle that is not where its hash points. */
OM_SHARED int om_handle_number(void *handle);

static inline size_t om_handle_hash(const struct om_numbers *table, const void *handle)
{
    return (size_t)((uint64_t)(uintptr_t)handle * 0x9e3779b97f4a7c15 >> 32) & (table->capacity - 1);
}

static inline int om_handle_toint(void *handle)
{
    if (!om_is_object(handle))
        return (int)(intptr_t)handle;
    /* These acquire loads pair with the stores in handle.c. */
    struct om_numbers *table = atomic_load_explicit(&om_numbers, memory_order_acquire);
    struct om_number *slot = &table->slots[om_handle_hash(table, handle)];
    return OM_LIKELY(atomic_load_explicit(&slot->key, memory_order_acquire) == handle)
               ? slot->number
               : om_handle_number(handle);
}

/* An unknown number gives NULL, which no call accepts as a handle. */
static inline void *om_object_fromint(int number)
{
    struct om_numbers *table = atomic_load_explicit(&om_numbers, memory_order_acquire);
    size_t index = (unsigned)number - OM_FIRST_NUMBER;
    return OM_LIKELY(index < table->capacity)
               ? atomic_load_explicit(&table->slots[index].handle, memory_order_relaxed)
               : NULL;
}

static inline void *om_handle_fromint(int number)
{
    return (unsigned)number < OM_FIRST_NUMBER ? (void *)(intptr_t)number
                                              : om_object_fromint(number);
}

#endif
