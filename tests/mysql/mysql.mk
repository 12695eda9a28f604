# What only MySQL and MariaDB need guarding against, on real servers.
server_tests += \
	tests/mysql/test_bulk \
	tests/mysql/test_failures \
	tests/mysql/test_handlers \
	tests/mysql/test_replica \
	tests/mysql/test_session

tests_mysql_test_bulk_SOURCES = tests/mysql/test_bulk.c $(monitor_sources)
tests_mysql_test_failures_SOURCES = tests/mysql/test_failures.c $(monitor_sources)
tests_mysql_test_handlers_LDADD = $(message_libraries)
tests_mysql_test_replica_SOURCES = tests/mysql/test_replica.c $(monitor_sources)
tests_mysql_test_replica_LDADD = $(bank_libraries) libcore.la libos.la
tests_mysql_test_session_LDADD = $(patterns_libraries)
