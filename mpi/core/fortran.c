/* What C knows of Fortran. The sizes of its types and its truth values are fixed, so a binding
 * that announces its own is told whether they agree. */
#include "mpi/core/fortran.h"

#include "mpi/core/commons.h"
#include "mpi/core/info.h"

#include <endian.h>
#include <stdatomic.h>
#include <string.h>

/* Weak, as the library of MPICH's ABI has its own of these names. */
__attribute__((weak)) MPI_Fint *MPI_F_STATUS_IGNORE = onward_mpi_status_;
__attribute__((weak)) MPI_Fint *MPI_F_STATUSES_IGNORE = onward_mpi_statuses_;
__attribute__((weak)) MPI_F08_status *MPI_F08_STATUS_IGNORE = (MPI_F08_status *)onward_mpi_status_;
__attribute__((weak)) MPI_F08_status *MPI_F08_STATUSES_IGNORE =
    (MPI_F08_status *)onward_mpi_statuses_;

static bool is_real(const void *status)
{
    return status && status != (MPI_F08_status *)onward_mpi_status_ &&
           status != (MPI_F08_status *)onward_mpi_statuses_;
}

int om_status_copy(const void *from, void *to)
{
    if (!is_real(from) || !is_real(to))
        return OM_FAIL(MPI_ERR_ARG, "a status that is ignored cannot be converted");
    memmove(to, from, sizeof(MPI_Status));
    return 0;
}

int om_refuse_section(enum om_kind kind, void *handle, const char *call, const char *why)
{
    return om_raise_on(
        kind, handle, call,
        OM_FAIL(MPI_ERR_BUFFER,
                "a buffer is an array section with gaps, and %s; copy it to a contiguous array",
                why));
}

#define SUPPORTED(type) "mpi_" #type "_supported", "true"

/* The first pairs are the sizes of the default kinds. */
enum { SIZE_PAIRS = 4 };
static const char *const properties[] = {"mpi_logical_size",
                                         "4",
                                         "mpi_integer_size",
                                         "4",
                                         "mpi_real_size",
                                         "4",
                                         "mpi_double_precision_size",
                                         "8",
                                         SUPPORTED(logical1),
                                         SUPPORTED(logical2),
                                         SUPPORTED(logical4),
                                         SUPPORTED(logical8),
                                         SUPPORTED(logical16),
                                         SUPPORTED(integer1),
                                         SUPPORTED(integer2),
                                         SUPPORTED(integer4),
                                         SUPPORTED(integer8),
                                         SUPPORTED(integer16),
                                         SUPPORTED(real2),
                                         SUPPORTED(real4),
                                         SUPPORTED(real8),
                                         SUPPORTED(real16),
                                         SUPPORTED(complex4),
                                         SUPPORTED(complex8),
                                         SUPPORTED(complex16),
                                         SUPPORTED(complex32),
                                         SUPPORTED(double_complex),
                                         NULL};

int PMPI_Abi_get_fortran_info(MPI_Info *info)
{
    return om_raise(MPI_COMM_NULL, __func__, om_info_make(MPI_INFO_NULL, properties, info));
}

static int set_once(atomic_bool *set)
{
    return atomic_exchange(set, true) ? OM_FAIL(MPI_ERR_ABI, "this can be set only once") : 0;
}

int PMPI_Abi_set_fortran_info(MPI_Info info)
{
    static atomic_bool set;
    int error = om_info_check(info);
    for (size_t i = 0; i < SIZE_PAIRS && !error; i++) {
        const char *key = properties[2 * i], *own = properties[2 * i + 1];
        const char *given = om_info_value(info, key);
        if (given && strcmp(given, own) != 0)
            error = OM_FAIL(MPI_ERR_ABI,
                            "%s is %s, but in Onward it is %s; compile the Fortran "
                            "code with the default kinds",
                            key, given, own);
    }
    return om_raise(MPI_COMM_NULL, __func__, error ? error : set_once(&set));
}

enum { LARGEST_LOGICAL = 16 };

static int check_logicals(int size, const void *logical_true, const void *logical_false)
{
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)))
        return OM_FAIL(MPI_ERR_ARG, "a LOGICAL has 1, 2, 4, 8 or 16 bytes, not %d", size);
    int error = OM_CHECK_POINTER(logical_true);
    return error ? error : OM_CHECK_POINTER(logical_false);
}

static void write_logical(void *logical, int size, bool value)
{
    memset(logical, 0, (size_t)size);
    ((char *)logical)[BYTE_ORDER == LITTLE_ENDIAN ? 0 : size - 1] = (char)value;
}

static bool is_logical(const void *logical, int size, bool value)
{
    char own[LARGEST_LOGICAL];
    write_logical(own, size, value);
    return memcmp(logical, own, (size_t)size) == 0;
}

int PMPI_Abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                  int *is_set)
{
    int error = check_logicals(logical_size, logical_true, logical_false);
    if (error || (error = OM_CHECK_POINTER(is_set)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    write_logical(logical_true, logical_size, true);
    write_logical(logical_false, logical_size, false);
    *is_set = true;
    return MPI_SUCCESS;
}

int PMPI_Abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    static atomic_bool set;
    int error = check_logicals(logical_size, logical_true, logical_false);
    if (!error && !(is_logical(logical_true, logical_size, true) &&
                    is_logical(logical_false, logical_size, false)))
        error = OM_FAIL(MPI_ERR_ABI, "in Onward .TRUE. is 1 and .FALSE. is 0; have the Fortran "
                                     "compiler use those");
    return om_raise(MPI_COMM_NULL, __func__, error ? error : set_once(&set));
}
