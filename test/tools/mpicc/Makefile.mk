check_PROGRAMS += test/tools/mpicc/mpicc_test
TESTS += test/tools/mpicc/mpicc_test
EXTRA_DIST += test/tools/mpicc/project
