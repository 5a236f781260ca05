if HAVE_FORTRAN
check_PROGRAMS += test/mpi/fortran/fortran_test \
    test/mpi/fortran/header test/mpi/fortran/module test/mpi/fortran/f08
TESTS += test/mpi/fortran/fortran_test
AM_FCFLAGS = -Impi/include $(FC_MISMATCH) $(SANITIZE)
FORTRAN_TEST_LIBS = mpi/libmpifort_abi.la mpi/libmpi_abi.la

test_mpi_fortran_header_SOURCES = test/mpi/fortran/header.f90
test_mpi_fortran_header_LDADD = $(FORTRAN_TEST_LIBS)
test_mpi_fortran_module_SOURCES = test/mpi/fortran/module.f90 test/mpi/fortran/from_c.c
test_mpi_fortran_module_LDADD = $(FORTRAN_TEST_LIBS)
test_mpi_fortran_f08_SOURCES = test/mpi/fortran/f08.f90
test_mpi_fortran_f08_LDADD = $(FORTRAN_TEST_LIBS)
$(test_mpi_fortran_header_OBJECTS) $(test_mpi_fortran_module_OBJECTS) \
    $(test_mpi_fortran_f08_OBJECTS): $(fortran_modules)
endif
