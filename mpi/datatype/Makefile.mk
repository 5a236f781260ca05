mpi_libmpi_abi_la_SOURCES += \
    mpi/datatype/buffer.c \
    mpi/datatype/build.c mpi/datatype/build.h \
    mpi/datatype/construct.c \
    mpi/datatype/copy.c mpi/datatype/copy.h \
    mpi/datatype/datatype.c mpi/datatype/datatype.h \
    mpi/datatype/pack.c \
    mpi/datatype/predefined.c \
    mpi/datatype/runs.c mpi/datatype/runs.h \
    mpi/datatype/shape.c mpi/datatype/shape.h \
    mpi/datatype/stream.c
