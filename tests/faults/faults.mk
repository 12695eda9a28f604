# Faults on real servers, from which Troth must come back by itself or say why it cannot.
EXTRA_LTLIBRARIES += tests/faults/libfaults.la
server_tests += \
	tests/faults/test_deadlines \
	tests/faults/test_process \
	tests/faults/test_moves \
	tests/faults/test_outages \
	tests/faults/test_shortages
tests_faults_libfaults_la_SOURCES = \
	tests/faults/faults.c tests/faults/faults.h \
	tests/faults/relay.c tests/faults/relay.h

faults_libraries = tests/faults/libfaults.la $(bank_libraries)
tests_faults_test_deadlines_LDADD = $(faults_libraries)
tests_faults_test_process_LDADD = $(faults_libraries)
tests_faults_test_moves_LDADD = $(faults_libraries)
tests_faults_test_outages_LDADD = $(faults_libraries)
tests_faults_test_shortages_LDADD = $(faults_libraries)
tests_faults_test_shortages_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
