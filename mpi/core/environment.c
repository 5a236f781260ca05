/* Questions about the library and the machine, time and memory. */
#include "mpi/core/error.h"
#include "mpi/core/info.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>

static int give_version(int major, int minor, int *version, int *subversion)
{
    int error = om_output(OM_OUTPUT(version), major);
    return error ? error : om_output(OM_OUTPUT(subversion), minor);
}

int PMPI_Get_version(int *version, int *subversion)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    give_version(MPI_VERSION, MPI_SUBVERSION, version, subversion));
}

int PMPI_Abi_get_version(int *abi_major, int *abi_minor)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    give_version(MPI_ABI_VERSION, MPI_ABI_SUBVERSION, abi_major, abi_minor));
}

int PMPI_Get_library_version(char *version, int *resultlen)
{
    int error = OM_CHECK_POINTER(version);
    if (!error && !(error = OM_CHECK_POINTER(resultlen)))
        *resultlen =
            snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "Onward %s", onward_version());
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Get_processor_name(char *name, int *resultlen)
{
    struct utsname system;
    uname(&system);
    int error = OM_CHECK_POINTER(name);
    if (!error && !(error = OM_CHECK_POINTER(resultlen)))
        *resultlen = om_copy_text(name, MPI_MAX_PROCESSOR_NAME, system.nodename);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Abi_get_info(MPI_Info *info)
{
    const char *aint = sizeof(MPI_Aint) == 8 ? "8" : "4";
    const char *pairs[] = {
        "mpi_aint_size", aint, "mpi_count_size", "8", "mpi_offset_size", "8", NULL};
    return om_raise(MPI_COMM_NULL, __func__, om_info_make(MPI_INFO_NULL, pairs, info));
}

int PMPI_Get_hw_resource_info(MPI_Info *hw_info)
{
    return om_raise(MPI_COMM_NULL, __func__, om_info_make(MPI_INFO_NULL, NULL, hw_info));
}

double PMPI_Wtime(void)
{
    return (double)onward_now() / ONWARD_SECOND;
}

double PMPI_Wtick(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)tick.tv_sec + (double)tick.tv_nsec / ONWARD_SECOND;
}

int PMPI_Pcontrol(const int level, ...)
{
    (void)level; /* it exists for profilers to replace */
    return MPI_SUCCESS;
}

static int allocate(MPI_Aint size, MPI_Info info, void **baseptr)
{
    int error = om_info_check(info);
    if (error || (error = OM_CHECK_POINTER(baseptr)))
        return error;
    if (size < 0)
        return OM_FAIL(MPI_ERR_ARG, "the size is negative: %jd", (intmax_t)size);
    const char *hint = om_info_value(info, "mpi_minimum_memory_alignment");
    size_t alignment = hint ? strtoul(hint, NULL, 10) : 0;
    if (alignment & (alignment - 1))
        return OM_FAIL(MPI_ERR_INFO_VALUE, "mpi_minimum_memory_alignment is %s, not a power of two",
                       hint);
    return onward_alloc_aligned((size_t)size, alignment ? alignment : 1, baseptr) == ONWARD_OK
               ? 0
               : om_no_memory();
}

int PMPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    return om_raise(MPI_COMM_NULL, __func__, allocate(size, info, baseptr));
}

int PMPI_Free_mem(void *base)
{
    int error =
        onward_free(base) == ONWARD_OK ? 0 : OM_FAIL(MPI_ERR_BASE, "%s", onward_last_error());
    return om_raise(MPI_COMM_NULL, __func__, error);
}
