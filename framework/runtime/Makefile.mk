libonward_la_SOURCES += \
    framework/runtime/abort.c \
    framework/runtime/counters.c \
    framework/runtime/finalize.c \
    framework/runtime/init.c \
    framework/runtime/job.h \
    framework/runtime/launcher.c \
    framework/runtime/tracers.c

nodist_libonward_la_SOURCES = framework/runtime/calls.c
CLEANFILES += framework/runtime/calls.c
EXTRA_DIST += framework/runtime/calls.awk
framework/runtime/calls.c: framework/runtime/calls.awk $(pkginclude_HEADERS)
	$(run_awk)
