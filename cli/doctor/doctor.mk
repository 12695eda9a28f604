# troth doctor and troth exec, and the pages that the command writes about itself.
troth_SOURCES += \
	cli/doctor/doctor.c \
	cli/exec.c \
	cli/exec_plan.c cli/exec_plan.h \
	cli/exec_split.c cli/exec_split.h \
	cli/manual.c

nodist_man1_MANS = cli/troth.1
completiondir = $(datadir)/bash-completion/completions
nodist_completion_DATA = cli/troth
MOSTLYCLEANFILES += $(nodist_man1_MANS) $(nodist_completion_DATA)

cli/troth.1: troth$(EXEEXT)
	$(AM_V_GEN)./troth help manual >$@.new && mv $@.new $@
cli/troth: troth$(EXEEXT)
	$(AM_V_GEN)./troth help completion >$@.new && mv $@.new $@

if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/cli/test_conventions tests/cli/test_doctor tests/cli/test_exec
endif
endif
