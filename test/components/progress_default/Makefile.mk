check_PROGRAMS += test/components/progress_default/default_test
TESTS += test/components/progress_default/default_test
