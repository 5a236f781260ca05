EXTRA_DIST += mpi/fortran/modules.awk mpi/fortran/modules.f90.in mpi/fortran/mpif.h.in \
    mpi/fortran/sections.awk
mpi_libmpifort_abi_la_SHORTNAME = fortran

if HAVE_FORTRAN
mpilib_LTLIBRARIES += mpi/libmpifort_abi.la
fortran_modules = mpi/include/mpi.mod mpi/include/mpi_f08.mod mpi/include/onward_mpi_types.mod
nodist_mpiinclude_HEADERS += mpi/include/mpif.h $(fortran_modules)
CLEANFILES += mpi/include/mpif.h mpi/fortran/modules.f90 mpi/fortran/sections.inc \
    $(fortran_modules) $(notdir $(fortran_modules))

mpi_libmpifort_abi_la_SOURCES = mpi/fortran/binding.c mpi/fortran/section.h
nodist_mpi_libmpifort_abi_la_SOURCES = mpi/fortran/modules.f90
mpi_libmpifort_abi_la_CPPFLAGS = $(BINDING_CPPFLAGS) $(FC_CPPFLAGS)
LINT_FLAGS += $(FC_CPPFLAGS)
mpi_libmpifort_abi_la_FCFLAGS = -Impi/include $(SANITIZE)
mpi_libmpifort_abi_la_LDFLAGS = -version-info 1
mpi_libmpifort_abi_la_LIBADD = mpi/libmpi_abi.la
mpi_libmpifort_abi_la_DEPENDENCIES =
$(mpi_libmpifort_abi_la_OBJECTS): | mpi/include/mpi.h $(binding_generated) mpi/fortran/sections.inc
fortran_library = mpi/libmpifort_abi.la
$(fortran_library): | mpi/libmpi_abi.la

mpi/fortran/sections.inc: mpi/abi/table.awk mpi/fortran/sections.awk mpi/abi/functions.tsv
	$(run_awk)

fortran_tables = mpi/abi/table.awk mpi/fortran/modules.awk mpi/abi/functions.tsv \
    mpi/abi/constants.tsv
mpi/include/mpif.h: private awk_options = -v address_size=$(ADDRESS_SIZE)
mpi/include/mpif.h: $(fortran_tables) mpi/fortran/mpif.h.in
	$(run_awk)
mpi/fortran/modules.f90: $(fortran_tables) mpi/fortran/modules.f90.in
	$(run_awk)

# Every compiler writes its modules to the current folder.
fortran_object = mpi/fortran/fortran-modules.lo
$(fortran_object): mpi/include/mpif.h
$(fortran_modules): $(fortran_object)
	$(AM_V_GEN)cp $(@F) $@
endif
