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
	tm/history.c tm/history.h \
	tm/host.c \
	tm/housekeeping.c tm/housekeeping.h \
	tm/ledger.c tm/ledger.h \
	tm/manager.c tm/manager.h \
	tm/native.c \
	tm/open.c \
	tm/recovery/adopt.c \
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
	tm/registry/continuity.c \
	tm/registry/forget.c \
	tm/registry/members.c \
	tm/registry/own.c \
	tm/registry/registry.h \
	tm/registry/shared.c tm/registry/shared.h \
	tm/registry/survey.c \
	tm/registry/votes.c \
	tm/report.c tm/report.h \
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
libtroth_la_LDFLAGS = $(shared_flags) $(exports)tm/libtroth.map
EXTRA_libtroth_la_DEPENDENCIES = tm/libtroth.map
