mpi_libmpi_abi_la_SOURCES += \
    mpi/core/attribute.c mpi/core/attribute.h \
    mpi/core/commons.c mpi/core/commons.h \
    mpi/core/environment.c \
    mpi/core/error.c mpi/core/error.h \
    mpi/core/error_class.c \
    mpi/core/fortran.c mpi/core/fortran.h \
    mpi/core/front.h \
    mpi/core/handle.c mpi/core/handle.h \
    mpi/core/hang.c mpi/core/hang.h \
    mpi/core/info.c mpi/core/info.h \
    mpi/core/init.c \
    mpi/core/object.c mpi/core/object.h \
    mpi/core/shared.h \
    mpi/core/trace.c
nodist_mpi_libmpi_abi_la_SOURCES += mpi/core/convert.c mpi/core/dynamic.c
