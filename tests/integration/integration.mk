# Tests of the manager on real servers. A test's source is its name plus .c.
if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/integration/test_commit
endif
endif
