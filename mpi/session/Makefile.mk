mpi_libmpi_abi_la_SOURCES += mpi/session/construct.c mpi/session/session.c mpi/session/session.h
