bin_PROGRAMS = troth
troth_SOURCES = \
	cli/adopt.c \
	cli/command.c cli/command.h \
	cli/commands.c cli/commands.h \
	cli/forget.c \
	cli/help.c cli/help.h \
	cli/init.c \
	cli/log.c \
	cli/main.c \
	cli/output.c cli/output.h \
	cli/patterns/messages.c cli/patterns/messages.h \
	cli/patterns/outbox.c \
	cli/patterns/relay.c \
	cli/patterns/resources.c cli/patterns/resources.h \
	cli/patterns/runs.c cli/patterns/runs.h \
	cli/patterns/saga.c \
	cli/recover.c \
	cli/report.c cli/report.h \
	cli/resolve.c \
	cli/show.c \
	cli/status.c \
	cli/view.c cli/view.h
troth_LDADD = libtroth-patterns.la libtroth.la $(CLI_LIBS)
