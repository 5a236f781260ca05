#include "mpi/support.h"

#include <stdlib.h>
#include <string.h>

enum { SIDE = 40, CELLS = SIDE * SIDE };

static MPI_Win allocate_ints(int count, int **own)
{
    MPI_Win win;
    MPI_Win_allocate(count * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, own, &win);
    return win;
}

static MPI_Group group_of(int rank)
{
    MPI_Group all, one;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

MPI_TEST(each_way_to_synchronise)
{
    int *own, next = (rank + 1) % size, previous = (rank + size - 1) % size, got, done = 0;
    MPI_Win win = allocate_ints(4, &own);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    assert_int_equal(own[0], previous);

    MPI_Group target = group_of(next), origin = group_of(previous);
    for (int round = 1; round <= 20; round++) {
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Get(&got, 1, MPI_INT, next, 0, 1, MPI_INT, win);
        MPI_Accumulate(&round, 1, MPI_INT, next, 1, 1, MPI_INT, MPI_MAX, win);
        MPI_Win_complete(win);
        for (done = 0; round % 2 && !done;)
            MPI_Win_test(win, &done);
        if (!done)
            MPI_Win_wait(win);
        assert_true(got == rank && own[1] == round);
    }
    MPI_Group_free(&target);
    MPI_Group_free(&origin);

    MPI_Barrier(WORLD);
    for (int i = 0; i < 20; i++) {
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Rget(&got, 1, MPI_INT, 0, 2, 1, MPI_INT, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        got++;
        MPI_Put_c(&got, 1, MPI_INT, 0, 2, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    MPI_Fetch_and_op(NULL, &got, MPI_INT, 0, 2, MPI_NO_OP, win);
    MPI_Win_flush_local_all(win);
    assert_int_equal(got, 20 * size);
    MPI_Compare_and_swap(&size, &(int){0}, &got, MPI_INT, next, 3, win);
    MPI_Win_flush(next, win);
    while (((volatile int *)own)[3] != size)
        MPI_Win_sync(win);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    assert_true(got == 0 && win == MPI_WIN_NULL);
}

/* A transpose at the target, a reversal at the origin, and types that are freed at once. */
MPI_TEST(derived_types_on_both_sides)
{
    static int own[CELLS], data[CELLS], old[CELLS];
    MPI_Datatype column, narrow, backwards;
    MPI_Win win;
    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, WORLD, &win);
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &narrow);
    MPI_Type_create_resized(MPI_INT, 0, -(MPI_Aint)sizeof(int), &backwards);
    MPI_Type_commit(&narrow);
    MPI_Type_commit(&backwards);
    for (int i = 0; i < CELLS; i++)
        data[i] = i;
    int next = (rank + 1) % size;
    MPI_Win_fence(0, win);
    MPI_Put(data + CELLS - 1, CELLS, backwards, next, 0, SIDE, narrow, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < CELLS; i++)
        assert_int_equal(own[i % SIDE * SIDE + i / SIDE], CELLS - 1 - i);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(data, CELLS, MPI_INT, old, SIDE, narrow, next, CELLS - 1, CELLS, backwards,
                       MPI_SUM, win);
    MPI_Type_free(&column);
    MPI_Type_free(&narrow);
    MPI_Type_free(&backwards);
    MPI_Win_fence(0, win);
    for (int i = 0; i < CELLS; i++) {
        int turned = i % SIDE * SIDE + i / SIDE;
        assert_int_equal(old[i], i);
        assert_int_equal(own[CELLS - 1 - i], turned + i);
    }
    MPI_Win_free(&win);
}

/* This pair has a hole, which is the target's own. */
MPI_TEST(pairs_keep_their_padding)
{
    static struct {
        short value, hole;
        int index;
    } own[700], data[COUNT(own)];
    MPI_Win win;
    MPI_Aint address;
    for (size_t i = 0; i < COUNT(own); i++) {
        own[i].hole = 77;
        data[i].value = (short)(1 + ((size_t)rank + i) % (size_t)size);
        data[i].index = rank;
    }
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, own, sizeof own);
    MPI_Get_address(own, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, WORLD);
    MPI_Win_fence(0, win);
    MPI_Accumulate(data, COUNT(own), MPI_SHORT_INT, 0, address, COUNT(own), MPI_SHORT_INT,
                   MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
    for (int i = 0; rank == 0 && i < (int)COUNT(own); i++)
        assert_true(own[i].value == size && (own[i].index + i + 1) % size == 0 &&
                    own[i].hole == 77);
    MPI_Win_detach(win, own);
    MPI_Win_free(&win);
}

MPI_TEST(no_rank_means_the_first_with_memory_even_if_out_of_reach)
{
    char own[8], *first, *found;
    MPI_Win win;
    MPI_Aint first_length, length;
    int unit;
    MPI_Win_create(own, rank, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_shared_query(win, 1, &first_length, &unit, &first);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &length, &unit, &found);
    assert_int_equal(length, first_length);
    assert_ptr_equal(found, first);
    MPI_Win_free(&win);
}

MPI_TEST(shared_parts_lie_end_to_end)
{
    char *own, *first, name[MPI_MAX_OBJECT_NAME];
    MPI_Win win;
    MPI_Aint length, *known;
    MPI_Info info;
    MPI_Group group;
    int unit, found, *flavor;
    MPI_Win_allocate_shared(rank, 1 + rank, MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &length, &unit, &first);
    assert_true(length == 1 && unit == 2 && own == first + rank * (rank - 1) / 2);
    memset(own, '0' + rank, (size_t)rank);
    MPI_Win_fence(0, win);
    assert_memory_equal(first, "122", 3);

    MPI_Win_get_attr(win, MPI_WIN_SIZE, &known, &found);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &first, &found);
    assert_true(*known == rank && *flavor == MPI_WIN_FLAVOR_SHARED && first == own);
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, name, &found);
    assert_string_equal(name, "halo");
    MPI_Win_get_group(win, &group);
    MPI_Group_rank(group, &found);
    MPI_Group_free(&group);
    assert_int_equal(found, rank);
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "accumulate_ordering", &(int){sizeof name}, name, &found);
    MPI_Info_free(&info);
    assert_string_equal(name, "none");
    MPI_Win_free(&win);
}

MPI_TEST(mistakes_get_their_class_and_change_nothing)
{
    int *own, data[3] = {1, 1, 1}, other = 1 - rank;
    MPI_Win win = allocate_ints(2, &own), none;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, WORLD, &none), MPI_ERR_SIZE, "-1");
    assert_mpi_error(MPI_Win_create(data, 4, 0, MPI_INFO_NULL, WORLD, &none), MPI_ERR_DISP, "unit");
    assert_mpi_error(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN, "window");
    assert_mpi_error(MPI_Win_attach(win, data, 4), MPI_ERR_RMA_FLAVOR, "dynamic");
#define PUT(count, to, at) MPI_Put(data, count, MPI_INT, to, at, count, MPI_INT, win)
    assert_mpi_error(PUT(1, other, 0), MPI_ERR_RMA_SYNC, "no epoch");
    assert_mpi_error(MPI_Win_flush(other, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    assert_mpi_error(MPI_Win_unlock(other, win), MPI_ERR_RMA_SYNC, "not locked");
    assert_mpi_error(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    assert_mpi_error(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    assert_mpi_error(MPI_Win_lock(7, other, 0, win), MPI_ERR_LOCKTYPE, "7");
    assert_mpi_error(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT, "modes");

    MPI_Win_fence(0, win);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win);
    assert_mpi_error(PUT(1, rank, 0), MPI_ERR_RMA_SYNC, "no epoch");
    assert_mpi_error(PUT(3, other, 0), MPI_ERR_RMA_RANGE, "12 bytes at offset 0");
    assert_mpi_error(PUT(1, other, INT64_MAX / 2), MPI_ERR_RMA_RANGE, "larger");
    assert_mpi_error(PUT(1, other, -1), MPI_ERR_DISP, "negative");
    assert_mpi_error(PUT(1, 2, 0), MPI_ERR_RANK, "no rank 2");
    assert_int_equal(MPI_Accumulate(data, 0, MPI_BYTE, other, 0, 0, MPI_BYTE, MPI_SUM, win), 0);
    assert_mpi_error(MPI_Put(data, 2, MPI_INT, other, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE,
                     "8 bytes");
    assert_mpi_error(MPI_Accumulate(data, 1, MPI_FLOAT, other, 0, 1, MPI_FLOAT, MPI_BOR, win),
                     MPI_ERR_OP, "MPI_BOR");
    assert_mpi_error(MPI_Accumulate(data, 1, MPI_DOUBLE, other, 0, 2, MPI_INT, MPI_SUM, win),
                     MPI_ERR_TYPE, "match");
    assert_mpi_error(MPI_Compare_and_swap(data, data, data, MPI_FLOAT, other, 0, win), MPI_ERR_TYPE,
                     "integer");
    assert_mpi_error(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win), MPI_ERR_RMA_SYNC, "already");
    assert_mpi_error(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    assert_mpi_error(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    MPI_Win_unlock(other, win);

    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    assert_mpi_error(PUT(1, other, 0), MPI_ERR_RMA_SYNC, "no epoch");
    assert_true(own[0] == 0 && own[1] == 0);
    assert_int_equal(MPI_Win_free(&win), MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(each_way_to_synchronise), .ranks = 1},
        {MPI_SCENARIO(each_way_to_synchronise), .ranks = 2},
        {MPI_SCENARIO(each_way_to_synchronise), .ranks = 5},
        {MPI_SCENARIO(derived_types_on_both_sides), .ranks = 2},
        {MPI_SCENARIO(pairs_keep_their_padding), .ranks = 3},
        {MPI_SCENARIO(no_rank_means_the_first_with_memory_even_if_out_of_reach), .ranks = 3},
        {MPI_SCENARIO(shared_parts_lie_end_to_end), .ranks = 3},
        {MPI_SCENARIO(mistakes_get_their_class_and_change_nothing), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("btl=self,sm", "btl=self,tcp progress=async"));
}
