bin_PROGRAMS += tools/onward-bench
tools_onward_bench_SOURCES = tools/bench/bench.h tools/bench/main.c tools/bench/measures.c
tools_onward_bench_LDFLAGS =
tools_onward_bench_LDADD = libonward.la
dist_man_MANS += tools/bench/onward-bench.1
