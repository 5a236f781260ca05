coll_hier_tests = test/components/coll_hier/hosts_test test/components/coll_hier/scale_test
check_PROGRAMS += $(coll_hier_tests)
TESTS += $(coll_hier_tests)
test_components_coll_hier_hosts_test_SOURCES = test/components/coll_hier/hosts_test.c \
    tools/check/coll_trial.c
