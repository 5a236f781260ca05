/* What the front shares with its bindings, the libraries for Fortran and MPICH's ABI. None of it is
 * an interface for programs. The bindings are slow to compile, so this includes little. */
#ifndef OM_SHARED_H
#define OM_SHARED_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define OM_SHARED __attribute__((visibility("default")))
#define OM_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* A handle is one of the ABI's small integers, or the address of an object. An object begins with
 * a magic number, cleared when it is freed, which catches most stale and mistaken handles. */
static inline bool om_is_object(const void *handle)
{
    return (uintptr_t)handle >= 4096;
}

/* A status keeps the length in bytes in its first two private ints, and then this. */
enum { OM_STATUS_CANCELLED = 2 };

static inline size_t om_status_length(const MPI_Status *status)
{
    size_t length;
    memcpy(&length, status->MPI_internal, sizeof length);
    return length;
}

static inline void om_status_set_length(MPI_Status *status, size_t length)
{
    memcpy(status->MPI_internal, &length, sizeof length);
}

/* The kinds of object that have error handlers or attributes. */
enum om_kind { OM_COMM, OM_TYPE, OM_WIN, OM_FILE, OM_SESSION };

/* Tells any tracers of a call that lasts to the end of the block, which an error handler's C++
 * exception may leave. The calls within it are not told. */
#define OM_TRACE_CALL(call) \
    __attribute__((cleanup(om_trace_leave), unused)) const bool traced = \
        !OM_LIKELY(!om_traces) && om_trace_begin(call)

OM_SHARED extern bool om_traces;
OM_SHARED bool om_trace_begin(const char *call); /* returns true */
OM_SHARED void om_trace_end(void);

static inline void om_trace_leave(const bool *traced)
{
    if (*traced)
        om_trace_end();
}

/* Raises MPI_ERR_UNSUPPORTED_OPERATION. `call` is __func__. */
OM_SHARED int om_unsupported(enum om_kind kind, void *handle, const char *call);

/* Raises MPI_ERR_BUFFER for a Fortran array that is not contiguous, and gives the reason. */
OM_SHARED int om_refuse_section(enum om_kind kind, void *handle, const char *call, const char *why);

/* Ends the job because a binding found no memory for its copy of an argument. */
OM_SHARED _Noreturn void om_out_of_memory(size_t bytes);

/* MPI_DISTRIBUTE_DFLT_DARG is 19, so the standard ABI cannot ask MPI_Type_create_darray for blocks
 * of 19 elements. MPICH's can, and its binding passes this for them. */
enum { OM_DARG_19 = -19019 };

/* The handle of MPICH's MPIX_C_FLOAT16, which the standard ABI lacks. */
enum { OM_FLOAT16 = 586 };

/* A binding's callbacks have signatures of their own. It passes one to the standard call, cast,
 * and then names the function that knows how to call it. */
typedef void om_callback(void);

typedef void om_op_caller(om_callback *function, void *in, void *inout, MPI_Count count,
                          MPI_Datatype type);
OM_SHARED void om_op_set_caller(MPI_Op op, om_op_caller *caller);

typedef void om_errhandler_caller(om_callback *function, enum om_kind kind, void *handle, int code);
OM_SHARED void om_errhandler_set_caller(MPI_Errhandler handler, om_errhandler_caller *caller);

/* An attribute is a pointer in C, and an integer in Fortran: of an address's size, or an int in the
 * calls of MPI 1. C sees Fortran's as a pointer to the integer, and Fortran sees C's as a number.
 */
enum om_form { OM_POINTER, OM_AINT, OM_INT };

typedef int om_copy_caller(enum om_form form, om_callback *function, void *owner, int key,
                           void *state, void *in, void **out, int *keep);
typedef int om_delete_caller(enum om_form form, om_callback *function, void *owner, int key,
                             void *value, void *state);
OM_SHARED void om_key_set_callers(int key, enum om_form form, om_copy_caller *copy,
                                  om_delete_caller *delete);

/* MPI_Comm_set_attr, MPI_Comm_get_attr and their kin. An integer travels cast to a pointer. */
OM_SHARED int om_attribute_set(const char *call, enum om_kind kind, void *owner, int key,
                               enum om_form form, void *value);
OM_SHARED int om_attribute_get(const char *call, enum om_kind kind, void *owner, int key,
                               enum om_form form, void **value, int *flag);

#endif
