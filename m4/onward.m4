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
