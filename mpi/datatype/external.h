/* The representation external32, where numbers are big-endian, unpadded, and of one size on every
 * machine. Any thread may make these calls. */
#ifndef OM_EXTERNAL_H
#define OM_EXTERNAL_H

#include "mpi/datatype/datatype.h"

/* A type of bytes with the size and displacements that `type` has in external32. It is borrowed
 * from `type`. MPI_ERR_NO_MEM, MPI_ERR_VALUE_TOO_LARGE. */
int om_type_external(struct om_type *type, struct om_type **external);

/* Converts consecutive elements at `data` to or from the numbers that fit in `length` bytes.
 * Returns the native size of those. */
size_t om_external_convert(const struct om_type *type, const void *data, void *packed,
                           size_t length, bool packing);

#endif
