/* Which thread reduces, and with what held. */
#include "mpi/support.h"

#include <fenv.h>
#include <pthread.h>

static pthread_t first_thread;

static void *use_the_library(void *unused)
{
    MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return unused;
}

/* With a lock of the library's held, the other thread would never end. */
static void add_after_another_thread(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, use_the_library, NULL), 0);
    pthread_join(other, NULL);
    *(int *)right += *(int *)left;
}

static void add_on_first_thread(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    assert_true(pthread_equal(pthread_self(), first_thread));
    *(int *)right += *(int *)left;
}

/* Blocking, without blocking while the program is away, and across an intercommunicator. */
static void count_ranks(MPI_User_function *function, int rank, int size)
{
    MPI_Op op;
    MPI_Comm side, inter;
    MPI_Request request;
    int one = 1, sum;
    MPI_Op_create(function, true, &op);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, op, WORLD);
    assert_int_equal(sum, size);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, WORLD, &request);
    pause_for(20 * ONWARD_MILLISECOND);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_int_equal(sum, size);
    MPI_Comm_split(WORLD, rank == 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &inter);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, op, inter);
    assert_int_equal(sum, rank == 0 ? size - 1 : 1);
    MPI_Op_free(&op);
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, an_operation_runs_unlocked)
{
    count_ranks(add_after_another_thread, rank, size);
}

MPI_TEST_AT(MPI_THREAD_FUNNELED, an_operation_runs_on_the_programs_thread)
{
    first_thread = pthread_self();
    count_ranks(add_on_first_thread, rank, size);
}

/* Rank 0 is away when the data comes, so its sums are left to a helper, if there is one. */
MPI_TEST(a_helper_rounds_as_the_program_does)
{
    enum { LONG = 40000 };
    static double mine[LONG], sums[LONG];
    for (int i = 0; i < LONG; i++)
        mine[i] = rank ? 1e-30 : 1;
    fesetround(FE_UPWARD);
    for (int count = 1; count <= LONG; count *= LONG) {
        MPI_Request request;
        MPI_Barrier(WORLD);
        pause_for(rank * 10 * ONWARD_MILLISECOND);
        MPI_Iallreduce(mine, sums, count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
        pause_for(!rank * 40 * ONWARD_MILLISECOND);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            assert_true(sums[i] > 1);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(an_operation_runs_unlocked), .ranks = 3},
        {MPI_SCENARIO(an_operation_runs_on_the_programs_thread), .ranks = 3},
        {MPI_SCENARIO(a_helper_rounds_as_the_program_does), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("progress=default", "progress=async"));
}
