libonward_la_SOURCES += \
    framework/util/code.c \
    framework/util/code.h \
    framework/util/copy.c \
    framework/util/pool.c \
    framework/util/pool.h \
    framework/util/quota.c \
    framework/util/quota.h \
    framework/util/status.c \
    framework/util/topology.c \
    framework/util/util.h
