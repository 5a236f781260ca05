/* Files. The ranks' blocks of `length` doubles take turns in the file. */
#include "survey.h"

static void open_file(int length)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/data", folder);
    n = n / length * length;
    MPI_Type_vector(n / length, length, length * size, D, &type);
    MPI_Type_commit(&type);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 8 * (MPI_Offset)length * rank, D, type, "native", MPI_INFO_NULL);
}

static void write_all(void)
{
    MPI_File_write_at_all(file, 0, out, n, D, NO_STATUS);
}
static void read_all(void)
{
    MPI_File_read_at_all(file, 0, in, n, D, NO_STATUS);
}
static void whole_blocks(void)
{
    open_file(n);
}
static void short_blocks(void)
{
    open_file(16);
}
static void short_blocks_written(void)
{
    short_blocks();
    write_all();
    MPI_File_sync(file);
}
static void reads_back(void)
{
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
    read_all();
    from_self();
}

const struct survey_case files_cases[] = {
    {"write-blocks", whole_blocks, write_all, reads_back, {4 * K, 8 * M}},
    {"write-interleaved", short_blocks, write_all, reads_back, {64 * K, 4 * M}},
    {"read-interleaved", short_blocks_written, read_all, from_self, {64 * K, 4 * M}},
    {0},
};
