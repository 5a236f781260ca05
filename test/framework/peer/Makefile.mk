check_PROGRAMS += test/framework/peer/credit_test
TESTS += test/framework/peer/credit_test
check_PROGRAMS += test/framework/peer/failure_test
TESTS += test/framework/peer/failure_test
check_PROGRAMS += test/framework/peer/pipeline_test
TESTS += test/framework/peer/pipeline_test
