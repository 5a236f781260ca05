check_PROGRAMS += test/components/progress_async/async_thread_test
TESTS += test/components/progress_async/async_thread_test
check_PROGRAMS += test/components/progress_async/sleep_model_test
TESTS += test/components/progress_async/sleep_model_test
EXTRA_DIST += test/components/progress_async/sleep.pml
