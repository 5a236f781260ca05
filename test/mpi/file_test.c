/* Files, against what POSIX calls find in them. */
#include "mpi/support.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEW (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)
#define IGNORE MPI_STATUS_IGNORE

/* The library's writes come here: they are counted, and cut short as by a disk that fills. */
static atomic_long writes, longest_write = LONG_MAX, disk_size = LONG_MAX;

__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *buf, size_t n,
                                                      off_t offset)
{
    long room = disk_size - offset < longest_write ? disk_size - offset : longest_write;
    writes++;
    if (room <= 0) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, buf, (long)n < room ? (long)n : room, offset);
}

static char path[64];

/* Names a file that does not exist, alike on every rank. */
static void choose_path(int rank)
{
    strcpy(path, "/tmp/onward-file-XXXXXX");
    if (rank == 0)
        assert_true(close(mkstemp(path)) == 0 && unlink(path) == 0);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
}

/* Errors end the job, until a test sets the handler back. */
static MPI_File open_new(int rank)
{
    MPI_File file;
    choose_path(rank);
    assert_int_equal(MPI_File_open(WORLD, path, NEW, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static void assert_contents(const void *expected, size_t length)
{
    char *found = malloc(length + 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(read(fd, found, length + 1), length);
    assert_true(memcmp(found, expected, length) == 0);
    close(fd);
    free(found);
}

static void assert_count(const MPI_Status *status, MPI_Datatype type, int expected)
{
    int count;
    MPI_Get_count(status, type, &count);
    assert_int_equal(count, expected);
}

/* Blocks of `length` bytes that the ranks take in turn. */
static void interleave(MPI_File file, int rank, int size, int length)
{
    MPI_Datatype block, type;
    MPI_Type_contiguous(length, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)length * size, &type);
    MPI_Type_commit(&type);
    MPI_File_set_view(file, (MPI_Offset)rank * length, MPI_BYTE, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&block);
    MPI_Type_free(&type);
}

static uint64_t seed = 1; /* every rank draws the same numbers */

static int pick(int low, int high)
{
    return low + (int)(random_next(&seed) % (uint64_t)(high - low + 1));
}

enum { SPAN = 60000, MOST_TILES = 3 };

/* A tile of the file is dealt out in runs, to ranks or to nobody. */
struct tile {
    int extent, size;
    int places[SPAN]; /* of this rank's bytes */
    MPI_Datatype type;
};

static void deal_tile(struct tile *tile, int rank, int size)
{
    static int lengths[SPAN], starts[SPAN];
    int longest = 1 << pick(0, 13), grain = 1 << pick(0, 3), owners = size + pick(0, 2), count = 0;
    bool regular = pick(0, 1);
    tile->size = tile->extent = 0;
    for (int turn = 0, end = pick(1, SPAN / MOST_TILES); tile->extent < end; turn++) {
        int length = grain * (regular ? longest : pick(1, longest));
        int owner = regular ? turn % owners : pick(0, owners - 1);
        length = length < end - tile->extent ? length : end - tile->extent;
        if (owner == rank) {
            starts[count] = tile->extent;
            lengths[count++] = length;
            for (int i = 0; i < length; i++)
                tile->places[tile->size++] = tile->extent + i;
        }
        tile->extent += length;
    }
    MPI_Datatype runs;
    MPI_Type_indexed(count, lengths, starts, MPI_BYTE, &runs);
    MPI_Type_create_resized(runs, 0, tile->extent, &tile->type);
    MPI_Type_commit(&tile->type);
    MPI_Type_free(&runs);
}

/* Makes an access in one of its forms, and returns the bytes that it moved. */
static int access_somehow(MPI_File file, bool writing, int offset, char *data, int count,
                          MPI_Datatype type)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int form = pick(0, 5), moved;
    MPI_File_seek(file, offset, MPI_SEEK_SET);
    if (form == 0 && writing)
        MPI_File_write(file, data, count, type, &status);
    else if (form == 0)
        MPI_File_read_at_c(file, offset, data, count, type, &status);
    else if (form == 1 && writing)
        MPI_File_iwrite_at(file, offset, data, count, type, &request);
    else if (form == 1)
        MPI_File_iread(file, data, count, type, &request);
    else if (form == 2 && writing)
        MPI_File_iwrite_all_c(file, data, count, type, &request);
    else if (form == 2)
        MPI_File_iread_at_all(file, offset, data, count, type, &request);
    else if (form == 3 && writing)
        MPI_File_write_at_all_begin(file, offset, data, count, type);
    else if (form == 3)
        MPI_File_read_all_begin(file, data, count, type);
    else if (writing)
        MPI_File_write_at_all(file, offset, data, count, type, &status);
    else
        MPI_File_read_all(file, data, count, type, &status);
    if (form == 1 || form == 2)
        MPI_Wait(&request, &status);
    else if (form == 3 && writing)
        MPI_File_write_at_all_end(file, data, &status);
    else if (form == 3)
        MPI_File_read_all_end(file, data, &status);
    MPI_Get_count(&status, MPI_BYTE, &moved);
    return moved;
}

static void set_random_view(MPI_File file, int displacement, MPI_Datatype type, int size)
{
    MPI_Info info;
    char number[16];
    MPI_Info_create(&info);
    snprintf(number, sizeof number, "%d", pick(1, size));
    MPI_Info_set(info, "cb_nodes", number);
    snprintf(number, sizeof number, "%d", pick(4096, 20000));
    MPI_Info_set(info, "cb_buffer_size", number);
    MPI_File_set_view(file, displacement, MPI_BYTE, type, "native", info);
    MPI_Info_free(&info);
}

/* Each rank writes a part of its view over an old file, and reads it back from a shortened one. */
MPI_TEST(random_views_match_the_model)
{
    static struct tile tile;
    static char old[SPAN + 100], changes[sizeof old], data[2 * SPAN], got[2 * SPAN];
    MPI_File file = open_new(rank);
    MPI_Datatype sparse;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &sparse);
    MPI_Type_commit(&sparse);
    for (unsigned round = 0; round < 40; round++) {
        paint(old, sizeof old, round);
        MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
        MPI_File_write_at_all(file, 0, old, rank ? 0 : sizeof old, MPI_BYTE, IGNORE);
        deal_tile(&tile, rank, size);
        int displacement = pick(0, 1) * pick(0, 99), step = 1 + (pick(0, 2) == rank % 3);
        int total = tile.size * pick(1, MOST_TILES), offset = total * pick(0, 1) / 5;
        int count = (pick(0, 3 * size) != rank) * (total - offset - total * pick(0, 1) / 7);
        MPI_Datatype type = step == 2 ? sparse : MPI_BYTE;
        set_random_view(file, displacement, tile.type, size);
        MPI_Type_free(&tile.type);

        int end = pick(0, 1) ? (int)sizeof old : pick(0, tile.extent), before_end = 0;
        paint(data, sizeof data, 100 + round + 50 * (unsigned)rank);
        memset(changes, 0, sizeof changes);
        for (int i = 0, at = offset; i < count; i++, at++) {
            int place = displacement + at / tile.size * tile.extent + tile.places[at % tile.size];
            changes[place] = (char)(old[place] ^ data[(ptrdiff_t)i * step]);
            before_end += place < end;
        }
        assert_int_equal(access_somehow(file, true, offset, data, count, type), count);
        MPI_Allreduce(MPI_IN_PLACE, changes, sizeof changes, MPI_BYTE, MPI_BXOR, WORLD);
        MPI_Reduce_local(changes, old, sizeof old, MPI_BYTE, MPI_BXOR);
        assert_contents(old, sizeof old);

        MPI_File_set_size(file, end);
        memset(got, 7, sizeof got);
        assert_int_equal(access_somehow(file, false, offset, got, count, type), before_end);
        for (int i = 0; i < count * step + 8; i++)
            if (got[i] != (i % step == 0 && i / step < before_end ? data[i] : 7))
                fail_msg("byte %d of round %u was read wrongly", i, round);
    }
    MPI_Type_free(&sparse);
    MPI_File_close(&file);
}

/* All ranks also ask for the same bytes, which is more than an aggregator can hold at once. */
MPI_TEST(short_blocks_are_gathered)
{
    enum { LENGTH = 3 << 20 };
    char *data = malloc(LENGTH), *got = malloc(LENGTH);
    MPI_File file = open_new(rank);
    long total;
    paint(data, LENGTH, (unsigned)rank);
    interleave(file, rank, size, 8);
    MPI_File_write_all(file, data, LENGTH, MPI_BYTE, IGNORE);
    MPI_Allreduce(&(long){writes}, &total, 1, MPI_LONG, MPI_SUM, WORLD);
    assert_in_range(total, 1, 100);
    interleave(file, 1, size, 8);
    MPI_File_read_all(file, got, LENGTH, MPI_BYTE, IGNORE);
    assert_painted(got, LENGTH, 1);
    MPI_File_close(&file);
    free(data);
    free(got);
}

MPI_TEST(pointers_follow_the_view)
{
    MPI_File file = open_new(rank);
    MPI_Datatype type, etype, filetype;
    MPI_Offset offset;
    MPI_Status status;
    char datarep[MPI_MAX_DATAREP_STRING];
    int numbers[25] = {1, 2, 3, 4, 5};
    MPI_Type_vector(2, 2, 3, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_File_set_view(file, 6, MPI_INT, type, "internal", MPI_INFO_NULL);
    MPI_Type_free(&type);
    MPI_File_write(file, numbers, 5, MPI_INT, IGNORE);
    MPI_File_get_size(file, &offset);
    assert_int_equal(offset, 6 + 6 * sizeof(int));
    MPI_File_get_byte_offset(file, 2, &offset);
    assert_int_equal(offset, 6 + 3 * sizeof(int));
    MPI_File_seek(file, -2, MPI_SEEK_END);
    MPI_File_seek(file, -1, MPI_SEEK_CUR);
    MPI_File_read(file, numbers, 8, MPI_INT, &status);
    assert_count(&status, MPI_INT, 3);
    assert_memory_equal(numbers, ((int[]){3, 4, 5, 4}), 4 * sizeof(int));
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_File_write(file, numbers, 3, MPI_CHAR, IGNORE), MPI_ERR_TYPE, "etypes");
    MPI_File_get_position(file, &offset);
    assert_int_equal(offset, 5);
    MPI_File_get_view(file, &offset, &etype, &filetype, datarep);
    assert_true(offset == 6 && etype == MPI_INT && strcmp(datarep, "internal") == 0);
    MPI_Type_free(&filetype);

    MPI_File other;
    MPI_File_preallocate(file, 100);
    MPI_File_open(WORLD, path, MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL, &other);
    assert_mpi_error(MPI_File_read(other, numbers, 100, MPI_CHAR, IGNORE), MPI_ERR_ACCESS,
                     "WRONLY");
    MPI_File_get_position(other, &offset);
    assert_int_equal(offset, 100);
    MPI_File_close(&other);
    MPI_File_close(&file);
    assert_true(file == MPI_FILE_NULL && access(path, F_OK) != 0);
}

/* Ordered writes go by rank, and shared ones each get a place of their own. */
MPI_TEST(the_shared_pointer_loses_nothing)
{
    enum { EACH = 50 };
    MPI_File file = open_new(rank);
    MPI_Request request;
    MPI_Offset offset;
    int got[3], sums[] = {0, 0}, ordered = size * (size + 1) / 2;
    MPI_File_write_ordered(file, "old", 3, MPI_CHAR, IGNORE);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_ordered_begin(file, (int[]){rank, rank, rank}, rank + 1, MPI_INT);
    MPI_File_write_ordered_end(file, NULL, IGNORE);
    for (int i = rank * EACH; i < (rank + 1) * EACH; i += 2) {
        MPI_File_iwrite_shared(file, &i, 1, MPI_INT, &request);
        MPI_File_write_shared(file, &(int){i + 1}, 1, MPI_INT, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
    MPI_File_seek_shared(file, -size * EACH, MPI_SEEK_END);
    MPI_File_get_position_shared(file, &offset);
    assert_int_equal(offset, ordered);
    MPI_Barrier(WORLD);
    for (int i = 0; i < EACH; i++) {
        MPI_File_read_shared(file, got, 1, MPI_INT, IGNORE);
        sums[0] += got[0] * got[0];
        sums[1] += (rank * EACH + i) * (rank * EACH + i);
    }
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, WORLD);
    assert_int_equal(sums[0], sums[1]);
    MPI_File_read_at(file, rank * (rank + 1) / 2, got, rank + 1, MPI_INT, IGNORE);
    assert_true(got[0] == rank && got[rank] == rank);
    MPI_File_close(&file);

    MPI_File_open(WORLD, path, (NEW ^ MPI_MODE_RDWR) | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL,
                  MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, &"abc"[rank], 1, MPI_CHAR, IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &"def"[rank], 1, MPI_CHAR, IGNORE);
    assert_mpi_error(MPI_File_seek(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION,
                     "_shared");
    MPI_Barrier(WORLD);
    assert_contents("abcdef", 6);
    MPI_File_close(&file);
}

MPI_TEST(external32_scales_the_view)
{
    MPI_File file = open_new(rank);
    MPI_Datatype type;
    MPI_Status status;
    MPI_Aint extent;
    long numbers[3] = {-2, 258}, got[3] = {0, 0, 9};
    MPI_Type_vector(2, 1, 2, MPI_LONG, &type);
    MPI_Type_commit(&type);
    MPI_File_set_view(file, 1, MPI_LONG, type, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, type, &extent);
    assert_int_equal(extent, 12);
    MPI_File_write(file, numbers, 2, MPI_LONG, &status);
    assert_count(&status, MPI_LONG, 2);
    assert_contents((unsigned char[]){0, 255, 255, 255, 254, 0, 0, 0, 0, 0, 0, 1, 2}, 13);
    MPI_File_read_at(file, 0, got, 3, MPI_LONG, &status);
    assert_count(&status, MPI_LONG, 2);
    assert_true(got[0] == -2 && got[1] == 258 && got[2] == 9);
    MPI_Type_free(&type);
    MPI_File_close(&file);
}

/* Every rank writes the same many runs, so a read that overlapped a write would be mixed. */
MPI_TEST(atomic_mode_keeps_writes_whole)
{
    char data[200];
    MPI_File file = open_new(rank);
    MPI_Request request;
    interleave(file, 0, 2, 1);
    MPI_File_set_atomicity(file, 1);
    for (int round = 0; round < 100; round++) {
        memset(data, rank + 1, sizeof data);
        MPI_File_iwrite_at(file, 0, data, sizeof data, MPI_BYTE, &request);
        MPI_Wait(&request, IGNORE);
        MPI_File_read_at(file, 0, data, sizeof data, MPI_BYTE, IGNORE);
        assert_memory_equal(data, data + 1, sizeof data - 1);
    }
    MPI_File_close(&file);
}

MPI_TEST(writes_go_on_while_the_program_is_away)
{
    enum { LENGTH = 1 << 20 };
    static char data[LENGTH];
    MPI_File file = open_new(rank);
    MPI_Request requests[2];
    struct stat status = {0};
    interleave(file, rank, size, 64);
    MPI_File_iwrite_all(file, data, LENGTH, MPI_BYTE, &requests[0]);
    MPI_File_iwrite_all(file, data, LENGTH, MPI_BYTE, &requests[1]);
    while (stat(path, &status) == 0 && status.st_size < 2L * size * LENGTH)
        pause_for(ONWARD_MILLISECOND);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_File_close(&file);
}

MPI_TEST(a_full_disk_is_reported)
{
    static char data[4000];
    MPI_File file = open_new(rank);
    MPI_Request request;
    MPI_Status status;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    paint(data, sizeof data, 1);
    longest_write = 300;
    disk_size = 5000;
    assert_int_equal(MPI_File_write(file, data, sizeof data, MPI_BYTE, IGNORE), MPI_SUCCESS);
    assert_contents(data, sizeof data);
    MPI_Barrier(WORLD);
    assert_mpi_error(MPI_File_write(file, data, sizeof data, MPI_BYTE, &status), MPI_ERR_NO_SPACE,
                     path);
    assert_count(&status, MPI_BYTE, 1000);
    MPI_File_iwrite(file, data, 1, MPI_BYTE, &request);
    assert_mpi_error(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE, "cannot write");

    interleave(file, rank, size, 8);
    assert_mpi_error(MPI_File_write_all(file, data, sizeof data, MPI_BYTE, IGNORE),
                     MPI_ERR_NO_SPACE, "on rank 0");
    if (rank == 1) {
        MPI_File_iwrite_at(file, sizeof data, data, 1, MPI_BYTE, &request);
        MPI_Request_free(&request);
    }
    assert_mpi_error(MPI_File_close(&file), MPI_ERR_NO_SPACE, rank == 1 ? "write" : "on rank 1");
}

MPI_TEST(errors_return_with_their_class)
{
    MPI_File file, other;
    MPI_Info info;
    char data[64] = "";
    choose_path(rank);
    assert_mpi_error(MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                     MPI_ERR_NO_SUCH_FILE, path);
    assert_mpi_error(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, path);
    assert_mpi_error(MPI_File_open(WORLD, "/", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                     MPI_ERR_BAD_FILE, "cannot open");
    assert_mpi_error(MPI_File_open(WORLD, path, MPI_MODE_CREATE, MPI_INFO_NULL, &file),
                     MPI_ERR_AMODE, "MPI_MODE_RDONLY");
    assert_mpi_error(MPI_File_sync(file), MPI_ERR_FILE, "null");
    assert_mpi_error(MPI_Register_datarep("mine", NULL, NULL, NULL, NULL),
                     MPI_ERR_UNSUPPORTED_OPERATION, "external32");

    file = open_new(rank);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_File_open(WORLD, path, NEW | MPI_MODE_EXCL, MPI_INFO_NULL, &other),
                     MPI_ERR_FILE_EXISTS, path);
    MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &other);
    assert_mpi_error(MPI_File_write(other, data, 1, MPI_BYTE, IGNORE), MPI_ERR_READ_ONLY, "RDONLY");
    MPI_File_close(&other);
    assert_mpi_error(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME, "size");
    assert_mpi_error(MPI_File_read_at(file, -1, data, 1, MPI_BYTE, IGNORE), MPI_ERR_ARG, "-1");
    assert_mpi_error(MPI_File_write_at(file, INT64_MAX, data, 9, MPI_BYTE, IGNORE), MPI_ERR_ARG,
                     "largest offset");
    assert_mpi_error(MPI_File_read_all_end(file, data, IGNORE), MPI_ERR_OTHER, "split");
    assert_mpi_error(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "mine", MPI_INFO_NULL),
                     MPI_ERR_UNSUPPORTED_DATAREP, "native");
    assert_mpi_error(
        MPI_File_set_view(file, 0, MPI_INT, rank ? MPI_INT : MPI_CHAR, "native", MPI_INFO_NULL),
        MPI_ERR_TYPE, "not made of etypes");
    for (int stride = -1; stride <= 1; stride += 2) {
        MPI_Datatype type;
        MPI_Type_create_hindexed_block(2, 2, (MPI_Aint[]){1, 1 + stride}, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        assert_mpi_error(MPI_File_set_view(file, 0, MPI_BYTE, type, "native", MPI_INFO_NULL),
                         MPI_ERR_IO, stride < 0 ? "ascend" : "overlap");
        MPI_Type_free(&type);
    }
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "many");
    assert_mpi_error(MPI_File_set_info(file, info), MPI_ERR_INFO_VALUE, "cb_nodes");
    MPI_Info_free(&info);

    /* One rank's mistake leaves no other waiting. */
    interleave(file, rank, size, 8);
    int code = MPI_File_write_all(file, data, rank ? 64 : -1, MPI_BYTE, IGNORE);
    if (rank == 0)
        assert_mpi_error(code, MPI_ERR_COUNT, "negative");
    else
        assert_int_equal(code, MPI_SUCCESS);
    assert_int_equal(MPI_File_close(&file), MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(random_views_match_the_model), .ranks = 1},
        {MPI_SCENARIO(random_views_match_the_model), .ranks = 5},
        {MPI_SCENARIO(random_views_match_the_model), .ranks = 3,
         .mca = "btl=self,tcp progress=async"},
        {MPI_SCENARIO(short_blocks_are_gathered), .ranks = 6},
        {MPI_SCENARIO(pointers_follow_the_view), .ranks = 1},
        {MPI_SCENARIO(the_shared_pointer_loses_nothing), .ranks = 3},
        {MPI_SCENARIO(the_shared_pointer_loses_nothing), .ranks = 3, .mca = "btl=self,tcp"},
        {MPI_SCENARIO(external32_scales_the_view), .ranks = 1},
        {MPI_SCENARIO(atomic_mode_keeps_writes_whole), .ranks = 3},
        {MPI_SCENARIO(writes_go_on_while_the_program_is_away), .ranks = 1, .mca = "progress=async"},
        {MPI_SCENARIO(writes_go_on_while_the_program_is_away), .ranks = 3, .mca = "progress=async"},
        {MPI_SCENARIO(a_full_disk_is_reported), .ranks = 2},
        {MPI_SCENARIO(errors_return_with_their_class), .ranks = 3},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
