# The etcd registry, which libtroth loads when a configuration names it.
if BUILD_ETCD
lib_LTLIBRARIES += libtroth-etcd.la
endif
libtroth_etcd_la_SOURCES = \
	tm/store/etcd/address.c tm/store/etcd/address.h \
	tm/store/etcd/etcd.h \
	tm/store/etcd/gateway.c tm/store/etcd/gateway.h \
	tm/store/etcd/quota.c \
	tm/store/etcd/keys.c tm/store/etcd/keys.h \
	tm/store/etcd/module.c \
	tm/store/etcd/presence.c \
	tm/store/etcd/read.c \
	tm/store/etcd/reply.c tm/store/etcd/reply.h \
	xa/base/transfer.c xa/base/transfer.h \
	tm/store/etcd/watch.c \
	tm/store/etcd/write.c
libtroth_etcd_la_LIBADD = libcore.la libos.la $(ETCD_LIBS) $(XXHASH_LIBS)
libtroth_etcd_la_LDFLAGS = $(shared_flags) $(exports)tm/store/etcd/libtroth-etcd.map
EXTRA_libtroth_etcd_la_DEPENDENCIES = tm/store/etcd/libtroth-etcd.map
