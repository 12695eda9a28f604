# Tests of the manager on real servers. A test's source is its name plus .c.
server_tests += \
	tests/integration/test_batch \
	tests/integration/test_batch_reuse \
	tests/integration/test_command \
	tests/integration/test_commit \
	tests/integration/test_concurrency \
	tests/integration/test_crash \
	tests/integration/test_errors \
	tests/integration/test_examples \
	tests/integration/test_failed \
	tests/integration/test_join \
	tests/integration/test_misuse \
	tests/integration/test_refusals \
	tests/integration/test_store_home \
	tests/integration/test_tx \
	tests/integration/test_unwinding
tests_integration_test_join_LDADD = tests/etcd/libcluster.la $(bank_libraries)
tests_integration_test_unwinding_SOURCES = tests/integration/test_unwinding.cc
tests_integration_test_unwinding_CXXFLAGS = -std=c++17 -pthread -Wall -Wextra -Wno-missing-field-initializers $(CFLAGS)
tests_integration_test_unwinding_LDADD = $(message_libraries)
tests_integration_test_failed_LDADD = $(odbc_libraries)
