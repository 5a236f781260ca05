
check_PROGRAMS += test/framework/util/copy_test
TESTS += test/framework/util/copy_test
check_PROGRAMS += test/framework/util/util_test
TESTS += test/framework/util/util_test
test_framework_util_util_test_SOURCES = test/framework/util/util_test.c framework/util/pool.c
test_framework_util_util_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)
check_PROGRAMS += test/framework/util/quota_test test/framework/util/topology_test
TESTS += test/framework/util/quota_test test/framework/util/topology_test
test_framework_util_quota_test_SOURCES = test/framework/util/quota_test.c framework/util/quota.c
test_framework_util_quota_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)
