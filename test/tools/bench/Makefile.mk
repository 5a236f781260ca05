check_PROGRAMS += test/tools/bench/bench_test
TESTS += test/tools/bench/bench_test
