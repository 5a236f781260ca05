/* What every part of the MPI front shares. */
#ifndef OM_FRONT_H
#define OM_FRONT_H

#include <mpi.h>
#include <onward.h>

#define OM_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* Marks what the libraries for Fortran and MPICH's ABI use. It is no interface for programs. */
#define OM_SHARED __attribute__((visibility("default")))

/* The kinds of object that have error handlers or attributes. */
enum om_kind { OM_COMM, OM_TYPE, OM_WIN, OM_FILE, OM_SESSION };
const char *om_kind_name(enum om_kind kind);

/* A handle is one of the ABI's small integers, or the address of an object. An object begins with
 * a magic number, cleared when it is freed, which catches most stale and mistaken handles. */
static inline bool om_is_object(const void *handle)
{
    return (uintptr_t)handle >= 4096;
}

/* The context of every communicator; NULL before MPI_Init and after MPI_Finalize. */
extern onward_context *om_context;

/* One lock for the front's own tables, none of which a message touches. Whoever holds it neither
 * calls the program back nor uses the context. */
void om_lock(void);
void om_unlock(void);

/* Copies as much of `text` as fits in `capacity` bytes with its end mark; returns that length. */
int om_copy_text(char *to, size_t capacity, const char *text);

#endif
