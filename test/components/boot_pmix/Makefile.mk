EXTRA_DIST += test/cluster
if HAVE_PMIX
check_PROGRAMS += test/components/boot_pmix/mpirun_test test/components/boot_pmix/job
TESTS += test/components/boot_pmix/mpirun_test
endif
