/* The standard's error classes, and the classes and codes that a program adds. */
#include "mpi/core/error.h"

#include <stdlib.h>
#include <string.h>

#define CLASS(name, text) [name] = {#name, text}

static const struct {
    const char *name, *text;
} classes[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "other error"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the errors are in the statuses"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "ranks disagree on an argument"),
    CLASS(MPI_ERR_NO_SPACE, "out of space"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside the window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong synchronisation of a window"),
    CLASS(MPI_ERR_SERVICE, "invalid service"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be spawned"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong kind of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a peer has died"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "the ABI does not allow this"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot start"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid argument or value"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid session of performance variables"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "no variable or category has this name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "out of handles"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "out of sessions"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable has been read; set it before MPI_Init"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable is read-only"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable is continuous"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
};

/* Under om_lock(). Entry i is code FIRST_ADDED + i; its class is 0 once it is removed. */
enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };
static struct added {
    int class;
    char *text;
} * added;
int om_last_error_code = MPI_ERR_LASTCODE;

static bool is_standard(int code)
{
    return code >= 0 && code < (int)(sizeof classes / sizeof *classes) && classes[code].name;
}

static struct added *find_added(int code)
{
    return code >= FIRST_ADDED && code <= om_last_error_code && added[code - FIRST_ADDED].class
               ? &added[code - FIRST_ADDED]
               : NULL;
}

static int no_such(int code)
{
    return OM_FAIL(MPI_ERR_ARG, "%d is not an error code that this call can take", code);
}

int om_error_class(int code)
{
    if (is_standard(code))
        return code;
    om_lock();
    const struct added *entry = find_added(code);
    int class = entry ? entry->class : MPI_ERR_UNKNOWN;
    om_unlock();
    return class;
}

const char *om_error_name(int code)
{
    int class = om_error_class(code);
    return is_standard(class) ? classes[class].name : "a class of the program's own";
}

int om_error_text(int code, char *text)
{
    om_lock();
    const struct added *entry = find_added(code);
    if (entry)
        om_copy_text(text, MPI_MAX_ERROR_STRING, entry->text ? entry->text : "");
    else if (is_standard(code))
        om_copy_text(text, MPI_MAX_ERROR_STRING, classes[code].text);
    om_unlock();
    return entry || is_standard(code) ? 0 : no_such(code);
}

int PMPI_Error_class(int errorcode, int *errorclass)
{
    int error = errorcode < 0 ? no_such(errorcode) : OM_CHECK_POINTER(errorclass);
    if (!error)
        *errorclass = om_error_class(errorcode);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

/* Class 0 asks for a new class. */
static int add(int class, int *code)
{
    int error = OM_CHECK_POINTER(code);
    if (error)
        return error;
    om_lock();
    size_t count = (size_t)(om_last_error_code - MPI_ERR_LASTCODE);
    struct added *grown = reallocarray(added, count + 1, sizeof *added);
    if (grown) {
        added = grown;
        *code = ++om_last_error_code;
        added[count] = (struct added){class ? class : *code};
    }
    om_unlock();
    return grown ? 0 : om_no_memory();
}

int PMPI_Add_error_class(int *errorclass)
{
    return om_raise(MPI_COMM_NULL, __func__, add(0, errorclass));
}

int PMPI_Add_error_code(int errorclass, int *errorcode)
{
    bool is_class = errorclass != MPI_SUCCESS && om_error_class(errorclass) == errorclass;
    return om_raise(MPI_COMM_NULL, __func__,
                    is_class ? add(errorclass, errorcode) : no_such(errorclass));
}

/* Takes over `text`, which may be NULL. */
static int set_text(int code, char *text)
{
    om_lock();
    struct added *entry = find_added(code);
    free(entry ? entry->text : text);
    if (entry)
        entry->text = text;
    om_unlock();
    return entry ? 0 : no_such(code);
}

int PMPI_Add_error_string(int errorcode, const char *string)
{
    int error = OM_CHECK_POINTER(string);
    if (!error) {
        char *text = strdup(string);
        error = text ? set_text(errorcode, text) : om_no_memory();
    }
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Remove_error_string(int errorcode)
{
    return om_raise(MPI_COMM_NULL, __func__, set_text(errorcode, NULL));
}

static int remove_added(int code, bool is_class)
{
    om_lock();
    struct added *entry = find_added(code);
    int error = entry && (entry->class == code) == is_class ? 0 : no_such(code);
    if (!error && entry->text)
        error = OM_FAIL(MPI_ERR_ARG, "error code %d has a string; remove that first", code);
    for (int other = code + 1; !error && other <= om_last_error_code; other++)
        if (added[other - FIRST_ADDED].class == code)
            error =
                OM_FAIL(MPI_ERR_ARG, "error class %d has code %d; remove that first", code, other);
    if (!error)
        entry->class = 0;
    om_unlock();
    return error;
}

int PMPI_Remove_error_class(int errorclass)
{
    return om_raise(MPI_COMM_NULL, __func__, remove_added(errorclass, true));
}

int PMPI_Remove_error_code(int errorcode)
{
    return om_raise(MPI_COMM_NULL, __func__, remove_added(errorcode, false));
}
