libonward_la_SOURCES += \
    framework/coll/algorithms.h \
    framework/coll/collective.c \
    framework/coll/common.c \
    framework/coll/execute.c \
    framework/coll/group.c \
    framework/coll/group.h \
    framework/coll/move.c \
    framework/coll/operations.c \
    framework/coll/place.c \
    framework/coll/place.h \
    framework/coll/plan.c \
    framework/coll/plan.h \
    framework/coll/reduce.c
