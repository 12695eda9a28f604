AM_CPPFLAGS += -DSOURCE_DIRECTORY='"$(abs_top_srcdir)"' -DBUILD_DIRECTORY='"$(abs_top_builddir)"'

EXTRA_LTLIBRARIES += tests/support/libtesting.la
tests_support_libtesting_la_SOURCES = \
	tests/support/child.c tests/support/child.h \
	tests/support/loopback.c tests/support/loopback.h \
	tests/support/sandbox.c tests/support/sandbox.h \
	tests/support/testing.c tests/support/testing.h
tests_support_libtesting_la_LIBADD = $(CMOCKA_LIBS)

EXTRA_LTLIBRARIES += tests/support/libbank.la
tests_support_libbank_la_SOURCES = \
	tests/support/bank.c tests/support/bank.h \
	tests/support/intercept.c tests/support/intercept.h \
	tests/support/servers.c tests/support/servers.h \
	tests/support/victim.c tests/support/victim.h

EXTRA_LTLIBRARIES += tests/support/libendpoint.la
tests_support_libendpoint_la_SOURCES = tests/support/endpoint.c tests/support/endpoint.h
tests_support_libendpoint_la_LIBADD = $(HTTP_LIBS)

# One archive, because libprotocol and libsystem call each other.
EXTRA_LTLIBRARIES += tests/support/libinternals.la
tests_support_libinternals_la_SOURCES =
tests_support_libinternals_la_LIBADD = libprotocol.la libsystem.la libcore.la libos.la

# What a test links: the internals and no server, or the shared libraries as a user would.
unit_libraries = tests/support/libtesting.la tests/support/libinternals.la
bank_libraries = tests/support/libbank.la tests/support/libtesting.la $(both_drivers)
