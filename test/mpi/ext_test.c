/* <mpi-ext.h>, and what its callbacks make it possible to test of blocking calls. */
#include "mpi/support.h"

#include <mpi-ext.h>
#include <pthread.h>
#include <stdatomic.h>

#define IGNORE MPI_STATUS_IGNORE

static onward_context *context_of_mpi(void)
{
    onward_group *group;
    MPIX_Comm_get_onward(WORLD, &group);
    return onward_group_context(group);
}

MPI_TEST(a_communicator_is_a_native_group)
{
    MPI_Comm reversed;
    onward_group *group;
    int number = 0;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPIX_Comm_get_onward(reversed, &group);
    assert_int_equal(onward_group_rank(group), 1 - rank);
    assert_ok(onward_send(group, &rank, sizeof rank, rank, 5));
    MPI_Recv(&number, 1, MPI_INT, rank, 5, reversed, IGNORE);
    assert_int_equal(number, 1 - rank);
    MPI_Comm_free(&reversed);
}

static void use_both(onward_group *world)
{
    int rank = onward_group_rank(world), number;
    MPI_Request request;
    MPI_Irecv(&number, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD);
    while (!MPIX_Request_is_complete(request))
        assert_true(onward_progress(onward_group_context(world)) >= 0);
    MPI_Wait(&request, IGNORE);
    assert_int_equal(number, 1 - rank);
}

/* The buffered message is still on its way when MPI has ended. */
static void a_native_library_outlives_mpi(onward_group *world)
{
    static char large[1 << 20];
    int rank = onward_group_rank(world), provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    use_both(world);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    paint(large, sizeof large, (uint64_t)rank);
    MPI_Bsend(large, sizeof large, MPI_BYTE, 1 - rank, 1, WORLD);
    MPI_Finalize();
    assert_ok(onward_recv(world, large, sizeof large, 1 - rank, 1, NULL));
    assert_painted(large, sizeof large, (uint64_t)(1 - rank));
}

MPI_TEST(mpi_outlives_a_native_library)
{
    onward_group *world;
    assert_ok(onward_init(ONWARD_INIT_THREADS, &world));
    use_both(world);
    assert_ok(onward_finalize());
    MPI_Barrier(WORLD);
}

static int fail_once(onward_callback *self, void *argument)
{
    (void)argument;
    onward_callback_remove(self);
    return onward_fail(ONWARD_ERR_PROTOCOL, "on purpose");
}

MPI_TEST(a_blocking_call_that_fails_leaves_nothing_posted)
{
    int lost[3] = {0}, got[3] = {0}, flag;
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int call = 0; call < 5; call++) {
        struct onward_callback_spec spec = {.poll = fail_once};
        assert_ok(onward_callback_add(context_of_mpi(), &spec, NULL));
        int error = call == 0   ? MPI_Recv(lost, 3, MPI_INT, 0, 0, WORLD, IGNORE)
                    : call == 1 ? MPI_Recv(lost, 1, ends, 0, 0, WORLD, IGNORE)
                    : call == 2 ? MPI_Ssend(lost, 1, ends, 0, 0, WORLD)
                    : call == 3
                        ? MPI_Sendrecv_replace(lost, 1, ends, MPI_PROC_NULL, 0, 0, 0, WORLD, IGNORE)
                        : MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, lost, 3, MPI_INT, 0, 0,
                                       WORLD, IGNORE);
        assert_mpi_error(error, MPI_ERR_INTERN, "on purpose");
        MPI_Iprobe(0, 0, WORLD, &flag, IGNORE);
        assert_false(flag);
        MPI_Sendrecv((int[]){7, 8 + call}, 2, MPI_INT, 0, 0, got, 1, ends, 0, 0, WORLD, IGNORE);
        assert_true(lost[0] == 0 && got[2] == 8 + call);
    }
    MPI_Type_free(&ends);
}

static struct relay {
    MPI_Request request, whole;
    int rank, number;
} relay;

static int conclude_relay(MPIX_Async_thing thing)
{
    struct relay *state = MPIX_Async_get_state(thing);
    if (!MPIX_Request_is_complete(state->request))
        return MPIX_ASYNC_NOPROGRESS;
    assert_int_equal(MPI_Wait(&state->request, IGNORE), MPI_SUCCESS);
    MPI_Grequest_complete(state->whole);
    return MPIX_ASYNC_DONE;
}

static int begin_relay(MPIX_Async_thing thing)
{
    struct relay *state = MPIX_Async_get_state(thing);
    assert_mpi_error(MPI_Ssend(NULL, 0, MPI_INT, 1 - state->rank, 0, WORLD), MPI_ERR_OTHER,
                     "may not block");
    MPI_Irecv(&state->number, 1, MPI_INT, 1 - state->rank, 0, WORLD, &state->request);
    MPIX_Async_spawn(thing, conclude_relay, state, MPIX_STREAM_NULL);
    return MPIX_ASYNC_DONE;
}

static int count_down(MPIX_Async_thing thing)
{
    return --*(int *)MPIX_Async_get_state(thing) ? MPIX_ASYNC_NOPROGRESS : MPIX_ASYNC_DONE;
}

static void poll_functions_run_until_done(onward_group *unused)
{
    (void)unused;
    int polls = 100;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &relay.rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &relay.whole);
    MPI_Request whole = relay.whole;
    MPIX_Async_start(begin_relay, &relay, MPIX_STREAM_NULL);
    MPI_Send(&(int){7 + relay.rank}, 1, MPI_INT, 1 - relay.rank, 0, WORLD);
    while (!MPIX_Request_is_complete(whole))
        MPIX_Stream_progress(MPIX_STREAM_NULL);
    MPI_Wait(&whole, IGNORE);
    assert_int_equal(relay.number, 8 - relay.rank);
    MPIX_Async_start(count_down, &polls, MPIX_STREAM_NULL);
    MPI_Finalize();
    assert_int_equal(polls, 0);
}

static pthread_t main_thread;

static int count_call(int error, void *calls)
{
    assert_true(pthread_equal(pthread_self(), main_thread));
    assert_false(onward_in_callback(context_of_mpi()));
    ++*(int *)calls;
    return error;
}

MPI_TEST(every_kind_of_request_takes_a_continuation)
{
    MPI_Request set, requests[6];
    MPI_Status statuses[6];
    int calls = 0, number = 0, sum = 0, flag;
    main_thread = pthread_self();
    MPIX_Continue_init(0, 0, MPI_INFO_NULL, &set);
    MPI_Recv_init(&number, 1, MPI_INT, 1 - rank, 3, WORLD, &requests[0]);
    MPI_Request persistent = requests[0];
    for (int round = 1; round <= 3; round++) {
        MPI_Start(&set);
        MPI_Start(&requests[0]);
        MPI_Issend(&round, 1, MPI_INT, 1 - rank, 3, WORLD, &requests[1]);
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[2]);
        MPI_Grequest_start(NULL, NULL, NULL, NULL, &requests[3]);
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[4]);
        requests[5] = MPI_REQUEST_NULL;
        MPIX_Continueall(6, requests, count_call, &calls, 0, statuses, set);
        MPI_Test(&set, &flag, IGNORE);
        assert_true(!flag && calls == round - 1);
        MPI_Grequest_complete(requests[3]);
        pause_for(ONWARD_MILLISECOND); /* a helper must leave the callback alone */
        if (round == 2)
            MPI_Waitall(1, &set, MPI_STATUSES_IGNORE);
        else
            MPI_Wait(&set, IGNORE);
        assert_true(calls == round && number == round && sum == 2 * round);
        assert_true(statuses[0].MPI_TAG == 3 && statuses[4].MPI_SOURCE == MPI_PROC_NULL);
        for (int i = 0; i < 6; i++)
            assert_ptr_equal(requests[i], i ? MPI_REQUEST_NULL : persistent);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&set);
}

static void continue_at_once(int *calls, int flags, MPI_Request set)
{
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPIX_Continue(&request, count_call, calls, flags | MPIX_CONT_REQUESTS_FREE, IGNORE, set);
    assert_ptr_equal(request, MPI_REQUEST_NULL);
}

static void run_passes(void)
{
    for (int i = 0; i < 10; i++)
        MPIX_Stream_progress(MPIX_STREAM_NULL);
}

MPI_TEST(flags_say_when_a_callback_runs)
{
    MPI_Request set;
    int calls = 0, flag;
    main_thread = pthread_self();
    MPIX_Continue_init(0, 0, MPI_INFO_NULL, &set);
    continue_at_once(&calls, 0, set);
    run_passes();
    assert_int_equal(calls, 0); /* not started */
    MPI_Start(&set);
    continue_at_once(&calls, 0, set);
    assert_int_equal(calls, 2);
    continue_at_once(&calls, MPIX_CONT_DEFER_COMPLETE, set);
    assert_int_equal(calls, 2);
    MPI_Request_free(&set);
    while (calls < 3)
        run_passes();

    MPIX_Continue_init(MPIX_CONT_POLL_ONLY, 2, MPI_INFO_NULL, &set);
    MPI_Start(&set);
    for (int i = 0; i < 5; i++)
        continue_at_once(&calls, 0, set);
    run_passes();
    assert_int_equal(calls, 3);
    MPI_Test(&set, &flag, IGNORE);
    assert_true(!flag && calls == 5);
    MPI_Wait(&set, IGNORE);
    assert_int_equal(calls, 8);
    MPI_Request_free(&set);
}

MPI_TEST(failed_continuations_are_reported)
{
    MPI_Request set, requests[2];
    int calls[2] = {0}, count = 3;
    void *failed[3];
    main_thread = pthread_self();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPIX_Continue_init(0, 0, MPI_INFO_NULL, &set);
    MPI_Start(&set);
    for (int i = 0; i < 2; i++) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &requests[i]);
        MPIX_Continue(&requests[i], count_call, &calls[i], i * MPIX_CONT_INVOKE_FAILED, IGNORE,
                      set);
        MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
    }
    assert_mpi_error(MPI_Wait(&set, IGNORE), MPI_ERR_TRUNCATE, "a continuation failed");
    MPIX_Continue_get_failed(set, &count, failed);
    assert_true(count == 2 && failed[0] == &calls[0] && failed[1] == &calls[1]);
    assert_true(calls[0] == 0 && calls[1] == 1);
    assert_mpi_error(MPIX_Continue(requests, count_call, NULL, 0, IGNORE, MPI_REQUEST_NULL),
                     MPI_ERR_REQUEST, "MPIX_Continue_init");
    MPI_Request_free(&set);
}

enum { EACH = 100 };
static MPI_Request shared_set;
static atomic_int answers;

static int answer(int error, void *tag)
{
    MPI_Ssend(NULL, 0, MPI_INT, 0, (int)(intptr_t)tag + 10, WORLD); /* it may block */
    answers++;
    return error;
}

static void *ask(void *tag)
{
    for (int i = 0; i < EACH; i++) {
        MPI_Request request;
        MPI_Irecv(NULL, 0, MPI_INT, 0, (int)(intptr_t)tag, WORLD, &request);
        MPIX_Continue(&request, answer, tag, MPIX_CONT_REQUESTS_FREE | MPIX_CONT_DEFER_COMPLETE,
                      IGNORE, shared_set);
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, (int)(intptr_t)tag, NULL, 0, MPI_INT, 0,
                     (int)(intptr_t)tag + 10, WORLD, IGNORE);
    }
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, threads_add_continuations_while_another_tests)
{
    pthread_t threads[2];
    MPIX_Continue_init(0, 0, MPI_INFO_NULL, &shared_set);
    MPI_Request set = shared_set;
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask, (void *)i), 0);
    for (int flag = true; answers < EACH * (int)COUNT(threads);) {
        if (flag)
            MPI_Start(&set);
        MPI_Test(&set, &flag, IGNORE);
        pause_for(ONWARD_MICROSECOND);
    }
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    MPI_Wait(&set, IGNORE);
    MPI_Request_free(&set);
}

MPI_TEST(a_long_array_is_drained_in_any_order)
{
    enum { MANY = 500 };
    MPI_Request requests[MANY];
    MPI_Status status;
    int values[MANY], index, flag;
    for (int stride = 1; stride < MANY; stride += 166) { /* 1, 167, 333, 499: no common factor */
        for (int i = 0; i < MANY; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
        MPI_Testany(MANY, requests, &index, &flag, &status);
        assert_true(!flag && index == MPI_UNDEFINED);
        for (int i = 0; i < MANY; i++) {
            int tag = i * stride % MANY;
            MPI_Send(&i, 1, MPI_INT, 0, tag, WORLD);
            MPI_Waitany(MANY, requests, &index, &status);
            assert_true(index == tag && status.MPI_TAG == tag && values[tag] == i);
        }
        MPI_Waitany(MANY, requests, &index, &status);
        assert_int_equal(index, MPI_UNDEFINED);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(a_communicator_is_a_native_group), .ranks = 2},
        {SCENARIO(a_native_library_outlives_mpi), .ranks = 2},
        {MPI_SCENARIO(mpi_outlives_a_native_library), .ranks = 2},
        {MPI_SCENARIO(a_blocking_call_that_fails_leaves_nothing_posted), .ranks = 1},
        {MPI_SCENARIO(poll_functions_run_until_done), .ranks = 2},
        {MPI_SCENARIO(every_kind_of_request_takes_a_continuation), .ranks = 2},
        {MPI_SCENARIO(flags_say_when_a_callback_runs), .ranks = 1},
        {MPI_SCENARIO(failed_continuations_are_reported), .ranks = 1},
        {MPI_SCENARIO(threads_add_continuations_while_another_tests), .ranks = 1},
        {MPI_SCENARIO(threads_add_continuations_while_another_tests), .ranks = 1,
         .mca = "progress_async_mode=locked"},
        {MPI_SCENARIO(a_long_array_is_drained_in_any_order), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("progress=default", "progress=async"));
}
