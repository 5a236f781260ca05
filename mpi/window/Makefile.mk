mpi_libmpi_abi_la_SOURCES += mpi/window/window.h
nodist_mpi_libmpi_abi_la_SOURCES += mpi/window/access.c mpi/window/create.c mpi/window/epoch.c
