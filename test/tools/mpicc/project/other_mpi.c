/* Another MPI's libmpi_abi, with just enough for ring.c to link. It must never run. */
#include <mpi.h>
#include <stdlib.h>

int MPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    exit(9);
}
