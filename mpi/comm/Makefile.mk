mpi_libmpi_abi_la_SOURCES += mpi/comm/comm.c mpi/comm/comm.h
