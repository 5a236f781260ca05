check_PROGRAMS += test/framework/active/active_test
TESTS += test/framework/active/active_test
