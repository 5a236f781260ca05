/* The Fortran binding. Include it after a dialect, and the addresses of its special arguments.
 * Every argument comes by reference, and a LOGICAL is an int that is 1 or 0. */
#ifndef OM_BINDING_FORTRAN_H
#define OM_BINDING_FORTRAN_H

#include "mpi/binding/scratch.h"

#include <string.h>

static inline void *buffer_in(const void *buffer)
{
    if (OM_LIKELY(buffer != BOTTOM && buffer != IN_PLACE && buffer != AUTOMATIC))
        return (void *)buffer;
    return buffer == BOTTOM ? MPI_BOTTOM : buffer == IN_PLACE ? MPI_IN_PLACE : MPI_BUFFER_AUTOMATIC;
}

static inline void *buffer_out(void *buffer)
{
    return buffer == MPI_BUFFER_AUTOMATIC ? AUTOMATIC : buffer;
}

static int *weights_in(const int *weights)
{
    return weights == UNWEIGHTED      ? MPI_UNWEIGHTED
           : weights == WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY
                                      : (int *)weights;
}

/* Programs mix the two up, and other libraries let them. */
static inline int *unless_ignored(int *status)
{
    return status == STATUS_IGNORE || status == STATUSES_IGNORE ? NULL : status;
}

static inline int index_out(int index)
{
    return index == MPI_UNDEFINED ? index : index + 1;
}

/* A string is padded with blanks, and has no end mark. Most also lose their leading blanks. */
static char *string_in(struct scratch *scratch, const char *theirs, size_t length, bool trim_start)
{
    while (length && theirs[length - 1] == ' ')
        length--;
    for (; trim_start && length && *theirs == ' '; length--)
        theirs++;
    char *ours = scratch_take(scratch, (MPI_Count)length + 1, 1);
    memcpy(ours, theirs, length);
    ours[length] = '\0';
    return ours;
}

static void string_out(char *theirs, size_t length, const char *ours)
{
    size_t used = strnlen(ours, length);
    memcpy(theirs, ours, used);
    memset(theirs + used, ' ', length - used);
}

/* A string's length, which in C counts the end mark. */
static int length_in(int length)
{
    return length > 0 && length < INT_MAX ? length + 1 : length;
}

static int length_out(int length)
{
    return length - 1;
}

/* In the calls that MPI 3 removed, an address is a plain INTEGER. */
static MPI_Aint narrow_in(int address)
{
    return address;
}

static int narrow_out(MPI_Aint address)
{
    return (int)address;
}

static MPI_Aint *narrows_in(struct scratch *scratch, const int *theirs, int count)
{
    MPI_Aint *ours = scratch_take(scratch, count, sizeof *ours);
    for (int i = 0; i < count; i++)
        ours[i] = theirs[i];
    return ours;
}

/* An attribute or a key's extra state, which the front keeps as a pointer. */
union integer {
    MPI_Aint whole;
    int narrow;
};

static void *integer_in(const void *integer, enum om_form form)
{
    return (void *)(form == OM_INT ? *(const int *)integer : *(const MPI_Aint *)integer);
}

static union integer integer_out(void *value, enum om_form form)
{
    return form == OM_INT ? (union integer){.narrow = (int)(intptr_t)value}
                          : (union integer){(MPI_Aint)value};
}

typedef void copy_function(int *owner, int *key, void *state, void *in, void *out, int *keep,
                           int *ierror);
typedef void delete_function(int *owner, int *key, void *value, void *state, int *ierror);

static int call_copy(enum om_form form, om_callback *function, void *owner, int key, void *state,
                     void *in, void **out, int *keep)
{
    union integer extra = integer_out(state, form), from = integer_out(in, form), to = from;
    int error = MPI_SUCCESS;
    ((copy_function *)function)(&(int){handle_out(owner)}, &key, &extra, &from, &to, keep, &error);
    *out = integer_in(&to, form);
    return error_in(error);
}

static int call_delete(enum om_form form, om_callback *function, void *owner, int key, void *value,
                       void *state)
{
    union integer extra = integer_out(state, form), attribute = integer_out(value, form);
    int error = MPI_SUCCESS;
    ((delete_function *)function)(&(int){handle_out(owner)}, &key, &attribute, &extra, &error);
    return error_in(error);
}

static void call_errhandler(om_callback *function, enum om_kind kind, void *handle, int code)
{
    (void)kind; /* file_out() is handle_out() for all but MPI_FILE_NULL */
    ((void (*)(int *, int *))function)(&(int){file_out(handle)}, &(int){error_out(code)});
}

static int call_query(om_callback *function, void *state, int *status)
{
    int error = MPI_SUCCESS;
    ((void (*)(void *, int *, int *))function)(state, status, &error);
    return error;
}

static int call_free(om_callback *function, void *state)
{
    int error = MPI_SUCCESS;
    ((void (*)(void *, int *))function)(state, &error);
    return error;
}

static int call_cancel(om_callback *function, void *state, int complete)
{
    return call_query(function, state, &complete); /* the same signature */
}

#include "mpi/binding/binding.h"

/* The predefined callbacks are real subroutines, which a program may also call. */

static void null_copy(int *owner, int *key, void *state, void *in, void *out, int *keep,
                      int *ierror)
{
    (void)owner, (void)key, (void)state, (void)in, (void)out;
    *keep = false;
    *ierror = MPI_SUCCESS;
}

static void dup_whole(int *owner, int *key, void *state, void *in, void *out, int *keep,
                      int *ierror)
{
    null_copy(owner, key, state, in, out, keep, ierror);
    *(MPI_Aint *)out = *(MPI_Aint *)in;
    *keep = true;
}

static void dup_narrow(int *owner, int *key, void *state, void *in, void *out, int *keep,
                       int *ierror)
{
    null_copy(owner, key, state, in, out, keep, ierror);
    *(int *)out = *(int *)in;
    *keep = true;
}

static void null_delete(int *owner, int *key, void *value, void *state, int *ierror)
{
    (void)owner, (void)key, (void)value, (void)state;
    *ierror = MPI_SUCCESS;
}

static void nothing(void)
{
}

#define EXPORT_FORTRAN(function, name) EXPORT(function, mpi_##name##_, pmpi_##name##_)
EXPORT_FORTRAN(null_copy, null_copy_fn);
EXPORT_FORTRAN(null_copy, comm_null_copy_fn);
EXPORT_FORTRAN(null_copy, type_null_copy_fn);
EXPORT_FORTRAN(null_copy, win_null_copy_fn);
EXPORT_FORTRAN(dup_narrow, dup_fn);
EXPORT_FORTRAN(dup_whole, comm_dup_fn);
EXPORT_FORTRAN(dup_whole, type_dup_fn);
EXPORT_FORTRAN(dup_whole, win_dup_fn);
EXPORT_FORTRAN(null_delete, null_delete_fn);
EXPORT_FORTRAN(null_delete, comm_null_delete_fn);
EXPORT_FORTRAN(null_delete, type_null_delete_fn);
EXPORT_FORTRAN(null_delete, win_null_delete_fn);
EXPORT_FORTRAN(nothing, conversion_fn_null);
EXPORT_FORTRAN(nothing, conversion_fn_null_c);
EXPORT_FORTRAN(nothing, f_sync_reg);

#include "mpi/binding/fortran.inc"

#endif
