/* Errors. Inside the front, an `error` is 0, an MPI error code or a negative enum onward_status,
 * and onward_last_error() has its words: make one with onward_fail(MPI_ERR_x, ...). Only a PMPI_
 * function hands it to the program, by returning om_raise(). */
#ifndef OM_ERROR_H
#define OM_ERROR_H

#include "mpi/core/front.h"

/* The MPI error code for an error. */
int om_error_code(int error);

/* A code's class, or MPI_ERR_UNKNOWN; the name of that class; and the code's own text, in
 * MPI_MAX_ERROR_STRING bytes, which fails if there is no such code. */
int om_error_class(int code);
const char *om_error_name(int code);
int om_error_text(int code, char *text);

/* The attribute MPI_LASTUSEDCODE. */
extern int om_last_error_code;

int om_raise_error(MPI_Comm comm, const char *call, int error) __attribute__((cold));

/* If there is an error, calls the handler of `comm`, which may be MPI_COMM_NULL or invalid.
 * Returns the MPI error code. `call` is __func__. */
static inline int om_raise(MPI_Comm comm, const char *call, int error)
{
    return OM_LIKELY(error == 0) ? MPI_SUCCESS : om_raise_error(comm, call, error);
}

int om_raise_error_on(enum om_kind kind, void *handle, const char *call, int error)
    __attribute__((cold));

/* om_raise() for a window, file or session (see object.h). If the handle is null or invalid, a
 * file's error goes to the handler of MPI_FILE_NULL, and the others go as for MPI_COMM_NULL. */
static inline int om_raise_on(enum om_kind kind, void *handle, const char *call, int error)
{
    return OM_LIKELY(error == 0) ? MPI_SUCCESS : om_raise_error_on(kind, handle, call, error);
}

/* onward_fail(), in a form that lets the compiler see that the result is not 0. */
#define OM_FAIL(error, ...) (onward_fail((error), __VA_ARGS__), (error))

static inline int om_no_memory(void)
{
    return OM_FAIL(MPI_ERR_NO_MEM, "out of memory");
}

/* MPI_ERR_ARG if the argument is NULL. */
#define OM_CHECK_POINTER(pointer) \
    ((pointer) ? 0 : OM_FAIL(MPI_ERR_ARG, "the argument `%s` is NULL", #pointer))

/* Where a number goes: an int in a plain call, an MPI_Count in its _c form. */
struct om_output {
    void *place;
    size_t size;
    const char *name;
};
#define OM_OUTPUT(pointer) ((struct om_output){(pointer), sizeof *(pointer), #pointer})

/* Writes the value, or MPI_UNDEFINED if it does not fit. MPI_ERR_ARG if the place is NULL. */
static inline int om_output(struct om_output output, MPI_Count value)
{
    if (!output.place)
        return OM_FAIL(MPI_ERR_ARG, "the argument `%s` is NULL", output.name);
    if (output.size == sizeof(int))
        *(int *)output.place = value == (int)value ? (int)value : MPI_UNDEFINED;
    else
        *(MPI_Count *)output.place = value;
    return 0;
}

/* An error unless this is between MPI_Init and MPI_Finalize. */
int om_check_running(void);

/* An object holds a reference to its handler. Predefined handlers are ignored. */
void om_errhandler_hold(MPI_Errhandler handler);
void om_errhandler_release(MPI_Errhandler handler);

#endif
