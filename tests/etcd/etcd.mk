# The etcd registry, on a real cluster.
EXTRA_LTLIBRARIES += tests/etcd/libcluster.la
server_tests += tests/etcd/test_etcd tests/etcd/test_quota
tests_etcd_libcluster_la_SOURCES = tests/etcd/cluster.c tests/etcd/cluster.h
tests_etcd_test_etcd_SOURCES = tests/etcd/test_etcd.c tests/etcd/relay.c tests/etcd/relay.h
tests_etcd_test_etcd_LDADD = tests/etcd/libcluster.la tests/support/libtesting.la libtroth-etcd.la libcore.la libos.la
tests_etcd_test_quota_LDADD = tests/etcd/libcluster.la $(bank_libraries)
