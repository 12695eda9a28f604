# The troth command, on real servers.
server_tests += \
	tests/cli/test_conventions \
	tests/cli/test_doctor \
	tests/cli/test_dumps \
	tests/cli/test_exec \
	tests/cli/test_labels \
	tests/cli/test_resolve \
	tests/cli/test_saga \
	tests/cli/test_stats \
	tests/cli/test_status \
	tests/cli/test_watch

tests_cli_test_labels_LDADD = $(stores_libraries)
tests_cli_test_resolve_LDADD = $(stores_libraries)
tests_cli_test_saga_LDADD = $(patterns_libraries)
tests_cli_test_status_LDADD = $(stores_libraries) $(CLI_LIBS)
