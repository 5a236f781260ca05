rma_tests = test/framework/rma/model_thread_test test/framework/rma/rma_test
check_PROGRAMS += $(rma_tests)
TESTS += $(rma_tests)
EXTRA_DIST += test/framework/rma/setting.h
if HAVE_FABRIC
test_framework_rma_model_thread_test_CPPFLAGS = $(AM_CPPFLAGS) -DWITH_FABRIC
endif

check_PROGRAMS += test/mpi/window_test
TESTS += test/mpi/window_test
test_mpi_window_test_LDADD = $(MPI_TEST_LIBS)
