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

# What a program that uses both databases links.
both_drivers = libtroth.la libtroth-pq.la libtroth-mysql.la $(PQ_LIBS) $(MYSQL_LIBS)

noinst_PROGRAMS =
# Unless it says otherwise, a test runs on real servers.
LDADD = $(bank_libraries)
check_PROGRAMS =
check_LTLIBRARIES =
MOSTLYCLEANFILES =
include xa/xa.mk
include tm/tm.mk
include drivers/drivers.mk
include examples/examples.mk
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
include tests/formats/formats.mk
include tests/manual/manual.mk
include docs/docs.mk

# For scripts/test and scripts/lint.
print-%:
	@echo $($*)
