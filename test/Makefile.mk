EXTRA_DIST += test/support/leaks

if HAVE_CMOCKA
check_LTLIBRARIES += test/libsupport.la
test_libsupport_la_SOURCES = test/support/command.c test/support/job.c test/support/support.h
test_libsupport_la_SOURCES += test/support/engine.c test/support/engine.h
test_libsupport_la_LDFLAGS =
test_libsupport_la_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_DIR='"$(abs_builddir)"' \
    -DSOURCE_DIR='"$(abs_srcdir)"'
if HAVE_FABRIC
test_libsupport_la_CPPFLAGS += -DWITH_FABRIC
endif

include test/framework/segment/Makefile.mk
include test/framework/util/Makefile.mk
include test/framework/mca/Makefile.mk
include test/framework/trace/Makefile.mk
include test/framework/progress/Makefile.mk
include test/framework/request/Makefile.mk
include test/framework/boot/Makefile.mk
include test/framework/btl/Makefile.mk
include test/framework/peer/Makefile.mk
include test/framework/message/Makefile.mk
include test/framework/active/Makefile.mk
include test/framework/coll/Makefile.mk
include test/framework/rma/Makefile.mk
include test/framework/hang/Makefile.mk
include test/framework/runtime/Makefile.mk
include test/components/coll_basic/Makefile.mk
include test/components/coll_hier/Makefile.mk
include test/components/progress_default/Makefile.mk
include test/components/progress_async/Makefile.mk
include test/components/btl_self/Makefile.mk
include test/components/btl_sm/Makefile.mk
include test/components/btl_tcp/Makefile.mk
include test/components/btl_mx/Makefile.mk
include test/components/coll_sm/Makefile.mk
include test/components/trace_stats/Makefile.mk
include test/components/boot_local/Makefile.mk
include test/components/boot_pmi/Makefile.mk
include test/components/boot_pmix/Makefile.mk
include test/components/trace_timeline/Makefile.mk
include test/mpi/Makefile.mk
include test/tools/run/Makefile.mk
include test/tools/info/Makefile.mk
include test/tools/check/Makefile.mk
include test/tools/bench/Makefile.mk
include test/tools/mpicc/Makefile.mk
include test/examples/Makefile.mk
include test/soak/Makefile.mk
include test/fuzz/Makefile.mk
include test/faults/Makefile.mk
else
check-local:
	@echo 'The tests need cmocka: install libcmocka-dev and run configure again.' >&2; exit 1
endif
