# The manual's code, commands, links and reference.
if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/manual/test_walkthroughs
endif
endif

tests_manual_test_walkthroughs_SOURCES = \
	tests/manual/page.c tests/manual/page.h \
	tests/manual/reader.c tests/manual/reader.h \
	tests/manual/test_walkthroughs.c
EXTRA_DIST += tests/manual/prologue.sh
