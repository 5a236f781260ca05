check_PROGRAMS += test/components/trace_timeline/timeline_test test/components/trace_timeline/job
TESTS += test/components/trace_timeline/timeline_test
EXTRA_DIST += test/components/trace_timeline/strict.py
test_components_trace_timeline_timeline_test_SOURCES = \
    test/components/trace_timeline/timeline_test.c $(RUN_HARNESS)
test_components_trace_timeline_job_LDADD = mpi/libmpi_abi.la libonward.la
