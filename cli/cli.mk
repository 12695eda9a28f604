bin_PROGRAMS = troth
troth_SOURCES = \
	cli/adopt.c \
	cli/command.c cli/command.h \
	cli/commands.c cli/commands.h \
	cli/findings.c cli/findings.h \
	cli/forget.c \
	cli/help.c cli/help.h \
	cli/init.c \
	cli/main.c \
	cli/output.c cli/output.h \
	cli/recover.c \
	cli/report.c cli/report.h \
	cli/status.c
troth_LDADD = libtroth.la $(CLI_LIBS)
