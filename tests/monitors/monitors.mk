# The switches as TP monitors use them: from several threads and processes, on real servers.
EXTRA_LTLIBRARIES += tests/monitors/libparty.la
test_tools += tests/monitors/race
server_tests += \
	tests/monitors/test_detached \
	tests/monitors/test_dynamic \
	tests/monitors/test_joining \
	tests/monitors/test_loading \
	tests/monitors/test_lost_commits \
	tests/monitors/test_patterns

tests_monitors_libparty_la_SOURCES = tests/monitors/party.c tests/monitors/party.h $(monitor_sources)
tests_monitors_libparty_la_CFLAGS = $(AM_CFLAGS)
party_libraries = tests/monitors/libparty.la $(bank_libraries)
tests_monitors_race_LDADD = $(party_libraries)
tests_monitors_test_detached_LDADD = $(party_libraries)
tests_monitors_test_dynamic_LDADD = $(party_libraries)
tests_monitors_test_dynamic_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
tests_monitors_test_joining_LDADD = $(party_libraries)
tests_monitors_test_lost_commits_LDADD = $(party_libraries)
tests_monitors_test_patterns_LDADD = $(party_libraries)
# It links none of Troth's libraries.
tests_monitors_test_loading_LDADD = tests/support/libbank.la tests/support/libtesting.la $(PQ_LIBS) $(MYSQL_LIBS)
