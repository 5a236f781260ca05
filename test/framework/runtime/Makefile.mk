check_PROGRAMS += test/framework/runtime/abort_test test/framework/runtime/runtime_test
TESTS += test/framework/runtime/abort_test test/framework/runtime/runtime_test
