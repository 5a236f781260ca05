check_PROGRAMS += test/components/btl_sm/sm_test
TESTS += test/components/btl_sm/sm_test
check_PROGRAMS += test/components/btl_sm/address_test
TESTS += test/components/btl_sm/address_test
check_PROGRAMS += test/components/btl_sm/watched_test
TESTS += test/components/btl_sm/watched_test
test_components_btl_sm_watched_test_SOURCES = test/components/btl_sm/watched_test.c $(RUN_HARNESS)
EXTRA_DIST += test/components/btl_sm/watched.c
