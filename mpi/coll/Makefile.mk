mpi_libmpi_abi_la_SOURCES += \
    mpi/coll/call.c mpi/coll/call.h \
    mpi/coll/op.c mpi/coll/op.h \
    mpi/coll/pairs.c \
    mpi/coll/sized.c
nodist_mpi_libmpi_abi_la_SOURCES += mpi/coll/collectives.c
