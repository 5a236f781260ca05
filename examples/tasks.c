/* Tasks that resume on a message. Each is a chain of continuations that passes a counter round the
 * ring of ranks, and none of them ever blocks.
 *
 *     onward-mpicc tasks.c && onward-run -n 4 ./a.out */
#include <mpi-ext.h>
#include <mpi.h>
#include <stdio.h>

enum { TASKS = 100, LAPS = 10 };

static struct task {
    int tag, laps, counter;
    MPI_Request request;
} tasks[TASKS];

static int rank, size;
static MPI_Request all_tasks;

static int pass_on(int error, void *argument);

static int await_counter(int error, void *argument)
{
    struct task *task = argument;
    if (task->laps++ == LAPS)
        return error;
    MPI_Irecv(&task->counter, 1, MPI_INT, (rank + size - 1) % size, task->tag, MPI_COMM_WORLD,
              &task->request);
    return MPIX_Continue(&task->request, pass_on, task, 0, MPI_STATUS_IGNORE, all_tasks);
}

static int pass_on(int error, void *argument)
{
    struct task *task = argument;
    if (rank == 0 && task->laps == LAPS)
        return error; /* it is home for good */
    task->counter++;
    MPI_Isend(&task->counter, 1, MPI_INT, (rank + 1) % size, task->tag, MPI_COMM_WORLD,
              &task->request);
    return MPIX_Continue(&task->request, await_counter, task, 0, MPI_STATUS_IGNORE, all_tasks);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPIX_Continue_init(0, 0, MPI_INFO_NULL, &all_tasks);
    MPI_Start(&all_tasks);
    for (int i = 0; i < TASKS; i++) {
        tasks[i].tag = i;
        (rank == 0 ? pass_on : await_counter)(MPI_SUCCESS, &tasks[i]);
    }
    MPI_Wait(&all_tasks, MPI_STATUS_IGNORE); /* the tasks run in here */
    MPI_Request_free(&all_tasks);
    int hops = 0;
    for (int i = 0; i < TASKS; i++)
        hops += tasks[i].counter;
    if (rank == 0)
        printf("%d tasks made %d hops\n", TASKS, hops);
    MPI_Finalize();
    return 0;
}
