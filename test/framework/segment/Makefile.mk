check_PROGRAMS += test/framework/segment/segment_test
TESTS += test/framework/segment/segment_test
