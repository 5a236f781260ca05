#include "mpi/support.h"

MPI_TEST(unwritten_function_names_itself)
{
    MPI_Win_fence(0, MPI_WIN_NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(unwritten_function_names_itself), .ranks = 2,
         .status = MPI_ERR_UNSUPPORTED_OPERATION, .says = "MPI_Win_fence: Onward does not offer"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
