# The etcd registry, which libtroth loads when a configuration names it.

if BUILD_ETCD
check_LTLIBRARIES += tests/etcd/libcluster.la
endif
tests_etcd_libcluster_la_SOURCES = tests/etcd/cluster.c tests/etcd/cluster.h
