coll_tests = \
    test/framework/coll/collective_test \
    test/framework/coll/failure_test \
    test/framework/coll/group_test \
    test/framework/coll/operations_test \
    test/framework/coll/plan_test
check_PROGRAMS += $(coll_tests)
TESTS += $(coll_tests)
test_framework_coll_collective_test_SOURCES = test/framework/coll/collective_test.c \
    tools/check/coll_trial.c
test_framework_coll_failure_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)
test_framework_coll_plan_test_LDADD = $(LDADD) -lm
