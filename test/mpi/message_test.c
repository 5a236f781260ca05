/* Point-to-point calls, on each transport and strategy. */
#include "mpi/support.h"

#include <pthread.h>
#include <stdlib.h>

#define IGNORE MPI_STATUS_IGNORE
enum { LARGE = 1 << 20 };

static char out[LARGE], in[LARGE];

static void assert_status(const MPI_Status *status, int source, int tag, int bytes)
{
    int count, cancelled;
    MPI_Get_count(status, MPI_BYTE, &count);
    MPI_Test_cancelled(status, &cancelled);
    assert_int_equal(status->MPI_SOURCE, source);
    assert_int_equal(status->MPI_TAG, tag);
    assert_int_equal(count, bytes);
    assert_false(cancelled);
}

static void meet(int rank)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 99, NULL, 0, MPI_INT, 1 - rank, 99, WORLD, IGNORE);
}

MPI_TEST(every_mode_delivers)
{
    __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    __typeof__(MPI_Isend_c) *const later[] = {MPI_Isend_c, MPI_Issend_c, MPI_Ibsend_c,
                                              MPI_Irsend_c};
    __typeof__(MPI_Send_init) *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init,
                                                     MPI_Rsend_init};
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < 24; round++) {
        int mode = round % 4, form = round / 4 % 3, length = round < 12 ? 5 : LARGE / 4;
        MPI_Request send = MPI_REQUEST_NULL, receive;
        MPI_Status status;
        paint(out, (size_t)length, (uint64_t)round);
        MPI_Irecv(in, LARGE, MPI_BYTE, MPI_ANY_SOURCE, round, WORLD, &receive);
        meet(rank);
        if (form == 0)
            blocking[mode](out, length, MPI_BYTE, 1 - rank, round, WORLD);
        if (form == 1)
            later[mode](out, length, MPI_BYTE, 1 - rank, round, WORLD, &send);
        if (form == 2) {
            persistent[mode](out, length, MPI_BYTE, 1 - rank, round, WORLD, &send);
            MPI_Start(&send);
        }
        MPI_Wait(&send, IGNORE);
        if (form == 2)
            MPI_Request_free(&send);
        MPI_Wait(&receive, &status);
        assert_true(send == MPI_REQUEST_NULL && receive == MPI_REQUEST_NULL);
        assert_status(&status, 1 - rank, round, length);
        assert_painted(in, (size_t)length, (uint64_t)round);
    }
}

MPI_TEST(synchronous_send_waits_for_its_receive)
{
    MPI_Request request;
    int flag;
    MPI_Issend(out, 1, MPI_BYTE, 1 - rank, 0, WORLD, &request);
    meet(rank);
    MPI_Test(&request, &flag, IGNORE);
    assert_false(flag);
    meet(rank);
    MPI_Recv(in, 1, MPI_BYTE, 1 - rank, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

MPI_TEST(buffered_sends_keep_to_their_budget)
{
    static char space[LARGE + MPI_BSEND_OVERHEAD];
    void *address;
    int length, flag;
    MPI_Request flush;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_Bsend(out, 1, MPI_BYTE, 1 - rank, 0, WORLD), MPI_ERR_BUFFER,
                     "MPI_Buffer_attach");
    MPI_Comm_attach_buffer(WORLD, space, sizeof space);
    for (uint64_t round = 0; round < 2; round++) {
        paint(out, LARGE, round);
        assert_int_equal(MPI_Bsend(out, LARGE, MPI_BYTE, 1 - rank, 0, WORLD), MPI_SUCCESS);
        paint(out, LARGE, 7);
        assert_mpi_error(MPI_Bsend(out, LARGE, MPI_BYTE, 1 - rank, 0, WORLD), MPI_ERR_BUFFER,
                         "attach more");
        MPI_Comm_iflush_buffer(WORLD, &flush);
        MPI_Test(&flush, &flag, IGNORE);
        assert_false(flag);
        meet(rank);
        MPI_Recv(in, LARGE, MPI_BYTE, 1 - rank, 0, WORLD, IGNORE);
        assert_painted(in, LARGE, round);
        MPI_Wait(&flush, IGNORE);
    }
    MPI_Comm_detach_buffer(WORLD, &address, &length);
    assert_true(address == space && length == sizeof space);
}

MPI_TEST(finalize_sends_what_is_buffered_or_freed)
{
    MPI_Request request;
    paint(out, LARGE, 1);
    if (rank == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(out, LARGE, MPI_BYTE, 1, 0, WORLD);
        MPI_Isend(out, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
        return;
    }
    pause_for(50 * ONWARD_MILLISECOND);
    for (int i = 0; i < 2; i++) {
        paint(in, LARGE, 2);
        MPI_Recv(in, LARGE, MPI_BYTE, 0, 0, WORLD, IGNORE);
        assert_painted(in, LARGE, 1);
    }
}

MPI_TEST(persistent_requests_outlive_their_type_and_communicator)
{
    int from[4], to[4] = {0}, flag, index;
    MPI_Datatype odd;
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &odd);
    MPI_Type_commit(&odd);
    MPI_Recv_init(to, 1, odd, 1 - rank, 3, comm, &requests[0]);
    MPI_Send_init(from, 2, MPI_INT, 1 - rank, 3, comm, &requests[1]);
    MPI_Type_free(&odd);
    MPI_Comm_free(&comm);
    for (int round = 0; round < 3; round++) {
        from[0] = round, from[1] = -round;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        assert_true(to[0] == round && to[1] == 0 && to[2] == -round);
    }
    MPI_Testany(2, requests, &index, &flag, &status);
    assert_true(flag && index == MPI_UNDEFINED);
    assert_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

MPI_TEST(exchanges_go_round_a_ring)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Status status;
    MPI_Request request;
    paint(out, LARGE, (uint64_t)rank);
    MPI_Sendrecv(out, LARGE, MPI_BYTE, next, 1, in, LARGE, MPI_BYTE, previous, 1, WORLD, &status);
    assert_status(&status, previous, 1, LARGE);
    assert_painted(in, LARGE, (uint64_t)previous);
    MPI_Sendrecv_replace(in, LARGE, MPI_BYTE, previous, 2, next, 2, WORLD, IGNORE);
    assert_painted(in, LARGE, (uint64_t)rank);
    MPI_Isendrecv_replace(in, LARGE, MPI_BYTE, previous, 3, next, MPI_ANY_TAG, WORLD, &request);
    MPI_Wait(&request, &status);
    assert_status(&status, next, 3, LARGE);
    assert_painted(in, LARGE, (uint64_t)next);
    MPI_Isendrecv(out, 1, MPI_BYTE, MPI_PROC_NULL, 0, in, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD,
                  &request);
    MPI_Wait(&request, &status);
    assert_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

MPI_TEST(no_data_needs_no_buffer_or_type)
{
    MPI_Status status;
    MPI_Recv(NULL, 9, MPI_DATATYPE_NULL, MPI_PROC_NULL, 1, WORLD, &status);
    assert_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Send(NULL, 0, MPI_DATATYPE_NULL, 0, 1, WORLD);
    MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, 0, 1, WORLD, &status);
    assert_status(&status, 0, 1, 0);
}

MPI_TEST(a_matched_probe_takes_its_message)
{
    MPI_Message message;
    MPI_Status status;
    int flag, values[] = {1, 2}, value;
    MPI_Send(&values[0], 1, MPI_INT, 1 - rank, 5, WORLD);
    MPI_Send(&values[1], 1, MPI_INT, 1 - rank, 5, WORLD);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    assert_status(&status, 1 - rank, 5, sizeof(int));
    MPI_Mprobe(1 - rank, 5, WORLD, &message, IGNORE);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 5, WORLD, IGNORE);
    assert_int_equal(value, 2);
    MPI_Iprobe(1 - rank, 5, WORLD, &flag, IGNORE);
    assert_false(flag);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    assert_true(value == 1 && message == MPI_MESSAGE_NULL);
    assert_status(&status, 1 - rank, 5, sizeof(int));

    MPI_Improbe(MPI_PROC_NULL, 5, WORLD, &flag, &message, IGNORE);
    assert_true(flag && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    assert_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

MPI_TEST(cancelled_operations_leave_no_trace)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int flag;
    MPI_Irecv(in, 1, MPI_BYTE, 1 - rank, 1, WORLD, &requests[0]);
    MPI_Issend(out, 1, MPI_BYTE, 1 - rank, 2, WORLD, &requests[1]);
    MPI_Cancel(&requests[0]);
    MPI_Cancel(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    for (int i = 0; i < 2; i++) {
        MPI_Test_cancelled(&statuses[i], &flag);
        assert_true(flag);
    }
    meet(rank);
    MPI_Iprobe(1 - rank, 2, WORLD, &flag, IGNORE);
    assert_false(flag);
}

/* More requests than fit on the stack, a third of them null. */
MPI_TEST(a_send_to_oneself_is_cancelled_at_once)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int flag, got = 0;
    for (int i = 0; i < 100; i++) {
        MPI_Issend(&i, 1, MPI_INT, rank, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Test(&request, &flag, &status);
        assert_true(flag);
        MPI_Test_cancelled(&status, &flag);
        assert_true(flag);
    }

    /* Unless a probe has taken it. */
    MPI_Issend(&(int){7}, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Mprobe(rank, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Cancel(&request);
    MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    assert_true(!flag && got == 7);
}

MPI_TEST(waits_report_each_request_once)
{
    enum { MANY = 300 };
    static MPI_Request requests[MANY];
    static MPI_Status statuses[MANY];
    int indices[MANY], values[MANY], flag, count, index;
    for (int i = 0; i < MANY; i++) {
        requests[i] = MPI_REQUEST_NULL;
        if (i % 3)
            MPI_Irecv(&values[i], 1, MPI_INT, 1 - rank, i, WORLD, &requests[i]);
    }
    MPI_Testsome(MANY, requests, &count, indices, statuses);
    assert_int_equal(count, 0);
    meet(rank);
    MPI_Send(&(int){7}, 1, MPI_INT, 1 - rank, 7, WORLD);
    do
        MPI_Request_get_status_any(MANY, requests, &index, &flag, statuses);
    while (!flag);
    assert_status(statuses, 1 - rank, 7, sizeof(int));
    MPI_Testall(MANY, requests, &flag, statuses);
    assert_true(!flag && requests[7] != MPI_REQUEST_NULL);
    MPI_Waitany(MANY, requests, &index, IGNORE);
    assert_true(index == 7 && requests[7] == MPI_REQUEST_NULL);
    meet(rank);
    for (int i = 0; i < MANY; i++)
        if (i % 3 && i != 7)
            MPI_Send(&i, 1, MPI_INT, 1 - rank, i, WORLD);
    int seen = 1;
    for (count = 0; count != MPI_UNDEFINED; MPI_Waitsome(MANY, requests, &count, indices, statuses))
        for (int i = 0; i < count; i++, seen++)
            assert_true(values[indices[i]] == indices[i] && statuses[i].MPI_TAG == indices[i]);
    assert_int_equal(seen, MANY / 3 * 2);
}

MPI_TEST(truncation_goes_to_the_requests_communicator)
{
    MPI_Comm comm;
    MPI_Request requests[3];
    MPI_Status statuses[3] = {{.MPI_ERROR = -1}, {.MPI_ERROR = -1}, {.MPI_ERROR = -1}};
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < 4; i++)
        MPI_Send(out, 8, MPI_BYTE, 1 - rank, 0, comm);
    for (int i = 0; i < 3; i++)
        MPI_Irecv(in + 8 * i, i == 1 ? 4 : 8, MPI_BYTE, 1 - rank, 0, comm, &requests[i]);
    assert_int_equal(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 3; i++)
        assert_int_equal(statuses[i].MPI_ERROR, i == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    assert_mpi_error(MPI_Recv(in, 4, MPI_BYTE, 1 - rank, 0, comm, IGNORE), MPI_ERR_TRUNCATE,
                     "MPI_Recv");
    MPI_Comm_free(&comm);
}

MPI_TEST(bad_arguments_are_named)
{
    MPI_Request request = NULL;
    MPI_Datatype loose;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &loose);
    assert_mpi_error(MPI_Send(out, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "negative");
    assert_mpi_error(MPI_Send_c(out, INT64_MAX / 2, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "memory");
    assert_mpi_error(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "NULL");
    assert_mpi_error(MPI_Send(out, 1, loose, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    assert_mpi_error(MPI_Send(out, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "rank -1");
    assert_mpi_error(MPI_Send(out, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "-2");
    assert_mpi_error(MPI_Recv(in, 1, MPI_INT, 0, 0, (MPI_Comm)loose, IGNORE), MPI_ERR_COMM,
                     "never made");
    assert_mpi_error(MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "`request`");
    assert_mpi_error(MPI_Wait(&request, IGNORE), MPI_ERR_REQUEST, "MPI_REQUEST_NULL");
    MPI_Recv_init(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Start(&request);
    assert_mpi_error(MPI_Start(&request), MPI_ERR_REQUEST, "active");
    MPI_Request_free(&request);
    MPI_Type_free(&loose);
}

struct calls {
    int queries, frees, cancels;
};

static int on_query(void *calls, MPI_Status *status)
{
    ((struct calls *)calls)->queries++;
    status->MPI_SOURCE = 3;
    status->MPI_TAG = 4;
    return MPI_Status_set_elements(status, MPI_SHORT, 5);
}

static int on_free(void *calls)
{
    ((struct calls *)calls)->frees++;
    return MPI_SUCCESS;
}

static int on_cancel(void *calls, int complete)
{
    ((struct calls *)calls)->cancels += complete ? 10 : 1;
    return MPI_SUCCESS;
}

static void *complete_soon(void *request)
{
    pause_for(20 * ONWARD_MILLISECOND);
    MPI_Grequest_complete(request);
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, generalised_requests_call_back)
{
    struct calls calls = {0};
    MPI_Request request;
    MPI_Status status;
    pthread_t thread;
    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request);
    MPI_Cancel(&request);
    assert_int_equal(pthread_create(&thread, NULL, complete_soon, request), 0);
    MPI_Wait(&request, &status);
    assert_true(calls.queries == 1 && calls.frees == 1 && calls.cancels == 1);
    assert_status(&status, 3, 4, 10);
    pthread_join(thread, NULL);

    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request);
    MPI_Request kept = request;
    MPI_Request_free(&request);
    assert_int_equal(calls.frees, 1);
    MPI_Grequest_complete(kept);
    assert_true(calls.queries == 1 && calls.frees == 2);
}

static void *exchange_on_own_tag(void *argument)
{
    int rank, tag = (int)(intptr_t)argument;
    MPI_Comm_rank(WORLD, &rank);
    for (int i = 0; i < 100; i++) {
        int from[] = {tag, 0, i}, to[2];
        MPI_Datatype ends;
        MPI_Request requests[2];
        MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
        MPI_Type_commit(&ends);
        MPI_Irecv(to, 2, MPI_INT, 1 - rank, tag, WORLD, &requests[0]);
        (i % 2 ? MPI_Ibsend : MPI_Issend)(from, 1, ends, 1 - rank, tag, WORLD, &requests[1]);
        MPI_Type_free(&ends);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        assert_true(to[0] == tag && to[1] == i);
    }
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, threads_send_at_once)
{
    pthread_t threads[3];
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, exchange_on_own_tag, (void *)i), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(every_mode_delivers), .ranks = 2},
        {MPI_SCENARIO(synchronous_send_waits_for_its_receive), .ranks = 2},
        {MPI_SCENARIO(buffered_sends_keep_to_their_budget), .ranks = 2},
        {MPI_SCENARIO(finalize_sends_what_is_buffered_or_freed), .ranks = 2},
        {MPI_SCENARIO(persistent_requests_outlive_their_type_and_communicator), .ranks = 2},
        {MPI_SCENARIO(exchanges_go_round_a_ring), .ranks = 3},
        {MPI_SCENARIO(no_data_needs_no_buffer_or_type), .ranks = 1},
        {MPI_SCENARIO(a_matched_probe_takes_its_message), .ranks = 2},
        {MPI_SCENARIO(cancelled_operations_leave_no_trace), .ranks = 2},
        {MPI_SCENARIO(a_send_to_oneself_is_cancelled_at_once), .ranks = 1},
        {MPI_SCENARIO(waits_report_each_request_once), .ranks = 2},
        {MPI_SCENARIO(truncation_goes_to_the_requests_communicator), .ranks = 2},
        {MPI_SCENARIO(bad_arguments_are_named), .ranks = 1},
        {MPI_SCENARIO(generalised_requests_call_back), .ranks = 1},
        {MPI_SCENARIO(threads_send_at_once), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
