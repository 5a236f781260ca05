libonward_la_SOURCES += \
    framework/mca/check.c \
    framework/mca/elf.c \
    framework/mca/file.c \
    framework/mca/framework.c \
    framework/mca/inspect.c \
    framework/mca/internal.h \
    framework/mca/loader.c \
    framework/mca/mca.h \
    framework/mca/open_mpi.c \
    framework/mca/params.c \
    framework/mca/settings.c \
    framework/mca/text.h \
    framework/mca/value.c
