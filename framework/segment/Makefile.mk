libonward_la_SOURCES += \
    framework/segment/alloc.c \
    framework/segment/descriptor.c \
    framework/segment/doorbell.c \
    framework/segment/host.c \
    framework/segment/host.h \
    framework/segment/kernel.c \
    framework/segment/segment.c
