libonward_la_SOURCES += \
    framework/coll/chain.c \
    framework/coll/collective.c \
    framework/coll/common.c \
    framework/coll/construct.c \
    framework/coll/execute.c \
    framework/coll/operations.c \
    framework/coll/plan.c \
    framework/coll/plan.h \
    framework/coll/position.c \
    framework/coll/position.h \
    framework/coll/select.c \
    framework/coll/select.h \
    framework/coll/shape.c \
    framework/coll/shape.h \
    framework/coll/world.c \
    framework/coll/world.h
libonward_la_LIBADD += -lm
