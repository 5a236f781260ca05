check_PROGRAMS += test/framework/trace/trace_thread_test
TESTS += test/framework/trace/trace_thread_test
test_framework_trace_trace_thread_test_LDADD = $(MPI_TEST_LIBS)
check_LTLIBRARIES += test/framework/trace/mca_trace_audit.la
test_framework_trace_mca_trace_audit_la_SOURCES = test/framework/trace/trace_audit.c
test_framework_trace_mca_trace_audit_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_framework_trace_mca_trace_audit_la_LIBADD = libonward.la
