check_PROGRAMS += test/framework/runtime/runtime_test
TESTS += test/framework/runtime/runtime_test
