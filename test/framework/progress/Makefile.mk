progress_tests = \
    test/framework/progress/callback_test \
    test/framework/progress/helper_thread_test \
    test/framework/progress/loop_test \
    test/framework/progress/model_test \
    test/framework/progress/thread_test \
    test/framework/progress/yield_test
check_PROGRAMS += $(progress_tests)
TESTS += $(progress_tests)
EXTRA_DIST += test/framework/progress/hand_off.pml test/framework/progress/sleep.pml
stage = test/framework/progress/stage.c test/framework/progress/stage.h
test_framework_progress_thread_test_SOURCES = test/framework/progress/thread_test.c $(stage)
test_framework_progress_helper_thread_test_SOURCES = \
    test/framework/progress/helper_thread_test.c $(stage)
