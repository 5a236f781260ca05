mpi_libmpi_abi_la_SOURCES += \
    mpi/datatype/build.c mpi/datatype/build.h \
    mpi/datatype/construct.c \
    mpi/datatype/datatype.c mpi/datatype/datatype.h \
    mpi/datatype/pack.c \
    mpi/datatype/predefined.c \
    mpi/datatype/stream.c
