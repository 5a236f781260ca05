request_tests = \
    test/framework/request/direction_test \
    test/framework/request/request_test \
    test/framework/request/schedule_test \
    test/framework/request/thread_test
check_PROGRAMS += $(request_tests)
TESTS += $(request_tests)
test_framework_request_direction_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)
