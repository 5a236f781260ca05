mpilib_LTLIBRARIES += mpi/libmpi.la mpi/libmpifort.la mpi/libmpich.la mpi/libmpichfort.la
EXTRA_DIST += mpi/mpich/constants.awk mpi/mpich/constants.tsv mpi/mpich/extensions.txt
CLEANFILES += mpi/mpich/constants.h

mpi_libmpi_la_SOURCES = \
    mpi/mpich/c.c \
    mpi/mpich/commons.c mpi/mpich/commons.h \
    mpi/mpich/dialect.c mpi/mpich/dialect.h \
    mpi/mpich/fortran.c
mpi_libmpi_la_SHORTNAME = mpich
mpi_libmpi_la_CPPFLAGS = $(BINDING_CPPFLAGS)
mpi_libmpi_la_LDFLAGS = -version-info 12
mpi_libmpi_la_LIBADD = mpi/libmpi_abi.la
mpi_libmpi_la_DEPENDENCIES =
$(mpi_libmpi_la_OBJECTS): | mpi/include/mpi.h mpi/mpich/constants.h $(binding_generated)

mpi/mpich/constants.h: mpi/mpich/constants.awk mpi/abi/constants.tsv mpi/mpich/constants.tsv
	$(run_awk)

mpi_libmpifort_la_SOURCES = mpi/mpich/alias.c
mpi_libmpifort_la_LDFLAGS = -version-info 12
mpi_libmpifort_la_LIBADD = mpi/libmpi.la
mpi_libmpich_la_SOURCES = mpi/mpich/alias.c
mpi_libmpich_la_LDFLAGS = -version-info 12
mpi_libmpich_la_LIBADD = mpi/libmpi.la
mpi_libmpichfort_la_SOURCES = mpi/mpich/alias.c
mpi_libmpichfort_la_LDFLAGS = -version-info 12
mpi_libmpichfort_la_LIBADD = mpi/libmpi.la

# The variable keeps Automake from taking this for the library's rule.
mpich_library = mpi/libmpi.la
$(mpich_library): | mpi/libmpi_abi.la

# These are for running programs, not for linking them: -lmpi would not match Onward's mpi.h.
install-data-hook:
	cd $(DESTDIR)$(mpilibdir) && rm -f libmpi.so libmpifort.so libmpich.so libmpichfort.so
