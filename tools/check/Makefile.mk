bin_PROGRAMS += tools/onward-check
tools_onward_check_SOURCES = \
    tools/check/btl_rules.c \
    tools/check/check.h \
    tools/check/coll_rules.c \
    tools/check/coll_trial.c \
    tools/check/coll_trial.h \
    tools/check/endpoint.c \
    tools/check/endpoint.h \
    tools/check/engine.c \
    tools/check/engine.h \
    tools/check/hosts.c \
    tools/check/loss_rules.c \
    tools/check/main.c \
    tools/check/process.c \
    tools/check/progress_rules.c \
    tools/check/rma_rules.c \
    tools/check/runner.c \
    tools/check/trace_rules.c \
    tools/check/transfer.c \
    tools/check/waiter_rules.c
tools_onward_check_LDFLAGS =
tools_onward_check_LDADD = libonward.la
dist_man_MANS += tools/check/onward-check.1
