libonward_la_SOURCES += \
    framework/progress/async.c \
    framework/progress/callback.c \
    framework/progress/context.c \
    framework/progress/context.h \
    framework/progress/lock.c \
    framework/progress/lock.h \
    framework/progress/loop.c \
    framework/progress/pass.c \
    framework/progress/pass.h \
    framework/progress/wait.c
