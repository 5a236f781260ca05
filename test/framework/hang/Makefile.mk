EXTRA_DIST += test/framework/hang/log.h test/framework/hang/waves.pml
check_PROGRAMS += test/framework/hang/deadlock_test test/framework/hang/healthy_test
TESTS += test/framework/hang/deadlock_test test/framework/hang/healthy_test
test_framework_hang_deadlock_test_LDADD = mpi/libmpi_abi.la $(LDADD)
test_framework_hang_healthy_test_LDADD = mpi/libmpi_abi.la $(LDADD)
