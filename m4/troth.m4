# TROTH_OPTIONAL(PART, PREFIX, MODULES, PACKAGES)
# Build PART if pkg-config finds MODULES, or insist on them if $with_PART asks for it.
# Sets PREFIX_CFLAGS, PREFIX_LIBS, the conditional BUILD_PREFIX, and $summary_PART.
AC_DEFUN([TROTH_OPTIONAL], [
AS_IF([test "x$with_$1" = xno], [summary_$1="no (turned off)"],
    [PKG_CHECK_MODULES([$2], [$3], [summary_$1=yes], [summary_$1="no (install $4)"])])
AS_IF([test "x$summary_$1" != xyes && test "x$with_$1" != xno && test "x$with_$1" != xauto],
    [AC_MSG_ERROR([cannot build with $1; install $4])])
AM_CONDITIONAL([BUILD_$2], [test "x$summary_$1" = xyes])
])
