check_PROGRAMS += test/framework/btl/routes_test
TESTS += test/framework/btl/routes_test
check_LTLIBRARIES += test/framework/btl/mca_btl_refusing.la
test_framework_btl_mca_btl_refusing_la_SOURCES = test/framework/btl/btl_refusing.c
test_framework_btl_mca_btl_refusing_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_framework_btl_mca_btl_refusing_la_LIBADD = libonward.la
