# Tests that need no server.
serverless_tests += \
	tests/unit/test_config \
	tests/unit/test_directory \
	tests/unit/test_directory_damage \
	tests/unit/test_graph \
	tests/unit/test_headers \
	tests/unit/test_libraries \
	tests/unit/test_history \
	tests/unit/test_url \
	tests/unit/test_xid

EXTRA_LTLIBRARIES += tests/unit/libstores.la
tests_unit_libstores_la_SOURCES = tests/unit/stores.c tests/unit/stores.h

tests_unit_test_config_LDADD = $(unit_libraries)
tests_unit_test_directory_LDADD = tests/unit/libstores.la $(unit_libraries)
tests_unit_test_directory_damage_LDADD = tests/unit/libstores.la $(unit_libraries)
tests_unit_test_graph_LDADD = $(unit_libraries)
tests_unit_test_headers_LDADD = $(unit_libraries)
tests_unit_test_libraries_LDADD = tests/support/libtesting.la
tests_unit_test_history_LDADD = $(unit_libraries)
tests_unit_test_url_LDADD = $(unit_libraries)
tests_unit_test_xid_LDADD = $(unit_libraries)
