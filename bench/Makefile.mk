# bench/compare builds these itself, once for each library.
EXTRA_DIST += bench/bare.c bench/cases.c bench/compare bench/plot

check_PROGRAMS += bench/scale
bench_scale_LDADD = libonward.la
scale: all bench/scale
	bench/scale tools/onward-run
.PHONY: scale
