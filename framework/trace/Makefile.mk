libonward_la_SOURCES += \
    framework/trace/trace.c \
    framework/trace/trace.h
