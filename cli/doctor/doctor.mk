# troth doctor and troth exec, and the pages that the command writes about itself.
troth_SOURCES += \
	cli/doctor/doctor.c \
	cli/exec.c \
	cli/exec_plan.c cli/exec_plan.h \
	cli/exec_split.c cli/exec_split.h \
	cli/manual.c

# The tarball holds them, for a cross build, which cannot run the command.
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
