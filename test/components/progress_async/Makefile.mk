check_PROGRAMS += test/components/progress_async/async_thread_test
TESTS += test/components/progress_async/async_thread_test
