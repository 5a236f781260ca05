libonward_la_SOURCES += \
    framework/btl/routes.c \
    framework/btl/routes.h
