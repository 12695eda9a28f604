AC_PREREQ([2.69])
AC_INIT([Troth], [1.1.0], [], [troth])
AC_CONFIG_SRCDIR([tm/txn/commit.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects dist-xz no-dist-gzip -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX dnl Only tests use it.
AM_PROG_AR
LT_INIT([disable-static])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing; install it and run autoreconf again])])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
AC_SEARCH_LIBS([dlopen], [dl])
AM_CONDITIONAL([CROSS_COMPILING], [test "x$cross_compiling" = xyes])

# So that a program built with pkg-config runs, whatever the prefix. The system's own directories need no help.
AS_IF([test "x$prefix" != x/usr], [PC_RPATH='-Wl,-rpath,${libdir}'])
AC_SUBST([PC_RPATH])

PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8], [], [AC_MSG_ERROR([xxHash is missing; install libxxhash-dev])])
PKG_CHECK_MODULES([CLI], [jansson >= 2.11], [], [AC_MSG_ERROR([jansson is missing; install libjansson-dev])])
dnl Only an example uses it.
PKG_CHECK_MODULES([UV], [libuv], [have_libuv=yes], [have_libuv=no])
AM_CONDITIONAL([HAVE_LIBUV], [test $have_libuv = yes])

AC_ARG_WITH([postgresql], [AS_HELP_STRING([--without-postgresql], [do not build the PostgreSQL driver])],
    [], [with_postgresql=auto])
TROTH_OPTIONAL([postgresql], [PQ], [libpq >= 14], [libpq-dev])

AC_ARG_WITH([mysql], [AS_HELP_STRING([--with-mysql=CLIENT],
    [build the MySQL driver on libmariadb or mysqlclient (default: the first found), or not at all])],
    [], [with_mysql=auto])
AS_CASE([$with_mysql],
    [libmariadb|mysqlclient], [MY_CLIENT_MODULE=$with_mysql],
    [auto|yes|no], [PKG_CHECK_EXISTS([libmariadb], [MY_CLIENT_MODULE=libmariadb], [MY_CLIENT_MODULE=mysqlclient])],
    [AC_MSG_ERROR([--with-mysql takes libmariadb or mysqlclient])])
AC_SUBST([MY_CLIENT_MODULE])
AS_IF([test "$MY_CLIENT_MODULE" = libmariadb], [my_client_version=">= 3.3"], [my_client_version=])
TROTH_OPTIONAL([mysql], [MYSQL], [$MY_CLIENT_MODULE $my_client_version],
    [libmariadb-dev or libmysqlclient-dev])

AC_ARG_WITH([odbc], [AS_HELP_STRING([--without-odbc], [do not build the ODBC driver])], [], [with_odbc=auto])
TROTH_OPTIONAL([odbc], [ODBC], [odbc], [unixodbc-dev])

AC_ARG_WITH([etcd], [AS_HELP_STRING([--without-etcd], [do not build the etcd decision store])], [], [with_etcd=auto])
TROTH_OPTIONAL([etcd], [ETCD], [libcurl >= 7.87 jansson >= 2.11], [libcurl4-openssl-dev and libjansson-dev])

AC_ARG_WITH([http], [AS_HELP_STRING([--without-http], [do not build the metrics and page of troth watch])],
    [], [with_http=auto])
TROTH_OPTIONAL([http], [HTTP], [libmicrohttpd >= 0.9.71], [libmicrohttpd-dev])

AC_ARG_WITH([curl], [AS_HELP_STRING([--without-curl], [do not build HTTP steps and destinations])], [], [with_curl=auto])
TROTH_OPTIONAL([curl], [CURL], [libcurl >= 7.87], [libcurl4-openssl-dev])

AC_ARG_WITH([rabbitmq], [AS_HELP_STRING([--without-rabbitmq], [do not build the RabbitMQ relay and inbox])],
    [], [with_rabbitmq=auto])
TROTH_OPTIONAL([rabbitmq], [AMQP], [librabbitmq >= 0.11], [librabbitmq-dev])

with_tests=auto
TROTH_OPTIONAL([tests], [CMOCKA], [cmocka], [libcmocka-dev])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes"
WARNINGS="$WARNINGS -Wcast-qual -Wundef -Wvla -Wwrite-strings -Wpointer-arith"
AS_IF([test "x$enable_werror" = xyes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile tm/troth.pc patterns/troth-patterns.pc drivers/postgresql/troth-pq.pc drivers/mysql/troth-mysql.pc
    drivers/odbc/troth-odbc.pc tm/TrothConfigVersion.cmake])
AC_OUTPUT

AS_IF([test "x$summary_mysql" = xyes], [summary_mysql="yes, on $MY_CLIENT_MODULE"])
cat <<SUMMARY

Troth $PACKAGE_VERSION will be installed under $prefix.

  manager and troth command   yes
  PostgreSQL driver           $summary_postgresql
  MySQL and MariaDB driver    $summary_mysql
  ODBC driver                 $summary_odbc
  etcd decision store         $summary_etcd
  troth watch --listen        $summary_http
  HTTP steps                  $summary_curl
  RabbitMQ                    $summary_rabbitmq
  tests                       $summary_tests

SUMMARY
