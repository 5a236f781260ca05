/* Partitioned sends and receives. */
#include "mpi/support.h"

#include <pthread.h>
#include <stdlib.h>

#define IGNORE MPI_STATUS_IGNORE

static void await(MPI_Request request, int partition)
{
    for (int flag = false; !flag;)
        MPI_Parrived(request, partition, &flag);
}

/* The next part is made ready only once the last has been seen. */
MPI_TEST(parts_leave_as_they_become_ready)
{
    enum { PARTS = 4 };
    for (int each = 1; each <= 1 << 16; each <<= 8) {
        size_t length = (size_t)each * sizeof(int);
        int *data = calloc(PARTS, length), flag;
        MPI_Request request;
        MPI_Status status;
        if (rank == 0)
            MPI_Psend_init(data, PARTS, each, MPI_INT, 1, 9, WORLD, MPI_INFO_NULL, &request);
        else
            MPI_Precv_init(data, PARTS, each, MPI_INT, 0, 9, WORLD, MPI_INFO_NULL, &request);
        for (uint64_t round = 0; round < 2; round++) {
            MPI_Start(&request);
            for (int part = PARTS - 1; part >= 0; part--) {
                int *own = data + (size_t)part * (size_t)each;
                if (rank == 0) {
                    paint(own, length, round + (uint64_t)part);
                    MPI_Pready(part, request);
                    MPI_Recv(NULL, 0, MPI_INT, 1, 9, WORLD, IGNORE);
                    continue;
                }
                await(request, part);
                assert_painted(own, length, round + (uint64_t)part);
                MPI_Parrived(request, 0, &flag);
                assert_int_equal(flag, part == 0);
                MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, IGNORE);
                assert_false(flag);
                MPI_Send(NULL, 0, MPI_INT, 0, 9, WORLD);
            }
            MPI_Wait(&request, &status);
            MPI_Get_count(&status, MPI_INT, &flag);
            assert_true(rank == 0 || (flag == PARTS * each && status.MPI_TAG == 9));
        }
        MPI_Request_free(&request);
        free(data);
    }
}

/* Seven partitions of every other int arrive as five of triples with a gap after each. */
MPI_TEST(the_sides_divide_and_lay_out_the_data_differently)
{
    enum { INTS = 7 * 5 * 3 * 100 };
    static int out[2 * INTS], in[INTS / 3 * 4];
    MPI_Datatype spaced, triple, padded;
    MPI_Request requests[2];
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_create_resized(triple, 0, 4 * sizeof(int), &padded);
    MPI_Type_commit(&spaced);
    MPI_Type_commit(&padded);
    for (int i = 0; i < 2 * INTS; i++)
        out[i] = i / 2 + 1;
    MPI_Precv_init(in, 5, INTS / 15, padded, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, 7, INTS / 7, spaced, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Type_free(&spaced);
    MPI_Type_free(&triple);
    MPI_Type_free(&padded);
    MPI_Startall(2, requests);
    MPI_Pready_list(2, (int[]){2, 1}, requests[1]);
    await(requests[0], 1);
    assert_int_equal(in[INTS / 15 * 4], INTS / 5 + 1);
    MPI_Pready_range(3, 6, requests[1]);
    MPI_Pready(0, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < (int)COUNT(in); i++)
        assert_int_equal(in[i], i % 4 == 3 ? 0 : i / 4 * 3 + i % 4 + 1);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

MPI_TEST(requests_pair_up_in_the_order_made)
{
    int data[3] = {0};
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++) {
        data[i] = rank == 0 ? i + 1 : 0;
        if (rank == 0)
            MPI_Psend_init(&data[i], 1, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &requests[i]);
        else
            MPI_Precv_init(&data[i], 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[i]);
        if (i == 0)
            MPI_Request_free(&requests[0]);
    }
    for (int i = 1; i < 3; i++) {
        MPI_Request *request = &requests[rank == 0 ? 3 - i : i];
        MPI_Start(request);
        if (rank == 0)
            MPI_Pready(0, *request);
    }
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    assert_true(data[1] == 2 && data[2] == 3);
    MPI_Request_free(&requests[1]);
    MPI_Request_free(&requests[2]);
}

MPI_TEST(mistakes_are_named)
{
    int data[4] = {1, 2, 3, 4}, in[4] = {0};
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    assert_mpi_error(
        MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, requests),
        MPI_ERR_RANK, "no rank");
    MPI_Psend_init(data, 2, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 1, 3, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    assert_mpi_error(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST, "not been started");
    MPI_Startall(2, requests);
    assert_mpi_error(MPI_Pready(2, requests[0]), MPI_ERR_ARG, "no partition 2");
    assert_mpi_error(MPI_Pready(0, requests[1]), MPI_ERR_REQUEST, "MPI_Psend_init");
    MPI_Pready(0, requests[0]);
    assert_mpi_error(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST, "ready already");
    MPI_Pready(1, requests[0]);
    assert_mpi_error(MPI_Wait(&requests[1], IGNORE), MPI_ERR_TRUNCATE, "truncated");
    assert_true(in[2] == 3 && in[3] == 0);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    MPI_Psend_init(NULL, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(NULL, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    await(requests[1], 1);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Wait(&requests[1], &status);
    assert_int_equal(status.MPI_SOURCE, MPI_PROC_NULL);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

enum { THREADS = 3, EACH = 50 };
static MPI_Request shared[2];
static int numbers[2][THREADS * EACH];

static void *fill_and_check(void *argument)
{
    int first = (int)(intptr_t)argument;
    for (int part = first; part < THREADS * EACH; part += THREADS) {
        numbers[0][part] = part + 1;
        MPI_Pready(part, shared[0]);
    }
    for (int part = first; part < THREADS * EACH; part += THREADS) {
        await(shared[1], part);
        assert_int_equal(numbers[1][part], part + 1);
    }
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, threads_share_a_request)
{
    pthread_t threads[THREADS];
    MPI_Psend_init(numbers[0], THREADS * EACH, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL,
                   &shared[0]);
    MPI_Precv_init(numbers[1], THREADS * EACH, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL,
                   &shared[1]);
    MPI_Startall(2, shared);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fill_and_check, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Waitall(2, shared, MPI_STATUSES_IGNORE);
    MPI_Request_free(&shared[0]);
    MPI_Request_free(&shared[1]);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(parts_leave_as_they_become_ready), .ranks = 2},
        {MPI_SCENARIO(the_sides_divide_and_lay_out_the_data_differently), .ranks = 2},
        {MPI_SCENARIO(requests_pair_up_in_the_order_made), .ranks = 2},
        {MPI_SCENARIO(mistakes_are_named), .ranks = 1},
        {MPI_SCENARIO(threads_share_a_request), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("btl=self,sm progress=default", "btl=self,tcp progress=async"));
}
