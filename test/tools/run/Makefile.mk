RUN_TESTS = \
    test/tools/run/death_test \
    test/tools/run/hosts_test \
    test/tools/run/launch_test \
    test/tools/run/redirect_test \
    test/tools/run/signals_test \
    test/tools/run/streams_test
check_PROGRAMS += $(RUN_TESTS) test/tools/run/rank
TESTS += $(RUN_TESTS)
RUN_HARNESS = test/tools/run/script.c test/tools/run/script.h
test_tools_run_death_test_SOURCES = test/tools/run/death_test.c $(RUN_HARNESS)
test_tools_run_hosts_test_SOURCES = test/tools/run/hosts_test.c $(RUN_HARNESS)
test_tools_run_launch_test_SOURCES = test/tools/run/launch_test.c $(RUN_HARNESS)
test_tools_run_redirect_test_SOURCES = test/tools/run/redirect_test.c $(RUN_HARNESS)
test_tools_run_streams_test_SOURCES = test/tools/run/streams_test.c $(RUN_HARNESS)
