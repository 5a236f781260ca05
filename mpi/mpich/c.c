/* MPICH's ABI for C. */
#include "mpi/mpich/commons.h"
#include "mpi/mpich/dialect.h"

/* These are variables here, so those that are only passed on can hold the standard ABI's values. */
#define VARIABLE(name, value) \
    OM_SHARED extern const void *const variable_##name __asm__(#name); \
    const void *const variable_##name = (value)
VARIABLE(MPI_UNWEIGHTED, MPI_UNWEIGHTED);
VARIABLE(MPI_WEIGHTS_EMPTY, MPI_WEIGHTS_EMPTY);
VARIABLE(MPI_T_PVAR_ALL_HANDLES, MPI_T_PVAR_ALL_HANDLES);
VARIABLE(MPI_F_STATUS_IGNORE, mpipriv1_.status_ignore);
VARIABLE(MPI_F_STATUSES_IGNORE, mpipriv2_.statuses_ignore);
VARIABLE(MPI_F08_STATUS_IGNORE, mpipriv1_.status_ignore);
VARIABLE(MPI_F08_STATUSES_IGNORE, mpipriv2_.statuses_ignore);

/* MPI_IN_PLACE and MPI_BUFFER_AUTOMATIC are -1 and -2, where the standard ABI has 1 and 2. */
static inline void *buffer_in(const void *buffer)
{
    return (void *)(OM_LIKELY((uintptr_t)buffer < (uintptr_t)-2) ? (uintptr_t)buffer
                                                                 : -(uintptr_t)buffer);
}

static void *buffer_out(void *buffer)
{
    return buffer == MPI_BUFFER_AUTOMATIC ? (void *)-2 : buffer;
}

/* MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE are 1. */
static inline int *unless_ignored(int *status)
{
    return (uintptr_t)status == 1 ? NULL : status;
}

static inline void *file_pointer_in(void *file)
{
    return file ? file : MPI_FILE_NULL;
}

static inline void *file_pointer_out(void *file)
{
    return file == MPI_FILE_NULL ? NULL : file;
}

/* The only stream is MPIX_STREAM_NULL. Any other stays invalid. */
static inline void *stream_in(int stream)
{
    return (void *)(uintptr_t)(unsigned)(stream ^ 0x3c000000);
}

static void call_errhandler(om_callback *function, enum om_kind kind, void *handle, int code)
{
    void *file = file_pointer_out(handle);
    int number = kind == OM_FILE ? 0 : handle_out(handle);
    ((void (*)(void *, int *, ...))function)(kind == OM_FILE ? (void *)&file : &number,
                                             &(int){error_out(code)});
}

typedef int copy_function(int owner, int key, void *state, void *in, void **out, int *keep);

static int call_copy(enum om_form form, om_callback *function, void *owner, int key, void *state,
                     void *in, void **out, int *keep)
{
    (void)form;
    return error_in(((copy_function *)function)(handle_out(owner), key, state, in, out, keep));
}

static int call_delete(enum om_form form, om_callback *function, void *owner, int key, void *value,
                       void *state)
{
    (void)form;
    return error_in(
        ((int (*)(int, int, void *, void *))function)(handle_out(owner), key, value, state));
}

/* MPI_COMM_DUP_FN and its kin. */
OM_SHARED copy_function MPIR_Dup_fn;
int MPIR_Dup_fn(int owner, int key, void *state, void *in, void **out, int *keep)
{
    (void)owner, (void)key, (void)state;
    *out = in;
    *keep = true;
    return MPI_SUCCESS;
}

static int call_query(om_callback *function, void *state, int *status)
{
    return ((int (*)(void *, int *))function)(state, status);
}

static int call_free(om_callback *function, void *state)
{
    return ((int (*)(void *))function)(state);
}

static int call_cancel(om_callback *function, void *state, int complete)
{
    return ((int (*)(void *, int))function)(state, complete);
}

#include "mpi/binding/binding.h"

#include "mpi/binding/c.inc"
