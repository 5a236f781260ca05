libonward_la_SOURCES += \
    framework/runtime/abort.c \
    framework/runtime/finalize.c \
    framework/runtime/init.c \
    framework/runtime/job.h \
    framework/runtime/launcher.c \
    framework/runtime/tracers.c
