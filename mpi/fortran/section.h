/* Array sections in mpi_f08. A blocking call lets the compiler copy a section. That copy is gone
 * when the call returns, so a call that keeps its buffer takes the section's descriptor instead,
 * and describes the section with a datatype. */
#ifndef OM_SECTION_H
#define OM_SECTION_H

#include "mpi/core/handle.h"
#include "mpi/entries.h"

/* The Makefile includes the Fortran compiler's ISO_Fortran_binding.h. */

static inline bool is_contiguous(const CFI_cdesc_t *array)
{
    CFI_index_t bytes = (CFI_index_t)array->elem_len;
    bool gaps = false;
    for (int d = 0; d < array->rank; d++) {
        gaps |= array->dim[d].extent > 1 && array->dim[d].sm != bytes;
        bytes *= array->dim[d].extent;
    }
    return !gaps || bytes == 0;
}

/* The datatype of a section's first `units`. Axis 0 runs within an element. Those units are some
 * whole steps along the last axis, then some along the one before, and so on: a struct's parts. */
static int section_type(const CFI_cdesc_t *array, MPI_Datatype unit, MPI_Count unit_size,
                        MPI_Count units, MPI_Datatype *made)
{
    enum { AXES = CFI_MAX_RANK + 1 };
    MPI_Datatype steps[AXES + 1] = {unit}, parts[AXES] = {0};
    MPI_Count units_in[AXES + 1] = {1}, strides[AXES], places[AXES], ones[AXES], place = 0;
    int axes = array->rank + 1, error = MPI_SUCCESS;
    for (int a = 0; a < axes && !error; a++) {
        MPI_Count extent = a ? array->dim[a - 1].extent : (MPI_Count)array->elem_len / unit_size;
        strides[a] = a ? array->dim[a - 1].sm : unit_size;
        units_in[a + 1] = units_in[a] * extent;
        error = om_entries.Type_create_hvector_c(extent, 1, strides[a], steps[a], &steps[a + 1]);
    }
    for (int a = axes - 1, part = 0; a >= 0 && !error; a--, part++) {
        MPI_Count whole = units / units_in[a];
        error = om_entries.Type_create_hvector_c(whole, 1, strides[a], steps[a], &parts[part]);
        ones[part] = 1;
        places[part] = place;
        place += whole * strides[a];
        units -= whole * units_in[a];
    }
    if (!error)
        error = om_entries.Type_create_struct_c(axes, ones, places, parts, made);
    for (int a = 0; a < axes; a++) {
        if (parts[a])
            om_entries.Type_free(&parts[a]);
        if (steps[a + 1])
            om_entries.Type_free(&steps[a + 1]);
    }
    return error;
}

/* Makes one datatype for `count` elements of `datatype` in the array, or says why it cannot. */
static bool describe(const CFI_cdesc_t *array, MPI_Count count, int datatype, int *described,
                     const char **problem)
{
    MPI_Datatype type = om_handle_fromint(datatype), made;
    MPI_Count size, lb, extent, true_lb, true_extent, bytes = (MPI_Count)array->elem_len;
    *problem = "its count or datatype is invalid";
    if (count < 0 || om_entries.Type_size_c(type, &size))
        return false;
    om_entries.Type_get_extent_c(type, &lb, &extent);
    om_entries.Type_get_true_extent_c(type, &true_lb, &true_extent);
    for (int d = 0; d < array->rank; d++)
        bytes *= array->dim[d].extent;

    int error;
    if (size == 0 || is_contiguous(array)) {
        error = om_entries.Type_contiguous_c(count, type, &made);
    } else if (count > bytes / size) {
        *problem = "it is too short for the count";
        return false;
    } else if (extent > 0 && (MPI_Count)array->elem_len % extent == 0 && true_lb >= 0 &&
               true_lb + true_extent <= extent && count <= bytes / extent) {
        error = section_type(array, type, extent, count, &made);
    } else if (extent == size && true_extent == size && true_lb == 0) {
        error = section_type(array, MPI_BYTE, 1, count * size, &made);
    } else {
        *problem = "its datatype has gaps, and spans several of its elements";
        return false;
    }
    if (error || om_entries.Type_commit(&made))
        return false;
    *described = om_handle_toint(made);
    return true;
}

/* An operation holds its own reference to a datatype. */
static void release(int described)
{
    if (described)
        om_entries.Type_free(&(MPI_Datatype){om_handle_fromint(described)});
}

static void refuse(enum om_kind kind, void *handle, const char *call, const char *problem,
                   int *ierror)
{
    int code = om_refuse_section(kind, handle, call, problem);
    if (ierror)
        *ierror = code;
}

#include "mpi/fortran/sections.inc"

#endif
