/* The tables and the longer conversions of MPICH's ABI. */
#include "mpi/mpich/dialect.h"

enum { MPICH_LB = 0x4c000010, MPICH_UB = 0x4c000011, MPICH_FLOAT16 = 0x4c000246 };

const uint16_t om_standard_handles[] = {
    [HANDLE_SLOT(MPICH_LB)] = STANDARD_LB,
    [HANDLE_SLOT(MPICH_UB)] = STANDARD_UB,
    [HANDLE_SLOT(MPICH_FLOAT16)] = OM_FLOAT16,
    STANDARD_HANDLES,
};
const int om_mpich_handles[] = {[OM_FLOAT16] = MPICH_FLOAT16, MPICH_HANDLES};

int om_mpich_error(int error)
{
    bool added = error >= MPI_ERR_LASTCODE && error < MPICH_LASTCODE;
    return added ? error - MPI_ERR_LASTCODE + MPICH_LASTCODE : class_out(error);
}

void om_mpich_status(int *theirs, const MPI_Status *ours)
{
    uint64_t length = om_status_length(ours);
    int cancelled = ours->MPI_internal[OM_STATUS_CANCELLED];
    if (ours->MPI_SOURCE != UNSET)
        theirs[SOURCE] = rank_out(ours->MPI_SOURCE);
    if (ours->MPI_TAG != UNSET)
        theirs[TAG] = tag_out(ours->MPI_TAG);
    if (ours->MPI_ERROR != UNSET)
        theirs[ERROR] = error_out(ours->MPI_ERROR);
    if (length != SIZE_MAX) {
        theirs[LENGTH_LOW] = (int)length;
        theirs[LENGTH_HIGH] = (int)(length >> 32 << 1) | (theirs[LENGTH_HIGH] & 1);
    }
    if (cancelled != UNSET)
        theirs[LENGTH_HIGH] = (theirs[LENGTH_HIGH] & ~1) | cancelled;
}

/* The markers become blocks of no bytes, and the struct is then resized to their bounds. */
int om_mpich_create_struct(int count, const int *lengths, const MPI_Aint *displacements,
                           MPI_Datatype *types, MPI_Datatype *made)
{
    MPI_Aint lb = INTPTR_MAX, ub = INTPTR_MIN, own_lb, own_extent;
    struct scratch scratch;
    scratch_init(&scratch);
    int *kept =
        lengths && displacements && types ? scratch_take(&scratch, count, sizeof *kept) : NULL;
    for (int i = 0; kept && i < count; i++) {
        uintptr_t type = (uintptr_t)types[i];
        bool marker = type == STANDARD_LB || type == STANDARD_UB;
        if (type == STANDARD_LB && displacements[i] < lb)
            lb = displacements[i];
        if (type == STANDARD_UB && displacements[i] > ub)
            ub = displacements[i];
        kept[i] = marker ? 0 : lengths[i];
        types[i] = marker ? MPI_BYTE : types[i];
    }
    int error =
        om_entries.Type_create_struct(count, kept ? kept : lengths, displacements, types, made);
    scratch_fini(&scratch);
    if (error || (lb == INTPTR_MAX && ub == INTPTR_MIN))
        return error;

    MPI_Datatype unbounded = *made;
    om_entries.Type_get_extent(unbounded, &own_lb, &own_extent);
    lb = lb == INTPTR_MAX ? own_lb : lb;
    ub = ub == INTPTR_MIN ? own_lb + own_extent : ub;
    *made = MPI_DATATYPE_NULL;
    error = om_entries.Type_create_resized(unbounded, lb, ub - lb, made);
    om_entries.Type_free(&unbounded);
    return error;
}
