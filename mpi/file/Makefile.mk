mpi_libmpi_abi_la_SOURCES += \
    mpi/file/access.c mpi/file/access.h \
    mpi/file/background.c \
    mpi/file/file.c mpi/file/file.h \
    mpi/file/gather.c \
    mpi/file/hints.c \
    mpi/file/shared.c \
    mpi/file/view.c
nodist_mpi_libmpi_abi_la_SOURCES += mpi/file/transfer.c
