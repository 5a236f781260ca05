check_PROGRAMS += test/components/trace_stats/figures_test test/components/trace_stats/job_test
TESTS += test/components/trace_stats/figures_test test/components/trace_stats/job_test
test_components_trace_stats_figures_test_SOURCES = test/components/trace_stats/figures_test.c \
    components/trace_stats/record.c components/trace_stats/screen.c \
    components/trace_stats/summary.c
test_components_trace_stats_figures_test_CPPFLAGS = $(AM_CPPFLAGS)
test_components_trace_stats_job_test_LDADD = $(MPI_TEST_LIBS)
