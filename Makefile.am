ACLOCAL_AMFLAGS = -I m4

# Everything sees the installed headers. Only the library and unit tests see the private ones.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/framework/include
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-plt $(WARNINGS) $(SANITIZE)
# Pairing up scalars reads wide what was just stored narrow, which stalls the path of a message.
AM_CFLAGS += -fno-tree-slp-vectorize
# So that cleanups run when a C++ exception passes through.
AM_CFLAGS += -fexceptions
PRIVATE_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/framework
COMPONENT_FLAGS = -module -avoid-version -Wl,-z,now

# Most programs are tests, so these defaults suit them: test/x/y_test needs only to be listed.
# A program that is installed sets its own _LDFLAGS and _LDADD.
AM_CPPFLAGS += -iquote $(srcdir)/test $(CMOCKA_CFLAGS)
AM_LDFLAGS = -no-install
LDADD = test/libsupport.la libonward.la $(CMOCKA_LIBS)

componentdir = $(libdir)/onward
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = onward.pc

bin_PROGRAMS =
bin_SCRIPTS =
lib_LTLIBRARIES =
component_LTLIBRARIES =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
dist_man_MANS =
nobase_dist_doc_DATA = CHANGELOG.md
TESTS =
BUILT_SOURCES =
CLEANFILES =
LINT_FLAGS =
EXTRA_DIST = autogen.sh dev test/repeat test/emulate test/portable CONTRIBUTING.md test/release test/release_ring.c

# A recipe: runs the .awk prerequisites on the others.
run_awk = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
    $(AWK) $(awk_options) $(patsubst %.awk,-f %.awk,$^) >$@.new && mv $@.new $@

include framework/Makefile.mk
include components/Makefile.mk
include mpi/Makefile.mk
include tools/Makefile.mk
include examples/Makefile.mk
include bench/Makefile.mk
include docs/Makefile.mk
include debian/Makefile.mk
include test/Makefile.mk

# For `./dev lint`: one set of flags under which every source file compiles.
LINT_FLAGS += -std=c11 -D_GNU_SOURCE -I$(abs_srcdir)/framework/include -I$(abs_srcdir)/framework \
    -iquote $(abs_srcdir)/test $(HWLOC_CFLAGS) $(EVENT_CFLAGS) $(FABRIC_CFLAGS) $(PMIX_CFLAGS) \
    -DPACKAGE_VERSION=\"\" -DONWARD_SYSCONFDIR=\"\" -DBUILD_DIR=\"\" -DSOURCE_DIR=\"\"
print-tests:
	@echo $(TESTS)
print-lint-flags:
	@echo $(LINT_FLAGS)
