EXTRA_DIST += \
    test/framework/hang/during_init.h test/framework/hang/log.h test/framework/hang/waves.pml
check_PROGRAMS += test/framework/hang/deadlock_test test/framework/hang/healthy_test
TESTS += test/framework/hang/deadlock_test test/framework/hang/healthy_test
test_framework_hang_deadlock_test_LDADD = mpi/libmpi_abi.la $(LDADD)
test_framework_hang_healthy_test_LDADD = mpi/libmpi_abi.la $(LDADD)

check_PROGRAMS += test/framework/hang/fetch_test
TESTS += test/framework/hang/fetch_test
test_framework_hang_fetch_test_SOURCES = test/framework/hang/fetch_test.c $(RUN_HARNESS)
