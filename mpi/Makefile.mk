# The library and its header have folders of their own, so that they shadow no other MPI.
mpilibdir = $(libdir)/onward-mpi
mpiincludedir = $(includedir)/onward-mpi
mpilib_LTLIBRARIES = mpi/libmpi_abi.la
nodist_mpiinclude_HEADERS = mpi/include/mpi.h

mpi_libmpi_abi_la_SOURCES =
nodist_mpi_libmpi_abi_la_SOURCES = mpi/exports.c
include mpi/core/Makefile.mk
include mpi/datatype/Makefile.mk
include mpi/message/Makefile.mk
include mpi/comm/Makefile.mk
include mpi/coll/Makefile.mk
include mpi/window/Makefile.mk
include mpi/file/Makefile.mk
include mpi/session/Makefile.mk
include mpi/ext/Makefile.mk
include mpi/tool/Makefile.mk

mpi_libmpi_abi_la_SHORTNAME = mpi
mpi_libmpi_abi_la_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir) -iquote . \
    -include $(@D)/$(<F:.c=.hot.h)
mpi_libmpi_abi_la_LDFLAGS = -version-info 1:0:0 -Wl,-Bsymbolic-functions
mpi_libmpi_abi_la_LIBADD = libonward.la -lm
AM_CPPFLAGS += -Impi/include
LINT_FLAGS += -isystem $(abs_builddir)/mpi/include -iquote $(abs_srcdir) -iquote $(abs_builddir)

# mpi/abi/README.md explains what is generated.
mpi_expanded = $(filter-out mpi/exports.c,$(nodist_mpi_libmpi_abi_la_SOURCES))
mpi_sources = $(filter %.c,$(mpi_libmpi_abi_la_SOURCES) $(nodist_mpi_libmpi_abi_la_SOURCES))
mpi_generated = mpi/include/mpi.h mpi/include/mpi-ext.h \
    mpi/entries.h mpi/exports.c mpi/untraced.h $(mpi_expanded) $(mpi_sources:.c=.hot.h)
BUILT_SOURCES += mpi/include/mpi.h
CLEANFILES += $(mpi_generated)
EXTRA_DIST += mpi/abi/README.md mpi/abi/constants.tsv mpi/abi/functions.tsv mpi/abi/mpi.h.in \
    mpi/abi/calls.awk mpi/abi/entries.awk mpi/abi/exports.awk mpi/abi/header.awk mpi/abi/hot.awk \
    mpi/abi/table.awk mpi/abi/untraced.awk $(mpi_expanded:.c=.calls)

mpi/include/mpi.h: mpi/abi/header.awk mpi/abi/constants.tsv mpi/abi/functions.tsv mpi/abi/mpi.h.in
	$(run_awk)
mpi/entries.h: mpi/abi/table.awk mpi/abi/entries.awk mpi/abi/functions.tsv
	$(run_awk)
$(mpi_expanded): %.c: mpi/abi/table.awk mpi/abi/calls.awk mpi/abi/functions.tsv %.calls
	$(run_awk)
mpi/exports.c: mpi/abi/table.awk mpi/abi/exports.awk mpi/abi/functions.tsv
	$(run_awk)
mpi/%.hot.h: mpi/abi/table.awk mpi/abi/hot.awk mpi/abi/functions.tsv mpi/%.c
	$(run_awk)
mpi/untraced.h: mpi/abi/table.awk mpi/abi/untraced.awk mpi/abi/functions.tsv
	$(run_awk)
$(mpi_libmpi_abi_la_OBJECTS): | $(mpi_generated)

include mpi/binding/Makefile.mk
include mpi/mpich/Makefile.mk
include mpi/fortran/Makefile.mk

# Installing links the library again, against the installed libonward.
install_mpi = install-mpilibLTLIBRARIES
$(install_mpi): install-libLTLIBRARIES

# onward-run looks for the folder beside libonward. This link puts it there in the build tree too.
all-local: mpi-link
.PHONY: mpi-link
mpi-link: libonward.la
	@test -L .libs/onward-mpi || $(LN_S) ../mpi/.libs .libs/onward-mpi
