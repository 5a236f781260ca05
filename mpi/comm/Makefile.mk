mpi_libmpi_abi_la_SOURCES += \
    mpi/comm/cartesian.c \
    mpi/comm/comm.c mpi/comm/comm.h \
    mpi/comm/construct.c \
    mpi/comm/dims.c \
    mpi/comm/graph.c \
    mpi/comm/group.c mpi/comm/group.h \
    mpi/comm/topology.c mpi/comm/topology.h
