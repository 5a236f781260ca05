mpi_libmpi_abi_la_SOURCES += \
    mpi/datatype/array.c \
    mpi/datatype/buffer.c \
    mpi/datatype/build.c mpi/datatype/build.h \
    mpi/datatype/construct.c mpi/datatype/construct.h \
    mpi/datatype/copy.c mpi/datatype/copy.h \
    mpi/datatype/datatype.c mpi/datatype/datatype.h \
    mpi/datatype/external.c mpi/datatype/external.h \
    mpi/datatype/fortran.c \
    mpi/datatype/predefined.c \
    mpi/datatype/runs.c mpi/datatype/runs.h \
    mpi/datatype/shape.c mpi/datatype/shape.h \
    mpi/datatype/stream.c
nodist_mpi_libmpi_abi_la_SOURCES += \
    mpi/datatype/bounds.c mpi/datatype/constructors.c mpi/datatype/packing.c
