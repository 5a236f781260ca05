progress_tests = \
    test/framework/progress/callback_test \
    test/framework/progress/loop_test \
    test/framework/progress/thread_test
check_PROGRAMS += $(progress_tests)
TESTS += $(progress_tests)
