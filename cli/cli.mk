bin_PROGRAMS = troth
troth_SOURCES = \
	cli/adopt.c \
	cli/command.c cli/command.h \
	cli/commands.c cli/commands.h \
	cli/doctor.c \
	cli/evict.c \
	cli/exec/dump.c cli/exec/dump.h \
	cli/exec/exec.c \
	cli/exec/nesting.c cli/exec/nesting.h \
	cli/exec/plan.c cli/exec/plan.h \
	cli/exec/split.c cli/exec/split.h \
	cli/forget.c \
	cli/help.c cli/help.h \
	cli/init.c \
	cli/json.c cli/json.h \
	cli/log.c \
	cli/main.c \
	cli/manual.c \
	cli/output.c cli/output.h \
	cli/patterns/backup.c \
	cli/patterns/inbox.c \
	cli/patterns/items.c cli/patterns/items.h \
	cli/patterns/letters.c \
	cli/patterns/messages.c \
	cli/patterns/outbox.c \
	cli/patterns/relay.c \
	cli/patterns/resources.c cli/patterns/resources.h \
	cli/patterns/runs.c \
	cli/patterns/saga.c \
	cli/recover.c cli/recover.h \
	cli/report.c cli/report.h \
	cli/resolve.c \
	cli/service.c cli/service.h \
	cli/show.c \
	cli/status.c \
	cli/topics.c cli/topics.h \
	cli/view.c cli/view.h
troth_LDADD = libsql.la libtroth-patterns.la libtroth.la $(CLI_LIBS)

# The command writes these about itself. The tarball holds them, for a cross build, which cannot run the command.
command_pages = cli/troth.1 cli/troth
man1_MANS = cli/troth.1
completiondir = $(datadir)/bash-completion/completions
completion_DATA = cli/troth
EXTRA_DIST += $(command_pages)

if CROSS_COMPILING
$(command_pages):
	@echo 'A cross build cannot write $@; build from the tarball of a native `make dist`.' >&2; exit 1
else
MOSTLYCLEANFILES += $(command_pages)
cli/troth.1: troth$(EXEEXT)
	$(AM_V_GEN)./troth help manual >$@.new && mv $@.new $@
cli/troth: troth$(EXEEXT)
	$(AM_V_GEN)./troth help completion >$@.new && mv $@.new $@
endif
