libonward_la_SOURCES += \
    framework/progress/blocked.c \
    framework/progress/blocked.h \
    framework/progress/callback.c \
    framework/progress/context.c \
    framework/progress/context.h \
    framework/progress/event.h \
    framework/progress/helper.c \
    framework/progress/lock.c \
    framework/progress/lock.h \
    framework/progress/loop.c \
    framework/progress/pass.c \
    framework/progress/pass.h \
    framework/progress/post.c \
    framework/progress/role.c \
    framework/progress/thread.c \
    framework/progress/timers.c \
    framework/progress/wait.c \
    framework/progress/wait.h
