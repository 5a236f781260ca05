EXTRA_DIST += test/cluster
if HAVE_PMIX
check_PROGRAMS += test/components/boot_pmix/mpirun_test test/components/boot_pmix/job
TESTS += test/components/boot_pmix/mpirun_test
test_components_boot_pmix_job_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS:-I%=-isystem %)
endif
