/* Stands between a program and MPI, as a profiler does. */
#include <mpi.h>
#include <stdio.h>

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    fprintf(stderr, "send to %d\n", dest);
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}
