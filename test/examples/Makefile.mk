check_PROGRAMS += test/examples/programs_test
TESTS += test/examples/programs_test
