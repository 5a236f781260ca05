libonward_la_SOURCES += \
    framework/message/arrive.c \
    framework/message/group.h \
    framework/message/key.h \
    framework/message/messenger.c \
    framework/message/messenger.h \
    framework/message/posted.c \
    framework/message/posted.h \
    framework/message/receive.c \
    framework/message/report.c \
    framework/message/send.c \
    framework/message/unexpected.c \
    framework/message/unexpected.h
