MCA_TESTS = \
    test/framework/mca/text_test \
    test/framework/mca/framework_test \
    test/framework/mca/job_test
check_PROGRAMS += $(MCA_TESTS)
TESTS += $(MCA_TESTS)
EXTRA_DIST += test/framework/mca/ctypes_job.py

# The parsers are private to the library, so their test compiles them itself.
test_framework_mca_text_test_SOURCES = test/framework/mca/text_test.c \
    framework/mca/file.c framework/mca/value.c
test_framework_mca_text_test_CPPFLAGS = $(PRIVATE_CPPFLAGS)

DEMO_SOURCES = test/framework/mca/demo.c test/framework/mca/demo.h
test_framework_mca_framework_test_SOURCES = test/framework/mca/framework_test.c $(DEMO_SOURCES)
test_framework_mca_job_test_SOURCES = test/framework/mca/job_test.c $(DEMO_SOURCES)
test_framework_mca_job_test_LDADD = $(MPI_TEST_LIBS)

# -rpath makes Libtool build a shared library although it is never installed. Without -z now, as a
# careless author would link it.
DEMO_FLAGS = -module -avoid-version -rpath /nowhere
check_LTLIBRARIES += \
    test/framework/mca/mca_demo_red.la \
    test/framework/mca/mca_demo_green.la \
    test/framework/mca/mca_demo_blue.la \
    test/framework/mca/mca_demo_future.la \
    test/framework/mca/mca_demo_unresolved.la

test_framework_mca_mca_demo_red_la_SOURCES = test/framework/mca/sample_component.c
test_framework_mca_mca_demo_red_la_CPPFLAGS = $(AM_CPPFLAGS) -DNAME=red
test_framework_mca_mca_demo_red_la_LDFLAGS = $(DEMO_FLAGS)
test_framework_mca_mca_demo_red_la_LIBADD = libonward.la

test_framework_mca_mca_demo_green_la_SOURCES = test/framework/mca/sample_component.c
test_framework_mca_mca_demo_green_la_CPPFLAGS = $(AM_CPPFLAGS) -DNAME=green -DPRIORITY=20
test_framework_mca_mca_demo_green_la_LDFLAGS = $(DEMO_FLAGS)
test_framework_mca_mca_demo_green_la_LIBADD = libonward.la

test_framework_mca_mca_demo_blue_la_SOURCES = test/framework/mca/sample_component.c
test_framework_mca_mca_demo_blue_la_CPPFLAGS = $(AM_CPPFLAGS) -DNAME=blue
test_framework_mca_mca_demo_blue_la_LDFLAGS = $(DEMO_FLAGS)
test_framework_mca_mca_demo_blue_la_LIBADD = libonward.la

test_framework_mca_mca_demo_future_la_SOURCES = test/framework/mca/sample_component.c
test_framework_mca_mca_demo_future_la_CPPFLAGS = $(AM_CPPFLAGS) -DNAME=future -DABI=99
test_framework_mca_mca_demo_future_la_LDFLAGS = $(DEMO_FLAGS)
test_framework_mca_mca_demo_future_la_LIBADD = libonward.la

test_framework_mca_mca_demo_unresolved_la_SOURCES = test/framework/mca/sample_component.c
test_framework_mca_mca_demo_unresolved_la_CPPFLAGS = $(AM_CPPFLAGS) -DNAME=unresolved -DUNRESOLVED
test_framework_mca_mca_demo_unresolved_la_LDFLAGS = $(DEMO_FLAGS)
test_framework_mca_mca_demo_unresolved_la_LIBADD = libonward.la
test_framework_mca_mca_demo_unresolved_la_CFLAGS = $(AM_CFLAGS) -fplt
