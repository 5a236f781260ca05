# The library and its header have folders of their own, so that they shadow no other MPI.
mpilibdir = $(libdir)/onward-mpi
mpiincludedir = $(includedir)/onward-mpi
mpilib_LTLIBRARIES = mpi/libmpi_abi.la
nodist_mpiinclude_HEADERS = mpi/include/mpi.h

mpi_libmpi_abi_la_SOURCES = \
    mpi/core/attribute.c mpi/core/attribute.h \
    mpi/core/environment.c \
    mpi/core/error.c mpi/core/error.h \
    mpi/core/error_class.c \
    mpi/core/front.h \
    mpi/core/handle.c \
    mpi/core/info.c mpi/core/info.h \
    mpi/core/init.c \
    mpi/datatype/build.c mpi/datatype/build.h \
    mpi/datatype/construct.c \
    mpi/datatype/datatype.c mpi/datatype/datatype.h \
    mpi/datatype/pack.c \
    mpi/datatype/predefined.c \
    mpi/datatype/stream.c \
    mpi/message/buffered.c \
    mpi/message/persistent.c \
    mpi/message/probe.c \
    mpi/message/request.c mpi/message/request.h \
    mpi/message/sendrecv.c \
    mpi/message/status.c \
    mpi/message/transfer.c mpi/message/transfer.h \
    mpi/message/wait.c
include mpi/comm/Makefile.mk
include mpi/coll/Makefile.mk

nodist_mpi_libmpi_abi_la_SOURCES = mpi/stubs.c
mpi_libmpi_abi_la_SHORTNAME = mpi
mpi_libmpi_abi_la_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir) -include $(@D)/$(<F:.c=.weak.h)
mpi_libmpi_abi_la_LDFLAGS = -version-info 1:0:0 -Wl,-Bsymbolic-functions
mpi_libmpi_abi_la_LIBADD = libonward.la
AM_CPPFLAGS += -Impi/include
LINT_FLAGS += -isystem $(abs_builddir)/mpi/include -iquote $(abs_srcdir)

# mpi/abi/README.md explains what is generated.
mpi_written = $(filter %.c,$(mpi_libmpi_abi_la_SOURCES))
mpi_generated = mpi/include/mpi.h mpi/stubs.c mpi/stubs.weak.h $(mpi_written:.c=.weak.h)
BUILT_SOURCES += mpi/include/mpi.h
CLEANFILES += $(mpi_generated)
EXTRA_DIST += mpi/abi/README.md mpi/abi/constants.tsv mpi/abi/functions.tsv mpi/abi/mpi.h.in \
    mpi/abi/header.awk mpi/abi/stubs.awk mpi/abi/weak.awk
run_awk = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -f $^ >$@.new && mv $@.new $@

mpi/include/mpi.h: mpi/abi/header.awk mpi/abi/constants.tsv mpi/abi/functions.tsv mpi/abi/mpi.h.in
	$(run_awk)
mpi/stubs.c: mpi/abi/stubs.awk $(mpi_written) mpi/abi/functions.tsv
	$(run_awk)
mpi/%.weak.h: mpi/abi/weak.awk mpi/%.c
	$(run_awk)
$(mpi_libmpi_abi_la_OBJECTS): | $(mpi_generated)

# Installing links the library again, against the installed libonward.
install_mpi = install-mpilibLTLIBRARIES
$(install_mpi): install-libLTLIBRARIES

# onward-run looks for the folder beside libonward. This link puts it there in the build tree too.
all-local: mpi-link
.PHONY: mpi-link
mpi-link: libonward.la
	@test -L .libs/onward-mpi || $(LN_S) ../mpi/.libs .libs/onward-mpi
