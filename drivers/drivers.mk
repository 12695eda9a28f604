noinst_LTLIBRARIES += libdriver.la
libdriver_la_SOURCES = \
	drivers/cache.c drivers/cache.h \
	drivers/conn.c drivers/conn.h \
	drivers/diagnostics.c \
	drivers/dialect.c drivers/dialect.h \
	drivers/foreign.c \
	drivers/join.c drivers/join.h \
	drivers/link.h \
	drivers/pipeline.c drivers/pipeline.h \
	drivers/module.h \
	drivers/sql.c drivers/sql.h \
	drivers/statements.c \
	drivers/visits.c \
	xa/base/wire.c xa/base/wire.h \
	xa/embed.c xa/embed.h \
	xa/export.c xa/export.h \
	xa/join/driver.h \
	xa/join/branch.c xa/join/branch.h \
	xa/join/channel.c xa/join/channel.h \
	xa/join/owner.c xa/join/owner.h \
	xa/join/proxy.c xa/join/proxy.h \
	xa/join/relay.c xa/join/relay.h \
	xa/join/session.c xa/join/session.h \
	xa/join/tls.c xa/join/tls.h \
	xa/join/visitor.c xa/join/visitor.h \
	xa/pool.c xa/pool.h \
	xa/route.c xa/route.h \
	xa/trace.c xa/trace.h
libdriver_la_LIBADD = libcore.la libos.la $(XXHASH_LIBS)

# A dialect needs no client library, and serves both its own link and ODBC's.
postgresql_dialect = \
	drivers/postgresql/dialect.c drivers/postgresql/dialect.h \
	drivers/postgresql/diagnostics.c \
	drivers/postgresql/finish.c \
	drivers/postgresql/pooler.c \
	drivers/postgresql/server.c \
	drivers/postgresql/waits.c \
	drivers/postgresql/parameters.c drivers/postgresql/parameters.h \
	drivers/postgresql/binding.c
mysql_dialect = \
	drivers/mysql/bulk.c \
	drivers/mysql/dialect.c drivers/mysql/dialect.h \
	drivers/mysql/durable.c \
	drivers/mysql/errors.c drivers/mysql/errors.h \
	drivers/mysql/diagnostics.c \
	drivers/mysql/nontransactional.c \
	drivers/mysql/semisync.c \
	drivers/mysql/server.c \
	drivers/mysql/visits.c \
	drivers/mysql/waits.c \
	drivers/mysql/foreign.c \
	drivers/mysql/binding.c

if BUILD_PQ
lib_LTLIBRARIES += libtroth-pq.la
troth_HEADERS += drivers/postgresql/troth/pq.h
pkgconfig_DATA += drivers/postgresql/troth-pq.pc
endif
libtroth_pq_la_SOURCES = \
	$(postgresql_dialect) \
	drivers/postgresql/catalog.c \
	drivers/postgresql/ecpg.c drivers/postgresql/ecpg.h \
	drivers/postgresql/ecpg_prepared.c \
	drivers/postgresql/embedded.c \
	drivers/postgresql/exchange.c \
	drivers/postgresql/join.c drivers/postgresql/join.h drivers/postgresql/join_statements.c \
	drivers/postgresql/link.c drivers/postgresql/connection.h \
	drivers/postgresql/login.c \
	drivers/postgresql/password.c \
	drivers/postgresql/module.c \
	drivers/postgresql/notices.c \
	drivers/postgresql/watch.c
libtroth_pq_la_LIBADD = libdriver.la $(PQ_LIBS)
libtroth_pq_la_LDFLAGS = $(shared_flags) $(exports)drivers/postgresql/libtroth-pq.map
EXTRA_libtroth_pq_la_DEPENDENCIES = drivers/postgresql/libtroth-pq.map

if BUILD_MYSQL
lib_LTLIBRARIES += libtroth-mysql.la
troth_HEADERS += drivers/mysql/troth/mysql.h
pkgconfig_DATA += drivers/mysql/troth-mysql.pc
endif
libtroth_mysql_la_SOURCES = \
	drivers/mysql/address.c drivers/mysql/address.h \
	drivers/mysql/catalog.c \
	drivers/mysql/client.c drivers/mysql/client.h \
	$(mysql_dialect) \
	drivers/mysql/exchange.c \
	drivers/mysql/hooks.c \
	drivers/mysql/join.c drivers/mysql/join.h drivers/mysql/join_statements.c \
	drivers/mysql/link.c drivers/mysql/connection.h \
	drivers/mysql/login.c \
	drivers/mysql/module.c \
	drivers/mysql/watch.c
libtroth_mysql_la_LIBADD = libdriver.la $(MYSQL_LIBS)
libtroth_mysql_la_LDFLAGS = $(shared_flags) $(exports)drivers/mysql/libtroth-mysql.map
EXTRA_libtroth_mysql_la_DEPENDENCIES = drivers/mysql/libtroth-mysql.map

if BUILD_ODBC
lib_LTLIBRARIES += libtroth-odbc.la
troth_HEADERS += drivers/odbc/troth/odbc.h
pkgconfig_DATA += drivers/odbc/troth-odbc.pc
endif
libtroth_odbc_la_SOURCES = \
	$(postgresql_dialect) $(mysql_dialect) \
	drivers/odbc/exchange.c \
	drivers/odbc/failures.c \
	drivers/odbc/link.c drivers/odbc/connection.h \
	drivers/odbc/module.c \
	drivers/odbc/socket.c \
	drivers/odbc/source.c drivers/odbc/source.h
libtroth_odbc_la_LIBADD = libdriver.la $(ODBC_LIBS)
libtroth_odbc_la_LDFLAGS = $(shared_flags) $(exports)drivers/odbc/libtroth-odbc.map
EXTRA_libtroth_odbc_la_DEPENDENCIES = drivers/odbc/libtroth-odbc.map
