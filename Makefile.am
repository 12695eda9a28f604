ACLOCAL_AMFLAGS = -I m4

client_cflags = $(patsubst -I%,-isystem %,$(PQ_CFLAGS) $(MYSQL_CFLAGS) $(ODBC_CFLAGS) $(ETCD_CFLAGS))
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/xa/xopen -I$(srcdir)/tm -I$(srcdir)/patterns \
	-I$(srcdir)/drivers/postgresql -I$(srcdir)/drivers/mysql -I$(srcdir)/drivers/odbc \
	$(XXHASH_CFLAGS) $(CLI_CFLAGS) $(CURL_CFLAGS) $(AMQP_CFLAGS) \
	$(client_cflags)
# With -fexceptions, cleanup attributes run when an exception or a cancellation unwinds the stack.
AM_CFLAGS = -std=c11 -pthread -fexceptions -fvisibility=hidden $(WARNINGS)
AM_LDFLAGS = -pthread

# The libraries run threads and register fork handlers, so they must never be unloaded.
shared_flags = $(AM_LDFLAGS) -version-info 2:0:1 -Wl,-z,nodelete
# A library exports only what its .map file lists. A released version's list never changes: add a new version.
exports = -Wl,--version-script=$(srcdir)/

trothdir = $(includedir)/troth
xopendir = $(trothdir)/xopen
xopen_HEADERS = xa/xopen/xa.h xa/xopen/tx.h
troth_HEADERS = tm/troth/batch.h tm/troth/inspect.h tm/troth/join.h tm/troth/queue.h tm/troth/recovery.h tm/troth/setup.h \
	tm/troth/stats.h tm/troth/trace.h tm/troth/troth.h tm/troth/troth.hpp
cmakedir = $(libdir)/cmake/Troth
cmake_DATA = tm/TrothConfigVersion.cmake
dist_cmake_DATA = tm/TrothConfig.cmake
copybookdir = $(trothdir)/cobol
dist_copybook_DATA = tm/cobol/TXINFDEF.cpy tm/cobol/TXSTATUS.cpy
pkgconfig_DATA = tm/troth.pc
dist_doc_DATA = README.md CHANGELOG.md LICENSE
EXTRA_DIST = CONTRIBUTING.md debian docs scripts .ci .clang-format .clang-tidy \
	drivers/mysql/libtroth-mysql.map drivers/odbc/libtroth-odbc.map drivers/postgresql/libtroth-pq.map \
	patterns/libtroth-patterns.map tm/store/etcd/libtroth-etcd.map tm/libtroth.map

# libcore and libprotocol reach the world only through libos and libsystem, which the simulator replaces.
noinst_LTLIBRARIES = libcore.la libprotocol.la libos.la libsystem.la
lib_LTLIBRARIES = libtroth.la

# What a program that uses both databases links.
both_drivers = libtroth.la libtroth-pq.la libtroth-mysql.la $(PQ_LIBS) $(MYSQL_LIBS)

noinst_PROGRAMS =
MOSTLYCLEANFILES =
include xa/xa.mk
include drivers/drivers.mk
include sql/sql.mk
include tm/tm.mk
include tm/store/sql/sql.mk
include tm/store/etcd/etcd.mk
include patterns/patterns.mk
include patterns/barrier/barrier.mk
include patterns/outbox/outbox.mk
include patterns/amqp/amqp.mk
include cli/cli.mk
include cli/watch/watch.mk
include examples/examples.mk
include docs/docs.mk
include tests/tests.mk

# For scripts and tests.
print-%:
	@echo $($*)
