check_PROGRAMS += test/components/btl_self/self_test
TESTS += test/components/btl_self/self_test
