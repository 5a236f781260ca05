libonward_la_SOURCES += \
    framework/rma/access.c \
    framework/rma/apply.c \
    framework/rma/channel.c \
    framework/rma/control.c framework/rma/control.h \
    framework/rma/handoff.c \
    framework/rma/lock.c \
    framework/rma/origin.c \
    framework/rma/regions.c \
    framework/rma/sync.c \
    framework/rma/target.c \
    framework/rma/window.c framework/rma/window.h \
    framework/rma/wire.h
