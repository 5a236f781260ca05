# A copy of the component whose Myrinet driver runs on a stand-in for the library. It has the
# libfabric driver too, where that is built.
check_LTLIBRARIES += test/components/btl_mx/libstandin.la test/components/btl_mx/mca_btl_mx.la
STANDIN_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/test/components/btl_mx/standin
LINT_FLAGS += -I$(abs_srcdir)/test/components/btl_mx/standin

test_components_btl_mx_libstandin_la_SOURCES = test/components/btl_mx/standin/standin.c \
    test/components/btl_mx/standin/standin.h test/components/btl_mx/standin/myriexpress.h \
    test/components/btl_mx/standin/mx_extensions.h
test_components_btl_mx_libstandin_la_CFLAGS = $(AM_CFLAGS) -fvisibility=default
test_components_btl_mx_libstandin_la_LDFLAGS = -avoid-version -rpath /nowhere

test_components_btl_mx_mca_btl_mx_la_SOURCES = $(MX_ENGINE) components/btl_mx/myrinet.c
test_components_btl_mx_mca_btl_mx_la_CPPFLAGS = $(STANDIN_CPPFLAGS) -DWITH_MYRINET
test_components_btl_mx_mca_btl_mx_la_LDFLAGS = $(COMPONENT_FLAGS) -rpath /nowhere
test_components_btl_mx_mca_btl_mx_la_LIBADD = libonward.la test/components/btl_mx/libstandin.la

MX_RIG = test/components/btl_mx/rig.c test/components/btl_mx/rig.h
MX_TEST_LDADD = $(LDADD) test/components/btl_mx/libstandin.la

check_PROGRAMS += test/components/btl_mx/engine_test test/components/btl_mx/job_test
TESTS += test/components/btl_mx/engine_test test/components/btl_mx/job_test
test_components_btl_mx_engine_test_SOURCES = test/components/btl_mx/engine_test.c $(MX_RIG)
test_components_btl_mx_engine_test_LDADD = $(MX_TEST_LDADD)
test_components_btl_mx_job_test_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS)
test_components_btl_mx_job_test_LDADD = $(MX_TEST_LDADD) $(HWLOC_LIBS)

if HAVE_FABRIC
test_components_btl_mx_mca_btl_mx_la_SOURCES += $(MX_FABRIC)
test_components_btl_mx_mca_btl_mx_la_CPPFLAGS += -DWITH_FABRIC $(FABRIC_CFLAGS) $(HWLOC_CFLAGS)
test_components_btl_mx_mca_btl_mx_la_LIBADD += -ldl $(HWLOC_LIBS)
test_components_btl_mx_job_test_CPPFLAGS += -DWITH_FABRIC

check_LTLIBRARIES += test/components/btl_mx/libstrict-fi.la
test_components_btl_mx_libstrict_fi_la_SOURCES = test/components/btl_mx/strict_provider.c
test_components_btl_mx_libstrict_fi_la_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
test_components_btl_mx_libstrict_fi_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_components_btl_mx_libstrict_fi_la_LIBADD = $(FABRIC_LIBS)

check_PROGRAMS += test/components/btl_mx/fabric_test test/components/btl_mx/verbs_job
EXTRA_DIST += test/verbs
TESTS += test/components/btl_mx/fabric_test
test_components_btl_mx_fabric_test_SOURCES = test/components/btl_mx/fabric_test.c $(MX_RIG)
endif
