# Deadlocks across databases, on real servers.
server_tests += tests/deadlocks/test_cycles tests/deadlocks/test_load

party_sources = tests/deadlocks/parties.c tests/deadlocks/parties.h
tests_deadlocks_test_cycles_SOURCES = tests/deadlocks/test_cycles.c $(party_sources)
