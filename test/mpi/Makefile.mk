# A test of the front links with these; test/mpi/support.h shows how to write its scenarios.
MPI_TEST_LIBS = mpi/libmpi_abi.la $(LDADD)
EXTRA_DIST += test/mpi/support.h

check_PROGRAMS += test/mpi/core_test
TESTS += test/mpi/core_test
test_mpi_core_test_LDADD = $(MPI_TEST_LIBS)
