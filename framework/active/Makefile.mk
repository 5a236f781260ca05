libonward_la_SOURCES += \
    framework/active/active.h \
    framework/active/receive.c \
    framework/active/send.c
