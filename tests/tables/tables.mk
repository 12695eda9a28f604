# The standards' tables, against a resource whose answers each test sets. It stands in for tm/loader.c.
serverless_tests += tests/tables/test_xa_states tests/tables/test_tx_states tests/tables/test_results
serverless_tests += tests/tables/test_native_states

script_sources = tests/tables/script.c tests/tables/script.h
tests_tables_test_xa_states_SOURCES = tests/tables/test_xa_states.c $(script_sources)
tests_tables_test_xa_states_LDADD = libdriver.la $(unit_libraries)
tests_tables_test_tx_states_SOURCES = tests/tables/test_tx_states.c $(script_sources)
tests_tables_test_tx_states_LDADD = $(unit_libraries)
tests_tables_test_results_SOURCES = tests/tables/test_results.c $(script_sources)
tests_tables_test_results_LDADD = $(unit_libraries)
tests_tables_test_native_states_SOURCES = tests/tables/test_native_states.c $(script_sources)
tests_tables_test_native_states_LDADD = $(unit_libraries)
