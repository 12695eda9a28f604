# The etcd registry, which libtroth loads when a configuration names it.
if BUILD_ETCD
lib_LTLIBRARIES += libtroth-etcd.la
endif
libtroth_etcd_la_SOURCES = \
	tm/etcd/address.c tm/etcd/address.h \
	tm/etcd/bytes.c tm/etcd/bytes.h \
	tm/etcd/format.c tm/etcd/format.h \
	tm/etcd/gateway.c tm/etcd/gateway.h \
	tm/etcd/history.c tm/etcd/history.h \
	tm/etcd/http.c tm/etcd/http.h \
	tm/etcd/keys.c tm/etcd/keys.h \
	tm/etcd/module.c \
	tm/etcd/presence.c tm/etcd/presence.h \
	tm/etcd/read.c tm/etcd/read.h \
	tm/etcd/reply.c tm/etcd/reply.h \
	xa/base/transfer.c xa/base/transfer.h \
	tm/etcd/write.c tm/etcd/write.h
libtroth_etcd_la_LIBADD = libcore.la libos.la $(ETCD_LIBS) $(XXHASH_LIBS)
libtroth_etcd_la_LDFLAGS = $(shared_flags) $(exports)tm/etcd/libtroth-etcd.map
EXTRA_libtroth_etcd_la_DEPENDENCIES = tm/etcd/libtroth-etcd.map
