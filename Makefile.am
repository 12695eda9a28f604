ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/xa/xopen -I$(srcdir)/tm -I$(srcdir)/patterns \
	-I$(srcdir)/drivers/postgresql -I$(srcdir)/drivers/mysql -I$(srcdir)/drivers/odbc \
	$(INIH_CFLAGS) $(XXHASH_CFLAGS) $(CLI_CFLAGS) $(CURL_CFLAGS) $(AMQP_CFLAGS) \
	$(patsubst -I%,-isystem %,$(PQ_CFLAGS) $(MYSQL_CFLAGS) $(ODBC_CFLAGS) $(ETCD_CFLAGS))
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNINGS)
AM_LDFLAGS = -pthread

# The libraries run threads and register fork handlers, so they must never be unloaded.
shared_flags = $(AM_LDFLAGS) -version-info 0:0:0 -no-undefined -Wl,-z,nodelete

trothdir = $(includedir)/troth
xopendir = $(trothdir)/xopen
xopen_HEADERS = xa/xopen/xa.h xa/xopen/tx.h
troth_HEADERS = tm/troth/batch.h tm/troth/inspect.h tm/troth/join.h tm/troth/recovery.h tm/troth/setup.h \
	tm/troth/stats.h tm/troth/troth.h
copybookdir = $(trothdir)/cobol
dist_copybook_DATA = tm/cobol/TXINFDEF.cpy tm/cobol/TXSTATUS.cpy
pkgconfig_DATA = tm/troth.pc
dist_doc_DATA = README.md CHANGELOG.md LICENSE
EXTRA_DIST = docs scripts .clang-format .clang-tidy

# libcore and libprotocol reach the world only through libos and libsystem, which the simulator replaces.
noinst_LTLIBRARIES = libcore.la libprotocol.la libos.la libsystem.la
lib_LTLIBRARIES = libtroth.la

libcore_la_SOURCES = \
	xa/base/array.c xa/base/array.h \
	xa/base/base64.c xa/base/base64.h \
	xa/base/buffer.c xa/base/buffer.h \
	xa/base/duration.c xa/base/duration.h \
	xa/base/fault.c xa/base/fault.h \
	xa/base/macros.h \
	xa/driver.h \
	xa/exam.h \
	xa/rm.c xa/rm.h \
	xa/rows.c xa/rows.h \
	xa/url.c xa/url.h \
	xa/work.h \
	xa/xid.c xa/xid.h

libos_la_SOURCES = xa/base/os.c xa/base/os.h

libprotocol_la_SOURCES = \
	tm/api.h \
	tm/batch.c tm/batch.h tm/batch_run.c \
	tm/commit.c \
	tm/config.c tm/config.h \
	tm/config_file.c \
	tm/directory/amend.c \
	tm/directory/block.c tm/directory/block.h \
	tm/directory/directory.c tm/directory/directory.h \
	tm/directory/own.c \
	tm/record.c tm/record.h \
	tm/directory/slot.h tm/directory/slot_read.c tm/directory/slot_write.c \
	tm/directory/survey.c \
	tm/directory/take.c tm/directory/take.h \
	tm/error.c tm/error.h \
	tm/fate.c tm/fate.h \
	tm/finish.c \
	tm/guest.c \
	tm/host.c \
	tm/housekeeping.c tm/housekeeping.h \
	tm/ledger.c tm/ledger.h \
	tm/manager.c tm/manager.h \
	tm/native.c \
	tm/open.c \
	tm/recovery/books.c \
	tm/recovery/catalog.c tm/recovery/catalog.h \
	tm/recovery/dump.c \
	tm/recovery/findings.c \
	tm/recovery/inspect.c tm/recovery/inspect.h \
	tm/recovery/judge.c \
	tm/recovery/operator.c \
	tm/recovery/pass.h \
	tm/recovery/recovery.c tm/recovery/recovery.h \
	tm/recovery/resolve.c \
	tm/recovery/settle.c \
	tm/recovery/show.c \
	tm/registry/amend.c \
	tm/registry/changes.c tm/registry/changes.h \
	tm/registry/members.c \
	tm/registry/own.c \
	tm/registry/registry.h \
	tm/registry/shared.c tm/registry/shared.h \
	tm/registry/survey.c \
	tm/registry/votes.c \
	tm/session.c tm/session.h \
	tm/site.c \
	tm/stats.c tm/stats.h \
	tm/store.h \
	tm/ticket.c tm/ticket.h \
	tm/tx.c \
	tm/txid.c tm/txid.h \
	tm/txn.c \
	tm/votes.h \
	tm/work.c
libprotocol_la_LIBADD = $(INIH_LIBS) $(XXHASH_LIBS)

libsystem_la_SOURCES = \
	tm/at_exit.c tm/at_exit.h \
	tm/directory/disk.c tm/directory/disk.h \
	tm/doctor.c \
	tm/init.c \
	tm/loader.c tm/loader.h \
	tm/vendor.c \
	xa/control.c xa/control.h \
	xa/import.c xa/import.h

libtroth_la_SOURCES = tm/cobol.c
libtroth_la_LIBADD = libprotocol.la libsystem.la libcore.la libos.la
libtroth_la_LDFLAGS = $(shared_flags)

noinst_LTLIBRARIES += libdriver.la
libdriver_la_SOURCES = \
	drivers/cache.c drivers/cache.h \
	drivers/exam.c \
	drivers/flight.c drivers/flight.h \
	drivers/module.h \
	drivers/shared.c \
	drivers/sql.c drivers/sql.h \
	drivers/wire.c drivers/wire.h \
	drivers/work.c \
	xa/export.c xa/export.h \
	xa/pool.c xa/pool.h \
	xa/route.c xa/route.h \
	xa/trace.c xa/trace.h
libdriver_la_LIBADD = libcore.la libos.la $(XXHASH_LIBS)

# A dialect needs no client library, and serves both its own link and ODBC's.
postgresql_dialect = \
	drivers/postgresql/dialect.c drivers/postgresql/dialect.h \
	drivers/postgresql/exam.c \
	drivers/postgresql/work.c
mysql_dialect = \
	drivers/mysql/dialect.c drivers/mysql/dialect.h \
	drivers/mysql/exam.c \
	drivers/mysql/server.c \
	drivers/mysql/shared.c \
	drivers/mysql/work.c

if BUILD_PQ
lib_LTLIBRARIES += libtroth-pq.la
troth_HEADERS += drivers/postgresql/troth/pq.h
pkgconfig_DATA += drivers/postgresql/troth-pq.pc
endif
libtroth_pq_la_SOURCES = \
	$(postgresql_dialect) \
	drivers/postgresql/exchange.c \
	drivers/postgresql/link.c drivers/postgresql/connection.h \
	drivers/postgresql/module.c \
	drivers/postgresql/watch.c drivers/postgresql/watch.h
libtroth_pq_la_LIBADD = libdriver.la $(PQ_LIBS)
libtroth_pq_la_LDFLAGS = $(shared_flags)

if BUILD_MYSQL
lib_LTLIBRARIES += libtroth-mysql.la
troth_HEADERS += drivers/mysql/troth/mysql.h
pkgconfig_DATA += drivers/mysql/troth-mysql.pc
endif
libtroth_mysql_la_SOURCES = \
	drivers/mysql/address.c drivers/mysql/address.h \
	drivers/mysql/client.c drivers/mysql/client.h \
	$(mysql_dialect) \
	drivers/mysql/link.c drivers/mysql/connection.h \
	drivers/mysql/module.c
libtroth_mysql_la_LIBADD = libdriver.la $(MYSQL_LIBS)
libtroth_mysql_la_LDFLAGS = $(shared_flags)

if BUILD_ODBC
lib_LTLIBRARIES += libtroth-odbc.la
troth_HEADERS += drivers/odbc/troth/odbc.h
pkgconfig_DATA += drivers/odbc/troth-odbc.pc
endif
libtroth_odbc_la_SOURCES = \
	$(postgresql_dialect) $(mysql_dialect) \
	drivers/odbc/exchange.c \
	drivers/odbc/link.c drivers/odbc/connection.h \
	drivers/odbc/module.c \
	drivers/odbc/socket.c \
	drivers/odbc/source.c drivers/odbc/source.h
libtroth_odbc_la_LIBADD = libdriver.la $(ODBC_LIBS)
libtroth_odbc_la_LDFLAGS = $(shared_flags)

# What a program that uses both databases links.
both_drivers = libtroth.la libtroth-pq.la libtroth-mysql.la $(PQ_LIBS) $(MYSQL_LIBS)

noinst_PROGRAMS =
if BUILD_PQ
if BUILD_MYSQL
noinst_PROGRAMS += examples/transfer examples/transfer_batch examples/transfer_tx
noinst_PROGRAMS += examples/billing_service examples/order_client
noinst_LTLIBRARIES += examples/kill_at_commit.la
endif
endif
examples_billing_service_LDADD = $(both_drivers)
examples_order_client_LDADD = $(both_drivers)
examples_transfer_LDADD = $(both_drivers)
examples_transfer_batch_LDADD = libtroth.la
examples_transfer_tx_LDADD = $(both_drivers)
examples_kill_at_commit_la_LDFLAGS = -module -avoid-version -rpath $(libdir)

# Unless it says otherwise, a test runs on real servers.
LDADD = $(bank_libraries)
check_PROGRAMS =
check_LTLIBRARIES =
MOSTLYCLEANFILES =
include patterns/patterns.mk
include patterns/barrier/barrier.mk
include patterns/outbox/outbox.mk
include patterns/amqp/amqp.mk
include tests/patterns/saga.mk
include tests/messages/messages.mk
include cli/cli.mk
include cli/doctor/doctor.mk
include cli/watch/watch.mk
include tm/table/table.mk
include tm/etcd/etcd.mk
include tests/support/support.mk
include tests/unit/unit.mk
include tests/integration/integration.mk
include tests/integration/drivers.mk
include tests/bench/bench.mk
include tests/sim/sim.mk
include tests/soak/soak.mk
include tests/tables/tables.mk
include tests/fuzz/fuzz.mk
include tests/facts/facts.mk
include tests/faults/faults.mk
include tests/stores/stores.mk
include tests/monitors/monitors.mk
include tests/vendors/vendors.mk
include tests/odbc/odbc.mk

# For scripts/test and scripts/lint.
print-%:
	@echo $($*)
