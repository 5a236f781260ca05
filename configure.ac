AC_INIT([Onward], [0.2.0], [], [onward])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_FC([gfortran flang-new flang ifx])
AC_PROG_AWK
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([dlopen disable-static])
PKG_PROG_PKG_CONFIG

# Before glibc 2.34, these have libraries of their own.
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([timer_create], [rt])
AC_LINK_IFELSE([AC_LANG_PROGRAM([], [void *volatile self = __builtin_thread_pointer();])],
    [AC_DEFINE([HAVE_THREAD_POINTER], [1], [The compiler has __builtin_thread_pointer])])

AC_CHECK_HEADER([ltdl.h], [], [AC_MSG_ERROR([libltdl is missing: install libltdl-dev])])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [],
    [AC_MSG_ERROR([hwloc 2.1 or later is missing: install libhwloc-dev])])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1], [],
    [AC_MSG_ERROR([libevent 2.1 or later is missing: install libevent-dev])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes"
WARNINGS="$WARNINGS -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_ARG_ENABLE([sanitizer], [AS_HELP_STRING([--enable-sanitizer=LIST],
    [build with address,undefined or with thread])])
AS_IF([test -n "$enable_sanitizer" && test "$enable_sanitizer" != no],
    [SANITIZE="-fsanitize=$enable_sanitizer -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE])

ONWARD_REPORT([library, tools, MPI], [yes])
ONWARD_FORTRAN
ONWARD_REPORT([progress], [default, async])
ONWARD_REPORT([btl], [self, sm, tcp])
ONWARD_OPTIONAL([libfabric], [FABRIC], [libfabric >= 1.11], [btl_mx on libfabric], [libfabric-dev])

AC_ARG_WITH([mx], [AS_HELP_STRING([--with-mx@<:@=PREFIX@:>@], [build btl_mx on Myrinet Express])],
    [], [with_mx=no])
AS_IF([test "$with_mx" = no], [ONWARD_REPORT([btl_mx on MX], [no: --with-mx builds it])], [
    MX_LIBS=-lmyriexpress
    AS_IF([test "$with_mx" != yes],
        [MX_CPPFLAGS="-isystem $with_mx/include" MX_LIBS="-L$with_mx/lib $MX_LIBS"])
    saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $MX_CPPFLAGS" LIBS="$MX_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <myriexpress.h>], [mx_init();])], [],
        [AC_MSG_ERROR([--with-mx: no myriexpress.h and libmyriexpress; give --with-mx=PREFIX])])
    CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
    AS_IF([test "$with_mx" != yes], [MX_LIBS="$MX_LIBS -R$with_mx/lib"])
    ONWARD_REPORT([btl_mx on MX], [yes])])
AC_SUBST([MX_CPPFLAGS])
AC_SUBST([MX_LIBS])
AM_CONDITIONAL([HAVE_MX], [test "$with_mx" != no])
AM_CONDITIONAL([HAVE_BTL_MX], [test "$with_mx" != no || test "$have_libfabric" = yes])

ONWARD_OPTIONAL([pmix], [PMIX], [pmix >= 4], [boot_pmix], [libpmix-dev])
AS_IF([test "$have_pmix" = yes], [PKG_CHECK_VAR([PMIX_LIBDIR], [pmix], [libdir])])
ONWARD_OPTIONAL([cmocka], [CMOCKA], [cmocka], [tests], [libcmocka-dev])

AC_CONFIG_FILES([Makefile onward.pc])
AC_OUTPUT
AS_ECHO(["
Onward $PACKAGE_VERSION will be installed in $prefix, with:$onward_report"])
