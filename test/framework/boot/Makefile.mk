check_PROGRAMS += test/framework/boot/hosts_test test/framework/boot/scale_test
TESTS += test/framework/boot/hosts_test test/framework/boot/scale_test
test_framework_boot_scale_test_LDADD = mpi/libmpi_abi.la $(LDADD)
EXTRA_DIST += test/framework/boot/simulation.h

SIMULATORS = test/framework/boot/mca_boot_simulated.la test/framework/boot/mca_coll_simulated.la
check_LTLIBRARIES += $(SIMULATORS)
EXTRA_test_framework_boot_scale_test_DEPENDENCIES = $(SIMULATORS)
test_framework_boot_mca_boot_simulated_la_SOURCES = test/framework/boot/boot_simulated.c
test_framework_boot_mca_boot_simulated_la_CPPFLAGS = $(PRIVATE_CPPFLAGS)
test_framework_boot_mca_boot_simulated_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_framework_boot_mca_boot_simulated_la_LIBADD = libonward.la
test_framework_boot_mca_coll_simulated_la_SOURCES = test/framework/boot/coll_simulated.c
test_framework_boot_mca_coll_simulated_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_framework_boot_mca_coll_simulated_la_LIBADD = libonward.la
