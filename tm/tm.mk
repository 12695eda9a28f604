libprotocol_la_SOURCES = \
	tm/admin/adopt.c \
	tm/admin/dump.c \
	tm/admin/evict.c \
	tm/admin/inspect.c tm/admin/inspect.h \
	tm/admin/operator.c tm/admin/operator.h \
	tm/admin/resolve.c \
	tm/admin/show.c \
	tm/api/batches.c \
	tm/api/housekeeping.c tm/api/housekeeping.h \
	tm/api/join.c \
	tm/api/native.c \
	tm/api/open.c \
	tm/api/pool.c tm/api/pool.h \
	tm/api/queue.c tm/api/queue.h \
	tm/api/run.c \
	tm/api/sessions.c \
	tm/api/tx.c \
	tm/base/api.h \
	tm/base/callbacks.c tm/base/callbacks.h \
	tm/base/completion.c tm/base/completion.h \
	tm/base/label.c tm/base/label.h \
	tm/base/ticket.c tm/base/ticket.h \
	tm/base/txid.c tm/base/txid.h \
	tm/config/config.c tm/config/config.h \
	tm/config/file.c \
	tm/config/schemes.c tm/config/schemes.h \
	tm/deadlock/detector.c tm/deadlock/detector.h \
	tm/deadlock/graph.c tm/deadlock/graph.h \
	tm/deadlock/scout.c tm/deadlock/scout.h \
	tm/manager/cleanup.c tm/manager/cleanup.h \
	tm/manager/contention.c tm/manager/contention.h \
	tm/manager/manager.c tm/manager/manager.h \
	tm/manager/stats.c tm/manager/stats.h \
	tm/merge/caller.c tm/merge/caller.h \
	tm/merge/group.c tm/merge/group.h \
	tm/merge/lanes.c tm/merge/lanes.h \
	tm/merge/merger.c tm/merge/merger.h \
	tm/merge/preamble.c tm/merge/preamble.h \
	tm/merge/submission.c tm/merge/submission.h \
	tm/recovery/findings.c \
	tm/recovery/garbage.c \
	tm/recovery/judge.c \
	tm/recovery/pass.c tm/recovery/pass.h \
	tm/recovery/recovery.h \
	tm/recovery/settle.c \
	tm/recovery/visit.c \
	tm/resource/batch.c tm/resource/batch.h \
	tm/resource/reserve.c tm/resource/reserve.h \
	tm/resource/resource.c tm/resource/resource.h \
	tm/resource/scope.c tm/resource/scope.h \
	tm/store/directory/amend.c \
	tm/store/directory/block.c tm/store/directory/block.h \
	tm/store/directory/directory.c tm/store/directory/directory.h \
	tm/store/directory/slot.h \
	tm/store/directory/slot_read.c \
	tm/store/directory/slot_write.c \
	tm/store/directory/survey.c \
	tm/store/directory/take.c \
	tm/store/history.c tm/store/history.h \
	tm/store/record.c tm/store/record.h \
	tm/store/shared/amend.c \
	tm/store/shared/changes.c tm/store/shared/changes.h \
	tm/store/shared/continuity.c \
	tm/store/shared/forget.c \
	tm/store/shared/members.c \
	tm/store/shared/own.c \
	tm/store/shared/registry.h \
	tm/store/shared/ring.c tm/store/shared/ring.h \
	tm/store/shared/shared.c tm/store/shared/shared.h \
	tm/store/shared/survey.c \
	tm/store/shared/votes.c \
	tm/store/state.c tm/store/state.h \
	tm/store/store.h \
	tm/store/votes.h \
	tm/txn/batch_run.c tm/txn/batch_run.h \
	tm/txn/branch.c tm/txn/branch.h \
	tm/txn/commit.c tm/txn/commit.h \
	tm/txn/connection.c tm/txn/connection.h \
	tm/txn/enlist.c tm/txn/enlist.h \
	tm/txn/last_resource.c tm/txn/last_resource.h \
	tm/txn/options.c tm/txn/options.h \
	tm/txn/release.c tm/txn/release.h \
	tm/txn/retries.c tm/txn/retries.h \
	tm/txn/session.c tm/txn/session.h \
	tm/txn/statements.c tm/txn/statements.h \
	tm/txn/subordinate.c tm/txn/subordinate.h \
	tm/txn/superior.c tm/txn/superior.h \
	tm/txn/trace.c tm/txn/trace.h \
	tm/txn/txn.c tm/txn/txn.h \
	tm/txn/victim.h \
	tm/txn/watchdog.c tm/txn/watchdog.h
libprotocol_la_LIBADD = liberror.la libsql.la $(XXHASH_LIBS)

# libtroth-patterns links this too.
noinst_LTLIBRARIES += liberror.la
liberror_la_SOURCES = tm/base/error.c tm/base/error.h

libsystem_la_SOURCES = \
	tm/admin/doctor.c \
	tm/admin/init.c \
	tm/api/at_exit.c tm/api/at_exit.h \
	tm/resource/loader.c tm/resource/loader.h \
	tm/resource/vendor.c \
	tm/store/directory/disk.c tm/store/directory/disk.h \
	tm/store/etcd/load.c \
	xa/control.c xa/control.h \
	xa/import.c xa/import.h

libtroth_la_SOURCES = tm/api/cobol.c
libtroth_la_LIBADD = libprotocol.la libsystem.la libcore.la libos.la
libtroth_la_LDFLAGS = $(shared_flags) $(exports)tm/libtroth.map
EXTRA_libtroth_la_DEPENDENCIES = tm/libtroth.map
