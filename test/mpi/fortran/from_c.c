/* The C half of module.f90. */
#include <mpi.h>

int attribute_in_c(MPI_Fint comm, int key);

int attribute_in_c(MPI_Fint comm, int key)
{
    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, (void *)&value, &found);
    return found ? (int)*value : -1;
}
