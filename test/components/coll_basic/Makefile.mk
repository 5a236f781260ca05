check_PROGRAMS += test/components/coll_basic/algorithms_test
TESTS += test/components/coll_basic/algorithms_test
