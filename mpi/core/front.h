/* What every part of the MPI front shares. */
#ifndef OM_FRONT_H
#define OM_FRONT_H

#include "mpi/core/shared.h"

#include <onward.h>

const char *om_kind_name(enum om_kind kind);

/* The context of every communicator; NULL before MPI_Init and after MPI_Finalize. */
extern onward_context *om_context;

/* One lock for the front's own tables, none of which a message touches. Whoever holds it neither
 * calls the program back nor uses the context. */
void om_lock(void);
void om_unlock(void);

/* From now on, tracers are told of every call: see abi/exports.awk. */
void om_trace_calls(void);
/* om_traces, under a name that the front reaches without a look-up. */
extern bool om_front_traces __attribute__((visibility("hidden")));

/* Copies as much of `text` as fits in `capacity` bytes with its end mark; returns that length. */
int om_copy_text(char *to, size_t capacity, const char *text);

#endif
