# Deadlocks across databases, on real servers.
server_tests += tests/deadlocks/test_cycles tests/deadlocks/test_load

