libonward_la_SOURCES += \
    framework/hang/account.c \
    framework/hang/cause.c \
    framework/hang/hang.h \
    framework/hang/local.c \
    framework/hang/report.c \
    framework/hang/report.h \
    framework/hang/threads.c \
    framework/hang/threads.h \
    framework/hang/waves.c
