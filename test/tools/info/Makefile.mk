check_PROGRAMS += test/tools/info/info_test
TESTS += test/tools/info/info_test
test_tools_info_info_test_SOURCES = test/tools/info/info_test.c $(DEMO_SOURCES)
