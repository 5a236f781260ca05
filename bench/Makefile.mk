# bench/compare, bench/delayed and bench/survey build these themselves, once for each library.
EXTRA_DIST += bench/bare.c bench/cases.c bench/timing.h bench/calls/collectives.c \
    bench/calls/files.c bench/calls/main.c bench/calls/messages.c bench/calls/state.c \
    bench/calls/survey.h bench/calls/types.c bench/calls/windows.c
EXTRA_DIST += bench/hosts/board.h bench/hosts/links.c bench/hosts/plans.c bench/hosts/tally.h \
    bench/hosts/timed.c
EXTRA_DIST += bench/compare bench/delayed bench/libraries.py bench/plot bench/survey

check_PROGRAMS += bench/scale
bench_scale_LDADD = libonward.la
scale: all bench/scale
	bench/scale tools/onward-run
.PHONY: scale
