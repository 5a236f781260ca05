/* MPICH's ABI, for C and Fortran alike. Each x_in() turns one of its values into the standard
 * ABI's, and x_out() turns it back. */
#ifndef OM_MPICH_DIALECT_H
#define OM_MPICH_DIALECT_H

#include "mpi/binding/scratch.h"
#include "mpi/core/handle.h"
#include "mpi/entries.h"
#include "mpi/mpich/constants.h"

#include <string.h>

/* Handles are ints. The predefined ones differ in their top 6 and bottom 7 bits. Programs may
 * assume nothing of the others, which are the numbers of mpi/core/handle.h. */

#define HANDLE_SLOT(handle) ((unsigned)(handle) >> 26 << 7 | ((unsigned)(handle)&127))

/* MPI_LB and MPI_UB, which the standard ABI lacks, stand for two handles that it leaves unused. */
enum { STANDARD_LB = 1022, STANDARD_UB = 1023 };

extern const uint16_t om_standard_handles[HANDLE_SLOT(-1) + 1];
extern const int om_mpich_handles[OM_FIRST_NUMBER];

static inline void *handle_in(int handle)
{
    if ((unsigned)handle >= OM_NUMBER_LIMIT)
        return (void *)(uintptr_t)om_standard_handles[HANDLE_SLOT(handle)];
    return om_object_fromint(handle);
}

static inline int handle_out(void *handle)
{
    return om_is_object(handle) ? om_handle_toint(handle) : om_mpich_handles[(uintptr_t)handle];
}

/* MPI_MESSAGE_NULL has the value of MPI_REQUEST_NULL. */
static inline void *message_in(int message)
{
    void *handle = handle_in(message);
    return handle == MPI_REQUEST_NULL ? MPI_MESSAGE_NULL : handle;
}

static inline int message_out(void *message)
{
    return handle_out(message == MPI_MESSAGE_NULL ? MPI_REQUEST_NULL : message);
}

/* A file is an int in Fortran and a pointer in C. MPI_FILE_NULL is 0 in both. */
static inline void *file_in(int file)
{
    return file ? handle_in(file) : MPI_FILE_NULL;
}

static inline int file_out(void *file)
{
    return file == MPI_FILE_NULL ? 0 : handle_out(file);
}

/* MPI_PROC_NULL, MPI_ANY_SOURCE and MPI_ROOT are -1, -2 and -3. An invalid rank stays invalid. */
static inline int rank_in(int rank)
{
    static const signed char special[] = {MPI_PROC_NULL, MPI_ANY_SOURCE, MPI_ROOT, -2};
    return OM_LIKELY((unsigned)~rank >= 4) ? rank : special[~rank];
}

static inline int rank_out(int rank)
{
    static const signed char special[] = {-2, -4, -1, -3};
    return OM_LIKELY((unsigned)~rank >= 4) ? rank : special[~rank];
}

/* MPI_ANY_TAG is -1, so -1 and -2 change places. */
static inline int tag_in(int tag)
{
    return OM_LIKELY((unsigned)~tag >= 2) ? tag : tag ^ 1;
}
#define tag_out tag_in

/* The codes that a program adds come after MPI_ERR_LASTCODE. */
enum { MPICH_LASTCODE = 0x3fffffff };

int om_mpich_error(int error);

static inline int error_in(int error)
{
    return error >= MPICH_LASTCODE ? error - MPICH_LASTCODE + MPI_ERR_LASTCODE : class_in(error);
}

static inline int error_out(int error)
{
    return OM_LIKELY(error == MPI_SUCCESS) ? MPI_SUCCESS : om_mpich_error(error);
}

enum { MPICH_DFLT_DARG = -49767, MPICH_DISPLACEMENT_CURRENT = -54278278 };

static inline int darg_in(int darg)
{
    return darg == MPICH_DFLT_DARG ? MPI_DISTRIBUTE_DFLT_DARG : darg == 19 ? OM_DARG_19 : darg;
}

static inline int darg_out(int darg)
{
    return darg == MPI_DISTRIBUTE_DFLT_DARG ? MPICH_DFLT_DARG : darg == OM_DARG_19 ? 19 : darg;
}

static inline MPI_Offset displacement_in(MPI_Offset displacement)
{
    return displacement == MPICH_DISPLACEMENT_CURRENT ? MPI_DISPLACEMENT_CURRENT
           : displacement == MPI_DISPLACEMENT_CURRENT ? MPICH_DISPLACEMENT_CURRENT
                                                      : displacement;
}

/* A status is these ints. The second has the length's upper bits, above a bit for "cancelled". */
enum { LENGTH_LOW, LENGTH_HIGH, SOURCE, TAG, ERROR, STATUS_SIZE };

static inline const MPI_Status *status_in(const int *theirs, MPI_Status *ours)
{
    if (!theirs)
        return NULL;
    uint64_t high = (unsigned)theirs[LENGTH_HIGH] >> 1;
    *ours = (MPI_Status){rank_in(theirs[SOURCE]), tag_in(theirs[TAG]), error_in(theirs[ERROR])};
    om_status_set_length(ours, (size_t)(high << 32 | (unsigned)theirs[LENGTH_LOW]));
    ours->MPI_internal[OM_STATUS_CANCELLED] = theirs[LENGTH_HIGH] & 1;
    return ours;
}

static inline MPI_Status *status_open(const int *theirs, MPI_Status *ours)
{
    if (!theirs)
        return NULL;
    ours->MPI_SOURCE = ours->MPI_TAG = ours->MPI_ERROR = UNSET;
    ours->MPI_internal[OM_STATUS_CANCELLED] = UNSET;
    om_status_set_length(ours, SIZE_MAX);
    return ours;
}

/* Hands over the fields that are set. */
void om_mpich_status(int *theirs, const MPI_Status *ours);
#define status_out om_mpich_status

static inline void status_close(int *theirs, const MPI_Status *ours)
{
    if (theirs)
        status_out(theirs, ours);
}

static inline MPI_Status *statuses_open(struct scratch *scratch, const int *theirs, int count)
{
    MPI_Status *ours = theirs ? scratch_take(scratch, count, sizeof *ours) : NULL;
    for (int i = 0; ours && i < count; i++)
        status_open(theirs, &ours[i]);
    return ours;
}

static inline void statuses_close(int *theirs, const MPI_Status *ours, int count)
{
    for (int i = 0; ours && i < count; i++, theirs += STATUS_SIZE)
        status_out(theirs, &ours[i]);
}

/* mpi4py takes any other answer for the standard ABI. */
static inline int abi_version(int *major, int *minor)
{
    int error = om_entries.Abi_get_version(major, minor);
    if (!error)
        *major = *minor = -1;
    return error;
}

/* MPI_Type_create_struct, whose types may include MPI_LB and MPI_UB. */
int om_mpich_create_struct(int count, const int *lengths, const MPI_Aint *displacements,
                           MPI_Datatype *types, MPI_Datatype *made);
#define create_struct om_mpich_create_struct

#endif
