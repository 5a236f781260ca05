/* The Fortran binding of the standard ABI. Its constants and statuses are C's, and its handles are
 * those of MPI_Comm_toint and its kin, so most conversions do nothing. */
#include "mpi/binding/scratch.h"
#include "mpi/core/commons.h"
#include "mpi/core/handle.h"

#define WITH_F08

#define BOTTOM (&onward_mpi_sentinels_.bottom)
#define IN_PLACE (&onward_mpi_sentinels_.in_place)
#define AUTOMATIC (&onward_mpi_sentinels_.automatic)
#define UNWEIGHTED (&onward_mpi_sentinels_.unweighted)
#define WEIGHTS_EMPTY (&onward_mpi_sentinels_.weights_empty)
#define STATUS_IGNORE onward_mpi_status_
#define STATUSES_IGNORE onward_mpi_statuses_

#define handle_in om_handle_fromint
#define handle_out om_handle_toint
#define message_in handle_in
#define message_out handle_out
#define file_in handle_in
#define file_out handle_out

#define SAME(group) \
    __attribute__((unused)) static inline int group##_in(int value) \
    { \
        return value; \
    } \
    __attribute__((unused)) static inline int group##_out(int value) \
    { \
        return value; \
    }
SAME(amode)
SAME(assertion)
SAME(combiner)
SAME(comparison)
SAME(darg)
SAME(distribution)
SAME(error)
SAME(flavor)
SAME(key)
SAME(lock)
SAME(model)
SAME(order)
SAME(rank)
SAME(split)
SAME(tag)
SAME(thread)
SAME(topology)
SAME(typeclass)
SAME(whence)
#define displacement_in(displacement) (displacement)

enum { STATUS_SIZE = MPI_F_STATUS_SIZE };
#define status_in(theirs, ours) ((void)(ours), (const MPI_Status *)(theirs))
#define status_out(theirs, ours) memcpy(theirs, ours, sizeof(MPI_Status))
#define status_open(theirs, ours) ((MPI_Status *)(theirs))
#define status_close(theirs, ours) ((void)(ours))
#define statuses_open(scratch, theirs, count) ((MPI_Status *)(theirs))
#define statuses_close(theirs, ours, count) ((void)0)

#define abi_version om_entries.Abi_get_version
#define create_struct om_entries.Type_create_struct

#include "mpi/binding/fortran.h"

#include "mpi/fortran/section.h"
