libonward_la_SOURCES += \
    framework/group/create.c \
    framework/group/group.c \
    framework/group/group.h \
    framework/group/neighbours.c
