libonward_la_SOURCES += \
    framework/util/pool.c \
    framework/util/pool.h \
    framework/util/status.c \
    framework/util/util.h
