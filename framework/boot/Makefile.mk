libonward_la_SOURCES += \
    framework/boot/hosts.c \
    framework/boot/hosts.h \
    framework/boot/keepalive.c \
    framework/boot/keepalive.h \
    framework/boot/launch.c \
    framework/boot/store.c \
    framework/boot/store.h
