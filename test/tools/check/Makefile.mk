check_PROGRAMS += test/tools/check/bundled_test test/tools/check/check_test
TESTS += test/tools/check/bundled_test test/tools/check/check_test
test_tools_check_bundled_test_CPPFLAGS = $(AM_CPPFLAGS)
if HAVE_FABRIC
test_tools_check_bundled_test_CPPFLAGS += -DWITH_FABRIC
endif

# -rpath makes Libtool build a shared object, although it is never installed.
check_LTLIBRARIES += test/tools/check/mca_btl_broken.la test/tools/check/mca_progress_broken.la
test_tools_check_mca_btl_broken_la_SOURCES = test/tools/check/btl_broken.c \
    examples/btl_unix/btl_unix.c
test_tools_check_mca_btl_broken_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_btl_broken_la_LIBADD = libonward.la
check_LTLIBRARIES += test/tools/check/mca_btl_layered.la
test_tools_check_mca_btl_layered_la_SOURCES = test/tools/check/btl_layered.c
test_tools_check_mca_btl_layered_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_btl_layered_la_LIBADD = libonward.la
test_tools_check_mca_progress_broken_la_SOURCES = test/tools/check/progress_broken.c
test_tools_check_mca_progress_broken_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_progress_broken_la_LIBADD = libonward.la
check_LTLIBRARIES += test/tools/check/mca_coll_broken.la
test_tools_check_mca_coll_broken_la_SOURCES = test/tools/check/coll_broken.c
test_tools_check_mca_coll_broken_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_coll_broken_la_LIBADD = libonward.la
check_LTLIBRARIES += test/tools/check/mca_trace_broken.la
test_tools_check_mca_trace_broken_la_SOURCES = test/tools/check/trace_broken.c
test_tools_check_mca_trace_broken_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath $(componentdir)
test_tools_check_mca_trace_broken_la_LIBADD = libonward.la
