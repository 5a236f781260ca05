/* The innermost loops of packing, each compiled once for every class of length. Addresses are
 * integers, since displacements may be absolute; strides wrap around, so they may be negative. */
#ifndef OM_COPY_H
#define OM_COPY_H

#include "mpi/core/front.h"

/* Copies `count` runs of `length` bytes, which start a stride apart on each side. */
void om_copy_strided(uintptr_t to, size_t to_stride, uintptr_t from, size_t from_stride,
                     size_t length, size_t count);

/* Copies between a stream and `count` runs of `length` bytes at `places` from `memory`. */
void om_copy_equal(bool packing, uintptr_t stream, uintptr_t memory, const MPI_Aint *places,
                   size_t length, size_t count);

/* The same, where run i has offsets[i + 1] - offsets[i] bytes. */
void om_copy_varied(bool packing, uintptr_t stream, uintptr_t memory, const MPI_Aint *places,
                    const size_t *offsets, size_t count);

#endif
