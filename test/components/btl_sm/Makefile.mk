check_PROGRAMS += test/components/btl_sm/sm_test
TESTS += test/components/btl_sm/sm_test
check_PROGRAMS += test/components/btl_sm/address_test
TESTS += test/components/btl_sm/address_test
