/* Rank 1 receives a message of the first argument's length into a buffer of the second's, from
 * malloc(), and reads it. It is away meanwhile, so that a large one would be written directly.
 *
 * It also stands in for prctl(), and prints whom the process admits as a tracer, and when. */
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *stage = "before main";

int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_PTRACER && getenv("SHOW_PTRACER"))
        printf("%s %s\n", words[0] == (unsigned long)getppid() ? "parent" : "another", stage);
    return (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
}

int main(int argc, char **argv)
{
    int rank, wrong = 0;
    MPI_Request request;
    if (argc != 3)
        return 2;
    int length = (int)strtol(argv[1], NULL, 10), room = (int)strtol(argv[2], NULL, 10);
    stage = "in main";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *data = malloc((size_t)(rank == 0 ? length : room));
    if (rank == 0) {
        for (int i = 0; i < length; i += 2) /* the rest is padding */
            data[i] = 7;
        MPI_Send(data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        usleep(100000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < room && !wrong; i += 2)
            wrong = data[i] != 7;
    }
    free(data);
    MPI_Finalize();
    return wrong;
}
