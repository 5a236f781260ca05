libonward_la_SOURCES += \
    framework/message/active.c \
    framework/message/budget.c \
    framework/message/group.h \
    framework/message/match.c \
    framework/message/match.h \
    framework/message/messenger.c \
    framework/message/messenger.h \
    framework/message/outbound.c \
    framework/message/receive.c \
    framework/message/rendezvous.c \
    framework/message/report.c \
    framework/message/send.c \
    framework/message/wire.h
