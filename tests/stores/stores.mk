# The same promises on every decision store, and what the shared ones add: takeover and failover.
EXTRA_LTLIBRARIES += tests/stores/libstores.la
server_tests += \
	tests/stores/test_backups \
	tests/stores/test_cluster \
	tests/stores/test_conformance \
	tests/stores/test_evict \
	tests/stores/test_failover \
	tests/stores/test_fleet \
	tests/stores/test_memory \
	tests/stores/test_pressure \
	tests/stores/test_scale \
	tests/stores/test_standby \
	tests/stores/test_takeover
serverless_tests += tests/stores/test_amend tests/stores/test_ring
tests_stores_libstores_la_SOURCES = \
	tests/stores/pair.c tests/stores/pair.h \
	tests/stores/stores.c tests/stores/stores.h \
	tests/stores/traffic.c tests/stores/traffic.h
EXTRA_DIST += tests/stores/pair.sh

stores_libraries = tests/stores/libstores.la tests/etcd/libcluster.la $(faults_libraries)
tests_stores_test_amend_LDADD = $(unit_libraries)
tests_stores_test_ring_LDADD = $(unit_libraries)
tests_stores_test_backups_LDADD = $(stores_libraries)
tests_stores_test_cluster_LDADD = $(stores_libraries)
tests_stores_test_conformance_LDADD = $(stores_libraries)
tests_stores_test_evict_LDADD = $(stores_libraries)
tests_stores_test_fleet_LDADD = $(stores_libraries)
tests_stores_test_failover_LDADD = $(stores_libraries)
tests_stores_test_memory_LDADD = $(stores_libraries)
tests_stores_test_memory_SOURCES = tests/faults/allocator.c tests/faults/allocator.h tests/stores/test_memory.c
tests_stores_test_pressure_LDADD = $(stores_libraries)
tests_stores_test_scale_LDADD = $(stores_libraries)
tests_stores_test_standby_LDADD = $(stores_libraries)
tests_stores_test_standby_SOURCES = tests/stores/test_standby.c $(monitor_sources)
tests_stores_test_takeover_LDADD = $(stores_libraries)
tests_stores_test_takeover_SOURCES = tests/stores/far_host.c tests/stores/far_host.h tests/stores/test_takeover.c
