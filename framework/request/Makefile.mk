libonward_la_SOURCES += \
    framework/request/request.c \
    framework/request/request.h \
    framework/request/schedule.c \
    framework/request/wait.c
