bin_PROGRAMS += tools/onward-run
tools_onward_run_SOURCES = \
    tools/run/bind.c \
    tools/run/environment.c \
    tools/run/hosts.c \
    tools/run/job.c \
    tools/run/links.c \
    tools/run/main.c \
    tools/run/options.c \
    tools/run/output.c \
    tools/run/remote.c \
    tools/run/run.h \
    tools/run/spawn.c \
    tools/run/timeline.c
tools_onward_run_LDFLAGS =
tools_onward_run_LDADD = libonward.la -ldl
dist_man_MANS += tools/run/onward-run.1

# It lies beside the MPI libraries, and goes into every process of a job: so it has no sanitizer.
# It holds Fortran's common blocks, so that libraries which are loaded apart share one copy.
mpilib_LTLIBRARIES += mpi/libonward-redirect.la
mpi_libonward_redirect_la_SOURCES = tools/run/redirect.c mpi/core/commons.c mpi/mpich/commons.c
mpi_libonward_redirect_la_CFLAGS = -std=c11 -fvisibility=hidden $(WARNINGS) \
    -DSANITIZED=$(if $(SANITIZE),1,0)
mpi_libonward_redirect_la_LDFLAGS = -module -avoid-version
mpi_libonward_redirect_la_LIBADD = -ldl
LINT_FLAGS += -DSANITIZED=0
