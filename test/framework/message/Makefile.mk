check_PROGRAMS += test/framework/message/match_test
TESTS += test/framework/message/match_test
check_PROGRAMS += test/framework/message/message_test
TESTS += test/framework/message/message_test
check_PROGRAMS += test/framework/message/traffic_test
TESTS += test/framework/message/traffic_test
check_PROGRAMS += test/framework/message/message_thread_test
TESTS += test/framework/message/message_thread_test
test_framework_message_match_test_SOURCES = test/framework/message/match_test.c \
    framework/message/posted.c framework/message/unexpected.c
test_framework_message_match_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)
check_PROGRAMS += test/framework/message/wire_test
TESTS += test/framework/message/wire_test
test_framework_message_wire_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)
