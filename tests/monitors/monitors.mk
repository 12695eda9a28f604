# The switches as TP monitors use them: from several threads and processes, on real servers.
EXTRA_LTLIBRARIES += tests/monitors/libpeer.la
test_tools += tests/monitors/race
server_tests += \
	tests/monitors/test_detached \
	tests/monitors/test_dynamic \
	tests/monitors/test_joinable \
	tests/monitors/test_joinable_faults \
	tests/monitors/test_joining \
	tests/monitors/test_loading \
	tests/monitors/test_lost_commits \
	tests/monitors/test_patterns \
	tests/monitors/test_visits

tests_monitors_libpeer_la_SOURCES = tests/monitors/peer.c tests/monitors/peer.h $(monitor_sources)
tests_monitors_libpeer_la_CFLAGS = $(AM_CFLAGS)
peer_libraries = tests/monitors/libpeer.la $(bank_libraries)
tests_monitors_race_LDADD = $(peer_libraries)
tests_monitors_test_detached_LDADD = $(peer_libraries)
tests_monitors_test_dynamic_LDADD = $(peer_libraries)
tests_monitors_test_dynamic_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
tests_monitors_test_joinable_LDADD = $(peer_libraries)
tests_monitors_test_joinable_faults_LDADD = $(peer_libraries)
tests_monitors_test_joinable_faults_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
tests_monitors_test_joining_LDADD = $(peer_libraries)
tests_monitors_test_lost_commits_LDADD = $(peer_libraries)
tests_monitors_test_patterns_LDADD = $(peer_libraries)
tests_monitors_test_visits_LDADD = $(peer_libraries)
# It links none of Troth's libraries.
tests_monitors_test_loading_LDADD = tests/support/libbank.la tests/support/libtesting.la $(PQ_LIBS) $(MYSQL_LIBS)
