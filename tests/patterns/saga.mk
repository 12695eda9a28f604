# Tests of the saga engine, and its examples.
if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/patterns/test_saga
endif
endif
tests_patterns_test_saga_LDADD = libtroth-patterns.la $(bank_libraries)
