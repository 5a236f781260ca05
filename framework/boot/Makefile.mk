libonward_la_SOURCES += \
    framework/boot/hosts.c \
    framework/boot/hosts.h \
    framework/boot/launch.c
