# Tests of the drivers and their switches on real servers.
server_tests += \
	tests/integration/test_connect \
	tests/integration/test_connect_tls \
	tests/integration/test_encoding \
	tests/integration/test_fitness \
	tests/integration/test_passwords \
	tests/integration/test_roles \
	tests/integration/test_switch \
	tests/integration/test_switch_recovery

monitor_sources = tests/integration/monitor.c tests/integration/monitor.h
opening_sources = tests/integration/opening.c tests/integration/opening.h
tests_integration_test_roles_SOURCES = tests/integration/test_roles.c $(monitor_sources)
tests_integration_test_switch_SOURCES = tests/integration/test_switch.c $(monitor_sources)
tests_integration_test_switch_recovery_SOURCES = tests/integration/test_switch_recovery.c $(monitor_sources)
tests_integration_test_connect_SOURCES = tests/integration/test_connect.c $(opening_sources)
tests_integration_test_connect_tls_SOURCES = tests/integration/test_connect_tls.c $(opening_sources)
tests_integration_test_connect_tls_LDADD = $(faults_libraries)
tests_integration_test_passwords_SOURCES = tests/integration/test_passwords.c $(opening_sources) $(monitor_sources)
tests_integration_test_fitness_SOURCES = tests/integration/test_fitness.c $(opening_sources)
