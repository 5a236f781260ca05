libonward_la_SOURCES += \
    framework/btl/proof.c \
    framework/btl/routes.c \
    framework/btl/routes.h \
    framework/btl/wireup.c
