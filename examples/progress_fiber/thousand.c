/* On one thread of rank 0, a thousand fibers each sit in a blocking MPI_Recv. Rank 1 calls them in
 * a random order, and awaits each one's answer before it calls the next.
 *
 *     make install thousand && onward-run -n 2 --mca progress fiber ./thousand */
#include "fiber.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIBERS = 1000 };

static int tags[FIBERS], answered;

static void serve(void *argument)
{
    int tag = *(int *)argument, number;
    MPI_Recv(&number, 1, MPI_INT, 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    number += tag;
    MPI_Ssend(&number, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
    answered++;
}

static void call_at_random(void)
{
    for (int left = FIBERS; left > 0; left--) {
        int pick = rand() % left, tag = tags[pick], answer; // NOLINT: any order will do
        tags[pick] = tags[left - 1];
        MPI_Send(&left, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
        MPI_Recv(&answer, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (answer != left + tag)
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < FIBERS; i++) {
        tags[i] = i;
        if (rank == 0 && !fiber_spawn(serve, &tags[i]))
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) {
        fiber_join_all();
        printf("%d fibers have answered\n", answered);
    } else if (rank == 1) {
        call_at_random();
    }
    MPI_Finalize();
    return 0;
}
