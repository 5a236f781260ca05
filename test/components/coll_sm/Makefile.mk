check_PROGRAMS += test/components/coll_sm/coll_sm_test
TESTS += test/components/coll_sm/coll_sm_test
