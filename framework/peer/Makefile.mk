libonward_la_SOURCES += \
    framework/peer/census.c \
    framework/peer/census.h \
    framework/peer/credit.c \
    framework/peer/early.c \
    framework/peer/failure.c \
    framework/peer/peer.h \
    framework/peer/peers.c \
    framework/peer/queue.c \
    framework/peer/receiver.c \
    framework/peer/report.c \
    framework/peer/sender.c \
    framework/peer/trace.c \
    framework/peer/trace.h \
    framework/peer/transfer.h \
    framework/peer/wire.h
