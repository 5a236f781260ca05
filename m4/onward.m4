# ONWARD_REPORT(PART, VERDICT): adds a row to the table that ends configure.
AC_DEFUN([ONWARD_REPORT], [
onward_report="$onward_report$(printf '\n  %-22s %s' "$1" "$2")"
])

# ONWARD_OPTIONAL(NAME, VARIABLE, MODULE, PART, PACKAGE): --with-NAME for a pkg-config MODULE that
# only PART needs. Sets VARIABLE_CFLAGS, VARIABLE_LIBS and the conditional HAVE_VARIABLE.
AC_DEFUN([ONWARD_OPTIONAL], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do not build $4])], [], [with_$1=check])
have_$1=no
AS_IF([test "$with_$1" != no], [PKG_CHECK_MODULES([$2], [$3], [have_$1=yes], [:])])
AS_CASE([$have_$1,$with_$1],
    [yes,*], [ONWARD_REPORT([$4], [yes])],
    [no,no], [ONWARD_REPORT([$4], [no: --without-$1])],
    [no,check], [ONWARD_REPORT([$4], [no: install $5])],
    [AC_MSG_ERROR([--with-$1: pkg-config finds no $3; install $5, or set PKG_CONFIG_PATH])])
AM_CONDITIONAL([HAVE_$2], [test "$have_$1" = yes])
])

# ONWARD_FORTRAN: whether $FC can build the modules. Sets the conditional HAVE_FORTRAN, ADDRESS_SIZE,
# FC_CPPFLAGS, and FC_MISMATCH, which lets a program that uses mpif.h pass buffers of several types.
AC_DEFUN([ONWARD_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [do not build mpif.h and the modules])],
    [], [enable_fortran=check])
have_fortran=no
AS_IF([test "$enable_fortran" != no && test -n "$FC"], [
    dnl Linking with C's object also rules out a compiler for another architecture.
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([void any_(void) {}])], [cp conftest.$OBJEXT any.$OBJEXT])
    saved_LIBS=$LIBS LIBS="any.$OBJEXT $LIBS"
    AC_LANG_PUSH([Fortran])
    AC_LINK_IFELSE([AC_LANG_PROGRAM([], [[
      interface
        subroutine any(x, y)
!GCC\$ ATTRIBUTES NO_ARG_CHECK :: x
!DEC\$ ATTRIBUTES NO_ARG_CHECK :: x
!DIR\$ IGNORE_TKR x
          type(*) :: x(*)
          class(*) :: y(..)
        end subroutine
      end interface
      call any(1.0, 1)]])], [have_fortran=yes])
    LIBS=$saved_LIBS
    rm -f any.$OBJEXT
    saved_FCFLAGS=$FCFLAGS FCFLAGS="$FCFLAGS -fallow-argument-mismatch"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([], [])], [FC_MISMATCH=-fallow-argument-mismatch])
    FCFLAGS=$saved_FCFLAGS
    AC_LANG_POP([Fortran])
    AC_COMPUTE_INT([ADDRESS_SIZE], [sizeof(void *)])
    dnl This header describes the Fortran compiler's arrays, so it must be that compiler's own.
    header=$($FC -print-file-name=include/ISO_Fortran_binding.h 2>/dev/null)
    AS_IF([test -f "$header"], [FC_CPPFLAGS="-include $header"],
        [FC_CPPFLAGS="-include ISO_Fortran_binding.h"
         AC_CHECK_HEADER([ISO_Fortran_binding.h], [], [have_fortran=no])])])
AS_CASE([$have_fortran,$enable_fortran],
    [yes,*], [ONWARD_REPORT([Fortran], [yes])],
    [no,no], [ONWARD_REPORT([Fortran], [no: --disable-fortran])],
    [no,check], [ONWARD_REPORT([Fortran], [no: install gfortran 9 or later])],
    [AC_MSG_ERROR([--enable-fortran: no compiler can build the modules; install gfortran, or set FC])])
AC_SUBST([FC_CPPFLAGS])
AC_SUBST([FC_MISMATCH])
AC_SUBST([ADDRESS_SIZE])
AM_CONDITIONAL([HAVE_FORTRAN], [test "$have_fortran" = yes])
])
