check_PROGRAMS += test/framework/btl/routes_test
TESTS += test/framework/btl/routes_test
