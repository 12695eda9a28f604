# The ODBC driver. Linked with through_odbc.c, a test of the native drivers runs on it instead.
server_tests += \
	tests/odbc/test_connect \
	tests/odbc/test_crash \
	tests/odbc/test_deadlocks \
	tests/odbc/test_handle \
	tests/odbc/test_pooling \
	tests/odbc/test_roles \
	tests/odbc/test_standby \
	tests/odbc/test_switch \
	tests/odbc/test_switch_recovery
EXTRA_LTLIBRARIES += tests/odbc/stranger.la

odbc_sources = tests/odbc/through_odbc.c tests/odbc/through_odbc.h $(monitor_sources)
odbc_libraries = $(bank_libraries) libtroth-odbc.la $(ODBC_LIBS)
tests_odbc_stranger_la_LDFLAGS = -module -avoid-version -rpath $(libdir)
EXTRA_tests_odbc_test_connect_DEPENDENCIES = tests/odbc/stranger.la
tests_odbc_test_connect_SOURCES = tests/odbc/test_connect.c $(odbc_sources)
tests_odbc_test_connect_LDADD = $(odbc_libraries)
tests_odbc_test_crash_SOURCES = tests/integration/test_crash.c $(odbc_sources)
tests_odbc_test_crash_LDADD = $(odbc_libraries)
tests_odbc_test_deadlocks_SOURCES = tests/odbc/test_deadlocks.c $(party_sources) $(odbc_sources)
tests_odbc_test_deadlocks_LDADD = $(odbc_libraries)
tests_odbc_test_handle_SOURCES = tests/odbc/test_handle.c $(odbc_sources)
tests_odbc_test_handle_LDADD = $(odbc_libraries)
tests_odbc_test_pooling_SOURCES = tests/odbc/test_pooling.c $(odbc_sources)
tests_odbc_test_pooling_LDADD = $(odbc_libraries)
tests_odbc_test_roles_SOURCES = tests/integration/test_roles.c $(odbc_sources)
tests_odbc_test_roles_LDADD = $(odbc_libraries)
tests_odbc_test_standby_SOURCES = tests/stores/test_standby.c $(odbc_sources)
tests_odbc_test_standby_LDADD = $(stores_libraries) $(odbc_libraries)
tests_odbc_test_switch_SOURCES = tests/integration/test_switch.c $(odbc_sources)
tests_odbc_test_switch_LDADD = $(odbc_libraries)
tests_odbc_test_switch_recovery_SOURCES = tests/integration/test_switch_recovery.c $(odbc_sources)
tests_odbc_test_switch_recovery_LDADD = $(odbc_libraries)
