bin_PROGRAMS += tools/onward-run
tools_onward_run_SOURCES = \
    tools/run/bind.c \
    tools/run/job.c \
    tools/run/links.c \
    tools/run/main.c \
    tools/run/mpi.c \
    tools/run/output.c \
    tools/run/run.h \
    tools/run/spawn.c
tools_onward_run_LDFLAGS =
tools_onward_run_LDADD = libonward.la
dist_man_MANS += tools/run/onward-run.1
