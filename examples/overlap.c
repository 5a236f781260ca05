/* Two ranks exchange a message while they compute. Whether it moves meanwhile shows in a timeline:
 *
 *     onward-run -n 2 --trace default.json ./overlap
 *     onward-run -n 2 --trace async.json --mca progress async ./overlap
 */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { STEPS = 4, BYTES = 32 << 20 };

/* A sleep stands for the work, so that a helper finds a core even on a small machine. */
static void compute(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 6000000}, NULL);
}

int main(void)
{
    static char out[BYTES], in[BYTES];
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < BYTES; i++)
        in[i] = out[i] = (char)rank;
    MPI_Barrier(MPI_COMM_WORLD);

    double began = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[2];
        MPI_Irecv(in, BYTES, MPI_BYTE, MPI_ANY_SOURCE, step, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, BYTES, MPI_BYTE, (rank + 1) % size, step, MPI_COMM_WORLD, &requests[1]);
        compute();
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    if (rank == 0)
        printf("%d steps took %.1f ms\n", STEPS, (MPI_Wtime() - began) * 1e3);
    return MPI_Finalize();
}
