# A test of the front links with these; test/mpi/support.h shows how to write its scenarios.
MPI_TEST_LIBS = mpi/libmpi_abi.la $(LDADD)
EXTRA_DIST += test/mpi/support.h test/mpi/packaged

check_PROGRAMS += test/mpi/core_test test/mpi/datatype_test test/mpi/message_test
TESTS += test/mpi/core_test test/mpi/datatype_test test/mpi/message_test
test_mpi_core_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_datatype_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_message_test_LDADD = $(MPI_TEST_LIBS)

check_PROGRAMS += test/mpi/coll_test test/mpi/comm_test
TESTS += test/mpi/coll_test test/mpi/comm_test
test_mpi_coll_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_comm_test_LDADD = $(MPI_TEST_LIBS)
check_PROGRAMS += test/mpi/coll_forms_test test/mpi/coll_thread_test test/mpi/topology_test
TESTS += test/mpi/coll_forms_test test/mpi/coll_thread_test test/mpi/topology_test
test_mpi_coll_forms_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_coll_thread_test_LDADD = $(MPI_TEST_LIBS) -lm
test_mpi_topology_test_LDADD = $(MPI_TEST_LIBS)

check_PROGRAMS += test/mpi/file_test test/mpi/file_thread_test
TESTS += test/mpi/file_test test/mpi/file_thread_test
test_mpi_file_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_file_thread_test_LDADD = $(MPI_TEST_LIBS)

check_PROGRAMS += test/mpi/handle_thread_test test/mpi/mpich_test
TESTS += test/mpi/handle_thread_test test/mpi/mpich_test
test_mpi_handle_thread_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_mpich_test_LDADD = mpi/libmpi.la $(LDADD)

include test/mpi/fortran/Makefile.mk

check_PROGRAMS += test/mpi/ext_test test/mpi/partitioned_test test/mpi/session_test
TESTS += test/mpi/ext_test test/mpi/partitioned_test test/mpi/session_test
test_mpi_ext_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_partitioned_test_LDADD = $(MPI_TEST_LIBS)
test_mpi_session_test_LDADD = $(MPI_TEST_LIBS)

check_PROGRAMS += test/mpi/tool_thread_test
TESTS += test/mpi/tool_thread_test
test_mpi_tool_thread_test_LDADD = $(MPI_TEST_LIBS)
