/* What tracers are told. trace_audit.c checks every event, and its last line is checked here. */
#include "mpi/support.h"

#include <mpi-ext.h>
#include <onward/trace.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { LONG = 5 << 20, UNCOUNTED_TAG = 100 };

static char out[LONG], in[LONG];

static void none_is_active_unless_named(onward_group *world)
{
    assert_false(onward_tracing());
    assert_ok(onward_barrier(world));
}

static void native_calls_are_told_once(onward_group *world)
{
    onward_request *request;
    onward_group *copy;
    assert_true(onward_tracing());
    assert_ok(onward_isend(world, out, 8, 0, 1, &request));
    assert_ok(onward_recv(world, in, 8, 0, 1, NULL));
    assert_ok(onward_wait(&request, NULL));
    assert_ok(onward_group_dup(world, &copy));
}

static void call_from_handler(MPI_Comm *comm, int *code, ...)
{
    (void)code;
    MPI_Barrier(*comm);
}

MPI_TEST(mpi_calls_are_told_once)
{
    MPI_Errhandler handler;
    onward_group *world;
    MPI_Wtime();
    MPI_Comm_set_name(WORLD, "all");
    PMPI_Sendrecv(out, 1, MPI_INT, 0, 0, in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_create_errhandler(call_from_handler, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(out, 1, MPI_INT, 7, 0, WORLD);
    MPIX_Comm_get_onward(WORLD, &world);
    assert_ok(onward_barrier(world));
}

/* Eager, synchronous and long messages, to receives that come first, later or by a probe, and in
 * another order than the sends. */
static void messages_pair_up(onward_group *world)
{
    static const size_t lengths[] = {0, 8, 3000, 40000, 300000, LONG};
    int rank = onward_group_rank(world), next = (rank + 1) % 3, previous = (rank + 2) % 3;
    onward_request *requests[2 * COUNT(lengths)], **receives = requests + COUNT(lengths);
    for (unsigned round = 0; round < 4; round++) {
        int to = round == 3 ? rank : next, from = round == 3 ? rank : previous;
        for (int tag = 0; round == 0 && tag < (int)COUNT(lengths); tag++)
            assert_ok(onward_irecv(world, in, LONG, ONWARD_ANY_SOURCE, tag, &receives[tag]));
        assert_ok(onward_barrier(world));
        for (int tag = 0; tag < (int)COUNT(lengths); tag++)
            assert_ok(onward_isend_buffer(world, &(struct onward_buffer){out, lengths[tag]}, to,
                                          tag, round == 2 ? ONWARD_SYNCHRONOUS : 0,
                                          &requests[tag]));
        for (int tag = COUNT(lengths); round > 0 && tag-- > 0;) {
            onward_message *message;
            assert_ok(onward_probe(world, from, tag, ONWARD_FOREVER, NULL, &message));
            assert_ok(
                onward_irecv_message(message, &(struct onward_buffer){in, LONG}, &receives[tag]));
        }
        assert_ok(onward_wait_all(COUNT(requests), requests, ONWARD_FOREVER, NULL));
    }
}

/* Far more than the transport and the credit hold, so that most are cancelled in the queue. */
static void cancels_leave_the_numbers_in_step(onward_group *world)
{
    static onward_request *requests[2000];
    bool sends = onward_group_rank(world) == 0;
    if (!sends)
        pause_for(50 * ONWARD_MILLISECOND);
    for (size_t i = 0; sends && i < COUNT(requests); i++)
        assert_ok(onward_isend(world, out, 8000, 1, UNCOUNTED_TAG, &requests[i]));
    for (size_t i = 0; sends && i < COUNT(requests); i++) {
        onward_cancel(requests[i]);
        assert_ok(onward_request_free(requests[i]));
    }
    for (int tag = 0; tag < 3; tag++)
        assert_ok(sends ? onward_send(world, out, 8, 1, tag)
                        : onward_recv(world, in, 8, 0, tag, NULL));
}

static int count_arrival(int source, const void *data, size_t length, void *count)
{
    (void)source, (void)data, (void)length;
    ++*(int *)count;
    return ONWARD_OK;
}

static bool is_two(void *count)
{
    return *(int *)count == 2;
}

static void every_purpose_is_told(onward_group *world)
{
    static int count;
    onward_context *context = onward_group_context(world);
    int peer = 1 - onward_group_rank(world);
    onward_request *requests[2];
    onward_window *window;
    assert_ok(onward_handler_set(context, 1, count_arrival, &count));
    assert_ok(onward_isend_active(context, out, 8, peer, 1, &requests[0]));
    assert_ok(onward_isend_active(context, out, ONWARD_ACTIVE_MAX, peer, 1, &requests[1]));
    assert_ok(onward_wait_all(2, requests, ONWARD_FOREVER, NULL));
    assert_ok(onward_wait_until(context, is_two, &count, ONWARD_FOREVER));
    assert_ok(onward_window_allocate(world, 8, &(void *){NULL}, &window));
    assert_ok(onward_put(window, out, 8, peer, 0));
    assert_ok(onward_window_free(window));
    for (int i = 0; i < 20; i++)
        assert_ok(onward_barrier(world));
}

static void a_helper_ends_a_transfer(onward_group *world)
{
    onward_request *request;
    if (onward_group_rank(world) == 1) {
        assert_ok(onward_recv(world, in, 0, 0, 1, NULL));
        assert_ok(onward_send(world, out, LONG, 0, 0));
        return;
    }
    assert_ok(onward_irecv(world, in, LONG, 1, 0, &request));
    assert_ok(onward_send(world, out, 0, 1, 1));
    while (!onward_request_peek(request, NULL))
        pause_for(ONWARD_MILLISECOND);
    assert_ok(onward_wait(&request, NULL));
}

static void *exchange_often(void *tag)
{
    int rank, value = 0;
    MPI_Comm_rank(WORLD, &rank);
    for (int i = 0; i < 50; i++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, *(int *)tag, 1 - rank, *(int *)tag,
                             WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, threads_are_told_in_turn)
{
    pthread_t threads[3];
    int tags[] = {0, 1, 2};
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, exchange_often, &tags[i]), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void a_sleep_is_told(onward_group *world)
{
    onward_wait_until(onward_group_context(world), is_two, &(int){0}, 50 * ONWARD_MILLISECOND);
}

static void survivors_bring_what_they_have(onward_group *unused)
{
    onward_group *world;
    (void)unused;
    assert_ok(onward_init(ONWARD_INIT_SURVIVE, &world));
    if (onward_group_rank(world) == 1)
        raise(SIGKILL);
    assert_int_equal(onward_recv(world, in, 8, 1, 0, NULL), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
}

static void ranks_must_agree(onward_group *unused)
{
    const char *rank = getenv("ONWARD_RANK");
    (void)unused;
    if (rank && strcmp(rank, "1") == 0)
        assert_ok(onward_param_set("trace", "audit"));
    MPI_Init(NULL, NULL);
}

#define AUDIT "trace=audit "

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(none_is_active_unless_named), .ranks = 2},
        {SCENARIO(none_is_active_unless_named), .ranks = 1, .mca = "trace=^stats"},
        {SCENARIO(native_calls_are_told_once), .ranks = 1, .mca = AUDIT,
         .says =
             "audit: onward_isend onward_recv onward_wait onward_group_dup onward_finalize; 1 "},
        {MPI_SCENARIO(mpi_calls_are_told_once), .ranks = 1, .mca = "trace=stats,audit",
         .says =
             "audit: MPI_COMM_WORLD MPI_COMM_SELF MPI_Comm_rank MPI_Comm_size MPI_Comm_set_name "
             "all MPI_Sendrecv MPI_Comm_create_errhandler "
             "MPI_Comm_set_errhandler MPI_Errhandler_free MPI_Send MPIX_Comm_get_onward "
             "onward_barrier MPI_Finalize; 1 "},
        {SCENARIO(messages_pair_up), .ranks = 3, .mca = AUDIT, .says = "; 72 paired"},
        {SCENARIO(messages_pair_up), .ranks = 3, .mca = AUDIT "btl=tcp progress=async",
         .says = "; 72 paired"},
        {SCENARIO(cancels_leave_the_numbers_in_step), .ranks = 2, .mca = AUDIT,
         .says = "; 3 paired"},
        {SCENARIO(every_purpose_is_told), .ranks = 2, .mca = AUDIT,
         .says = "; 4 paired; active access shared collective"},
        {SCENARIO(a_helper_ends_a_transfer), .ranks = 2, .mca = AUDIT "progress=async",
         .says = " helped"},
        {MPI_SCENARIO(threads_are_told_in_turn), .ranks = 2,
         .mca = "trace=stats,audit progress=async", .says = "; 300 paired"},
        {SCENARIO(a_sleep_is_told), .ranks = 1, .mca = AUDIT "progress_base_sleep_after=0",
         .says = " slept"},
        {SCENARIO(survivors_bring_what_they_have), .ranks = 3, .mca = AUDIT, .own_init = true,
         .status = 128 + SIGKILL, .says = " lost\n"},
        {MPI_SCENARIO(ranks_must_agree), .ranks = 2, .status = 1,
         .says = "ranks 0 and 1 have different tracers"},
    };
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/framework/trace/.libs"), 1);
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
