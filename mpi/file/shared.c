/* The shared file pointer: a position in a window at rank 0, so that on one host no rank waits for
 * another to move it. */
#include "mpi/file/access.h"

int om_shared_open(struct om_file *file, size_t position)
{
    void *base;
    int error = onward_window_allocate(file->group, file->rank ? 0 : sizeof(uint64_t), &base,
                                       &file->pointer);
    if (!error && file->rank == 0) {
        *(uint64_t *)base = position;
        error = onward_window_sync(file->pointer);
    }
    return error;
}

int om_shared_advance(struct om_file *file, size_t length, size_t *position)
{
    uint64_t step = length, old;
    int error = onward_fetch_op(file->pointer, &step, &old, ONWARD_UINT64, ONWARD_SUM, 0, 0);
    if (!error && !(error = onward_flush(file->pointer, 0)))
        *position = (size_t)old;
    return error;
}

/* The last rank's sum is the total, and shows that every rank has come this far. */
int om_shared_advance_ordered(struct om_file *file, size_t length, size_t *position)
{
    uint64_t sum = length;
    struct {
        size_t start;
        int error;
    } all = {0};
    const struct onward_collective scan = {ONWARD_SCAN, .in_place = true, .out = {&sum, sizeof sum},
                                           .reduction =
                                               onward_reduction_of(ONWARD_UINT64, ONWARD_SUM)};
    int error = om_background_finish(file);
    if (error || (error = onward_collective_run(file->group, &scan)))
        return error;
    if (file->rank == file->size - 1)
        all.error = om_shared_advance(file, (size_t)sum, &all.start);
    if ((error = onward_broadcast(file->group, &all, sizeof all, file->size - 1)))
        return error;
    *position = all.start + (size_t)sum - length;
    return all.error ? OM_FAIL(all.error, "cannot reach the shared file pointer at rank 0") : 0;
}

int om_shared_rewind(struct om_file *file)
{
    size_t position;
    int error = 0;
    if (file->rank == 0 && !(error = om_shared_advance(file, 0, &position)) && position)
        error = om_shared_advance(file, -position, &position);
    return om_file_agree(file, error, NULL, 0, NULL);
}

static int seek(struct om_file *file, MPI_Offset offset, int whence)
{
    size_t current, position;
    int error = om_file_agree(file, 0, "offset and `whence`",
                              (uint64_t)offset * 1024 + (unsigned)whence, NULL);
    if (error)
        return error;
    if (file->rank == 0 && !(error = om_shared_advance(file, 0, &current)) &&
        !(error = om_view_seek(file, current, offset, whence, &position)))
        error = om_shared_advance(file, position - current, &current);
    return om_file_agree(file, error, NULL, 0, NULL);
}

int PMPI_File_seek_shared(MPI_File fh, MPI_Offset offset, int whence)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    return OM_FILE_RAISE(fh, error ? error : seek(file, offset, whence));
}

int PMPI_File_get_position_shared(MPI_File fh, MPI_Offset *offset)
{
    struct om_file *file;
    size_t position;
    int error = om_file_get(fh, &file);
    if (!error && !(error = om_shared_advance(file, 0, &position)))
        error = om_output(OM_OUTPUT(offset), (MPI_Count)(position / file->view.unit));
    return OM_FILE_RAISE(fh, error);
}
