# The standards' tables, against a resource whose answers each test sets. It stands in for tm/resource/loader.c.
serverless_tests += tests/standard/test_xa_states tests/standard/test_tx_states tests/standard/test_results
serverless_tests += tests/standard/test_native_states

script_sources = tests/standard/script.c tests/standard/script.h
tests_standard_test_xa_states_SOURCES = tests/standard/test_xa_states.c $(script_sources)
tests_standard_test_xa_states_LDADD = libdriver.la $(unit_libraries)
tests_standard_test_tx_states_SOURCES = tests/standard/test_tx_states.c $(script_sources)
tests_standard_test_tx_states_LDADD = $(unit_libraries)
tests_standard_test_results_SOURCES = tests/standard/test_results.c $(script_sources)
tests_standard_test_results_LDADD = $(unit_libraries)
tests_standard_test_native_states_SOURCES = tests/standard/test_native_states.c $(script_sources)
tests_standard_test_native_states_LDADD = $(unit_libraries)
