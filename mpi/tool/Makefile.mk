mpi_libmpi_abi_la_SOURCES += \
    mpi/tool/catalogue.c \
    mpi/tool/control.c \
    mpi/tool/performance.c \
    mpi/tool/tool.h
nodist_mpi_libmpi_abi_la_SOURCES += mpi/tool/events.c
