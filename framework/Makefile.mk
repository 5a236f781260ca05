lib_LTLIBRARIES += libonward.la
libonward_la_CPPFLAGS = $(PRIVATE_CPPFLAGS) $(HWLOC_CFLAGS) $(EVENT_CFLAGS) \
    -DONWARD_SYSCONFDIR='"$(sysconfdir)"' -include onward/untraced.h
libonward_la_LDFLAGS = -version-info 1:0:1 -Wl,-Bsymbolic-functions \
    -Wl,--version-script=$(srcdir)/framework/libonward.map
libonward_la_LIBADD = -lltdl $(HWLOC_LIBS) $(EVENT_LIBS)
libonward_la_SOURCES =
EXTRA_DIST += framework/libonward.map

include_HEADERS = framework/include/onward.h
pkginclude_HEADERS = \
    framework/include/onward/active.h \
    framework/include/onward/boot.h \
    framework/include/onward/btl.h \
    framework/include/onward/coll.h \
    framework/include/onward/coll_plan.h \
    framework/include/onward/component.h \
    framework/include/onward/copy.h \
    framework/include/onward/group.h \
    framework/include/onward/hang.h \
    framework/include/onward/inspect.h \
    framework/include/onward/launch.h \
    framework/include/onward/list.h \
    framework/include/onward/mca.h \
    framework/include/onward/message.h \
    framework/include/onward/param.h \
    framework/include/onward/progress.h \
    framework/include/onward/request.h \
    framework/include/onward/rma.h \
    framework/include/onward/runtime.h \
    framework/include/onward/schedule.h \
    framework/include/onward/segment.h \
    framework/include/onward/spin.h \
    framework/include/onward/status.h \
    framework/include/onward/strategy.h \
    framework/include/onward/topology.h \
    framework/include/onward/trace.h \
    framework/include/onward/untraced.h

include framework/util/Makefile.mk
include framework/mca/Makefile.mk
include framework/trace/Makefile.mk
include framework/progress/Makefile.mk
include framework/request/Makefile.mk
include framework/boot/Makefile.mk
include framework/segment/Makefile.mk
include framework/btl/Makefile.mk
include framework/peer/Makefile.mk
include framework/message/Makefile.mk
include framework/active/Makefile.mk
include framework/rma/Makefile.mk
include framework/group/Makefile.mk
include framework/coll/Makefile.mk
include framework/window/Makefile.mk
include framework/hang/Makefile.mk
include framework/runtime/Makefile.mk
