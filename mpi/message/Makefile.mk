mpi_libmpi_abi_la_SOURCES += \
    mpi/message/buffered.c \
    mpi/message/partitioned.c \
    mpi/message/persistent.c \
    mpi/message/probe.c \
    mpi/message/request.c mpi/message/request.h \
    mpi/message/sendrecv.c \
    mpi/message/status.c \
    mpi/message/transfer.c mpi/message/transfer.h \
    mpi/message/wait.c
