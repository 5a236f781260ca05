check_PROGRAMS += test/tools/check/check_test
TESTS += test/tools/check/check_test

# -rpath makes Libtool build a shared object, although it is never installed.
check_LTLIBRARIES += test/tools/check/mca_btl_broken.la test/tools/check/mca_progress_broken.la
test_tools_check_mca_btl_broken_la_SOURCES = test/tools/check/btl_broken.c \
    examples/btl_unix/btl_unix.c
test_tools_check_mca_btl_broken_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_btl_broken_la_LIBADD = libonward.la
test_tools_check_mca_progress_broken_la_SOURCES = test/tools/check/progress_broken.c
test_tools_check_mca_progress_broken_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_progress_broken_la_LIBADD = libonward.la
