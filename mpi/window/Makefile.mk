mpi_libmpi_abi_la_SOURCES +=
